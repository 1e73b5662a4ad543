"""The flags of the commands that run the user's own."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from graphsafe.cli.terminal import write
from graphsafe.engine.workspace import SettingsFor
from graphsafe.model import GraphsafeError

if TYPE_CHECKING:
    from graphsafe.verify.program.running import Runner
    from graphsafe.verify.run import Request


def _seconds(value: str) -> float:
    try:
        if float(value) > 0:
            return float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number of seconds above 0")


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(command=[])
    about = "end each run of the command after this long (default: 600)"
    parser.add_argument("--timeout", type=_seconds, default=600.0, metavar="SECONDS", help=about)


def add_run_flag(parser: argparse.ArgumentParser) -> None:
    about = "run the command that follows `--`, and write only the changes that it proves"
    parser.add_argument("--run", action="store_true", help=about)
    add_timeout(parser)


def announce(line: str) -> None:
    write(sys.stderr, f"{line}\n")


def prepare(
    name: str, options: argparse.Namespace, settings_for: SettingsFor, is_migration: bool
) -> tuple[Request, Runner]:
    from graphsafe.verify.change.versions import notebook_of
    from graphsafe.verify.program.running import Runner
    from graphsafe.verify.run import Request

    if not options.command:
        raise GraphsafeError(f"{name} needs a command, as in `graphsafe {name} -- python train.py`")
    if vars(options).get("interactive"):
        raise GraphsafeError("with --run the command decides, so --interactive has no use")
    request = Request(
        paths=options.paths or ["."],
        settings_for=settings_for,
        unsafe=options.unsafe,
        migrate=is_migration,
        entries=options.entry,
        against=vars(options).get("against"),
        notebook=notebook_of(options.command),
    )
    return request, Runner(options.command, options.timeout, announce)
