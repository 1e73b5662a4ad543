"""Try each escape that one analysis shows, and keep each whole removal or none of it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.inputs.source import Source
from graphsafe.migrate.candidates import Candidate, find_candidates
from graphsafe.migrate.removals import Removals
from graphsafe.migrate.table import Table
from graphsafe.migrate.trying.attempts import Attempt, Options, Trier
from graphsafe.migrate.trying.waves import Job, lanes, next_wave
from graphsafe.model import Escape


class Failure(NamedTuple):
    """A trial that came to nothing."""

    path: str  # of its escape
    files: dict[Path, Source]  # that it started from

    def is_stale(self, project: Project) -> bool:
        return any(project.modules[path].source is not was for path, was in self.files.items())


class Verdict(NamedTuple):
    candidate: Candidate
    rows: list[Escape]
    failures: list[Failure]


Verdicts = dict[tuple[Escape, ...], Verdict]  # by the rows of each candidate before its trials


class Round:
    def __init__(
        self, space: Workspace, options: Options, table: Table, removals: Removals, base: Analysis
    ) -> None:
        self._options, self._table, self._removals, self._base = options, table, removals, base
        self._trier = Trier(space, options, table, base)
        has_run = options.observations is not None
        self._candidates = find_candidates(base, space.targets, options.entries, has_run)
        self._failures: dict[Attempt, Failure] = {}
        self.verdicts: list[Verdict] = []

    def run(self, earlier: Verdicts, progress: Progress) -> None:
        """`earlier` are the verdicts of the last round that removed nothing."""
        is_alone = self._options.review or self._options.observations is not None
        lane_of = {} if is_alone else dict(lanes(self._base, self._candidates))
        jobs: list[Job] = []
        path = None  # that all the jobs keep to
        for candidate in self._candidates:
            progress(len(self.verdicts), len(self._candidates))
            verdict = earlier.pop(tuple(self._table.rows(candidate)), None)
            own, strands = lane_of.get(candidate, (None, set()))
            job = Job(candidate, strands, self._options.unsafe, self._trier.needs_trial)
            if self._still_holds(verdict, candidate) or (job.attempt and (not own or own != path)):
                self._work(jobs)
                jobs, path = [], own
            if verdict and self._still_holds(verdict, candidate):
                self.verdicts.append(verdict._replace(candidate=candidate))
            else:
                jobs.append(job)
        self._work(jobs)

    def _still_holds(self, verdict: Verdict | None, candidate: Candidate) -> bool:
        if not (verdict and verdict.failures):
            return False
        starts = candidate.starts(self._base)
        return all(
            each.files.keys() == starts and not each.is_stale(self._removals.project)
            for each in verdict.failures
        )

    def _work(self, jobs: list[Job]) -> None:
        before = self._removals.project
        while waiting := [job for job in jobs if job.attempt]:
            wave = next_wave(waiting)
            for attempt in self._try(wave, waiting):
                if not attempt.removal:
                    files = {path: self._removals.source(path) for path in attempt.starts}
                    self._failures[attempt] = Failure(attempt.rows[0].path, files)
                wave[attempt].advance()
        # A removal outdates the failures that come before it, whichever was tried first.
        going = (at for at, job in enumerate(jobs) if any(each.removal for each in job.tried))
        last = max(going, default=-1)
        for at, job in enumerate(jobs):
            failures = [self._failures.pop(each) for each in job.tried if not each.removal]
            if at != last:
                modules = (before if at < last else self._removals.project).modules
                failures = [Failure(p, {f: modules[f].source for f in fs}) for p, fs in failures]
            self.verdicts.append(Verdict(job.candidate, job.rows, failures))

    def _try(self, wave: dict[Attempt, Job], waiting: list[Job]) -> list[Attempt]:
        """Give the attempts that have come to an end."""
        attempts, project = list(wave), self._removals.project
        if len(attempts) == 1:
            project = self._trier.alone(attempts[0], project)
            for job in waiting if attempts[0].removal and attempts[0].removal.adds else ():
                job.return_to_company()
        else:
            project, aside, later = self._trier.together(attempts, project)
            for attempt in aside:
                wave[attempt].is_aside = True
            attempts = [each for each in attempts if each not in aside and each not in later]
        self._removals.take(self._trier, attempts, project)
        return attempts
