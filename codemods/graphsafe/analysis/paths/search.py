"""Search upward from an event for one chain of calls on which it is sure to be a fault."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame, Trace, TraceKind
from graphsafe.analysis.domain.hazards import Event, Form
from graphsafe.analysis.domain.values import Value, Wrapped
from graphsafe.analysis.paths import first_use, intent, readings
from graphsafe.analysis.paths.claims import Claim, claims_of, contradict, seen_by_caller
from graphsafe.analysis.python.control.forks import forks_around
from graphsafe.analysis.run.results import Analysis

MAX_STEPS = 400  # an event with more ways to it than this is taken to have one that runs


class _Step(NamedTuple):
    """A place on the way to the event, and what holds between there and the event."""

    frame: Frame
    node: ast.AST
    callee: Frame | None
    claims: frozenset[Claim]
    structures: tuple[Value, ...]  # the tensors that the faulty code takes for several
    is_for_host: bool  # all the code from here down may be written for other values
    is_inside: bool  # of the trace


class Paths:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._readings = readings.Readings(analysis)
        self._forks = cache(forks_around)
        self._claims_at = cache(lambda node, frame: tuple(self._find_claims(node, frame)))
        switches = (frame.function for frame, _ in analysis.world.escapes.switches)
        makers = (f for f in switches if f and getattr(f.node, "name", "") == "__init__")
        self._eager_classes = {function.owner for function in makers if function.owner}

    def is_fault(self, event: Event) -> bool:
        if intent.is_meant(event, self._analysis) or first_use.only_latches(event):
            return False
        structures = tuple(readings.may_be_a_structure(event))
        is_for_host = readings.may_be_for_the_host(event)
        pending = [_Step(event.frame, event.node, None, frozenset(), structures, is_for_host, True)]
        seen = set(pending)
        while pending:
            step = pending.pop()
            claims = step.claims.union(self._claims_at(step.node, step.frame))
            if contradict(claims) or (step.is_inside and self._is_excused(event, step)):
                continue
            has_callers = bool(self._analysis.callers.get(step.frame))
            if not has_callers or not (step.is_inside or claims) or len(seen) > MAX_STEPS:
                return True
            above = list(self._above(step._replace(claims=claims), event))
            pending += [each for each in above if each not in seen]
            seen.update(above)
        return False

    def _find_claims(self, node: ast.AST, frame: Frame) -> Iterator[Claim]:
        for fork in self._forks(node, frame):
            if not isinstance(frame.module.parent(fork.test), ast.Match):
                yield from claims_of(fork.test, fork.holds, frame)

    def _is_excused(self, event: Event, step: _Step) -> bool:
        frame, forks = step.frame, self._forks(step.node, step.frame)
        if self._is_of_eager_object(frame) or first_use.runs_once_after_miss(
            event, step.node, frame
        ):
            return True
        if any(first_use.runs_once(event, fork) for fork in forks):
            return True
        if step.structures and any(fork.is_open and not fork.other_raises for fork in forks):
            return True
        return step.is_for_host and (
            self._readings.has_other_callee(step.node, frame, step.callee)
            or any(self._readings.is_for_others(event, fork) for fork in forks)
        )

    def _is_of_eager_object(self, frame: Frame) -> bool:
        """Once a constructor has turned tf.function off, no method of its object is traced."""
        owner = frame.function.owner if frame.function else None
        if owner is None:
            return False
        return not frame.mode.data and not self._eager_classes.isdisjoint(owner.ancestors)

    def _above(self, step: _Step, event: Event) -> Iterator[_Step]:
        analysis, frame = self._analysis, step.frame
        traces = analysis.traces_entering.get(frame, ())
        is_given = readings.is_handed_in(step.structures, frame)
        is_for_host = step.is_for_host and readings.stays_on_the_host(frame, step.callee is None)
        for caller, site in analysis.callers[frame]:
            claims = frozenset(seen_by_caller(step.claims, frame, site, caller))
            started = [trace for trace in traces if trace in caller.traces]
            if step.is_inside and not started:
                if analysis.is_traced(caller) or not analysis.is_traced(frame):
                    structures = readings.given_at(site, caller) if is_given else ()
                    yield _Step(caller, site, frame, claims, structures, is_for_host, True)
                continue
            if started and all(_is_supposed(trace, event, caller) for trace in started):
                continue
            for wrapper in {trace.owner for trace in started} or {None}:
                made = (wrapper.site, wrapper.frame) if isinstance(wrapper, Wrapped) else None
                extra = self._claims_at(*made) if made else ()
                yield _Step(caller, site, frame, claims.union(extra), (), False, False)


def _is_supposed(trace: Trace, event: Event, caller: Frame) -> bool:
    """A layer that a function calls eagerly is traced only with it, and so with its lists."""
    is_local = event.form is Form.CONTAINER and getattr(event.values[0], "home", None) is caller
    return trace.kind is TraceKind.KERAS and is_local and caller.function is not None
