"""Arithmetic, comparisons and truth tests."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, TypeGuard

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype, to_shape, to_size, to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import element_of, join, join_all, without_none
from graphsafe.analysis.domain.shape_rules import result_shape
from graphsafe.analysis.domain.values import (
    BOOL,
    FALSE,
    MISSING,
    STRING_ROLES,
    TRUE,
    UNKNOWN,
    Class,
    DTypeValue,
    Either,
    External,
    Function,
    Instance,
    Member,
    Partial,
    Role,
    Rows,
    Scalar,
    Seq,
    Span,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    Wrapped,
    as_tensor,
    constant,
    has_role,
    is_graph_valued,
    is_none,
    is_real,
    is_symbolic,
    known,
    many,
    may_stay_python,
    origins_of,
    parts,
    sequence,
    unknown_from,
)

_FOLD: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt,
    ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


def binary(op: ast.AST, left: Value, right: Value, node: ast.AST, frame: Frame) -> Value:
    """Apply an arithmetic or ordering operator."""
    if isinstance(left, Scalar) and isinstance(right, Scalar):
        return _scalars(op, left, right)
    left, right = without_none(left), without_none(right)
    if isinstance(op, (ast.Add, ast.Mult)) and (joined := _sequences(op, left, right, frame)):
        return joined
    left, right = frame.use_size(left, node), frame.use_size(right, node)
    could_be_lists = isinstance(op, ast.Add) and type(left) is type(right) is Unknown
    if not could_be_lists:
        left, right = as_tensor(left, frame.mode.traced), as_tensor(right, frame.mode.traced)
    if not (isinstance(left, Tensor) or isinstance(right, Tensor)):
        return left if could_be_lists and left is right else unknown_from(left, right)
    result = combine(op, left, right)
    if isinstance(result, Tensor):
        if is_real(result):
            result.symbolic = result.symbolic or frame.mode.traced
            frame.world.uses.as_data.update(left.origins, right.origins)
            # Helpers that give a static value where they can, and else a tensor, stay that way.
            tensors = [side for side in (left, right) if is_graph_valued(side)]
            result.sometimes_python = all(
                getattr(side, "sometimes_python", False) for side in tensors
            )
        elif result.role is Role.ARRAY:
            result.dtype = as_promoted(result.dtype, [left, right], node, frame)
        if _mixes_dtypes(left, right, frame):
            frame.report(Hazard.MIXED_NUMBER, node, left, right)
            if not is_real(result):
                result.origins = frozenset((node,))
    return result


def _scalars(op: ast.AST, left: Scalar, right: Scalar) -> Value:
    if left.value is not MISSING and right.value is not MISSING and type(op) in _FOLD:
        numbers = all(isinstance(side.value, (int, float)) for side in (left, right))
        is_cheap = numbers and (
            not isinstance(op, ast.Pow) or (abs(left.value) < 2**64 and abs(right.value) <= 256)
        )
        if is_cheap or isinstance(op, (ast.cmpop, ast.Add)):
            try:
                return constant(_FOLD[type(op)](left.value, right.value))
            except (ArithmeticError, TypeError):
                return UNKNOWN
    if isinstance(op, ast.cmpop):
        return BOOL
    types = {left.type, right.type}
    if types <= {"int", "float", "bool"}:
        return Scalar("float" if "float" in types or isinstance(op, ast.Div) else "int")
    return Scalar(next((name for name in ("str", "bytes") if name in types), "any"))


def _sequences(op: ast.AST, left: Value, right: Value, frame: Frame) -> Value | None:
    listy = Seq | Stack | StaticShape
    if not (isinstance(left, listy) or isinstance(right, listy)):
        return None
    origins = origins_of(left, right)
    if isinstance(left, Stack) or isinstance(right, Stack):
        if is_real(left) or is_real(right):
            return None
        lists = [side for side in (left, right) if isinstance(side, (Seq, Stack))]
        items = [side.item if isinstance(side, Stack) else element_of(side) for side in lists]
        symbolic = is_symbolic(left) or is_symbolic(right)
        return Stack(join_all(items), shapes.UNSURE, symbolic, origins=origins)
    listed, other = (left, right) if isinstance(left, listy) else (right, left)
    if has_role(other, Role.TENSOR, Role.VARIABLE, Role.ARRAY):
        if not (isinstance(op, ast.Mult) and other.role is Role.ARRAY and other.shape == ()):
            return None
    if isinstance(op, ast.Add) and StaticShape in (type(left), type(right)) and not origins:
        first, second = to_shape(left), to_shape(right)
        is_ranked = None not in (shapes.rank(first), shapes.rank(second))
        if is_ranked and any(map(shapes.is_dynamic, first + second)):
            return StaticShape(first + second, is_list=True)
    if not isinstance(listed, Seq):
        return unknown_from(left, right)
    if isinstance(op, ast.Mult):
        count = known(other, None)
        match listed.kind, listed.items:
            case "list", [Scalar() as filler] if isinstance(other, Tensor):
                if other.origins and other.symbolic:
                    return Stack(filler, shapes.DYNAMIC, True, origins=origins)
        if listed.items is not None and type(count) is int and 0 <= count * len(listed.items) <= 32:
            return sequence(listed.kind, listed.items * count, frame)
        return Seq(listed.kind, None, element_of(listed), home=frame, origins=origins)
    if not (isinstance(left, Seq) and isinstance(right, Seq)):
        return many(listed.kind, unknown_from(other, *parts(listed)[:4]), frame)
    if left.items is not None and right.items is not None and len(left.items + right.items) <= 64:
        return sequence(left.kind, left.items + right.items, frame)
    return many(left.kind, join_all(element_of(s) for s in (left, right) if parts(s)), frame)


def python_type(value: Value) -> str:
    """The type of a Python scalar, which takes the dtype of what it meets. Empty for others."""
    if isinstance(value, Scalar):
        return value.type
    if has_role(value, Role.NUMBER, Role.DIM):
        return dtypes.PYTHON_TYPE.get(dtypes.kind(value.dtype), "any")
    return ""


def numpy_dtype(operands: list[Value]) -> DType:
    """NumPy's result type. An operand that is not known is taken for a Python number."""
    typed = [each for each in operands if not (python_type(each) or isinstance(each, Unknown))]
    arrays = [to_tensor(value, numpy=True).dtype for value in typed or operands]
    dtype = reduce(dtypes.promote, arrays) if arrays else dtypes.UNKNOWN
    for value in operands:
        dtype = dtypes.with_python(dtype, python_type(value))
    return dtype


