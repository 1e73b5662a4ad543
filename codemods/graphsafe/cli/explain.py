"""`graphsafe explain`."""

import argparse
import sys

from graphsafe.cli.options import add_analysis_options, settings_from
from graphsafe.cli.terminal import CLEAN, write

SUMMARY = "explain a rule, a line of code or a traceback"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subject",
        metavar="RULE|FILE:LINE|-",
        help="`-` reads a TensorFlow traceback from standard input",
    )
    add_analysis_options(parser)


def _read_input() -> str:
    return sys.stdin.buffer.read().decode(errors="replace")


def execute(options: argparse.Namespace) -> int:
    from graphsafe.explain import explain

    write(sys.stdout, explain(options.subject, settings_from(options), _read_input))
    return CLEAN
