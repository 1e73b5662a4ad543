"""All that the server knows. Only its one worker thread touches it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from graphsafe.engine.workspace import Progress
from graphsafe.inputs.config import project_root
from graphsafe.model import GraphsafeError
from graphsafe.server.actions import Spot
from graphsafe.server.buffers import Buffer
from graphsafe.server.places import Places
from graphsafe.server.projects import OpenProject

Diagnostics = dict[str, list[types.Diagnostic]]


class Session:
    def __init__(self, codec: PositionCodec) -> None:
        self._codec = codec
        self._projects: dict[Path, OpenProject] = {}
        self._buffers: Mapping[Path, Buffer] = {}
        self._root_of = cache(project_root)
        self._disk_state = -1
        self.problems: set[str] = set()  # such as a mistake in the settings

    def update(self, buffers: Mapping[Path, Buffer], disk_state: int) -> None:
        """`disk_state` changes whenever files may have."""
        if is_stale := disk_state != self._disk_state:
            self._root_of.cache_clear()
        self._buffers, self.problems, earlier, self._projects = buffers, set(), self._projects, {}
        for root in set(map(self._root_of, buffers)):
            try:
                project = earlier.get(root) or OpenProject(root)
                if is_stale or root not in earlier:
                    project.read_disk(buffers)
                project.update(buffers)
            except GraphsafeError as error:
                self.problems.add(str(error))
            else:
                self._projects[root] = project
        self._disk_state = disk_state

    def diagnostics(self, progress: Progress) -> Diagnostics:
        found: Diagnostics = {}
        for project in self._projects.values():
            found |= self._places(project).diagnostics(project.findings(progress))
        return found

    def half_typed(self) -> Iterator[str]:
        """The documents whose diagnostics stay as they are."""
        for project in self._projects.values():
            for path in project.half_typed:
                yield from (document.uri for document in self._buffers[path].documents.values())

    def seconds_to_settle(self) -> float:
        return sum(project.seconds for project in self._projects.values() if not project.is_settled)

    def settle(self, progress: Progress) -> None:
        for project in self._projects.values():
            project.whole(progress)

    def spot(self, uri: str, progress: Progress) -> Spot | None:
        for path, buffer in self._buffers.items():
            for cell, document in buffer.documents.items():
                if document.uri == uri and (project := self._projects.get(self._root_of(path))):
                    if path in project.sources and path not in project.half_typed:
                        whole, places = project.whole(progress), self._places(project)
                        return Spot(whole, places, path, cell, document, project.half_typed)
        return None

    def _places(self, project: OpenProject) -> Places:
        return Places(project.sources, self._buffers, self._codec)
