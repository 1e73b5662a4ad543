"""A project that is open in the editor: its files on disk, with the buffers laid over them."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.incremental.checker import Checked, Checker
from graphsafe.engine.outcomes import Outcome
from graphsafe.engine.workspace import Progress, Workspace, workspaces
from graphsafe.inputs.config import load_settings, project_root
from graphsafe.inputs.requirements import requirement_files
from graphsafe.inputs.source import Source
from graphsafe.model import Finding, UnusableFile
from graphsafe.server.buffers import Buffer


@dataclass(frozen=True)
class Whole:
    """An analysis of all of a project, with what it read."""

    space: Workspace
    sources: dict[Path, Source]
    analysis: Analysis
    outcome: Outcome


class OpenProject:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.seconds = 0.0  # that the last whole analysis took
        self.sources: dict[Path, Source] = {}
        self.half_typed: set[Path] = set()  # each stands in `sources` as it last parsed
        self._checker = Checker(Workspace(root, load_settings(root)))
        self._on_disk: dict[Path, Source] = {}
        self._buffers: dict[Path, Buffer] = {}
        self._whole: Whole | None = None
        self._terms: object = None  # what else decides the findings
        self._charted: dict[Path, Source] = {}
        self._findings: list[Finding] = []  # of the last whole analysis

    def read_disk(self, buffers: Mapping[Path, Buffer]) -> None:
        """A file that is open is checked even if git ignores it."""
        opened = [path for path in buffers if path.is_file() and project_root(path) == self.root]
        is_whole = project_root(self.root) == self.root
        spaces = workspaces([self.root] * is_whole + opened, load_settings)
        space = next((each for each in spaces if each.root == self.root), None)
        space = space or Workspace(self.root, load_settings(self.root))
        new = [p for p in buffers if not p.exists() and project_root(p) == self.root]
        space = replace(space, files=[*space.files, *new], targets={*space.targets, *new})
        self._on_disk = {p: self._kept(source) for p, source in space.read().items()}
        self._checker.space, self._buffers = space, {}
        terms = space.settings, requirement_files(self.root)
        if terms != self._terms:
            self._terms, self._whole, self._charted = terms, None, {}

    def _kept(self, source: Source) -> Source:
        """The same object for the same text, so that it is not parsed again."""
        known = (each.get(source.path) for each in (self.sources, self._on_disk))
        return next((each for each in known if each and each.data == source.data), source)

    def update(self, buffers: Mapping[Path, Buffer]) -> None:
        if load_settings(self.root) != self._checker.space.settings:
            self.read_disk(buffers)
        own = {p: buffer for p, buffer in buffers.items() if p in self._checker.space.targets}
        sources = dict(self._on_disk)
        self.half_typed &= own.keys()
        for path, buffer in own.items():
            last = self.sources.get(path)
            if buffer != self._buffers.get(path):
                source = self._parsed(buffer, last)
                (self.half_typed.discard if source else self.half_typed.add)(path)
                last = source or last or sources.get(path)
            sources |= {path: last} if last else {}
        self._buffers, self.sources = own, sources
        if self._whole and self._whole.sources != sources:
            self._whole = None

    def _parsed(self, buffer: Buffer, last: Source | None) -> Source | None:
        with contextlib.suppress(UnusableFile):
            source = self._kept(buffer.source())
            if source is not last:
                source.parse()
            if last is None or len(source.unread_cells) <= len(last.unread_cells):
                return source
        return None

    @property
    def is_settled(self) -> bool:
        return self._whole is not None

    def findings(self, progress: Progress) -> list[Finding]:
        """Until the next whole analysis, a file that was not edited only gains findings."""
        edited = {p for p, source in self.sources.items() if self._charted.get(p) is not source}
        part: Checked | None = None
        if not self._whole and self._charted:
            part = self._checker.check_edits(self.sources, progress, edited)
        if part is None:
            return list(self.whole(progress).outcome.findings)
        names = {self.sources[path].name for path in edited}
        kept = [finding for finding in self._findings if finding.path not in names]
        places = {_place(finding) for finding in kept}
        return kept + [finding for finding in part[1].findings if _place(finding) not in places]

    def whole(self, progress: Progress) -> Whole:
        if self._whole is None:
            started = time.monotonic()
            checked = self._checker.check_whole(self.sources, progress)
            self._whole = Whole(self._checker.space, self.sources, *checked)
            self._charted, self._findings = self.sources, list(checked[1].findings)
            self._checker.chart()
            gc.collect()  # the earlier analyses, whose frames refer to each other
            self.seconds = time.monotonic() - started
        return self._whole


def _place(finding: Finding) -> tuple[str, int | None, int, int, str]:
    return finding.path, finding.cell, finding.line, finding.column, finding.rule
