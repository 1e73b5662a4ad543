"""The stores of a whole project, sorted once for all the regions that are judged."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from graphsafe.analysis.domain.values import Class, ModuleValue, Unknown, Value
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, Write
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks.stale import timing
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import Region, options_of


class Change(NamedTuple):
    cause: Cause  # how sure it is that this is a change of what was read
    module: Module
    node: ast.AST


def writes_to(region: Region, *names: str) -> Iterator[Write]:
    return outside(region, (w for name in names for w in to_name(region.analysis, name)))


def outside(region: Region, writes: Iterable[Write]) -> Iterator[Write]:
    return (write for write in writes if write.frame not in region.frames)


def first_late(clock: timing.Timing, writes: Iterable[Write]) -> list[Write]:
    """It stands for all of them, where all would have one cause."""
    late = (w for w in outside(clock.region, writes) if clock.of_change(w.frame.module, w.node))
    return list(islice(late, 1))


def to_name(analysis: Analysis, name: str) -> list[Write]:
    """Those of the program itself, and not of its tests."""
    return analysis.remembering(_to_name)(name)


def _to_name(analysis: Analysis, name: str) -> list[Write]:
    writes = analysis.world.writes.by_name.get(name, {}).values()
    return [each for each in writes if is_of_program(analysis, each)]


def is_of_program(analysis: Analysis, write: Write) -> bool:
    return write.frame in analysis.live and not write.frame.module.is_test


def to_any_attribute(analysis: Analysis, owner: Value) -> list[Write]:
    """All that may hit a known object: by itself, by a class akin to its own, or out of sight."""
    return analysis.remembering(_to_subject)(_subject(owner))


def _subject(value: Value) -> object:
    if isinstance(value, ModuleValue):
        return value.module
    return Unknown if isinstance(value, Unknown) else getattr(value, "cls", None) or value


def _to_subject(analysis: Analysis, subject: object) -> list[Write]:
    places = analysis.remembering(_places_by_subject)()
    akin = [subject, Unknown]
    if isinstance(subject, Class):
        heirs = (each for each in places if isinstance(each, Class) and subject in each.ancestors)
        akin += [*subject.ancestors, *heirs]
    writes = to_name(analysis, ANY_ATTRIBUTE)
    return [writes[at] for at in sorted({at for each in akin for at in places.get(each, ())})]


def _places_by_subject(analysis: Analysis) -> dict[object, list[int]]:
    places = defaultdict(list)
    for at, write in enumerate(to_name(analysis, ANY_ATTRIBUTE)):
        for owner in options_of(write.owner):
            places[_subject(owner)].append(at)
    return places
