"""Tell, from only what the removals can reach, that another round would repeat the last."""

from __future__ import annotations

from collections.abc import Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.results import Analysis, reachable
from graphsafe.engine.incremental.chart import chart_of
from graphsafe.engine.incremental.checker import analysed_in_part
from graphsafe.engine.incremental.edits import Edits
from graphsafe.engine.outcomes import Outcome
from graphsafe.engine.workspace import Workspace
from graphsafe.migrate.candidates import Candidate, find_candidates
from graphsafe.migrate.rounds import Verdict
from graphsafe.migrate.table import Table
from graphsafe.migrate.trying.attempts import Options, Trier
from graphsafe.migrate.trying.concerned import edited_functions
from graphsafe.migrate.trying.waves import Job


def would_repeat(
    space: Workspace,
    options: Options,
    table: Table,
    last: Analysis,
    project: Project,
    verdicts: list[Verdict],
) -> bool:
    """A part never removes an escape or words a row. Any news is left to a whole analysis."""
    if options.observations is not None or options.entries:
        return False
    kept = {
        tuple(table.rows(each.candidate)): each
        for each in verdicts
        if not each.rows or any(row.status == "kept" for row in each.rows) or each.failures
    }
    edited = list(_edited_frames(last, project))
    near = last.frames_above(edited).union(reachable(edited))
    touched = {
        identity: verdict
        for identity, verdict in kept.items()
        if not near.isdisjoint(verdict.candidate.frames)
        or any(failure.is_stale(project) for failure in verdict.failures)
    }
    members = (m for each in touched.values() for m in each.candidate.members)
    outcome = Outcome(troubles=[(member.module, member.node) for member in members])
    edits = Edits(chart_of(last, outcome, set(), ""), project, space.targets)
    if (part := analysed_in_part(space, edits, project, lambda done, total: None)) is None:
        return False
    started = space.targets & {module.path for module in part.world.contexts.module_frames}
    found = {tuple(table.rows(each)): each for each in find_candidates(part, started, ())}
    known = {
        tuple(table.rows(each)): each
        for verdict in kept.values()
        for each in verdict.candidate.with_parts()
    }
    for identity, candidate in found.items():
        is_new = identity not in known or (known[identity].held and not candidate.held)
        if is_new and candidate.frames:  # one with none is out of the part's reach
            return False
    trier = Trier(space, options, table, part)
    return touched.keys() <= found.keys() and all(
        _stays(trier, found[identity], options, project, verdict)
        for identity, verdict in touched.items()
    )


def _edited_frames(last: Analysis, project: Project) -> Iterator[Frame]:
    edited = {
        module: {"<module>", *edited_functions(module, project.modules[path])}
        for path, module in last.project.modules.items()
        if module.source is not project.modules[path].source
    }
    for frame in last.live:
        if frame.module in edited and (frame.facts or frame.function):
            if frame.module.qualified_name(frame.node) in edited[frame.module]:
                yield frame


def _stays(
    trier: Trier, candidate: Candidate, options: Options, project: Project, verdict: Verdict
) -> bool:
    job = Job(candidate, set(), options.unsafe, trier.needs_trial)
    while job.attempt:
        trier.alone(job.attempt, project)
        if job.attempt.removal:
            return False
        job.advance()
    return job.rows == verdict.rows
