"""The result shapes of the ops in knowledge/."""

from __future__ import annotations

from functools import reduce
from math import prod

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import to_shape, to_size, to_tensor
from graphsafe.analysis.domain.shapes import DYNAMIC, STATIC, UNSURE, Shape
from graphsafe.analysis.domain.values import (
    FALSE,
    UNKNOWN,
    Scalar,
    Seq,
    Stack,
    Value,
    is_none,
    known,
    parts,
)

Arguments = dict[str, Value]


def _any_of(given: Arguments, *names: str) -> Value | None:
    """Libraries differ in what they call one parameter."""
    return next((given[name] for name in names if name in given), None)


def result_shape(rule: str, operands: list[Shape], given: Arguments) -> Shape:
    """`operands` are the shapes of the data arguments, and `given` all arguments by name."""
    first = operands[0] if operands else shapes.ANY
    axis = given.get("axis") or Scalar("int", 0)  # for the rules whose default it is
    match rule:
        case "first":
            return first
        case "constant":
            return to_shape(given["shape"]) if "shape" in given else first
        case "elementwise":
            return reduce(shapes.broadcast, operands, ())
        case "where":
            condition = to_tensor(given["condition"]).shape if "condition" in given else shapes.ANY
            if len(given.keys() - {"name"}) == 1:
                return DYNAMIC, shapes.rank(condition) or STATIC
            return reduce(shapes.broadcast, operands, condition)
        case "reduce":
            return _reduced(first, given.get("axis"), given.get("keepdims"))
        case "arg_reduce":
            return _reduced(first, axis, None)
        case "given":
            return _given(
                first if operands else (), _any_of(given, "shape", "newshape", "dims", "size")
            )
        case "scalar":
            return ()
        case "vector":
            count = to_size(given["num"]) if "num" in given else STATIC
            return count, *result_shape("elementwise", operands, given)
        case "ragged_vector":
            return (DYNAMIC,)
        case "raw":
            return shapes.ANY if shapes.rank(first) is None else (*first, DYNAMIC)
        case "encoded":
            return shapes.ANY if shapes.rank(first) is None else first[:-3]
        case "matrix":
            return shapes.ANY if "batch_shape" in given else (UNSURE, UNSURE)
        case "flatten":
            return (_count(first),) if is_none(given.get("axis")) else first
        case "same_rank":
            return _resized(first, given)
        case "range":
            bounds = [given[name] for name in ("start", "limit", "delta") if name in given]
            return (range_length(bounds),)
        case "shape":
            return (STATIC if shapes.rank(first) is None else len(first),)
        case "expand":
            return _inserted(first, given.get("axis"), 1)
        case "squeeze":
            if "axis" not in given and shapes.is_known(first):
                return tuple(length for length in first if length != 1)
            if "axis" not in given and any(map(shapes.is_dynamic, first)):
                return shapes.RANKLESS  # a size that is None may be 1
            return _reduced(first, given["axis"], None) if "axis" in given else shapes.like([first])
        case "transpose":
            return _transposed(first, given.get("perm"))
        case "stack":
            return _inserted(shapes.rest(first), axis, shapes.size(first, 0))
        case "add_n":
            return shapes.rest(first)
        case "concat":
            return _joined(_any_of(given, "values", "tensors", "xs"), axis)
        case "repeat":
            if is_none(given.get("axis")):
                return (UNSURE,)
            return _replaced(first, given["axis"], UNSURE)
        case "gather":
            return _gathered(first, given)
        case "gather_nd":
            indices = to_tensor(given.get("indices", UNKNOWN)).shape
            return shapes.past_first(indices, first) if indices[1:] else shapes.like([first])
        case "crops":
            boxes = to_tensor(given.get("boxes", UNKNOWN)).shape
            return shapes.size(boxes, 0), UNSURE, UNSURE, shapes.size(first, 3)
        case "mask":
            mask = shapes.rank(to_tensor(given["mask"]).shape) if "mask" in given else None
            if not mask or "axis" in given:
                return shapes.ANY if "axis" in given else shapes.ANY_BATCH
            return DYNAMIC, *shapes.rest(first, mask)
        case "one_hot":
            depth = to_size(given["depth"]) if "depth" in given else UNSURE
            return _inserted(first, given.get("axis") or Scalar("int", -1), depth)
        case "matmul" | "matvec" | "dot":
            return _product(rule, operands, given)
        case "resize":
            size = to_shape(given.get("size"))
            if known(given.get("preserve_aspect_ratio", FALSE)) is not False:
                size = UNSURE, UNSURE
            if shapes.rank(first) in (3, 4) and shapes.rank(size) == 2:
                return *first[:-3], *size, first[-1]
            return shapes.ANY
        case "image":
            return DYNAMIC, DYNAMIC, known(given.get("channels"), 0) or UNSURE
        case "split":
            return (DYNAMIC,) if first == () else shapes.ANY
        case "decoded":
            is_still = known(given.get("expand_animations")) is False
            return (DYNAMIC,) * 3 if is_still else shapes.RANKLESS
        case "unknown":
            return shapes.like(operands)
    return shapes.ANY


