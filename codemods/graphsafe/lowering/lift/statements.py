"""Rewrite the statements that a fix's lifted values pass through."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from graphsafe.analysis.domain.values import Dict, Role, Seq, Stack, StaticShape, Tensor, has_role
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control import accumulators, branching, loops
from graphsafe.lowering.control.segments import loops as segment_loops
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.editor import Span
from graphsafe.lowering.core.syntax import has_starred
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift.expressions import operands_of, unstacked
from graphsafe.lowering.lift.shared_functions import function_spans
from graphsafe.lowering.values import arithmetic, assignment, conditions, messages, sizes, stacks


def plan(w: Writer, scope: ast.AST, sites: list[ast.AST]) -> None:
    """Decide what changes at a distance: accumulators, and casts before branches and loops."""
    replaced = segment_loops.prepare(w, scope)
    for site in sites:
        if w.scope_of(site) is scope and site not in replaced:
            accumulators.prepare(w, site)
    replaced |= {inner for loop in w.plan.as_comprehension.values() for inner in ast.walk(loop)}
    for node in ast.walk(scope):
        if isinstance(node, ast.stmt) and node not in replaced and w.scope_of(node) is scope:
            if isinstance(node, ast.If) and _is_graph_branch(w, node):
                branching.prepare(w, node)
            elif isinstance(node, ast.For | ast.While) and loops.is_graph_loop(w, node):
                loops.prepare(w, node)


def _is_graph_branch(w: Writer, node: ast.If) -> bool:
    if not (w.is_tensor(node.test) and w.traced_frames(node)):
        return False
    if node in w.group or w.lifted(node.test):
        return True
    has_appends = bool(w.plan.appends) and any(call in w.plan.appends for call in ast.walk(node))
    merges_lifted = any(
        w.holds_lifted(side) for merge in w.merges(node).values() for side in merge if side
    )
    returns_lifted = any(
        w.holds_lifted(value) and guard
        for frame in w.traced_frames(node)
        for _, value, guard in frame.returns
    )
    return has_appends or merges_lifted or returns_lifted


def block(w: Writer, body: list[ast.stmt]) -> str:
    return w.edit.assemble(w.source.span(body[0])[0], w.source.span(body[-1])[1], spans_of(w, body))


def spans_of(w: Writer, body: list[ast.stmt]) -> list[Span]:
    """The changed statements of a block."""
    spans, end = [], -1
    for node in body:
        start = w.source.span(node)[0]
        if start < end:
            continue
        if node in w.plan.dropped:
            rest = w.source.text[w.source.span(node)[1] :]
            spans.append((start, len(w.source.text) - len(rest.lstrip()), ""))
            continue
        new = _statement(w, node)
        end = w.source.span(w.plan.absorbs.get(node, node))[1]
        if new != w.source.text[start:end]:
            spans.append((start, end, w.edit.keep_comments(node, w.source.text[start:end], new)))
    return spans


def _statement(w: Writer, node: ast.stmt) -> str:
    is_elif = branching.is_elif(w, node)
    outer = w.near, w.plan.prelude
    hoisted: list[str] = []
    cannot_hoist = is_elif or (isinstance(node, ast.While) and w.has_autograph(node))
    w.near, w.plan.prelude = node, None if cannot_hoist else hoisted
    try:
        text = _new_statement(w, node)
    finally:
        w.near, w.plan.prelude = outer
    after = w.plan.after.get(w.plan.absorbs.get(node, node), ())
    lines = [*w.plan.before.get(node, ()), *hoisted, text, *after]
    if is_elif and not text.startswith("elif") and node not in w.plan.left_alone:
        return w.edit.block("else:", lines, node)
    return w.edit.lines(node, lines)


def _new_statement(w: Writer, node: ast.stmt) -> str:
    if node in w.plan.overrides:
        return w.plan.overrides[node]
    if node in w.plan.as_comprehension:
        return accumulators.as_comprehension(w, node)
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return w.compound(node, {})
        case ast.Return(value=ast.expr() as value):
            return w.edit.splice(node, {value: w.returned(value)})
        case ast.Expr(value=ast.Call() as call) if call in w.plan.appends:
            return accumulators.append(w, call)
        case ast.Expr(
            value=ast.Call(func=ast.Attribute(value=owner, attr="append"), args=[_]) as call
        ) if w.holds(owner, Stack) and w.lifted(owner) and w.traced_frames(node):
            return accumulators.append_to_stack(w, call)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr="reverse"))) if w.holds(
            owner, Stack
        ) and w.lifted(owner):
            return accumulators.reverse_stack(w, node, owner)
        case ast.Assign() | ast.AnnAssign() if node.value:
            return _assignment(w, node, node.value)
        case ast.AugAssign():
            return _augmented(w, node)
        case ast.Assert() if (
            w.is_tensor(node.test)
            and w.traced_frames(node)
            and (node in w.group or w.lifted(node.test))
        ):
            return messages.assert_statement(w, node)
        case ast.Raise():
            return w.text(node)
        case ast.If() if node in w.plan.left_alone and w.is_tensor(node.test):
            return w.compound(node, {node.test: conditions.truth(w, node.test)})
        case ast.If() if _is_graph_branch(w, node):
            return branching.if_statement(w, node)
        case ast.For() | ast.While() if loops.is_graph_loop(w, node):
            return loops.loop_statement(w, node)
        case ast.With(items=[item], body=[only]) if w.lifted(item.context_expr):
            return w.nested([only], node)  # the file is read by an op now
    if isinstance(node, ast.With | ast.Match | ast.If | ast.While | ast.For):
        for part in operands_of(node):
            if w.lifted(part) and not w.holds(part, Seq | Dict):
                if w.traced_frames(node) or not w.is_tensor(part):
                    raise w.refuse_use(part)
    return w.compound(node, {part: w.code(part) for part in operands_of(node)})


def compound(w: Writer, node: ast.stmt, header: Mapping[ast.AST, str]) -> str:
    owners = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    blocks = [
        getattr(owner, field, []) for owner in owners for field in ("body", "orelse", "finalbody")
    ]
    return w.edit.splice(
        node, header, [span for body in blocks for span in _block_spans(w, body, node)]
    )


def _block_spans(w: Writer, block: list[ast.stmt], owner: ast.stmt) -> list[Span]:
    if isinstance(owner, ast.FunctionDef) and block:
        return function_spans(w, owner, spans_of(w, block))
    return spans_of(w, block)


def _assignment(w: Writer, node: ast.Assign | ast.AnnAssign, value: ast.expr) -> str:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    changes: dict[ast.AST, str] = {}
    for target in targets:
        if isinstance(target, ast.Subscript) and _stores_in_array(w, target, value):
            if len(targets) > 1 or not isinstance(node, ast.Assign):
                raise w.refuse_use(node)
            return assignment.store(w, node, target)
        if isinstance(target, ast.Tuple | ast.List) and isinstance(node, ast.Assign):
            if w.holds(value, StaticShape) and any(name in w.group for name in target.elts):
                return sizes.unpacked_dimensions(w, node, target)
            if w.lifted(value) or target in w.group:
                is_starred = has_starred(target.elts)
                changes[value] = unstacked(w, value, None if is_starred else len(target.elts))
        _check_target(w, target)
        if isinstance(target, ast.Subscript | ast.Attribute):
            changes |= {part: w.code(part) for part in operands_of(target)}
    return w.edit.splice(node, {value: w.code(value), **changes})


def _stores_in_array(w: Writer, target: ast.Subscript, value: ast.expr) -> bool:
    if target in w.group or w.lifted(target.slice):
        return True
    return (
        w.holds(target.value, Tensor | Stack) and w.lifted(target.value, value)
    ) or _is_lifted_by_guard(w, target)


def _is_lifted_by_guard(w: Writer, target: ast.Subscript) -> bool:
    name = target.value
    if not (isinstance(name, ast.Name) and w.holds(name, Tensor)):
        return False
    later = [use for use in w.flow(target).loads(name.id) if use.lineno > target.lineno]
    return any(target in w.value(use).origins and w.lifted(use) for use in later)


def _check_target(w: Writer, target: ast.expr) -> None:
    for part in ast.walk(target):
        if not isinstance(getattr(part, "ctx", None), ast.Store) or not w.lifted(part):
            continue
        if isinstance(part, ast.Subscript) and w.holds(part.value, Dict | Seq):
            continue
        declared = isinstance(part, ast.Name) and any(
            part.id in frame.outer_names for frame in w.frames(part)
        )
        if (isinstance(part, ast.Attribute | ast.Subscript) or declared) and w.traced_frames(part):
            raise w.refusal(
                Cause.OUTLIVES_TRACE,
                f"the value is kept in {w.quoted(part)}, where a symbolic tensor would outlive its trace",
            )
        is_nested = isinstance(part, ast.Tuple | ast.List) and part is not target
        if is_nested and w.holds(part, Tensor | Stack):
            raise w.refuse_use(part)


def _augmented(w: Writer, node: ast.AugAssign) -> str:
    target = node.target
    if isinstance(target, ast.Subscript):
        in_container = w.holds(target.value, Dict | Seq)
        if (_stores_in_array(w, target, node.value) and not in_container) or target in w.group:
            return assignment.store(w, node, target)
    if not (node in w.group or w.lifted(node, node.value)) or (
        w.holds(node, Seq) and not w.is_tensor(node.value)
    ):
        return w.with_code(node, [node.value])
    _check_target(w, target)
    if w.holds(node, Stack):
        return stacks.extended(w, node)
    # The statement stands for what the target held before it.
    w.plan.overrides[node] = w.text(target)
    try:
        left, right, dtype = arithmetic.operands(w, node.op, node, node.value, node)
    finally:
        del w.plan.overrides[node]
    before = w.value(node)
    if has_role(before, Role.ARRAY) and w.rank(node) != 0:
        assignment.check_owned(w, node, target, before)
        if dtype != before.dtype:  # in place, an array keeps its dtype
            left, right = w.text(target), as_dtype(w, node.value, before.dtype)
    may_be_numpy = has_role(before, Role.ARRAY) and (before.sometimes_python or not w.lifted(node))
    if left == w.text(target) and not may_be_numpy:
        return w.edit.splice(node, {node.value: right})
    return w.fill(f"{w.text(target)} = $x {arithmetic.SYMBOLS[type(node.op)]} $y", x=left, y=right)
