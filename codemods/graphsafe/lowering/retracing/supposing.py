"""Analyse a tf.function again, as if it were given what a fix would give it."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from itertools import chain

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.world import WhatIf
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness import gate
from graphsafe.fitness.checks.differences import check_seeded_draws
from graphsafe.fitness.objections import Cause, Objection, Refusal, place
from graphsafe.fitness.region import Region
from graphsafe.lowering.core.draft import Workshop


def entries_of(analysis: Analysis, function: ast.AST) -> list[Frame]:
    return [f for f in analysis.frames_of.get(function, ()) if f in analysis.traces_entering]


class Supposed:
    def __init__(self, base: Workshop, function: ast.AST, what_if: WhatIf) -> None:
        known = base.analysis
        above = known.frames_above(entries_of(known, function))
        what_if.modules = frozenset(frame.module for frame in above)
        world = known.world
        self.analysis = Analysis(known.project, world.keras, what_if=what_if, targets=world.targets)
        self.region = Region(self.analysis, entries_of(self.analysis, function))
        if not self.region.entries:
            module = entries_of(known, function)[0].module
            reason = f"the calls of {place(module, function)} could not be followed"
            raise Refusal(Cause.CODE_UNSEEN, reason, module, function)
        self._old = {(event.hazard, event.node) for event in known.events}
        self._names_taken = base.names_taken

    def new_events(self) -> list[Event]:
        events = (e for e in self.analysis.events if e.frame in self.region.frames)
        return [event for event in events if (event.hazard, event.node) not in self._old]

    def workshop(self) -> Workshop:
        workshop = Workshop(self.analysis)
        workshop.names_taken = self._names_taken
        return workshop


def traced_less_often(region: Region, faults: Iterable[ast.AST] = ()) -> list[Objection]:
    """Today the body runs again with each trace, so its effects and its reads do too."""
    found = gate.with_places(
        chain(gate.objections(region, set(faults)), check_seeded_draws(region))
    )
    for stop in filter(gate.stops_a_fix, found):
        raise Refusal(*stop)
    return found
