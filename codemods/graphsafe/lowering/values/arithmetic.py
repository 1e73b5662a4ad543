"""Operators on lifted values, with the casts that keep Python's and NumPy's meaning."""

from __future__ import annotations

import ast
import math
import struct

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    STRING_ROLES,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Value,
    has_role,
    is_real,
    known,
    text_kind,
)
from graphsafe.analysis.program.flow import contains
from graphsafe.analysis.python.operators import numpy_dtype, python_type
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge.tensorflow import MISSING_KERNELS
from graphsafe.lowering.core.casts import as_dtype, cast
from graphsafe.lowering.core.writer import Writer

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
_TOO_WIDE = 64  # bits, besides the sign


def operands(
    w: Writer, op: ast.AST, left: ast.AST, right: ast.AST, node: ast.AST
) -> tuple[str, str, DType]:
    """Code for both sides, and the dtype that the operator then gives."""
    values = [without_none(w.value(side)) for side in (left, right)]
    if type(op) not in SYMBOLS or any(_is_opaque(w, value) for value in values):
        raise w.refuse_use(node)
    if any(_is_text(value) for value in values):
        return _texts(w, op, left, right, node)
    if any(
        isinstance(value, Stack) or (isinstance(value, Seq) and not _meets_array(values))
        for value in values
    ):
        raise w.refuse_use(node)
    peer = next((side for side in (left, right) if is_real(without_none(w.value(side)))), None)
    if peer is not None:
        dtype = w.dtype_of(peer)
        other = right if peer is left else left
        if python_type(w.value(other)) == "float" and dtypes.kind(dtype) == "i":
            raise w.refusal(
                Cause.DTYPES_DIFFER,
                f"{w.quoted(node)} mixes a float with an integer tensor, which fails eagerly too",
            )
        converted = w.code(other) if w.is_real(other) else as_dtype(w, other, dtype, peer)
        codes = (w.code(left), converted) if peer is left else (converted, w.code(right))
        return *codes, dtypes.tf_quotient(dtype) if isinstance(op, ast.Div) else dtype
    if _meets_array(values):
        dtype = _array_dtype(w, op, values, node)
        check_kernel(w, node, type(op).__name__, dtype)
    else:
        dtype = _number_dtype(w, op, left, right, node)
    if isinstance(op, ast.FloorDiv) and dtypes.kind(dtype) == "f":
        check_float_floor(w, node, w.constant(right))
    tensor = left if w.is_tensor(left) else right
    like = tensor if dtypes.same(w.dtype_of(tensor), dtype) or w.dtype_of(tensor) == dtype else None
    left_code, right_code = (
        w.code(side) if side is like else as_dtype(w, side, dtype, like) for side in (left, right)
    )
    return left_code, right_code, dtypes.tf_quotient(dtype) if isinstance(op, ast.Div) else dtype


def check_float_floor(w: Writer, node: ast.AST, divisor: object) -> None:
    """Python and NumPy floor the exact quotient, and TensorFlow the rounded one."""
    if not (isinstance(divisor, int | float) and abs(math.frexp(divisor)[0]) == 0.5):
        w.doubt(Cause.ROUNDING, f"{w.quoted(node)} may be one more in TensorFlow, as 1.0 // 0.1 is")


def check_kernel(w: Writer, node: ast.AST, op: str, dtype: DType) -> None:
    if dtype in MISSING_KERNELS.get(op, ()):
        raise w.refusal(
            Cause.NO_GRAPH_FORM, f"TensorFlow cannot compute {w.quoted(node)} in {dtype}"
        )


def _is_opaque(w: Writer, value: Value) -> bool:
    return w.holds_lifted(value) and not isinstance(value, Tensor | Stack | Seq)


def _is_text(value: Value) -> bool:
    return python_type(value) in ("str", "bytes") or (has_role(value, *STRING_ROLES))


def _meets_array(values: list[Value]) -> bool:
    return any(has_role(value, Role.ARRAY, Role.TENSOR, Role.VARIABLE) for value in values)


def _texts(
    w: Writer, op: ast.AST, left: ast.AST, right: ast.AST, node: ast.AST
) -> tuple[str, str, DType]:
    if not isinstance(op, ast.Add | ast.Eq | ast.NotEq):
        raise w.refuse_use(node)
    kinds = {text_kind(w.value(left)), text_kind(w.value(right))}
    if kinds == {"str", "bytes"} and not isinstance(op, ast.Add):
        raise w.refusal(
            Cause.NEVER_MATCHES,
            f"{w.quoted(node)} compares bytes with str, so eagerly they are never equal",
        )
    if any(w.kind(side) in "bif" for side in (left, right)):
        raise w.refuse_use(node)
    return w.code(left), w.code(right), "string"


