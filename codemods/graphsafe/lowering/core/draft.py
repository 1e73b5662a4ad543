"""A fix while it is being written."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.program.flow import Flow
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.rewrite.apply import line_edits
from graphsafe.rewrite.fix import Addition, Edit, Fix
from graphsafe.rewrite.style import Style


class Refusal(Exception):
    """No fix can be written. The message tells the user why."""

    def __init__(self, reason: str, at: tuple[Module, ast.AST] | None = None) -> None:
        super().__init__(reason)
        self.at = at  # the code that has no graph form


class OtherWidth(Refusal):
    """The fix needs its Python numbers held in another dtype."""


class NothingToWrite(Refusal):
    """The code means the same for tensors, as it stands."""


class Width(NamedTuple):
    """The dtypes in which one fix holds the Python ints and floats that become tensors."""

    int: str = "int32"
    float: str = "float32"


class Workshop:
    """What all the fixes of one analysis share."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.events: dict[ast.AST, list[Event]] = defaultdict(list)
        self.by_hazard: dict[Hazard, list[Event]] = defaultdict(list)
        self.in_frame: dict[Frame, list[Event]] = defaultdict(list)
        for event in analysis.events:
            self.events[event.node].append(event)
            self.by_hazard[event.hazard].append(event)
            self.in_frame[event.frame].append(event)
        self.names_taken: dict[ast.AST, set[str]] = defaultdict(set)
        self._styles: dict[Module, Style] = {}
        self._flows: dict[ast.AST, Flow] = {}

    def style(self, module: Module) -> Style:
        if module not in self._styles:
            self._styles[module] = Style(module.source, module.tree)
        return self._styles[module]

    def flow(self, scope: ast.AST) -> Flow:
        if scope not in self._flows:
            self._flows[scope] = Flow(scope)
        return self._flows[scope]


@dataclass(eq=False)
class Draft:
    workshop: Workshop
    group: frozenset[ast.AST] = frozenset()  # the origins that turn into tensors together
    width: Width = field(default_factory=Width)
    hazards: frozenset[Hazard] = frozenset()
    runs_today: bool = False  # the fault is silent, so a fix that may crash is no fix
    edits: list[Edit] = field(default_factory=list)
    additions: list[Addition] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    names: list[tuple[ast.AST, str]] = field(default_factory=list)

    def checkpoint(self) -> tuple[int, int, int, int]:
        return len(self.edits), len(self.additions), len(self.doubts), len(self.names)

    def roll_back(self, checkpoint: tuple[int, int, int, int]) -> None:
        edits, additions, doubts, names = checkpoint
        del self.edits[edits:], self.additions[additions:], self.doubts[doubts:], self.names[names:]

    def finish(self) -> Fix:
        if not self.edits:
            raise NothingToWrite("graphsafe has no graph form for this")
        for scope, name in self.names:
            self.workshop.names_taken[scope].add(name)
        modules = self.workshop.analysis.project.modules
        by_line = [
            edit
            for path in sorted({edit.path for edit in self.edits})
            for edit in line_edits(modules[path].source, [e for e in self.edits if e.path == path])
        ]
        return Fix(by_line, self.additions, self.doubts[0] if self.doubts else "", self.group)
