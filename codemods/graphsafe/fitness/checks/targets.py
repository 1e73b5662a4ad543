"""Ops that work in a plain graph, and not where this project's graphs end up."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from graphsafe.analysis.deployment.xla import op_name
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.run.results import Analysis
from graphsafe.analysis.state.sources import Place
from graphsafe.fitness.objections import Cause, Objection, Objections, Reason
from graphsafe.fitness.region import Region
from graphsafe.fitness.view import View
from graphsafe.knowledge import needs, tracers


def _reasons(analysis: Analysis, frames: Iterable[Frame], op: str) -> Iterator[Reason]:
    targets, frames = analysis.world.targets, list(frames)
    is_draw = op.startswith("tf.random.")
    if needs.find(op).kernel and any(map(analysis.is_compiled, frames)):
        yield Cause.NOT_UNDER_XLA, f"XLA cannot run {op}"
    if op in tracers.NOT_IN_TFLITE and targets.tflite and not all(f.mode.data for f in frames):
        yield Cause.BREAKS_TARGET, f"the project converts to TFLite, which cannot run {op}"
    if targets.deterministic and (op == "tf.timestamp" or (is_draw and not targets.seeded)):
        unless = ", unless tf.random.set_seed is called" * is_draw
        yield Cause.BREAKS_TARGET, f"{op} fails under enable_op_determinism(){unless}"
    if (is_draw or op in ("tf.print", "tf.timestamp")) and any(f.mode.data for f in frames):
        fault = f"an iterator cannot be checkpointed once its dataset runs {op}"
        if targets.saves_iterators:
            yield Cause.BREAKS_TARGET, fault
        elif targets.may_save_iterators:
            yield Cause.VALUE_UNSEEN, f"a checkpoint holds something out of sight, and {fault}"


def check_new_op(w: View, node: ast.AST, op: str) -> Objections:
    """May a fix put this op at a node?"""
    for cause, reason in _reasons(w.analysis, w.traced_frames(node), op):
        yield w.objection(cause, reason)


def check_converted_assertion(w: View, node: ast.AST, what: str) -> Objections:
    is_converted = any(not frame.mode.data for frame in w.traced_frames(node))
    if w.analysis.world.targets.tflite and is_converted:
        reason = f"TFLite drops assertions, so {what} would not fail in a converted model"
        yield w.objection(Cause.ERROR_DIFFERS, reason)


def check_targets(region: Region) -> Objections:
    """Code that runs eagerly today is not compiled, whatever `compile` asks for."""
    analysis = region.analysis
    for frame, node in region.nodes():
        is_op = isinstance(node, ast.Call) and analysis.is_compiled(frame)
        if is_op and needs.find(op := op_name(Place(frame, node))).kernel:
            yield Objection(Cause.NOT_UNDER_XLA, f"XLA cannot run {op}", frame.module, node)
    for frame in filter(analysis.is_compiled, region.entries):
        reason = "XLA would compile it, and XLA drops checks and has its own random numbers"
        yield Objection(Cause.XLA_DIFFERS, reason, frame.module, frame.node)
