"""What iterating over a value gives, and unpacking one."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import NamedTuple

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import as_result
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import element_of, join_all, key_of, without_none
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    INT,
    STR,
    STRING_ROLES,
    UNKNOWN,
    Dataset,
    Dict,
    Either,
    Instance,
    Role,
    Rows,
    Scalar,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    is_graph_valued,
    is_real,
    many,
    may_stay_python,
    sequence,
    unknown_from,
)
from graphsafe.analysis.python.subscripts import item_of, length_of, size_to_expect, static_size


class Items(NamedTuple):
    item: Value
    length: int = shapes.STATIC
    by_tensor: bool = False  # a graph cannot unroll it, now or once it is fixed
    symbolic: bool = False


def iterate(value: Value, frame: Frame) -> Items:
    value = without_none(value)
    if isinstance(value, Seq):
        return Items(element_of(value), length_of(value))
    if isinstance(value, Unknown):
        return Items(value)
    if isinstance(value, Dict):
        return Items(key_of(value), length_of(value))
    if isinstance(value, Tensor):
        if value.role in (*STRING_ROLES, Role.NUMBER, Role.DIM):
            return Items(unknown_from(value))
        real = is_real(value)
        symbolic = value.symbolic or (real and frame.mode.traced)
        role = Role.TENSOR if real else value.role
        row = Tensor(value.dtype, shapes.rest(value.shape), role, symbolic, value.span)
        row.is_fed = value.is_fed
        row.origins = frozenset() if real else value.origins
        if value.sizes is not None:
            row.sizes = (shapes.derived(*value.sizes),)
        by_tensor = is_graph_valued(value) and not may_stay_python(value)
        return Items(row, length_of(value), by_tensor, symbolic and by_tensor)
    if isinstance(value, Stack):
        return Items(item_of(value), value.length, True, value.symbolic)
    if isinstance(value, Rows):
        return Items(value.item, value.length, True, value.symbolic)
    if isinstance(value, StaticShape):
        return Items(INT if shapes.is_static(value.sizes) else UNKNOWN)
    if isinstance(value, Dataset):
        return Items(as_result(value.element, frame.mode.traced), shapes.UNSURE)
    if isinstance(value, Instance) and value.external in ("pd.Series", "builtins.file"):
        return Items(ANY_SCALAR if value.external == "pd.Series" else STR)
    if isinstance(value, Scalar) and value.type == "str":
        return Items(STR)
    if isinstance(value, Either):
        return Items(join_all(iterate(option, frame).item for option in value.options))
    return Items(unknown_from(value))


def unpack(value: Value, target: ast.Tuple | ast.List, frame: Frame) -> list[Value]:
    """Return a value for each name of `a, *b, c = value`."""
    value, targets = without_none(value), target.elts
    star = next((i for i, name in enumerate(targets) if isinstance(name, ast.Starred)), None)
    after = 0 if star is None else len(targets) - star - 1
    if isinstance(value, Seq) and value.items is not None:
        if star is None and len(value.items) == len(targets):
            return value.items
        if star is not None and len(value.items) >= len(targets) - 1:
            end = len(value.items) - after
            starred = sequence("list", value.items[star:end], frame)
            return [*value.items[:star], starred, *value.items[end:]]
    if isinstance(value, StaticShape):
        axes = [i if star is None or i < star else i - len(targets) for i in range(len(targets))]
        return [
            many("list", UNKNOWN)
            if i == star
            else static_size(size_to_expect(value.sizes, axis, name, frame), name, frame)
            for i, (axis, name) in enumerate(zip(axes, targets, strict=True))
        ]
    items, places = iterate(value, frame), range(len(targets))
    if isinstance(value, Tensor):
        if items.symbolic and not value.origins:
            frame.report(Hazard.UNPACK, target, value)
        if value.sizes and isinstance(items.item, Tensor) and star is None:
            return [replace(items.item, sizes=(shapes.size(value.sizes, i),)) for i in places]
    return [many("list", items.item, frame) if i == star else items.item for i in places]
