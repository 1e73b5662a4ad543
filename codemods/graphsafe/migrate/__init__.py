"""Ask what would happen if eager code ran as a graph, and remove the escapes that can go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from graphsafe.engine.run import no_progress
from graphsafe.engine.workspace import (
    Progress,
    SettingsFor,
    check_entry_points,
    tuned_interpreter,
    workspaces,
)
from graphsafe.migrate.observed import Observations
from graphsafe.migrate.project import migrated
from graphsafe.migrate.trying.attempts import Options
from graphsafe.model import Migration, Review


def plan(
    paths: Iterable[Path | str],
    settings_for: SettingsFor,
    unsafe: bool,
    progress: Progress = no_progress,
    review: Review | None = None,
    entries: Sequence[str] = (),
    observations: Observations | None = None,
    with_outlines: bool = False,
) -> Migration:
    """Write nothing. `entries` name the functions, as `module:function`, to give @tf.function."""
    options = Options(unsafe, entries, review, observations, with_outlines)
    with tuned_interpreter():
        spaces = workspaces(paths, settings_for)
        check_entry_points(entries, spaces)
        results = [migrated(space, options, progress) for space in spaces]
    changes = (change for result in results for change in result.changes)
    escapes = (escape for result in results for escape in result.escapes)
    skipped = {each for result in results for each in result.skipped}
    return Migration(
        tuple(sorted(changes, key=lambda change: change.path)),
        tuple(sorted(escapes, key=lambda escape: (escape.path, escape.cell or 0, escape.line))),
        tuple(sorted(skipped, key=lambda each: (each.path, each.reason))),
        sum(result.files_checked for result in results),
        tuple(outline for result in results for outline in result.outlines),
    )
