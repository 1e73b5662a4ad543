"""Tell what code does besides computing a value."""

from __future__ import annotations

import ast
from collections.abc import Container

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    Dict,
    Method,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    Value,
    is_real,
    known,
)
from graphsafe.analysis.program.flow import contains, walk_scope
from graphsafe.fitness.checks import calls, state
from graphsafe.fitness.objections import Cause, Fitness, Objections, place
from graphsafe.fitness.region import Region, called_at, value_at
from graphsafe.fitness.view import View
from graphsafe.knowledge import registry

_WHATEVER = "would run once, at trace time, whatever the tensors hold"


def is_pure(w: View, node: ast.AST) -> bool:
    """Does it give the same value however often it is evaluated, and do nothing else?"""
    for inner in ast.walk(node):
        if isinstance(inner, ast.NamedExpr | ast.Yield | ast.Await | ast.Lambda):
            return False
        if isinstance(inner, ast.Call):
            method = registry.method(getattr(inner.func, "attr", ""))
            if not any(r and r.is_pure_to_fix for r in (method, registry.find(w.callee(inner)))):
                return False
    return True


def check_effects(region: Region, faults: Container[ast.AST]) -> Objections:
    """Every call and store of the region must be known to be harmless if it runs only once."""
    for frame in region.frames:
        yield from calls.check_followed(region, frame)
    yield from calls.check_overrides(region)
    for frame, node in region.nodes():
        yield from _effects_at(region, frame, node, faults)
    for objection in state.check_side_effects(region):
        if not any(
            node in faults
            for node in walk_scope([objection.node])
            if isinstance(getattr(node, "ctx", None), ast.Store)
        ):
            yield objection


def _effects_at(
    region: Region, frame: Frame, node: ast.AST, faults: Container[ast.AST]
) -> Objections:
    """A call that needs a tensor's value fails aloud, and one on a lifted value has its lowering."""
    for objection in calls.check_node(region, frame, node):
        at = objection.node
        parts_of_it = (at, getattr(at, "func", at))
        is_lifted = any(value_at(frame, part).origins for part in parts_of_it) and not called_at(
            frame, at
        )
        is_message = isinstance(objection.module.statement_of(at), ast.Raise)
        if not (objection.cause is Cause.NEEDS_VALUE or at in faults or is_lifted or is_message):
            yield objection


def check_traceable_once(
    w: View, around: ast.AST, body: list[ast.AST], replaced: Container[ast.AST]
) -> Objections:
    """Code under a tensor's test or loop is traced once, whatever the tensors hold."""
    nodes = [node for node in walk_scope(body) if node not in replaced]
    for node in nodes:
        if _has_python_effect(w, around, node):
            yield w.objection(Cause.RUNS_ONCE, f"{w.quoted(node)} {_WHATEVER}")
    faults = {
        node for node, events in w.index.events.items() if any(e.treatment.lifts for e in events)
    } | w.group
    for frame in w.traced_frames(body[0]) if body else ():
        below = Region(
            w.analysis, [each for node in nodes for each in called_at(frame, node) if each.traced]
        )
        found = list(check_effects(below, faults))
        here = Region(w.analysis, [frame])
        for node in nodes:
            if node in frame.facts or not isinstance(node, ast.expr):
                found += _effects_at(here, frame, node, faults)
        for cause, _, module, node, _ in found:
            is_for_its_effect = isinstance(module.parent(node), ast.Expr)
            if cause.fitness is Fitness.UNFIT or is_for_its_effect:
                yield w.objection(Cause.RUNS_ONCE, f"{place(module, node)} {_WHATEVER}")
            else:
                yield w.objection(cause, f"{place(module, node)} is out of sight, and {_WHATEVER}")
        for event in (e for each in (frame, *below.frames) for e in w.index.in_frame[each]):
            is_under = event.frame is not frame or any(contains(part, event.node) for part in body)
            if event.treatment.is_effect and event.node not in w.group and is_under:
                if event.hazard is Hazard.RANDOM:
                    yield w.objection(
                        Cause.OTHER_STREAM,
                        "a Python random draw in that code would be made once, at trace time",
                    )
                else:
                    yield w.objection(
                        Cause.RUNS_ONCE,
                        f"code under {w.quoted(around)} has a Python side effect that a graph would not repeat",
                    )


def cannot_fail(w: View, node: ast.AST, in_range: Container[ast.AST] = ()) -> bool:
    """May it be computed where its condition does not hold? Only these forms never raise."""
    return is_pure(w, node) and all(
        part in in_range or _is_total(w, part) for part in ast.walk(node)
    )


