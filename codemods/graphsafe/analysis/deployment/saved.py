"""What the functions of a SavedModel use, and the saved object does not hold."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from graphsafe.analysis.deployment.graphs import LAYER_CALLS, below, keras_entries
from graphsafe.analysis.deployment.xla import argument, op_name
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard, Witness
from graphsafe.analysis.domain.values import (
    Function,
    Instance,
    Method,
    Role,
    Unknown,
    Value,
    Wrapped,
    has_role,
    is_none,
    parts,
)
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, World
from graphsafe.analysis.models import keras
from graphsafe.analysis.models.targets import held_by
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.program.flow import last_word
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.state.calls import Calls, called_value, given_values, wrapper_of
from graphsafe.analysis.state.sources import Place, only_source
from graphsafe.knowledge import tracers

_SAVES = re.compile(r"saved_model|ExportArchive|\.export\(")
_TRACKS_BY_HAND = re.compile(r"_trackable|_tracked\b")
_TABLES = re.compile(r"tf\.lookup\..*Table$|keras\.layers\.(\w+Lookup|TextVectorization)$")
_PY_FUNCTIONS = tuple(f"tf.{word}" for word in tracers.PY_FUNCTION_WORDS)


class _Export(NamedTuple):
    call: Place
    roots: list[Value]
    entries: list[Frame]
    finds_variables: bool = False  # Keras's own export collects those that a function uses


def events(world: World, calls: Calls) -> Iterator[Event]:
    saves = cache(lambda module: not module.is_test and _SAVES.search(module.source.text))
    for frame in calls.live if world.targets.exported else ():
        if not frame.traced and saves(frame.module):
            for node in frame.facts:
                is_call = isinstance(node, ast.Call) and node not in frame.spared
                if is_call and (export := _export_at(Place(frame, node), calls)):
                    yield from _faults(export, calls)


def _export_at(call: Place, calls: Calls) -> _Export | None:
    method = called_value(*call)
    if call.callee == "tf.saved_model.save" and (saved := argument(call, "0:obj")):
        named = argument(call, "2:signatures")
        entries = [*_own_entries(saved.value, calls), *(_named(named, calls) if named else ())]
        return _Export(call, [saved.value], entries)
    if not (isinstance(method, Method) and isinstance(owner := method.receiver, Instance)):
        return None
    if method.name == "export" and keras.kind_of(owner) == "model":
        return _Export(call, [owner], keras_entries(owner, calls, LAYER_CALLS), True)
    if method.name == "add_endpoint" and owner.external == "keras.export.ExportArchive":
        tracked = [
            value
            for frame in calls.live
            for node in frame.facts
            if getattr(called_value(frame, node), "receiver", None) is owner
            for value in given_values(frame, node)
        ]
        entries = [callee for site, callee in call.frame.callees if site is call.node]
        return _Export(call, [owner, *tracked], entries, True)
    return None


def _own_entries(saved: Value, calls: Calls) -> Iterator[Frame]:
    """A tf.function of a tracked object is saved if it has a signature, or has been called."""
    if keras.kind_of(saved) == "model":
        yield from keras_entries(saved, calls, LAYER_CALLS)
    for owner in (each for each in _tracked([saved]) if isinstance(each, Instance)):
        ancestors = owner.cls.ancestors[::-1] if owner.cls else ()
        members = {name: v for cls in ancestors for name, v in cls.frame.env.items()}
        held = (members | owner.attributes).values() if is_trackable(owner) else ()
        for wrapper in filter(None, map(wrapper_of, held)):
            for entry in _entries_of(wrapper, calls):
                count = sum(isinstance(node, ast.arg) for node in entry.facts)
                has_signature = not is_none(wrapper.options.get("input_signature"))
                has_signature |= count == _is_method(entry)  # it takes nothing
                receiver = next(iter(entry.facts.values()), None)
                is_ours = not _is_method(entry) or getattr(receiver, "cls", None) is owner.cls
                is_called = any(caller.facts for caller, _ in calls.callers[entry])
                yield from [entry] if is_ours and (has_signature or is_called) else ()


def _is_method(frame: Frame) -> bool:
    return bool(frame.function and frame.function.owner and not frame.function.binding)


def _entries_of(wrapper: Wrapped, calls: Calls) -> list[Frame]:
    signature = open_parameters(wrapper)
    frames = wrapper.frame.world.contexts.frames_of.get(signature[0].node, ()) if signature else ()
    return [f for f in frames if calls.is_traced(f) and not f.mode.data]


def _named(signatures: Place, calls: Calls, depth: int = 3) -> Iterator[Frame]:
    """The functions that an expression such as `{"a": f.get_concrete_function()}` names."""
    for part in map(signatures.at, walk(signatures.node)):
        if wrapper := wrapper_of(part.value):
            yield from _entries_of(wrapper, calls)
        elif depth and (source := only_source(part, calls)) != part:
            yield from _named(source, calls, depth - 1)


def is_trackable(instance: Instance) -> bool:
    """A base class that is out of sight may be."""
    cls = instance.cls
    if cls is None:
        return True
    written = sum(len(ancestor.node.bases) for ancestor in cls.ancestors)
    plain = sum(base in ("builtins.object", "abc.ABC") for base in cls.external_bases)
    return written > plain + len(cls.ancestors) - 1


def _tracked(roots: Iterable[Value]) -> list[Value]:
    found = dict.fromkeys(roots)
    pending = list(found)
    for value in pending:
        held = parts(value)
        if isinstance(value, Instance) and is_trackable(value):
            held = [*value.attributes.values(), *value.state.values()]
            if value.cls is None and isinstance(value.site, ast.Call):  # such as a Checkpoint
                held += given_values(value.home, value.site)
        pending += [each for each in dict.fromkeys(held) if each not in found]
        found |= dict.fromkeys(held)
    return pending


def _site(value: Value) -> ast.AST | None:
    return (
        getattr(value, "site", None)
        if has_role(value, Role.VARIABLE) or isinstance(value, Instance)
        else None
    )


def is_table(value: Value) -> bool:
    return isinstance(value, Instance) and bool(_TABLES.match(value.external))


def _is_resource(value: Value, export: _Export) -> bool:
    if export.finds_variables or is_table(value):
        return is_table(value)
    if isinstance(value, Instance):
        name = value.external
        return bool(tracers.WEIGHTED_LAYERS.match(name)) or name.startswith("keras.applications.")
    return last_word(getattr(_site(value), "func", None)) == "Variable"


def _faults(export: _Export, calls: Calls) -> Iterator[Event]:
    frames, witness = below(export.entries, calls), Witness(export.call.node, export.call.frame)
    for frame in frames:
        for place in (Place(frame, node) for node in frame.facts if isinstance(node, ast.Call)):
            name = op_name(place)
            if name in _PY_FUNCTIONS and not isinstance(place.parent, ast.FunctionDef):
                yield Event(Hazard.SAVED_PYTHON, place.node, frame, (), name=name, witness=witness)
    if all(isinstance(root, (Instance, Function)) or parts(root) for root in export.roots[:1]):
        for read, holder in _untracked(export, frames, calls):
            values = holder, export.roots[0]
            yield Event(Hazard.UNTRACKED, read.node, read.frame, values, witness=witness)


def _untracked(export: _Export, frames: list[Frame], calls: Calls) -> Iterator[tuple[Place, Value]]:
    """Objects are told apart by the code that makes them, so a doubt costs a finding."""
    tracked = _tracked(export.roots)
    classes = {each.cls for each in tracked if isinstance(each, Instance) and each.cls}
    receivers = (next(iter(f.facts.values())) for f in export.entries if _is_method(f) and f.facts)
    guessed = _tracked(each for each in receivers if getattr(each, "cls", None) in classes)
    world = export.call.frame.world
    if any(w.owner in tracked for w in world.writes.by_name.get(ANY_ATTRIBUTE, {}).values()):
        return
    if any(_TRACKS_BY_HAND.search(f.module.source.text) for f in (export.call.frame, *frames)):
        return
    safe = {_site(value) for value in (*tracked, *guessed)}
    has_unseen = any(
        isinstance(value, Unknown) or (has_role(value, Role.VARIABLE) and not value.site)
        for value in tracked
    )
    reads = [
        Place(frame, node)
        for frame in frames
        for node in frame.facts
        if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load)
    ]
    used = set().union(*(_used_at(read) for read in reads))
    for read in reads:
        holder = read.value
        if isinstance(holder, Instance) and _site(holder) in safe and is_trackable(holder):
            continue
        missing = {_site(v) for v in held_by(holder) & used if _is_resource(v, export)} - safe
        if missing and not (has_unseen and _is_handed_on(holder, calls)):
            safe |= missing
            yield read, holder


def _used_at(read: Place) -> set[Value]:
    """A variable that is computed with, or all that a library object holds when it is called."""
    value, user = read.value, read.parent
    if has_role(value, Role.VARIABLE):
        return set() if getattr(user, "attr", "") in ("shape", "dtype", "name") else {value}
    if isinstance(value, Method) and value.name in ("lookup", "size", "export", "insert"):
        return {value.receiver}
    is_called = getattr(user, "func", None) is read.node or isinstance(user, ast.Subscript)
    if isinstance(value, Instance) and value.cls is None:
        return (
            held_by(value)
            if is_called or (is_table(value) and isinstance(user, ast.Attribute))
            else set()
        )
    return set()


def _is_handed_on(holder: Value, calls: Calls) -> bool:
    """Does eager code give it to something that the analysis does not follow?"""
    return any(
        holder in held_by(*given_values(frame, node))
        and not any(site is node for site, _ in frame.callees)
        for frame in calls.live
        if not frame.traced
        for node in frame.facts
        if isinstance(node, ast.Call)
    )
