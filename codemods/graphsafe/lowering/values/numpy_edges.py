"""Doubt a graph form that parts from NumPy or `math` on inputs that cannot be ruled out."""

from __future__ import annotations

import ast
import math

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.shape_rules import axes_of
from graphsafe.analysis.domain.values import Scalar, Seq, Value, known
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import arithmetic
from graphsafe.lowering.values.numpy_special import NumpyCall

# These give a finite number for a finite one.
_STAY_FINITE = frozenset(
    {"builtins.float", "builtins.abs", "builtins.min", "builtins.max", "math.fabs", "math.sin",
     "math.cos", "math.tanh", "math.radians", "math.sqrt", "math.log", "math.log2", "math.log10"}
)  # fmt: skip
# The other functions of `math` raise for some finite numbers too.
_DIFFER_ON_INFINITY = frozenset({"sin", "cos", "tan", "erf", "hypot"})
_NEVER_RAISE = frozenset(
    {"atan", "atan2", "tanh", "asinh", "fabs", "radians", "degrees", "isnan", "isinf",
     "isfinite"}
)  # fmt: skip


def may_be_half(dtype: DType) -> bool:
    return dtype == "float16" or (not dtypes.is_known(dtype) and dtypes.kind(dtype) in "f?")


def is_finite(w: Writer, node: ast.expr) -> bool:
    """Is it sure to be neither NaN nor infinite, being made of integers and settings?"""
    value = w.value(node)
    if isinstance(number := known(value), float):
        return math.isfinite(number)
    if w.kind(node) in "bi":
        return True
    match node:
        case ast.Name() if definition := w.definition(node):
            return is_finite(w, definition)
        case ast.UnaryOp(operand=operand):
            return is_finite(w, operand)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult(), right=right):
            return is_finite(w, left) and is_finite(w, right)
        case ast.BinOp(left=left, op=ast.Div() | ast.FloorDiv() | ast.Mod(), right=right):
            # Python raises where it would divide by zero.
            is_defined = bool(w.constant(right) or python_type(w.value(node)))
            return is_defined and is_finite(w, left) and is_finite(w, right)
        case ast.Call(args=[first, *_]) if w.callee(node) == "tf.cast":
            return dtypes.bits(w.dtype_of(node)) >= 32 and is_finite(w, first)
        case ast.Call(args=arguments) if w.callee(node) in _STAY_FINITE:
            return all(is_finite(w, argument) for argument in arguments)
    # A Python float that is not known is a setting.
    return isinstance(value, Scalar) and value.type == "float"


def check_math(w: Writer, call: ast.Call, name: str) -> None:
    short, first = name.removeprefix("math."), call.args[0]
    if short in _DIFFER_ON_INFINITY:
        is_same = all(is_finite(w, argument) for argument in call.args)
    elif short == "sqrt":
        is_same = w.is_index(first) or w.callee(first).endswith("abs")
    else:
        is_same = short in _NEVER_RAISE
    if not is_same:
        reason = f"TensorFlow gives NaN or infinity for some numbers where {name} does not"
        w.doubt(Cause.ERROR_DIFFERS, reason)


def check_cut(w: Writer, node: ast.AST) -> None:
    """Cutting off a fraction turns a difference in the last place into a whole unit."""
    for part in w.derivation(node):
        op = registry.find(w.callee(part).replace("math.", "np."))
        is_inexact = op.operand_dtype == "float" and op.name not in ("sqrt", "fabs", "rint")
        if is_inexact or op.name in ("power", "linspace"):
            reason = f"{w.quoted(part)} may fall just on the other side of a whole number"
            w.doubt(Cause.ROUNDING, reason)


def check_to_integer(w: Writer, node: ast.expr) -> None:
    if not is_finite(w, node):
        reason = f"if {w.quoted(node)} is NaN or infinite, Python raises and tf.cast gives a number"
        w.doubt(Cause.ERROR_DIFFERS, reason)


