"""The result of an op that has no rules of its own, as far as calling it has shown."""

from __future__ import annotations

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype, to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.shape_rules import Arguments, result_shape
from graphsafe.analysis.domain.shapes import Shape
from graphsafe.analysis.domain.values import (
    FROM_GRAPH,
    INT,
    TENSORS,
    Instance,
    Role,
    Scalar,
    Seq,
    Span,
    Tensor,
    Value,
    as_tensor,
    constant,
    is_none,
    is_real,
    many,
    origins_of,
    parts,
    sequence,
)
from graphsafe.analysis.models import targets
from graphsafe.knowledge import observed
from graphsafe.knowledge.observed import Observed

_COMPOSITES = {"sparse": "tf.SparseTensor", "ragged": "tf.RaggedTensor"}
_KINDS: dict[str, dtypes.Kind] = {"float": "f", "int": "i", "any": "?"}
_REDUCTION_OPTIONS = frozenset({"axis", "keepdims"})


def result(name: str, call: Call, symbolic: bool) -> Value | None:
    """None where the calls that were tried do not tell."""
    op = observed.find(name)
    if op is None or call.partly_known:
        return None
    if op.form in ("bool", "int", "float", "str") or name == "keras.ops.shape":
        return None if origins_of(*call.values()) else _python_value(name, op, call)
    if not op.gives_tensors:
        return None
    given = {key: value for key, value in call.bind(op.positional).items() if not is_none(value)}
    spread = call.args[len(op.positional) :]
    held = [given[key] for key in op.operands if key in given] + spread
    held = [item for value in held for item in parts(value) or [value]]
    if "mirrors" in op.traits and not (held and all(map(is_real, held))):
        return None
    is_unsettled = not given.keys() <= set(op.parameters) - set(op.unsettled)
    is_dispatched = "composite" not in op.traits and any(map(_is_composite, held))
    if is_unsettled or is_dispatched or op.form == "tensors":
        return TENSORS if symbolic else None
    if op.form in _COMPOSITES:
        return Instance(None, _COMPOSITES[op.form], call.frame, call.node)
    if op.form == "variable":
        dtype = _dtype(op, 0, given, held, call)
        site = call.node if op.effect == "eager" else None
        return Tensor(dtype, shapes.ANY_STATIC, Role.VARIABLE, site=site)
    shape = _shape(op, given)
    made: list[Value] = [
        Tensor(
            _dtype(op, index, given, held, call),
            shape if symbolic else shapes.as_eager(shape),
            symbolic=symbolic,
            is_fed=symbolic and bool(op.shape) and _is_fed(name, held),
        )
        for index in range(max(len(op.dtypes), 1))
    ]
    if op.form == "tuple":
        return Seq("tuple", made, fields=op.fields)
    if op.form == "tensor":
        return made[0]
    return many("list" if op.form == "list" else "tuple", made[0], call.frame)


def _is_composite(value: Value) -> bool:
    return isinstance(value, Instance) and value.external.endswith(("SparseTensor", "RaggedTensor"))


def _is_fed(name: str, held: list[Value]) -> bool:
    reads_values = not name.endswith(("_like", "size", "ndim"))
    return reads_values and any(to_tensor(value).is_fed for value in held)


def _shape(op: Observed, given: Arguments) -> Shape:
    options = given.keys() - {*op.operands, "name", "dtype"}
    is_plain = not options or (op.shape == "reduce" and options <= _REDUCTION_OPTIONS)
    if not (op.shape and is_plain and given.keys() >= set(op.operands)):
        return shapes.ANY
    return result_shape(op.shape, [to_tensor(given[key]).shape for key in op.operands], given)


def _dtype(op: Observed, index: int, given: Arguments, held: list[Value], call: Call) -> DType:
    own = dtypes.token(call.node, part=index)
    parameter, _, rule = op.dtypes[index].rpartition(":") if op.dtypes else ("", "", "any")
    if parameter in given:
        return to_dtype(given[parameter]) or own
    if not given.keys().isdisjoint(op.retyping):
        return own
    if rule in dtypes.NAMES:
        return rule
    if rule in _KINDS:
        return own._replace(kind=_KINDS[rule])
    if rule == "floatx":
        return targets.floatx(call.frame.world)
    # The rules were seen to hold for tensors of one dtype. Each library promotes in its own way.
    found = [value.dtype for value in held if isinstance(value, Tensor) and is_real(value)]
    if not found or len(found) < len(held) or not all(dtypes.same(found[0], d) for d in found):
        return own
    dtype = dtypes.of_op(rule, found[0], (call.node, index))
    return dtype if dtype == found[0] else own._replace(kind=dtypes.kind(dtype))


def _python_value(name: str, op: Observed, call: Call) -> Value | None:
    tensor = as_tensor(call.arg(0, "x") or FROM_GRAPH, call.frame.mode.traced)
    rank = shapes.rank(tensor.shape) if isinstance(tensor, Tensor) else None
    if name.endswith(".ndim") and rank is not None:
        return constant(rank)
    if name != "keras.ops.shape":
        return Scalar(op.form)
    # A functional model's tensors give None where a graph's give a tensor.
    if not isinstance(tensor, Tensor) or rank is None or not call.frame.mode.traced:
        return None
    return sequence("tuple", [_size(length) for length in tensor.shape])


def _size(length: int) -> Value:
    """An item of `keras.ops.shape`, which is a Python number wherever that is static."""
    if shapes.is_dynamic(length):
        return Tensor("int32", (), symbolic=True, span=Span.INDEX, sizes=(length,))
    return constant(length) if length >= 0 else INT if shapes.is_fixed(length) else FROM_GRAPH
