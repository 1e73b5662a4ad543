"""`graphsafe verify`."""

import argparse
import sys

from graphsafe.cli.options import add_rewrite_options, settings_from
from graphsafe.cli.running import add_timeout, announce, prepare
from graphsafe.cli.terminal import CLEAN, FINDINGS, paint_for, progress_bar, write
from graphsafe.model import GraphsafeError

SUMMARY = "run your own command, and compare each changed function with its original"
_STANDARD_ERROR = 2


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] [PATH...] -- COMMAND [ARGUMENT...]"
    add = parser.add_argument
    add("--unsafe", action="store_true", help="also check the changes that may alter a result")
    add("--migrate", action="store_true", help="check what `migrate` would write, not `fix`")
    add("--against", metavar="REV", help="check the working tree against this git revision")
    add("--apply", action="store_true", help="write the changes that come out equal")
    add("--whole", action="store_true", help="also run both programs whole, compare and time them")
    add_timeout(parser)
    add("--format", choices=("text", "json"), default="text")
    add_rewrite_options(parser, entry="as for `fix`; with --migrate, as for `migrate`")


def execute(options: argparse.Namespace) -> int:
    from graphsafe.report.json import as_json
    from graphsafe.verify.report import as_text
    from graphsafe.verify.run import Verifier

    settings_for = settings_from(options, with_entries=not options.migrate)
    request, runner = prepare("verify", options, settings_for, options.migrate)
    for flag in ("migrate", "apply"):
        if options.against is not None and vars(options)[flag]:
            raise GraphsafeError(f"--against checks the files as they are, so --{flag} has no use")
    with progress_bar() as progress:
        verifier = Verifier(request, progress)
    is_json = options.format == "json"
    if is_whole := options.whole or verifier.needs_whole_run:
        announce("The command will run up to 4 times.")
    else:
        runner.announce = lambda _: None
    found = verifier.run(runner, _STANDARD_ERROR if is_json else None)
    if is_whole:
        found = verifier.run_whole(runner, found)
    if options.apply:
        found = verifier.apply(found)
    paint = paint_for(sys.stdout)
    write(sys.stdout, as_json(found) if is_json else as_text(found, paint, options.apply))
    return CLEAN if found.has_passed else FINDINGS
