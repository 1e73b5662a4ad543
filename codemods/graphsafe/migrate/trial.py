"""Try the removal of one escape on a copy of the sources, with all the fixes that it needs."""

from __future__ import annotations

import ast
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from enum import Enum, auto
from itertools import chain
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import Unknown, Value
from graphsafe.analysis.domain.world import Sighting, World
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.diagnosis import Diagnoser, Diagnosis
from graphsafe.engine.passes import MAX_PASSES, write_obstacle
from graphsafe.engine.proposals import applied
from graphsafe.engine.workspace import Workspace
from graphsafe.fitness import gate
from graphsafe.fitness.checks import calls, differences, errors, speed, state, targets, tensors
from graphsafe.fitness.checks.layers.kept_losses import check_kept_losses
from graphsafe.fitness.checks.layers.masks import check_masks
from graphsafe.fitness.objections import Cause, Objection, Objections, Refusal
from graphsafe.fitness.region import Region, callee_name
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


class Need(Enum):
    """What a trial waits for. Whoever runs it can so serve many at once."""

    TEXT = auto()  # with its fixes applied
    ANALYSIS = auto()
    GATE = auto()  # an analysis for the gate, if the last one was only fit to write fixes

    def __await__(self) -> Generator[Need, None, None]:
        yield self


