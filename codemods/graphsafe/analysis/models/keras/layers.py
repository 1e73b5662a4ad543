"""What a layer or a model does with its inputs."""

from __future__ import annotations

from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import as_argument, as_result, to_size
from graphsafe.analysis.domain.frames import ESCAPED, Call
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import map_leaves
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    TENSORS,
    UNKNOWN,
    Either,
    Instance,
    Seq,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    is_real,
    known,
    many,
    parts,
    tensors_like,
)
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras.graphs import trace
from graphsafe.analysis.models.keras.kinds import leaves, library_class, own_method
from graphsafe.analysis.models.keras.parts import (
    augmenter_base,
    some_floats,
    trace_augmenter,
    trace_options,
    trace_text_functions,
)
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.python.tracing import call_in_mode
from graphsafe.knowledge import tracers


def note_weights(instance: Instance, call: Call) -> None:
    """A layer or metric that was made under the trace creates its variables there."""
    if instance.home.traced and not instance.home.undecided:
        instance.home.report(Hazard.VARIABLE, instance.site, instance)


def forward(instance: Instance, call: Call) -> Value:
    inputs = call.arg(0, "inputs") or UNKNOWN
    if "built" not in instance.state and (build := own_method(instance, "build")):
        instance.state["built"] = UNKNOWN
        shape = StaticShape(shapes.ANY) if isinstance(inputs, Tensor) else UNKNOWN
        call_in_mode(build, call.given(shape), ESCAPED)
    if method := own_method(instance, "call"):
        if signature := open_parameters(method):
            if any(p.arg == "training" for p in signature[1][len(call.args) :]):
                call.kwargs.setdefault("training", ANY_SCALAR)
        return trace(instance, "call", method, _autocast(instance, call))
    layers = instance.state.get("layers")
    if layers is not None:
        for layer in parts(layers):
            if not isinstance(layer, Tensor):
                inputs = _through(layer, inputs, call)
        return inputs if isinstance(layers, Seq) and layers.items is not None else TENSORS
    if augmenter_base(instance):
        trace_augmenter(instance, call)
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
        return as_argument(forward(layer, call.given(inputs)))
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
    shape = inputs.shape if isinstance(inputs, (Tensor, Unknown)) else shapes.ANY
    if name == "keras.layers.Lambda":
        function = state.get("first") or state.get("function") or UNKNOWN
        site = layer.site if layer.home.module is call.frame.module else call.node
        inner = _autocast(layer, Call(site, call.frame, [inputs], {}, "arguments" in state))
        if open_parameters(mask := state.get("mask", UNKNOWN)):
            trace(layer, "mask", mask, call.given(inputs, UNKNOWN))
        return as_result(trace(layer, "lambda", function, inner, "Keras Lambda layer"), True)
    if name == "keras.layers.Dense":
        units = to_size(state.get("first") or state.get("units") or UNKNOWN)
        shape = (*shape[:-1], units) if shapes.rank(shape) else shape
    elif tracers.SINGLE_OUTPUT_LAYERS.match(name):
        shape = shapes.size(shape, 0), *shapes.like([shapes.rest(shape)])
    elif not tracers.SHAPE_KEEPING_LAYERS.match(name):
        _run_parts(layer, inputs, call)
        return tensors_like(inputs) if name.startswith("keras.") else TENSORS
    output = Tensor(targets.compute_dtype(layer), shape, symbolic=True)
    trace_options(layer, tracers.LAYER_FUNCTIONS, output, call)
    return output


def _run_parts(layer: Instance, inputs: Value, call: Call) -> None:
    """The functions, cells and layers that a layer holds, whose own result is not known."""
    if library_class(layer).endswith(".TextVectorization"):
        trace_text_functions(layer, call)
    given = some_floats(layer, inputs)
    trace_options(layer, tracers.LAYER_FUNCTIONS, given, call)
    for option in ("layer", "backward_layer"):
        _through(layer.state.get(option, UNKNOWN), tensors_like(inputs), call)
    for cell in leaves(layer.state.get("cell", UNKNOWN)):
        if isinstance(cell, Instance):
            states = many("tuple", tensors_like(inputs))
            forward(cell, Call(call.node, call.frame, [tensors_like(inputs), states], {}, True))
