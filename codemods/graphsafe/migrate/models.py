"""The parts of a Keras model that run in its graph, all of which must be in sight."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis import shapes
from graphsafe.analysis.frames import Frame, Sighting
from graphsafe.analysis.models import keras
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.operators import truth
from graphsafe.analysis.project import Module
from graphsafe.analysis.results import Analysis
from graphsafe.analysis.values import (
    UNKNOWN,
    External,
    Function,
    Instance,
    Partial,
    Scalar,
    Tensor,
    Unknown,
    Unseen,
    Value,
    Wrapped,
)
from graphsafe.knowledge import tracers
from graphsafe.migrate.calls import OUT_OF_SIGHT, why_not
from graphsafe.migrate.region import Held, Region, called_by, options_of, value_at

_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics")
_RUNS_EAGERLY = ("initializer", "output_shape", "batches", "outputs", "inputs")
_SCORERS = {"optimizer": 0, "loss": 1, "metrics": None, "weighted_metrics": None}


def include_called_models(region: Region) -> None:
    """The analysis follows a functional model's layers where it is built, and not where it is called."""
    done: set[Value] = set()
    while True:
        called = [
            (frame, node, callee)
            for frame, node in region.nodes()
            if isinstance(node, ast.Call)
            for callee in options_of(value_at(frame, node.func))
            if keras.kind_of(callee) in ("layer", "model") and callee not in done
        ]
        if not called:
            return
        for frame, node, model in called:
            done.add(model)
            region.include(_frames_of(region.analysis, model, frame.module, node, whole=False))


def compiled_frames(analysis: Analysis, compiled: Sighting) -> list[Frame]:
    """What `fit` would trace for the model of this `compile`."""
    call, module = compiled.call, compiled.module
    frames = [frame for frame in called_by(call) if frame.traced]
    if call.partly_known:
        raise Held(module, call.node, "some of its arguments are out of sight")
    if truth(call.kwargs.get("jit_compile", Scalar("bool", False))):
        raise Held(
            module, call.node, "`jit_compile` would come into force, and XLA takes fewer ops"
        )
    for name, index in _SCORERS.items():
        given = call.kwargs.get(name) if index is None else call.arg(index, name)
        for part in keras.leaves(given) if given else ():
            _check_seen(part, name, module, call.node)
            frames += _frames_of(analysis, part, module, call.node, whole=True)
    for model in options_of(compiled.subject):
        if not isinstance(model, Instance):
            raise Held(module, call.node, "the model's layers are out of sight")
        if any(map(_has_no_rank, keras.leaves(model.state.get("batches", UNKNOWN)))):
            raise Held(
                module, call.node, "its dataset has tensors of unknown rank; set their shapes first"
            )
        frames += _frames_of(analysis, model, module, call.node, whole=True)
    for frame in frames:
        if frame.result and _has_no_rank(frame.result):
            raise Held(
                frame.module, frame.node, "Keras needs the rank of its result; set its shape first"
            )
    return frames


def _has_no_rank(value: Value) -> bool:
    return isinstance(value, Tensor) and shapes.LOST in value.shape


def _check_seen(part: Value, role: str, module: Module, site: ast.AST) -> None:
    if isinstance(part, External) and not part.name.startswith(("keras.", "tf.")):
        raise Held(module, site, why_not(part.name), call=part.name)
    is_foreign = isinstance(part, Instance) and not (part.cls or part.external.startswith("keras."))
    if isinstance(part, Unknown) or is_foreign:
        raise Held(module, site, f"the code of its {role.removesuffix('s')} is out of sight")


def _frames_of(
    analysis: Analysis, value: Value, module: Module, site: ast.AST, whole: bool
) -> Iterator[Frame]:
    """The traced frames of all that a Keras object holds. Without `whole`, of its forward pass."""
    functions: list[Value] = [value] if isinstance(value, Function | Partial | Wrapped) else []
    for held in sorted(
        keras.objects_in(value), key=lambda each: vars(getattr(each, "site", site)).get("lineno", 0)
    ):
        if isinstance(held, Instance):
            _check_layers(held)
            functions += _functions_of(held, whole)
    for function in functions:
        signature = open_parameters(function)
        if signature is None:
            raise Held(module, site, OUT_OF_SIGHT)
        node, home = signature[0].node, signature[0].closure.module
        traced = [frame for frame in analysis.frames_of.get(node, ()) if frame.traced]
        if not traced:
            raise Held(home, node, "graphsafe cannot follow how Keras calls it")
        yield from traced


def _check_layers(model: Instance) -> None:
    for layer in keras.leaves(model.state.get("functional") or model.state.get("layers") or model):
        if isinstance(layer, Unseen):
            raise Held(layer.module, layer.site, OUT_OF_SIGHT)
        if isinstance(layer, Unknown):
            raise Held(model.home.module, model.site, "one of its layers is out of sight")


def _functions_of(instance: Instance, whole: bool) -> Iterator[Value]:
    kind = keras.kind_of(instance)
    if not whole and kind not in ("layer", "model", "regularizer"):
        return
    is_constraint = instance.cls and any(
        "constraints" in base for base in instance.cls.external_bases
    )
    names = ("__call__",) if is_constraint else tracers.KERAS_METHODS.get(kind, ())
    for name in dict.fromkeys((*names, *(_STEPS if kind == "model" else ()))):
        if (whole or name not in _STEPS) and (method := keras.own_method(instance, name)):
            yield method
    for name, given in instance.state.items():
        if not name.endswith(_RUNS_EAGERLY):
            yield from (
                each
                for each in keras.leaves(given)
                if isinstance(each, Function | Partial | Wrapped)
            )
