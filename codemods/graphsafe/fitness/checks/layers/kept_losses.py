"""A layer keeps the losses of its last call. A graph leaves symbolic ones, and keeps those it read."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, Unknown
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import contains
from graphsafe.analysis.run.results import Analysis, reachable
from graphsafe.fitness.callers import loops_around
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import Region, body_of, called_at, options_of, value_at
from graphsafe.inputs.source import position

_ADDS_A_LOSS = ("add_loss", "activity_regularizer", "ActivityRegularization")
_READS_LOSSES = ("losses", "compute_loss")
_Read = tuple[Frame, ast.Attribute]


def check_kept_losses(region: Region) -> Objections:
    reads = region.analysis.remembering(_reads)()
    calls_layers = bool(reads) and any(_calls_a_layer(*each) for each in region.nodes())
    for frame, node in reads:
        is_inside = frame in region.frames
        if is_inside and not frame.mode.keras and not _follows_own_call(region, frame, node, set()):
            reason = "the graph would keep the losses of a call that came before its trace"
            yield Objection(Cause.STALE_READ, reason, frame.module, node)
        elif (
            calls_layers and not frame.traced and not _follows_own_call(region, frame, node, set())
        ):
            reason = "a layer's losses would be tensors of the graph, which eager code cannot read"
            yield Objection(Cause.OUTLIVES_TRACE, reason, frame.module, node)


def _reads(analysis: Analysis) -> list[_Read]:
    """None where only weights have penalties, since those are worked out at each read."""
    modules = analysis.world.contexts.module_frames
    if not any(module.mentions(word) for module in modules for word in _ADDS_A_LOSS):
        return []
    return [
        (frame, node)
        for frame in analysis.calls.spelling(_READS_LOSSES)
        for node in (() if frame.module.is_test else frame.facts)
        if isinstance(node, ast.Attribute) and node.attr in _READS_LOSSES
        for owner in options_of(value_at(frame, node.value))
        if isinstance(owner, Unknown)
        or (
            isinstance(owner, Instance)
            and keras.kind_of(owner) in ("layer", "model")
            and not keras.own_method(owner, node.attr)
        )
    ]


def _calls_a_layer(frame: Frame, node: ast.AST) -> bool:
    callee = value_at(frame, node.func) if isinstance(node, ast.Call) else None
    return callee is not None and keras.kind_of(callee) in ("layer", "model")


def _follows_own_call(region: Region, frame: Frame, node: ast.AST, seen: set[Frame]) -> bool:
    """Is the last call of a layer before it on its own side of the graph's edge?"""
    is_inside = frame in region.frames
    uses = [] if is_inside else region.uses_in(frame.node)
    earlier = [
        call
        for call in body_of(frame)
        if isinstance(call, ast.Call) and position(call)[2:] <= position(node)[:2]
    ]
    for call in sorted(earlier, key=lambda each: position(each)[2:], reverse=True):
        if call in uses:
            return False
        below = ((each, n) for each in reachable(called_at(frame, call)) for n in each.facts)
        if _calls_a_layer(frame, call) or any(_calls_a_layer(*each) for each in below):
            loops = (loop for loop in loops_around(frame.module, node) if not contains(loop, call))
            return not any(contains(loop, use) for loop in loops for use in uses)
    if frame in region.entries or frame in seen:
        return False
    if any(contains(loop, use) for loop in loops_around(frame.module, node) for use in uses):
        return False
    links = [link for link in region.analysis.callers[frame] if link[1] in link[0].facts]
    links = [link for link in links if (link[0] in region.frames) is is_inside]
    if not links:  # the top of a script, which has not run the graph yet
        return frame.function is None
    return all(_follows_own_call(region, *link, seen | {frame}) for link in links)