def note_unknown_dtypes(w: Writer, values: list[Value], node: ast.AST, needs_float: bool) -> None:
    """NumPy's promotion can be followed only for dtypes that are in sight."""
    typed = [w.dtype(v) for v in values if not python_type(v) and not isinstance(v, Unknown)]
    has_float = typed and dtypes.kind(typed[0]) == "f"
    if any(isinstance(v, Unknown) or (python_type(v) == "any" and not has_float) for v in values):
        w.doubt(Cause.VALUE_UNSEEN, f"the type of an operand of {w.quoted(node)} is not in sight")
    unsure = [dtype for dtype in typed if not dtypes.is_known(dtype)]
    options = (each for dtype in unsure for each in getattr(dtype, "options", ()))
    if needs_float and any(dtypes.kind(each) in "bi" for each in options):
        reason = f"its callers give {w.quoted(node)} several dtypes, which NumPy promotes each its own way"
        raise w.refusal(Cause.CALLERS_DIFFER, reason)
    if (needs_float and any(dtypes.kind(dtype) == "?" for dtype in unsure)) or (
        unsure and len(set(typed)) > 1
    ):
        take_for_float(w, node)


def take_for_float(w: Writer, node: ast.AST) -> None:
    reason = f"the dtype in {w.quoted(node)} is not in sight, and is taken to be a float"
    w.doubt(Cause.DTYPE_UNSEEN, reason)


def _array_dtype(w: Writer, op: ast.AST, values: list[Value], node: ast.AST) -> DType:
    needs_float = isinstance(op, ast.Div) or "float" in map(python_type, values)
    note_unknown_dtypes(w, values, node, needs_float)
    dtype = numpy_dtype(values)
    if isinstance(op, ast.Sub) and python_type(values[0]) == "int" and dtypes.is_opaque(dtype):
        w.doubt(Cause.DTYPE_UNSEEN, f"{w.quoted(node)} is taken to compute with no booleans")
    if isinstance(op, ast.Pow) and w.dtype(values[0]) == "bool":
        raise w.refuse_use(node)
    if isinstance(op, ast.FloorDiv | ast.Mod) and dtypes.kind(dtype) != "f":
        if not (isinstance(values[1], Scalar) and known(values[1], 1)):
            reason = f"{w.quoted(node)} gives 0 for a divisor of 0, where TensorFlow fails"
            w.doubt(Cause.ERROR_DIFFERS, reason, may_fail=True)
    if isinstance(op, ast.Div):
        return dtype if dtype in ("int32", "int64") else dtypes.under_rule("mean", dtype)
    if dtype == "bool":
        keeps = isinstance(
            op,
            ast.Add
            | ast.Mult
            | ast.MatMult
            | ast.BitAnd
            | ast.BitOr
            | ast.BitXor
            | ast.Eq
            | ast.NotEq,
        )
        return dtype if keeps else "int32"
    overflows = any(
        not 0 <= known(value, 0) < 256 for value in values if python_type(value) == "int"
    )
    needs_wider = isinstance(op, ast.Pow) or (overflows and isinstance(op, ast.cmpop))
    return "int32" if dtype == "uint8" and needs_wider else dtype


