"""A graph gives each argument a tensor of its own, so no gradient comes through its other names."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import last_word, walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import Region, value_at
from graphsafe.migrate.escapes import arguments
from graphsafe.migrate.extraction.blocks import tapes_of
from graphsafe.migrate.trial import Trial

_REASON = "it is watched, and the gradient through its other name would be lost"


def check_has_one_name(trial: Trial, region: Region, frames: list[Frame]) -> Objections:
    watched = {
        leaf
        for frame, node in region.nodes()
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "watch" and node.args
        for leaf in keras.leaves(value_at(frame, node.args[0]))
    }
    passed = arguments.passed(trial, frames) if watched else {}
    recorded = set(_recorded_words(region)) if passed else set()
    for name, given in passed.items():
        values = (v for f in frames for n, v in f.facts.items() if getattr(n, "arg", "") == name)
        if watched.isdisjoint(values):
            continue
        others = (each for other in passed.keys() & recorded - {name} for each in passed[other])
        outer = recorded - passed.keys() | {last_word(argument) for _, argument in others}
        for caller, argument in given:
            if not outer.isdisjoint(_names_of(caller.module, last_word(argument))):
                yield Objection(Cause.SHARED_MEMORY, _REASON, caller.module, argument)


def _recorded_words(region: Region) -> Iterator[str]:
    """What the code under a tape reads, other than the locals of the functions that it calls."""
    for frame in region.frames:
        inside = set(walk_scope(tapes_of(frame), ()))
        below = Region(
            region.analysis, [callee for site, callee in frame.callees if site in inside]
        )
        yield from map(last_word, inside)
        yield from (last_word(n) for f, n in below.nodes() if getattr(n, "id", "") not in f.env)


def _names_of(module: Module, word: str) -> Iterator[str]:
    """Its own, and those of either side of an `other = name`."""
    for use in module.spelt[word] if word else ():
        match module.parent(use):
            case ast.Assign(targets=targets, value=ast.Name() | ast.Attribute() as value):
                yield from filter(None, map(last_word, (*targets, value)))
            case ast.Assign(targets=[_, _, *_] as targets):
                yield from filter(None, map(last_word, targets))
    yield from filter(None, [word])
