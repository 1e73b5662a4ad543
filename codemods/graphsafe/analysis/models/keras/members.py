"""The attributes that Keras's own classes give to an object."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.values import FALSE, UNKNOWN, External, Instance, Tensor, Value, many
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras import optimizers, weights
from graphsafe.analysis.models.keras.hooks import weight_of
from graphsafe.analysis.models.keras.kinds import kind_of
from graphsafe.knowledge import tracers


def attribute(instance: Instance, name: str, node: ast.AST, frame: Frame) -> Value:
    kind = kind_of(instance)
    if kind == "optimizer":
        return optimizers.attribute(instance, name, frame) or UNKNOWN
    if name in tracers.WEIGHT_LISTS:
        return weights.weights_of(instance, frame)
    if name in tracers.WEIGHT_NAMES and _has_weight(instance, name):
        return weight_of(instance)
    match name:
        case "run_eagerly" if frame.mode.traced:
            return FALSE
        case "losses" if frame.mode.traced:
            weights.trace_penalties(instance, Call(node, frame, []))
            if frame.world.what_if:
                return many("list", Tensor(targets.floatx(frame.world), (), symbolic=True), frame)
        case "optimizer" if kind == "model":
            return Instance(None, tracers.KERAS_BASES["optimizer"], instance.home, instance.site)
        case "_random_generator":  # it has the backend's functions, with their signatures
            return External("keras.backend")
    return UNKNOWN


def _has_weight(instance: Instance, name: str) -> bool:
    if kind_of(instance) == "metric":
        return name in ("total", "count") and instance.cls is None
    # With any of these options, an attribute may be None.
    is_whole = instance.state.keys().isdisjoint(("use_bias", "center", "scale", "**"))
    is_optional = name in ("bias", "gamma", "beta")
    return bool(tracers.WEIGHTED_LAYERS.match(instance.external)) and (is_whole or not is_optional)
