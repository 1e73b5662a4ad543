"""Advance trials in lockstep, on one copy of the sources and with one analysis for each step."""

from __future__ import annotations

from collections.abc import Coroutine, Iterable
from itertools import pairwise
from pathlib import Path

from graphsafe.analysis.domain.world import WhatIf
from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.proposals import applied
from graphsafe.lowering.core.draft import Workshop
from graphsafe.migrate.edits.places import Gone
from graphsafe.migrate.trial import Need, Trial
from graphsafe.migrate.trying.programs import apart_from

Steps = Coroutine[Need, None, None]


class Bench:
    """With company, a trial that may affect another is set `aside`, and its steps are dropped."""

    def __init__(
        self,
        base: Analysis,
        project: Project,
        starts: set[Path],
        allowance: int | None = None,
        has_company: bool = False,
        callers: set[Path] | None = None,
    ) -> None:
        """`starts` are the files whose code leads to the escapes.

        With `callers`, fixes are written with just those files in sight besides.
        """
        self.project = project
        self.aside: set[Trial] = set()
        self.was_cut_short = False
        self._analysis = base
        self._starts, self._allowance = starts, allowance
        self._apart = base.remembering(apart_from)(frozenset(starts))
        self._has_company, self._callers = has_company, callers
        self._steps: dict[Trial, Steps] = {}
        self._waiting: dict[Trial, Need] = {}

    def run(self, steps: dict[Trial, Steps]) -> None:
        self._steps = steps
        for trial in steps:
            self._resume(trial)
        while self._waiting:
            try:
                self._write()
                ready = [trial for trial, need in self._waiting.items() if need is Need.TEXT]
                if not ready and self._waiting:
                    self._analyse()
                    ready = list(self._waiting)
            except Exception as error:
                for trial in list(self._waiting):
                    self._set_aside(trial) if self._has_company else self._resume(trial, error)
            else:
                for trial in ready:
                    self._resume(trial)

    def _resume(self, trial: Trial, error: Exception | None = None) -> None:
        trial.project, steps = self.project, self._steps[trial]
        try:
            self._waiting[trial] = steps.throw(error) if error else steps.send(None)
        except StopIteration:
            self._waiting.pop(trial, None)

    def _set_aside(self, trial: Trial) -> None:
        self.aside.add(trial)
        if self._waiting.pop(trial, None):
            self._steps[trial].close()

    def _write(self) -> None:
        for trial in self._intruders() if self._has_company else ():
            self._set_aside(trial)
        fixes = [fix for trial in self._waiting for fix in trial.take_fixes()]
        if changed := applied(self._analysis, fixes):
            self.project = self.project.with_changes(changed)
        gone = Gone(place for t in self._waiting if t.is_finished for place in t.places)
        for trial in self._waiting:
            trial.places = list(map(gone.moved, trial.places))

    def _intruders(self) -> set[Trial]:
        """What one adds to the file decides what the next one writes, so their order counts."""
        owned = ((edit, t) for t in self._waiting for fix in t.fixes for edit in fix.edits)
        edits = sorted(owned, key=lambda each: each[0])
        found = {trial for trial in self._waiting if trial.adds}
        for (first, one), (second, other) in pairwise(edits):
            if one is not other and first.path == second.path and second.start <= first.end:
                found |= {one, other}
        return found

    def _analyse(self) -> None:
        project, trials, world = self.project, list(self._waiting), self._analysis.world
        for trial in trials:
            trial.find_sites(project)
        sites = {site: trial for trial in trials for site in trial.sites}
        callers = None if Need.GATE in self._waiting.values() else self._callers
        what_if = WhatIf(
            frozenset(sites),
            frozenset(project.modules[path] for path in self._starts.union(callers or ())),
            {site: trial.arrays for site, trial in sites.items() if trial.arrays},
            {site: trial.given for site, trial in sites.items()},
            trials[0].observed.reads if trials[0].observed else {},
            allowance=self._allowance if callers is None else 0,
            apart=self._apart,
        )
        entries = self._started(trials[0].entry_points)
        self._analysis = analysis = Analysis(
            project, world.keras, entries, what_if=what_if, targets=world.targets
        )
        self.was_cut_short |= analysis.world.is_cut_short
        # Which files are read, and which calls are followed, would depend on the company.
        if self._has_company and (self.was_cut_short or analysis.world.contexts.unfollowed):
            for trial in trials:
                self._set_aside(trial)
        workshop = Workshop(analysis)
        for trial in trials:
            trial.take_analysis(workshop, is_for_gate=callers is None)

    def _started(self, entries: Iterable[str]) -> list[str]:
        named = ((entry, self.project.named(entry.rpartition(":")[0])) for entry in entries)
        return [entry for entry, found in named if any(m.path in self._starts for m in found)]
