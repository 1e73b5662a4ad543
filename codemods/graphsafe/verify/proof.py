"""`migrate --run`: observe the owner's command, rewrite, prove, and keep what came out right."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from graphsafe import migrate
from graphsafe.engine.run import no_progress
from graphsafe.engine.workspace import tuned_interpreter, workspaces
from graphsafe.fitness.objections import Cause
from graphsafe.inputs.source import Source
from graphsafe.migrate.escapes.predictions import SMALL
from graphsafe.migrate.observed import Key, Observations
from graphsafe.model import Escape, GraphsafeError, Migration, Obstacle, Proposal
from graphsafe.verify.program import comparison, watches
from graphsafe.verify.program.running import Execution, Runner
from graphsafe.verify.program.steps import Steps
from graphsafe.verify.results import FunctionResult, ProgramResult
from graphsafe.verify.run import Request, Verifier

USUAL_RUNS, MAX_RUNS = 3, 8
THE_RUN = "the run"  # what holds an escape whose removal was dropped
SECONDS_AFTER_SAMPLING = 1  # the whole program is compared next


@dataclass(frozen=True)
class Proof:
    migration: Migration
    program: ProgramResult | None = None  # with the changes that are left
    functions: tuple[FunctionResult, ...] = ()
    runs: int = 0
    shares: tuple[tuple[Key, int, float], ...] = ()  # each step's calls, and its part of the time


def _key(proposal: Proposal) -> Key:
    return proposal.path, proposal.cell, proposal.line, proposal.title


class Prover:
    def __init__(self, request: Request, runner: Runner) -> None:
        self._request, self._runner = request, runner
        self._observations: Observations = {}
        self._dropped: dict[Key, tuple[Cause, str]] = {}
        self._offers: dict[Key, Proposal] = {}
        self._unproven: set[Key] = set()  # no function's verdict vouches for these

    def prove(self) -> Proof:
        request, runner = self._request, self._runner
        with tuned_interpreter():
            steps = Steps(workspaces(request.paths, request.settings_for), request.entries)
        if not steps.escapes:
            return Proof(self._plan())
        runner.announce(
            f"The command will run {USUAL_RUNS} times, or up to {MAX_RUNS} if a change does not come "
            "out right. No source is written until the end."
        )
        sources, plan = watches.marked(steps.watches)
        original = runner.run("the original, watched", sources, watches=plan, rows=SMALL)
        if not original.has_succeeded:
            raise GraphsafeError(
                f"the command {original.last_words}; `migrate --run` needs one that works, and ends "
                "within --timeout"
            )
        if not original.log.of("started"):
            raise GraphsafeError("no Python process of the command loaded graphsafe's hooks")
        watches.read_back(steps.watches, original.log)
        self._observations = steps.observations()
        functions = self._compare_functions(self._plan())
        migration, program = self._compare_programs(original)
        shares = tuple(
            (key, seen.calls, min(seen.seconds / original.seconds, 1.0))
            for key, seen in self._observations.items()
        )
        escapes = tuple(map(self._explained, migration.escapes))
        return Proof(replace(migration, escapes=escapes), program, functions, runner.runs, shares)

    def _plan(self, takes: Callable[[Key], bool] = lambda _: True) -> Migration:
        """A change that was never compared, as one that another hid, is not taken later."""
        is_first = not self._offers

        def review(proposal: Proposal) -> bool:
            key = _key(proposal)
            if is_first:
                self._offers.setdefault(key, proposal)
            return key in self._offers and key not in self._dropped and takes(key)

        request = self._request
        arguments = request.paths, request.settings_for, request.unsafe, no_progress, review
        return migrate.plan(*arguments, request.entries, self._observations, with_outlines=is_first)

    def _compare_functions(self, planned: Migration) -> tuple[FunctionResult, ...]:
        if not planned.changes:
            return ()
        verifier = Verifier(self._request, planned=planned)
        found = verifier.run(self._runner, patience=SECONDS_AFTER_SAMPLING)
        for key, offer in self._offers.items():
            results = verifier.results_for(offer) if key[3] != "predict" else []
            wrong = [r for r in results if r.verdict in ("differs", "fails", "not-reached")]
            if wrong:
                self._dropped[key] = Cause.DISPROVED, wrong[0].complaint
            elif key[3] != "predict" and {result.verdict for result in results} != {"equal"}:
                self._unproven.add(key)
        return found.functions

    def _compare_programs(self, original: Execution) -> tuple[Migration, ProgramResult | None]:
        """All the changes together, and if that goes wrong each in turn, the costliest first."""
        runner = self._runner
        control = cache(lambda: runner.run("the original again, as a control", {}, is_control=True))

        def attempt(keys: set[Key]) -> tuple[Migration, ProgramResult, tuple[Cause, str] | None]:
            planned = self._plan(keys.__contains__)
            sources = {c.location: Source(c.location, c.after) for c in planned.changes}
            rewritten = runner.run("the rewritten program, whole", sources)
            result = comparison.compare(original, rewritten, control)
            fault = None
            if result.verdict in ("differs", "fails"):
                fault = Cause.DISPROVED, f"the whole program {result.verdict}: {result.detail}"
            elif not all(map(rewritten.has_loaded, sources)):
                fault = Cause.DISPROVED, "the command never loaded a file that it changes"
            elif result.verdict != "equal" and keys & self._unproven:
                fault = Cause.DISPROVED, f"no function of it could be compared, and {result.detail}"
            elif comparison.is_slower(original, rewritten):
                fault = (
                    Cause.SLOWER,
                    f"the program took {result.seconds_after} s, against {result.seconds_before} s",
                )
            return planned, result, fault

        left = [key for key in self._offers if key not in self._dropped]
        left.sort(key=lambda key: -getattr(self._observations.get(key), "seconds", 0))
        taken: set[Key] = set()
        best: tuple[Migration, ProgramResult | None] | None = None
        for keys in ([set(left)] if len(left) > 1 else []) + [{key} for key in left]:
            if keys <= taken:
                continue
            # Once the control has run, no attempt can need more than one run.
            if runner.runs + (1 if control.cache_info().currsize else 2) > MAX_RUNS:
                reason = f"it could not be tried alone within {MAX_RUNS} runs"
                self._dropped |= dict.fromkeys(keys, (Cause.DISPROVED, reason))
                continue
            planned, result, fault = attempt(taken | keys)
            if not fault:
                taken, best = taken | keys, (planned, result)
            elif len(keys) == 1:
                self._dropped |= dict.fromkeys(keys, fault)
        return best or (self._plan(lambda _: False), None)

    def _explained(self, escape: Escape) -> Escape:
        if (
            escape.status == "removed"
            or not escape.held_by
            or "in review" not in escape.held_by.reason
        ):
            return escape
        waits = Cause.DISPROVED, "it rests on a change that was dropped"
        cause, reason = self._dropped.get(escape.key, waits)
        obstacle = Obstacle(escape.path, escape.line, THE_RUN, reason, escape.cell)
        return replace(
            escape,
            held_by=obstacle,
            obstacles=(obstacle,),
            causes=(cause.code,),
            safety=None,
            note="",
        )
