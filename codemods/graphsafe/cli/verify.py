"""`graphsafe verify`."""

import argparse
import sys

from graphsafe.cli.options import add_rewrite_options, settings_from
from graphsafe.cli.terminal import CLEAN, FINDINGS, paint_for, progress_bar, write
from graphsafe.model import GraphsafeError

SUMMARY = "run your own command, and compare each changed function with its original"
_STANDARD_ERROR = 2


def _seconds(value: str) -> float:
    try:
        if float(value) > 0:
            return float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number of seconds above 0")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] [PATH...] -- COMMAND [ARGUMENT...]"
    parser.set_defaults(command=[])
    add = parser.add_argument
    add("--unsafe", action="store_true", help="also check the changes that may alter a result")
    add("--migrate", action="store_true", help="check what `migrate` would write, not `fix`")
    add("--against", metavar="REV", help="check the working tree against this git revision")
    add("--apply", action="store_true", help="write the changes that come out equal")
    add(
        "--timeout",
        type=_seconds,
        default=600.0,
        metavar="SECONDS",
        help="end the command after this long (default: 600)",
    )
    add("--format", choices=("text", "json"), default="text")
    add_rewrite_options(parser, entry="as for `fix`; with --migrate, as for `migrate`")


def execute(options: argparse.Namespace) -> int:
    from graphsafe.report.json import as_json
    from graphsafe.verify.report import as_text
    from graphsafe.verify.run import Request, Verifier

    if not options.command:
        raise GraphsafeError("verify needs a command, as in `graphsafe verify -- python train.py`")
    for flag in ("migrate", "apply"):
        if options.against is not None and vars(options)[flag]:
            raise GraphsafeError(f"--against checks the files as they are, so --{flag} has no use")
    request = Request(
        paths=options.paths or ["."],
        settings_for=settings_from(options, with_entries=not options.migrate),
        unsafe=options.unsafe,
        migrate=options.migrate,
        entries=options.entry,
        against=options.against,
    )
    with progress_bar() as progress:
        verifier = Verifier(request, progress)
    is_json = options.format == "json"
    found = verifier.run(options.command, options.timeout, _STANDARD_ERROR if is_json else None)
    if options.apply:
        found = verifier.apply(found)
    paint = paint_for(sys.stdout)
    write(sys.stdout, as_json(found) if is_json else as_text(found, paint, options.apply))
    return CLEAN if found.has_passed else FINDINGS
