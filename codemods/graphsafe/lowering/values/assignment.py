"""Stores into part of a tensor, a NumPy buffer or a variable."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import Dict, Role, Scalar, Tensor, Unknown, is_real, known
from graphsafe.fitness.checks import aliases
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, cast, sure_tensor
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import arithmetic, indexing, numpy_calls


def store(w: Writer, statement: ast.Assign | ast.AugAssign, target: ast.Subscript) -> str:
    """`x[index] = value` and `x[index] += value`."""
    base, held = target.value, indexing.parts_of(target.slice)
    while isinstance(base, ast.Subscript) and w.holds(base.value, Tensor):
        earlier = indexing.parts_of(base.slice)
        if any(isinstance(part, ast.Slice) or w.rank(part) != 0 for part in earlier):
            raise w.refuse_use(target)
        base, held = base.value, earlier + held
    owner = w.value(base)
    if not isinstance(owner, Tensor):
        raise w.refusal(
            Cause.PYTHON_OBJECT,
            f"{w.quoted(base)} is a Python container, which a graph cannot change",
        )
    is_variable = owner.role is Role.VARIABLE
    if not is_variable:
        check_owned(w, statement, base, owner)
    if w.under_xla(statement):
        w.doubt(Cause.XLA_DIFFERS, "XLA ignores an index that is out of range, where Python fails")
    array = w.code(base)
    value = _new_value(w, statement, target, base, owner)
    arrays = [part for part in held if indexing.is_array_index(w, part)]
    if is_variable and not arrays:
        index = ", ".join(indexing.basic_index(w, part) for part in held)
        if w.rank(statement.value) != _rank_of_part(w, owner, held):
            value = w.fill(
                "tf.broadcast_to($value, tf.shape($x[$index]))", value=value, x=array, index=index
            )
        return w.fill("$x[$index].assign($value)", x=array, index=index, value=value)
    updated = _updated(w, statement, target, array, owner, held, value)
    if is_variable:
        return w.fill("$x.assign($value)", x=array, value=updated)
    return f"{w.text(base)} = {updated}"


def _rank_of_part(w: Writer, owner: Tensor, held: list[ast.expr]) -> int | None:
    if (
        any(known(w.value(part), 0) in (..., None) for part in held)
        or shapes.rank(owner.shape) is None
    ):
        return -1
    return len(owner.shape) - sum(not isinstance(part, ast.Slice) for part in held)


def check_owned(w: Writer, statement: ast.stmt, base: ast.expr, owner: Tensor) -> None:
    """A new tensor takes the old one's name, so no other name may lead to the old one."""
    if not is_real(owner):
        return w.heed(aliases.check_in_place(w, statement, base))
    # The store always raised. Its one meaning needs a name that is read afterwards.
    if isinstance(base, ast.Subscript) and w.holds(base.value, Dict):
        return None  # the dict's entry takes the new tensor
    if not isinstance(base, ast.Name):
        return w.heed(aliases.check_in_place(w, statement, base))
    flow, name = w.flow(statement), base.id
    is_bound_here = any(s.lineno <= statement.lineno and s is not base for s in flow.stores(name))
    is_read_later = any(use.lineno > (statement.end_lineno or 0) for use in flow.loads(name))
    if not (is_bound_here or (name in flow.parameters and is_read_later)):
        raise w.refusal(
            Cause.SHARED_MEMORY, f"`{name}` belongs to the caller, who would not see the new tensor"
        )
    return None


