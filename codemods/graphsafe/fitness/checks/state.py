"""A graph runs its Python once, and so loses its side effects."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import RUNS_ONCE, Event
from graphsafe.analysis.domain.values import (
    Dict,
    Instance,
    Role,
    Seq,
    Tensor,
    has_role,
)
from graphsafe.analysis.program.flow import last_word
from graphsafe.fitness.checks import aliases
from graphsafe.fitness.objections import Cause, Objection, Objections, Reason
from graphsafe.fitness.region import Region, value_at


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
        if isinstance(node, ast.AugAssign) and _is_outer(region, frame, node):
            yield Objection(Cause.RUNS_ONCE, RUNS_ONCE, frame.module, node)
        if isinstance(node, ast.Delete) and not all(isinstance(t, ast.Name) for t in node.targets):
            yield Objection(Cause.RUNS_ONCE, RUNS_ONCE, frame.module, node)


def _runs(frame: Frame, statement: ast.stmt) -> bool:
    return any(node in frame.facts for node in ast.walk(statement))


def _stays_inside(region: Region, frame: Frame, target: ast.AST) -> bool:
    if isinstance(target, ast.Name):
        return (
            target.id not in frame.outer_names
            or (frame.outer or frame).home_of(target.id) in region.frames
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
    flow, word = frame.module.flow_of(frame.node), last_word(name)
    return bool(flow.stores(word)) and aliases.makes_own(frame, flow, word)


def _is_outer(region: Region, frame: Frame, update: ast.AugAssign) -> bool:
    """`+=` changes a list, a set or an array in place."""
    before = value_at(frame, update)
    if has_role(before, Role.ARRAY) and before.shape != () and not before.origins:
        return isinstance(update.target, ast.Name) and not _is_made_here(frame, update.target)
    is_container = isinstance(before, Dict) or (isinstance(before, Seq) and before.kind != "tuple")
    return is_container and getattr(before, "home", None) not in region.frames
