"""Try the removal of one escape on a copy of the sources, with all the fixes that it needs."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import Unknown, Value
from graphsafe.analysis.domain.world import Sighting, WhatIf, World
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.diagnosis import Diagnoser, Diagnosis
from graphsafe.engine.passes import MAX_PASSES, write_obstacle
from graphsafe.engine.proposals import applied
from graphsafe.engine.workspace import Workspace
from graphsafe.fitness import gate
from graphsafe.fitness.checks import calls, differences, errors, speed, state, targets, tensors
from graphsafe.fitness.objections import Cause, Objection, Objections, Refusal
from graphsafe.fitness.region import Region, callee_name
from graphsafe.inputs.source import Source
from graphsafe.lowering.core.draft import Draft, NothingToWrite, Workshop
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.lowering.lift.translate import Translator
from graphsafe.migrate import models
from graphsafe.migrate.edits import folding
from graphsafe.migrate.edits.places import Place
from graphsafe.migrate.observed import Observed
from graphsafe.migrate.policy import UNREACHED, Held, heed, holds, unseen
from graphsafe.rewrite.fix import Fix

_NO_FORM = "graphsafe knows no graph form of it"
Blamed = tuple[Fix, Module, ast.AST]  # with the place to blame for it
WriterFor = Callable[[Module, ast.AST], Writer]  # gives a writer for the code near a node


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
        self.doubts: list[Objection] = []
        self.analysis = base
        self.sites: list[ast.AST] = []
        self._starts = starts
        self.shortened: list[str] = []  # long lines that were longer still
        self._took_arrays = False
        self._analysed: tuple[object, ...] | None = None
        self._arrays: ast.AST | None = None
        self.observed: Observed | None = None
        self.rests_on_run = False
        self.given: dict[str, Value] = {}  # what the parameters of a step are taken to hold
        self.region_of: Callable[[], Region] | None = None  # once it can be told

    def analyse(self, with_arrays: bool = False) -> None:
        """With arrays, what enters as a NumPy array today is still one, until `lift_arrays`."""
        has_arrays = self._arrays in self.analysis.frames_holding
        is_current = self._arrays if with_arrays else not has_arrays
        if is_current and self._analysed == (self.sources, self.places, self.given):
            return
        self._analysed = self.sources, self.places, dict(self.given)
        project = Project(self.space.root, self.sources, self.analysis.project)
        self.sites = [site for place in self.places if (site := place.find(project))]
        self._arrays = ast.copy_location(ast.Pass(), self.sites[0]) if with_arrays else None
        modules = frozenset(project.modules[path] for path in self._starts)
        entries = [entry for entry in self.entry_points if self._starts_at(project, entry)]
        reads = self.observed.reads if self.observed else {}
        arrays = dict.fromkeys(self.sites, self._arrays) if self._arrays else {}
        given = dict.fromkeys(self.sites, self.given)
        what_if = WhatIf(frozenset(self.sites), modules, arrays, given, reads)
        world = self.analysis.world
        self.analysis = Analysis(
            project, world.keras, entries, what_if=what_if, targets=world.targets
        )

    def _starts_at(self, project: Project, entry: str) -> bool:
        return any(m.path in self._starts for m in project.named(entry.rpartition(":")[0]))

    @property
    def module(self) -> Module:
        return self.analysis.project.modules[self.places[0].path]

    def held(self, cause: Cause, reason: str) -> Held:
        """Blame the escape itself."""
        return Held(cause, reason, self.module, self.sites[0])

    def sightings(self, site: ast.AST) -> list[Sighting]:
        found = [each for each in self.analysis.sightings if each.site is site]
        if not found:
            raise unseen(UNREACHED, self.module, site)
        return found

    def write(self, edit: Callable[[WriterFor], None]) -> None:
        """Apply what `edit` writes."""
        draft = Draft(Workshop(self.analysis))
        try:
            edit(lambda module, node: Translator(draft, module, module.statement_of(node)))
        except Held:
            raise
        except Refusal as refusal:
            raise self.held(*refusal.objection[:2]) from None
        if draft.edits:
            self._apply([(draft.finish(), self.module, self.sites[0])])

    def _apply(self, fixes: list[Blamed]) -> None:
        for fix, module, node in fixes:
            if obstacle := write_obstacle(self.space, fix, self.sources, {}):
                raise Held(Cause.INTERNAL, obstacle, module, node)
            draws = (
                (event.frame.module, event.node)
                for event in self.analysis.events
                if event.hazard is Hazard.RANDOM and event.node in fix.covers
            )
            place = next(draws, (module, node))
            self.doubts += [Objection(each.cause, each.reason, *place) for each in fix.doubts]
        changed = applied(self.analysis, [each[0] for each in fixes])
        self.sources = self.sources | changed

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
        self.region_of = region_of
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
                self._apply([(lifter.fix(events[0]), holders[0].module, holders[0].node)])
            except NothingToWrite:
                pass
            except Refusal as refusal:
                cause, reason, module, node, _ = refusal.objection
                if cause is Cause.USE_HAS_NO_FORM:
                    raise _without_form(module, node, self.analysis.world) from None
                raise Held(cause, reason, holders[0].module, holders[0].node) from None

    def settle(self, region_of: Callable[[], Region]) -> Region:
        """Fix the region's faults until none is left, then judge what the rules cannot."""
        self.region_of = region_of
        for _ in range(MAX_PASSES):
            self.analyse()
            region = region_of()
            models.include_called_objects(region)
            heed(calls.check_libraries(region))
            if not (fixes := self._fixes(region)):
                self.heed(state.check_hazards(region), self._objections(region))
                return region
            self._apply(fixes)
        raise self.held(Cause.INTERNAL, "its fixes do not come to an end")

    def _fixes(self, region: Region) -> list[Blamed]:
        events = [event for event in self.analysis.events if event.frame in region.frames]
        diagnoser = Diagnoser(self.analysis, self.space.settings)
        diagnoses = diagnoser.diagnose_working(events)
        for module, node, _ in diagnoser.failures:
            raise Held(Cause.INTERNAL, "graphsafe failed on it", module, node)
        found = [(d.fix, d.module, d.problem.node) for d in diagnoses if d.fix]
        if diagnoses and not found:
            raise _unfixable(diagnoses[0])
        return _apart(found or self._exact_conversions(diagnoser.workshop, events))

    def _exact_conversions(self, workshop: Workshop, events: list[Event]) -> list[Blamed]:
        """`check` reports AutoGraph's 32-bit int() only where it sees a larger value."""
        lifter, found = Lifter(workshop, events), []
        for event in events:
            if event.hazard is Hazard.CONVERSION:
                with suppress(Refusal):
                    found.append((lifter.fix(event), event.frame.module, event.node))
        return found

    def heed(self, *checks: Objections) -> None:
        self.doubts += heed(chain(*checks))

    def _in_light_of_run(self, region: Region, found: Objections) -> Objections:
        """A run shows whether a store that may change what the graph reads does so."""
        for each in found:
            if not self.observed or each.cause not in (Cause.MAY_GO_STALE, Cause.WRITE_UNSEEN):
                yield each
            elif changed := next(self._changed_reads(region), None):
                yield changed
                yield each._replace(cause=Cause.STALE_READ)
            else:
                self.rests_on_run = True

    def _changed_reads(self, region: Region) -> Objections:
        for frame, node in region.nodes() if self.observed and self.observed.changed else ():
            if self.observed and isinstance(node, ast.Name | ast.Attribute):
                is_passed = getattr(node, "id", "") in frame.env and not keras.kind_of(
                    frame.facts[node]
                )
                if (
                    not is_passed
                    and (frame.module.path, ast.unparse(node)) in self.observed.changed
                ):
                    yield Objection(
                        Cause.STALE_READ, "it changed between calls, in the run", frame.module, node
                    )

    def other_obstacles(self) -> list[Objection]:
        """What else would hold the escape. A fault that has a fix is none, nor is what it brings."""
        if not self.region_of:
            return []
        found: list[Objection] = []
        with suppress(Refusal):
            self.analyse()
            region = self.region_of()
            found += calls.check_libraries(region)
            events = [event for event in self.analysis.events if event.frame in region.frames]
            diagnoses = Diagnoser(self.analysis, self.space.settings).diagnose_working(events)
            found += [_unfixable(each).objection for each in diagnoses if not each.fix]
            judged = {each.module.statement_of(each.problem.node) for each in diagnoses}
            for each in self._objections(region):
                is_judged = each.module.statement_of(each.node) in judged
                if not is_judged and not (judged and each.cause is Cause.NEEDS_VALUE):
                    found.append(each)
        return list(filter(holds, found))

    def _objections(self, region: Region) -> Objections:
        return chain(
            calls.check_calls(region),
            self._in_light_of_run(region, gate.objections(region)),
            targets.check_targets(region),
            differences.check_first_trace(region),
            differences.check_inner_sources(region),
            errors.check_recovery(region),
            speed.check_loops(region, self._first_text),
            tensors.check_uses(region, lambda frame: self._took_arrays or self.has_changed(frame)),
        )

    def _first_text(self, frame: Frame) -> str:
        module = frame.module
        first = self.first_sources[module.path]
        if first is module.source:
            return first.segment(frame.node)
        node = Module(module.path, first).function_named(module.qualified_name(frame.node))
        return first.segment(node) if node else ""

    def has_changed(self, frame: Frame) -> bool:
        text = frame.module.source.segment(frame.node)
        return text not in self.first_sources[frame.module.path].text


