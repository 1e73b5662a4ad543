"""Try the removal of one escape on a copy of the sources, with all the fixes that it needs."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import Unknown
from graphsafe.analysis.domain.world import Sighting, WhatIf, World
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.diagnosis import Diagnoser, Diagnosis
from graphsafe.engine.passes import MAX_PASSES, write_obstacle
from graphsafe.engine.proposals import applied
from graphsafe.engine.workspace import Workspace
from graphsafe.fitness import calls, models, speed, state, tensors
from graphsafe.fitness.region import Held, Region, WriterFor, callee_name
from graphsafe.inputs.source import Source
from graphsafe.lowering.core.draft import Draft, NothingToWrite, Refusal, Workshop
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.lowering.lift.translate import Translator
from graphsafe.migrate.edits import folding
from graphsafe.migrate.edits.places import Place
from graphsafe.rewrite.fix import Fix

_NO_FORM = "graphsafe knows no graph form of it"
_UNWRAPPED = 10**6


class Trial:
    """Each step raises `Held` where the escape has to stay."""

    def __init__(
        self,
        space: Workspace,
        sources: dict[Path, Source],
        base: Analysis,
        starts: set[Path],
        places: list[Place],
    ) -> None:
        """`starts` are the files whose code leads to the escape."""
        self.space, self.sources, self.places = space, sources, places
        self.first_sources = sources
        self.entry_points = list(space.settings.entry_points)
        self.doubts: list[Held] = []
        self.analysis = base
        self.sites: list[ast.AST] = []
        self._starts = starts
        self.shortened: list[str] = []  # long lines that were longer still
        self._took_arrays = False
        self._analysed: tuple[dict[Path, Source], list[Place]] | None = None
        self._arrays: ast.AST | None = None

    def analyse(self, with_arrays: bool = False) -> None:
        """With arrays, what enters as a NumPy array today is still one, until `lift_arrays`."""
        has_arrays = self._arrays in self.analysis.frames_holding
        if self._analysed == (self.sources, self.places) and (
            bool(self._arrays) if with_arrays else not has_arrays
        ):
            return
        self._analysed = self.sources, self.places
        project = Project(self.space.root, self.sources, self.analysis.project)
        self.sites = [site for place in self.places if (site := place.find(project))]
        self._arrays = ast.copy_location(ast.Pass(), self.sites[0]) if with_arrays else None
        modules = frozenset(project.modules[path] for path in self._starts)
        entries = [entry for entry in self.entry_points if self._starts_at(project, entry)]
        what_if = WhatIf(frozenset(self.sites), modules, self._arrays)
        self.analysis = Analysis(project, self.analysis.world.keras, entries, what_if=what_if)

    def _starts_at(self, project: Project, entry: str) -> bool:
        return any(
            module.path in self._starts for module in project.named(entry.rpartition(":")[0])
        )

    @property
    def module(self) -> Module:
        return self.analysis.project.modules[self.places[0].path]

    def sightings(self, site: ast.AST) -> list[Sighting]:
        analysis = self.analysis
        found = [
            each
            for each in analysis.world.escapes.sightings
            if each.site is site and each.call.frame in analysis.live
        ]
        if not found:
            raise Held(self.module, site, "graphsafe cannot follow the code that reaches it")
        return found

    def write(self, edit: Callable[[WriterFor], None]) -> None:
        """Apply what `edit` writes."""
        draft = Draft(Workshop(self.analysis))
        try:
            edit(lambda module, node: Translator(draft, module, module.statement_of(node)))
            self._apply([(draft.finish(), Held(self.module, self.sites[0], ""))])
        except NothingToWrite:
            return
        except Refusal as refusal:
            raise Held(self.module, self.sites[0], str(refusal)) from None

    def _apply(self, fixes: list[tuple[Fix, Held]]) -> None:
        """Each fix comes with the place to blame for it."""
        for fix, blame in fixes:
            blame.reason = write_obstacle(self.space, fix, self.sources, {}) or fix.doubt
            if blame.reason != fix.doubt:
                raise blame
            if fix.doubt:
                draws = (
                    e
                    for e in self.analysis.events
                    if e.hazard is Hazard.RANDOM and e.node in fix.covers
                )
                self.doubts.append(
                    next((Held(e.frame.module, e.node, fix.doubt) for e in draws), blame)
                )
        self.sources = self.sources | applied(self.analysis, [fix for fix, _ in fixes], _UNWRAPPED)

    def cut(self, edit: Callable[[WriterFor], None]) -> None:
        """Like `write`, for edits that only shorten lines. Those are not wrapped."""
        path = self.places[0].path
        before = set(self.sources[path].lines)
        self.write(edit)
        first = set(self.first_sources[path].lines)
        if (before - set(self.sources[path].lines)) <= first:
            self.shortened += [line for line in self.sources[path].lines if line not in before]

    def fold_loops(self, region: Region) -> bool:
        loops = {
            node: frame.module
            for frame, node in region.nodes()
            if isinstance(node, ast.For) and speed.is_slow_loop(frame, node)
        }
        before = self.sources

        def fold(writer: WriterFor) -> None:
            for loop, module in loops.items():
                if not any(other is not loop and other in ast.walk(loop) for other in loops):
                    folding.fold(writer(module, loop), loop)

        self.write(fold)
        return self.sources is not before

    def lift_arrays(self, region_of: Callable[[], Region]) -> None:
        """Rewrite the code that takes NumPy arrays for the tensors that take their place."""
        self.analyse(with_arrays=True)
        while self.fold_loops(region := region_of()):
            self.analyse(with_arrays=True)
        holders = [frame for frame in region.entries if self._arrays in frame.origins]
        if holders and self._arrays:
            self._took_arrays = True
            events = [Event(Hazard.NUMPY, self._arrays, frame, ()) for frame in holders]
            self.analysis.events += events
            lifter = Lifter(Workshop(self.analysis), self.analysis.events)
            try:
                self._apply([(lifter.fix(events[0]), Held(holders[0].module, holders[0].node, ""))])
            except NothingToWrite:
                pass
            except Refusal as refusal:
                if refusal.at:
                    raise _without_form(*refusal.at, self.analysis.world) from None
                raise Held(holders[0].module, holders[0].node, str(refusal)) from None

    def settle(self, region_of: Callable[[], Region]) -> Region:
        """Fix the region's faults until none is left, then judge what the rules cannot."""
        for _ in range(MAX_PASSES):
            self.analyse()
            region = region_of()
            models.include_called_objects(region)
            calls.check_libraries(region)
            if not (fixes := self._fixes(region)):
                self._judge(region)
                return region
            self._apply(fixes)
        raise Held(self.module, self.sites[0], "its fixes do not come to an end")

    def _fixes(self, region: Region) -> list[tuple[Fix, Held]]:
        events = [event for event in self.analysis.events if event.frame in region.frames]
        diagnoser = Diagnoser(self.analysis, self.space.settings)
        diagnoses = diagnoser.diagnose_working(events)
        for module, node, _ in diagnoser.failures:
            raise Held(module, node, "graphsafe failed on it")
        found = [(d.fix, Held(d.module, d.problem.node, "")) for d in diagnoses if d.fix]
        if diagnoses and not found:
            raise _unfixable(diagnoses[0])
        return _apart(found or self._exact_conversions(diagnoser.workshop, events))

    def _exact_conversions(self, workshop: Workshop, events: list[Event]) -> list[tuple[Fix, Held]]:
        """`check` reports AutoGraph's 32-bit int() only where it sees a larger value."""
        lifter, found = Lifter(workshop, events), []
        for event in events:
            if event.hazard is Hazard.CONVERSION:
                with suppress(Refusal):
                    found.append((lifter.fix(event), Held(event.frame.module, event.node, "")))
        return found

    def _judge(self, region: Region) -> None:
        state.check_hazards(region)
        calls.check_calls(region)
        state.check_side_effects(region)
        state.check_stale_reads(region)
        speed.check_loops(region, self._first_text)
        tensors.check_uses(region, lambda frame: self._took_arrays or self.has_changed(frame))
        self.doubts += region.doubts

    def _first_text(self, frame: Frame) -> str:
        module = frame.module
        first = self.first_sources[module.path]
        if first is module.source:
            return first.segment(frame.node)
        old, name = Module(module.path, first), module.qualified_name(frame.node)
        defined = (node for node in ast.walk(old.tree) if isinstance(node, ast.FunctionDef))
        return next(
            (first.segment(node) for node in defined if old.qualified_name(node) == name), ""
        )

    def has_changed(self, frame: Frame) -> bool:
        text = frame.module.source.segment(frame.node)
        return text not in self.first_sources[frame.module.path].text


