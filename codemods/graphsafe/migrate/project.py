"""Migrate one project. One removal can clear the way for another, so go round until none does."""

from __future__ import annotations

import gc

from graphsafe.analysis.program.project import Project
from graphsafe.engine.outcomes import inspect
from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.migrate.removals import Removals
from graphsafe.migrate.repeats import would_repeat
from graphsafe.migrate.rounds import Round, Verdicts
from graphsafe.migrate.table import Table
from graphsafe.migrate.trying.attempts import Options
from graphsafe.model import Escape, Migration, Skipped

MAX_ROUNDS = 4


def migrated(space: Workspace, options: Options, progress: Progress) -> Migration:
    sources = space.read()
    table = Table(sources, has_run=options.observations is not None)
    removals = Removals(space, options, table, Project(space.root, sources))
    analysis = space.analyse(removals.project, progress, with_scripts=True)
    skipped = (*space.skipped, *inspect(space, analysis).skipped)
    removed: list[Escape] = []
    kept: Verdicts = {}
    for left in reversed(range(MAX_ROUNDS)):
        this = Round(space, options, table, removals, analysis)
        _spare_from_collections()
        this.run(kept, progress)
        rows = [row for verdict in this.verdicts for row in verdict.rows]
        removed += [row for row in rows if row.status == "removed"]
        kept = {
            tuple(table.rows(verdict.candidate)): verdict
            for verdict in this.verdicts
            if all(row.status == "kept" for row in verdict.rows)
        }
        failures = (failure for verdict in this.verdicts for failure in verdict.failures)
        unfinished = {failure.path for failure in failures if failure.is_stale(removals.project)}
        if not unfinished or not left:
            break
        if would_repeat(space, options, table, analysis, removals.project, this.verdicts):
            unfinished = set()
            break
        analysis = space.analyse(removals.project, progress, with_scripts=True)
    reason = f"has escapes left after the limit of {MAX_ROUNDS} rounds; run `migrate` again"
    skipped += tuple(Skipped(path, reason) for path in unfinished)
    escapes = (*removed, *(row for row in rows if row.status == "kept"))
    return Migration(removals.changes(), escapes, skipped, len(space.targets), removals.outlines())


def _spare_from_collections() -> None:
    """Move all objects to the oldest generation at once, so that a trial collects only its own."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
