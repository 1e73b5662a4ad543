"""Drop the imports, and the second names, that a migration has left without a purpose."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from graphsafe.analysis.program.flow import Flow, names_in
from graphsafe.inputs.source import Source
from graphsafe.rewrite.removal import with_cuts, without_statement


def without_aliases(before: Source, after: Source) -> Source:
    """`values = prices`, once `.numpy()` has gone. Only lines that are new anyway get the other name."""
    old_lines, cuts = set(before.lines), []
    for function in ast.walk(after.parse()):
        for statement in function.body if isinstance(function, ast.FunctionDef) else ():
            uses = _uses_of_alias(function, statement)
            lines = [after.lines[n - 1] for n in (statement.lineno, *(use.lineno for use in uses))]
            if uses and old_lines.isdisjoint(lines) and "#" not in lines[0]:
                name = ast.unparse(vars(statement)["value"])
                cuts.append(without_statement(after, statement))
                cuts += [(*after.span(use), name) for use in uses]
    return after.with_text(with_cuts(after.text, cuts))


def _uses_of_alias(function: ast.AST, statement: ast.stmt) -> list[ast.Name]:
    """The reads of a second name for a parameter, where neither name is ever bound again."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name(id=name)):
            nodes, names = list(ast.walk(function)), names_in([function])
            bound = Counter(node.arg for node in nodes if isinstance(node, ast.arg))
            bound.update(node.id for node in names if not isinstance(node.ctx, ast.Load))
            if bound[alias] == bound[name] == 1 and name in Flow(function).parameters:
                if not any(isinstance(n, ast.JoinedStr | ast.Global | ast.Nonlocal) for n in nodes):
                    return [n for n in names if n.id == alias and isinstance(n.ctx, ast.Load)]
    return []


def without_orphans(before: Source, after: Source, project: Mapping[Path, Source]) -> Source:
    """Only `import a` and `from a import b`, and only where nothing else could be relying on them."""
    if after.path.name == "__init__.py" or after.notebook:
        return after
    for statement in reversed(after.parse().body):
        if isinstance(statement, ast.Import | ast.ImportFrom) and len(statement.names) == 1:
            alias = statement.names[0]
            name = alias.asname or alias.name
            is_orphan = name.isidentifier() and _is_orphan(name, statement, before, after)
            if is_orphan and not _is_exported(name, after, project):
                after = after.with_text(
                    with_cuts(after.text, [without_statement(after, statement)])
                )
    return after


def _is_orphan(name: str, statement: ast.stmt, before: Source, after: Source) -> bool:
    use = re.compile(rf"(?<![\w.]){name}\b")
    own = len(use.findall(after.segment(statement)))
    is_plain = "#" not in after.lines[statement.lineno - 1]
    return is_plain and len(use.findall(after.text)) == own < len(use.findall(before.text))


def _is_exported(name: str, source: Source, project: Mapping[Path, Source]) -> bool:
    stem = re.escape(source.path.stem)
    taken = re.compile(rf"\b{stem}(\.{name}\b| +import +(\*|[^\n(]*\b{name}\b|\([^)]*\b{name}\b))")
    return any(taken.search(other.text) for other in project.values() if other.path != source.path)
