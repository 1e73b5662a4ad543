"""Tell what code does besides computing a value."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Dict, Method, Seq, Stack, Tensor, Value
from graphsafe.analysis.program.flow import contains, walk_scope
from graphsafe.fitness.objections import Cause, Objections
from graphsafe.fitness.view import View
from graphsafe.knowledge import registry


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


def called_frames(w: View, nodes: list[ast.AST]) -> Iterator[Frame]:
    """The traced frames that these nodes call, at any depth."""
    inside = set(walk_scope(nodes, ()))
    pending = [
        callee
        for frame in w.traced_frames(nodes[0])
        for site, callee in frame.callees
        if site in inside
    ]
    seen = set()
    while pending:
        frame = pending.pop()
        if frame not in seen and frame.traced:
            seen.add(frame)
            yield frame
            pending += [callee for _, callee in frame.callees]


def check_traceable_once(
    w: View, region: ast.AST, body: list[ast.AST], replaced: Container[ast.AST]
) -> Objections:
    """Python effects would happen once, at trace time, but for those that the fix has `replaced`."""
    if not body:
        return
    for node in walk_scope(body):
        if node not in replaced and _has_python_effect(w, region, node):
            yield w.objection(
                Cause.RUNS_ONCE,
                f"{w.quoted(node)} would run once, at trace time, whatever the tensors hold",
            )
    below = dict.fromkeys(called_frames(w, body))
    in_frame = w.index.in_frame
    for event in (e for frame in (*w.traced_frames(body[0]), *below) for e in in_frame[frame]):
        is_here = event.frame.module is w.module and any(
            contains(part, event.node) for part in body
        )
        if (
            event.treatment.is_effect
            and event.node not in w.group
            and (is_here or event.frame in below)
        ):
            if event.hazard is Hazard.RANDOM:
                yield w.objection(
                    Cause.OTHER_STREAM,
                    "a Python random draw in that code would be made once, at trace time",
                )
            else:
                yield w.objection(
                    Cause.RUNS_ONCE,
                    f"code under {w.quoted(region)} has a Python side effect that a graph would not repeat",
                )
    for frame in below:
        for node in walk_scope(
            getattr(frame.node, "body", []) if isinstance(frame.node, ast.FunctionDef) else []
        ):
            owner = (
                frame.facts.get(node.func.value)
                if isinstance(node, ast.Call)
                and isinstance(node.func, ast.Attribute)
                and registry.mutates(node.func.attr, unless="missed_by_fix")
                else None
            )
            if isinstance(owner, Seq | Dict) and owner.home not in below:
                yield w.objection(
                    Cause.RUNS_ONCE,
                    f"code under {w.quoted(region)} changes a Python container, which a graph would not repeat",
                )


def _has_python_effect(w: View, region: ast.AST, node: ast.AST) -> bool:
    if isinstance(node, ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal | ast.Delete):
        return True
    if isinstance(node, ast.Raise):
        guard = w.parent(node)
        return not (
            isinstance(guard, ast.If) and guard is not region and w.was_evaluated(guard.test)
        )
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
        and registry.mutates(node.func.attr, unless="missed_by_fix")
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


def check_error_uncaught(w: View, node: ast.AST, errors: str) -> Objections:
    """A graph raises when it runs, where no `except` of the traced code is left to catch it."""
    places = [(frame, node) for frame in w.traced_frames(node)]
    seen = set()
    while places:
        frame, site = places.pop()
        for above in frame.module.ancestors(site):
            if isinstance(above, ast.Try) and any(
                contains(statement, site) for statement in above.body
            ):
                caught = " ".join(
                    ast.unparse(h.type) if h.type else "Exception" for h in above.handlers
                )
                if any(name in caught for name in (*errors.split(), "Exception")):
                    yield w.objection(
                        Cause.LOST_ERROR,
                        f"the `except` at line {above.handlers[0].lineno} cannot catch an error of a graph",
                    )
        if frame not in seen:
            seen.add(frame)
            places += [(caller, at) for caller, at in w.analysis.callers[frame] if caller.traced]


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
