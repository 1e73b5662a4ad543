"""Try escapes, alone or in company, and say of each whether it can go."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.workspace import Workspace
from graphsafe.fitness.objections import Cause, Objection, codes, note
from graphsafe.fitness.region import Region
from graphsafe.migrate.candidates import Candidate, is_keras_prediction
from graphsafe.migrate.edits.places import Gone, Place
from graphsafe.migrate.observed import Observations, Observed
from graphsafe.migrate.policy import Held, is_final
from graphsafe.migrate.table import Table
from graphsafe.migrate.trial import Trial
from graphsafe.migrate.trying.bench import Bench
from graphsafe.migrate.trying.concerned import concerned
from graphsafe.model import Escape, Review, Safety, UnusableFile

FIRST_LOOK = 20_000  # characters of files that do not lead to the escape
MAX_GARBAGE = 1_000_000  # objects
# The kinds that edit each function whose callers they ask about.
_LOCAL_EDITS = ("py_function", "numpy_function", "eager_step")
# A step need not draw, or count in a tf.Variable, if only its tape moves.
AVOIDABLE = (Cause.OTHER_STREAM, Cause.TYPE_CHANGES)
_ON_THE_RUN = "it rests on the values that one run showed"


@dataclass(frozen=True)
class Options:
    unsafe: bool = False
    entries: Sequence[str] = ()
    review: Review | None = None
    observations: Observations | None = None  # with them, the owner's run will judge each doubt
    with_outlines: bool = False


@dataclass(eq=False)
class Removal:
    """What a trial leaves, if its escape can go."""

    region: Region
    edited: set[Path]
    shortened: list[str]
    adds: bool  # an import, a helper or a name, which the next may then find in the file


@dataclass(eq=False)
class Attempt:
    candidate: Candidate
    is_last_resort: bool
    rows: list[Escape] = field(default_factory=list)  # as its last trial left them
    removal: Removal | None = None
    is_final: bool = False  # it is held, whatever the files that were not read may hold
    starts: set[Path] = field(default_factory=set)
    places: list[Place] = field(default_factory=list)
    observed: Observed | None = None

    def blamed(self, cause: Cause, reason: str) -> Objection:
        first = self.candidate.members[0]
        return Objection(cause, reason, first.module, first.node)

    def failed_with(self, error: Exception) -> Objection:
        reason = f"graphsafe failed on it ({type(error).__name__}: {error})"
        return self.blamed(
            Cause.INTERNAL, str(error) if isinstance(error, UnusableFile) else reason
        )


class Company(NamedTuple):
    """How attempts fared together."""

    project: Project
    aside: set[Attempt]  # those that might have affected another
    later: set[Attempt]  # those that must wait for one of them


class Trier:
    """It changes nothing: each way to try gives the project as it would be after the removals."""

    def __init__(self, space: Workspace, options: Options, table: Table, base: Analysis) -> None:
        self._space, self._options, self._table, self.base = space, options, table, base
        self.gone = Gone()  # since `base`

    def needs_trial(self, attempt: Attempt) -> bool:
        """If not, its rows are final."""
        candidate = attempt.candidate
        first, rows = candidate.members[0], self._table.rows(candidate)
        observed = attempt.observed = (self._options.observations or {}).get(rows[0].key)
        if first.kind == "predict" and not is_keras_prediction(candidate, observed):
            return False
        held = candidate.held
        if not held and observed and not observed.calls:
            held = Held(
                Cause.DISPROVED, "the command never ran it eagerly", first.module, first.node
            )
        if held:
            self._keep(attempt, [held.objection, *held.others])
            return False
        try:
            attempt.starts, attempt.places = candidate.starts(self.base), candidate.places()
        except Exception as error:  # costs only this escape
            self._keep(attempt, [attempt.failed_with(error)])
        return not attempt.rows

    def alone(self, attempt: Attempt, project: Project) -> Project:
        """A first look reads few further files. If it left any out, it can only keep the escape."""
        self._run(bench := Bench(self.base, project, attempt.starts, FIRST_LOOK), [attempt])
        if bench.was_cut_short and not attempt.is_final:
            if second := self._with_callers(attempt, project, bench.project):
                bench = second
            else:
                self._run(bench := Bench(self.base, project, attempt.starts), [attempt])
        if attempt.removal and (error := _saving_error(bench.project, [attempt])):
            self._keep(attempt, [attempt.failed_with(error)])
        return bench.project if attempt.removal else project

    def _with_callers(self, attempt: Attempt, project: Project, edited: Project) -> Bench | None:
        """Fixes need only the callers of what they edit. The gate alone needs every further file."""
        if not attempt.rows[0].safety or attempt.candidate.members[0].kind not in _LOCAL_EDITS:
            return None
        callers = concerned(self.base, project, edited)
        self._run(bench := Bench(self.base, project, attempt.starts, callers=callers), [attempt])
        is_covered = concerned(self.base, project, bench.project) <= callers
        return bench if attempt.rows[0].safety and is_covered else None

    def together(self, attempts: list[Attempt], project: Project) -> Company:
        """The copy is dropped until all who have worked on it succeed."""
        aside, later = set[Attempt](), set[Attempt]()
        while attempts:
            bench = Bench(self.base, project, attempts[0].starts, allowance=0, has_company=True)
            trials = self._run(bench, attempts)
            aside.update(trials[trial] for trial in bench.aside)
            going = [each for each in attempts if each.removal and each not in aside]
            if _saving_error(bench.project, going):
                return Company(project, aside.union(going), later)
            if going == attempts:
                return Company(bench.project, aside, later)
            # A new step takes the first free name, so it waits for those before it.
            tapes = (each for each in attempts if each.candidate.is_tape)
            later.update(
                each for each in dropwhile(lambda e: e not in aside, tapes) if each.removal
            )
            attempts = [each for each in going if each not in later]
        return Company(project, aside, later)

    def trial_of(self, attempt: Attempt, project: Project, names: set[str]) -> Trial:
        places = list(map(self.gone.moved, attempt.places))
        return Trial(self._space, project, self.base, places, names)

    def _run(self, bench: Bench, attempts: list[Attempt]) -> dict[Trial, Attempt]:
        if gc.get_count()[0] > MAX_GARBAGE:
            gc.collect(0)  # the last trials, whose frames refer to each other
        names: set[str] = set()
        trials = {self.trial_of(each, bench.project, names): each for each in attempts}
        bench.run({trial: self._try(attempt, trial) for trial, attempt in trials.items()})
        return trials

    async def _try(self, attempt: Attempt, trial: Trial) -> None:
        candidate, attempt.removal, attempt.is_final = attempt.candidate, None, False
        trial.entry_points += [candidate.entry] if candidate.entry else []
        trial.observed = attempt.observed
        try:
            region = await candidate.remove(trial)
            await trial.finish()
        except Held as held:
            attempt.is_final = is_final(held)
            self._keep(attempt, [held.objection, *held.others, *await _other_obstacles(trial)])
        except Exception as error:  # costs only this escape
            self._keep(attempt, [attempt.failed_with(error)])
        else:
            self._weigh(attempt, trial, region)

    def _keep(self, attempt: Attempt, objections: list[Objection]) -> None:
        rows = self._table.rows(attempt.candidate)
        attempt.rows, attempt.removal = self._table.kept(rows, objections), None

    def _weigh(self, attempt: Attempt, trial: Trial, region: Region) -> None:
        on_run = [attempt.blamed(Cause.VALUE_UNSEEN, _ON_THE_RUN)] * trial.rests_on_run
        doubts = [*trial.doubts, *on_run]
        safety: Safety = "unsafe" if doubts else "safe"
        attempt.rows = [
            replace(row, safety=safety, note=note(doubts), causes=codes(doubts))
            for row in self._table.rows(attempt.candidate)
        ]
        if unmet := [doubt for doubt in doubts if not self._takes(doubt, attempt.is_last_resort)]:
            attempt.rows = self._table.kept(attempt.rows, unmet)
        else:
            attempt.removal = Removal(region, trial.edited, trial.shortened, trial.adds)

    def _takes(self, doubt: Objection, is_last_resort: bool) -> bool:
        """A run can settle any doubt but that of other draws, which give other numbers."""
        if doubt.cause in AVOIDABLE and not is_last_resort:
            return False
        if doubt.cause is Cause.OTHER_STREAM:
            return self._options.unsafe
        return self._options.unsafe or self._options.observations is not None


async def _other_obstacles(trial: Trial) -> list[Objection]:
    try:
        return await trial.other_obstacles()
    except Exception:  # the first one stands
        return []


def _saving_error(project: Project, attempts: list[Attempt]) -> Exception | None:
    try:
        for path in {path for each in attempts if each.removal for path in each.removal.edited}:
            project.modules[path].source.encoded()
    except Exception as error:
        return error
    return None
