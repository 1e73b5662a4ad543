"""Choose which escapes to try together, so that all comes out as it would one at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from functools import cache
from pathlib import Path

from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.objections import Cause
from graphsafe.migrate.candidates import Candidate
from graphsafe.migrate.trying.attempts import AVOIDABLE, Attempt
from graphsafe.migrate.trying.strands import Strands
from graphsafe.model import Escape

MAX_RETURNS = 3
Lane = tuple[Path, set[int]]  # a file, and some of its strands


class Job:
    """One candidate, from its first attempt to its rows."""

    def __init__(
        self,
        candidate: Candidate,
        strands: set[int],
        unsafe: bool,
        needs_trial: Callable[[Attempt], bool],
    ) -> None:
        self.candidate, self.strands = candidate, strands
        self.rows: list[Escape] = []
        self.tried: list[Attempt] = []
        self.attempt: Attempt | None = None  # the next one
        self.is_aside = False  # it could not keep company
        self._returns = MAX_RETURNS
        self._attempts = _whole_or_parts(candidate, unsafe)
        self._needs_trial = needs_trial
        self.advance()

    def advance(self) -> None:
        self.tried += [self.attempt] if self.attempt else []
        self.attempt, self.is_aside = None, False
        try:
            while not self._needs_trial(attempt := next(self._attempts)):
                pass
            self.attempt = attempt
        except StopIteration as end:
            self.rows = end.value

    def return_to_company(self) -> None:
        """The file may now have what it had to add."""
        if self.is_aside and self._returns:
            self.is_aside, self._returns = False, self._returns - 1

    def has_tape_to_come(self) -> bool:
        done = {each.candidate for each in (*self.tried, self.attempt) if each}
        return any(each.is_tape and each not in done for each in self.candidate.with_parts())


def _whole_or_parts(
    candidate: Candidate, unsafe: bool, is_last_resort: bool = True
) -> Generator[Attempt, None, list[Escape]]:
    yield (first := Attempt(candidate, is_last_resort and not candidate.smaller))
    whole = first.rows
    causes = whole[0].causes if whole else ()
    if not whole or whole[0].status == "removed" or Cause.ON_PURPOSE.code in causes:
        return whole
    is_avoidable = bool(whole[0].safety) and any(each.code in causes for each in AVOIDABLE)
    parts: list[Escape] = []
    for part in candidate.smaller:
        parts += yield from _whole_or_parts(part, unsafe, is_last_resort and not is_avoidable)
    if any(row.status == "removed" or (row.safety and not whole[0].safety) for row in parts):
        return parts
    if not whole[0].safety and _tell_more(parts, whole[0]):
        return parts
    may_go = is_last_resort and (unsafe or Cause.OTHER_STREAM.code not in causes)
    if not (candidate.smaller and is_avoidable and may_go):
        return whole
    yield (again := Attempt(candidate, is_last_resort))
    return again.rows


def _tell_more(parts: list[Escape], whole: Escape) -> bool:
    """A function that also samples its batch, or logs, has obstacles that its tapes have not."""
    shared = [each for row in parts for each in row.obstacles]
    has_own = any(
        all(one.reason != each.reason and one.call not in each.reason for each in shared)
        for one in whole.obstacles
    )
    cannot_move = any(row.held_by and row.held_by.line == row.line for row in parts)
    return bool(parts) and has_own and not cannot_move


def lanes(analysis: Analysis, candidates: list[Candidate]) -> Iterator[tuple[Candidate, Lane]]:
    """Those that may keep company: no other file leads to them, and their effect is local."""
    local = [each for each in candidates if not each.held and not each.reaches_far]
    counts = Counter(each.members[0].module for each in local)
    strands_of = cache(lambda module: Strands(analysis, module))
    for candidate in local:
        module = candidate.members[0].module
        parts = list(candidate.with_parts()) if counts[module] > 1 else []
        if parts and all(part.starts(analysis) == {module.path} for part in parts):
            if (strands := strands_of(module).of(candidate)) is not None:
                yield candidate, (module.path, strands)


def next_wave(jobs: list[Job]) -> dict[Attempt, Job]:
    """The first, and all that can overtake the ones before them."""
    wave: dict[Attempt, Job] = {}
    busy: set[int] = set()
    awaits_name = False  # a new step takes the first free one, so tapes keep their order
    for job in jobs:
        assert job.attempt
        is_tape = job.attempt.candidate.is_tape
        if job.is_aside and not wave:
            return {job.attempt: job}
        if busy.isdisjoint(job.strands) and not job.is_aside and not (is_tape and awaits_name):
            wave[job.attempt] = job
        else:
            awaits_name |= is_tape
        awaits_name = awaits_name or job.has_tape_to_come()
        busy |= job.strands
    return wave
