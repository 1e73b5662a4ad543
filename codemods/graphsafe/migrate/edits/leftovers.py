"""Drop the imports, and the second names, that a migration has left without a purpose."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from graphsafe.inputs.source import Source
from graphsafe.rewrite.removal import without_statement


def without_aliases(before: Source, after: Source) -> Source:
    """`values = prices`, once `.numpy()` has gone. Only lines that are new anyway get the other name."""
    old_lines, cuts = set(before.lines), []
    for function in ast.walk(after.parse()):
        for statement in function.body if isinstance(function, ast.FunctionDef) else ():
            uses = _uses_of_alias(function, statement)
            lines = [after.lines[n - 1] for n in (statement.lineno, *(use.lineno for use in uses))]
            if uses and old_lines.isdisjoint(lines) and "#" not in lines[0]:
                name = ast.unparse(vars(statement)["value"])
                cuts += [
                    without_statement(after, statement),
                    *((*after.span(use), name) for use in uses),
                ]
    text = after.text
    for start, end, new in sorted(cuts, reverse=True):
        text = text[:start] + new + text[end:]
    return after.with_text(text)


def _uses_of_alias(function: ast.AST, statement: ast.stmt) -> list[ast.Name]:
    """The reads of a second name for a parameter, where neither name is ever bound again."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name(id=name)):
            nodes = list(ast.walk(function))
            bound = Counter(
                node.arg if isinstance(node, ast.arg) else node.id
                for node in nodes
                if isinstance(node, ast.arg)
                or (isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
            )
            is_parameter = any(
                isinstance(n, ast.arg) and n.arg == name for n in ast.walk(vars(function)["args"])
            )
            is_plain = not any(
                isinstance(n, ast.JoinedStr | ast.Global | ast.Nonlocal) for n in nodes
            )
            if is_parameter and is_plain and bound[alias] == bound[name] == 1:
                return [
                    n
                    for n in nodes
                    if isinstance(n, ast.Name) and n.id == alias and isinstance(n.ctx, ast.Load)
                ]
    return []


def without_orphans(before: Source, after: Source, project: Mapping[Path, Source]) -> Source:
    """Only `import a` and `from a import b`, and only where nothing else could be relying on them."""
    if after.path.name == "__init__.py" or after.notebook:
        return after
    for statement in reversed(after.parse().body):
        if isinstance(statement, ast.Import | ast.ImportFrom) and len(statement.names) == 1:
            alias = statement.names[0]
            name = alias.asname or alias.name
            if (
                name.isidentifier()
                and _is_orphan(name, statement, before, after)
                and not _is_exported(name, after, project)
            ):
                start, end, text = without_statement(after, statement)
                after = after.with_text(after.text[:start] + text + after.text[end:])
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
