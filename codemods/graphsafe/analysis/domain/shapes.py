"""Static shapes. A size is a number, or a `Size`."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from enum import IntEnum
from itertools import zip_longest
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphsafe.analysis.domain.frames import Frame

Shape = tuple[int, ...]


class Size(IntEnum):
    """What stands in a shape where no number does. All are negative, and the open ends lowest."""

    DYNAMIC = -1  # None in a graph
    BATCH = -2  # None in a graph, and equal to every other BATCH of that trace
    STATIC = -3  # a number in a graph, but not one that the analysis knows
    UNSURE = -4
    MORE = -5  # last in a shape: any number of further sizes
    MORE_STATIC = -6  # the same, all static
    LOST = -7  # the same, and the graph itself does not know how many


DYNAMIC, BATCH, STATIC, UNSURE, MORE, MORE_STATIC, LOST = Size

ANY: Shape = (MORE,)
ANY_STATIC: Shape = (MORE_STATIC,)
ANY_BATCH: Shape = (DYNAMIC, MORE)
RANKLESS: Shape = (LOST,)


class Unranked(int):
    """A LOST that is sure, and knows the call that lost the rank."""

    node: ast.AST
    frame: Frame
    is_settled = False  # the code has set the shape since, or a use has been reported


def unranked(shape: Shape) -> Unranked | None:
    return shape[-1] if shape and isinstance(shape[-1], Unranked) else None


def rank(shape: Shape) -> int | None:
    return None if shape and shape[-1] <= MORE else len(shape)


def size(shape: Shape, axis: int) -> int:
    if rank(shape) is not None:
        return shape[axis] if -len(shape) <= axis < len(shape) else UNSURE
    if 0 <= axis < len(shape) - 1:
        return shape[axis]
    return STATIC if (is_static(shape) if axis < 0 else shape[-1] == MORE_STATIC) else UNSURE


def is_dynamic(length: int) -> bool:
    return length in (DYNAMIC, BATCH)


def starts_dynamic(shape: Shape) -> bool:
    return bool(shape) and is_dynamic(shape[0])


def is_fixed(length: int) -> bool:
    return length >= 0 or length in (STATIC, MORE_STATIC)


def is_static(shape: Shape) -> bool:
    return all(map(is_fixed, shape))


def is_known(shape: Shape) -> bool:
    return all(length >= 0 for length in shape)


def rest(shape: Shape, count: int = 1) -> Shape:
    """Drop leading axes."""
    return shape[count:] if rank(shape) is not None else shape[count:] or shape[-1:]


def like(shapes: Iterable[Shape]) -> Shape:
    """Any shape that is computed from these."""
    found = ANY_STATIC
    for shape in shapes:
        if LOST in shape:
            return shape[-1:] if unranked(shape) else RANKLESS
        found = found if is_static(shape) else ANY
    return found


def past_first(shape: Shape, *others: Shape) -> Shape:
    """Any shape that is computed from these, by an op that leaves the first axis alone."""
    return (
        (shape[0], *like((shape[1:], *others))) if starts_dynamic(shape) else like((shape, *others))
    )


def same_rank(shape: Shape) -> Shape:
    return ANY if rank(shape) is None else (UNSURE,) * len(shape)


def derived(*lengths: int) -> int:
    """A size that is computed from these."""
    if any(map(is_dynamic, lengths)):
        return DYNAMIC
    return STATIC if all(map(is_fixed, lengths)) else UNSURE


def as_eager(shape: Shape) -> Shape:
    return tuple(n if n >= 0 else MORE_STATIC if n <= MORE else STATIC for n in shape)


def either_size(first: int, second: int) -> int:
    return first if first == second else derived(first, second)


def either(first: Shape, second: Shape) -> Shape:
    if first == second:
        return first
    if rank(first) is None or rank(first) != rank(second):
        if first and second and min(first[0], second[0]) > MORE:
            return either_size(first[0], second[0]), *like((first[1:], second[1:]))
        if ANY in (first, second) and any(map(starts_dynamic, (first, second))):
            return ANY_BATCH
        return like((first, second))
    return tuple(map(either_size, first, second))


def broadcast(first: Shape, second: Shape) -> Shape:
    if not second or first == second:
        return first
    if not first:
        return second
    if rank(first) is None or rank(second) is None:
        if BATCH in (first[0], second[0]):
            return BATCH, *like(shape[shape[0] == BATCH :] for shape in (first, second))
        if ANY_BATCH in (first, second) and RANKLESS not in (first, second):
            return ANY_BATCH
        return like((first, second))
    pairs = zip_longest(reversed(first), reversed(second), fillvalue=1)
    return tuple(_broadcast_size(*pair) for pair in pairs)[::-1]


def _broadcast_size(first: int, second: int) -> int:
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    if max(first, second) > 1:
        return max(first, second)
    return DYNAMIC if is_dynamic(first) and is_dynamic(second) else UNSURE


def describe(shape: Shape) -> str:
    def word(length: int) -> str:
        if length >= 0:
            return str(length)
        return "None" if is_dynamic(length) else "..." if length <= MORE else "?"

    return f"({', '.join(map(word, shape))})"
