"""Where a value holds the KerasTensors of a model that is being built."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import reduce


class Kind(Enum):
    TENSOR = auto()  # or a structure of nothing else, as a layer may return
    GROUP = auto()  # a list, tuple or dict of the project's
    MODEL = auto()  # or a layer: what has an `.output`


@dataclass(frozen=True)
class Held:
    """None stands for a value that is not known to hold any."""

    kind: Kind = Kind.TENSOR
    ops: frozenset[ast.AST] = frozenset()  # those that made it since the last layer
    items: tuple[Held | None, ...] = ()
    keys: tuple[object, ...] | None = None  # of the items; None where any may be anywhere

    @property
    def has_tensors(self) -> bool:
        return self.kind is Kind.TENSOR or any(item and item.has_tensors for item in self.items)

    @property
    def is_mixed(self) -> bool:
        """Does it hold other things too?"""
        return any(item is None or item.is_mixed for item in self.items)


TENSOR, MODEL = Held(), Held(Kind.MODEL)


def has_tensors(held: Held | None) -> bool:
    return held is not None and held.has_tensors


def is_tensor(held: Held | None) -> bool:
    return held is not None and held.kind is Kind.TENSOR


def ops_of(*values: Held | None) -> frozenset[ast.AST]:
    return frozenset().union(*(held.ops | ops_of(*held.items) for held in values if held))


def without_ops(held: Held | None) -> Held | None:
    return held and replace(held, ops=frozenset(), items=tuple(map(without_ops, held.items)))


def listed(items: Iterable[Held | None], keys: Iterable[object] | None = None) -> Held | None:
    held = tuple(items)
    named = tuple(range(len(held)) if keys is None else keys)
    return Held(Kind.GROUP, items=held, keys=named) if any(held) else None


def some(items: Iterable[Held | None]) -> Held | None:
    """A container of these, in any order and number."""
    held = list(items)
    joined = reduce(join, held, None)
    return joined and Held(Kind.GROUP, items=(joined, None) if None in held else (joined,))


def contents(held: Held | None) -> tuple[Held | None, ...]:
    return held.items if held and held.kind is Kind.GROUP else (held,)


def element(held: Held | None) -> Held | None:
    return reduce(join, contents(held), None)


def item(held: Held | None, key: object) -> Held | None:
    if held is None or held.keys is None:
        return element(held)
    if key in held.keys:
        return held.items[held.keys.index(key)]
    is_from_end = isinstance(key, int) and -len(held.items) <= key < 0
    return held.items[key] if isinstance(key, int) and is_from_end else element(held)


def join(first: Held | None, second: Held | None) -> Held | None:
    if first is None or second is None or first == second:
        return first or second
    if Kind.GROUP not in (first.kind, second.kind):
        return replace(first, ops=first.ops | second.ops)
    if first.keys is not None and first.keys == second.keys:
        return replace(first, items=tuple(map(join, first.items, second.items)))
    if first.kind is not second.kind:
        return Held(ops=ops_of(first, second))
    return some([*first.items, *second.items])
