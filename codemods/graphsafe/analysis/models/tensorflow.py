"""TensorFlow's own functions, and the methods of tensors and variables."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import from_spec, to_dtype, to_shape, to_size, to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import map_leaves, without_none
from graphsafe.analysis.domain.shape_rules import axes_of, result_shape
from graphsafe.analysis.domain.values import (
    BATCHES,
    BOOL,
    FALSE,
    NONE,
    TENSORS,
    TRUE,
    UNKNOWN,
    Dataset,
    Dict,
    DTypeValue,
    Either,
    External,
    Function,
    Instance,
    Role,
    Scalar,
    Seq,
    Span,
    Spec,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    constant,
    holds_symbolic,
    is_none,
    is_real,
    is_symbolic,
    known,
    many,
    opaque,
    parts,
    sequence,
)
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.models import op_results
from graphsafe.analysis.python import tracing
from graphsafe.analysis.python.operators import python_type, truth
from graphsafe.analysis.python.subscripts import size_to_expect
from graphsafe.analysis.python.type_tests import IS_OTHER_TYPE, IS_TENSOR, STATIC_VALUE
from graphsafe.knowledge import registry, tracers
from graphsafe.knowledge.records import Record

_SIZE_PARAMETERS = frozenset(
    {"shape", "newshape", "dims", "multiples", "size", "start", "limit", "depth", "num_rows", "num",
     "begin"}
)  # fmt: skip


def function(name: str, call: Call) -> Value:
    if "seed" in call.kwargs:
        call.frame.world.uses.as_seed |= call.kwargs["seed"].origins
    record = registry.find(name)
    if record.shape and not record.fields:
        return _op(record, call)
    frame, first = call.frame, call.arg(0)
    symbolic = frame.mode.traced or any(map(holds_symbolic, call.values()))
    match name:
        case "tf.function" | "tf.wrap_function":
            return tracing.wrap("tf.function", call)
        case "tf.py_function" | "tf.numpy_function" | "tf.py_func":
            return tracing.py_function(name, call)
        case "tf.inside_function":
            return constant(frame.mode.traced)
        case "tf.is_tensor" if first:
            return _is_tensor(first)
        case "tf.Variable" | "keras.backend.variable" | "keras.Variable":
            return _variable(name, call)
        case "tf.TensorSpec":
            shape = call.arg(0, "shape")
            return Spec(
                _dtype_at(call, 1, "float32"),
                shapes.RANKLESS if is_none(shape) else to_shape(shape),
            )
        case "tf.io.FixedLenFeature":
            return Spec(_dtype_at(call, 1, dtypes.UNKNOWN), to_shape(call.arg(0, "shape")))
        case "tf.io.parse_single_example":
            features = call.arg(1, "features")
            if isinstance(features, Dict):
                return from_spec(features)
            return Dict(None, Scalar("str"), TENSORS)
        case "tf.TensorShape":
            return StaticShape(to_shape(first))
        case "keras.backend.int_shape" if isinstance(first, Tensor) or first is BATCHES:
            return StaticShape(to_tensor(first).shape, is_list=True)
        case "tf.dimension_value" | "tf.compat.dimension_value" if first:
            return first
        case "keras.backend.backend" | "keras.config.backend":
            return constant("tensorflow")
        case "keras.backend.floatx":
            return constant("float32")
        case "keras.backend.epsilon":
            return Scalar("float")
        case "keras.backend.eval" | "keras.backend.get_value" | "keras.ops.convert_to_numpy" if (
            first
        ):
            return to_host(first, call)
        case "tf.as_dtype" if dtype := to_dtype(first):
            return DTypeValue(dtype)
        case "tf.nest.flatten" if isinstance(first, Tensor):
            return sequence("list", [first], frame)
        case "tf.nest.flatten" if first:
            return many("list", opaque(first), frame)
        case "tf.nest.is_nested" if first:
            return FALSE if isinstance(first, (Tensor, Scalar)) else IS_OTHER_TYPE
        case "tf.clip_by_global_norm" if isinstance(first, Seq):
            return sequence("tuple", [first, Tensor(dtypes.SOME_FLOAT, (), symbolic=symbolic)])
        case "tf.get_static_value":
            return STATIC_VALUE
        case "tf.is_symbolic_tensor" if first:
            return TRUE if is_symbolic(first) and _is_tensor(first) is TRUE else IS_TENSOR
        case "tf.config.functions_run_eagerly" if frame.mode.traced and not frame.mode.data:
            return FALSE
        case (
            "tf.random.Generator.from_seed"
            | "tf.random.Generator.from_non_deterministic_state"
            | "tf.random.get_global_generator"
        ):
            return Instance(None, "tf.random.Generator", frame, call.node)
        case "keras.activations.get" if first and (activation := _activation(first)):
            return activation
        case "tf.TensorArray":
            held = DTypeValue(_dtype_at(call, 0, dtypes.UNKNOWN))
            return Instance(None, name, frame, call.node, state={"dtype": held})
        case (
            "tf.ragged.constant"
            | "tf.RaggedTensor.from_tensor"
            | "tf.RaggedTensor.from_row_lengths"
        ):
            return Instance(None, "tf.RaggedTensor", frame, call.node)
    if name in tracers.EAGER_SWITCHES:
        if truth(call.arg(0, "run_eagerly") or UNKNOWN) is not False:
            frame.world.escapes.switches.append((frame, call.node))
            frame.world.escapes.sightings.append(
                Sighting(name, call.node, frame.module, call, frame.mode, UNKNOWN)
            )
        return UNKNOWN
    if record.fields:
        return _several(tuple(record.fields.split(",")), call, symbolic)
    if record.has("pieces"):
        return _pieces(name, call, symbolic)
    if registry.is_class(name):
        return Instance(None, name, frame, call.node)
    _note_data(call)
    if observed := op_results.result(name, call, symbolic):
        return observed
    return TENSORS if symbolic and record.has("tensors") else opaque(*call.values())


def _activation(given: Value) -> Value | None:
    name = "linear" if is_none(given) else known(given, None)
    if isinstance(name, str):
        return External(f"keras.activations.{name}")
    return given if isinstance(given, External | Function) else None


def _dtype_at(call: Call, index: int, default: DType) -> DType:
    given = call.arg(index, "dtype")
    return default if is_none(given) else to_dtype(given) or dtypes.UNKNOWN


def _is_tensor(value: Value) -> Value:
    if isinstance(value, Tensor) and not value.sometimes_python:
        return BOOL if value.origins else TRUE if is_real(value) else FALSE
    return FALSE if isinstance(value, (Scalar, Seq, Dict, Dataset)) else IS_TENSOR


def _note_data(call: Call) -> None:
    if call.frame.origins:
        data = [
            value for name, value in call.kwargs.items() if name not in ("seed", "name", "message")
        ]
        call.frame.world.uses.as_data.update(*(value.origins for value in (*call.args, *data)))


def _op(op: Record, call: Call) -> Value:
    frame = call.frame
    given = call.bind(op.parameters)
    if call.partly_known:
        return Tensor(dtypes.UNKNOWN, shapes.ANY, symbolic=frame.mode.traced)
    if frame.origins or isinstance(given.get("shape"), StaticShape):
        _check_sizes(op, given, call)
    has_extra = len(call.args) == len(op.parameters) + 1 and not op.has("has_options")
    if op.shape == "elementwise" and has_extra and is_symbolic(call.args[-1]):
        if isinstance(call.node, ast.Call) and len(call.node.args) == len(call.args):
            frame.report(Hazard.NAME, call.node)
    names = [name for name in op.operands if not is_none(given.get(name))]
    held = [without_none(given[name]) for name in names]
    if op.name == "io.serialize_tensor" and isinstance(call.arg(0, "tensor"), Dataset):
        frame.report(Hazard.DATASET_AS_BYTES, call.node, call.values()[0])
        return UNKNOWN
    symbolic = frame.mode.traced or any(map(holds_symbolic, call.values()))
    if op.has("promotes") and op.shape == "where" and not held:
        return TENSORS if symbolic else UNKNOWN  # one array for each axis
    if _has_unlisted_arguments(op, call):
        return Tensor(dtypes.token(call.node), shapes.ANY, symbolic=symbolic)
    if op.has("last_axis"):
        given.setdefault("axis", constant(-1))
    is_led_by_operand = set(op.parameters[:1]) <= set(op.operands) or op.shape == "where"
    data = held if is_led_by_operand else [given.get(op.parameters[0], UNKNOWN)]
    operands = [to_tensor(value) for value in data]
    shape = result_shape(op.shape, [operand.shape for operand in operands], given)
    if op.shape == "squeeze" and is_none(given.get("axis")) and not shapes.is_known(shape):
        trace = frame.world.cursor.trace if frame.world.what_if else None
        shape = shapes.RANKLESS if trace and tracing.may_relax(trace.owner) else shape
    if op.shape == "split" and shape != (shapes.DYNAMIC,):
        is_ragged = bool(shapes.rank(operands[0].shape))
        return Instance(None, "tf.RaggedTensor", frame, call.node) if is_ragged else TENSORS
    dtype = _result_dtype(op, given, held, call)
    result = Tensor(dtype, shape if symbolic else shapes.as_eager(shape), Role.TENSOR, symbolic)
    if op.has("indices") or (op.shape == "where" and not held):
        result.span = Span.INDEX if dtypes.holds_indices(dtype) else Span.ANY
    elif op.name == "range":
        ascending = len(held) == 1 or (len(held) == 2 and operands[0].span is Span.INDEX)
        result.span = Span.INDEX if ascending else Span.ANY
    elif operands and op.has("keeps_span"):
        result.span = span_in(to_tensor(held[0]) if held else operands[0], dtype)
    if op.name not in ("shape", "size", "rank", "zeros_like", "ones_like"):
        result.is_fed = symbolic and any(operand.is_fed for operand in operands)
    if op.name == "shape" and operands:
        result.sizes = operands[0].shape
    elif shape == () and symbolic and op.name != "rank":
        is_fed = any(getattr(value, "sizes", None) == (shapes.DYNAMIC,) for value in call.values())
        if op.name.startswith("random.") or (is_fed and op.name != "size"):
            result.sizes = (shapes.DYNAMIC,)
    return result


def _has_unlisted_arguments(op: Record, call: Call) -> bool:
    """Options that the record does not follow may change the result in any way."""
    takes_name_next = op.library == "tf" and op.shape == "elementwise"
    is_longer = len(call.args) > len(op.parameters) + takes_name_next
    return is_longer or not call.kwargs.keys() <= {*op.parameters, "name"}


def span_in(source: Tensor, dtype: DType) -> Span:
    """The span of a tensor's numbers once they are held in a dtype."""
    may_wrap = source.dtype != dtype and not dtypes.holds_indices(dtype)
    return Span.ANY if may_wrap and source.span is Span.INDEX else source.span


