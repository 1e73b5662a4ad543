"""Small questions about how a call or a list is written."""

import ast
from collections.abc import Iterable

from graphsafe.fitness.view import View


def passed_to(call: ast.Call) -> list[ast.expr]:
    """Every argument as it is written, a starred one with its star."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def has_starred(items: Iterable[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


def sole_argument(view: View, node: ast.AST, *callees: str) -> ast.expr | None:
    """The one positional argument, where `node` calls one of these."""
    if isinstance(node, ast.Call) and view.callee(node) in callees and len(node.args) == 1:
        return node.args[0]
    return None
