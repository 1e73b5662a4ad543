"""NumPy and `math`, on constants and on tensors."""

from __future__ import annotations

from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype, to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import map_leaves, without_none
from graphsafe.analysis.domain.shape_rules import result_shape
from graphsafe.analysis.domain.values import (
    BOOL,
    FLOAT,
    INT,
    UNKNOWN,
    Origins,
    Role,
    Scalar,
    Seq,
    Span,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    constant,
    has_role,
    is_none,
    is_real,
    is_symbolic,
    known,
    many,
    origins_of,
    parts,
    sequence,
    unknown_from,
)
from graphsafe.analysis.models.tensorflow import span_in
from graphsafe.analysis.python.operators import as_promoted, numpy_dtype, python_type
from graphsafe.knowledge import registry
from graphsafe.knowledge.records import Record


def bind_arguments(op: Record, call: Call) -> dict[str, Value]:
    given = dict(zip(op.parameters, call.args, strict=False))
    return given | {op.parameter(name): value for name, value in call.kwargs.items()}


def _inputs(call: Call) -> list[Value]:
    """The arguments and the items of list arguments."""
    found: list[Value] = []
    for value in call.values():
        map_leaves(value, lambda leaf: found.append(leaf) or leaf, 3)  # type: ignore[func-returns-value]
    return found


def _leaves_graph(value: Value, frame: Frame) -> bool:
    """Is NumPy handed a tensor here, and not a value that has been through NumPy already?"""
    if not isinstance(value, Tensor) or value.origins:
        return False
    return is_real(value) or (value.symbolic and frame.mode.traced and not value.sometimes_python)


def crossing(call: Call, name: str) -> tuple[bool, Origins]:
    """Report a symbolic argument. Return whether the result is symbolic, and its origins."""
    frame = call.frame
    inputs = [frame.use_size(value, call.node) for value in _inputs(call)]
    for value in inputs:
        if (
            isinstance(value, StaticShape)
            and any(map(shapes.is_dynamic, value.sizes))
            and name.endswith(("prod", "zeros", "ones", "full"))
        ):
            frame.report(Hazard.NONE_DIM, call.node, value)
            size = Tensor("int32", (), Role.NUMBER, True, origins=call.here)
            inputs = [*inputs, size]
    tensors = [value for value in inputs if _leaves_graph(value, frame)]
    failing = [
        value
        for value in tensors
        if frame.mode.traced and (is_symbolic(value) or has_role(value, Role.VARIABLE))
    ]
    if failing:
        form = Form.ARRAY_MEMBER if name.startswith(".") else Form.PLAIN
        frame.report(Hazard.NUMPY, call.node, *failing, form=form, name=name)
    origins = origins_of(*inputs)
    if failing or (tensors and not frame.mode.traced):
        origins |= call.here
    return bool(failing) or (frame.mode.traced and any(map(is_symbolic, inputs))), origins


def _with_tensors(call: Call) -> Call:
    traced = call.frame.mode.traced
    if traced:
        call.args = [as_tensor(without_none(value), traced) for value in call.args]
    return call


def function(name: str, call: Call) -> Value:
    op, short = registry.find(name), name.removeprefix("np.")
    if op.has("metadata"):
        first = call.arg(0)
        if short == "shape" and isinstance(first, Tensor):
            return StaticShape(first.shape, is_list=True)
        return BOOL if short == "isscalar" else UNKNOWN
    call = _with_tensors(call)
    if short in dtypes.NAMES and len(call.args) == 1:
        call = Call(call.node, call.frame, [call.args[0], constant(dtypes.NAMES[short])])
        return apply(registry.find("np.astype"), call, name)
    if op.shape and not (short == "where" and len(call.args) == 1):
        return apply(op, call, name)
    symbolic, origins = crossing(call, name)
    if short in ("where", "nonzero") and origins:
        indices = Tensor(
            "int64", (shapes.DYNAMIC,), Role.ARRAY, symbolic, Span.INDEX, origins=origins
        )
        return many("tuple", indices)
    source = call.arg(0)
    if origins and isinstance(source, Tensor):
        if short == "frombuffer" and (dtype := to_dtype(call.arg(1, "dtype"), numpy=True)):
            return Tensor(dtype, (shapes.DYNAMIC,), Role.ARRAY, symbolic, origins=origins)
        if short == "split" and type(count := known(call.arg(1))) is int and 0 < count <= 32:
            rank = shapes.rank(source.shape)
            shape = shapes.ANY if rank is None else (shapes.UNSURE,) * rank
            piece = Tensor(source.dtype, shape, Role.ARRAY, symbolic, origins=origins)
            return sequence("list", [piece] * count, call.frame)
    if short in ("loadtxt", "genfromtxt") and not origins:
        return Tensor(dtypes.token(call.node), shapes.ANY_STATIC, Role.ARRAY)
    return Unknown(origins=origins) if origins else UNKNOWN


