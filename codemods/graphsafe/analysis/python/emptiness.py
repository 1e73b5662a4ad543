"""A test of whether a batch is empty, which a size of None decides the wrong way."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Form
from graphsafe.analysis.domain.values import Role, Value, has_role
from graphsafe.analysis.program.flow import walk_scope

_UPDATES = ("assign", "scatter_", "update_state", "apply_gradients", "add_loss", "add_metric")


def as_test(node: ast.If, test: Value, frame: Frame) -> Value:
    """`if x.shape[0]:` most often asks whether the size is static, and then has another way."""
    match node.test:
        case ast.BoolOp(op=ast.And(), values=[*_, size]) | size:
            value = frame.facts.get(size)
    if has_role(value, Role.DIM) and not node.orelse and _only_updates(node.body):
        return frame.use_size(value, size, Form.TRUTH)
    return test


def _only_updates(body: list[ast.stmt]) -> bool:
    """Is the block there for its effects, which no code after it makes up for?"""
    nodes = list(walk_scope(list(body)))
    return not any(isinstance(node, ast.Return) for node in nodes) and any(map(_updates, nodes))


def _updates(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and (
        isinstance(node.ctx, ast.Store) or node.attr.startswith(_UPDATES)
    )