def check(c: NumpyCall) -> None:
    w, op, call = c.w, c.op, c.w.quoted(c.call)
    operands = [c.given[key] for key in op.operands if key in c.given]
    if op.has("no_nans") and not all(is_finite(w, node) for node in operands):
        w.doubt(Cause.EDGE_DIFFERS, f"{call} gives another result for NaN or infinity")
    if op.has("accumulates") and may_be_half(c.dtype) and not is_widened(c):
        w.doubt(Cause.ROUNDING, f"{call} rounds and overflows differently in float16")
    needs_items = op.has("needs_items") or "ord" in c.given
    if (
        needs_items
        and not is_checked_for_items(c)
        and any(_may_be_empty(c, node) for node in operands)
    ):
        w.doubt(Cause.EDGE_DIFFERS, f"{call} gives another result, or fails, for an empty array")
    cuts = op.name in ("floor", "ceil", "trunc") or (
        op.name in ("astype", "array") and dtypes.kind(c.result) == "i"
    )
    if cuts:
        check_cut(w, operands[0])
    match op.name:
        case "floor_divide" if dtypes.kind(c.dtype) == "f":
            arithmetic.check_float_floor(w, c.call, c.constant("y", None))
        case "floor_divide" | "mod" if dtypes.kind(c.dtype) != "f" and not c.constant("y", 0):
            reason = f"{call} gives 0 for a divisor of 0, where TensorFlow fails"
            w.doubt(Cause.ERROR_DIFFERS, reason, may_fail=True)
        case "pad" if c.constant("mode", "constant") != "constant":
            _check_mirroring(c)
        case "linalg.inv":
            w.doubt(Cause.ROUNDING, f"{call} differs for a matrix that is nearly singular")
        case "bincount" if w.kind(operands[0]) == "f":
            raise w.refuse_use(c.call)
        case "astype" | "array" if c.dtype == "float16" and c.result in ("int8", "uint8", "int16"):
            w.doubt(Cause.EDGE_DIFFERS, f"{call} gives another result for a number out of range")


def is_widened(c: NumpyCall) -> bool:
    """NumPy keeps these totals of float16 in float32. Along an axis, it does so only for a mean."""
    is_whole_sum = c.op.name == "sum" and ("axis" not in c.given or c.rank("x") == 1)
    is_total = is_whole_sum or c.op.name in ("mean", "average")
    return is_total and may_be_half(c.dtype) and "dtype" not in c.given


def is_checked_for_items(c: NumpyCall) -> bool:
    """An extreme of nothing is an error, which an assertion can raise unless XLA drops it."""
    if c.op.name not in ("max", "min", "ptp") or c.w.batched or c.w.under_xla(c.call):
        return False
    return type(c.constant("axis", 0)) is int and _may_be_empty(c, c.given["x"])


def _may_be_empty(c: NumpyCall, node: ast.expr) -> bool:
    shape = c.w.tensor(node).shape
    axes = None
    if "axis" in c.given and not c.w.batched:
        axes = axes_of(c.w.value(c.given["axis"]), shapes.rank(shape))
    sizes = [shapes.size(shape, axis) for axis in axes] if axes else shape
    return not all(size > 0 or size == shapes.BATCH for size in sizes)


def _check_mirroring(c: NumpyCall) -> None:
    """NumPy mirrors an axis as often as it takes, and tf.pad only once."""
    w, shape = c.w, c.w.tensor(c.given["x"]).shape
    widths = w.value(c.given["pad_width"])
    rows = widths.items if isinstance(widths, Seq) and c.rank("pad_width") == 2 else None
    widest = [_widest(row) for row in rows or [widths]]
    widest *= len(shape) if len(widest) == 1 else 1
    spare = int(c.constant("mode", "") == "reflect")  # it leaves out the edge
    reason = f"tf.pad cannot mirror more than the length of an axis, as {w.quoted(c.call)} can"
    for axis, width in enumerate(widest):
        size = shapes.size(shape, axis)
        if width is not None and size >= 0:
            if width > size - spare:
                raise w.refusal(Cause.NO_GRAPH_FORM, reason, c.call)
        elif not (width == 0 and (size == shapes.BATCH or not spare)):
            w.doubt(Cause.SHAPE_UNSEEN, reason, may_fail=True)


def _widest(widths: Value) -> int | None:
    items = widths.items if isinstance(widths, Seq) else [widths]
    numbers = [known(item, None) for item in items or ()]
    return max(numbers) if numbers and all(type(number) is int for number in numbers) else None
