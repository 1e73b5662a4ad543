"""Follow KerasTensors from each `keras.Input`, and collect the ops that are applied to them.

The interpreter's values do not tell a KerasTensor from a batch, and one frame may serve both. So
this walks the frames again, and takes from them each callee and each branch that is decided.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, Value
from graphsafe.analysis.keras3.held import Held, join, ops_of, without_ops
from graphsafe.analysis.keras3.walk import Bindings, Walk, is_source
from graphsafe.analysis.program.flow import names_in
from graphsafe.analysis.program.project import Module
from graphsafe.inputs.source import position

_MAY_HAVE_SOURCE = re.compile(r"\bInput\b|\.(out|in)puts?\b")


class Building:
    def __init__(
        self, live: Iterable[Frame], callers: Mapping[Frame, list[tuple[Frame, ast.AST]]]
    ) -> None:
        self.held: dict[ast.AST, Held | None] = {}  # by expression, over all its contexts
        self.ops: dict[ast.AST, list[Frame]] = defaultdict(list)
        self.attributes: dict[Value, Bindings] = defaultdict(dict)
        self._links: dict[ast.AST, ast.AST] = {}
        self._results: dict[Hashable, Held | None] = {}
        self._walks: dict[Frame, Walk] = {}  # the latest of each frame
        eager = [frame for frame in live if not frame.traced and frame.facts]
        self._leading = _leading_to_sources(eager, callers)
        for frame in eager:
            if frame in self._leading and frame not in self._walks:
                self._run(frame, {})
        for frame in eager if self.attributes else ():
            if frame not in self._walks and self._has_holder(frame):
                self._run(frame, {})

    def note(self, node: ast.AST, held: Held) -> None:
        self.held[node] = join(self.held.get(node), held)

    def note_op(self, node: ast.AST, frame: Frame, inputs: list[Held | None]) -> Held:
        self.ops[node].append(frame)
        for other in (*ops_of(*inputs), frame.module.statement_of(node)):
            self._links[self._root(other)] = self._root(node)
        return Held(ops=frozenset([node]))

    def _root(self, node: ast.AST) -> ast.AST:
        while self._links.get(node, node) is not node:
            node = self._links[node]
        return node

    def chains(self) -> list[list[ast.AST]]:
        """The ops of one function that feed each other or share a statement, in source order."""
        chains = defaultdict(list)
        for node in sorted(self.ops, key=position):
            chains[self._root(node)].append(node)
        return list(chains.values())

    def takes_part(self, frame: Frame) -> bool:
        return frame in self._walks

    def follow(self, callee: Frame, arguments: Bindings) -> Held | None:
        given = {name: without_ops(held) for name, held in self._captured(callee).items() if held}
        given |= {name: without_ops(held) for name, held in arguments.items() if held}
        if given or callee in self._leading or self._has_holder(callee):
            return self._run(callee, given)
        return None

    def _captured(self, callee: Frame) -> Bindings:
        captured: Bindings = {}
        outer = callee.outer
        while outer:
            walk = self._walks.get(outer)
            if walk and any(walk.env.values()):
                free = {name.id for name in names_in([callee.node])} & walk.env.keys()
                captured |= {name: walk.env[name] for name in free if callee.home_of(name) is outer}
            outer = outer.outer
        return captured

    def _has_holder(self, frame: Frame) -> bool:
        """Is it a method of an object that keeps KerasTensors?"""
        first = next(iter(frame.env.values()), None) if frame.function else None
        return isinstance(first, Instance) and any(self.attributes.get(first, {}).values())

    def _run(self, frame: Frame, env: Bindings) -> Held | None:
        key = frame, frozenset(env.items())
        if key not in self._results:
            self._results[key] = None  # while a recursive call is under way
            walk = self._walks[frame] = Walk(self, frame, env)
            self._results[key] = without_ops(walk.run())
        return self._results[key]


def _leading_to_sources(
    frames: list[Frame], callers: Mapping[Frame, list[tuple[Frame, ast.AST]]]
) -> set[Frame]:
    modules: set[Module] = {frame.module for frame in frames}
    modules = {module for module in modules if _MAY_HAVE_SOURCE.search(module.source.text)}
    pending = [
        frame
        for frame in frames
        if frame.module in modules and any(is_source(*fact) for fact in frame.facts.items())
    ]
    found = set(pending)
    while pending:
        above = {caller for caller, _ in callers[pending.pop()] if not caller.traced} - found
        found |= above
        pending += above
    return found
