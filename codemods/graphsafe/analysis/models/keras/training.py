"""`compile`, `fit`, `evaluate` and `predict`: the steps, losses and metrics that they trace."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import ESCAPED, Call, Frame, Mode
from graphsafe.analysis.domain.joins import join, map_leaves
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    Function,
    Instance,
    Partial,
    Scalar,
    Seq,
    Tensor,
    Value,
    Wrapped,
    is_none,
    is_symbolic,
    many,
    parts,
    sequence,
)
from graphsafe.analysis.domain.world import Sighting, World
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras.callbacks import run_callbacks
from graphsafe.analysis.models.keras.graphs import trace
from graphsafe.analysis.models.keras.hooks import scorer_arguments
from graphsafe.analysis.models.keras.kinds import kind_of, leaves, objects_in, own_method
from graphsafe.analysis.models.keras.layers import forward
from graphsafe.analysis.models.keras.optimizers import trace_update
from graphsafe.analysis.models.keras.weights import trace_penalties
from graphsafe.analysis.models.tf_data import structure
from graphsafe.analysis.python.operators import truth

STEPS = {
    "fit": ("train_step", "test_step"),
    "evaluate": ("test_step",),
    "predict": ("predict_step",),
}


def compile_model(model: Value, call: Call) -> None:
    frame, world = call.frame, call.frame.world
    switch = call.kwargs.get("run_eagerly")
    world.escapes.sightings.append(
        Sighting("compile", call.node, frame.module, call, frame.mode, model)
    )
    if targets.asks_for_xla(call):
        world.targets.compiled.append(model)
    eager = switch is not None and truth(switch) is not False and not world.what_if
    if eager:
        keep_eager(model, frame)
        optimizer = call.arg(0, "optimizer")
        world.escapes.owners.update(objects_in(optimizer or UNKNOWN))
    if not (world.what_if and isinstance(model, Instance)):  # else they wait for its batches
        _trace_scorers(model, call, _outputs_of(model, call), UNKNOWN, eager)
    _trace_training(model, call, eager)


def _trace_training(model: Value, compiled: Call, eager: bool) -> None:
    """What a training step runs besides the layers and the scorers."""
    optimizer = compiled.arg(0, "optimizer") or UNKNOWN
    if isinstance(model, Instance) and kind_of(optimizer):
        model.attributes.setdefault("optimizer", optimizer)
    mode = Mode(xla=targets.asks_for_xla(compiled), shielded=compiled.frame.mode.shielded)
    with compiled.frame.running(ESCAPED if eager else mode):
        trace_penalties(model, compiled)
        trace_update(optimizer, [model], model, compiled)


def _trace_scorers(model: Value, call: Call, outputs: Tensor, labels: Value, eager: bool) -> None:
    frame = call.frame
    mode = Mode(xla=targets.asks_for_xla(call), shielded=frame.mode.shielded)
    given = {
        "loss": call.arg(1, "loss"),
        "metric": sequence(
            "list", [call.kwargs.get(n, UNKNOWN) for n in ("metrics", "weighted_metrics")]
        ),
    }
    for role, functions in given.items():
        for function in leaves(functions or UNKNOWN):
            with frame.running(ESCAPED if eager else mode):
                _trace_scorer(model, role, function, outputs, labels, call)


def keep_eager(model: Value, frame: Frame) -> None:
    """`run_eagerly` covers the model and all that it holds; for one out of sight, its module."""
    world = frame.world
    world.escapes.owners.update(objects_in(model))
    if not isinstance(model, Instance):
        world.escapes.owners.add(frame.module)


def _outputs_of(model: Value, call: Call) -> Tensor:
    outputs = model.state.get("outputs") if isinstance(model, Instance) else None
    layers = parts(model.state.get("layers", UNKNOWN)) if isinstance(model, Instance) else []
    if isinstance(model, Instance) and layers and is_symbolic(layers[0]):
        outputs = forward(model, call.given(layers[0]))
    shape = outputs.shape if isinstance(outputs, Tensor) else (shapes.BATCH, shapes.MORE)
    return Tensor(targets.floatx(call.frame.world), shape, symbolic=True)


def _trace_scorer(
    model: Value, role: str, function: Value, outputs: Tensor, labels: Value, call: Call
) -> None:
    inner = call.given(*scorer_arguments(outputs, call))
    name = "call" if role == "loss" else "update_state"
    uncast = Tensor(dtypes.token(function), (shapes.BATCH, shapes.MORE), symbolic=True)
    # Keras may squeeze or expand labels whose rank is not that of the outputs.
    if (
        isinstance(labels, Tensor)
        and shapes.rank(labels.shape) == shapes.rank(outputs.shape) is not None
    ):
        uncast = labels
        is_cast = call.frame.world.keras == 3 or labels.dtype == outputs.dtype == "float32"
        inner.args[0] = replace(
            labels, dtype=outputs.dtype if is_cast else dtypes.token(call.frame.world)
        )
    if isinstance(function, Instance) and kind_of(function):
        if (
            method := own_method(function, "__call__")
            or own_method(function, name)
            or own_method(function, "call")
        ):
            if role == "metric" and kind_of(function) == "metric":  # update_state gets them uncast
                inner.args[0] = uncast
            trace(model, name, method, inner, f"Keras {role}")
        wrapped = function.state.get("fn") or function.state.get("first")
        if isinstance(wrapped, (Function, Partial)):
            trace(model, name, wrapped, inner, f"Keras {role}")
        if result := own_method(function, "result"):
            trace(model, "result", result, call.given(), "Keras metric")
    elif isinstance(function, (Function, Partial, Wrapped, Instance)):
        trace(model, name, function, inner, f"Keras {role}")


def run_steps(model: Instance, steps: tuple[str, ...], call: Call) -> None:
    data, labels = call.arg(0, "x") or UNKNOWN, call.arg(1, "y")
    if isinstance(data, Dataset):
        batch = structure(data.element)
    else:
        is_alone = is_none(labels) or steps == STEPS["predict"]
        given = data if is_alone else sequence("tuple", [data, labels or UNKNOWN])
        batch = map_leaves(_arrays(given), partial(_as_batch, call.frame.world))
    is_labelled = isinstance(data, Dataset) or given is not data
    inputs = batch.items[0] if is_labelled and isinstance(batch, Seq) and batch.items else batch
    if call.frame.world.what_if:
        model.state["batches"] = join(model.state.get("batches", batch), batch)
        if "test_step" in steps[1:] and (step := own_method(model, "test_step")):
            trace(model, "test_step", step, call.given(batch))
    outputs: Value = UNKNOWN
    if step := own_method(model, steps[0]):
        trace(model, steps[0], step, call.given(batch))
    elif "outputs" not in model.state:
        with call.frame.running(call.frame.mode._replace(escaped=False)):
            outputs = forward(model, call.given(inputs))
    if steps == STEPS["fit"]:  # its layers may have made their weights since `compile`
        trace_penalties(model, call)
        trace_update(UNKNOWN, [model], model, call)
    run_callbacks(model, call)
    if call.frame.world.what_if and steps != STEPS["predict"]:
        _score(model, outputs, batch, call.frame.world)


def _arrays(data: Value) -> Value:
    """To Keras a list of arrays is several inputs, where tf.data would stack it."""
    if isinstance(data, Dict) and data.items is not None:
        return Dict({key: _arrays(item) for key, item in data.items.items()})
    if not isinstance(data, Seq) or _is_plain_data(data):
        return structure(data)
    if data.items is None:
        return many("tuple", _arrays(data.element or UNKNOWN))
    return Seq("tuple", list(map(_arrays, data.items)), fields=data.fields)


def _is_plain_data(value: Value) -> bool:
    if isinstance(value, Seq) and value.kind == "list":
        return bool(parts(value)) and all(map(_is_plain_data, parts(value)))
    return isinstance(value, Scalar)


def _score(model: Instance, outputs: Value, batch: Value, world: World) -> None:
    """Trace the loss and the metrics of each `compile` so far, with a batch's own labels."""
    items = batch.items or [] if isinstance(batch, Seq) else []
    labels = items[1] if len(items) > 1 else UNKNOWN
    for compiled in list(world.escapes.sightings):
        if compiled.name == "compile" and compiled.subject is model:
            compiled.result = batch
            guess = _outputs_of(model, compiled.call)
            if isinstance(outputs, Tensor) and outputs.shape[:1] == (shapes.BATCH,):
                guess = replace(guess, shape=outputs.shape)
            _trace_scorers(model, compiled.call, guess, labels, eager=False)


def fit_unseen(compiled: Sighting, call: Call) -> None:
    """A model that is compiled gets batches, even where no `fit` is in sight."""
    if isinstance(compiled.subject, Instance) and compiled.result is None:
        run_steps(compiled.subject, STEPS["fit"], call)


def _as_batch(world: World, leaf: Value) -> Value:
    if not isinstance(leaf, Tensor):
        return world.unseen_inputs if leaf is TENSORS else leaf
    dtype = targets.floatx(world) if dtypes.kind(leaf.dtype) == "f" else leaf.dtype
    return Tensor(dtype, (shapes.BATCH, *shapes.rest(leaf.shape)), symbolic=True)
