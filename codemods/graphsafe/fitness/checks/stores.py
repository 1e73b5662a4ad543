"""The stores of a whole project, sorted once for all the regions that are judged."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from graphsafe.analysis.domain.values import Class, ModuleValue, Unknown, Value
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, Write
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks.timing import scope_of
from graphsafe.fitness.region import options_of

Use = tuple[Module, ast.Name | ast.Attribute]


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


def unfollowed(analysis: Analysis, home: Module, name: str) -> Iterator[Use]:
    """A name that may be changed in code that was never run, in the files that can reach its own."""
    in_file = analysis.remembering(_unfollowed_in)
    spelling = analysis.remembering(_spelling)(home, name)
    return (use for module in spelling for use in in_file(module, name))


def _spelling(analysis: Analysis, home: Module, name: str) -> list[Module]:
    return [module for module in analysis.mentioning(home) if name in module.words]


def _unfollowed_in(analysis: Analysis, module: Module, name: str) -> list[Use]:
    if not re.search(rf"{name}\b *(\[|\.\w+\(|[-+*/|&]?=(?!=))", module.source.text):
        return []
    return [
        (module, node)
        for node in module.spelt[name]
        if (scope := scope_of(module, node)) not in analysis.frames_of
        or scope in analysis.world.contexts.unfollowed
    ]
