"""Name a node so that it is found again after its file has been edited."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from graphsafe.analysis.program.project import Module, Project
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

    def after_removing(self, gone: Iterable[Place]) -> Place:
        earlier = sum(other[:3] == self[:3] and other.ordinal < self.ordinal for other in gone)
        return self._replace(ordinal=self.ordinal - earlier)


def _label(node: ast.AST) -> str:
    if isinstance(node, ast.With):  # a step that moves out takes its inner tapes along
        return ast.unparse(node)
    if isinstance(node, ast.Call):
        return _label(node.func) + "()"
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else type(node).__name__


def _alike(module: Module, scope: str, label: str) -> list[ast.AST]:
    top = scope.partition(".")[0]
    statements = (each for each in module.tree.body if getattr(each, "name", top) == top)
    nodes = (node for each in statements for node in ast.walk(each) if _label(node) == label)
    return sorted((node for node in nodes if module.qualified_name(node) == scope), key=position)


def original_line(original: Source, now: Source, line: int) -> int:
    """Where a line of the edited file was in the file on disk."""
    if now.text != original.text:
        for _, old_start, old_end, start, end in opcodes(original.lines, now.lines):
            if start < line <= end:
                near = max(min(old_start + line - start, old_end), 1)
                code = now.lines[line - 1].strip()  # a step's lines move, and change their indent
                same = (n for n, old in enumerate(original.lines, 1) if old.strip() == code)
                return min(same, key=lambda number: abs(number - near), default=near)
    return line