def _check_sizes(op: Record, given: dict[str, Value], call: Call) -> None:
    """An op cannot take None for a size."""
    frame = call.frame
    for name, value in given.items():
        if name == "seed":
            frame.world.uses.as_seed |= value.origins
        elif name != "name":
            frame.world.uses.as_data |= value.origins
        if name in op.static or name == "noise_shape":
            continue
        if isinstance(value, StaticShape) and _has_none(value, call):
            frame.report(Hazard.NONE_DIM, call.node, value, name=name)
        elif name in _SIZE_PARAMETERS or name in op.operands or op.name == "cast":
            for part in parts(value) or [value]:
                frame.use_size(part, call.node)


def _has_none(shape: StaticShape, call: Call) -> bool:
    sizes = (
        size_to_expect(shape.sizes, axis, call.node, call.frame) for axis in range(len(shape.sizes))
    )
    return any(map(shapes.is_dynamic, sizes))


def _result_dtype(op: Record, given: dict[str, Value], held: list[Value], call: Call) -> DType:
    written = {"weighted": "same" if held else "dtype:int32"}.get(op.dtype, op.dtype)
    parameter, has_parameter, rule = written.rpartition(":")
    if has_parameter and not is_none(given.get(parameter)):
        return to_dtype(given[parameter]) or dtypes.token(call.node)
    if rule == "resampled":
        return _resampled_dtype(given, call)
    if not rule or rule in dtypes.NAMES:
        return rule or dtypes.UNKNOWN
    if not held:
        return "int64" if op.shape == "where" else "float32"
    if (op.has("promotes") or op.name == "range") and _are_promoted(held):
        return dtypes.token(call.node)
    typed = [value for value in held if is_real(value)] or [
        value for value in held if not python_type(value)
    ]
    names = [to_tensor(value).dtype for value in typed or held]
    dtype = max(
        names,
        key=lambda name: (
            dtypes.has_identity(name),
            dtypes.is_known(name),
            not typed and name == "float32",
        ),
    )
    dtype = dtype if dtypes.has_identity(dtype) else dtypes.token(call.node, dtypes.kind(dtype))
    if op.name == "range" and 0 < dtypes.bits(dtype) < 32:
        return dtypes.token(call.node, dtypes.kind(dtype))  # its default bounds have 32 bits
    return dtypes.of_op(rule, dtype, call.node)


