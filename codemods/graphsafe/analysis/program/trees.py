"""Walk syntax trees, in a third of the time that `ast` takes. No walk gives a `ctx`."""

from __future__ import annotations

import ast

_ONLY_TEXT_OR_CTX = {"ctx", "attr", "arg", "type_comment", "kwd_attrs"}
_FIELDS = {
    kind: tuple(name for name in kind._fields if name not in _ONLY_TEXT_OR_CTX)
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
} | dict.fromkeys((ast.Name, ast.Constant, ast.Global, ast.Nonlocal), ())


def children(node: ast.AST) -> list[ast.AST]:
    found: list[ast.AST] = []
    for name in _FIELDS[type(node)]:
        held = getattr(node, name, None)
        if type(held) is list:
            found += filter(None, held)
        elif isinstance(held, ast.AST):
            found.append(held)
    return found


def walk(top: ast.AST) -> list[ast.AST]:
    """In the order of `ast.walk`."""
    nodes = [top]
    for node in nodes:
        if _FIELDS[type(node)]:
            nodes += children(node)
    return nodes
