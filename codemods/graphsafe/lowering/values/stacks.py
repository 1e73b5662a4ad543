"""What code does with a list, once that list is one stacked tensor."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.joins import element_of
from graphsafe.analysis.domain.values import Role, Seq, Stack, Tensor, has_role, is_real
from graphsafe.fitness.checks import aliases
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, recast, spell
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import arithmetic
from graphsafe.rewrite.code import Code


def merge_rows(w: Writer, text: str, item_rank: int | None, wish: str = "rows") -> str:
    """Merge the first two axes of a tensor that has `item_rank` further ones."""
    if item_rank == 0:
        return w.fill("tf.reshape($x, [-1])", x=text)
    if (
        item_rank is None
        or item_rank > 2
        or not (Code(text).is_simple or w.plan.prelude is not None)
    ):
        return w.call(w.names.helper("_merge_rows"), text)
    text = w.reusable(text, wish)
    sizes = ", ".join(w.length(text, axis + 2) for axis in range(item_rank))
    return w.call("tf.reshape", text, f"[-1, {sizes}]")


def _moved(w: Writer, text: str, rank: int | None, axis: int) -> str:
    """Move the first axis to `axis`."""
    if rank is None:
        return w.call(w.names.helper("_move_axis"), text, "0", str(axis))
    return with_axes_moved(w, text, rank, {axis % rank: 0})


def with_axes_moved(w: Writer, text: str, rank: int, sources: dict[int, int]) -> str:
    """`sources` gives the axis that goes to each of some places. The others keep their order."""
    others = (axis for axis in range(rank) if axis not in sources.values())
    order = [sources[place] if place in sources else next(others) for place in range(rank)]
    return text if order == sorted(order) else w.fill(f"tf.transpose($x, {order})", x=text)


def stacked(w: Writer, call: ast.Call, node: ast.expr, text: str, axis: int | None) -> str:
    if axis is None:
        raise w.refusal(Cause.VALUE_UNSEEN, f"the axis of {w.quoted(call)} is not in sight")
    return _moved(w, text, w.rank(node), axis) if axis else text


def concatenated(w: Writer, call: ast.Call, node: ast.expr, text: str, axis: int | None) -> str:
    rank = w.rank(node)
    if axis is None or (rank is None and axis != 0) or rank == 1:
        raise w.refusal(
            Cause.RANK_UNSEEN, f"the axis or the rank in {w.quoted(call)} is not in sight"
        )
    if rank is None or axis % (rank - 1) == 0:
        return merge_rows(w, text, None if rank is None else rank - 2)
    axis %= rank - 1
    text = w.reusable(_moved(w, text, rank, axis), "pieces")
    sizes = ["-1" if n == axis else w.length(text, n + (n > axis)) for n in range(rank - 1)]
    return w.call("tf.reshape", text, f"[{', '.join(sizes)}]")


def joined(w: Writer, node: ast.BinOp) -> str:
    """`first + second`, where one of the lists is a stack."""
    if (
        isinstance(node.op, ast.Mult)
        and isinstance(node.left, ast.List)
        and w.rank(node.right) == 0
    ):
        item = as_dtype(w, node.left.elts[0], w.dtype_of(node), strong=True)
        count = w.call("tf.maximum", w.code(node.right), "0")  # as Python takes a negative count
        return w.fill("tf.fill([$count], $item)", count=count, item=item)
    if isinstance(node.op, ast.Mult):
        items, times = (
            (node.left, node.right) if w.holds(node.left, Stack) else (node.right, node.left)
        )
        if type(w.constant(times)) is int and w.constant(times) > 0:
            return w.fill("tf.concat([$x] * $n, 0)", x=w.code(items), n=w.code(times))
    if not isinstance(node.op, ast.Add):
        raise w.refuse_use(node)
    return concatenation(w, node, [node.left, node.right], w.dtype_of(node))


def extended(w: Writer, node: ast.AugAssign) -> str:
    """`items += more`, where `items` is a stack. The statement stands for what it held before."""
    target = node.target
    if not isinstance(node.op, ast.Add):
        raise w.refuse_use(node)
    w.heed(aliases.check_in_place(w, node, target))
    w.plan.overrides[node] = w.text(target)
    try:
        return (
            f"{w.text(target)} = {concatenation(w, node, [node, node.value], w.dtype_of(target))}"
        )
    finally:
        del w.plan.overrides[node]


def concatenation(w: Writer, node: ast.AST, lists: list[ast.AST], dtype: DType) -> str:
    sides = []
    for side in lists:
        value = w.value(side)
        if not isinstance(value, Stack | Seq) or (isinstance(value, Seq) and not value.items):
            raise w.refuse_use(node)
        sides.append(as_dtype(w, side, dtype, strong=True))
    return w.fill("tf.concat([$first, $second], 0)", first=sides[0], second=sides[1])


def reduction(w: Writer, call: ast.Call, name: str, text: str, node: ast.expr) -> str:
    """Python's sum, min, max, any and all over the rows of `text`."""
    source = w.value(node)
    dtype = w.dtype_of(node) if isinstance(source, Stack) else w.dtype_of(call)
    if name in ("any", "all"):
        text = text if w.dtype_of(node) == "bool" else w.fill("$x != 0", x=text)
        return w.call(f"tf.reduce_{name}", text)
    if name == "sum":
        if has_role(w.value(call), Role.NUMBER) and dtypes.kind(dtype) != "b":
            (w.need_float64 if w.kind(call) == "f" else w.need_int64)()
        arithmetic.check_kernel(
            w, call, name, w.dtype_of(call if isinstance(source, Stack) else node)
        )
        text = recast(w, text, dtype, w.dtype_of(call))
        total = w.fill(
            "tf.reduce_sum($x)" if w.rank(node) == 1 else "tf.reduce_sum($x, axis=0)", x=text
        )
        start = w.arguments(call, ["items", "start"]).get("start")
        if start:
            return w.fill(
                "$total + $start", total=total, start=as_dtype(w, start, w.dtype_of(call))
            )
        return total
    if call.keywords or dtypes.kind(dtype) in "bs":
        raise w.refuse_use(call)
    if dtypes.kind(dtype) != "i":
        w.doubt(
            Cause.NAN_DIFFERS, f"what {w.quoted(call)} makes of a NaN depends on where it stands"
        )
    length = w.size(node)
    item = source.item if isinstance(source, Stack) else source
    has_gradient = is_real(item) and w.has_gradients(call) and dtypes.kind(dtype) != "i"
    if length > 0 and not has_gradient:
        return w.call(f"tf.reduce_{name}", text, "" if w.rank(node) == 1 else "axis=0")
    # Like Python, and unlike reduce_max, this fails on no items and gives a tie to the first.
    text = w.reusable(text, "values")
    flat = text if w.rank(node) == 1 else w.fill("tf.reshape($x, [-1])", x=text)
    return w.fill(f"$x[tf.arg{name}($flat)]", x=text, flat=flat)


def counted(w: Writer, call: ast.Call, items: ast.expr) -> str:
    """`items.count(value)`."""
    held = w.value(items)
    item = (
        held.item
        if isinstance(held, Stack)
        else element_of(held)
        if isinstance(held, Seq)
        else held
    )
    if len(call.args) != 1 or not isinstance(item, Tensor) or item.shape != ():
        raise w.refuse_use(call)
    kind, dtype = dtypes.kind(w.dtype(item)), w.dtype(item)
    if kind + w.kind(call.args[0]) not in ("bb", "ii", "ff", "fi") or dtypes.is_mixed(dtype):
        raise w.refusal(Cause.DTYPES_DIFFER, f"{w.quoted(call)} may compare values of two dtypes")
    if isinstance(held, Seq) and held.items is None:
        w.doubt(Cause.EDGE_DIFFERS, f"{w.quoted(items)} has no dtype if it is empty")
    matches = w.code(items)
    if w.constant(call.args[0]) is not True:
        matches = w.call("tf.equal", matches, as_dtype(w, call.args[0], dtype))
    return w.call("tf.reduce_sum", w.call("tf.cast", matches, spell(w, w.dtype_of(call))))
