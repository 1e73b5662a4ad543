"""Follow a tensor whose rank a graph does not know, from its source to a use that needs one."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.hazards import Event, Hazard, Witness
from graphsafe.analysis.domain.joins import map_leaves
from graphsafe.analysis.domain.values import (
    Dataset,
    Instance,
    StaticShape,
    Tensor,
    Value,
    is_none,
    known,
    parts,
)
from graphsafe.analysis.models.keras.kinds import leaves
from graphsafe.knowledge import needs, registry, tracers

_SOURCES = {
    "tf.io.decode_image", "tf.image.decode_image", "tf.io.parse_tensor",
    "tf.data.Dataset.from_generator", *(f"tf.{word}" for word in tracers.PY_FUNCTION_WORDS),
}  # fmt: skip
_WHOLE_SHAPE = ("builtins.len", "builtins.list", "builtins.tuple")


def after_function(name: str, call: Call, result: Value) -> Value:
    world = call.frame.world
    if name in _SOURCES and not world.what_if and (call.frame.mode.traced or "Dataset" in name):
        is_unsure = "expand_animations" in call.kwargs or call.partly_known or len(call.args) > 4
        return result if is_unsure and "decode" in name else _marked(result, call)
    if not world.unranked:
        return result
    if name in _WHOLE_SHAPE and isinstance(call.arg(0), StaticShape):
        need(call.args[0], call.node, call.frame)
    if not any(_mark(leaf) for value in call.values() for leaf in leaves(value)):
        return result
    facts = needs.find(name)
    if name != "tf.unstack" or is_none(call.arg(1, "num")):
        for value in _given(call, facts.rank):
            need(value, call.node, call.frame)
    if not isinstance(result, Tensor) or not registry.find(name).shape:
        return result
    kept = next(filter(None, map(_mark, _given(call, facts.keeps))), None)
    if kept and shapes.rank(result.shape) is None:
        return replace(result, shape=(kept,))
    return replace(result, shape=(*result.shape[:-1], shapes.LOST)) if _mark(result) else result


def before_method(receiver: Value, name: str, call: Call) -> None:
    world = call.frame.world
    if name == "set_shape":  # it changes the tensor, whichever names hold that
        for mark in [_mark(receiver)] if isinstance(receiver, Tensor) else world.unranked:
            if mark:
                mark.is_settled = True
    elif name == "as_list":
        need(receiver, call.node, call.frame)
    elif name == "padded_batch" and isinstance(receiver, Dataset):
        if is_none(call.arg(1, "padded_shapes")) and not call.partly_known:
            _need_all(receiver, call)
    elif name in ("fit", "evaluate") and world.keras == 2 and _picks_metric_by_rank(receiver, call):
        if isinstance(data := call.arg(0, "x"), Dataset) and len(parts(data.element)) > 1:
            _need_all(Dataset(parts(data.element)[1]), call)


def before_layer(layer: Instance, call: Call) -> None:
    first = next(iter(parts(layer.state.get("layers", layer))), layer)
    if getattr(first, "external", "") == "keras.layers.Resizing" and call.args:
        need(call.args[0], call.node, call.frame)


def need(value: Value, node: ast.AST, frame: Frame) -> None:
    """Keras gives a dataset's batches shapes of its own, so only the pipeline itself is judged."""
    mark = _mark(value)
    if mark and frame.mode.traced and (frame.mode.data or not _is_of_dataset(mark)):
        _report(mark, node, frame)


def _need_all(dataset: Dataset, call: Call) -> None:
    for mark in filter(None, map(_mark, leaves(dataset.element))):
        _report(mark, call.node, call.frame)


def _picks_metric_by_rank(model: Value, call: Call) -> bool:
    return any(
        known(metric) in ("accuracy", "acc")
        for each in call.frame.world.escapes.sightings
        if each.subject is model and "run_eagerly" not in each.call.kwargs
        for metric in leaves(each.call.kwargs.get("metrics", model))
    )


def _report(mark: shapes.Unranked, node: ast.AST, frame: Frame) -> None:
    if not (mark.is_settled or frame.mode.shielded):
        mark.is_settled = True  # one finding for each source
        witness = Witness(mark.node, mark.frame)
        frame.world.events.append(Event(Hazard.NO_RANK, node, frame, (), witness=witness))


def _is_of_dataset(mark: shapes.Unranked) -> bool:
    return mark.frame.mode.data or not mark.frame.traced


def _mark(value: Value) -> shapes.Unranked | None:
    if isinstance(value, (Tensor, StaticShape)):
        return shapes.unranked(value.shape if isinstance(value, Tensor) else value.sizes)
    return None


def _given(call: Call, parameters: tuple[str, ...]) -> list[Value]:
    places = map(needs.place_of, parameters)
    given = (call.kwargs.get(name) if at is None else call.arg(at, name) for at, name in places)
    return [value for value in given if value]


def _marked(result: Value, call: Call) -> Value:
    def mark(leaf: Value) -> Value:
        if not (isinstance(leaf, Tensor) and leaf.shape == shapes.RANKLESS):
            return leaf
        size = shapes.Unranked(shapes.LOST)
        size.node, size.frame = call.node, call.frame
        call.frame.world.unranked.append(size)
        return replace(leaf, shape=(size,))

    if isinstance(result, Dataset):
        return replace(result, element=map_leaves(result.element, mark))
    return map_leaves(result, mark)