def _new_value(
    w: Writer,
    statement: ast.Assign | ast.AugAssign,
    target: ast.Subscript,
    base: ast.expr,
    owner: Tensor,
) -> str:
    dtype, node = w.dtype(owner), statement.value
    peer = base if is_real(owner) else None
    if not is_real(owner) and w.is_real(node):
        w.plan.overrides[node] = numpy_calls.detached(w, node, statement)
    if isinstance(statement, ast.Assign):
        if w.dtype_of(node) == dtype and w.is_tensor(node):
            return w.code(node)
        truncates = dtypes.kind(dtype) in "bi" and w.kind(node) == "f"
        if truncates:
            return cast(w, w.code(node), "float32", dtype, peer)
        return as_dtype(w, node, dtype, peer, strong=True)
    symbol = arithmetic.SYMBOLS.get(type(statement.op))
    if symbol is None or (dtypes.kind(dtype) in "bi" and (symbol == "/" or w.kind(node) == "f")):
        raise w.refuse_use(statement)
    if isinstance(target.slice, ast.Call):
        w.plan.overrides[target.slice] = w.reusable(w.code(target.slice), "index")
    old = indexing.array_subscript(w, target, sure_tensor(w, target.value))
    operand = w.code(node) if w.dtype_of(node) == dtype else as_dtype(w, node, dtype, peer)
    return w.fill(f"$old {symbol} $operand", old=old, operand=operand)


def _updated(
    w: Writer,
    statement: ast.Assign | ast.AugAssign,
    target: ast.Subscript,
    array: str,
    owner: Tensor,
    held: list[ast.expr],
    value: str,
) -> str:
    """Code for a copy of `array` with the new values in place."""
    arrays = [part for part in held if indexing.is_array_index(w, part)]
    is_plain = isinstance(statement, ast.Assign)
    if len(held) == 1 and arrays and indexing.is_mask(w, held[0]):
        mask, rank = w.code(held[0]), w.rank(held[0])
        is_scalar, covers = w.rank(statement.value) == 0, rank == w.rank(target.value)
        if is_plain and is_scalar and (covers or rank is None):
            return w.call("tf.where", mask, value, array)
        if isinstance(statement, ast.AugAssign) and is_scalar and covers:
            operand = as_dtype(w, statement.value, w.dtype(owner))
            symbol = arithmetic.SYMBOLS[type(statement.op)]
            return w.fill(f"tf.where($mask, $x {symbol} $y, $x)", mask=mask, x=array, y=operand)
    if all(_is_place(w, part) for part in held):
        is_item = not arrays and w.rank(statement.value) == _rank_of_part(w, owner, held) == 0
        if is_item and is_plain and len(held) == 1 and _is_int32_index(w, held[0]):
            return w.fill(
                "tf.tensor_scatter_nd_update($x, [[$i]], [$y])", x=array, i=w.code(held[0]), y=value
            )
        if is_plain and _adapts(w, statement.value, w.dtype(owner)):
            value = w.code(statement.value)
        return w.call(w.names.helper("_set"), array, indexing.listed(w, held), value)
    helper = w.names.helper("_with_items")
    name = "whole" if w.mentions(held, ["t"]) else "t"
    if not arrays:
        index = ", ".join(indexing.basic_index(w, part) for part in held)
        picker = w.fill(f"lambda {name}: {name}[$index]", index=index)
    else:
        if len(held) != len(indexing.parts_of(target.slice)):
            raise w.refuse_use(target)
        with w.inside_lambda():
            picker = w.fill(f"lambda {name}: $x", x=indexing.array_subscript(w, target, name))
    return w.call(helper, array, picker, value)


def _is_place(w: Writer, part: ast.expr) -> bool:
    """A number or an array of them, and no slice, mask, new axis or tuple of indices."""
    value = w.value(part)
    if isinstance(part, ast.Slice | ast.Starred) or known(value, 0) in (..., None):
        return False
    if isinstance(value, Unknown) or getattr(value, "kind", "") == "tuple":
        return False
    return w.kind(part) == "i" or (w.kind(part) == "?" and w.rank(part) == 0)


def _is_int32_index(w: Writer, part: ast.expr) -> bool:
    return indexing.is_from_front(w, part) and w.dtype_of(part) == "int32"


def _adapts(w: Writer, node: ast.expr, dtype: DType) -> bool:
    """Does tf.convert_to_tensor make of this Python number what a store into that dtype does?"""
    kinds = dtypes.kind(dtype) + w.kind(node)
    return w.holds(node, Scalar) and kinds in ("ii", "ff", "fi", "bb", "ss")
