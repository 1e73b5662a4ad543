"""Gather what Keras 3 breaks in a project that may run on it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.keras3 import backend, seeds, variables
from graphsafe.analysis.keras3.building import Building
from graphsafe.analysis.keras3.guards import depends_on_version
from graphsafe.analysis.program.project import Project
from graphsafe.analysis.state.calls import Calls
from graphsafe.inputs.pins import Keras3
from graphsafe.knowledge.keras_versions import NEEDS_KERAS_2, NEEDS_KERAS_3


class Move:
    def __init__(self, project: Project, calls: Calls, claim: Keras3) -> None:
        self._project, self._calls, self.claim = project, calls, claim
        self.building = Building(calls.live, calls.callers)
        self.chains: dict[ast.AST, list[ast.AST]] = {
            chain[0]: chain for chain in self.building.chains()
        }

    def events(self) -> list[Event]:
        found = [each for each in self._all() if not depends_on_version(each.node, each.frame)]
        return [] if found and self._is_written_for_keras_2() else found

    def _all(self) -> Iterator[Event]:
        calls, building = self._calls, self.building
        for first in self.chains:
            yield Event(Hazard.KERAS_TENSOR, first, building.ops[first][0], ())
        yield from variables.events(calls.live, self._project)
        yield from seeds.events(filter(calls.is_traced, calls.live))
        yield from backend.events(f for f in calls.live if f.traced or building.takes_part(f))

    def _is_written_for_keras_2(self) -> bool:
        """Keras 3 is only assumed, and the project has code that could never have run on it."""
        if self.claim is not Keras3.ASSUMED:
            return False
        texts = [module.source.text for module in self._project.modules.values()]
        return any(map(NEEDS_KERAS_2.search, texts)) and not any(map(NEEDS_KERAS_3.search, texts))