def as_promoted(dtype: DType, operands: list[Value], node: ast.AST, frame: Frame) -> DType:
    """A fix says where it guesses at NumPy's promotion. Code that stays as it is gets no guess."""
    if frame.mode.traced or frame.mode.escaped or dtype in ("float64", "bool"):
        return dtype
    held = {to_tensor(each, numpy=True).dtype for each in operands if not python_type(each)}
    has_any = any(python_type(each) == "any" for each in operands)
    if not has_any and (len(held - {"bool"}) < 2 or all(map(dtypes.is_known, held))):
        return dtype
    return dtypes.token(node, "f" if dtypes.kind(dtype) == "f" else "?")


def combine(op: ast.AST, left: Value, right: Value) -> Value:
    """The result where at least one side is tensor-like."""
    sides = [side for side in (left, right) if isinstance(side, Tensor)]
    symbolic, origins = any(side.symbolic for side in sides), origins_of(left, right)
    is_fed = any(side.is_fed for side in sides)
    compares, divides = isinstance(op, ast.cmpop), isinstance(op, ast.Div)
    operands = [to_tensor(side).shape for side in (left, right)]
    if isinstance(op, ast.MatMult):
        shape = result_shape("matmul", operands, {})
    else:
        shape = shapes.broadcast(*operands)
    if real := [side.dtype for side in sides if is_real(side)]:
        dtype = max(real, key=lambda name: (dtypes.is_known(name), dtypes.has_identity(name)))
        dtype = "bool" if compares else dtypes.tf_quotient(dtype) if divides else dtype
        span, sizes = _span(op, left, right), _sizes(op, left, right)
        return Tensor(dtype, shape, Role.TENSOR, symbolic, span, sizes, is_fed=is_fed)
    if any(side.role is Role.ARRAY for side in sides):
        dtype = numpy_dtype([left, right])
        dtype = "bool" if compares else dtypes.under_rule("mean", dtype) if divides else dtype
        if not origins and any(isinstance(side, Unknown) for side in (left, right)):
            return unknown_from(left, right)
        return Tensor(
            dtype,
            shape,
            Role.ARRAY,
            symbolic,
            _span(op, left, right),
            is_fed=is_fed,
            origins=origins,
        )
    if compares:
        return Tensor("bool", (), Role.NUMBER, symbolic, origins=origins)
    if sides[0].role in STRING_ROLES:
        return Tensor("string", (), sides[0].role, symbolic, origins=origins)
    types = {python_type(left), python_type(right)}
    if types & {"", "any", "str"} and "float" not in types and not divides:
        return unknown_from(left, right)
    dtype = "float32" if "float" in types or divides else "int32"
    if types == {"bool"} and isinstance(op, (ast.BitAnd, ast.BitOr, ast.BitXor)):
        dtype = "bool"
    elif not origins and divides and "float" not in types:
        dtype = "float64"  # what int32 tensors divide to
    sizes = _sizes(op, left, right)
    return Tensor(dtype, (), Role.NUMBER, symbolic, _span(op, left, right), sizes, origins=origins)


