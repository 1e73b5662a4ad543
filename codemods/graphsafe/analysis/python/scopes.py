"""Resolve names: through closures, modules and imports, and up class hierarchies."""

from __future__ import annotations

import ast
import builtins
from functools import cache

from graphsafe.analysis.domain.frames import EAGER, Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    MISSING,
    UNKNOWN,
    Class,
    Either,
    External,
    Imported,
    ModuleValue,
    Scalar,
    Value,
    Wrapped,
    parts,
)
from graphsafe.analysis.domain.world import Cursor, World
from graphsafe.analysis.program.project import Module
from graphsafe.knowledge.names import CONVENTIONAL, canonical

_BUILTINS = frozenset(dir(builtins)) - {"__name__", "__doc__"}
_MAX_REEXPORTS = 30
_MAY_BE_IMPORTS = frozenset({Imported, Either})


@cache
def external(name: str) -> External:
    return External(canonical(name))


def module_frame(world: World, module: Module) -> Frame:
    """Run a module's top level, once. In an import cycle, return it as far as it has got."""
    frame = world.contexts.module_frames.get(module)
    if frame is None:
        frame = Frame(world, module, module.tree, None, EAGER)
        world.contexts.module_frames[module] = frame
        saved, world.cursor = world.cursor, Cursor([frame])
        try:
            world.run(frame)
        finally:
            world.cursor = saved
    return frame


def resolve(value: Value, world: World, hops: int = _MAX_REEXPORTS) -> Value:
    if type(value) is not Imported:
        if type(value) is Either and _is_unresolved(value):
            return join_all(resolve(option, world, hops) for option in parts(value))
        return value
    module = world.project.find(value.importer, value.path, value.level)
    if module is None:
        dotted = f"{value.path}.{value.name}" if value.name else value.path
        return UNKNOWN if value.level else external(dotted)
    return member(world, module, value.name, hops) or UNKNOWN if value.name else ModuleValue(module)


def _is_unresolved(value: Value) -> bool:
    """After a branch or a `try`, a name may hold one of several imports."""
    options = value.options if isinstance(value, Either) else (value,)
    return any(isinstance(option, Imported) for option in options)


def member(world: World, module: Module, name: str, hops: int = _MAX_REEXPORTS) -> Value | None:
    """Look up `module.name`."""
    submodule = world.project.submodule(module, name)
    if not hops or (submodule and name not in module.source.text):
        return ModuleValue(submodule) if submodule else None
    frame = module_frame(world, module)
    value = frame.env.get(name)
    if isinstance(value, Imported):
        if submodule and world.project.find(value.importer, value.path, value.level) is module:
            return ModuleValue(submodule)
        value = resolve(value, world, hops - 1)
    elif isinstance(value, Either):
        value = resolve(value, world, hops - 1)
    elif value is None and not submodule:
        value = _from_stars(frame, name, min(hops - 1, 4))
    return value or (ModuleValue(submodule) if submodule else None)


def _from_stars(frame: Frame, name: str, hops: int) -> Value | None:
    guess = None
    for star in reversed(frame.stars):
        source = resolve(star, frame.world)
        if isinstance(source, ModuleValue):
            found = None if name.startswith("_") else member(frame.world, source.module, name, hops)
            if found:
                return found
        elif isinstance(source, External) and name not in _BUILTINS and name not in CONVENTIONAL:
            # Only a layer's name says which library's star import it came from.
            if source.name == "keras.layers" and name[0].isupper() and name not in _MODELS:
                guess = external(f"keras.layers.{name}")
            elif source.name == "keras.models" and name in _MODELS:
                return external(f"keras.{name}")
    return guess


_MODELS = ("Model", "Sequential")


def lookup(node: ast.Name, frame: Frame) -> Value:
    name = node.id
    scope = frame
    while (value := scope.env.get(name)) is None:
        if scope.outer is None:
            return _unbound(name, scope)
        scope = scope.outer
    if type(value) in _MAY_BE_IMPORTS and _is_unresolved(value):
        resolved = resolve(value, frame.world)
        if resolved is not UNKNOWN:  # else an import cycle may still complete it
            scope.env[name] = resolved
        return resolved
    if scope is not frame and isinstance(value, Scalar):
        note_read(scope, name, node, frame)
        if name in scope.module.rebound_names and value.value is not MISSING:
            return UNKNOWN if value.value is None else Scalar(value.type)
    return value


def _unbound(name: str, top: Frame) -> Value:
    if top.stars and (found := _from_stars(top, name, 4)):
        return found
    if name in _BUILTINS:
        return external(f"builtins.{name}")
    if found := top.world.bound_later(name, top):
        return resolve(found, top.world)
    return external(CONVENTIONAL[name]) if name in CONVENTIONAL else UNKNOWN


def bind(name: str, value: Value, frame: Frame) -> None:
    scope = declaring_frame(name, frame) if frame.outer_names else frame
    if (scope, name) in frame.world.writes.baked and not frame.mode.traced:
        note_write(scope, name, frame)
    scope.env[name] = value


def declaring_frame(name: str, frame: Frame) -> Frame:
    scope = frame
    if name in frame.outer_names:
        while scope.outer and (scope is frame or name not in scope.env):
            scope = scope.outer
    return scope


def note_read(owner: object, name: str, node: ast.AST, frame: Frame) -> None:
    """Remember that a tf.function holds a Python value as it was at its trace."""
    trace = frame.world.cursor.trace
    wrapper = trace.owner if trace and frame.mode.traced else None
    if isinstance(wrapper, Wrapped) and not wrapper.is_renewed:
        event = Event(Hazard.STALE, node, frame, ())
        frame.world.writes.baked.setdefault((owner, name), (wrapper, event))


def note_write(owner: object, name: str, frame: Frame) -> None:
    """The value is stale if that tf.function is called again."""
    if baked := frame.world.writes.baked.pop((owner, name), None):
        wrapper, event = baked
        event.name = frame.node.name if isinstance(frame.node, ast.FunctionDef) else ""
        wrapper.stale_reads.append(event)
        frame.world.writes.stale_count += 1


def class_member(cls: Class, name: str, after: Class | None = None) -> Value | None:
    classes = cls.ancestors
    if after in classes:
        classes = classes[classes.index(after) + 1 :]
    for ancestor in classes:
        if (value := ancestor.frame.env.get(name)) is not None:
            return value
    return None
