"""Trace one side of a hooked function, once for each signature, as its real caller would."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from .. import session
from ..comparing.compare import is_float_tensor, weighted_total
from ..hooks import Arguments, Hook
from ..recording.context import Context
from ..recording.sandbox import running
from ..recording.state import as_variable
from ..slots import MISSING
from ..trees import filled, fingerprint, mapped, spec_of, specs_in, tensors_in
from .sides import trace


def with_losses(hook: Hook, arguments: Arguments, call: Callable[[], Any]) -> Any:
    """The result of a call, and with it what a layer hands to `add_loss`."""
    layer = arguments[0][0] if hook.entry["adds_losses"] and arguments[0] else None
    if not hasattr(layer, "add_loss"):
        return call()
    losses: list[Any] = []
    vars(layer)["add_loss"] = losses.append
    try:
        return {"output": call(), "losses": losses}
    finally:
        del vars(layer)["add_loss"]


def gradients_of(call: Callable[[], Any], sources: list[Any]) -> list[Any]:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        total = weighted_total(call())
    found = tape.gradient(total, sources, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return [tf.convert_to_tensor(gradient) for gradient in found]


def _as_data(value: Any) -> Any:
    if isinstance(value, tf.TensorArray):
        return value.stack()
    return value if as_variable(value) is None else tf.convert_to_tensor(value)


class Graph:
    """`template` is the arguments, with a spec in the place of each tensor."""

    def __init__(self, hook: Hook, side: str, template: Any, context: Context) -> None:
        self.run = session.Run(side)
        self.output: Any = None  # the result, in the same form as `template`
        self.calls = 0
        self.mask: Any = MISSING  # a result of the original, whose tensors are differentiated
        self.kept: Any = None  # what the trace made, which the graph refers to only weakly
        self.set_when_traced: dict[str, Any] = {}
        self.drew_when_traced = False
        self._hook, self._template, self._context = hook, template, context
        self._forward = self._function(self._tensors)
        self._concrete: Any = None
        self._backward: dict[tuple[int, ...], Any] = {}

    def _function(self, body: Callable[..., Any]) -> Any:
        def graph(*tensors: Any) -> Any:
            return body(tensors)

        graph.__module__ = "tensorflow.probe"  # like TensorFlow's own, it is always a graph
        specs = specs_in(self._template)
        jit_compile = self._context.jit_compile or None
        return tf.function(graph, input_signature=specs, autograph=False, jit_compile=jit_compile)

    def _result(self, tensors: Any) -> Any:
        arguments = filled(self._template, tensors)
        call = partial(trace, self._hook, self.run.side, arguments, self._context.autograph)
        return mapped(_as_data, with_losses(self._hook, arguments, call))

    def _tensors(self, tensors: Any) -> list[Any]:
        result = self._result(tensors)
        self.output = mapped(spec_of, result)
        return tensors_in(result)

    def trace(self) -> None:
        with running(self.run):
            self._concrete = self._forward.get_concrete_function()

    def __call__(self, tensors: list[Any]) -> Any:
        is_dense = all(isinstance(tensor, tf.Tensor) for tensor in tensors)
        with running(self.run):
            if is_dense:  # most functions are part of a larger graph, so skip Python's dispatch
                outputs = self._concrete._call_flat(tensors, self._concrete.captured_inputs)
            else:
                outputs = self._concrete(*tensors)
        return filled(self.output, outputs)

    def gradients(
        self, tensors: list[Any], variables: list[Any], part: Callable[[Any], Any]
    ) -> list[Any]:
        """Of a part of the result, with respect to the float tensors and then the variables."""

        def body(inputs: Any) -> list[Any]:
            sources = [*filter(is_float_tensor, inputs), *variables]
            return gradients_of(lambda: part(self._result(inputs)), sources)

        key = tuple(map(id, variables))
        if key not in self._backward:
            self._backward[key] = self._function(body)
        with running(self.run):
            return list(self._backward[key](*tensors))


_graphs: dict[Any, Graph] = {}
_first_specs: dict[Any, list[Any]] = {}


def graph_for(hook: Hook, arguments: Arguments, context: Context, fresh: bool = False) -> Graph:
    """A trace is reused where the program would reuse it, so that a frozen value shows."""
    template = mapped(lambda leaf: context.specs.get(id(leaf)) or spec_of(leaf), arguments)
    owner = context.owner if isinstance(context.owner, tuple) else id(context.owner)
    if context.kind == "keras":
        template = _relaxed(template, (hook, owner, fingerprint(template, shapes=False)))
    key = hook, owner, context.autograph, fingerprint(template)
    if fresh or key not in _graphs:
        _graphs[key] = Graph(hook, session.REWRITTEN, template, context)
    return _graphs[key]


def _relaxed(template: Any, key: Any) -> Any:
    """Keras traces with None for a size that varies, as that of the last batch does."""
    specs = specs_in(template)
    pairs = zip(specs, _first_specs.get(key, specs))
    _first_specs[key] = [now.most_specific_common_supertype([then]) or now for now, then in pairs]
    return filled(template, _first_specs[key])