def _number_dtype(w: Writer, op: ast.AST, left: ast.AST, right: ast.AST, node: ast.AST) -> DType:
    values = [w.value(left), w.value(right)]
    types = {python_type(value) for value in values}
    if types & {"", "any"}:
        return _dtype_beside_unknown(w, op, left, right, node)
    constants = [number for value in values if isinstance(number := known(value), int | float)]
    if types == {"bool"} and isinstance(
        op, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Eq | ast.NotEq
    ):
        return "bool"
    is_float = "float" in types or isinstance(op, ast.Div)
    is_natural = python_type(values[1]) == "int" and w.is_index(right)
    if isinstance(op, ast.Pow) and not (is_natural or (is_float and known(values[0], 0) > 0)):
        w.doubt(
            Cause.ERROR_DIFFERS,
            f"for some numbers {w.quoted(node)} raises in Python, or changes its type",
        )
        is_float |= known(values[1], 0) < 0
    if is_float and isinstance(op, ast.Div | ast.FloorDiv | ast.Mod) and not _is_nonzero(w, right):
        w.doubt(
            Cause.ERROR_DIFFERS,
            f"{w.quoted(node)} raises on a divisor of 0, where TensorFlow gives inf or NaN",
        )
    if is_float:
        # A product in 32 bits is off in its last place. Anything else may lose every digit.
        is_product = isinstance(op, ast.Mult | ast.Div) and all(
            n == 0 or 1e-15 < abs(n) < 1e15 for n in constants
        )
        if not is_product and not (
            isinstance(op, ast.cmpop) and _is_exact(w, left) and _is_exact(w, right)
        ):
            w.need_float64()
        return w.width.float
    if isinstance(op, ast.Mod | ast.FloorDiv | ast.BitAnd) and _bits(w, left) >= _TOO_WIDE:
        w.doubt(
            Cause.ROUNDING, f"{w.quoted(left)} may not fit in 64 bits, where Python has no limit"
        )
    may_grow = isinstance(op, ast.Add | ast.Sub | ast.Mult | ast.Pow)
    is_small = (
        w.is_small(node)
        if isinstance(node, ast.BinOp)
        else isinstance(op, ast.Add | ast.Sub) and w.is_small(right) and w.is_index(node)
    )
    is_drawn = (
        Hazard.RANDOM in w.draft.hazards
        and not isinstance(op, ast.Pow)
        and all(abs(n) < 2**15 for n in constants)
    )
    if may_grow and not (is_small or is_drawn):
        w.need_int64()
    return w.width.int


def _bits(w: Writer, node: ast.AST, seen: frozenset[str] = frozenset(), grown: bool = False) -> int:
    """A bound on the length of a Python int. One that a loop multiplies again has none."""
    if isinstance(number := w.constant(node), int):
        return number.bit_length()
    match node:
        case ast.BinOp(op=ast.Mod() | ast.BitAnd(), right=right):
            return _bits(w, right, seen)
        case ast.BinOp(op=ast.Mult(), left=left, right=right):
            return _bits(w, left, seen, True) + _bits(w, right, seen, True)
        case ast.BinOp(op=ast.Pow(), left=left, right=right):
            return _bits(w, left, seen, True) * int(w.constant(right) or _TOO_WIDE)
        case ast.BinOp(left=left, right=right):
            return max(_bits(w, left, seen, grown), _bits(w, right, seen, grown))
        case ast.Name(id=name) if name in seen:
            return _TOO_WIDE * grown
        case ast.Name(id=name) if values := _assigned(w, node):
            return max(_bits(w, value, seen | {name}, grown) for value in values)
        case ast.Call(args=[inner]) if w.callee(node) == "builtins.int":
            return _bits(w, inner, seen, grown)
        case ast.Call(func=ast.Attribute(value=inner, attr="numpy" | "item" | "tolist")):
            return _bits(w, inner, seen, grown)
    if w.is_small(node) or not w.is_tensor(node):
        return 31
    return (dtypes.bits(w.dtype_of(node)) or _TOO_WIDE) - 1


def _assigned(w: Writer, name: ast.Name) -> list[ast.AST]:
    """All that a local is set to, or takes its items from. Empty where that cannot be told."""
    values: list[ast.AST] = []
    for store in w.flow(name).stores(name.id):
        match w.parent(store):
            case ast.Assign(value=value) | ast.For(iter=value) | ast.comprehension(iter=value):
                values.append(value)
            case ast.AugAssign(op=op, value=value):
                values.append(ast.BinOp(name, op, value))
            case _:
                return []
    return values


def _is_exact(w: Writer, node: ast.AST) -> bool:
    """Does float32 hold just the value that Python has here?"""
    if isinstance(number := w.constant(node), int | float):
        return abs(number) < 1e38 and bool(
            struct.unpack("f", struct.pack("f", number))[0] == number
        )
    if isinstance(node, ast.Name) and (definition := w.definition(node)):
        return _is_exact(w, definition)
    is_read_out = (
        w.callee(node) == "builtins.float" and w.is_real(node.args[0])
        if isinstance(node, ast.Call) and node.args
        else False
    )
    return is_read_out or (w.kind(node) in "bi" and w.is_small(node))


