"""Name a node so that it is found again after its file has been edited."""

from __future__ import annotations

import ast
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.program.trees import walk
from graphsafe.inputs.alignment import opcodes
from graphsafe.inputs.source import Source, position


class Place(NamedTuple):
    """The nth node that is spelt so, in that function. No fix adds or removes an escape."""

    path: Path
    scope: str
    label: str
    ordinal: int

    @classmethod
    def of(cls, module: Module, node: ast.AST) -> Place:
        scope, label = module.qualified_name(node), _label(node)
        return cls(module.path, scope, label, _alike(module, scope, label).index(node))

    def find(self, project: Project) -> ast.AST | None:
        return self.find_in(project.modules[self.path])

    def find_in(self, module: Module) -> ast.AST | None:
        found = _alike(module, self.scope, self.label)
        return found[self.ordinal] if self.ordinal < len(found) else None


class Gone:
    """Escapes that have been removed, each of which moves up the later ones that are spelt alike."""

    def __init__(self, places: Iterable[Place] = ()) -> None:
        self._ordinals: dict[tuple[Path, str, str], list[int]] = defaultdict(list)
        self.add(places)

    def add(self, places: Iterable[Place]) -> None:
        for place in places:
            if place.label not in ("compile()", "FunctionDef"):
                insort(self._ordinals[place[:3]], place.ordinal)

    def moved(self, place: Place) -> Place:
        earlier = bisect_left(self._ordinals.get(place[:3], ()), place.ordinal)
        return place._replace(ordinal=place.ordinal - earlier)


def _label(node: ast.AST) -> str:
    if isinstance(node, ast.With):  # a step that moves out takes its inner tapes along
        return ast.unparse(node)
    if isinstance(node, ast.Call):
        return _label(node.func) + "()"
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else type(node).__name__


def _alike(module: Module, scope: str, label: str) -> list[ast.AST]:
    return _index(module).alike(scope, label)


class _Index:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._named: dict[str | None, list[ast.stmt]] = defaultdict(list)
        for statement in module.tree.body:
            self._named[getattr(statement, "name", None)].append(statement)
        self._labelled, self._scoped = cache(self._labelled_in), cache(self._scoped_in)

    def _labelled_in(self, top: str | None) -> dict[str, list[ast.AST]]:
        nodes = defaultdict(list)
        for node in (node for each in self._named[top] for node in walk(each)):
            nodes[_label(node)].append(node)
        return nodes

    def _scoped_in(self, top: str | None, label: str) -> dict[str, list[ast.AST]]:
        nodes = defaultdict(list)
        for node in sorted(self._labelled(top)[label], key=position):
            nodes[self._module.qualified_name(node)].append(node)
        return nodes

    def alike(self, scope: str, label: str) -> list[ast.AST]:
        own, others = (self._scoped(top, label)[scope] for top in (scope.partition(".")[0], None))
        return sorted([*own, *others], key=position) if own else others


_index = lru_cache(4)(_Index)


def original_line(original: Source, now: Source, line: int) -> int:
    """Where a line of the edited file was in the file on disk."""
    return line if now is original else _alignment(original, now).of(line)


class _Alignment:
    def __init__(self, original: Source, now: Source) -> None:
        self._now = now
        is_edited = now.text != original.text
        self._runs = list(opcodes(original.lines, now.lines)) if is_edited else []
        self._numbers: dict[str, list[int]] = defaultdict(list)
        for number, line in enumerate(original.lines if is_edited else (), 1):
            self._numbers[line.strip()].append(number)

    def of(self, line: int) -> int:
        at = bisect_left(self._runs, line, key=lambda run: run[4])
        if at == len(self._runs):
            return line
        _, old_start, old_end, start, _ = self._runs[at]
        near = max(min(old_start + line - start, old_end), 1)
        same = self._numbers[
            self._now.lines[line - 1].strip()
        ]  # a step's lines change their indent
        after = bisect_left(same, near)
        nearest = same[max(after - 1, 0) : after + 1]
        return min(nearest, key=lambda number: abs(number - near), default=near)


_alignment = lru_cache(4)(_Alignment)
