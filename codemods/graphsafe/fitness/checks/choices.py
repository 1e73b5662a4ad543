"""A branch or a loop of a graph chooses between tensors of one structure."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    Role,
    Scalar,
    Seq,
    Tensor,
    Value,
    is_none,
    is_real,
    is_symbolic,
    parts,
    text_kind,
)
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.view import View


def check_selectable(w: View, sides: list[Value], what: str) -> Objections:
    """Values that a graph cannot choose between."""
    first = sides[0]
    if all(side is first for side in sides):
        return
    if all(isinstance(side, Seq) and side.items is not None for side in sides):
        columns = [side.items or [] for side in sides if isinstance(side, Seq)]
        if len(set(map(len, columns))) == 1:
            for column in zip(*columns, strict=True):
                yield from check_selectable(w, list(column), what)
            return
    if all(map(is_none, sides)):
        return
    if any(is_none(side) for side in sides):
        yield w.objection(
            Cause.PYTHON_OBJECT, f"{what} is None on one path only, which a graph cannot choose"
        )
    if not all(isinstance(side, Tensor | Scalar) for side in sides):
        if any(isinstance(side, Tensor) and is_real(side) for side in sides) or all(
            getattr(getattr(side, "hint", None), "value", 0) for side in sides
        ):
            yield w.objection(
                Cause.VALUE_UNSEEN, f"the type of {what} is not in sight on every path"
            )
            return
        if (
            all(type(side) is type(first) for side in sides)
            and hasattr(first, "items")
            and not isinstance(first, Seq)
        ):
            return
        yield w.objection(
            Cause.PYTHON_OBJECT, f"{what} is a Python object, which a graph cannot choose"
        )
    strict = [
        side.dtype
        for side in sides
        if isinstance(side, Tensor) and side.role not in (Role.NUMBER, Role.DIM)
    ]
    texts = {
        text_kind(side) != "" or w.dtype(side) == "string"
        for side in sides
        if dtypes.kind(w.dtype(side)) != "?"
    }
    if len({dtype for dtype in strict if dtypes.is_known(dtype)}) > 1 or len(texts) > 1:
        yield w.objection(Cause.DTYPES_DIFFER, f"{what} has another dtype on each path")
    kinds = {dtypes.kind(w.dtype(side)) for side in sides}
    if strict and dtypes.kind(strict[0]) in "bi" and "f" in kinds:
        yield w.objection(
            Cause.DTYPES_DIFFER, f"{what} is an integer tensor on one path and a float on the other"
        )


def check_branches(frame: Frame) -> Objections:
    """Both sides of a graph's branch must give tensors of one structure."""
    flow = frame.module.flow_of(frame.node)
    for statement, merges in frame.merges.items():
        for name, (first, second, _) in merges.items():
            if (
                first
                and second
                and isinstance(statement, ast.stmt)
                and not _are_alike(first, second)
            ):
                if flow.is_live_after(name, statement):
                    yield Objection(
                        Cause.PYTHON_OBJECT,
                        f"a graph cannot choose between the values of `{name}`",
                        frame.module,
                        statement,
                    )
    guard = next(
        (guard for _, _, guard in frame.returns if guard and is_symbolic(guard.test)), None
    )
    if guard and not all(_are_alike(frame.returns[0][1], value) for _, value, _ in frame.returns):
        yield Objection(
            Cause.PYTHON_OBJECT,
            "a graph cannot choose between these results",
            frame.module,
            guard.node,
        )


def _are_alike(first: Value, second: Value) -> bool:
    if is_none(first) or is_none(second):
        return is_none(first) and is_none(second)
    first, second = without_none(first), without_none(second)
    if isinstance(first, Seq) and isinstance(second, Seq):
        return len(parts(first)) == len(parts(second)) and all(
            map(_are_alike, parts(first), parts(second))
        )
    if isinstance(first, Tensor | Scalar) and isinstance(second, Tensor | Scalar):
        names = to_tensor(first).dtype, to_tensor(second).dtype
        return names[0] == names[1] or not all(map(dtypes.is_known, names))
    return first is second or not any(
        isinstance(side, Seq) or getattr(side, "cls", None) for side in (first, second)
    )
