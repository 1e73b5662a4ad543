"""Follow a call that Keras makes in a graph."""

from __future__ import annotations

import re
from dataclasses import replace

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Call, Frame, TraceKind
from graphsafe.analysis.domain.values import (
    NONE,
    UNKNOWN,
    Either,
    Tensor,
    Value,
)
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.python.tracing import trace_or_continue
from graphsafe.knowledge import tracers

_OTHER_BACKEND = re.compile(r"KERAS_BACKEND\W+(jax|torch|numpy|openvino)")
_WITHOUT_GRADIENTS = (
    "update_state", "result", "constraint", "rate", "update_step", "_resource_apply_dense",
    "_resource_apply_sparse",
)  # fmt: skip


def runs_on_tensorflow(frame: Frame) -> bool:
    text = frame.module.source.text
    return "KERAS_BACKEND" not in text or not _OTHER_BACKEND.search(text)


def trace(owner: Value, method: str, function: Value, call: Call, label: str = "") -> Value:
    """Follow a call that Keras makes."""
    frame, world = call.frame, call.frame.world
    if frame.mode.escaped or not runs_on_tensorflow(frame):
        return world.call(function, call)
    if world.what_if:
        call = _with_optional_inputs(function, call)
    converted = method in tracers.KERAS_2_CONVERTS
    is_enabled = frame.mode.autograph or frame.mode.paused  # Keras 3 turns it off only in its steps
    mode = frame.mode._replace(
        traced=True,
        keras=True,
        autograph=converted and world.keras == 2,
        paused=not converted if world.keras == 2 else is_enabled,
        keras_3=converted and world.keras == 3,
        gradients=frame.mode.gradients and method not in _WITHOUT_GRADIENTS,
    )
    return trace_or_continue(
        TraceKind.KERAS, label or f"Keras {method}", function, call, mode, owner
    )


def _with_optional_inputs(function: Value, call: Call) -> Call:
    """Keras passes these of its own accord, if the data has them."""
    signature = open_parameters(function)
    names = [parameter.arg for parameter in signature[1][len(call.args) :]] if signature else []
    optional: dict[str, Value] = {
        name: Either((NONE, Tensor(dtype, (shapes.BATCH, shapes.MORE), symbolic=True)))
        for name, dtype in (("mask", "bool"), ("sample_weight", "float32"))
        if name in names and call.kwargs.get(name, UNKNOWN) is UNKNOWN
    }
    return replace(call, kwargs=call.kwargs | optional)