def _apart(fixes: Iterable[Blamed]) -> list[Blamed]:
    """A fix that overlaps an earlier one waits for the next pass."""
    chosen: list[Blamed] = []
    for each in fixes:
        if not any(each[0].overlaps(other[0]) for other in chosen):
            chosen.append(each)
    return chosen


def _without_form(module: Module, node: ast.AST, world: World) -> Held:
    """Where a value is unknown because of a library call inside the node, name that call."""
    frames = (f for f in world.contexts.frames.values() if f.module is module and node in f.facts)
    for frame in frames:
        for part in reversed(list(ast.walk(node))):
            value = frame.facts.get(part)
            if callee_name(frame, part) and isinstance(value, Unknown) and value.origins:
                return Held(Cause.USE_HAS_NO_FORM, _NO_FORM, module, part)
    return Held(Cause.USE_HAS_NO_FORM, _NO_FORM, module, node)


def _unfixable(diagnosis: Diagnosis) -> Held:
    problem, refusal = diagnosis.problem, diagnosis.refusal
    event, place = problem.event, (diagnosis.module, problem.node)
    assert refusal is not None
    if refusal.cause is Cause.USE_HAS_NO_FORM:
        return _without_form(refusal.module, refusal.node, event.frame.world)
    if event.hazard is Hazard.HOST_CALL:
        return Held(*calls.why_not(event.name), *place)
    if event.treatment.frozen and not event.treatment.lifts:
        return Held(*state.reason_of(event), *place)
    reason = f"{event.treatment.frozen or problem.message}; {refusal.reason}"
    return Held(refusal.cause, reason, *place)