def _resized(shape: Shape, given: Arguments) -> Shape:
    """A window, a padding or a repetition cannot make static a size that is None."""
    is_relative = not given.keys().isdisjoint(("stride", "strides", "paddings", "multiples"))
    lead = (DYNAMIC,) if is_relative and shapes.starts_dynamic(shape) else ()
    if shapes.rank(shape) is None:
        return *lead, *shapes.like([shape, shapes.ANY])
    return *lead, *(UNSURE,) * (len(shape) - len(lead))


def _spares_first(axis: Value | None) -> bool:
    """Of a tensor whose rank is not known, are these axes other than the first?"""
    listed = axis.items if isinstance(axis, Seq) else [axis]
    numbers = [known(item, None) for item in listed or ()]
    return bool(numbers) and all(type(n) is int and (n > 0 or n == -1) for n in numbers)


def range_length(bounds: list[Value]) -> int:
    numbers = [known(bound, None) for bound in bounds]
    if numbers and all(type(number) is int for number in numbers) and numbers[2:] != [0]:
        return min(len(range(*numbers[:3])), 2**31) if max(map(abs, numbers)) < 2**31 else STATIC
    if len(bounds) == 1:
        return to_size(bounds[0])
    return shapes.derived(*(STATIC if isinstance(b, Scalar) else to_size(b) for b in bounds))


def axes_of(axis: Value | None, rank: int | None) -> list[int] | None:
    """Known axes, counted from the front."""
    listed = axis.items if isinstance(axis, Seq) else [axis] if axis else None
    numbers = [known(item, None) for item in listed or ()]
    if not numbers or any(type(number) is not int for number in numbers):
        return None
    if rank is None:
        return numbers if min(numbers) >= 0 else None
    return [n % rank for n in numbers] if all(-rank <= n < rank for n in numbers) else None


def _count(shape: Shape) -> int:
    return prod(shape) if shapes.is_known(shape) else shapes.derived(*shape)


def _reduced(shape: Shape, axis: Value | None, keepdims: Value | None) -> Shape:
    rank, keep = shapes.rank(shape), known(keepdims, None) if keepdims else False
    if is_none(axis) and keep is False:
        return ()
    axes = list(range(rank)) if is_none(axis) and rank is not None else axes_of(axis, rank)
    if axes is None or rank is None or keep is None:
        return shapes.past_first(shape) if _spares_first(axis) else shapes.like([shape])
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes)


