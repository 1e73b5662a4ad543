"""Drop the imports that a migration has left without a use."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from pathlib import Path

from graphsafe.rewrite.removal import without_statement
from graphsafe.source import Source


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