def _is_nonzero(w: Writer, node: ast.AST) -> bool:
    """A Python divisor of 0 fails on every call, so no code that works has one."""
    if not w.is_tensor(node) or w.tensor(node).sizes == (shapes.BATCH,):
        return True
    match node:
        case ast.Name() if (definition := w.definition(node)) and _is_nonzero(w, definition):
            return True
        case ast.Call(args=items) if w.callee(node) == "builtins.max":
            return any((w.constant(item) or 0) > 0 for item in items)
        case ast.Call(args=[inner]) if w.callee(node) == "builtins.float":
            return _is_nonzero(w, inner)
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            is_unsigned = w.is_index(left) or w.callee(left) == "builtins.abs"
            return is_unsigned and (w.constant(right) or 0) > 0
    text = w.text(node)
    guards = (above for above in w.module.ancestors(node) if isinstance(above, ast.IfExp))
    return any(
        contains(g.body, node) and w.text(g.test) in (text, f"{text} > 0", f"{text} != 0")
        for g in guards
    )


def _dtype_beside_unknown(
    w: Writer, op: ast.AST, left: ast.AST, right: ast.AST, node: ast.AST
) -> DType:
    """A number whose type is not in sight adapts to a float tensor, whatever it is."""
    lifted, other = (left, right) if w.lifted(left) else (right, left)
    dtype = w.dtype_of(lifted)
    if w.holds(other, Unknown) or dtypes.kind(dtype) != "f":
        is_count = isinstance(op, ast.cmpop) and dtypes.kind(dtype) == "i"
        reason = f"the type of an operand of {w.quoted(node)} is not in sight"
        w.doubt(Cause.VALUE_UNSEEN, reason, may_fail=not (is_count or dtypes.kind(dtype) == "f"))
    wants_float = isinstance(op, ast.Div) or python_type(w.value(other)) == "float"
    return w.width.float if wants_float else dtype


def binary(w: Writer, node: ast.BinOp) -> str:
    left, right, dtype = operands(w, node.op, node.left, node.right, node)
    if dtype == "bool" and isinstance(node.op, ast.Add | ast.Mult):
        return w.fill(f"$x {'|' if isinstance(node.op, ast.Add) else '&'} $y", x=left, y=right)
    if isinstance(node.op, ast.MatMult) and not all(
        (w.rank(side) or 0) >= 2 for side in (node.left, node.right)
    ):
        if not (w.rank(node.left) and w.rank(node.right) in (1, 2)):
            raise w.refusal(Cause.RANK_UNSEEN, f"the ranks in {w.quoted(node)} are not in sight")
        return w.fill("tf.tensordot($x, $y, 1)", x=left, y=right)
    for factor, other, code in ((node.left, node.right, right), (node.right, node.left, left)):
        is_one = isinstance(node.op, ast.Mult) and getattr(factor, "value", None) == 1.0
        if is_one and w.kind(other) == "i" and dtypes.kind(dtype) == "f":
            return code  # the cast now does what `* 1.0` was there for
    _remark_on_wrapping(w, node)
    text = w.edit.splice(node, {node.left: left, node.right: right})
    is_widened = dtype == "int32" and w.dtype(w.value(node)) == "uint8"
    return cast(w, text, dtype, "uint8") if is_widened else text


def _remark_on_wrapping(w: Writer, node: ast.BinOp) -> None:
    """Sums and products of bytes overflow in NumPy too, and are seldom meant to."""
    value = w.value(node)
    if not (has_role(value, Role.ARRAY) and w.dtype(value) in ("uint8", "int8")):
        return
    is_complement = isinstance(node.op, ast.Sub) and w.constant(node.left) == 255
    is_meant = isinstance(getattr(w.parent(node), "op", None), ast.Mod | ast.BitAnd)
    is_scaled_by_mask = "b" in (w.kind(node.left), w.kind(node.right))
    if isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Pow):
        if not (is_complement or is_meant or is_scaled_by_mask):
            w.remark(
                f"{w.quoted(node)} can wrap around in {w.dtype(value)}, and the fix keeps that"
            )


def unary(w: Writer, node: ast.UnaryOp) -> str:
    value = w.value(node.operand)
    if not isinstance(value, Tensor) or value.role in STRING_ROLES:
        raise w.refuse_use(node)
    if isinstance(node.op, ast.UAdd):
        return w.code(node.operand)
    if value.role is Role.NUMBER and value.dtype == "bool":
        raise w.refuse_use(node)
    check_kernel(w, node, type(node.op).__name__, w.dtype(value))
    return w.with_code(node, [node.operand])
