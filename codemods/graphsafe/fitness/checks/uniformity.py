"""Tell whether the items of a list all have one shape, so that they can be stacked."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.values import Function, Method, Partial, known
from graphsafe.fitness.view import View
from graphsafe.knowledge import registry

_SIZED_BY_DATA = ("mask", "split", "ragged_vector", "image", "unsure")
_SIZED_BY_ARGUMENT = ("range", "repeat", "same_rank", "given", "vector", "resize", "matrix")


def may_vary(w: View, item: ast.expr, depth: int = 4) -> bool:
    """Could the shape of an item depend on the values that it is computed from?"""
    if all(shapes.is_fixed(size) or size == shapes.BATCH for size in w.tensor(item).shape):
        return False
    match item:
        case ast.Name():
            definition = w.definition(item)
            return definition is not None and depth > 0 and may_vary(w, definition, depth - 1)
        case ast.Slice(lower=lower, upper=upper):
            is_window = (
                isinstance(upper, ast.BinOp)
                and lower is not None
                and w.text(upper.left) == w.text(lower)
                and not w.is_tensor(upper.right)
            )
            return any(
                bound is not None and w.is_tensor(bound) for bound in (lower, upper)
            ) and not (is_window and known(w.value(getattr(upper, "right", item))) == 1)
        case ast.Subscript() if w.dtype_of(item.slice) == "bool":
            return True
        case ast.ListComp() | ast.GeneratorExp():
            return any(
                clause.ifs or not isinstance(clause.iter, ast.Name) for clause in item.generators
            ) or may_vary(w, item.elt, depth)
        case ast.Call() if _call_may_vary(w, item):
            return True
    return any(
        may_vary(w, child, depth)
        for child in ast.iter_child_nodes(item)
        if isinstance(child, ast.expr) and not (isinstance(item, ast.Call) and child is item.func)
    )


def _call_may_vary(w: View, call: ast.Call) -> bool:
    op = registry.op(w.callee(call))
    if op is None:
        callee = w.value(call.func)
        if isinstance(
            callee, Function | Partial
        ):  # a size that the analysis lost may come from data
            return not all(w.rank(a) is None for a in call.args if w.is_tensor(a)) or _returns_cut(
                callee
            )
        return w.callee(call).startswith("tf.unique") or (
            isinstance(callee, Method) and callee.name == "split"
        )
    if op.shape in _SIZED_BY_DATA or (op.shape == "where" and len(call.args) == 1):
        return True
    sizing = (
        call.args
        if op.shape == "range" or not op.operands or op.parameters[0] not in op.operands
        else call.args[1:]
    )
    return op.shape in _SIZED_BY_ARGUMENT and any(
        w.is_tensor(node) and "shape" not in w.text(w.parent(node))
        for a in sizing
        for node in ast.walk(a)
        if isinstance(node, ast.Name)
    )


def _returns_cut(callee: Function | Partial) -> bool:
    function = callee.function if isinstance(callee, Partial) else callee
    words = ("boolean_mask", "where", "unique", "range", "repeat", "tile", "split")
    return not isinstance(function, Function) or any(
        isinstance(node, ast.Slice) or getattr(node, "attr", "") in words
        for node in ast.walk(function.node)
    )


def is_stacked_by_all(w: View, users: list[ast.AST]) -> bool:
    """Does eager code already fail unless the items have one shape?"""

    def stacks(user: ast.AST) -> bool:
        op = registry.op(w.callee(user))
        return op.shape != "concat" if op else registry.find(w.callee(user)).has("stacks")

    return any(map(stacks, users))


def concatenations(w: View, users: list[ast.AST]) -> list[ast.Call]:
    """The uses, if each is a tf.concat along the first axis."""
    calls = [user for user in users if isinstance(user, ast.Call) and w.callee(user) == "tf.concat"]
    axes = [
        known(w.value(w.arguments(call, ["values", "axis"]).get("axis", call))) for call in calls
    ]
    return calls if len(calls) == len(users) and set(axes) == {0} else []
