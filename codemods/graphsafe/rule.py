"""What a rule is, and Context, its one door to the analysis and to the fixes."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import Value
from graphsafe.fitness.objections import Cause, Refusal, place
from graphsafe.fitness.view import View
from graphsafe.lowering.core.draft import Draft, Workshop
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.lowering.lift.translate import Translator
from graphsafe.lowering.lift.unroll import unroll
from graphsafe.rewrite.fix import Fix

Check = Callable[["Context"], "Problem | None"]
Remedy = Callable[[Lifter], Fix]


class Symptom(Enum):
    CRASH = auto()
    SILENT = auto()  # the graph runs, and gives a wrong answer
    COSMETIC = auto()  # the graph runs, and only shows the wrong thing
    SLOW = auto()  # the answers are right, and graphs are built for nothing


@dataclass(eq=False)
class Problem:
    event: Event
    node: ast.AST  # where it is reported
    message: str
    remedy: Remedy
    symptom: Symptom
    rule: str = ""


@dataclass(frozen=True)
class Rule:
    hazards: tuple[Hazard, ...]
    check: Check
    detected_in: tuple[str, ...]
    fixed_in: tuple[str, ...]


def rule(*hazards: Hazard, detected_in: str, fixed_in: str = "") -> Callable[[Check], Rule]:
    """Name the modules under analysis/ that report the hazards, and under lowering/ that fix them."""
    return lambda check: Rule(hazards, check, tuple(detected_in.split()), tuple(fixed_in.split()))


class Context:
    """One place where the interpreter saw a hazard, in one calling context."""

    def __init__(self, workshop: Workshop, event: Event) -> None:
        self._workshop = workshop
        self.analysis = workshop.analysis
        self.event = event
        self.node = event.node
        self.form, self.name = event.form, event.name
        self.values = event.values
        self.mode = event.frame.mode
        self.module = event.frame.module

    @cached_property
    def view(self) -> View:
        return View(self._workshop, self.module, self.node)

    def value(self, node: ast.AST) -> Value:
        return self.view.value(node)

    def text(self, node: ast.AST | None = None) -> str:
        """Code as a message quotes it."""
        text = " ".join(self.view.text(node or self.node).split())
        return f"`{text if len(text) <= 40 else text[:37] + '...'}`"

    @property
    def witness(self) -> str:
        """The other place that the event is about, as a message names it."""
        assert self.event.witness is not None
        node, frame = self.event.witness
        return place(frame.module, node)

    @property
    def is_in_test(self) -> bool:
        """Tests count traces and draw their inputs on purpose."""
        trace = self.analysis.trace_of(self.event.frame)
        is_tests_trace = trace is not None and trace.module.is_test and trace.owner is None
        return self.module.is_test or is_tests_trace

    def reaches_graph(self) -> bool:
        """Does a graph compute with the value that is made here?"""
        return self.node in self.analysis.world.uses.as_data

    def problem(
        self,
        message: str,
        remedy: Remedy,
        symptom: Symptom = Symptom.CRASH,
        at: ast.AST | None = None,
    ) -> Problem:
        return Problem(self.event, at or self.node, message, remedy, symptom)

    # Remedies

    def lift(self, lifter: Lifter) -> Fix:
        """Put tensors in the place of the Python values, and adapt every use of them."""
        return lifter.fix(self.event)

    def lift_or_unroll(self, lifter: Lifter) -> Fix:
        """Unrolling makes a graph as long as the loop, so it is second choice."""
        try:
            lifted = self.lift(lifter)
        except Refusal as refusal:
            try:
                return unroll(self._workshop, self.event)
            except Refusal:
                raise refusal from None
        try:
            unrolled = unroll(self._workshop, self.event) if lifted.doubt else lifted
        except Refusal:
            return lifted
        return lifted if unrolled.doubt else unrolled

    def rewrite(self, write: Callable[[Writer], object]) -> Remedy:
        def remedy(_: Lifter) -> Fix:
            draft = Draft(self._workshop)
            write(Translator(draft, self.module, self.node))
            return draft.finish_at(self.event)

        return remedy

    def rewrite_witness(self, write: Callable[[Writer], object]) -> Remedy:
        """For a fix at the other place, which all the findings that name it share."""
        assert self.event.witness is not None
        node, frame = self.event.witness

        def fix() -> Fix:
            draft = Draft(self._workshop)
            write(Translator(draft, frame.module, frame.module.statement_of(node)))
            return draft.finish_at(self.event)

        return lambda _: self._workshop.once((self.event.hazard, node), fix)

    def no_fix(self, cause: Cause, reason: str) -> Remedy:
        def remedy(_: Lifter) -> Fix:
            raise Refusal(cause, reason, self.module, self.node)

        return remedy
