"""The functions and hooks that the `call` of one of Keras's own layers runs."""

from __future__ import annotations

import re

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Dict,
    Instance,
    Scalar,
    Tensor,
    Value,
    tensors_like,
)
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras.graphs import trace
from graphsafe.analysis.models.keras.hooks import with_leading
from graphsafe.analysis.models.keras.kinds import own_method
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.knowledge import tracers


def named_options(name: str, call: Call) -> dict[str, Value]:
    """Those that a constructor is given by position."""
    return {
        option: call.args[index]
        for pattern, positions in tracers.LAYER_POSITIONS.items()
        for option, index in positions.items()
        if index < len(call.args) and re.search(f"({pattern})$", name)
    }


def trace_options(layer: Instance, options: tuple[str, ...], given: Value, call: Call) -> None:
    for option in options:
        if open_parameters(function := layer.state.get(option, UNKNOWN)):
            trace(layer, option, function, call.given(given))


def trace_text_functions(layer: Instance, call: Call) -> None:
    trace_options(layer, tracers.TEXT_FUNCTIONS, Tensor("string", shapes.ANY, symbolic=True), call)


def some_floats(layer: Instance, inputs: Value) -> Tensor:
    return Tensor(targets.compute_dtype(layer), tensors_like(inputs).shape, symbolic=True)


def augmenter_base(layer: Instance) -> str:
    bases = layer.cls.external_bases if layer.cls else ()
    return next((base for base in bases if base.endswith(tracers.AUGMENTER)), "")


def trace_augmenter(layer: Instance, call: Call) -> None:
    # AutoGraph leaves Keras's own `call` alone, and so all that it calls. KerasCV's is converted.
    through = "augment" if augmenter_base(layer).startswith("keras.") else "call"

    def run(name: str, *leading: Value) -> Value:
        hook = own_method(layer, name)
        if hook is None:
            return UNKNOWN
        return trace(layer, through, hook, with_leading(hook, [*leading], call), f"Keras {name}")

    image = Tensor(targets.compute_dtype(layer), (shapes.UNSURE,) * 3, symbolic=True)
    run("_augment", Dict(None, Scalar("str"), TENSORS))
    transformation = run("get_random_transformation", image)
    for name in tracers.AUGMENTER_HOOKS:
        hook = own_method(layer, name)
        if hook:
            inner = with_leading(hook, [image if name == "augment_image" else TENSORS], call)
            if "transformation" in inner.kwargs:
                inner.kwargs["transformation"] = transformation
            trace(layer, through, hook, inner, f"Keras {name}")
