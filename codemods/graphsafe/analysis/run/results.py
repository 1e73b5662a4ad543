"""What the interpreter found, reduced to the calls that can really happen."""

from __future__ import annotations

import ast
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from graphsafe.analysis.deployment import saved, xla
from graphsafe.analysis.domain.frames import Frame, Trace, TraceKind
from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.targets import Targets
from graphsafe.analysis.domain.values import Instance, Unknown, Unseen, Value, parts
from graphsafe.analysis.domain.world import CONTENTS, Seen, Sighting, WhatIf, Write
from graphsafe.analysis.keras3.move import Move
from graphsafe.analysis.models.targets import held_by
from graphsafe.analysis.program.flow import last_word
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.retracing import events as retracing
from graphsafe.analysis.run.interpreter import Interpreter
from graphsafe.analysis.run.parts import Part
from graphsafe.analysis.state import first_calls, late_variables, leaks, stale
from graphsafe.analysis.state.calls import Calls
from graphsafe.inputs.pins import Keras3
from graphsafe.model import Step

Node = TypeVar("Node")


class Analysis:
    def __init__(
        self,
        project: Project,
        keras: int,
        entry_points: Iterable[str] = (),
        progress: Callable[[int, int], None] = lambda done, total: None,
        what_if: WhatIf | None = None,
        targets: Targets | None = None,
        seen: Mapping[tuple[Path, str], Seen] | None = None,
        claim: Keras3 = Keras3.ASSUMED,
        part: Part | None = None,
        with_scripts: bool = False,
    ) -> None:
        """`targets` are those of an earlier analysis, which a what-if may not read enough to find."""
        self.project = project
        self.mentioning = cache(self._mentioning)
        self._memos: dict[object, Any] = {}
        entries = list(entry_points)

        def interpreted(known: Targets) -> Interpreter:
            world = Interpreter(project, keras, what_if, part)
            world.targets, world.seen = known.flags(), seen or {}
            world.interpret(entries, progress, with_scripts)
            return world

        world = interpreted(part.targets if part else targets or Targets())
        is_policy_late = world.targets.other_floats and world.targets.assumed_float32
        if is_policy_late and (world.events or what_if):
            world = interpreted(world.targets)
        self.world = world
        self.live = reachable(self._real_starts())
        self._traced_by: dict[Frame, Frame | Trace] = {}
        self.traces_entering: dict[Frame, list[Trace]] = defaultdict(list)
        self._follow_traces()
        self.events = [event for event in world.events if self._happens(event)]
        calls = self.calls = Calls(self.live, self.callers, self.traces_entering, self.is_traced)
        self.events = [
            *leaks.judged(calls, world.writes, self.events),
            *first_calls.events(calls, world.writes, self.events),
            *late_variables.events(calls),
        ]
        self.events = stale.judged(calls, world, self.events)
        if not what_if:
            self.events += retracing.events(calls)
            self.events += [*xla.events(world, calls), *saved.events(world, calls)]
        if keras == 3 and not what_if:
            self.keras_3 = Move(project, calls, claim)
            self.events += self.keras_3.events()

    def remembering(self, function: Callable[..., Node]) -> Callable[..., Node]:
        """A function whose first argument is this analysis, with a cache that ends with that."""
        if function not in self._memos:
            self._memos[function] = cache(partial(function, self))
        return self._memos[function]  # type: ignore[no-any-return]

    def release(self) -> None:
        """End its use. Cutting its cycles is far quicker than a collection among the syntax trees."""
        contexts = self.world.contexts
        for frame in {*self.live, *contexts.frames.values()}:
            for name in Frame.__slots__:
                delattr(frame, name)
        for instance in contexts.instances.values():
            instance.attributes.clear()
        for holder in (contexts, self.world, self):
            vars(holder).clear()

    def _real_starts(self) -> list[Frame]:
        """The modules, and the guessed calls of whatever nothing else calls."""
        world = self.world
        called = set(world.contexts.called_wrappers)
        for frame in (*world.contexts.frames.values(), *world.contexts.module_frames.values()):
            if world.what_if and frame.module.is_test:
                continue  # code that only tests call is there for callers out of sight
            called |= {callee.node for _, callee in frame.callees} - {frame.node}
        guesses = [root.driver for root in world.roots if root.guess not in called]
        starts = [*world.contexts.module_frames.values(), *guesses]
        # Functions that only call each other would otherwise all be dropped.
        reached = {frame.node for frame in reachable(starts)}
        for root in world.roots:
            if any(callee.node not in reached for _, callee in root.driver.callees):
                starts.append(root.driver)
                reached |= {frame.node for frame in reachable([root.driver])}
        return starts

    def _follow_traces(self) -> None:
        pending: deque[Frame] = deque()
        for frame in self.live:
            for trace in frame.traces:
                if not self._runs_eagerly(trace):
                    for entry in trace.entries:
                        self.traces_entering[entry].append(trace)
                        if self._traced_by.setdefault(entry, trace) is trace:
                            pending.append(entry)
        while pending:
            frame = pending.popleft()
            started_here = {entry for trace in frame.traces for entry in trace.entries}
            for _, callee in frame.callees:
                is_new = callee not in self._traced_by and callee not in started_here
                if callee.mode.traced and is_new:
                    self._traced_by[callee] = frame
                    pending.append(callee)

    def _runs_eagerly(self, trace: Trace) -> bool:
        if trace.always or self.world.what_if:
            return False
        owners, owner = self.world.escapes.owners, trace.owner
        if isinstance(owner, Instance) or trace.kind is TraceKind.KERAS:
            cls = owner.cls if isinstance(owner, Instance) else None
            if owner in owners or cls in owners or trace.module in self._under_unseen_eager_model:
                return True
            if isinstance(owner, Instance) and cls and owner.site is cls.node:
                if cls in self._eager_classes:
                    return True
        return trace.module in self._under_eager_switch

    @cached_property
    def _eager_classes(self) -> set[object]:
        return {owner.cls for owner in self.world.escapes.owners if isinstance(owner, Instance)}

    @cached_property
    def _under_unseen_eager_model(self) -> set[Module]:
        return self.imported_by(self.with_eager_models)

    @cached_property
    def with_eager_models(self) -> set[Module]:
        own = {owner for owner in self.world.escapes.owners if isinstance(owner, Module)}
        return own | self.world.part.with_eager_models if self.world.part else own

    @cached_property
    def switched(self) -> set[Module]:
        own = {frame.module for frame, _ in self.world.escapes.switches if frame in self.live}
        return own | self.world.part.switched if self.world.part else own

    @cached_property
    def _under_eager_switch(self) -> set[Module]:
        return self.under_switches(self.switched) if self.switched else set()

    def under_switches(self, switched: set[Module]) -> set[Module]:
        """The modules of each program in which one of these calls run_functions_eagerly(True)."""
        tests = {module for module in switched if module.is_test}  # each turns it on for itself
        programs = switched - tests
        importers = {m for m, used in self.imports.items() if used & programs and not m.is_test}
        return self.imported_by(programs | importers) | tests

    @cached_property
    def imports(self) -> dict[Module, set[Module]]:
        find, part = self.project.find, self.world.part
        return (part.imports() if part else {}) | {
            module: {m for path, up in names if (path or up) and (m := find(module, path, up))}
            for module, names in self.world.contexts.imports.items()
        }

    def imported_by(self, modules: set[Module]) -> set[Module]:
        return set(closure(modules, lambda module: self.imports.get(module, ())))

    def _happens(self, event: Event) -> bool:
        return event.frame in (self.live if event.treatment.fails_eagerly else self._traced_by)

    def is_traced(self, frame: Frame) -> bool:
        return frame in self._traced_by

    def trace_of(self, frame: Frame) -> Trace | None:
        link = self._traced_by.get(frame)
        while isinstance(link, Frame):
            link = self._traced_by[link]
        return link

    def kinds_entering(self, frames: Iterable[Frame]) -> set[TraceKind]:
        return {trace.kind for frame in frames for trace in self.traces_entering.get(frame, ())}

    def chain(self, frame: Frame) -> tuple[Step, ...]:
        """The shortest chain of calls that makes a frame traced."""
        steps = []
        link: Frame | Trace | None = frame if frame in self._traced_by else None
        while isinstance(link, Frame):
            steps.append(_step(link.module, link.node, _name(link)))
            link = self._traced_by[link]
        if link:
            steps.append(_step(link.module, link.site, link.label))
        return tuple(reversed(steps))

    @cached_property
    def frames_of(self) -> dict[ast.AST, list[Frame]]:
        frames = defaultdict(list)
        for frame in self.live:
            if frame.facts or frame.function:
                frames[frame.node].append(frame)
        return frames

    @cached_property
    def frames_holding(self) -> dict[ast.AST, list[Frame]]:
        """The frames that hold a value from each origin."""
        frames = defaultdict(list)
        for frame in self.live:
            for origin in frame.origins:
                frames[origin].append(frame)
        return frames

    @cached_property
    def callers(self) -> dict[Frame, list[tuple[Frame, ast.AST]]]:
        callers = defaultdict(list)
        for frame in self.live:
            for site, callee in frame.callees:
                callers[callee].append((frame, site))
        return callers

    def _mentioning(self, module: Module) -> list[Module]:
        """The module, and the files other than tests that could import it."""
        word = module.folder.name if module.is_package else module.path.stem
        apart = self.world.what_if.apart if self.world.what_if else ()
        others = (each for path, each in self.project.modules.items() if path not in apart)
        return [m for m in others if m is module or (m.mentions(word) and not m.is_test)]

    @cached_property
    def changes_inside(self) -> dict[object, list[Write]]:
        """The writes to contents: by their object, by its identity, and by how it is spelt."""
        writes = defaultdict(list)
        for write in self.world.writes.by_name.get(CONTENTS, {}).values():
            for owner in getattr(write.owner, "options", [write.owner]):
                keys = (
                    [] if isinstance(owner, Unknown) else [owner, *getattr(owner, "identity", ())]
                )
                for key in (last_word(write.target), *keys):
                    writes[key].append(write)
        return writes

    def frames_above(self, frames: Iterable[Frame]) -> set[Frame]:
        """These, and all that lead to them."""
        return set(closure(frames, lambda frame: (caller for caller, _ in self.callers[frame])))

    def entries_above(self, frame: Frame) -> set[Frame]:
        """The first frames of all the traces that reach this one."""
        above = closure([frame], lambda f: (c for c, _ in self.callers[f] if self.is_traced(c)))
        return {each for each in above if each in self.traces_entering}

    @cached_property
    def sightings(self) -> list[Sighting]:
        return [each for each in self.world.escapes.sightings if each.call.frame in self.live]

    @property
    def takes_gradients(self) -> bool:
        return self.world.targets.takes_gradients

    def is_compiled(self, frame: Frame) -> bool:
        """May XLA compile it?"""
        return frame.mode.xla or frame in self._in_compiled_models

    @cached_property
    def _in_compiled_models(self) -> dict[Frame, None]:
        """Layers are followed as a model is built, before its `compile` asks for XLA."""
        models = self.world.targets.compiled
        held = held_by(*models)
        classes = {each.cls for each in held if isinstance(each, Instance) and each.cls}
        layers = [
            layer
            for each in held
            if isinstance(each, Instance)
            for role in ("layers", "functional")
            if (listed := each.state.get(role))
            for layer in (listed, *parts(listed))
        ]
        has_unseen = any(isinstance(each, (Unknown, Unseen)) for each in (*models, *layers))

        def may_be_held(owner: Value | None) -> bool:
            if has_unseen or owner in held:
                return True
            if not (isinstance(owner, Instance) and owner.cls):
                return False
            return owner.cls in classes or owner.site is owner.cls.node  # or its maker is unseen

        entries = [
            entry
            for entry, traces in (self.traces_entering.items() if models else ())
            if any(trace.kind is TraceKind.KERAS and may_be_held(trace.owner) for trace in traces)
        ]
        return closure(entries, lambda frame: (c for _, c in frame.callees if c.traced))


def closure(starts: Iterable[Node], linked: Callable[[Node], Iterable[Node]]) -> dict[Node, None]:
    """The starts and all that their links lead to, nearest first."""
    seen = dict.fromkeys(starts)
    pending = deque(seen)
    while pending:
        for node in linked(pending.popleft()):
            if node not in seen:
                seen[node] = None
                pending.append(node)
    return seen


def reachable(starts: list[Frame]) -> dict[Frame, None]:
    return closure(starts, lambda frame: (callee for _, callee in frame.callees))


def _name(frame: Frame) -> str:
    owner = frame.function.owner if frame.function else None
    name = getattr(frame.node, "name", "<lambda>")
    return f"{owner.node.name}.{name}" if owner else name


def _step(module: Module, node: ast.AST, name: str) -> Step:
    written = getattr(node, "lineno", 1)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        written = node.func.end_lineno
    cell, line = module.source.locate(written or 1)
    return Step(name, module.source.name, line, cell)
