"""How a module's own imports spell a library, which a canonical name no longer tells."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.program.project import Module


class Import(NamedTuple):
    name: str  # that it binds
    path: str
    statement: ast.Import | ast.ImportFrom


def imports_of(module: Module) -> Iterator[Import]:
    """Those of the top level, under conditions too."""
    for node in walk_scope(module.tree.body, (ast.FunctionDef, ast.ClassDef, ast.expr)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                yield Import(name, alias.name if alias.asname else name, node)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                path = f"{'.' * node.level}{node.module}.{alias.name}"
                yield Import(alias.asname or alias.name, path, node)


def root_of(node: ast.AST) -> str:
    """`tf`, for `tf.nn.relu`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
