"""Keras: which methods of its objects it traces, and with what."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import as_argument, as_result, to_dtype, to_shape, to_size
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import ESCAPED, Call, Frame, Mode, TraceKind
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import join, map_leaves
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    NONE,
    TENSORS,
    UNKNOWN,
    Class,
    Dataset,
    DTypeValue,
    Either,
    Function,
    Instance,
    Partial,
    Role,
    Seq,
    Span,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    Wrapped,
    is_none,
    is_real,
    is_symbolic,
    known,
    opaque,
    parts,
    sequence,
)
from graphsafe.analysis.domain.world import Sighting, World
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.tf_data import open_parameters, structure
from graphsafe.analysis.python.evidence import assumed_arguments
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.python.scopes import class_member
from graphsafe.analysis.python.tracing import call_in_mode, returned_to_eager, trace_or_continue
from graphsafe.knowledge import tracers

_KINDS = {
    "keras.Model": "model", "keras.Sequential": "model", "keras.layers.": "layer",
    "keras.losses.": "loss", "keras.metrics.": "metric", "keras.optimizers.schedules.": "schedule",
    "keras.regularizers.": "regularizer",
}  # fmt: skip
_OTHER_BACKEND = re.compile(r"KERAS_BACKEND\W+(jax|torch|numpy|openvino)")
_STEPS = {
    "fit": ("train_step", "test_step"),
    "evaluate": ("test_step",),
    "predict": ("predict_step",),
}


def kind_of(value: Value) -> str:
    cls = value.cls if isinstance(value, Instance) else value
    names = (value.external,) if isinstance(value, Instance) else ()
    for name in cls.external_bases if isinstance(cls, Class) else names:
        for prefix, kind in _KINDS.items():
            if name.startswith(prefix):
                return kind
    return ""


def runs_on_tensorflow(frame: Frame) -> bool:
    text = frame.module.source.text
    return "KERAS_BACKEND" not in text or not _OTHER_BACKEND.search(text)


def _trace(owner: Value, method: str, function: Value, call: Call, label: str = "") -> Value:
    """Follow a call that Keras makes."""
    frame, world = call.frame, call.frame.world
    if frame.mode.escaped or not runs_on_tensorflow(frame):
        return world.call(function, call)
    if world.what_if:
        call = _with_optional_inputs(function, call)
    converted = method in tracers.KERAS_2_CONVERTS
    mode = frame.mode._replace(
        traced=True,
        keras=True,
        autograph=converted and world.keras == 2,
        keras_3=converted and world.keras == 3,
        gradients=frame.mode.gradients and method not in ("update_state", "result"),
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


def own_method(instance: Instance, name: str) -> Value | None:
    member = class_member(instance.cls, name) if instance.cls else None
    return Partial(member, (instance,)) if isinstance(member, Function | Wrapped) else None


def construct(name: str, call: Call) -> Value | None:
    if name == "keras.Input":
        return _input(call)
    if name in ("keras.backend.floatx", "keras.config.floatx"):
        dtype = targets.floatx(call.frame.world)
        return None if dtypes.is_known(dtype) else DTypeValue(dtype)
    if not name.rpartition(".")[2][:1].isupper():
        return None
    instance = Instance(None, name, call.frame, call.node)
    initialize(instance, name, call)
    return instance


def _input(call: Call) -> Tensor:
    batch = call.arg(1, "batch_size")
    size = shapes.BATCH if is_none(batch) else to_size(batch or UNKNOWN)
    shape = (
        to_shape(call.kwargs["batch_shape"])
        if "batch_shape" in call.kwargs
        else (size, *to_shape(call.arg(0, "shape")))
    )
    given = call.kwargs.get("dtype")
    dtype = to_dtype(given) if given else targets.floatx(call.frame.world)
    return Tensor(dtype or dtypes.UNKNOWN, shape, symbolic=True)


def initialize(instance: Instance, name: str, call: Call) -> None:
    """Run the constructor of the Keras class `name`."""
    world, state = call.frame.world, instance.state
    state.update(call.kwargs)
    if call.args:
        state["first"] = call.args[0]
    if "dynamic" in call.kwargs and truth(call.kwargs["dynamic"]) is not False:
        world.escapes.owners.add(instance.cls or instance)
    if name == "keras.Sequential":
        layers = call.arg(0, "layers") or sequence("list", [])
        state["layers"] = (
            sequence("list", list(layers.items))
            if isinstance(layers, Seq) and layers.items is not None
            else layers
        )
        held = parts(layers)
        if held and is_symbolic(held[0]):
            _forward(instance, call.given(held[0]))
    elif name == "keras.Model" and (call.args or "inputs" in call.kwargs):
        state["functional"] = sequence("list", list(world.functional_layers))
        state["outputs"] = call.arg(1, "outputs") or UNKNOWN
        if not world.what_if:  # a later model may be built on this one's layers
            world.functional_layers = []
    elif name.startswith("keras.optimizers."):
        schedule = call.arg(0, "learning_rate")
        if isinstance(schedule, Instance) and (method := own_method(schedule, "__call__")):
            _trace(schedule, "__call__", method, call.given(_step(schedule)), "Keras optimizer")


def _step(schedule: Instance) -> Tensor:
    """What a schedule is called with: the optimizer's own variable."""
    return Tensor("int64", (), symbolic=True, span=Span.INDEX, site=schedule.site)