def _apart(fixes: Iterable[tuple[Fix, Held]]) -> list[tuple[Fix, Held]]:
    """A fix that overlaps an earlier one waits for the next pass."""
    chosen: list[tuple[Fix, Held]] = []
    for fix, blame in fixes:
        if not any(fix.overlaps(other) for other, _ in chosen):
            chosen.append((fix, blame))
    return chosen


def _without_form(module: Module, node: ast.AST, world: World) -> Held:
    """Where a value is unknown because of a library call inside the node, name that call."""
    for frame in (
        each
        for each in world.contexts.frames.values()
        if each.module is module and node in each.facts
    ):
        for part in reversed(list(ast.walk(node))):
            if (
                callee_name(frame, part)
                and isinstance(value := frame.facts.get(part), Unknown)
                and value.origins
            ):
                return Held(module, part, _NO_FORM)
    return Held(module, node, _NO_FORM)


def _unfixable(diagnosis: Diagnosis) -> Held:
    if diagnosis.obstacle:
        return _without_form(*diagnosis.obstacle, diagnosis.problem.event.frame.world)
    problem = diagnosis.problem
    if problem.event.hazard is Hazard.HOST_CALL:
        return Held(diagnosis.module, problem.node, calls.why_not(problem.event.name))
    reason, is_whole = problem.event.treatment.frozen, not problem.event.treatment.lifts
    return Held(
        diagnosis.module,
        problem.node,
        reason if reason and is_whole else f"{reason or problem.message}; {diagnosis.note}",
    )