def _span(op: ast.AST, left: Value, right: Value) -> Span:
    spans = {to_tensor(side).span for side in (left, right)}
    if isinstance(op, ast.Mod) and to_tensor(right).span is Span.INDEX:
        return Span.INDEX
    if Span.WIDE in spans:
        return Span.WIDE
    keeps = isinstance(op, (ast.Add, ast.FloorDiv, ast.Mult))
    return Span.INDEX if keeps and spans == {Span.INDEX} else Span.ANY


def _sizes(op: ast.AST, left: Value, right: Value) -> shapes.Shape | None:
    sized = [
        isinstance(s, Scalar) or (isinstance(s, Tensor) and s.sizes and s.shape == ())
        for s in (left, right)
    ]
    if not all(sized) or isinstance(op, ast.cmpop):
        return None
    return (shapes.derived(*(to_size(s) for s in (left, right) if isinstance(s, Tensor))),)


def _mixes_dtypes(left: Value, right: Value, frame: Frame) -> bool:
    """Does a number that AutoGraph made a tensor meet a dtype that it no longer adapts to?"""
    for number, other in ((left, right), (right, left)):
        if not (has_role(number, Role.NUMBER) and number.symbolic):
            continue
        if not _is_converted(number, frame) or other.origins or number.sometimes_python:
            continue
        if isinstance(other, Scalar) and other.type == "float":
            return number.dtype == "int32"
        if isinstance(other, Tensor) and is_graph_valued(other) and not other.sometimes_python:
            both = (number.dtype, other.dtype)
            return all(map(dtypes.is_known, both)) and number.dtype != other.dtype
    return False


def _is_converted(number: Tensor, frame: Frame) -> bool:
    """Is it a tensor as the code stands? AutoGraph's int() is, though a fix could widen it."""
    if not number.origins:
        return True
    narrowed = frame.world.uses.narrowed
    return not frame.world.what_if and number.origins <= narrowed


