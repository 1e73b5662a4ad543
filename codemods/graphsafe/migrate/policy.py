"""What `migrate` makes of an objection. Code that works today stays unless it is shown fit."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from graphsafe.analysis.program.project import Module
from graphsafe.fitness.objections import Cause, Fitness, Objection, Refusal

UNREACHED = "graphsafe cannot follow the code that reaches it"
# Only these make a removal unsafe. Any other objection keeps the escape.
_DOUBTS = frozenset({
    Cause.CALLERS_UNSEEN, Cause.VALUE_UNSEEN, Cause.DTYPE_UNSEEN, Cause.RANK_UNSEEN,
    Cause.MAY_BE_ARRAY, Cause.SECOND_MODEL, Cause.ERROR_DIFFERS,
    Cause.WRITE_UNSEEN, Cause.ZERO_GRADIENT, Cause.DENSE_GRADIENT, Cause.OTHER_STREAM,
})  # fmt: skip
# These lie in the region's own code, so no further caller or store in sight can lift them.
_FINAL = frozenset({
    Cause.NO_GRAPH_FORM, Cause.ON_HOST, Cause.RUNS_ONCE, Cause.SHOWN_ONCE, Cause.LOST_ERROR,
    Cause.NEW_GRADIENT,
})  # fmt: skip


class Held(Refusal):
    """A refusal whose place is the code that keeps an escape."""

    others: tuple[Objection, ...] = ()  # that would keep it too
    for_want_of: Objection | None = None  # why its fault has no fix


def unseen(reason: str, module: Module, node: ast.AST) -> Held:
    return Held(Cause.CODE_UNSEEN, reason, module, node)


def heed(objections: Iterable[Objection]) -> list[Objection]:
    """Raise the first that keeps the escape, and return the doubts."""
    found = list(objections)
    if holding := [each for each in found if holds(each)]:
        held = Held(*holding[0])
        held.others = tuple(holding[1:])
        raise held
    return found


def holds(objection: Objection) -> bool:
    return objection.cause not in _DOUBTS


def is_final(held: Held) -> bool:
    is_sure = held.for_want_of is None or held.for_want_of.cause.fitness is Fitness.UNFIT
    return is_sure and any(each.cause in _FINAL for each in (held.objection, *held.others))
