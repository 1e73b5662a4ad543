"""Store into names, attributes and items."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Dict,
    Hint,
    Role,
    Seq,
    Slice,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    has_role,
    holds_symbolic,
    is_graph_valued,
    is_real,
    is_symbolic,
    known,
    origins_of,
)
from graphsafe.analysis.domain.world import CONTENTS, Write
from graphsafe.analysis.models import containers, ranks
from graphsafe.analysis.python import lookups
from graphsafe.analysis.python.iteration import iterate, unpack
from graphsafe.analysis.python.operators import binary
from graphsafe.analysis.python.scopes import bind, declaring_frame, lookup
from graphsafe.analysis.python.subscripts import index_bounds, subscript
from graphsafe.analysis.run import attributes
from graphsafe.analysis.run.expressions import evaluate


def assign(target: ast.expr, value: Value, frame: Frame) -> None:
    if isinstance(target, ast.Name):
        if target.id in frame.outer_names:
            scope = declaring_frame(target.id, frame)
            if frame.outlives_trace(scope):
                frame.report(Hazard.STATE, target, scope.env.get(target.id, UNKNOWN), value)
            frame.world.uses.keep(value)
        bind(target.id, frame.record(target, value), frame)
    elif isinstance(target, (ast.Tuple, ast.List)):
        frame.record(target, value)
        if isinstance(value, StaticShape):
            ranks.need(value, target, frame)
        for element, item in zip(target.elts, unpack(value, target, frame), strict=True):
            assign(element.value if isinstance(element, ast.Starred) else element, item, frame)
    elif isinstance(target, ast.Attribute):
        frame.record(target, value)
        attributes.write(without_none(evaluate(target.value, frame)), target, value, frame)
    elif isinstance(target, ast.Subscript):
        owner = without_none(evaluate(target.value, frame))
        _store_item(target, owner, evaluate(target.slice, frame), value, frame)


def _store_item(
    target: ast.Subscript, owner: Value, index: Value, value: Value, frame: Frame
) -> None:
    frame.record(target, value)
    frame.world.writes.note(Write(owner, CONTENTS, target, frame, target.value))
    frame.world.uses.keep(value)
    if isinstance(owner, Unknown) and owner.hint is Hint.TENSORS and isinstance(index, Seq):
        owner = as_tensor(owner, frame.mode.traced)
    if isinstance(owner, Tensor):
        _store_in_tensor(target, owner, index, value, frame)
    elif isinstance(owner, StaticShape):
        owner.sizes = shapes.same_rank(owner.sizes)  # most often, a None is being replaced
    elif isinstance(owner, (Dict, Seq)):
        key = lookups.tensor_key(index, frame)
        if key and key.symbolic:
            frame.report(Hazard.ASSIGNMENT, target, owner, index, value)
        if isinstance(owner, Dict):
            containers.store(owner, index, value, frame)
        elif (
            owner.items
            and type(position := known(index)) is int
            and not frame.undecided
            and abs(position) < len(owner.items)
        ):
            owner.items[position], owner.element = value, None
            owner.origins |= value.origins
        else:
            containers.add_item(owner, UNKNOWN if isinstance(index, Slice) else value, frame)


def _store_in_tensor(
    target: ast.Subscript, owner: Tensor, index: Value, value: Value, frame: Frame
) -> None:
    if is_real(owner):
        frame.report(Hazard.ASSIGNMENT, target, owner, index, value)
        return
    if owner.role is not Role.ARRAY:
        return
    inputs = [as_tensor(held, frame.mode.traced) for held in (*index_bounds(index), value)]
    inputs += [guard.test for guard in frame.guards]
    if not any(is_graph_valued(held) or holds_symbolic(held) for held in (owner, *inputs)):
        return
    symbolic = any(holds_symbolic(held) for held in (owner, *inputs))
    if symbolic and (not is_symbolic(owner) or not isinstance(target.value, ast.Name)):
        frame.report(Hazard.ASSIGNMENT, target, owner, index, value)
    origins = origins_of(owner, *inputs) | ({target} if not owner.origins else set())
    if isinstance(target.value, ast.Name):
        frame.origins |= origins
        bind(target.value.id, replace(owner, symbolic=symbolic, origins=origins), frame)


def augment(node: ast.AugAssign, frame: Frame) -> None:
    """`target += value`. What the target held before is recorded under the statement."""
    target = node.target
    if isinstance(target, ast.Name):
        before = lookup(target, frame)
    elif isinstance(target, ast.Attribute):
        before = attributes.read(evaluate(target.value, frame), target.attr, target, frame)
    else:
        owner = evaluate(target.value, frame)
        index = evaluate(target.slice, frame)
        with frame.shielding(isinstance(owner, Tensor)):  # the store is what gets reported
            before = subscript(owner, index, node, frame)
        if isinstance(owner, (Dict, Seq)):
            containers.note_change(owner, target, frame)
    frame.record(node, before)
    if isinstance(before, (Seq, Dict, Unknown)) or (has_role(before, Role.ARRAY) and before.shape):
        is_sure = not isinstance(before, Unknown)  # that is more often a number
        frame.world.writes.note(Write(before, CONTENTS, target, frame, target, is_sure=is_sure))
    operand = evaluate(node.value, frame)
    if isinstance(before, Seq) and before.kind == "list" and isinstance(node.op, ast.Add):
        containers.extend(before, iterate(operand, frame).item, node, frame)
        return
    assign(target, binary(node.op, before, operand, node, frame), frame)
