"""Make and call Keras objects, and the methods that their library classes provide."""

from __future__ import annotations

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import (
    as_argument,
    as_batch,
    to_dtype,
    to_shape,
    to_size,
    to_tensor,
)
from graphsafe.analysis.domain.frames import Call, Frame, TraceKind
from graphsafe.analysis.domain.joins import map_leaves
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    DTypeValue,
    Instance,
    Seq,
    Tensor,
    Unknown,
    Value,
    is_none,
    is_symbolic,
    opaque,
    parts,
    sequence,
)
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras import optimizers, weights
from graphsafe.analysis.models.keras.building import report_frozen_noise
from graphsafe.analysis.models.keras.graphs import trace
from graphsafe.analysis.models.keras.kinds import (
    kind_of,
    library_class,
    own_method,
    takes_python_data,
)
from graphsafe.analysis.models.keras.layers import forward, note_weights
from graphsafe.analysis.models.keras.parts import named_options, trace_text_functions
from graphsafe.analysis.models.keras.training import (
    STEPS,
    compile_model,
    run_steps,
)
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.python.tracing import returned_to_eager
from graphsafe.knowledge import registry


def construct(name: str, call: Call) -> Value | None:
    if name == "keras.Input":
        return _input(call)
    if name in ("keras.backend.floatx", "keras.config.floatx"):
        dtype = targets.floatx(call.frame.world)
        return None if dtypes.is_known(dtype) else DTypeValue(dtype)
    if not registry.is_class(name):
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
    if shape[:1] and isinstance(shape[0], int) and shape[0] > 0:
        call.frame.world.with_fixed_batches.add(call.frame.module)
    given = call.kwargs.get("dtype")
    dtype = to_dtype(given) if given else targets.floatx(call.frame.world)
    return Tensor(dtype or dtypes.UNKNOWN, shape, symbolic=True)


def initialize(instance: Instance, name: str, call: Call) -> None:
    """Run the constructor of the Keras class `name`."""
    world, state = call.frame.world, instance.state
    state.update(call.kwargs | named_options(name, call))
    if call.partly_known:
        state["**"] = UNKNOWN
    if call.args:
        state["first"] = call.args[0]
    if "dynamic" in call.kwargs and truth(call.kwargs["dynamic"]) is not False:
        world.escapes.owners.add(instance.cls or instance)
    if name in ("keras.Sequential", "keras.layers.Pipeline"):
        layers = call.arg(0, "layers") or sequence("list", [])
        state["layers"] = (
            sequence("list", list(layers.items))
            if isinstance(layers, Seq) and layers.items is not None
            else layers
        )
        held = parts(layers)
        if held and is_symbolic(held[0]):
            forward(instance, call.given(held[0]))
    elif name == "keras.Model" and (call.args or "inputs" in call.kwargs):
        state["functional"] = sequence("list", list(world.functional_layers))
        report_frozen_noise(call.frame)
        state["outputs"] = call.arg(1, "outputs") or UNKNOWN
        if not world.what_if:  # a later model may be built on this one's layers
            world.functional_layers = []
    elif kind_of(instance) == "optimizer":
        optimizers.initialize(instance, call)


def call_object(instance: Instance, call: Call) -> Value:
    """`layer(x)`, `loss(y_true, y_pred)` and their kin."""
    kind, frame = kind_of(instance), call.frame
    if kind in ("loss", "metric"):
        name = "call" if kind == "loss" else "update_state"
        if method := own_method(instance, name):
            if frame.mode.traced:
                trace(instance, name, method, call)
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
    elif not frame.mode.traced and takes_python_data(instance):
        return frame.world.call(own_method(instance, "call") or UNKNOWN, call)
    kwargs = {name: as_argument(value) for name, value in call.kwargs.items()}
    args = [
        as_argument(value) if i or value is not UNKNOWN else TENSORS
        for i, value in enumerate(call.args)
    ]
    if args and not frame.world.what_if:
        args[0] = _with_batch_size(instance, args[0], frame)
    result = forward(instance, Call(call.node, frame, args, kwargs, call.partly_known))
    return result if frame.mode.traced or building else returned_to_eager(result)


def _with_batch_size(layer: Instance, inputs: Value, frame: Frame) -> Value:
    """It is None unless the code fixes it, by a size in sight or with a tf.function of its own."""
    trace = frame.world.cursor.trace if frame.mode.traced else None
    if layer.cls is None or (trace and trace.kind is not TraceKind.KERAS):
        return inputs
    if frame.module in frame.world.with_fixed_batches:
        return inputs
    if frame.module.is_test and not (trace or layer.cls.frame.module.is_test):
        return as_batch(inputs)  # a test's sample does not bind the layer's users
    return map_leaves(inputs, lambda x: as_batch(x) if to_tensor(x).shape == shapes.ANY else x)


def method(instance: Instance, name: str, call: Call) -> Value:
    """A method that a Keras class provides."""
    frame, state = call.frame, instance.state
    if kind_of(instance) == "optimizer" and (result := optimizers.method(instance, name, call)):
        return result
    match name:
        case "__call__":
            return call_object(instance, call)
        case "call":
            return TENSORS
        case "add_weight" | "add_variable":
            return weights.add_weight(instance, call)
        case "add_loss":
            weights.keep_function(instance, "added_loss", call.arg(0) or UNKNOWN, call)
        case "adapt" if frame.world.keras == 2 and library_class(instance).endswith(
            "Vectorization"
        ):
            trace_text_functions(instance, call)
        case "add" if isinstance(layers := state.get("layers"), Seq) and layers.items is not None:
            layers.items += call.args[:1]
            layers.element = None
            if layers.items and is_symbolic(layers.items[0]):
                forward(instance, call.given(layers.items[0]))
        case "compile":
            compile_model(instance, call)
        case "update_state" if instance.cls is None:
            note_weights(instance, call)
        case "result":
            return Tensor(targets.floatx(frame.world), shapes.ANY, symbolic=frame.mode.traced)
        case "fit" | "evaluate" | "predict":
            run_steps(instance, STEPS[name], call)
    return opaque(*call.values()) if name not in STEPS else UNKNOWN