def _are_promoted(held: list[Value]) -> bool:
    """Might the result's dtype be another than that of the tensors among these?"""
    items = [item for value in held for item in parts(value) or [value]]
    typed = [to_tensor(item).dtype for item in items if not python_type(item)]
    if not typed:
        return False
    adapting = {"f": ("int", "float", "any"), "i": ("int",)}.get(dtypes.kind(typed[0]), ())
    return any(not dtypes.same(typed[0], other) for other in typed[1:]) or any(
        python_type(item) not in ("", "bool", *adapting) for item in items
    )


def _resampled_dtype(given: dict[str, Value], call: Call) -> DType:
    """Only the nearest neighbour keeps an image's dtype."""
    method = given.get("method", constant("bilinear"))
    name = method.name if isinstance(method, External) else known(method, None)
    if not isinstance(name, str):
        return dtypes.token(call.node)
    return to_tensor(given.get("images", UNKNOWN)).dtype if "nearest" in name.lower() else "float32"


def _several(fields: tuple[str, ...], call: Call, symbolic: bool) -> Value:
    source = to_tensor(call.arg(0) or UNKNOWN)
    shape = (shapes.DYNAMIC,) if fields[0] == "y" else shapes.ANY
    if fields[0] == "values" and shapes.rank(source.shape):
        shape = (*source.shape[:-1], to_size(call.arg(1, "k") or constant(1)))

    def item(name: str) -> Value:
        if name not in ("indices", "idx", "count"):
            return Tensor(source.dtype, shape, symbolic=symbolic)
        sizes = shape if name == "indices" else (shapes.UNSURE,)
        option = call.kwargs.get("index_type") or call.kwargs.get("out_idx")
        dtype = (to_dtype(option) or dtypes.UNKNOWN) if option else "int32"
        return Tensor(dtype, sizes, symbolic=symbolic, span=Span.INDEX)

    return Seq("tuple", list(map(item, fields)), fields=fields)


