"""`graphsafe rules`."""

import argparse
import sys

from graphsafe.cli.terminal import CLEAN, write

SUMMARY = "list the rules"


def add_options(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def execute(options: argparse.Namespace) -> int:
    from graphsafe.explain import pages

    write(sys.stdout, pages.rule_list())
    return CLEAN
