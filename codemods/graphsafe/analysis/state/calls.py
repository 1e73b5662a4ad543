"""The calls that can really happen, and the graph that each of them runs in."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from itertools import takewhile

from graphsafe.analysis.domain.frames import Frame, Trace, TraceKind
from graphsafe.analysis.domain.hazards import Form, Witness
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Dataset,
    External,
    Instance,
    Method,
    Partial,
    Value,
    Wrapped,
    constant,
    holds_symbolic,
)
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.python.branches import is_converted

_OPS_WITH_GRAPHS = (
    "cond", "case", "switch_case", "while_loop", "map_fn", "vectorized_map", "scan", "foldl", "foldr",
)  # fmt: skip
KERAS_RUNS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")
Path = dict[Frame, ast.AST]  # a place, and the calls that lead to it, innermost first


class Border(Enum):
    """The edge of a graph. No tensor crosses it, except as an argument or a result."""

    TRACE = auto()
    SUPPOSED_TRACE = auto()  # this call may be eager, but the code is written to be traced
    MODEL_BUILDING = auto()  # a layer is called on a keras.Input
    OP = auto()  # the function of tf.cond and its kin
    BRANCH = auto()
    LOOP = auto()


INNER = {Border.BRANCH: Form.BRANCH, Border.LOOP: Form.LOOP, Border.OP: Form.OP}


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

    def spelling(self, words: Collection[str]) -> Iterator[Frame]:
        """The frames whose code may have one of these words, which spares a scan of the others."""
        of_module = cache(lambda module: [word for word in words if module.mentions(word)])

        @cache
        def has_one(module: Module, scope: ast.AST) -> bool:
            text = module.source.text if scope is module.tree else module.source.segment(scope)
            return any(word in text for word in of_module(module))

        return (f for f in self.live if of_module(f.module) and has_one(f.module, f.node))

    def path(self, frame: Frame, node: ast.AST) -> Path:
        """One of the ways in which a place is reached."""
        path = {frame: node}
        while links := [link for link in self.callers.get(frame, ()) if link[0] not in path]:
            frame, site = links[0]
            path[frame] = site
        return path

    def paths(self, frame: Frame, node: ast.AST) -> list[Path]:
        """Every step of all the ways in which a place is reached."""
        links = (link for each in self.above([frame]) for link in self.callers.get(each, ()))
        return [{frame: node}, *({caller: site} for caller, site in links)]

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


def around(frame: Frame, node: ast.AST) -> list[ast.AST]:
    """What encloses a node within its function, innermost first."""
    return list(takewhile(lambda above: above is not frame.node, frame.module.ancestors(node)))


def keras_run(frame: Frame, site: ast.AST) -> Method | None:
    """The `fit`, `predict` or the like that is called here."""
    method = called_value(frame, site)
    return method if isinstance(method, Method) and method.name in KERAS_RUNS else None


def called_value(frame: Frame, site: ast.AST) -> Value:
    return frame.facts.get(site.func, UNKNOWN) if isinstance(site, ast.Call) else UNKNOWN


def given_values(frame: Frame, site: ast.AST) -> list[Value]:
    given = [*site.args, *(k.value for k in site.keywords)] if isinstance(site, ast.Call) else []
    return [
        constant(node.value) if isinstance(node, ast.Constant) else frame.facts.get(node, UNKNOWN)
        for node in given
    ]


def wrapper_of(function: Value | None) -> Wrapped | None:
    """The tf.function that a callable is."""
    while isinstance(function, Partial):
        function = function.function
    return function if isinstance(function, Wrapped) and function.name == "tf.function" else None


def maker_of(caller: Frame, site: ast.AST) -> tuple[Wrapped, Witness] | None:
    """The tf.function that eager code calls here, and where it is made: for a method, with its object."""
    function = called_value(caller, site)
    wrapper = wrapper_of(function)
    if wrapper is None or wrapper.is_renewed or caller.traced or site in caller.spared:
        return None
    receiver = next(iter(getattr(function, "args", ())), None)
    if isinstance(receiver, Instance):
        return wrapper, Witness(receiver.site, receiver.home)
    return wrapper, Witness(wrapper.site, wrapper.frame)


def is_made_above(path: Path, maker: Witness) -> bool:
    """If not, it comes from a factory, whose one frame stands for all the functions that it makes."""
    is_top_level = isinstance(maker.frame.node, ast.Module) and bool(maker.frame.facts)
    return is_top_level or maker.frame in path


def _as_member(frame: Frame) -> Value | None:
    owner = frame.function.owner if frame.function else None
    return owner.frame.env.get(getattr(frame.node, "name", "")) if owner else None


def _border_of_trace(trace: Trace, caller: Frame, site: ast.AST) -> Border:
    if trace.kind is TraceKind.FUNCTION or trace.always:
        return Border.TRACE
    if trace.kind is TraceKind.KERAS:
        if keras_run(caller, site):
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