def call_object(instance: Instance, call: Call) -> Value:
    """`layer(x)`, `loss(y_true, y_pred)` and their kin."""
    kind, frame = kind_of(instance), call.frame
    if kind in ("loss", "metric"):
        name = "call" if kind == "loss" else "update_state"
        if method := own_method(instance, name):
            if frame.mode.traced:
                _trace(instance, name, method, call)
            else:
                frame.world.call(method, call)
        elif kind == "metric":
            note_weights(instance, call)
        return Tensor(targets.floatx(frame.world), shapes.ANY, symbolic=frame.mode.traced)
    if kind not in ("layer", "model"):
        return opaque(*call.values())
    inputs = [*call.args, *parts(call.arg(0) or UNKNOWN)]
    may_be_symbolic = frame.world.what_if and any(isinstance(each, Unknown) for each in inputs[:1])
    building = not frame.mode.traced and bool(may_be_symbolic or any(map(is_symbolic, inputs)))
    if building:
        frame.world.functional_layers.append(instance)
    kwargs = {name: as_argument(value) for name, value in call.kwargs.items()}
    args = [
        as_argument(value) if i or value is not UNKNOWN else TENSORS
        for i, value in enumerate(call.args)
    ]
    result = _forward(instance, Call(call.node, frame, args, kwargs, call.partly_known))
    return result if frame.mode.traced or building else returned_to_eager(result)


def note_weights(instance: Instance, call: Call) -> None:
    """A layer or metric that was made under the trace creates its variables there."""
    if instance.home.traced and not instance.home.undecided:
        instance.home.report(Hazard.VARIABLE, instance.site, instance)


def _forward(instance: Instance, call: Call) -> Value:
    inputs = call.arg(0, "inputs") or UNKNOWN
    if method := own_method(instance, "call"):
        if "built" not in instance.state and (build := own_method(instance, "build")):
            instance.state["built"] = UNKNOWN
            shape = StaticShape(shapes.ANY) if isinstance(inputs, Tensor) else UNKNOWN
            call_in_mode(build, call.given(shape), ESCAPED)
        if signature := open_parameters(method):
            if any(p.arg == "training" for p in signature[1][len(call.args) :]):
                call.kwargs.setdefault("training", ANY_SCALAR)
        return _trace(instance, "call", method, _autocast(instance, call))
    layers = instance.state.get("layers")
    if layers is not None:
        for layer in parts(layers):
            if not isinstance(layer, Tensor):
                inputs = _through(layer, inputs, call)
        return inputs if isinstance(layers, Seq) and layers.items is not None else TENSORS
    if "outputs" in instance.state:
        return map_leaves(instance.state["outputs"], lambda leaf: _batched_like(leaf, inputs))
    return _built_in_layer(instance, inputs, call)


def _autocast(layer: Instance, call: Call) -> Call:
    """A layer gets floats in its own dtype: under Keras 2, only those of its first argument."""
    dtype = targets.compute_dtype(layer)
    if dtype == "float32" and not call.frame.world.targets.other_floats:
        return call
    if known(layer.state.get("autocast")) is False or "autocast" in layer.attributes:
        return call

    def cast(leaf: Value) -> Value:
        is_float = isinstance(leaf, Tensor) and is_real(leaf) and dtypes.kind(leaf.dtype) == "f"
        return replace(leaf, dtype=dtype) if is_float and isinstance(leaf, Tensor) else leaf

    casts_all = call.frame.world.keras == 3
    args = [map_leaves(v, cast) if casts_all or not i else v for i, v in enumerate(call.args)]
    kwargs = {name: map_leaves(v, cast) if casts_all else v for name, v in call.kwargs.items()}
    return replace(call, args=args, kwargs=kwargs)


