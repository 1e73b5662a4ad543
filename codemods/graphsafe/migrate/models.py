"""The parts of a Keras model that run in its graph, all of which must be in sight."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    External,
    Function,
    Instance,
    Method,
    Partial,
    Scalar,
    Tensor,
    Unknown,
    Unseen,
    Value,
    Wrapped,
    holds_symbolic,
    parts,
)
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.models import keras
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks.calls import OUT_OF_SIGHT, why_not
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import Region, called_by, options_of, value_at
from graphsafe.knowledge import tracers
from graphsafe.migrate.policy import Held, unseen

NO_COMPILE = "the model's `compile` is out of sight"
NO_LAYERS = "the model's layers are out of sight"
_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics")
_SCORING = (*_STEPS, "compiled_loss", "loss", "get_metrics_result")
_RUNS_EAGERLY = ("initializer", "output_shape", "batches", "outputs", "inputs")
_Callable = Function | Partial | Wrapped
_SCORERS = {"optimizer": 0, "loss": 1, "metrics": None, "weighted_metrics": None}


def include_called_objects(region: Region) -> None:
    """A Keras object runs code of the project's that the analysis follows elsewhere, or not at all."""
    done: set[tuple[Value, str]] = set()
    while used := [use for use in _uses(region) if use[2:] not in done]:
        for frame, node, owner, method in used:
            done.add((owner, method))
            region.keras_objects |= keras.objects_in(owner)
            region.include(_frames_of(region.analysis, owner, frame.module, node, whole=False))
            if method in _SCORING and keras.kind_of(owner) == "model":
                region.include(_scoring_frames(region.analysis, owner, frame.module, node))


def _uses(region: Region) -> Iterator[tuple[Frame, ast.Call, Value, str]]:
    for frame, node in region.nodes():
        if isinstance(node, ast.Call):
            for callee in options_of(value_at(frame, node.func)):
                owner = callee.receiver if isinstance(callee, Method) else callee
                if isinstance(owner, Instance) and _is_keras(owner):
                    yield frame, node, owner, callee.name if isinstance(callee, Method) else ""


def _is_keras(instance: Instance) -> bool:
    bases = instance.cls.external_bases if instance.cls else (instance.external,)
    return any(base.startswith("keras.") for base in bases)


def compiles_in(analysis: Analysis) -> list[Sighting]:
    return [each for each in analysis.sightings if each.name == "compile"]


def _scoring_frames(analysis: Analysis, model: Value, module: Module, site: ast.AST) -> list[Frame]:
    compiles = [each for each in compiles_in(analysis) if each.subject is model]
    if not compiles:
        raise unseen(NO_COMPILE, module, site)
    return [frame for each in compiles for frame in compiled_frames(analysis, each)]


def compiled_region(
    analysis: Analysis, compiles: list[Sighting], others: Iterable[Frame] = ()
) -> Region:
    frames = [*others, *(frame for each in compiles for frame in compiled_frames(analysis, each))]
    traced = (frame for frame in frames if frame.traced)
    region = Region(analysis, traced, [each.call for each in compiles])
    held = (value for each in compiles for value in (each.subject, *each.call.values()))
    region.keras_objects.update(*map(keras.objects_in, held))
    region.has_fixed_features = all(_has_fixed_features(each.subject) for each in compiles)
    return region


def _has_fixed_features(model: Value) -> bool:
    """Is the batch the only axis of its inputs whose size can vary?"""
    state = getattr(model, "state", {})
    first_layer = next(iter(parts(state.get("layers", UNKNOWN))), None)
    declared = (state.get("inputs") or state.get("first")) if "outputs" in state else first_layer
    inputs = declared if declared and holds_symbolic(declared) else state.get("batches", UNKNOWN)
    return all(
        isinstance(leaf, Tensor) and shapes.is_static(shapes.rest(leaf.shape))
        for leaf in keras.leaves(inputs)
    )


