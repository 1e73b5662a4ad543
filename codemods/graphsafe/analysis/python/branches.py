"""Conditions on tensors, and what their branches leave behind."""

from __future__ import annotations

import ast
from dataclasses import replace
from itertools import takewhile

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Environment, Frame, Merge
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import join, select
from graphsafe.analysis.domain.values import (
    Role,
    Scalar,
    Seq,
    Tensor,
    Value,
    is_none,
    is_real,
    is_symbolic,
)
from graphsafe.analysis.program.flow import block_of, walk_scope
from graphsafe.analysis.python.operators import is_tensor_test


def tests_tensor(test: Value, node: ast.AST, frame: Frame, what: str) -> bool:
    """Is this a test that a graph decides? Report it where nothing converts it."""
    frame.world.uses.as_data |= test.origins
    if not is_tensor_test(test, frame):
        return False
    is_converted = frame.mode.autograph and not frame.module.is_nested_choice(node)
    if isinstance(test, Tensor) and not test.origins and not is_converted:
        frame.report(Hazard.PYTHON_FLOW, node, test, name=what)
    elif isinstance(test, Tensor) and not test.origins and dtypes.kind(test.dtype) in "if":
        frame.report(Hazard.BUILTIN, node, test, form=Form.TRUTH)
    return True


def dtypes_differ(first: Value, second: Value) -> bool:
    """Would AutoGraph refuse these as two values of one variable?"""
    if isinstance(first, Seq) and isinstance(second, Seq) and first.items and second.items:
        return any(map(dtypes_differ, first.items, second.items))
    sides = (first, second)
    if not all(
        isinstance(side, Tensor | Scalar) and not is_none(side) and not side.origins
        for side in sides
    ):
        return False
    names = [side.dtype if isinstance(side, Tensor) else to_tensor(side).dtype for side in sides]
    adapts = not all(map(is_real, sides))  # eagerly, a Python number takes any dtype
    return adapts and all(map(dtypes.is_known, names)) and names[0] != names[1]


def is_converted(test: Value, frame: Frame) -> bool:
    """Does AutoGraph make a graph's branch or loop of this test, in the code as it is written?"""
    return is_symbolic(test) and not test.origins and frame.mode.autograph


def _as_cast(side: Value, frame: Frame) -> Value:
    """What AutoGraph's own int() or float() gives has a settled dtype."""
    if isinstance(side, Tensor) and side.role is Role.NUMBER and len(side.origins) == 1:
        [origin] = side.origins
        is_builtin = getattr(getattr(origin, "func", None), "id", "") in ("int", "float")
        if is_builtin and frame.facts.get(origin) is side:
            return replace(side, origins=frozenset())
    return side


def check_sides(node: ast.AST, first: Value, second: Value, test: Value, frame: Frame) -> None:
    if is_converted(test, frame) and dtypes_differ(*(_as_cast(s, frame) for s in (first, second))):
        frame.report(Hazard.BRANCHES, node, first, second, form=Form.DTYPE)


def check_lone_return(node: ast.If, test: Value, frame: Frame) -> None:
    """One side returns a value, and the other runs on to a `return` outside the `if`'s own block."""
    parent = frame.module.parent(node)
    if not is_converted(test, frame) or parent is frame.node:
        return
    around = takewhile(lambda above: above is not frame.node, frame.module.ancestors(node))
    if parent is None or not all(isinstance(above, ast.If | ast.With) for above in around):
        return
    block = block_of(parent, node)
    for side, other in ((node.body, node.orelse), (node.orelse, node.body)):
        if side and isinstance(side[-1], ast.Return) and side[-1].value:
            rest = [*other, *block[block.index(node) + 1 :]]
            if not any(isinstance(inner, ast.Return | ast.Raise) for inner in walk_scope(rest)):
                frame.report(Hazard.BRANCHES, node, form=Form.RETURN)


def merge(first: Environment, second: Environment) -> Environment:
    """Join two environments after a Python condition. Reuses `first`."""
    for name, value in second.items():
        other = first.get(name)
        if other is not value:
            first[name] = value if other is None else join(other, value)
    return first


def merge_on_tensor(
    node: ast.AST, first: Environment, second: Environment, test: Value, frame: Frame
) -> Environment:
    merged = dict(first)
    changes = frame.merges.setdefault(node, {})
    for name in {**first, **second}:
        one, other = first.get(name), second.get(name)
        if one is not other:
            merged[name] = select(one, other, test) if one and other else one or second[name]
            # Only a loop's first pass shows what the name started from.
            earlier = changes.get(name) if not isinstance(node, ast.If) else None
            sides = earlier[:2] if earlier else (one, other)
            changes[name] = Merge(*sides, merged[name])
            frame.origins |= merged[name].origins
    return merged
