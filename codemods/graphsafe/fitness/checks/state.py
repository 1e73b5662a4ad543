"""A graph runs its Python once: it loses side effects, and keeps the Python values that it read."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import chain

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import RUNS_ONCE, Event, Hazard
from graphsafe.analysis.domain.values import (
    Class,
    Dict,
    External,
    Function,
    Instance,
    Method,
    ModuleValue,
    Partial,
    Role,
    Seq,
    Tensor,
    Unknown,
    Value,
    Wrapped,
    has_role,
    is_real,
    parts,
)
from graphsafe.analysis.program.flow import contains, walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.fitness.objections import Cause, Objection, Objections, Reason
from graphsafe.fitness.region import Region, may_be_tensor, value_at
from graphsafe.inputs.source import position
from graphsafe.knowledge import registry

_SET_UP = ("__init__", "__post_init__", "build", "compile", "setup")
_NOT_TRACED = ("learning_rate", "lr", "stop_training", "run_eagerly", "history", "name", "_name")
_NAMES_A_PART = re.compile(r"model|layer|optimizer")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)


def reason_of(event: Event) -> Reason:
    frozen = event.treatment.frozen
    return (
        (Cause.RUNS_ONCE, frozen)
        if frozen
        else (Cause.NEEDS_VALUE, "it needs the value of a tensor")
    )


def check_hazards(region: Region) -> Objections:
    """What `check` lets pass for want of evidence, or because it was told to, still counts."""
    for event in region.analysis.events:
        if event.frame in region.frames and not event.treatment.needs_live_name:
            yield Objection(*reason_of(event), event.frame.module, event.node)


def check_side_effects(region: Region) -> Objections:
    for frame, node in region.nodes():
        if isinstance(node, ast.Try | ast.TryStar) and _runs(frame, node):
            yield Objection(
                Cause.LOST_ERROR,
                "it could not catch an error that a graph raises",
                frame.module,
                node,
            )
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await) and frame in region.entries:
            yield Objection(Cause.NO_GRAPH_FORM, "a graph is no generator", frame.module, node)
        is_store = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_store and not _stays_inside(region, frame, node):
            yield Objection(
                Cause.RUNS_ONCE, RUNS_ONCE, frame.module, frame.module.statement_of(node)
            )
        if isinstance(node, ast.AugAssign) and _is_outer_list(region, value_at(frame, node)):
            yield Objection(Cause.RUNS_ONCE, RUNS_ONCE, frame.module, node)
        if isinstance(node, ast.Delete) and not all(isinstance(t, ast.Name) for t in node.targets):
            yield Objection(Cause.RUNS_ONCE, RUNS_ONCE, frame.module, node)


def _runs(frame: Frame, statement: ast.stmt) -> bool:
    return any(node in frame.facts for node in ast.walk(statement))


def _stays_inside(region: Region, frame: Frame, target: ast.AST) -> bool:
    if isinstance(target, ast.Name):
        return (
            target.id not in frame.outer_names or _home_of(target.id, frame.outer) in region.frames
        )
    if not isinstance(target, ast.Attribute | ast.Subscript):
        return True
    owner = value_at(frame, target.value)
    if isinstance(owner, Seq | Dict | Instance):
        is_element = isinstance(owner, Dict) and owner.home is None  # a copy, made for this call
        return owner.home in region.frames or (is_element and frame.mode.data)
    is_local = isinstance(target.value, ast.Name) and target.value.id in frame.env
    return isinstance(owner, Tensor) and is_local and _is_made_here(frame, target.value)


def _is_made_here(frame: Frame, name: ast.expr) -> bool:
    return any(
        isinstance(node, ast.Assign)
        and isinstance(node.value, ast.Call)
        and ast.unparse(node.targets[0]) == ast.unparse(name)
        for node in ast.walk(frame.node)
    )


def _is_outer_list(region: Region, before: Value) -> bool:
    return isinstance(before, Seq) and before.kind != "tuple" and before.home not in region.frames


def _home_of(name: str, frame: Frame | None) -> Frame | None:
    while frame and name not in frame.env:
        frame = frame.outer
    return frame


def check_stale_reads(region: Region) -> Objections:
    seen: set[tuple[object, str]] = set()
    for frame, node in region.nodes():
        if not isinstance(node, ast.Name | ast.Attribute) or not isinstance(node.ctx, ast.Load):
            continue
        value = value_at(frame, node)
        if isinstance(value, External) and value.name == "os.environ":
            yield Objection(Cause.STALE_READ, Hazard.STALE.value.frozen, frame.module, node)
        if isinstance(value, External | Method | ModuleValue | Class):
            continue
        if isinstance(node, ast.Name):
            home = _home_of(node.id, frame)
            identity: tuple[object, str] = home, node.id
            changes = (
                _changes_of_name(home, node.id, value)
                if home and home not in region.frames
                else iter(())
            )
        else:
            owner = value_at(frame, node.value)
            identity = owner, node.attr
            is_outside = getattr(owner, "home", None) not in region.frames and not may_be_tensor(
                frame, node.value
            )
            changes = (
                _changes_of_attribute(region, owner, node.attr, value) if is_outside else iter(())
            )
        if identity not in seen:
            seen.add(identity)
            yield from _check_settled(
                region,
                f"`{ast.unparse(node)}`",
                chain(changes, _changes_in_place(region, frame, node)),
            )
    if region.keras_objects:
        yield from _check_settled(region, "this setting", _changes_of_settings(region))


def _changes_of_settings(region: Region) -> Iterator[tuple[Module, ast.AST]]:
    """Keras reads `trainable`, a rate or a momentum while it is traced."""
    analysis = region.analysis
    for frame in analysis.live:
        for node in frame.facts if not frame.traced and not frame.module.is_test else ():
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and node.attr not in _NOT_TRACED
            ):
                owner, written = value_at(frame, node.value), ast.unparse(node.value)
                is_unseen_part = isinstance(owner, Unknown) and _NAMES_A_PART.search(written)
                if is_unseen_part or (owner in region.keras_objects and (written != "self")):
                    yield frame.module, node


def _changes_in_place(
    region: Region, frame: Frame, node: ast.expr
) -> Iterator[tuple[Module, ast.AST]]:
    """Those that the analysis saw, under whatever name. An argument is read afresh on each call."""
    is_local = isinstance(node, ast.Name) and node.id in frame.env
    value = value_at(frame, node)
    for held in () if is_local or isinstance(value, Unknown) else (value, *parts(value)):
        yield from (
            (module, change)
            for change, module in region.analysis.world.writes.in_place.get(held, {}).items()
        )


def _check_settled(
    region: Region, what: str, changes: Iterator[tuple[Module, ast.AST]]
) -> Objections:
    for module, change in changes:
        if _may_come_later(region, module, change):
            yield Objection(
                Cause.STALE_READ,
                f"the graph would keep the first value of {what}",
                module,
                module.statement_of(change),
            )


def _may_come_later(
    region: Region, module: Module, change: ast.AST, seen: frozenset[ast.AST] = frozenset()
) -> bool:
    """Can this happen once the graph has been traced?"""
    scope = next(above for above in module.ancestors(change) if isinstance(above, _SCOPES))
    uses = region.uses_in(scope)
    if not uses:
        if isinstance(scope, ast.Module) or scope in seen or getattr(scope, "name", "") in _SET_UP:
            return False
        analysis = region.analysis
        calls = [
            link for frame in analysis.frames_of.get(scope, ()) for link in analysis.callers[frame]
        ]
        return not calls or any(
            site not in caller.facts or _may_come_later(region, caller.module, site, seen | {scope})
            for caller, site in calls
        )
    loops = [above for above in module.ancestors(change) if isinstance(above, ast.For | ast.While)]
    statement = module.statement_of(change)
    if any(contains(statement, use) for use in uses) and isinstance(change, ast.Call) and seen:
        return True  # the call that makes the change also uses the graph
    return any(
        position(use)[:2] < position(statement)[:2] or any(contains(loop, use) for loop in loops)
        for use in uses
    )


def _is_mutable(value: Value) -> bool:
    return isinstance(value, Seq | Dict | Unknown) or (has_role(value, Role.ARRAY))


def _is_mutated(module: Module, node: ast.AST) -> bool:
    parent = module.parent(node)
    while isinstance(parent, ast.Subscript) and parent.value is node:
        if not isinstance(parent.ctx, ast.Load):
            return True
        node, parent = parent, module.parent(parent)
    if isinstance(parent, ast.Call) and isinstance(parent.func, ast.Attribute):
        return parent.func.attr == "shuffle" and node in parent.args
    method = parent.attr if isinstance(parent, ast.Attribute) else ""
    return registry.mutates(method, unless="missed_by_migrate")


def _changes_of_name(home: Frame, name: str, value: Value) -> Iterator[tuple[Module, ast.AST]]:
    module = home.module
    own = set(
        walk_scope(getattr(home.node, "body", []) if not isinstance(home.node, ast.Lambda) else [])
    )
    for node in ast.walk(home.node):
        if isinstance(node, ast.Name) and node.id == name:
            if isinstance(node.ctx, ast.Load):
                is_change = _is_mutable(value) and _is_mutated(module, node)
            else:
                is_change = node in own or name in module.rebound_names
            if is_change:
                yield module, node
    if isinstance(home.node, ast.Module):  # `config.RATE = ...`, from another module
        for other, node in _attributes(home, name):
            if not isinstance(node.ctx, ast.Load) and ast.unparse(node.value).endswith(
                module.path.stem
            ):
                yield other, node


def _attributes(frame: Frame, name: str) -> Iterator[tuple[Module, ast.Attribute]]:
    for module in frame.world.contexts.module_frames:
        if f".{name}" in module.source.text and not module.is_test:
            for node in ast.walk(module.tree):
                if isinstance(node, ast.Attribute) and node.attr == name:
                    yield module, node


def _set_by_name(frame: Frame, name: str, any_name: bool) -> Iterator[tuple[Module, ast.AST]]:
    for module in frame.world.contexts.module_frames:
        for node in (
            ast.walk(module.tree) if "setattr(" in module.source.text and not module.is_test else ()
        ):
            match node:
                case ast.Call(func=ast.Name(id="setattr"), args=[_, ast.Constant(value=word), _]):
                    yield from [(module, node)] * (word == name)
                case ast.Call(func=ast.Name(id="setattr")) if any_name and module is frame.module:
                    yield module, node


def _changes_of_attribute(
    region: Region, owner: Value, name: str, value: Value
) -> Iterator[tuple[Module, ast.AST]]:
    if isinstance(value, Function | Partial | Wrapped) and name not in getattr(
        owner, "attributes", ()
    ):
        return
    if is_real(owner) or name in ("learning_rate", "lr"):  # an optimizer assigns it to a variable
        if not (isinstance(owner, Instance) and owner.cls):
            return
    cls = owner.cls if isinstance(owner, Instance) else None
    family = {ancestor.node for ancestor in cls.ancestors} if cls else set()
    yield from _set_by_name(region.entries[0], name, any_name=cls is not None)
    for module, node in _attributes(region.entries[0], name):
        is_change = not isinstance(node.ctx, ast.Load) or (
            _is_mutable(value) and _is_mutated(module, node)
        )
        is_own = isinstance(node.value, ast.Name) and node.value.id == "self"
        is_same_class = (
            not family.isdisjoint(module.ancestors(node)) if is_change and is_own else False
        )
        if is_change and (not is_own or is_same_class or isinstance(owner, Unknown)):
            yield module, node