def compare(op: ast.cmpop, left: Value, right: Value, node: ast.AST, frame: Frame) -> Value:
    """Apply a comparison other than `in`."""
    if isinstance(op, (ast.Is, ast.IsNot)):
        if _is_made_flag(left) and isinstance(known(right), bool) and frame.mode.traced:
            if not left.origins:
                frame.report(Hazard.IDENTITY, node, left)
            origins = left.origins or frozenset((node,))
            return Tensor("bool", (), Role.NUMBER, left.symbolic, origins=origins)
        same = _identical(left, right)
        if frame.mode.traced and type(left) is External and left.name == "tf" and is_none(right):
            same = False  # an optional import has succeeded, if there is a graph
        return BOOL if same is None else TRUE if same == isinstance(op, ast.Is) else FALSE
    if isinstance(op, (ast.Eq, ast.NotEq)):
        if is_none(left) or is_none(right):
            identity = ast.Is() if isinstance(op, ast.Eq) else ast.IsNot()
            return compare(identity, left, right, node, frame)
        if isinstance(left, DTypeValue) or isinstance(right, DTypeValue):
            names = [to_dtype(side) or dtypes.UNKNOWN for side in (left, right)]
            if not all(map(dtypes.is_known, names)):
                return BOOL
            return constant((names[0] == names[1]) == isinstance(op, ast.Eq))
        roles = [side.role if isinstance(side, Tensor) else None for side in (left, right)]
        if Role.DIM in roles and not (isinstance(left, Scalar) or isinstance(right, Scalar)):
            return BOOL  # usually a check that two shapes agree, which None passes
        if not (any(roles) or (isinstance(left, Scalar) and isinstance(right, Scalar))):
            # Anything can be tested for equality, so this is no evidence.
            return unknown_from(left, right)
    return binary(op, left, right, node, frame)


def _is_made_flag(value: Value) -> TypeGuard[Tensor]:
    """Is it a Python bool eagerly, and a tensor in a graph?"""
    return has_role(value, Role.NUMBER) and value.dtype == "bool" and is_graph_valued(value)


def _identical(left: Value, right: Value) -> bool | None:
    if is_none(left):
        left, right = right, left
    if isinstance(left, (Unknown, Either, External)):
        return None
    if is_none(right):
        if isinstance(left, Scalar) and left.type == "any":
            return None
        return is_none(left) or (has_role(left, Role.DIM))
    if isinstance(known(right), bool) and isinstance(left, Scalar) and left.value is not MISSING:
        return left.value is known(right)
    if isinstance(left, Member) and isinstance(right, Member):
        return left is right or (None if left.value == right.value else False)
    return None


def unary(op: ast.unaryop, operand: Value, node: ast.AST, frame: Frame) -> Value:
    if isinstance(operand, Scalar):
        if isinstance(op, ast.USub) and isinstance(operand.value, (int, float)):
            return constant(-operand.value)
        return Scalar(operand.type)
    operand = as_tensor(frame.use_size(operand, node), frame.mode.traced)
    if isinstance(operand, Tensor):
        return replace(operand, span=Span.ANY, sizes=None)
    return unknown_from(operand)


def truth(value: Value) -> bool | None:
    """How a Python condition on the value comes out, where that is known."""
    if type(value) is Unknown:
        return None
    if type(value) is Member and value.is_plain:
        return True
    if isinstance(value, Scalar):
        return None if value.value is MISSING else bool(value.value)
    if isinstance(value, Seq) and value.kind == "tuple" and value.items is not None:
        return bool(value.items)
    if has_role(value, Role.DIM):
        return False
    if isinstance(value, Instance) and value.cls is None:
        return None
    return True if isinstance(value, (Function, Class, Partial, Wrapped)) else None


def is_tensor_test(value: Value, frame: Frame) -> bool:
    """Would a condition on the value be decided at run time, in a graph?"""
    if type(value) not in (Tensor, Stack, Rows):
        return False
    if has_role(value, Role.DIM) or may_stay_python(value):
        return False
    if has_role(value, Role.VARIABLE):
        return frame.mode.traced
    return is_symbolic(value) or (is_graph_valued(value) and bool(value.origins))


def logical(values: list[Value], frame: Frame) -> Value:
    """The result of `and` or `or` over operands that no Python value decides."""
    tensors = [value for value in values if is_tensor_test(value, frame)]
    if not tensors:
        return reduce(lambda result, value: join(without_none(result), value), values)
    origins = origins_of(*values)
    if not any(is_tensor_test(value, frame) for value in values[:-1]):
        # `python and tensor` is one or the other, and no logical op.
        last = values[-1]
        if isinstance(last, Tensor) and last.dtype != "bool":
            either = join_all(map(without_none, values))
            return replace(either, origins=origins) if isinstance(either, Tensor) else either
    role = Role.TENSOR if all(map(is_real, tensors)) else Role.NUMBER
    return Tensor("bool", (), role, any(map(is_symbolic, tensors)), origins=origins)