def compiled_frames(analysis: Analysis, compiled: Sighting) -> list[Frame]:
    """What `fit` would trace for the model of this `compile`."""
    call, module = compiled.call, compiled.module
    frames = [frame for frame in called_by(call) if frame.traced]
    if call.partly_known:
        raise unseen("some of its arguments are out of sight", module, call.node)
    if truth(call.kwargs.get("jit_compile", Scalar("bool", False))):
        reason = "`jit_compile` would come into force, and XLA takes fewer ops"
        raise Held(Cause.NOT_UNDER_XLA, reason, module, call.node)
    for name, index in _SCORERS.items():
        given = call.kwargs.get(name) if index is None else call.arg(index, name)
        for part in keras.leaves(given) if given else ():
            _check_seen(part, name, module, call.node)
            frames += _frames_of(analysis, part, module, call.node, whole=True)
    for model in options_of(compiled.subject):
        if not isinstance(model, Instance):
            raise unseen(NO_LAYERS, module, call.node)
        if any(map(_has_no_rank, keras.leaves(model.state.get("batches", UNKNOWN)))):
            reason = "its dataset has tensors of unknown rank; set their shapes first"
            raise Held(Cause.NOT_STATIC, reason, module, call.node)
        frames += _frames_of(analysis, model, module, call.node, whole=True)
    for frame in frames:
        if frame.result and _has_no_rank(frame.result):
            reason = "Keras needs the rank of its result; set its shape first"
            raise Held(Cause.NOT_STATIC, reason, frame.module, frame.node)
    return frames


def _has_no_rank(value: Value) -> bool:
    return isinstance(value, Tensor) and shapes.LOST in value.shape


def _check_seen(part: Value, role: str, module: Module, site: ast.AST) -> None:
    if isinstance(part, External) and not part.name.startswith(("keras.", "tf.")):
        raise Held(*why_not(part.name), module, site, call=part.name)
    is_foreign = isinstance(part, Instance) and not (part.cls or part.external.startswith("keras."))
    if isinstance(part, Unknown) or is_foreign:
        raise unseen(f"the code of its {role.removesuffix('s')} is out of sight", module, site)


def _frames_of(
    analysis: Analysis, value: Value, module: Module, site: ast.AST, whole: bool
) -> Iterator[Frame]:
    """The traced frames of all that a Keras object holds. Without `whole`, not of a model's steps."""
    functions: list[Value] = [value] if isinstance(value, _Callable) else []
    objects = keras.objects_in(value)
    for held in sorted(objects, key=lambda o: vars(getattr(o, "site", site)).get("lineno", 0)):
        if isinstance(held, Instance):
            _check_layers(held)
            functions += _functions_of(held, whole)
    for function in functions:
        signature = open_parameters(function)
        if signature is None:
            raise Held(*OUT_OF_SIGHT, module, site)
        node, home = signature[0].node, signature[0].closure.module
        traced = [frame for frame in analysis.frames_of.get(node, ()) if frame.traced]
        if not traced:
            raise unseen("graphsafe cannot follow how Keras calls it", home, node)
        yield from traced


def _check_layers(model: Instance) -> None:
    for layer in keras.leaves(model.state.get("functional") or model.state.get("layers") or model):
        if isinstance(layer, Unseen):
            raise Held(*OUT_OF_SIGHT, layer.module, layer.site)
        if isinstance(layer, Unknown):
            raise unseen("one of its layers is out of sight", model.home.module, model.site)


def _functions_of(instance: Instance, whole: bool) -> Iterator[Value]:
    kind = keras.kind_of(instance)
    if not _is_keras(instance):
        return
    for name in dict.fromkeys((*tracers.KERAS_METHODS.get(kind, ()), "__call__")):
        if (whole or name not in _STEPS) and (method := keras.own_method(instance, name)):
            yield method
    for name, given in instance.state.items():
        if not name.endswith(_RUNS_EAGERLY):
            yield from (each for each in keras.leaves(given) if isinstance(each, _Callable))
