"""The origins that a lift may start from, and which of them meet in a value."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cached_property, lru_cache

from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.values import Origins
from graphsafe.analysis.run.results import Analysis


class LiftedOrigins:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.events: dict[ast.AST, list[Event]] = {}
        for event in analysis.events:
            for origin in (event.node, *event.seeds) if event.treatment.lifts else ():
                self.events.setdefault(origin, []).append(event)

    @property
    def meetings(self) -> set[Origins]:
        return self._analysis.remembering(_meetings)()

    @cached_property
    def circles(self) -> dict[ast.AST, Origins]:
        """For each origin, all that it meets in one value, or through others that do."""
        circles: dict[ast.AST, Origins] = {}
        for origins in self.meetings:
            own = frozenset(filter(self.events.__contains__, origins))
            known = set(map(circles.get, own))
            if len(known) > 1 or None in known:
                circle = own.union(*filter(None, known))
                circles |= dict.fromkeys(circle, circle)
        return circles


def lifted_origins(analysis: Analysis) -> LiftedOrigins:
    """The trials of one analysis share them, until one adds an event."""
    return analysis.remembering(_by_count)()(len(analysis.events))


def _by_count(analysis: Analysis) -> Callable[[int], LiftedOrigins]:
    return lru_cache(maxsize=1)(lambda count: LiftedOrigins(analysis))


def _meetings(analysis: Analysis) -> set[Origins]:
    frames = (frame for frame in analysis.live if frame.origins)
    return {value.origins for frame in frames for value in frame.facts.values()}
