"""Work out from a chart which starts an edit can reach."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.targets import Targets
from graphsafe.analysis.domain.values import Class, ModuleValue
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.run.parts import Part
from graphsafe.analysis.run.results import Analysis, closure
from graphsafe.engine.incremental.chart import (
    Chart,
    Sheet,
    digest_of,
    far_reaching,
    guesses_of,
    top_of,
)
from graphsafe.engine.incremental.outlines import TOP, Unit, outline, unit_at

LARGEST_SHARE = 0.6  # of a whole analysis, past which one is as cheap, and renews the chart


class Edits:
    """How a project differs from its chart."""

    def __init__(
        self,
        chart: Chart,
        project: Project,
        targets: Collection[Path],
        settled: Collection[Path] = (),
    ) -> None:
        """The caller has the findings of the `settled` targets, for as long as nothing reaches them."""
        self._chart = chart
        self._sheets = list(chart.sheets.values())
        self._paths = list(chart.sheets)
        self._now = {str(path): module for path, module in project.modules.items()}
        self._places = {self._now[p]: n for n, p in enumerate(chart.sheets) if p in self._now}
        self._modules = {place: module for module, place in self._places.items()}
        self._importers: dict[int, list[int]] = defaultdict(list)
        for place, sheet in enumerate(self._sheets):
            for imported in sheet.imports:
                self._importers[imported].append(place)
        self._outlines: dict[Module, list[Unit]] = {}  # of the edited files
        self._changed: dict[int, set[str]] = defaultdict(set)
        self._renamed: set[tuple[int, str]] = set()
        self._whole_files: set[int] = set()
        self._starts = 0
        self.reach_far = False
        self._compare()
        self._follow_top_levels()
        self.unreached = set(settled)
        self._add_troubles(set(targets) - self.unreached)

    def part(self) -> Part | None:
        """None where only a whole analysis will do."""
        started, frames = self._started(), self._chart.frames
        if self.reach_far or sum(frames[p] for p in started) > LARGEST_SHARE * sum(frames):
            return None
        for place in started:
            self._starts |= top_of(place) | guesses_of(place)
        kept = {
            self._modules[p] for p in started if self._sheets[p].was_started and p in self._modules
        }
        switched, eager_models = (
            {self._modules[place] for place in places}
            for places in (self._chart.switched, self._chart.eager_models)
        )
        flags: dict[str, Any] = self._chart.flags
        return Part(
            kept - self._outlines.keys(),
            set(self._outlines),
            self._may_guess,
            Targets(**flags),
            switched,
            eager_models,
            self._imports,
        )

    def is_known_to_parse(self, module: Module) -> bool:
        sheet = None if module in self._outlines else self._sheets[self._places[module]]
        return bool(sheet and sheet.was_checked and TOP not in sheet.troubled)

    def widen(self, analysis: Analysis) -> bool:
        """Take in what the edited code turned out to do. Say whether there was any such thing."""
        before = self._starts
        targets = analysis.world.targets
        self.reach_far |= targets.named_flags() != self._chart.flags
        self.reach_far |= any(self._changes_what_others_read(analysis))
        reached = {(f.module, f.node) for f in analysis.live if f.module in self._places}
        run = {(self._places[m], self._unit_of(m, node).name) for m, node in reached}
        for place, sheet in enumerate(self._sheets):
            if sheet.was_started and not before >> 2 * place & 3:
                for name, starts in sheet.starts.items():
                    if name and not starts & ~before and (place, name) not in run:
                        self._starts |= guesses_of(place)  # it has lost its last caller
        return self.reach_far or self._starts != before

    def _changes_what_others_read(self, analysis: Analysis) -> Iterator[bool]:
        for writes in analysis.world.writes.by_name.values():
            for write in writes.values():
                module, home = write.frame.module, _module_holding(write.owner)
                if home and home is not module and module in self._outlines:
                    changed = self._changed.get(self._places.get(module, -1))
                    yield changed is None or self._unit_of(module, write.node).name in changed

    def _units(self, module: Module) -> list[Unit]:
        known = self._outlines.get(module) or self._sheets[self._places[module]].units
        return known or [Unit(TOP, 0, 0, "", [], False)]

    def _unit_of(self, module: Module, node: ast.AST) -> Unit:
        return unit_at(self._units(module), getattr(node, "lineno", 0))

    def _may_guess(self, module: Module, node: ast.AST, is_inner: bool) -> bool:
        """Not at a function that a start outside the part calls."""
        if module not in self._places:
            return True
        sheet, name = self._sheets[self._places[module]], self._unit_of(module, node).name
        if is_inner:
            return sheet.was_started or module in self._outlines
        return name in sheet.guessed or not name or not sheet.starts.get(name, 0) & ~self._starts

    def _imports(self) -> dict[Module, set[Module]]:
        return {
            module: {self._modules[p] for p in self._sheets[place].imports if p in self._modules}
            for module, place in self._places.items()
        }

    def _compare(self) -> None:
        for place, (path, sheet) in enumerate(self._chart.sheets.items()):
            if (module := self._now.get(path)) is None:
                self.reach_far |= bool(sheet.far_reaching)
                self._change_file(place)
            elif digest_of(module.source) != sheet.digest:
                self._compare_file(place, sheet, module)
        for path, module in self._now.items():
            if path not in self._chart.sheets:
                units = self._outlines[module] = outline(module)
                self.reach_far |= bool(far_reaching(module.source, units))
                word = _whole_word((module.folder if module.is_package else module.path).stem)
                for other, place in self._places.items():
                    if word.search(other.source.text):
                        self._change_file(place)

    def _compare_file(self, place: int, sheet: Sheet, module: Module) -> None:
        self._starts |= top_of(place)
        units = self._outlines[module] = outline(module)
        old, new = ({unit.name: unit for unit in each} for each in (sheet.units, units))
        far = {*sheet.far_reaching, *far_reaching(module.source, units)}
        self.reach_far |= place in (*self._chart.switched, *self._chart.eager_models)
        for name in old.keys() | new.keys():
            was, now = old.get(name), new.get(name)
            if was and now and was.digest == now.digest:
                continue
            self.reach_far |= name in far
            self._change_unit(place, name)
            if not (was and now and was.is_function and now.is_function):
                for unit in filter(None, (was, now)):
                    for word in unit.binds:
                        self._change_name(place, word)

    def _change_unit(self, place: int, name: str) -> None:
        self._changed[place].add(name)
        if name == TOP:
            self._change_file(place)
        self._starts |= self._sheets[place].starts.get(name, 0)

    def _change_file(self, place: int) -> None:
        """Any value that the top level makes may differ, here and wherever it is imported."""
        for each in self._importing(place) - self._whole_files:
            self._whole_files.add(each)
            for name, starts in self._sheets[each].starts.items():
                self._changed[each].add(name)
                self._starts |= starts

    def _importing(self, place: int) -> set[int]:
        return set(closure([place], lambda each: self._importers[each]))

    def _change_name(self, place: int, word: str) -> None:
        """A name of the top level holds something else."""
        if (place, word) in self._renamed or place not in self._modules:
            return
        self._renamed.add((place, word))
        alone, dotted = _whole_word(word), re.compile(rf"\.{word}\b")
        for each in self._importing(place) & self._modules.keys():
            module = self._modules[each]
            if word not in module.source.text:
                continue
            for found in (alone if each == place else dotted).finditer(module.source.text):
                unit = unit_at(self._units(module), module.source.line_at(found.start()))
                if unit.is_function or word not in unit.binds:
                    self._change_unit(each, unit.name if unit.is_function else TOP)
            for unit in self._units(module):
                if unit.name.startswith("from ") and alone.search(unit.name):
                    for bound in [word] if word in unit.binds else unit.binds:
                        self._change_name(each, bound)
            if "import *" in module.source.text:
                self._change_name(each, word)

    def _follow_top_levels(self) -> None:
        """A top level that runs changed code may make other values."""
        tops = sum(map(top_of, range(len(self._sheets))))
        done = 0
        while running := tops & ~done & self._running_changed_code():
            done |= running
            for place in range(len(self._sheets)):
                if running & top_of(place):
                    self._change_file(place)

    def _running_changed_code(self) -> int:
        starts = 0
        for place, names in self._changed.items():
            for name in names - {TOP}:
                starts |= self._sheets[place].starts.get(name, 0)
        return starts

    def _add_troubles(self, paths: set[Path]) -> None:
        """A chart holds no finding, so each is found again."""
        for path in paths:
            self._starts |= self._troubled_starts(path)
        started = sum(top_of(place) | guesses_of(place) for place in self._started())
        if reached := {path for path in self.unreached if self._troubled_starts(path) & started}:
            self.unreached -= reached
            self._add_troubles(reached)

    def _troubled_starts(self, path: Path) -> int:
        starts = 0
        if (place := self._places.get(self._now.get(str(path)))) is not None:  # type: ignore[arg-type]
            sheet = self._sheets[place]
            for name in sheet.troubled:
                starts |= sheet.starts.get(name, 0) | top_of(place)
        return starts

    def _started(self) -> list[int]:
        return [place for place in range(len(self._sheets)) if self._starts >> 2 * place & 3]


def _whole_word(word: str) -> re.Pattern[str]:
    return re.compile(rf"\b{re.escape(word)}\b")


def _module_holding(owner: object) -> Module | None:
    """The module, if the object is one that lasts as long as that does."""
    if isinstance(owner, ModuleValue):
        return owner.module
    home = owner.frame if isinstance(owner, Class) else getattr(owner, "home", owner)
    return home.module if isinstance(home, Frame) and not home.function else None
