"""Group the paths of a run into projects, and read their files."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from graphsafe import rules
from graphsafe.analysis.domain.targets import Targets
from graphsafe.analysis.domain.world import Seen
from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.parts import Part
from graphsafe.analysis.run.results import Analysis
from graphsafe.inputs.config import Settings, is_project_root, nearest, project_root
from graphsafe.inputs.files import SUFFIXES, link_problem, list_files, matcher
from graphsafe.inputs.pins import Keras3, keras_3_claim, keras_version
from graphsafe.inputs.requirements import requirement_files
from graphsafe.inputs.source import Source
from graphsafe.model import GraphsafeError, Skipped, UnusableFile, display_path

SettingsFor = Callable[[Path], Settings]
Progress = Callable[[int, int], None]
RECURSION_LIMIT = 50_000  # the interpreter recurses along the project's call chains


@dataclass
class Workspace:
    """One project. All its files are analysed, and only the `targets` are reported and fixed."""

    root: Path
    settings: Settings
    files: list[Path] = field(default_factory=list)
    targets: set[Path] = field(default_factory=set)
    skipped: list[Skipped] = field(default_factory=list)
    seen: Mapping[tuple[Path, str], Seen] = field(default_factory=dict)  # by a run, in this order
    _keras: tuple[Project, int, Keras3] | None = field(default=None, init=False)

    def read(self) -> dict[Path, Source]:
        sources = {}
        for path in self.files:
            try:
                sources[path] = Source.read(path)
            except UnusableFile as error:
                if path in self.targets:
                    self.skipped.append(Skipped(display_path(path), str(error)))
        return sources

    def keras_of(self, project: Project) -> tuple[int, Keras3]:
        if self._keras is None or self._keras[0] is not project:
            texts = (module.source.text for module in project.modules.values())
            pins, stated = requirement_files(self.root), self.settings.keras
            self._keras = project, stated or keras_version(pins, texts), keras_3_claim(pins, stated)
        return self._keras[1:]

    def analyse(
        self,
        sources: dict[Path, Source] | Project,
        progress: Progress,
        part: Part | None = None,
        with_scripts: bool = False,
    ) -> Analysis:
        """`with_scripts` also starts from the files that may only loop around a step."""
        project = sources if isinstance(sources, Project) else Project(self.root, sources)
        keras, claim = self.keras_of(project)
        entries = [
            e for e in self.settings.entry_points if project.named(e.rpartition(":")[0] or "?")
        ]
        while True:
            targets = Targets(gpu=self.settings.gpu)
            analysis = Analysis(
                project,
                keras,
                entries,
                progress,
                targets=targets,
                claim=claim,
                seen=self.seen,
                part=part,
                with_scripts=with_scripts,
            )
            unknown = (entry for entry in self._traced_unseen(analysis) if entry not in entries)
            if not (entry := next(unknown, "")):
                return analysis
            entries.append(entry)

    def _traced_unseen(self, analysis: Analysis) -> Iterator[str]:
        """What a run saw traced and reading does not, outermost first, as entry points."""
        for path, name in self.seen:
            module = analysis.project.modules.get(path)
            function = module and module.function_named(name)
            if function and not any(f.traced for f in analysis.frames_of.get(function, ())):
                entry = f"{'.'.join(path.relative_to(self.root).with_suffix('').parts)}:{name}"
                if analysis.project.functions_at(entry):
                    yield entry


@contextmanager
def tuned_interpreter() -> Iterator[None]:
    """Syntax trees hold no garbage, and collecting them takes most of the time of a run."""
    import gc

    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


def workspaces(paths: Iterable[Path | str], settings_for: SettingsFor) -> list[Workspace]:
    found: dict[Path, Workspace] = {}
    listings = cache(lambda top: list_files(top, _excluded(settings_for(top), top)))

    @cache
    def workspace_of(folder: Path, top: Path) -> Workspace:
        if folder != top and not is_project_root(folder):
            return workspace_of(folder.parent, top)
        if folder not in found:
            found[folder] = Workspace(folder, _checked(settings_for(folder)))
        return found[folder]

    for given in paths:
        path = Path(os.path.abspath(given))
        if not os.path.lexists(path):
            raise GraphsafeError(f"{given}: no such file or folder")
        is_folder, here = os.path.isdir(path), project_root(Path.cwd())
        if path.is_relative_to(here) and (problem := link_problem(path, here)):
            workspace_of(here, here).skipped.append(Skipped(display_path(path), problem))
            continue
        path = path.resolve() if is_folder else path.parent.resolve() / path.name
        top = project_root(path)
        listing, home = listings(top), workspace_of(path if is_folder else path.parent, top)
        named = _named_files(path, is_folder, top, home, listing.files)
        if is_folder:
            home.skipped += [why for at, why in listing.problems.items() if at.is_relative_to(path)]
        for file in (*listing.files, *named):
            workspace_of(file.parent, top).files.append(file)
        for file in named:
            workspace_of(file.parent, top).targets.add(file)
    chosen = [space for _, space in sorted(found.items()) if space.targets or space.skipped]
    for space in chosen:
        excluded = _excluded(space.settings, space.root)
        space.files = [file for file in sorted(set(space.files)) if not excluded(file)]
        space.targets &= set(space.files)
    check_entry_points({e for space in chosen for e in space.settings.entry_points}, chosen)
    return chosen


def _named_files(
    path: Path, is_folder: bool, top: Path, home: Workspace, listed: list[Path]
) -> list[Path]:
    """A path that is named on purpose is checked even if git ignores it."""
    if is_folder:
        inside = listed if path == top else [file for file in listed if file.is_relative_to(path)]
        return inside or list_files(path, _excluded(home.settings, top)).files
    problem = link_problem(path, top) if path.is_symlink() else ""
    if not problem and path.suffix not in (*SUFFIXES, ""):
        problem = "not a Python file or a notebook"
    if problem:
        home.skipped.append(Skipped(display_path(path), problem))
    return [] if problem else [path.resolve()]


def _excluded(settings: Settings, root: Path) -> Callable[[Path], bool]:
    return matcher(settings.exclude, settings.root or root)


def _checked(settings: Settings) -> Settings:
    for name in ("select", "ignore", "exclude", "entry_points"):
        if isinstance(given := getattr(settings, name), str) and given:
            raise GraphsafeError(f"{name} must be a tuple of strings, as in ({given!r},)")
    per_file = (name for names in settings.per_file_ignores.values() for name in names)
    for name in (*settings.select, *settings.ignore, *per_file):
        if name not in rules.names():
            raise GraphsafeError(f"there is no rule '{name}'; {nearest(name, rules.names())}")
    if settings.keras not in (None, 2, 3):
        raise GraphsafeError("keras must be 2 or 3")
    return replace(settings, baseline=Path(settings.baseline)) if settings.baseline else settings


def check_entry_points(entries: Iterable[str], spaces: list[Workspace]) -> None:
    for entry in entries:
        module, _, function = entry.rpartition(":")
        if not module or not function:
            raise GraphsafeError(f"entry point '{entry}' is not of the form module:function")
        words = tuple(module.removesuffix(".py").replace("/", ".").split("."))
        places = (
            file.parent if file.stem == "__init__" else file.with_suffix("")
            for space in spaces
            for file in space.files
        )
        if not any(place.parts[-len(words) :] == words for place in places):
            raise GraphsafeError(f"entry point '{entry}': the project has no module '{module}'")
