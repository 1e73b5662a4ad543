"""Conditions on tensors, and what their branches leave behind."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Environment, Frame, Merge
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import element_of, join, select, without_none
from graphsafe.analysis.domain.values import (
    BOOL,
    TRUE,
    Scalar,
    Seq,
    Span,
    Stack,
    Tensor,
    Value,
    is_real,
    is_symbolic,
    known,
)
from graphsafe.analysis.python.operators import is_tensor_test, truth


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


def is_converted(test: Value, frame: Frame) -> bool:
    """Does AutoGraph make a graph's branch or loop of this test, in the code as it is written?"""
    return is_symbolic(test) and not test.origins and frame.mode.autograph


def is_undecided(node: ast.AST, frame: Frame) -> bool:
    """Is it a condition of Python's that the analysis could not decide?"""
    if isinstance(node, ast.Try):
        return True
    tests = node.values if isinstance(node, ast.BoolOp) else [getattr(node, "test", node)]
    values = [frame.facts[test] for test in tests if test in frame.facts]
    return any(
        truth(value) is None and (value.origins or not is_tensor_test(value, frame))
        for value in values
    )


def as_presence(node: ast.expr, value: Value, frame: Frame) -> Value:
    """`if weight:` asks whether there is one, where it may be None and has several elements."""
    tensor = without_none(value) if frame.mode.traced else value
    if not (isinstance(tensor, Tensor) and is_real(tensor) and is_tensor_test(tensor, frame)):
        return value
    if not (shapes.rank(tensor.shape) and set(tensor.shape) != {1}) or tensor.origins:
        return value
    may_work = frame.mode.autograph and dtypes.kind(tensor.dtype) not in "if"
    if may_work and max(tensor.shape) <= 1:
        return value
    if not (is_only_tested(node, frame) and _may_be_none(node, frame)):
        return value
    frame.report(Hazard.PRESENCE, node, tensor)
    return TRUE if tensor is value else BOOL


def _may_be_none(node: ast.expr, frame: Frame) -> bool:
    """Does the code ever give this name or attribute a None?"""
    given: list[ast.expr | None] = []
    if isinstance(node, ast.Attribute):
        flow = frame.module.flow_of(frame.module.tree)
        spelt = frame.module.spelt.get(node.attr, ())
        given += [flow.value_of(each) for each in spelt if isinstance(each, ast.Attribute)]
    elif isinstance(node, ast.Name):
        flow = frame.module.flow_of(frame.node)
        given += map(flow.value_of, flow.stores(node.id))
        if frame.function and node.id in frame.function.defaults:
            given.append(ast.Constant(known(frame.function.defaults[node.id], ...)))
    sides = [s for g in given for s in ((g.body, g.orelse) if isinstance(g, ast.IfExp) else (g,))]
    return any(isinstance(side, ast.Constant) and side.value is None for side in sides)


def is_only_tested(node: ast.AST, frame: Frame) -> bool:
    """Is nothing but its truth asked?"""
    user = frame.module.parent(node)
    if isinstance(user, ast.BoolOp):
        return is_only_tested(user, frame)
    return isinstance(getattr(user, "op", None), ast.Not) or getattr(user, "test", None) is node


def or_default(node: ast.BoolOp, first: Value, default: Value, frame: Frame) -> Value | None:
    """`count or 1` and `items or [0.0]` give one of their operands, and no truth."""
    if not is_tensor_test(first, frame) or is_only_tested(node, frame):
        return None
    if isinstance(first, Stack) and isinstance(default, Seq) and default.items:
        item = select(first.item, element_of(default), first)
        return replace(first, item=item, length=shapes.DYNAMIC)
    is_number = isinstance(default, Scalar) and default.type in ("int", "float")
    if is_number and isinstance(first, Tensor) and dtypes.kind(first.dtype) in "if":
        return replace(first, sizes=None, span=Span.ANY)
    return None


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