def _pieces(name: str, call: Call, symbolic: bool) -> Value:
    source = to_tensor(call.arg(0, "value") or UNKNOWN)
    rank = shapes.rank(source.shape)
    shape = shapes.like([source.shape])
    axes = axes_of(call.arg(2, "axis") or constant(0), rank)
    if name == "tf.split":
        lengths = call.arg(1, "num_or_size_splits") or UNKNOWN
        for length in parts(lengths) or [lengths]:
            call.frame.use_size(length, call.node)
    if name == "tf.unstack" and axes == [0]:
        shape = shapes.rest(source.shape)
    elif name in ("tf.unstack", "tf.split") and rank and axes:
        middle = () if name == "tf.unstack" else (shapes.derived(source.shape[axes[0]]),)
        shape = (*source.shape[: axes[0]], *middle, *source.shape[axes[0] + 1 :])
    elif name == "tf.split" and axes and axes != [0]:
        shape = shapes.past_first(source.shape)
    elif name == "tf.meshgrid" and not call.partly_known:
        sizes = [shapes.derived(*to_tensor(each).shape) for each in call.args]
        if known(call.kwargs.get("indexing")) != "ij":
            sizes[:2] = sizes[1::-1]
        shape = tuple(sizes)
    span = Span.ANY if name == "tf.meshgrid" else source.span
    return many("list", Tensor(source.dtype, shape, symbolic=symbolic, span=span), call.frame)


def _variable(name: str, call: Call) -> Value:
    initial = call.arg(0, "initial_value") or call.kwargs.get("value") or UNKNOWN
    call.frame.world.uses.as_seed |= initial.origins
    tensor = to_tensor(initial)
    default = "float32" if name == "keras.backend.variable" else tensor.dtype
    dtype = to_dtype(call.kwargs["dtype"]) if "dtype" in call.kwargs else default
    shape = shapes.ANY if "shape" in call.kwargs else shapes.as_eager(tensor.shape)
    variable = Tensor(dtype or dtypes.UNKNOWN, shape, Role.VARIABLE, site=call.node)
    if not call.frame.undecided:
        call.frame.report(Hazard.VARIABLE, call.node, variable)
    return variable


