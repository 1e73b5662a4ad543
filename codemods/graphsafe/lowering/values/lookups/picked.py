"""The values that a tensor picks from, and the dtype that holds them."""

from __future__ import annotations

import ast
import struct

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.values import (
    Either,
    Scalar,
    Seq,
    Span,
    Stack,
    Tensor,
    Value,
    is_graph_valued,
    known,
    parts,
)
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import spell
from graphsafe.lowering.core.writer import Writer

_FLOAT32_MAX = 3.4e38


def value_dtype(w: Writer, node: ast.AST, values: list[Value], may_be_empty: bool = False) -> str:
    """The dtype argument for the container's values; empty where TensorFlow's guess is right."""
    result = w.value(node)
    if not isinstance(result, Tensor | Stack):
        raise w.refusal(
            Cause.PYTHON_OBJECT,
            f"{w.quoted(node)} picks a Python object, which a graph cannot hold",
        )
    leaves = [leaf for value in values for leaf in parts(value) or [value]]
    if any(to_tensor(leaf).span is Span.WIDE for leaf in leaves if isinstance(leaf, Scalar)):
        w.need_int64()
    numbers = [known(leaf, None) for leaf in leaves]
    if any(type(number) is int and not -(2**63) <= number < 2**63 for number in numbers):
        raise w.refusal(Cause.TOO_NARROW, f"a value of {w.quoted(node)} does not fit in int64")
    is_float = dtypes.kind(w.dtype(result)) == "f" and all(isinstance(v, Scalar) for v in leaves)
    sizes = [abs(number) for number in numbers if type(number) is float]
    is_out_of_range = any(0 < size < 1e-37 or 1e38 < size < float("inf") for size in sizes)
    is_rounded = is_float and not all(map(_fits_float32, numbers))
    if is_rounded and (is_out_of_range or not _ends_as_float32(w, node)):
        w.need_float64()
    if (
        len({len(parts(value)) for value in values if isinstance(value, Seq)}) > 1
        or len({to_tensor(v).shape for v in values if shapes.is_known(to_tensor(v).shape)}) > 1
    ):
        raise w.refusal(
            Cause.SHAPES_DIFFER, f"the values that {w.quoted(node)} picks from differ in shape"
        )
    types = {python_type(leaf) for leaf in leaves}
    if any(isinstance(leaf, Scalar) and leaf.type == "any" for leaf in leaves):
        w.doubt(
            Cause.DTYPE_UNSEEN, f"the values that {w.quoted(node)} picks from may differ in type"
        )
    elif len(types - {""}) > 1 and types - {""} != {"int", "float"}:
        raise w.refusal(
            Cause.DTYPES_DIFFER, f"the values that {w.quoted(node)} picks from differ in type"
        )
    dtype = w.dtype(result)
    is_needed = dtype in ("int64", "float64") or (may_be_empty and dtype != "int32")
    return spell(w, dtype) if is_needed and dtypes.is_known(dtype) and "" not in types else ""


def _fits_float32(number: float | None) -> bool:
    if number is None or (abs(number) > _FLOAT32_MAX and abs(number) != float("inf")):
        return False
    return number != number or bool(struct.unpack("f", struct.pack("f", number))[0] == number)


def _ends_as_float32(w: Writer, node: ast.AST, depth: int = 4) -> bool:
    """Does each use round the number to float32 at once, as the eager code does?"""

    def rounds(user: ast.AST) -> bool:
        if isinstance(user, ast.Tuple | ast.Dict | ast.IfExp):
            return _ends_as_float32(w, user, depth - 1)
        if isinstance(user, ast.Return | ast.Lambda):
            helpers = [f for f in w.frames(node) if f not in w.analysis.traces_entering]
            return all(
                caller.module is w.module and _ends_as_float32(w, site, depth - 1)
                for frame in helpers
                for caller, site in w.analysis.callers[frame]
            )
        sides = [side for side in ast.iter_child_nodes(user) if w.is_real(side)]
        is_operator = isinstance(user, ast.BinOp | ast.Compare | ast.AugAssign)
        return is_operator and any(w.dtype_of(side) == "float32" for side in sides)

    is_test = isinstance(parent := w.parent(node), ast.IfExp) and parent.test is node
    return depth > 0 and not is_test and all(map(rounds, w.consumers(node)))


def has_tensors(values: list[Value]) -> bool:
    return any(isinstance(v, Tensor) and (is_graph_valued(v) or v.shape) for v in values)


def picks_callable(w: Writer, node: ast.AST) -> bool:
    """The lookup then gives a position, which only a call can use."""
    picks = w.holds(node, Either) and w.lifted(node)
    if picks and not all(isinstance(user, ast.Call) for user in w.consumers(node)):
        raise w.refusal(Cause.PYTHON_OBJECT, f"a tensor cannot hold what {w.quoted(node)} gives")
    return picks
