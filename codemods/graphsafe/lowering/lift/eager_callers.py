"""Code that never runs in a graph, but gets values from code that a fix changes."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.values import Role, Seq, Stack, Tensor, has_role, parts
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer

_CONVERTERS = (
    "builtins.int",
    "builtins.float",
    "builtins.bool",
    "np.array",
    "np.asarray",
    "np.stack",
)


def convert_back(w: Writer, scope: ast.AST) -> None:
    """Turn each tensor that arrives into what used to arrive, and leave the rest of the code alone."""
    body = getattr(scope, "body", [])
    for node in walk_scope(body if isinstance(body, list) else [body]):
        if isinstance(node, ast.expr) and w.lifted(node) and _arrives(w, node):
            parent = w.parent(node)
            if not isinstance(parent, ast.Expr) and w.callee(parent) not in _CONVERTERS:
                w.near = w.module.statement_of(node)
                w.plan.overrides[node] = _as_before(w, node)


def _arrives(w: Writer, node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute):
        is_read = isinstance(node.ctx, ast.Load)
        return is_read and w.holds(node, Tensor) and not w.lifted(node.value)
    callees = [callee for frame in w.frames(node) for site, callee in frame.callees if site is node]
    return any(frame.traced for callee in callees for frame in w.analysis.frames_of[callee.node])


def _as_before(w: Writer, node: ast.expr) -> str:
    value, text = w.value(node), w.text(node)
    if isinstance(value, Stack):
        is_numbers = isinstance(value.item, Tensor) and value.item.role is Role.NUMBER
        return w.fill("$x.numpy().tolist()" if is_numbers else "tf.unstack($x)", x=text)
    if isinstance(value, Seq) and value.kind in ("tuple", "list"):
        if all(has_role(part, Role.ARRAY) and w.holds_lifted(part) for part in parts(value)):
            return w.fill(f"{value.kind}(part.numpy() for part in $x)", x=text)
    if not isinstance(value, Tensor):
        raise w.refusal(
            Cause.CALLERS_DIFFER,
            f"{w.quoted(node)} would hold tensors, where eager code expects Python or NumPy values",
        )
    if value.role is Role.NUMBER and dtypes.kind(value.dtype) in "bif":
        return w.call(dtypes.PYTHON_TYPE[dtypes.kind(value.dtype)], text)
    return w.fill("$x.numpy().decode()" if value.role is Role.TEXT else "$x.numpy()", x=text)