def _through(layer: Value, inputs: Value, call: Call) -> Value:
    if isinstance(layer, Instance):
        return as_argument(_forward(layer, call.given(inputs)))
    if isinstance(layer, Either):
        for option in layer.options:
            _through(option, TENSORS, call)
    return TENSORS


def _batched_like(output: Value, inputs: Value) -> Value:
    if not isinstance(output, Tensor):
        return TENSORS
    batch = shapes.size(inputs.shape, 0) if isinstance(inputs, Tensor) else shapes.UNSURE
    shape = (batch, *output.shape[1:]) if output.shape[:1] == (shapes.BATCH,) else shapes.ANY
    return Tensor(output.dtype, shape, symbolic=True)


def _built_in_layer(layer: Instance, inputs: Value, call: Call) -> Value:
    name, state = layer.external, layer.state
    if tracers.WEIGHTED_LAYERS.match(name):
        note_weights(layer, call)
    shape = inputs.shape if isinstance(inputs, Tensor) else shapes.ANY
    if name == "keras.layers.Lambda":
        function = state.get("first") or state.get("function") or UNKNOWN
        site = layer.site if layer.home.module is call.frame.module else call.node
        inner = _autocast(layer, Call(site, call.frame, [inputs], {}, "arguments" in state))
        return as_result(_trace(layer, "lambda", function, inner, "Keras Lambda layer"), True)
    if name == "keras.layers.Dense":
        units = to_size(state.get("first") or state.get("units") or UNKNOWN)
        shape = (*shape[:-1], units) if shapes.rank(shape) else shape
    elif tracers.SINGLE_OUTPUT_LAYERS.match(name):
        shape = shapes.size(shape, 0), *shapes.like([shapes.rest(shape)])
    elif not tracers.SHAPE_KEEPING_LAYERS.match(name):
        return TENSORS
    output = Tensor(targets.compute_dtype(layer), shape, symbolic=True)
    activation = state.get("first" if name.endswith("Activation") else "activation")
    if isinstance(activation, Function | Partial):
        _trace(layer, "activation", activation, call.given(output))
    return output


def method(instance: Instance, name: str, call: Call) -> Value:
    """A method that a Keras class provides."""
    frame, state = call.frame, instance.state
    match name:
        case "__call__":
            return call_object(instance, call)
        case "call":
            return TENSORS
        case "add_weight" | "add_variable":
            shape = call.kwargs.get("shape") or next(
                (a for a in call.args[:2] if isinstance(a, Seq)), None
            )
            given = call.kwargs.get("dtype")
            dtype = to_dtype(given) if given else _weight_dtype(instance)
            return Tensor(dtype or dtypes.UNKNOWN, shapes.as_eager(to_shape(shape)), Role.VARIABLE)
        case "add" if isinstance(layers := state.get("layers"), Seq) and layers.items is not None:
            layers.items += call.args[:1]
            layers.element = None
            if layers.items and is_symbolic(layers.items[0]):
                _forward(instance, call.given(layers.items[0]))
        case "compile":
            compile_model(instance, call)
        case "update_state" if instance.cls is None:
            note_weights(instance, call)
        case "result":
            return Tensor(targets.floatx(frame.world), shapes.ANY, symbolic=frame.mode.traced)
        case "fit" | "evaluate" | "predict":
            _run_steps(instance, _STEPS[name], call)
    return opaque(*call.values()) if name not in _STEPS else UNKNOWN


def _weight_dtype(owner: Instance) -> DType:
    """A mixed policy casts a weight inside `call` only, so it equals no other float."""
    dtype = targets.compute_dtype(owner)
    return dtype if dtypes.is_known(dtype) else dtypes.token(owner.site, "f", "weights")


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


def objects_in(value: Value) -> set[Value]:
    return {held for held in targets.held_by(value) if isinstance(held, Instance)}


def leaves(value: Value, depth: int = 4) -> Iterator[Value]:
    if parts(value) and depth:
        for part in parts(value):
            yield from leaves(part, depth - 1)
    else:
        yield value


