"""Let one graph take every shape, and make the body read those sizes when it runs."""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import partial

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import as_argument, to_tensor
from graphsafe.analysis.domain.hazards import Event, Form, Hazard
from graphsafe.analysis.domain.joins import join_all, map_leaves
from graphsafe.analysis.domain.values import BATCHES, Role, Value, Wrapped, has_role, is_hinted
from graphsafe.analysis.domain.world import WhatIf
from graphsafe.fitness.checks import tensors
from graphsafe.fitness.objections import Cause, Objection, Refusal, place
from graphsafe.lowering.core.draft import Draft, NothingToWrite, Workshop
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.lowering.lift.translate import Translator
from graphsafe.lowering.retracing.supposing import Supposed, entries_of, traced_less_often
from graphsafe.rewrite.fix import Fix


def relax(base: Workshop, event: Event) -> Fix:
    assert event.witness is not None
    [wrapper], function = event.values, event.witness.frame.node
    assert isinstance(wrapper, Wrapped)
    return base.once((relax, wrapper.site), lambda: _fix(base, wrapper, function))


def _fix(base: Workshop, wrapper: Wrapped, function: ast.AST) -> Fix:
    entries = entries_of(base.analysis, function)
    parameters = [node for node in entries[0].facts if isinstance(node, ast.arg)]
    given = {p: join_all(entry.facts[p] for entry in entries) for p in parameters}
    covered = [
        event
        for event in base.by_hazard[Hazard.CHANGING_ARGUMENT]
        if event.form in (Form.SHAPE, Form.LOOP)
        and getattr(event.values[0], "site", None) is wrapper.site
    ]
    growing = {event.witness.node for event in covered if event.witness and event.form is Form.LOOP}
    opened = {p: map_leaves(value, partial(_open, p in growing)) for p, value in given.items()}
    held: dict[ast.AST, Value] = {p: value for p, value in opened.items() if value is not given[p]}
    supposed = Supposed(base, function, WhatIf(frozenset(), frozenset(), parameters=held))
    lifter, module = Lifter(supposed.workshop(), supposed.analysis.events), wrapper.frame.module
    fixes = list(dict.fromkeys(filter(None, (_mend(lifter, e) for e in supposed.new_events()))))
    if any(first.overlaps(second) for at, first in enumerate(fixes) for second in fixes[:at]):
        reason = "several of its sizes would be None; read them with tf.shape"
        raise Refusal(Cause.NOT_STATIC, reason, module, wrapper.site)
    mended = {node for fix in fixes for node in fix.covers}
    draft = Draft(base)
    draft.doubts += traced_less_often(supposed.region, mended)
    draft.doubts += _unmended(supposed, fixes)
    _add_option(Translator(draft, module, module.statement_of(wrapper.site)), wrapper)
    whole = draft.finish()
    return Fix(
        [edit for fix in (whole, *fixes) for edit in fix.edits],
        [addition for fix in (whole, *fixes) for addition in fix.additions],
        tuple(doubt for fix in (whole, *fixes) for doubt in fix.doubts),
        frozenset(event.node for event in covered),
    )


def _open(grows: bool, leaf: Value) -> Value:
    """Any size that is not the same number in every call may become None."""
    if not has_role(leaf, Role.TENSOR, Role.ARRAY):
        return BATCHES if is_hinted(leaf) else leaf
    if shapes.is_known(leaf.shape) and not grows:
        return leaf
    sizes = tuple(size if size >= 0 and not grows else shapes.DYNAMIC for size in leaf.shape)
    shape = shapes.ANY_BATCH if shapes.rank(leaf.shape) is None else sizes
    return replace(to_tensor(as_argument(leaf)), shape=shape)


def _mend(lifter: Lifter, event: Event) -> Fix | None:
    module = event.frame.module
    if not event.treatment.lifts:
        reason = f"{place(module, event.node)} would fail for a size of None"
        raise Refusal(Cause.NOT_STATIC, reason, module, event.node)
    try:
        return lifter.fix(event)
    except NothingToWrite:
        return None


def _unmended(supposed: Supposed, fixes: list[Fix]) -> list[Objection]:
    """The uses of a static shape that no rule sees, and that no fix has rewritten."""
    doubts = []
    for each in tensors.check_uses(supposed.region, lambda _: False):
        line = each.module.source.span(each.module.statement_of(each.node))
        edits = (edit for fix in fixes for edit in fix.edits if edit.path == each.module.path)
        if any(edit.start <= line[1] and line[0] <= edit.end for edit in edits):
            continue
        reason = f"{place(each.module, each.node)}: {each.reason}"
        if each.cause is Cause.NOT_STATIC:
            raise Refusal(each.cause, reason, each.module, each.node)
        doubts.append(each._replace(cause=Cause.SHAPE_UNSEEN, reason=reason))
    return doubts


def _add_option(w: Writer, wrapper: Wrapped) -> None:
    site, option = wrapper.site, "reduce_retracing=True"
    is_direct = w.callee(site) == "tf.function" or not isinstance(site, ast.Call)
    spelt = w.value(getattr(site, "func", site))
    is_set = any("relax" in name or "retracing" in name for name in wrapper.options)
    if is_set or not is_direct or getattr(spelt, "name", "") != "tf.function":
        raise w.refusal(Cause.NOT_AT_HAND, f"add `{option}` to its tf.function by hand")
    if isinstance(site, ast.Call):
        w.edit.add_argument(site, option)
    else:
        end = w.source.span(site)[1]
        w.edit.add(end, end, f"({option})")
