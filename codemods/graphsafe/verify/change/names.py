"""The names that a piece of code reads and binds. An attribute is spelled with its dot: `.rate`."""

import ast
from collections.abc import Iterator

from graphsafe.knowledge import registry
from graphsafe.verify.change.pairing import Definition, Named, called_name


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement or a function, without those of the scopes inside it."""
    pending = list(ast.iter_child_nodes(node))
    while pending:
        child = pending.pop()
        yield child
        if not isinstance(child, Named | ast.Lambda | ast.comprehension):
            pending += ast.iter_child_nodes(child)


def reads(node: ast.AST) -> set[str]:
    found = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load):
            found.add(each.id)
        elif isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Load):
            found.add("." + each.attr)
        elif isinstance(each, ast.AugAssign):
            found |= _spelled(each.target)
        elif isinstance(each, ast.ImportFrom):
            found |= {"." + alias.name for alias in each.names}
    if isinstance(node, Definition | ast.Lambda):
        shared = (each for each in ast.walk(node) if isinstance(each, ast.Global | ast.Nonlocal))
        local = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        local |= {name for each in own_nodes(node) for name in _bound_by(each)}
        found -= local - {name for each in shared for name in each.names}
    return found


def _spelled(target: ast.AST) -> set[str]:
    if isinstance(target, ast.Subscript):
        return _spelled(target.value)
    if isinstance(target, ast.Attribute):
        return {"." + target.attr}
    return {target.id} if isinstance(target, ast.Name) else set()


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, Named):
        return [node.name]
    if isinstance(node, ast.alias) and node.name != "*":
        return [node.asname or node.name.partition(".")[0]]
    return [node.id] if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else []


def bound(statement: ast.AST) -> list[str]:
    nodes = [statement] if isinstance(statement, Named) else own_nodes(statement)
    return sorted({name for node in nodes for name in _bound_by(node)})


def definitions(node: ast.AST) -> dict[str, set[str]]:
    """Where each name that a scope binds comes from."""
    found: dict[str, set[str]] = {}
    for each in own_nodes(node):
        if isinstance(each, ast.Import | ast.ImportFrom):
            module = "." * vars(each).get("level", 0) + (vars(each).get("module") or "")
            for alias in each.names:
                origin = alias.name if module or alias.asname else alias.name.partition(".")[0]
                for name in _bound_by(alias):
                    found.setdefault(name, set()).add(f"{module}.{origin}".lstrip("."))
        elif not isinstance(each, ast.alias):
            for name in _bound_by(each):
                found.setdefault(name, set()).add(type(each).__name__)
    return found


def attributes_set(statement: ast.AST) -> list[tuple[str, str]]:
    """Each `self.rate = ...`, as the object's name and the attribute."""
    if isinstance(statement, Named):
        return []
    return [
        (node.value.id, node.attr)
        for node in own_nodes(statement)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and isinstance(node.value, ast.Name)
    ]


def filled_in(statement: ast.AST) -> set[str]:
    """The containers that a statement changes in place."""
    found: set[str] = set()
    for node in () if isinstance(statement, Named) else own_nodes(statement):
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            found |= _spelled(node)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            mutates = registry.mutates(called_name(node))
            found |= _spelled(node.func.value) if mutates else set()
    return found


def written(statement: ast.AST) -> set[str]:
    attributes = {"." + attribute for _, attribute in attributes_set(statement)}
    return {*bound(statement), *attributes, *filled_in(statement)}