def to_host(value: Value, call: Call) -> Value:
    """`value.numpy()`."""
    frame = call.frame
    tensor = (
        value
        if isinstance(value, Tensor)
        else Tensor(dtypes.token(call.node), shapes.ANY, symbolic=frame.mode.traced)
    )
    symbolic = frame.mode.traced and (tensor.symbolic or tensor.role is Role.VARIABLE)
    if not isinstance(value, Tensor) and not (isinstance(value, Unknown) and value.hint.value):
        return UNKNOWN
    if symbolic:
        frame.report(Hazard.NUMPY, call.node, tensor, form=Form.TO_HOST)
    is_bytes = tensor.dtype == "string" and not shapes.rank(tensor.shape)
    role, shape = (Role.BYTES, ()) if is_bytes else (Role.ARRAY, tensor.shape)
    origins = value.origins | call.here if symbolic or not frame.mode.traced else value.origins
    held = Tensor(tensor.dtype, shape, role, symbolic, tensor.span, tensor.sizes, origins=origins)
    held.is_fed = tensor.is_fed
    return held


def tensor_method(tensor: Tensor, name: str, call: Call) -> Value:
    frame = call.frame
    if name == "get_shape":
        return StaticShape(tensor.shape)
    if name == "set_shape" and isinstance(call.node, ast.Call):
        match call.node.func:
            case ast.Attribute(value=ast.Name(id=variable)) if variable in frame.env:
                frame.env[variable] = replace(tensor, shape=to_shape(call.arg(0, "shape")))
    if name.startswith(("assign", "scatter_")) or name in ("read_value", "value"):
        _note_data(call)
        return Tensor(tensor.dtype, tensor.shape, symbolic=frame.mode.traced)
    return UNKNOWN


def object_method(instance: Instance, name: str, call: Call) -> Value:
    """Methods of GradientTape, TensorArray, TFRecordWriter and tf.train messages."""
    frame, kind = call.frame, instance.external
    first = call.arg(0)
    if kind == "tf.GradientTape" and name == "gradient":
        return map_leaves(
            call.arg(1, "sources") or UNKNOWN, lambda source: _gradient(source, frame.mode.traced)
        )
    if kind == "tf.TensorArray":
        if name in ("write", "unstack", "scatter"):
            _note_data(call)
            if frame.mode.traced and isinstance(frame.module.parent(call.node), ast.Expr):
                frame.report(Hazard.LOST_WRITE, call.node)
            return instance
        if name in ("stack", "concat", "read", "gather"):
            dtype = to_dtype(instance.state["dtype"]) or dtypes.UNKNOWN
            return Tensor(dtype, shapes.ANY, symbolic=frame.mode.traced)
        return Tensor("int32", (), symbolic=frame.mode.traced) if name == "size" else UNKNOWN
    if kind == "tf.io.TFRecordWriter" and name == "write" and first:
        if isinstance(first, Dataset):
            frame.report(Hazard.DATASET_AS_BYTES, call.node, first, form=Form.WRITE)
        elif holds_symbolic(first):
            frame.report(Hazard.HOST_CALL, call.node, first, name="TFRecordWriter.write")
    if name == "SerializeToString":
        return Scalar("bytes")
    if name == "lookup":
        return Tensor(
            dtypes.token(instance), to_tensor(first or UNKNOWN).shape, symbolic=frame.mode.traced
        )
    if kind == "tf.random.Generator":
        return TENSORS
    return opaque(*call.values())


def _gradient(source: Value, symbolic: bool) -> Value:
    if not isinstance(source, Tensor):
        return UNKNOWN
    return Either((NONE, Tensor(source.dtype, source.shape, symbolic=symbolic)))


def static_shape_method(shape: StaticShape, name: str) -> Value:
    if name == "as_list":
        return StaticShape(shape.sizes, is_list=True)
    if name == "is_fully_defined":
        if shapes.is_static(shape.sizes):
            return TRUE
        return FALSE if any(map(shapes.is_dynamic, shape.sizes)) else BOOL
    return UNKNOWN
