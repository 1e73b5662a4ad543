"""Drop the imports whose last use a change took, and those that it added and then did not need."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

import libcst as cst

from graphsafe.inputs.magics import MARKED
from graphsafe.inputs.source import Source
from graphsafe.rewrite.removal import with_cuts, without_statement
from graphsafe.rewrite.tidy.trees import code


def without_orphans(old: Source, new: Source, project: Iterable[Source]) -> Source:
    before, after = old.parse(), new.parse()
    known = {_bound(alias) for statement in _imports(before) for alias in statement.names}
    orphans = {_bound(alias) for statement in _imports(after) for alias in statement.names}
    orphans -= _used(after)
    # A package offers what it imports, and the next cell of a notebook is still to be written.
    is_open = new.path.name == "__init__.py" or new.notebook or MARKED.search(new.text)
    taken = set() if is_open else orphans & known & _used(before)
    others = [other for other in project if other.path != new.path]
    orphans = orphans - known | {name for name in taken if not _is_exported(name, new, others)}
    for statement in reversed(_imports(after)):
        kept = [_bound(alias) not in orphans for alias in statement.names]
        lines = new.lines[statement.lineno - 1 : statement.end_lineno]
        if not all(kept) and not any("#" in line for line in lines):
            cut = without_statement(new, statement)
            if any(kept):
                cut = *new.span(statement), _with_only(new.segment(statement), kept)
            new = new.with_text(with_cuts(new.text, [cut]))
    return new


def _imports(tree: ast.Module) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _used(tree: ast.Module) -> set[str]:
    """Also the names in `__all__`, in quoted annotations and in doctests."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Constant) and isinstance(text := node.value, str):
            if ">>>" in text or re.fullmatch(r"[\w.]+(\[.*\])?( \| .*)?", text):
                names.update(re.findall(r"(?<![\w.])\w+", text))
    return names


def _with_only(text: str, kept: list[bool]) -> str:
    statement = cst.ensure_type(cst.parse_statement(text), cst.SimpleStatementLine).body[0]
    assert isinstance(statement, cst.Import | cst.ImportFrom)
    assert not isinstance(statement.names, cst.ImportStar)
    names = [alias for alias, stays in zip(statement.names, kept, strict=True) if stays]
    names[-1] = names[-1].with_changes(comma=statement.names[-1].comma)
    return code(statement.with_changes(names=names))


def _is_exported(name: str, source: Source, others: list[Source]) -> bool:
    """May another module take it from this one?"""
    stem = re.escape(source.path.stem)
    taken = re.compile(rf"\b{stem}(\.{name}\b| +import +(\*|[^\n(]*\b{name}\b|\([^)]*\b{name}\b))")
    for other in others:
        if source.path.stem in other.text:
            aliases = re.findall(rf"\b{stem} +as +(\w+)", other.text)
            if taken.search(other.text) or any(f"{each}.{name}" in other.text for each in aliases):
                return True
    return False
