"""A name that is None or a tensor, as a tensor says, becomes a tensor and a flag."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import Scalar, Tensor, is_none
from graphsafe.analysis.program.flow import (
    always_returns,
    contains,
    none_tests,
    stored_names,
    walk_scope,
)
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control.branching import following, is_elif
from graphsafe.lowering.core.casts import spell
from graphsafe.lowering.core.writer import Writer


def with_flag(w: Writer, node: ast.AST, name: str) -> None:
    """`node` is the branch or the loop that gives the name its tensor."""
    assert isinstance(node, ast.If | ast.For | ast.While)
    flow, tests = w.flow(node), none_tests(w.scope_of(node), name)
    stores = [
        store for store in flow.stores(name) if not isinstance(w.parent(store), ast.AugAssign)
    ]
    assignments = [a for store in stores if isinstance(a := w.parent(store), ast.Assign)]
    is_plain = len(assignments) == len(stores) and all(len(a.targets) == 1 for a in assignments)
    is_local = all(w.scope_of(use) is w.scope_of(node) for use in (*stores, *flow.loads(name)))
    if not (tests and is_plain and is_local) or name in flow.parameters:
        raise w.refusal(Cause.PYTHON_OBJECT, f"give `{name}` a tensor in the place of None")
    nones = [a for a in assignments if isinstance(a.value, ast.Constant) and a.value.value is None]
    others = [a for a in assignments if a not in nones]
    value = join_all(w.value(each.value) for each in others)
    if not isinstance(value, Tensor | Scalar) or is_none(value) or value.origins:
        raise w.refusal(Cause.PYTHON_OBJECT, f"`{name}` is not known to be one tensor or None")
    _check_uses(w, node, name, tests)
    flag = w.names.fresh(f"has_{name.lstrip('_')}")
    is_hoisted = isinstance(node, ast.If) and _hoist_test(w, node, flag, nones, others)
    for each in assignments:
        w.near = each
        text = f"{name} = {_placeholder(w, node, name, value)}" if each in nones else w.text(each)
        w.edit.replace(
            each, w.edit.lines(each, [text] + [f"{flag} = {each in others}"] * (not is_hoisted))
        )
    for test in tests:
        w.edit.replace(test, f"not {flag}" if isinstance(test.ops[0], ast.Is) else flag)


def _hoist_test(
    w: Writer, node: ast.If, flag: str, nones: list[ast.Assign], others: list[ast.Assign]
) -> bool:
    """Where one test decides it, that test is the flag."""
    if is_elif(w, node) or len(nones) != 1 or not all(each in node.body for each in others):
        return False
    [none] = nones
    is_just_before = following(w, none)[:1] == [node]
    tests_within = none_tests(node, stored_names([none])[0])
    if (
        not (none in node.orelse or is_just_before)
        or tests_within
        or w.dtype_of(node.test) != "bool"
    ):
        return False
    head = w.edit.lines(node, [f"{flag} = {w.text(node.test)}", f"if {flag}"])
    start, (test_start, end) = w.source.span(node)[0], w.source.span(node.test)
    if "(" in w.source.text[start:test_start]:
        return False
    w.edit.add(start, end, head)
    return True


def _placeholder(w: Writer, node: ast.AST, name: str, value: Tensor | Scalar) -> str:
    tensor = to_tensor(value)
    shape = list(tensor.shape)
    if not shapes.is_known(tensor.shape):
        if not isinstance(node, ast.If):
            reason = (
                f"start `{name}` as zeros of its own shape, which is not in sight, beside a flag"
            )
            raise w.refusal(Cause.SHAPE_UNSEEN, reason)
        w.doubt(Cause.SHAPE_UNSEEN, f"the static shape of `{name}` may be lost", may_fail=True)
        shape = [max(size, 0) for size in shape] if shapes.rank(tensor.shape) else []
    plain = {"float32": "0.0", "int32": "0", "bool": "False"}
    if not shape and tensor.dtype in plain:
        return plain[tensor.dtype]
    dtype = "" if tensor.dtype == "float32" else spell(w, tensor.dtype)
    return w.call("tf.zeros", str(shape), dtype)


def _check_uses(w: Writer, node: ast.stmt, name: str, tests: list[ast.Compare]) -> None:
    """The placeholder must not be read, and what the flag decides is now traced once."""
    guarded: list[ast.AST] = []
    for test in tests:
        guarded += [test, *_where_present(w, test, isinstance(test.ops[0], ast.IsNot))]
        owner = next(a for a in w.module.ancestors(test) if isinstance(a, ast.stmt | ast.IfExp))
        if not isinstance(owner, ast.If | ast.IfExp) or not contains(owner.test, test):
            raise w.refuse_use(test)
        if isinstance(owner, ast.IfExp):
            w.check_traceable_once(owner, [owner.body, owner.orelse])
            continue
        inside = list(walk_scope([*owner.body, *owner.orelse]))
        leaves = any(isinstance(n, ast.Return | ast.Break | ast.Continue) for n in inside)
        w.check_traceable_once(owner, [*owner.body, *owner.orelse, *following(w, owner) * leaves])
        for store in inside:
            if isinstance(store, ast.Name) and isinstance(store.ctx, ast.Store):
                new = w.flow(node).value_of(store)
                if store.id != name and not w.is_real(new or w.parent(store)):
                    w.doubt(Cause.TYPE_CHANGES, f"`{store.id}` becomes a tensor")
    flow = w.flow(node)
    nones = [s for s in flow.stores(name) if is_none(w.value(w.flow(node).value_of(s) or s))]
    for use in (use for store in nones for use in flow.readers(store)):
        if not any(contains(part, use) for part in guarded):
            if isinstance(node, ast.If) or contains(node, use):
                raise w.refusal(
                    Cause.PYTHON_OBJECT,
                    f"{w.quoted(w.parent(use))} would get zeros in the place of None",
                )
            w.doubt(
                Cause.EDGE_DIFFERS, f"after a loop with no pass, `{name}` is zeros and not None"
            )


def _where_present(w: Writer, test: ast.expr, outcome: bool) -> list[ast.AST]:
    """The code that runs only if the test has this outcome."""
    match parent := w.parent(test):
        case ast.UnaryOp(op=ast.Not()):
            return _where_present(w, parent, not outcome)
        case ast.BoolOp(op=op, values=values) if isinstance(op, ast.And) == outcome:
            return [*values[values.index(test) + 1 :], *_where_present(w, parent, outcome)]
        case ast.IfExp() if parent.test is test:
            return [parent.body if outcome else parent.orelse]
        case ast.If():
            taken, other = (parent.body, parent.orelse) if outcome else (parent.orelse, parent.body)
            return [*taken, *(following(w, parent) if always_returns(other) else [])]
    return []
