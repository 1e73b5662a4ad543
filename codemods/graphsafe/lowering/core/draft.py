"""A fix while it is being written."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.objections import Cause, Objection, Refusal
from graphsafe.fitness.view import Index, Width
from graphsafe.rewrite.apply import line_edits
from graphsafe.rewrite.fix import Addition, Edit, Fix
from graphsafe.rewrite.style import Style


class OtherWidth(Refusal):
    """The fix needs its Python numbers held in another dtype."""


class NothingToWrite(Refusal):
    """The code means the same for tensors, as it stands."""


class Workshop(Index):
    """What all the fixes of one analysis share."""

    def __init__(self, analysis: Analysis) -> None:
        super().__init__(analysis)
        self.names_taken: dict[ast.AST, set[str]] = defaultdict(set)
        self.style: Callable[[Module], Style] = cache(
            lambda module: Style(module.source, module.tree)
        )
        self._shared: dict[Hashable, Fix | Refusal] = {}

    def cleared(self) -> Workshop:
        """One that shares the indexes, and in which no fix has been written."""
        fresh = copy(self)
        fresh.names_taken, fresh._shared = defaultdict(set), {}
        return fresh

    def once(self, key: Hashable, write: Callable[[], Fix]) -> Fix:
        """The fix that several findings share, or their refusal."""
        if key not in self._shared:
            try:
                self._shared[key] = write()
            except Refusal as refusal:
                self._shared[key] = refusal
        if isinstance(result := self._shared[key], Refusal):
            raise result
        return result


@dataclass(eq=False)
class Draft:
    workshop: Workshop
    group: frozenset[ast.AST] = frozenset()  # the origins that turn into tensors together
    width: Width = field(default_factory=Width)
    hazards: frozenset[Hazard] = frozenset()
    runs_today: bool = False  # the fault is silent, so a fix that may crash is no fix
    edits: list[Edit] = field(default_factory=list)
    additions: list[Addition] = field(default_factory=list)
    doubts: list[Objection] = field(default_factory=list)
    settled: list[ast.stmt] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    names: list[tuple[ast.AST, str]] = field(default_factory=list)

    def cast_count(self) -> int:
        return sum(edit.text.count("cast(") for edit in self.edits)

    def finish_at(self, event: Event) -> Fix:
        if not self.edits:
            reason = "graphsafe has no graph form for this"
            raise NothingToWrite(Cause.NO_GRAPH_FORM, reason, event.frame.module, event.node)
        return replace(self.finish(), covers=self.group or frozenset([event.node]))

    def finish(self) -> Fix:
        for scope, name in self.names:
            self.workshop.names_taken[scope].add(name)
        modules = self.workshop.analysis.project.modules
        by_line = [
            edit
            for path in sorted({edit.path for edit in self.edits})
            for edit in line_edits(modules[path].source, [e for e in self.edits if e.path == path])
        ]
        return Fix(
            by_line,
            self.additions,
            tuple(self.doubts),
            settled=frozenset(self.settled),
            remarks=tuple(dict.fromkeys(self.remarks)),
        )


class Plan:
    """What has been decided for the nodes of one module."""

    def __init__(self) -> None:
        self.overrides: dict[ast.AST, str] = {}  # nodes whose code is already decided
        self.written: dict[ast.AST, str] = {}
        self.coerced: dict[ast.AST, DType] = {}  # nodes that must come out in a given dtype
        self.coerced_like: dict[ast.AST, ast.AST] = {}  # and a tensor that has that dtype
        self.natural: dict[ast.AST, DType] = {}  # dtypes asked of nodes that can make any
        self.before: dict[ast.AST, tuple[str, ...]] = defaultdict(tuple)  # statements to add
        self.after: dict[ast.AST, tuple[str, ...]] = defaultdict(tuple)
        self.absorbs: dict[ast.AST, ast.stmt] = {}  # the last statement that a new form includes
        self.dropped: set[ast.stmt] = set()  # a later statement does their work
        self.vectors: set[ast.AST] = set()  # arrays whose rank is out of sight, and taken to be 1
        self.appends: dict[ast.AST, DType] = {}  # calls that become TensorArray writes
        self.as_comprehension: dict[ast.AST, ast.For] = {}  # `items = []`, and its loop
        self.loop_indexes: dict[ast.AST, str] = {}  # loops that run over an index, and its name
        self.left_alone: set[ast.AST] = set()  # `if` statements that the next pass converts
        # The casts of each statement that keep every value, and what they cast.
        self.widenings: dict[tuple[ast.AST, str], tuple[str, DType]] = {}
        self.picks: dict[ast.AST, str] = {}  # appends that only name their item, and that name
        self.prelude: list[str] | None = None  # None where nothing can be hoisted


def saved(*owners: Draft | Plan) -> Callable[[], None]:
    """Copy every container that they hold, so that a new field cannot be left out of the undoing."""
    held: list[Any] = [
        each
        for owner in owners
        for each in vars(owner).values()
        if isinstance(each, list | dict | set)
    ]
    copies = [each.copy() for each in held]

    def undo() -> None:
        for each, before in zip(held, copies, strict=True):
            each.clear()
            (each.extend if isinstance(each, list) else each.update)(before)

    return undo
