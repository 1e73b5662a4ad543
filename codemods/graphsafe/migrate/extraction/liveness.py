"""The names that flow into a run of statements, and out of it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from graphsafe.analysis.program.flow import def_use, names_in, stored_names, walk_scope

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def free_reads(node: ast.AST, bound: frozenset[str] = frozenset()) -> Iterator[ast.Name]:
    """The uses that mean a name of the scope that `node` stands in, or of one around it."""
    if isinstance(node, ast.Name):
        if not isinstance(node.ctx, ast.Store) and node.id not in bound:
            yield node
        return
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield from [node.target] * (node.target.id not in bound)
    first: list[ast.AST] = []  # evaluated outside the inner scope
    own: set[str] = set()
    if isinstance(node, _FUNCTIONS):
        first = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        own = locals_of(node)
    elif isinstance(node, _COMPREHENSIONS):
        first = [node.generators[0].iter]
        own = set(stored_names(each.target for each in node.generators))
    for part in first:
        yield from free_reads(part, bound)
    for child in ast.iter_child_nodes(node):
        yield from free_reads(child, bound | own)


def bound_by(statements: Iterable[ast.AST]) -> set[str]:
    """By any kind of statement: an import or a `def` too."""
    statements = list(statements)
    names = set(stored_names(statements))
    for node in walk_scope(statements):
        if isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(name := getattr(node, "name", None), str):
            names.add(name)
    return names


def _declared_outer(scope: ast.AST) -> set[str]:
    inner = walk_scope(ast.iter_child_nodes(scope))
    return {name for n in inner if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names}


def locals_of(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> set[str]:
    body = function.body if isinstance(function.body, list) else [function.body]
    parameters = {n.arg for n in walk_scope([function.args]) if isinstance(n, ast.arg)}
    return parameters | bound_by(body) - _declared_outer(function)


def flow_through(statements: Iterable[ast.stmt], assigned: set[str]) -> list[ast.Name]:
    """The uses that may read an earlier value. `assigned` gains the names that every path binds."""
    inputs: list[ast.Name] = []

    def read(*nodes: ast.AST) -> None:
        inputs.extend(name for node in nodes for name in free_reads(node, frozenset(assigned)))

    for statement in statements:
        match statement:
            case ast.With(items=items, body=body):
                for item in items:
                    read(item)
                    assigned.update(stored_names([item]))
                inputs += flow_through(body, assigned)
            case ast.If(test=test, body=body, orelse=orelse):
                read(test)
                sides = set(assigned), set(assigned)
                inputs += flow_through(body, sides[0]) + flow_through(orelse, sides[1])
                assigned |= sides[0] & sides[1]
            case ast.For(target=target, iter=source, body=body, orelse=orelse):
                read(source, target)
                inputs += flow_through(body, assigned | set(stored_names([target])))
                inputs += flow_through(orelse, set(assigned))
            case ast.While(test=test, body=body, orelse=orelse):
                read(test)
                inputs += flow_through(body, set(assigned)) + flow_through(orelse, set(assigned))
            case _:
                read(statement)
                if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
                    assigned.update(stored_names([statement]))
    return inputs


def outputs(scope: ast.AST, inside: set[ast.AST], inputs: list[ast.Name]) -> list[str]:
    """The names that the nodes `inside` bind, and that other code or their next run may read."""
    body: list[ast.stmt] = vars(scope)["body"]
    own = list(walk_scope(body))
    stores = [n for n in own if n in inside and isinstance(n, ast.Name)]
    stores = [n for n in stores if isinstance(n.ctx, ast.Store)]
    readers = [n for s in body for n in free_reads(s) if n not in inside or n in inputs]
    # beniget misses uses in closures and across `try`, and has none for `+=` or `del`.
    direct = set(own)
    unsure = {n.id for n in readers if n not in direct or not isinstance(n.ctx, ast.Load)}
    tried = names_in(node for node in own if isinstance(node, ast.Try))
    unsure |= {n.id for n in tried if not isinstance(n.ctx, ast.Load)} & {n.id for n in readers}
    users = def_use(scope)

    def is_read(store: ast.Name) -> bool:
        reached = users.get((store.lineno, store.col_offset)) if users else None
        return any(
            use.id == store.id and (reached is None or (use.lineno, use.col_offset) in reached)
            for use in readers
        )

    unsure |= _declared_outer(scope)
    return list(dict.fromkeys(n.id for n in stores if n.id in unsure or is_read(n)))