class Trial:
    """Each step raises `Held` where the escape has to stay."""

    def __init__(
        self,
        space: Workspace,
        project: Project,
        base: Analysis,
        places: list[Place],
        new_steps: set[str],
    ) -> None:
        """`new_steps` are the names that the trials on this copy have given to functions."""
        self.space, self.places, self.new_steps = space, places, new_steps
        self.project = self.first = project
        self.entry_points = list(space.settings.entry_points)
        self.doubts: list[Objection] = []
        self.analysis = base
        self.sites: list[ast.AST] = []
        self.fixes: list[Fix] = []  # that are still to be applied
        self.edited: set[Path] = set()
        self.adds = False  # an import, a helper or a name of the top level
        self.shortened: list[str] = []  # long lines that were longer still
        self.is_finished = False
        self._workshop: Workshop | None = None
        self._took_arrays = self._wants_arrays = self._is_for_gate = False
        self._analysed: tuple[object, ...] | None = None
        self.arrays: ast.AST | None = None
        self.observed: Observed | None = None
        self.rests_on_run = False
        self.given: dict[str, Value] = {}  # what the parameters of a step are taken to hold
        self.region_of: Callable[[], Region] | None = None  # once it can be told

    async def analyse(self, with_arrays: bool = False) -> None:
        """With arrays, what enters as a NumPy array today is still one, until `lift_arrays`."""
        has_arrays = self.arrays and self.arrays in self.analysis.frames_holding
        is_current = self.arrays if with_arrays else not has_arrays
        if not (is_current and self._analysed == (self.places, self.given)):
            self._wants_arrays = with_arrays
            await Need.ANALYSIS

    def find_sites(self, project: Project) -> None:
        self.sites = [site for place in self.places if (site := place.find(project))]
        self.arrays = ast.copy_location(ast.Pass(), self.sites[0]) if self._wants_arrays else None

    def take_analysis(self, workshop: Workshop, is_for_gate: bool) -> None:
        self.analysis, self._workshop, self._is_for_gate = workshop.analysis, workshop, is_for_gate
        self._analysed = self.places, dict(self.given)

    def take_fixes(self) -> list[Fix]:
        fixes, self.fixes = self.fixes, []
        return fixes

    async def written(self) -> Module:
        """The escape's file, with all that has been written so far."""
        await Need.TEXT
        return self.project.modules[self.places[0].path]

    async def finish(self) -> None:
        self.is_finished = True
        await Need.TEXT

    def _new_workshop(self) -> Workshop:
        assert self._workshop
        return self._workshop.cleared()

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

    def write(self, edit: Callable[[WriterFor], None]) -> bool:
        """Take what `edit` writes for the next analysis, and say whether it wrote anything."""
        draft = Draft(self._new_workshop())
        try:
            edit(lambda module, node: Translator(draft, module, module.statement_of(node)))
        except Held:
            raise
        except Refusal as refusal:
            raise self.held(*refusal.objection[:2]) from None
        if draft.edits:
            self._apply([(draft.finish(), self.module, self.sites[0])], draft.workshop)
        return bool(draft.edits)

    def _apply(self, fixes: list[Blamed], workshop: Workshop) -> None:
        for fix, module, node in fixes:
            sources = {edit.path: self.project.modules[edit.path].source for edit in fix.edits}
            if obstacle := write_obstacle(self.space, fix, sources, {}):
                raise Held(Cause.INTERNAL, obstacle, module, node)
            draws = (
                (event.frame.module, event.node)
                for event in workshop.by_hazard[Hazard.RANDOM]
                if event.node in fix.covers
            )
            place = next(draws, (module, node))
            self.doubts += [Objection(each.cause, each.reason, *place) for each in fix.doubts]
        for fix, _, _ in fixes:
            self.fixes.append(fix)
            self.edited.update(edit.path for edit in fix.edits)
            self.adds |= bool(fix.additions)
            self._analysed = None if fix.edits else self._analysed
        self.adds |= bool(workshop.names_taken[self.module.tree])

    def cut(self, edit: Callable[[WriterFor], None]) -> None:
        """Like `write`, for edits that only shorten lines. Those are not wrapped."""
        self.write(edit)
        source = self.module.source
        lines = applied(self.analysis, self.fixes).get(source.path, source).lines
        before = set(source.lines)
        if (before - set(lines)) <= set(self.first.modules[source.path].source.lines):
            self.shortened += [line for line in lines if line not in before]

    def fold_loops(self, region: Region) -> bool:
        loops = {
            node: frame.module
            for frame, node in region.nodes()
            if isinstance(node, ast.For) and speed.is_slow_loop(frame, node)
        }

        def fold(writer: WriterFor) -> None:
            for loop, module in loops.items():
                if not any(other is not loop and other in ast.walk(loop) for other in loops):
                    folding.fold(writer(module, loop), loop)

        return self.write(fold)

    async def lift_arrays(self, region_of: Callable[[], Region]) -> None:
        """Rewrite the code that takes NumPy arrays for the tensors that take their place."""
        self.region_of = region_of
        await self.analyse(with_arrays=True)
        while self.fold_loops(region := region_of()):
            await self.analyse(with_arrays=True)
        holders = [frame for frame in region.entries if self.arrays in frame.origins]
        if holders and self.arrays:
            self._took_arrays = True
            events = [Event(Hazard.NUMPY, self.arrays, frame, ()) for frame in holders]
            workshop = self._new_workshop()
            workshop.add(events)
            lifter = Lifter(workshop, self.analysis.events)
            try:
                self._apply([(lifter.fix(events[0]), holders[0].module, holders[0].node)], workshop)
            except NothingToWrite:
                pass
            except Refusal as refusal:
                cause, reason, module, node, _ = refusal.objection
                if cause is Cause.USE_HAS_NO_FORM:
                    raise _without_form(module, node, self.analysis.world) from None
                raise Held(cause, reason, holders[0].module, holders[0].node) from None

    async def settle(self, region_of: Callable[[], Region]) -> Region:
        """Fix the region's faults until none is left, then judge what the rules cannot."""
        self.region_of = region_of
        for _ in range(MAX_PASSES):
            await self.analyse()
            region = region_of()
            models.include_called_objects(region)
            heed(calls.check_libraries(region))
            workshop = self._new_workshop()
            if fixes := self._fixes(region, workshop):
                self._apply(fixes, workshop)
            elif self._is_for_gate:
                self.heed(state.check_hazards(region), self._objections(region))
                return region
            else:
                self._wants_arrays = False
                await Need.GATE
        raise self.held(Cause.INTERNAL, "its fixes do not come to an end")

    def _fixes(self, region: Region, workshop: Workshop) -> list[Blamed]:
        events = [event for event in self.analysis.events if event.frame in region.frames]
        diagnoser = Diagnoser(self.analysis, self.space.settings, workshop)
        diagnoses = diagnoser.diagnose_working(events)
        for module, node, _ in diagnoser.failures:
            raise Held(Cause.INTERNAL, "graphsafe failed on it", module, node)
        found = [(d.fix, d.module, d.problem.node) for d in diagnoses if d.fix]
        if diagnoses and not found:
            held = _unfixable(diagnoses[0])
            held.for_want_of = diagnoses[0].refusal
            raise held
        return _apart(found or self._exact_conversions(workshop, events))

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

    async def other_obstacles(self) -> list[Objection]:
        """What else would hold the escape. A fault that has a fix is none, nor is what it brings."""
        if not self.region_of:
            return []
        found: list[Objection] = []
        with suppress(Refusal):
            await self.analyse()
            region = self.region_of()
            found += calls.check_libraries(region)
            events = [event for event in self.analysis.events if event.frame in region.frames]
            diagnoser = Diagnoser(self.analysis, self.space.settings, self._new_workshop())
            diagnoses = diagnoser.diagnose_working(events)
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
            differences.check_sparse_gradients(region),
            check_kept_losses(region),
            check_masks(region),
            errors.check_recovery(region),
            speed.check_loops(region, self._first_text),
            tensors.check_uses(region, lambda frame: self._took_arrays or self.has_changed(frame)),
        )

    def _first_text(self, frame: Frame) -> str:
        module = frame.module
        first = self.first.modules[module.path]
        if first.source is module.source:
            return first.source.segment(frame.node)
        node = first.function_named(module.qualified_name(frame.node))
        return first.source.segment(node) if node else ""

    def has_changed(self, frame: Frame) -> bool:
        text = frame.module.source.segment(frame.node)
        return text not in self.first.modules[frame.module.path].source.text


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
