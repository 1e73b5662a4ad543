"""Keep a run to the findings that a change introduced."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from graphsafe.analysis.program.project import Project
from graphsafe.engine.outcomes import inspect
from graphsafe.engine.recognition import NarrowedSettings, Version, recognised
from graphsafe.engine.run import no_progress
from graphsafe.engine.workspace import SettingsFor, Workspace
from graphsafe.inputs.config import Settings
from graphsafe.inputs.files import SUFFIXES, matcher
from graphsafe.inputs.git import commit_of, files_at, git, run_git, top_of
from graphsafe.inputs.pins import keras_version
from graphsafe.inputs.requirements import declares_requirements
from graphsafe.inputs.source import Source
from graphsafe.model import Finding, GraphsafeError, UnusableFile, display_path

_ROOT_MARK = re.compile(r"(.*/)?(pyproject\.toml|setup\.py|setup\.cfg|[^/]*\.dist-info/METADATA)")


def since(revision: str, settings_for: SettingsFor) -> SettingsFor:
    """Wrap `settings_for`, so that a run passes over the findings that were there before.

        run.check(paths, since("origin/main", settings_for))

    The same goes for `run.plan` and `run.check_with_fixes`. "Before" is the merge base of
    `revision` and HEAD, which is read from git and analysed. Everything on disk counts as the
    change. A revision that git does not have raises GraphsafeError when the run starts.
    """
    base_in = cache(lambda top: _Base(top, _merge_base(top, revision), settings_for))

    @cache
    def narrowed(root: Path) -> Settings:
        base = base_in(_repository_of(root))
        return NarrowedSettings(**vars(settings_for(root)), passed_over=base.already_had)

    return narrowed


def _repository_of(root: Path) -> Path:
    """Seen from outside a submodule, the revision is one of the repository around it."""
    try:
        top = top_of(root)
    except GraphsafeError as error:
        raise GraphsafeError(f"--since needs a git repository; {error}") from None
    while not Path.cwd().is_relative_to(top) and (
        outer := git(top, "rev-parse", "--show-superproject-working-tree").rstrip(b"\n")
    ):
        top = Path(os.fsdecode(outer))
    return top


def _merge_base(top: Path, revision: str) -> str:
    if revision == "HEAD" and run_git(top, "rev-parse", "--verify", "--quiet", "HEAD").returncode:
        # Before the first commit everything is new. Git knows the empty tree without storing it.
        return git(top, "hash-object", "-t", "tree", "--stdin").decode().strip()
    commit = commit_of(top, revision)
    try:
        return git(top, "merge-base", commit, "HEAD").decode().strip()
    except GraphsafeError:
        raise GraphsafeError(
            f"'{revision}' and HEAD have no common history in {display_path(top)}; "
            "if the clone is shallow, run `git fetch --unshallow`"
        ) from None


class _Tree:
    """The files of one commit, and of the submodules that are checked out."""

    def __init__(self, top: Path, commit: str) -> None:
        self._top, self._commit = top, commit
        self._names: list[str] = []
        self._submodules: list[_Tree] = []
        for entry in filter(None, git(top, "ls-tree", "-r", "-z", commit).split(b"\0")):
            about, _, name = os.fsdecode(entry).partition("\t")
            _, kind, target = about.split()
            if kind == "blob":
                self._names.append(name)
            elif (top / name / ".git").exists():
                self._submodules.append(_Tree(top / name, commit_of(top / name, target)))

    def paths(self) -> Iterator[Path]:
        yield from (self._top / name for name in self._names)
        for submodule in self._submodules:
            yield from submodule.paths()

    def read(self, endings: tuple[str, ...]) -> dict[Path, bytes]:
        files = files_at(self._top, self._commit, endings)
        for submodule in self._submodules:
            files |= submodule.read(endings)
        return files


class _Base:
    """A repository before the change. Nothing is read until a project has findings."""

    def __init__(self, top: Path, commit: str, settings_for: SettingsFor) -> None:
        self._top, self._commit, self._settings_for = top, commit, settings_for
        self._findings_in = cache(self._analysed)
        self._has_changed = cache(self._differs_from_disk)

    def already_had(self, space: Workspace, now: Version) -> set[Finding]:
        findings = set(now.findings)
        if not findings:
            return findings
        roots = {root for root, files in self._projects.items() if files.keys() & space.targets}
        roots |= {space.root} & self._projects.keys()
        known = self._recognised(roots, now)
        if known != findings:  # they may have come from another project
            donors = {r for r in self._projects.keys() - roots if self._has_changed(r)}
            known = self._recognised(roots | donors, now) if donors else known
        return known

    def _recognised(self, roots: set[Path], now: Version) -> set[Finding]:
        versions = [self._findings_in(root) for root in sorted(roots)]
        old = Version(
            {path: source for version in versions for path, source in version.sources.items()},
            [finding for version in versions for finding in version.findings],
        )
        # Code that another project still has was copied from it, not moved.
        elsewhere = {
            path: source
            for path in old.sources.keys() - now.sources.keys()
            if (source := _source(path, _on_disk(path)))
        }
        return set(recognised(old, replace(now, sources={**elsewhere, **now.sources})))

    def _differs_from_disk(self, root: Path) -> bool:
        return any(_on_disk(path) != data for path, data in self._projects[root].items())

    @cached_property
    def _tree(self) -> _Tree:
        return _Tree(self._top, self._commit)

    @cached_property
    def _projects(self) -> dict[Path, dict[Path, bytes]]:
        """The code of each project, by the root that it had then."""
        files = self._tree.read(SUFFIXES)
        marked = {
            path.parents[path.name == "METADATA"]
            for path in self._tree.paths()
            if _ROOT_MARK.fullmatch(path.as_posix())
        }
        roots = {folder for folder in marked if folder / "__init__.py" not in files}
        projects: dict[Path, dict[Path, bytes]] = defaultdict(dict)
        for path, data in files.items():
            projects[next((up for up in path.parents if up in roots), self._top)][path] = data
        return dict(projects)

    def _analysed(self, root: Path) -> Version:
        settings = self._settings_for(root)
        excluded = matcher(settings.exclude, settings.root or root)
        sources = {
            path: source
            for path, data in self._projects[root].items()
            if not excluded(path) and (source := _source(path, data))
        }
        settings = replace(
            settings,
            keras=settings.keras or self._keras_version(root, sources),
            entry_points=tuple(_defined(settings.entry_points, root, sources)),
        )
        space = Workspace(root, settings, list(sources), set(sources))
        return Version(sources, list(inspect(space, space.analyse(sources, no_progress)).findings))

    def _keras_version(self, root: Path, sources: dict[Path, Source]) -> int:
        """By the pins of that time, since a change that moves to Keras 3 introduces faults."""
        pins = {
            path
            for path in self._tree.paths()
            if path.is_relative_to(root) and declares_requirements(path.relative_to(root))
        }
        contents = self._tree.read(tuple(path.name for path in pins))
        files = {path.relative_to(root).as_posix(): contents[path] for path in pins & set(contents)}
        return keras_version(files, (source.text for source in sources.values()))


def _defined(entries: tuple[str, ...], root: Path, sources: dict[Path, Source]) -> Iterator[str]:
    """An entry point that the change added is no mistake in the settings."""
    if entries:
        yield from filter(Project(root, sources).functions_at, entries)


def _on_disk(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _source(path: Path, data: bytes) -> Source | None:
    try:
        return Source(path, data)
    except UnusableFile:
        return None
