"""Library functions that call what they are given, as `knowledge.tracers.TRACERS` lists them."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import as_argument, as_result, to_tensor
from graphsafe.analysis.domain.frames import Call, Frame, Mode, TraceKind
from graphsafe.analysis.domain.joins import join_all, map_leaves
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Dict,
    Either,
    External,
    Partial,
    Scalar,
    Seq,
    Span,
    Tensor,
    Unknown,
    Value,
    holds_symbolic,
    is_none,
    opaque,
    parts,
)
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.python.tracing import is_library_code, relaxed, trace_or_continue
from graphsafe.knowledge.tracers import TRACERS, Tracer


def function(name: str, call: Call) -> Value | None:
    if f"{name}()" in TRACERS and (wrapped := call.arg(0, "f")):
        return Partial(External(f"{name}()"), (wrapped,))
    return _Run(name, TRACERS[name], call).result() if name in TRACERS else None


class _Run:
    """One call of such a function."""

    def __init__(self, name: str, tracer: Tracer, call: Call) -> None:
        self.name, self.tracer, self.call, self.frame = name, tracer, call, call.frame
        self.given = call.bind(tracer.parameters)
        self.rest = call.args[len(tracer.parameters) :]
        self.mode = _mode_of(tracer, call.frame)

    def result(self) -> Value:
        kind = self.tracer.result
        if kind == "leaves":
            return self._mapped_leaves()
        results = [
            self._call(callee, arguments)
            for parameter, arguments in self.tracer.calls.items()
            for callee in _callables(self.given.get(parameter))
        ]
        if not results or kind == "tensors":
            symbolic = self.frame.mode.traced or any(map(holds_symbolic, self.call.values()))
            return TENSORS if symbolic else opaque(*self.call.values())
        if kind == "loop_vars":
            state, variables = self.given.get(kind), self._items(kind)
            if isinstance(state, Seq) and variables and len(variables) > 1:
                return Seq(state.kind, variables)
            return TENSORS
        if kind == "forward":
            return self._forward(results[0])
        joined = self._finished(join_all(results))
        return self._stacked(joined) if kind == "stacked" else joined

    def _finished(self, value: Value) -> Value:
        return as_result(value, self.frame.mode.traced)

    def _call(self, callee: Value, arguments: list[str]) -> Value:
        if "values" in self.tracer.traits and isinstance(callee, (Tensor, Scalar, Unknown)):
            return callee
        inner = self.call.given()
        inner.partly_known = "opaque" in self.tracer.traits
        for argument in arguments:
            if argument == "...":
                inner.args += self.rest
                inner.partly_known |= self.call.partly_known
                if self.name.endswith("()"):
                    inner.kwargs = self.call.kwargs
            elif not argument.startswith("*"):
                inner.args.append(self._argument(argument))
            elif (items := self._items(argument[1:])) is not None:
                inner.args += items
            else:
                inner.partly_known = True
        return self._follow(callee, inner)

    def _follow(self, callee: Value, inner: Call) -> Value:
        if self.mode is None:
            return self.frame.world.call(callee, inner)
        if not self.tracer.traits.isdisjoint(("graph", "always")):
            inner.args = [*map(as_argument, inner.args)]
        return trace_or_continue(TraceKind.OP, self.name, callee, inner, self.mode)

    def _argument(self, written: str) -> Value:
        match written:
            case "index":
                return Tensor("int32", (), symbolic=self.frame.mode.traced, span=Span.INDEX)
            case "tensors":
                return TENSORS
            case "unknown":
                return UNKNOWN
        first, _, other = written.partition("/")
        if other and is_none(self.given.get(first)):
            return self._argument(other)
        value = self.given.get(first.removesuffix("[]"), UNKNOWN)
        return _row(value, self.frame) if first.endswith("[]") else self._finished(value)

    def _items(self, parameter: str) -> list[Value] | None:
        state = self.given.get(parameter)
        if state is None and not self.call.partly_known:
            return []
        held = state.items if isinstance(state, Seq) else None
        items: list[Value] | None = [state] if isinstance(state, Tensor) else held
        if items is None or parameter != "loop_vars":
            return items
        relax = relaxed if "shape_invariants" in self.given else lambda same: same
        return [map_leaves(self._finished(item), relax) for item in items]

    def _stacked(self, result: Value) -> Value:
        if "Ragged" in ast.dump(self.call.node):
            return TENSORS
        rows = self.given.get(self.tracer.parameters[1])
        length = iterate(rows, self.frame).length if isinstance(rows, Tensor) else shapes.UNSURE

        def stacked(leaf: Value) -> Value:
            if not isinstance(leaf, Tensor):
                return leaf
            return Tensor(leaf.dtype, (length, *leaf.shape), symbolic=leaf.symbolic)

        return map_leaves(result, stacked)

    def _forward(self, pair: Value) -> Value:
        """A function with a gradient of its own returns its value and that gradient."""
        if not (isinstance(pair, Seq) and pair.items and len(pair.items) == 2):
            return opaque(*self.call.values())
        value, backward = self._finished(pair.items[0]), pair.items[1]
        if self.frame.mode.gradients:
            upstream = parts(value) if isinstance(value, Seq) else [value]
            inner = self.call.given(*(TENSORS if isinstance(x, Unknown) else x for x in upstream))
            self._follow(backward, replace(inner, partly_known=True))
        return value

    def _mapped_leaves(self) -> Value:
        callee = self.given.get("func", UNKNOWN)
        first, *others = self.rest or [UNKNOWN]
        if self.call.partly_known or not isinstance(first, (Tensor, Seq, Dict)):
            inner = self.call.given(*map(_some_leaf, self.rest))
            self._follow(callee, replace(inner, partly_known=self.call.partly_known))
            return opaque(*self.call.values())
        beside = [*map(_some_leaf, others)]
        return map_leaves(first, lambda leaf: self._follow(callee, self.call.given(leaf, *beside)))


def _mode_of(tracer: Tracer, frame: Frame) -> Mode | None:
    """None where the callable is simply called."""
    mode, traits = frame.mode, tracer.traits
    if mode.traced:
        is_enabled = mode.autograph or mode.paused
        if "converts" in traits:
            keras_3 = mode.keras_3 and not is_enabled
            return mode._replace(autograph=is_enabled, keras_3=keras_3, paused=False)
        return mode._replace(autograph=False, keras_3=False, paused=is_enabled)
    if not traits.isdisjoint(("graph", "always")) and is_library_code(frame):
        return mode._replace(traced=True, autograph=True)  # as its unseen caller may have it
    return mode._replace(traced=True, paused=True) if "always" in traits else None


def _callables(given: Value | None) -> list[Value]:
    """One, or those of a list, of a dict or of pairs."""
    if given is None or is_none(given):
        return []
    if isinstance(given, (Seq, Dict)):
        return [parts(x)[-1] if isinstance(x, Seq) and parts(x) else x for x in parts(given)]
    return [given]


def _some_leaf(structure: Value) -> Value:
    if isinstance(structure, (Seq, Dict, Either)):
        return join_all(map(_some_leaf, parts(structure))) if parts(structure) else UNKNOWN
    return structure


def _row(elements: Value, frame: Frame) -> Value:
    def row(leaf: Value) -> Value:
        if isinstance(leaf, Unknown):
            return TENSORS
        tensor = to_tensor(leaf)
        shape = shapes.rest(tensor.shape)
        return Tensor(tensor.dtype, shape, symbolic=frame.mode.traced, span=tensor.span)

    return map_leaves(elements, row) if isinstance(elements, (Seq, Dict)) else row(elements)