def _outputs_of(model: Value, call: Call) -> Tensor:
    outputs = model.state.get("outputs") if isinstance(model, Instance) else None
    layers = parts(model.state.get("layers", UNKNOWN)) if isinstance(model, Instance) else []
    if isinstance(model, Instance) and layers and is_symbolic(layers[0]):
        outputs = _forward(model, call.given(layers[0]))
    shape = outputs.shape if isinstance(outputs, Tensor) else (shapes.BATCH, shapes.MORE)
    return Tensor(targets.floatx(call.frame.world), shape, symbolic=True)


def scorer_arguments(outputs: Tensor, frame: Frame) -> list[Value]:
    """`y_true` and `y_pred`. Keras 3 casts the labels to floats; Keras 2 may not."""
    dtype = outputs.dtype if frame.world.keras == 3 else dtypes.token(frame.world)
    batch = shapes.size(outputs.shape, 0)
    return [Tensor(dtype, (batch, shapes.MORE), symbolic=True), outputs]


def _trace_scorer(
    model: Value, role: str, function: Value, outputs: Tensor, labels: Value, call: Call
) -> None:
    inner = call.given(*scorer_arguments(outputs, call.frame))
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
            _trace(model, name, method, inner, f"Keras {role}")
        wrapped = function.state.get("fn") or function.state.get("first")
        if isinstance(wrapped, Function | Partial):
            _trace(model, name, wrapped, inner, f"Keras {role}")
        if result := own_method(function, "result"):
            _trace(model, "result", result, call.given(), "Keras metric")
    elif isinstance(function, Function | Partial | Wrapped | Instance):
        _trace(model, name, function, inner, f"Keras {role}")


def _run_steps(model: Instance, steps: tuple[str, ...], call: Call) -> None:
    data, labels = call.arg(0, "x") or UNKNOWN, call.arg(1, "y")
    if isinstance(data, Dataset):
        batch = structure(data.element)
    else:
        is_alone = is_none(labels) or steps == _STEPS["predict"]
        given = data if is_alone else sequence("tuple", [data, labels or UNKNOWN])
        batch = map_leaves(structure(given), partial(_as_batch, call.frame.world))
    inputs = batch.items[0] if isinstance(batch, Seq) and batch.items else batch
    if call.frame.world.what_if:
        model.state["batches"] = join(model.state.get("batches", batch), batch)
        if "test_step" in steps[1:] and (step := own_method(model, "test_step")):
            _trace(model, "test_step", step, call.given(batch))
    outputs: Value = UNKNOWN
    if step := own_method(model, steps[0]):
        _trace(model, steps[0], step, call.given(batch))
    elif "outputs" not in model.state:
        with call.frame.running(call.frame.mode._replace(escaped=False)):
            outputs = _forward(model, call.given(inputs))
    if call.frame.world.what_if and steps != _STEPS["predict"]:
        _score(model, outputs, batch, call.frame.world)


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
        _run_steps(compiled.subject, _STEPS["fit"], call)


def _as_batch(world: World, leaf: Value) -> Value:
    if not isinstance(leaf, Tensor):
        return leaf
    dtype = targets.floatx(world) if dtypes.kind(leaf.dtype) == "f" else leaf.dtype
    return Tensor(dtype, (shapes.BATCH, *shapes.rest(leaf.shape)), symbolic=True)


def trace_unseen(instance: Instance, name: str, call: Call) -> None:
    """Follow a traced method that nothing in sight calls."""
    method = own_method(instance, name)
    signature = open_parameters(method) if method else None
    if not method or not signature:
        return
    function, parameters, _ = signature
    call.kwargs = {
        key: as_argument(value) for key, value in assumed_arguments(function, skip=1).items()
    }
    kind = kind_of(instance)
    data: list[Value]
    if kind in ("loss", "metric") and name != "result":
        unseen = Tensor(targets.floatx(call.frame.world), shapes.ANY, symbolic=True)
        data = scorer_arguments(unseen, call.frame) if kind == "loss" else [TENSORS, TENSORS]
    elif kind == "schedule":
        data = [_step(instance)]
    else:
        data = [TENSORS]
    for parameter, value in zip(parameters, data, strict=False):
        call.kwargs[parameter.arg] = value
    if "training" in call.kwargs:
        call.kwargs["training"] = ANY_SCALAR
    if name == "call" and kind != "loss":
        _forward(instance, call)
    else:
        _trace(instance, name, method, call)
