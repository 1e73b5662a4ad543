"""The calls that can really happen, and the graph that each of them runs in."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from graphsafe.analysis.domain.frames import Frame, Trace, TraceKind
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Dataset,
    External,
    Method,
    Partial,
    Value,
    Wrapped,
    holds_symbolic,
)
from graphsafe.analysis.python.branches import is_converted

_OPS_WITH_GRAPHS = (
    "cond", "case", "switch_case", "while_loop", "map_fn", "vectorized_map", "scan", "foldl", "foldr",
)  # fmt: skip
_KERAS_LOOPS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")


class Border(Enum):
    """The edge of a graph. No tensor crosses it, except as an argument or a result."""

    TRACE = auto()
    SUPPOSED_TRACE = auto()  # this call may be eager, but the code is written to be traced
    MODEL_BUILDING = auto()  # a layer is called on a keras.Input
    OP = auto()  # the function of tf.cond and its kin
    BRANCH = auto()
    LOOP = auto()


@dataclass(frozen=True)
class Calls:
    live: Collection[Frame]
    callers: Mapping[Frame, list[tuple[Frame, ast.AST]]]
    traces_entering: Mapping[Frame, list[Trace]]
    is_traced: Callable[[Frame], bool]

    def above(self, frames: Iterable[Frame], top: Frame | None = None) -> dict[Frame, None]:
        """These and all that lead to them, but for what leads only to `top`."""
        seen = dict.fromkeys(frames)
        pending = list(seen)
        while pending:
            frame = pending.pop()
            for caller, _ in self.callers.get(frame, ()) if frame is not top else ():
                if caller not in seen:
                    seen[caller] = None
                    pending.append(caller)
        return seen

    def border(self, caller: Frame, site: ast.AST, callee: Frame) -> Border | None:
        if not self.is_traced(callee):
            return None
        function = called_value(caller, site)
        for trace in self.traces_entering.get(callee, ()):
            if trace in caller.traces and (trace.kind is not TraceKind.OP or not caller.traced):
                return _border_of_trace(trace, caller, site)
        if not self.is_traced(caller):
            return None
        if isinstance(function, External):
            library, _, name = function.name.rpartition(".")
            return Border.OP if library == "tf" and name in _OPS_WITH_GRAPHS else None
        is_nested = wrapper_of(function) or wrapper_of(_as_member(callee))
        return Border.TRACE if is_nested else None


def called_value(frame: Frame, site: ast.AST) -> Value:
    return frame.facts.get(site.func, UNKNOWN) if isinstance(site, ast.Call) else UNKNOWN


def given_values(frame: Frame, site: ast.AST) -> list[Value]:
    given = [*site.args, *(k.value for k in site.keywords)] if isinstance(site, ast.Call) else []
    return [frame.facts[node] for node in given if node in frame.facts]


def wrapper_of(function: Value | None) -> Wrapped | None:
    """The tf.function that a callable is."""
    while isinstance(function, Partial):
        function = function.function
    return function if isinstance(function, Wrapped) and function.name == "tf.function" else None


def _as_member(frame: Frame) -> Value | None:
    owner = frame.function.owner if frame.function else None
    return owner.frame.env.get(getattr(frame.node, "name", "")) if owner else None


def _border_of_trace(trace: Trace, caller: Frame, site: ast.AST) -> Border:
    if trace.kind is TraceKind.FUNCTION or trace.always:
        return Border.TRACE
    if trace.kind is TraceKind.KERAS:
        method = called_value(caller, site)
        if isinstance(method, Method) and method.name in _KERAS_LOOPS:
            return Border.TRACE
        if any(map(holds_symbolic, given_values(caller, site))):
            return Border.MODEL_BUILDING
    return Border.SUPPOSED_TRACE


def border_of_statement(frame: Frame, node: ast.If | ast.For | ast.While) -> Border | None:
    """Does AutoGraph make a graph's own branch or loop of it?"""
    if node not in frame.merges:
        return None
    test = frame.facts.get(node.iter if isinstance(node, ast.For) else node.test, UNKNOWN)
    if is_converted(test, frame) or (isinstance(test, Dataset) and frame.mode.autograph):
        return Border.BRANCH if isinstance(node, ast.If) else Border.LOOP
    return None
