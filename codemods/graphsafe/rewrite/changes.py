"""Pair the functions that a fix has changed with what they were."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from graphsafe.analysis.program.flow import first_line
from graphsafe.inputs.source import Source


class Change(NamedTuple):
    """A function, or a statement outside any, whose text is new."""

    node: ast.stmt
    earlier: tuple[ast.stmt, ...]  # what it took the place of; nothing, for a helper


def whole_lines(source: Source, statement: ast.stmt) -> tuple[int, int]:
    end = source.line_starts[statement.end_lineno or statement.lineno] - 1
    return source.line_starts[first_line(statement) - 1], end


def changes(old: Source, new: Source) -> list[Change]:
    before, after = dict(_by_text(old)), list(_by_text(new))
    kept = {key for key, _ in after}
    gone = defaultdict(list)
    for (name, text), node in before.items():
        if (name, text) not in kept:
            gone[name].append(node)
    earlier = {name: tuple(nodes) for name, nodes in gone.items()}
    return [Change(node, earlier.get(key[0], ())) for key, node in after if key not in before]


def _by_text(source: Source) -> Iterator[tuple[tuple[str, str], ast.stmt]]:
    for name, node in _units(source.parse().body, ""):
        start, end = whole_lines(source, node)
        yield (name, source.text[start:end]), node


def _units(body: list[ast.stmt], owner: str) -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _units(node.body, f"{owner}{node.name}.")
        else:
            yield owner + getattr(node, "name", ""), node