def _given(source: Shape, shape: Value | None) -> Shape:
    result = to_shape(shape)
    items = (shape.items if isinstance(shape, Seq) else [shape] if shape else None) or []
    free = [index for index, item in enumerate(items) if known(item) == -1]
    if len(free) != 1:
        return result
    others = result[: free[0]] + result[free[0] + 1 :]
    length = shapes.derived(*source, *others)
    if shapes.is_known(source + others) and 0 not in others:
        length = prod(source) // prod(others)
    elif any(map(shapes.is_dynamic, others)) or UNSURE in others:
        length = UNSURE
    return *result[: free[0]], length, *result[free[0] + 1 :]


def _inserted(shape: Shape, axis: Value | None, length: int) -> Shape:
    rank = shapes.rank(shape)
    axes = axes_of(axis, None if rank is None else rank + 1)
    if not axes or len(axes) > 1 or (rank is None and axes[0] >= len(shape)):
        if _spares_first(axis):
            return shapes.past_first(shape, (length,))
        return shapes.like([shape, (length,)])
    return *shape[: axes[0]], length, *shape[axes[0] :]


def _replaced(shape: Shape, axis: Value, length: int) -> Shape:
    rank = shapes.rank(shape)
    axes = axes_of(axis, rank)
    if rank is None or not axes:
        return shapes.same_rank(shape)
    return *shape[: axes[0]], length, *shape[axes[0] + 1 :]


def _transposed(shape: Shape, perm: Value | None) -> Shape:
    rank = shapes.rank(shape)
    axes = axes_of(perm, rank)
    if rank is None:
        return tuple(shapes.size(shape, n) for n in axes) if axes else shapes.like([shape])
    if is_none(perm):
        return shape[::-1]
    return tuple(shape[axis] for axis in axes) if axes else (UNSURE,) * rank


def _joined(values: Value | None, axis: Value) -> Shape:
    if isinstance(values, Stack):
        return _replaced(to_tensor(values.item).shape, axis, shapes.derived(values.length, UNSURE))
    pieces = [to_tensor(piece).shape for piece in parts(values)] if values else []
    ranked = [piece for piece in pieces if shapes.rank(piece) is not None]
    axes = axes_of(axis, len(ranked[0])) if ranked else None
    if not axes:
        if pieces and all(map(shapes.starts_dynamic, pieces)):
            return DYNAMIC, *shapes.like(pieces)
        return shapes.like(pieces or [shapes.ANY])
    lengths = [shapes.size(piece, axes[0]) for piece in pieces]
    counted = isinstance(values, Seq) and values.items is not None and min(lengths) >= 0
    return _replaced(ranked[0], axis, sum(lengths) if counted else shapes.derived(*lengths))


def _gathered(shape: Shape, given: Arguments) -> Shape:
    indices = to_tensor(given["indices"]).shape if "indices" in given else shapes.ANY
    axes = axes_of(given.get("axis") or Scalar("int", 0), shapes.rank(shape))
    if axes == [0] and shapes.rank(indices) is None and "batch_dims" not in given:
        return shapes.past_first(indices, shape)
    if "batch_dims" in given or not axes or shapes.rank(indices) is None:
        return shapes.like([shape, indices])
    if shapes.rank(shape) is None and axes[0]:
        return shapes.like([shape, indices])
    return *shape[: axes[0]], *indices, *shapes.rest(shape, axes[0] + 1)


def _product(rule: str, operands: list[Shape], given: Arguments) -> Shape:
    transposed = any(name.startswith(("transpose", "adjoint")) for name in given)
    if len(operands) != 2 or not all(map(shapes.rank, operands)) or transposed:
        if len(operands) == 2 and shapes.rank(operands[0]) is None and not transposed:
            return shapes.past_first(*operands)
        return shapes.like(operands)
    left, right = operands
    if rule == "matvec":
        return *shapes.broadcast(left[:-2], right[:-1]), *left[-2:-1]
    if len(right) <= 2:
        return *left[:-1], *right[1:]
    if rule == "dot":
        return shapes.like(operands)
    return *shapes.broadcast(left[:-2], right[:-2]), *left[-2:-1], right[-1]
