"""`graphsafe migrate`."""

import argparse
import sys
from dataclasses import replace

from graphsafe.cli.options import (
    add_local_options,
    add_rewrite_options,
    repeated_arguments,
    settings_from,
)
from graphsafe.cli.prompt import planning
from graphsafe.cli.running import add_run_flag, prepare
from graphsafe.cli.terminal import CLEAN, FINDINGS, paint_for, write, write_patch
from graphsafe.engine.ties import lost_with
from graphsafe.engine.workspace import SettingsFor
from graphsafe.inputs.writing import write_changes
from graphsafe.model import GraphsafeError, Migration, Obstacle
from graphsafe.report import text

SUMMARY = "move working eager code into graphs"


def add_options(parser: argparse.ArgumentParser) -> None:
    add_rewrite_options(parser, entry="a function to give @tf.function")
    add_local_options(parser)
    add = parser.add_argument
    add("--unsafe", action="store_true", help="also remove escapes whose fixes may change a result")
    add("--diff", action="store_true", help="write nothing, and print a patch")
    add("--interactive", action="store_true", help="ask about each removal")
    add("--format", choices=("text", "json"), default="text")
    add_run_flag(parser)


def execute(options: argparse.Namespace) -> int:
    from graphsafe import migrate
    from graphsafe.report import migration as report

    if options.interactive and options.format == "json":
        raise GraphsafeError("--interactive needs the terminal, so it cannot go with --format json")
    paths, settings_for = options.paths or ["."], settings_from(options, with_entries=False)
    if options.run:
        return _prove(options, settings_for)
    with planning(options.interactive) as (progress, review):
        plan = migrate.plan(paths, settings_for, options.unsafe, progress, review, options.entry)
    if not options.diff:
        plan = _written(plan)
    if options.format == "json":
        write(sys.stdout, report.migration_json(plan))
    else:
        stream = sys.stderr if options.diff else sys.stdout
        if options.diff:
            write_patch(plan.changes)
        paint = paint_for(stream)
        summary = report.summary(plan, repeated_arguments(options), options.diff, options.unsafe)
        write(stream, text.skipped_text(plan.skipped, paint) + report.table(plan, paint) + summary)
    return FINDINGS if plan.skipped or (options.diff and plan.changes) else CLEAN


def _prove(options: argparse.Namespace, settings_for: SettingsFor) -> int:
    from graphsafe.report import migration as report
    from graphsafe.verify.proof import Prover
    from graphsafe.verify.report import proof_text

    proof = Prover(*prepare("migrate --run", options, settings_for, is_migration=True)).prove()
    plan = proof.migration if options.diff else _written(proof.migration)
    if options.format == "json":
        more = {"functions": proof.functions, "program": proof.program, "runs": proof.runs}
        write(sys.stdout, report.migration_json(plan, **more))
    else:
        stream = sys.stderr if options.diff else sys.stdout
        if options.diff:
            write_patch(plan.changes)
        paint = paint_for(stream)
        ending = proof_text(replace(proof, migration=plan), options.diff, paint)
        write(stream, text.skipped_text(plan.skipped, paint) + report.table(plan, paint) + ending)
    return FINDINGS if plan.skipped or (options.diff and plan.changes) else CLEAN


def _written(plan: Migration) -> Migration:
    failed = write_changes(plan.changes)
    reasons = lost_with(failed, plan.changes)
    escapes = (
        replace(e, status="kept", held_by=Obstacle(e.path, e.line, e.kind, reasons[e.path], e.cell))
        if e.status == "removed" and e.path in reasons
        else e
        for e in plan.escapes
    )
    changes = tuple(change for change in plan.changes if change.path not in reasons)
    return Migration(changes, tuple(escapes), (*plan.skipped, *failed), plan.files_checked)
