"""`fix --run`: go round until the owner's command runs, and keep the fixes that came out equal."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from graphsafe.analysis.domain.values import UNKNOWN, Value
from graphsafe.analysis.domain.world import Seen
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.program.project import Module, Project
from graphsafe.engine import run as engine
from graphsafe.engine.workspace import tuned_interpreter, workspaces
from graphsafe.fitness.objections import Cause
from graphsafe.inputs.source import Source
from graphsafe.migrate.edits.places import original_line
from graphsafe.migrate.extraction.liveness import free_reads, locals_of
from graphsafe.model import FixPlan, Migration, Obstacle, Proposal, Review
from graphsafe.verify.program import watches
from graphsafe.verify.program.running import Execution, Runner
from graphsafe.verify.results import FunctionResult
from graphsafe.verify.run import Request, Verifier

USUAL_RUNS, MAX_RUNS = 3, 8
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
# The doubts that a run answers. The others are about values that it may not have.
_SETTLED = frozenset(cause.code for cause in (
    Cause.VALUE_UNSEEN, Cause.DTYPE_UNSEEN, Cause.RANK_UNSEEN, Cause.SHAPE_UNSEEN,
    Cause.CALLERS_UNSEEN, Cause.VALUE_LOST, Cause.MAY_BE_ARRAY, Cause.WRITE_UNSEEN,
))  # fmt: skip


@dataclass(frozen=True)
class Repair:
    plan: FixPlan
    dropped: tuple[Obstacle, ...]
    functions: tuple[FunctionResult, ...]
    stopped_by: Obstacle | None  # None if the command runs, with the fixes of the plan
    runs: int


class Repairer:
    def __init__(self, request: Request, runner: Runner) -> None:
        self._request, self._runner = request, runner
        self._spaces = workspaces(request.paths, request.settings_for)
        self._original = {p: s for space in self._spaces for p, s in space.read().items()}
        self._seen: dict[tuple[Path, str], Seen] = {}

    def repair(self) -> Repair:
        runner = self._runner
        runner.announce(
            f"The command will run {USUAL_RUNS} times, or up to {MAX_RUNS} if one fault hides another. "
            "No source is written until the end."
        )
        tried: FixPlan | None = None
        ending, stop = self._observe("the original, watched", None)
        while runner.runs < MAX_RUNS - 2:
            plan = self._plan(lambda _: True)
            if plan.changes == (tried.changes if tried else ()):
                break
            tried = plan
            ending, stop = self._observe("the fixed program, watched", plan)
            if ending.has_succeeded:
                break
        if not tried:
            return Repair(self._plan(lambda _: False), (), (), stop, runner.runs)
        verifier = Verifier(
            self._request, planned=Migration(tried.changes, (), (), 0), seen=self._seen
        )
        functions = verifier.run(runner).functions
        dropped: dict[object, Obstacle] = {}

        def review(offer: Proposal) -> bool:
            if reason := self._fault(offer, verifier.results_for(offer), ending):
                dropped[offer.path, offer.line] = Obstacle(
                    offer.path, offer.line, offer.title, reason, offer.cell
                )
            return not reason

        plan = self._plan(review)
        if plan.changes != tried.changes:
            stop = self._observe("the program with the fixes that are left", plan)[1]
        return Repair(plan, tuple(dropped.values()), functions, stop, runner.runs)

    def _fault(self, offer: Proposal, results: list[FunctionResult], ending: Execution) -> str:
        """What cannot be replayed, as a driver cannot, needs a safe fix and a command that runs."""
        ran = {(self._original[path].name, name) for path, name in self._seen}
        for result in results:
            # The original may stop short of a function that the fixed program runs.
            is_hidden = result.verdict == "not-reached" and (result.path, result.name) in ran
            if result.verdict not in ("equal", "inconclusive") and not is_hidden:
                return result.complaint
        if results and all(result.verdict == "equal" for result in results):
            return ""
        is_run = ending.has_succeeded and all(ending.has_loaded(c.location) for c in offer.changes)
        if is_run and (not offer.doubt or self._request.unsafe):
            return ""
        return next(
            (r.detail for r in results if r.verdict != "equal"), "nothing of it could be compared"
        )

    def _plan(self, review: Review) -> FixPlan:
        request = self._request

        def takes(offer: Proposal) -> bool:
            is_allowed = request.unsafe or not offer.doubt or _SETTLED.issuperset(offer.causes)
            return is_allowed and review(offer)

        return engine.plan(request.paths, request.settings_for, True, review=takes, seen=self._seen)

    def _observe(self, what: str, plan: FixPlan | None) -> tuple[Execution, Obstacle | None]:
        """Tracing gets as far as the fault, and shows what is traced, and with which values."""
        changed = {c.location: Source(c.location, c.after) for c in (plan.changes if plan else ())}
        sources = self._original | changed
        with tuned_interpreter():
            modules = Project(self._spaces[0].root, sources).modules.values()
            targets = (m for m in modules if any(m.path in space.targets for space in self._spaces))
            named = {watch: name for module in targets for name, watch in _watches(module)}
            marked, looks = watches.marked(list(named))
        execution = self._runner.run(what, changed | marked, watches=looks)
        watches.read_back(ordered := list(named), execution.log)
        for event in execution.log.of("watched"):  # in the order of their first calls
            watch = ordered[event["watch"]]
            if watch.calls:  # an earlier run saw the values before a fix changed them
                values: dict[str, Value] = {text: watch.value(text) for text in watch.records}
                known = {text: value for text, value in values.items() if value is not UNKNOWN}
                self._seen.setdefault((watch.module.path, named[watch]), known)
        return execution, None if execution.has_succeeded else self._stop(
            execution, sources | marked
        )

    def _stop(self, execution: Execution, sources: dict[Path, Source]) -> Obstacle:
        """The last of the project's lines in the traceback, as the file on disk has it."""
        for path, line in reversed(_FRAME.findall(execution.errors)):
            if (source := sources.get(Path(path).resolve())) and int(line) <= len(source.lines):
                original = self._original[source.path]
                number = original_line(original, source, int(line))
                cell, row = original.locate(number)
                code = original.lines[number - 1].strip()
                return Obstacle(original.name, row, code, f"it {execution.last_words}", cell)
        return Obstacle("", 0, "", f"it {execution.last_words}")


def _watches(module: Module) -> Iterator[tuple[str, watches.Watch]]:
    for node in ast.walk(module.tree):
        if isinstance(node, ast.FunctionDef):
            own, parameters = locals_of(node), module.flow_of(node).parameters
            outer = {use.id for each in node.body for use in free_reads(each)} - own
            attributes = (n for n in walk_scope(node.body, ()) if isinstance(n, ast.Attribute))
            chains = {text for n in attributes if re.fullmatch(r"[\w.]+", text := ast.unparse(n))}
            reads = outer | {c for c in chains if c.partition(".")[0] in {*outer, *parameters[:1]}}
            watch = watches.at_entry(
                module, node, inputs=parameters, reads=sorted(reads), in_graphs=True
            )
            yield module.qualified_name(node), watch