def apply(op: Record, call: Call, name: str) -> Value:
    symbolic, origins = crossing(call, name)
    given = bind_arguments(op, call)
    operands = [without_none(given[key]) for key in op.operands if not is_none(given.get(key))]
    if not origins and any(isinstance(operand, Unknown) for operand in operands):
        if op.name not in ("array", "astype"):
            return unknown_from(*operands)
    dtype = dtypes.under_rule(op.operand_dtype, operand_dtype(op, operands))
    dtype = as_promoted(
        dtype, [x for v in operands for x in parts(v) or [v]], call.node, call.frame
    )
    if op.dtype not in ("operand", "same"):
        dtype = op.dtype
    if not is_none(given.get("dtype")):
        dtype = to_dtype(given["dtype"], numpy=True) or dtypes.token(call.node)
    shape = result_shape(op.shape, [to_tensor(operand).shape for operand in operands], given)
    result = Tensor(
        dtype, shape if symbolic else shapes.as_eager(shape), Role.ARRAY, symbolic, origins=origins
    )
    if op.has("indices") or (op.name == "arange" and len(operands) == 1):
        result.span = Span.INDEX
    elif op.has("keeps_span") and operands:
        result.span = span_in(to_tensor(operands[0]), dtype)
    return result


def operand_dtype(op: Record, operands: list[Value]) -> DType:
    """NumPy's promotion, where a list counts as the array that it converts to."""
    if all(map(python_type, operands)) or op.has("typed_lists"):
        operands = [replace(to_tensor(value, numpy=True), role=Role.ARRAY) for value in operands]
    return numpy_dtype(operands)


def method(array: Tensor, name: str, call: Call) -> Value:
    """An ndarray method, on an array or by mistake on a tensor."""
    args = call.args
    if name in ("reshape", "transpose") and len(args) > 1:
        args = [sequence("tuple", args)]
    whole = Call(call.node, call.frame, [array, *args], call.kwargs)
    if (op := registry.method(name, "array")) and op.shape:
        return apply(op, whole, f".{name}()")
    symbolic, origins = crossing(whole, f".{name}()")
    if name in ("item", "tolist"):
        return as_python(replace(array, symbolic=symbolic, origins=origins), name == "item")
    return Unknown(origins=origins) if origins else UNKNOWN


def as_python(array: Tensor, scalar: bool) -> Value:
    """`array.item()` and `array.tolist()`."""
    python = dtypes.PYTHON_TYPE.get(dtypes.kind(array.dtype), "any")
    rank = 0 if scalar else shapes.rank(array.shape)
    if rank is None:
        return Unknown(origins=array.origins)
    if not array.origins:
        held: Value = Scalar(python)
        for _ in range(rank):
            held = many("list", held)
        return held
    role = Role.BYTES if python == "str" else Role.NUMBER
    dtype = dtypes.TF_DEFAULT.get(python, array.dtype)
    held = Tensor(dtype, (), role, array.symbolic, array.span, origins=array.origins)
    for length in reversed(array.shape[:rank]):
        held = Stack(held, length, array.symbolic, origins=array.origins)
    return held


def math_function(name: str, call: Call) -> Value:
    symbolic, origins = crossing(_with_tensors(call), name)
    python = registry.find(name).dtype
    if name == "math.prod":
        held = parts(call.args[0]) if call.args and isinstance(call.args[0], Seq) else []
        python = "any" if origins or not held else python_type(held[0]) or "any"
    if origins and python != "any":
        return Tensor(dtypes.TF_DEFAULT[python], (), Role.NUMBER, symbolic, origins=origins)
    if origins:
        return Unknown(origins=origins)
    return {"int": INT, "bool": BOOL, "float": FLOAT}.get(python, UNKNOWN)
