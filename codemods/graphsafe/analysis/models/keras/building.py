"""Noise that is drawn while a functional model is built, and so becomes one of its constants."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import UNKNOWN, External, Role, Tensor, has_role, is_symbolic
from graphsafe.analysis.models.keras.kinds import kind_of
from graphsafe.analysis.program.trees import walk
from graphsafe.knowledge import registry

_MERGES = ("keras.layers.add", "keras.layers.multiply", "keras.layers.concatenate", "tf.concat")
_BINARY = ("tf.add", "tf.multiply", "keras.ops.add", "keras.ops.multiply")


def report_frozen_noise(frame: Frame) -> None:
    """Only a draw with a row for each example is noise. Others may be meant as fixed weights."""
    if frame.mode.traced or "random" not in frame.module.source.text:
        return
    for node in list(frame.facts):
        operands = _operands(node, frame)
        batches = [x for each in operands if is_symbolic(x := frame.facts.get(each, UNKNOWN))]
        for operand in operands if batches else ():
            for draw in _draws_behind(operand, frame):
                if any(_has_rows_of(frame.facts[draw], batch) for batch in batches):
                    name = frame.module.source.segment(draw.func)
                    frame.report(Hazard.BUILT_DRAW, draw, name=name)


def _operands(node: ast.AST, frame: Frame) -> list[ast.expr]:
    """Those that are combined item by item, or side by side."""
    match node:
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult()):
            return [node.left, node.right]
        case ast.Call(args=[first, *_]):
            callee = frame.facts.get(node.func, UNKNOWN)
            name = callee.name if isinstance(callee, External) else ""
            if isinstance(first, (ast.List, ast.Tuple)) and (name in _MERGES or kind_of(callee)):
                return first.elts
            return node.args if name in _BINARY else []
    return []


def _draws_behind(node: ast.expr, frame: Frame, depth: int = 4) -> Iterator[ast.Call]:
    value = frame.facts.get(node)
    if not depth or value is None or is_symbolic(value) or has_role(value, Role.VARIABLE):
        return
    sources = _operands(node, frame)
    if isinstance(node, ast.Name):
        stores = [n for n in walk(frame.node) if _stores(n, node.id)]
        statement = frame.module.parent(stores[0]) if len(stores) == 1 else None
        sources = [statement.value] if isinstance(statement, ast.Assign) else []
    elif isinstance(node, ast.Call) and isinstance(callee := frame.facts.get(node.func), External):
        is_seeded = any(keyword.arg == "seed" for keyword in node.keywords)
        if registry.find(callee.name).effect == "random" and not is_seeded:
            yield node
    for source in sources:
        yield from _draws_behind(source, frame, depth - 1)


def _stores(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)


def _has_rows_of(draw: object, batch: object) -> bool:
    if not (isinstance(draw, Tensor) and isinstance(batch, Tensor)):
        return False
    rank = shapes.rank(draw.shape)
    return bool(rank) and rank == shapes.rank(batch.shape) and draw.shape[0] != 1
