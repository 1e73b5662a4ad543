"""`graphsafe fix`."""

import argparse
import sys

from graphsafe.cli.check import add_since_option, arguments_since, settings_since
from graphsafe.cli.options import add_cache_option, add_local_options, add_run_options
from graphsafe.cli.prompt import planning
from graphsafe.cli.running import add_run_flag, prepare
from graphsafe.cli.terminal import CLEAN, FINDINGS, paint_for, write, write_patch
from graphsafe.engine import run
from graphsafe.engine.workspace import SettingsFor
from graphsafe.report import text

SUMMARY = "rewrite that code"


def add_options(parser: argparse.ArgumentParser) -> None:
    add_run_options(parser)
    add_local_options(parser)
    add_since_option(parser)
    add_cache_option(parser)
    parser.add_argument(
        "--unsafe", action="store_true", help="also apply fixes that may change a result"
    )
    parser.add_argument("--diff", action="store_true", help="write nothing, and print a patch")
    parser.add_argument("--interactive", action="store_true", help="ask about each fix")
    add_run_flag(parser)


def execute(options: argparse.Namespace) -> int:
    paths, settings_for = options.paths or ["."], settings_since(options)
    if options.run:
        return _repair(options, settings_for)
    with planning(options.interactive) as (progress, review):
        plan = run.plan(
            paths, settings_for, options.unsafe, progress, review, uses_cache=options.cache
        )
    stream = sys.stderr if options.diff else sys.stdout
    has_fixes = bool(plan.changes)
    if options.diff:
        write_patch(plan.changes)
    else:
        plan = run.written(plan, paths, settings_for)
    left, paint = plan.remaining, paint_for(stream)
    if options.diff and not options.statistics:
        body = text.skipped_text(left.skipped, paint)
    else:
        body = text.listing(left, paint, options.statistics)
    if not options.statistics:
        body += text.unjudged_text(plan.unjudged, paint)
    arguments = ["--interactive"] * options.interactive + arguments_since(options)
    summary = text.fix_summary(plan, arguments, options.diff, options.unsafe)
    if has_fixes or (options.interactive and left.findings):  # unwritten, or perhaps declined
        summary = summary.replace(
            "Nothing to fix.", "Nothing was fixed." if has_fixes else "Nothing was changed.", 1
        )
    write(stream, body + summary)
    return FINDINGS if left.findings or left.skipped or (options.diff and plan.changes) else CLEAN


def _repair(options: argparse.Namespace, settings_for: SettingsFor) -> int:
    from graphsafe.verify.repair import Repairer
    from graphsafe.verify.report import repair_text

    request, runner = prepare("fix --run", options, settings_for, is_migration=False)
    repair = Repairer(request, runner).repair()
    plan, stream = repair.plan, sys.stderr if options.diff else sys.stdout
    if options.diff:
        write_patch(plan.changes)
    else:
        plan = run.written(plan, request.paths, settings_for)
    left, paint = plan.remaining, paint_for(stream)
    body = text.listing(left, paint, options.statistics)
    write(stream, body + repair_text(repair, plan, options.diff, paint))
    is_left = left.findings or left.skipped or repair.stopped_by
    return FINDINGS if is_left or (options.diff and plan.changes) else CLEAN