def _is_total(w: View, node: ast.AST) -> bool:
    match node:
        case ast.BinOp(op=ast.FloorDiv() | ast.Mod() | ast.Pow(), right=right):
            return known(w.value(right), 0) > 0 or dtypes.kind(w.dtype_of(node)) == "f"
        case ast.Subscript(value=owner, slice=index):
            held = index.elts if isinstance(index, ast.Tuple) else [index]
            return isinstance(w.value(owner), Tensor | StaticShape) and all(
                isinstance(part, ast.Slice) or _is_within(w, owner, axis, part)
                for axis, part in enumerate(held)
            )
        case ast.Call(func=ast.Attribute(attr=name)) if isinstance(w.value(node.func), Method):
            return name in ("numpy", "decode", "lower", "upper", "strip", "startswith", "endswith")
        case ast.Call():
            record, kinds = (
                registry.find(w.callee(node)),
                {dtypes.kind(w.dtype_of(a)) for a in node.args},
            )
            divides = record.name in ("floordiv", "floor_divide", "floormod", "mod", "pow", "power")
            is_plain = record.shape in ("elementwise", "reduce", "where", "shape", "scalar") or (
                record.has("converted") and "s" not in kinds
            )
            return is_plain and record.effect == "pure" and (not divides or kinds == {"f"})
    return True


def _is_within(w: View, owner: ast.expr, axis: int, index: ast.expr) -> bool:
    number = known(w.value(index))
    if isinstance(w.value(owner), StaticShape) or number in (None, ...):
        return True
    size = shapes.size(w.tensor(owner).shape, axis)
    return type(number) is int and size > 0 and -size <= number < size


def _has_python_effect(w: View, region: ast.AST, node: ast.AST) -> bool:
    if isinstance(node, ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal | ast.Delete):
        return True
    if isinstance(node, ast.Raise):
        guard = w.parent(node)
        return not (
            isinstance(guard, ast.If) and guard is not region and w.was_evaluated(guard.test)
        )
    if isinstance(node, ast.AugAssign) and isinstance(changed := w.value(node), Seq | Dict):
        return getattr(changed, "kind", "") != "tuple" and not _is_made_in(changed, region)
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return node not in w.group
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        owner = w.value(node.value)
        # AutoGraph carries `name["key"]` through a branch or loop like a variable.
        carried = (
            isinstance(owner, Dict)
            and isinstance(node.slice, ast.Constant)
            and w.has_autograph(node)
            and _existed_before(w, node)
        )
        return not (isinstance(owner, Tensor) or carried or _is_made_in(owner, region))
    if (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and registry.mutates(node.func.attr)
    ):
        method = w.value(node.func)
        if not isinstance(method, Method):
            return False
        owner = method.receiver
        is_tensor_array = getattr(owner, "external", "") == "tf.TensorArray"
        return not (is_tensor_array or _is_made_in(owner, region))
    return False


def _existed_before(w: View, target: ast.Subscript) -> bool:
    statement = w.module.statement_of(target)
    return isinstance(statement, ast.AugAssign) or w.text(statement).count(w.text(target)) > 1


def _is_made_in(value: Value, region: ast.AST) -> bool:
    sites = (
        [value.site]
        if isinstance(value, Seq)
        else value.origins
        if isinstance(value, Stack)
        else []
    )
    return any(
        isinstance(site, ast.List | ast.ListComp) and contains(region, site) for site in sites
    )


def check_assertions_kept(w: View, node: ast.AST, what: str) -> Objections:
    if w.under_xla(node):
        yield w.objection(
            Cause.XLA_DIFFERS, f"XLA drops assertions, so {what} would no longer fail"
        )


def check_loop_compiles(w: View) -> Objections:
    if w.under_xla(w.near) and w.analysis.takes_gradients:
        yield w.objection(
            Cause.XLA_DIFFERS,
            "under XLA, a gradient through a graph loop fails if its tape is outside the function",
        )


def keeps_gradient_finite(w: View, part: ast.AST) -> bool:
    """What a graph computes and drops gets a gradient of zero, which an infinite slope makes NaN."""
    match part:
        case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod(), right=right):
            is_finite = bool(known(w.value(right), None))
        case ast.BinOp(op=ast.Pow(), right=right):
            is_finite = type(power := known(w.value(right), None)) is int and power >= 1
        case ast.Call():
            is_finite = registry.find(w.callee(part)).has("finite_slope")
        case _:
            return True
    return is_finite or not (w.has_gradients(part) and is_real(w.value(part)))
