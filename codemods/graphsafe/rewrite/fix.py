"""A fix: edits that are applied together or not at all."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from graphsafe.fitness.objections import Objection, note


class Edit(NamedTuple):
    path: Path
    start: int
    end: int
    text: str


class Addition(NamedTuple):
    """An import or a helper function. A file gets it once, however many fixes need it."""

    path: Path
    text: str
    is_import: bool
    first_use: int  # a line


@dataclass(eq=False)
class Fix:
    edits: list[Edit]
    additions: list[Addition] = field(default_factory=list)
    doubts: tuple[Objection, ...] = ()  # why it is unsafe
    covers: frozenset[ast.AST] = frozenset()  # the faulty nodes that it repairs
    settled: frozenset[ast.AST] = frozenset()  # late changes that the graph will now see
    remarks: tuple[str, ...] = ()  # likely mistakes of the owner's that it keeps
    is_checked: bool = False  # its result is known to compile

    @property
    def doubt(self) -> str:
        return note(self.doubts)

    def in_file(self, path: Path) -> tuple[list[Edit], list[Addition]]:
        edits = [edit for edit in self.edits if edit.path == path]
        return edits, [addition for addition in self.additions if addition.path == path]

    def overlaps(self, other: Fix) -> bool:
        return any(
            mine.path == theirs.path and mine.start <= theirs.end and theirs.start <= mine.end
            for mine in self.edits
            for theirs in other.edits
        )
