"""Truth tests, comparisons, `and`, `or`, `not` and conditional expressions."""

from __future__ import annotations

import ast
from contextlib import nullcontext
from functools import reduce
from itertools import pairwise

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    STRING_ROLES,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Value,
    has_role,
    is_none,
    is_real,
)
from graphsafe.fitness.checks import choices, effects
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, spell
from graphsafe.lowering.core.syntax import passed_to
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import arithmetic

_GUARDED = "tf.cond($x, lambda: $y, lambda: tf.constant(False))"


def truth(w: Writer, node: ast.expr) -> str:
    """A boolean tensor that says what `if node:` would decide."""
    value = without_none(w.value(node))
    if isinstance(node, ast.BoolOp) and any(map(w.is_tensor, node.values)):
        return boolean(w, node, as_test=True)
    if not w.is_tensor(node):
        if w.lifted(node) and not isinstance(value, Seq):
            raise w.refuse_use(node)
        return w.code(node)
    if isinstance(value, Stack):
        return w.fill("$length > 0", length=w.length(w.code(node)))
    dtype = w.dtype_of(node)
    if dtype == "string":
        return w.fill('$x != ""', x=w.code(node))
    if dtypes.kind(dtype) == "?":
        return w.fill("tf.cast($x, tf.bool)", x=w.code(node)) if w.lifted(node) else w.code(node)
    return w.code(node) if dtype == "bool" else w.fill("$x != 0", x=w.code(node))


def converts(w: Writer, node: ast.AST) -> bool:
    """Can Python's own `and`, `or`, `not` and `if` stay?"""
    return w.has_autograph(node) and not w.batched


def negated(w: Writer, node: ast.Compare, test: str) -> str:
    """`not` reads best, but takes only a scalar, and makes a Python bool when run eagerly."""
    is_test = isinstance(w.parent(node), ast.If | ast.While | ast.BoolOp | ast.IfExp)
    is_plain = is_test and converts(w, node) and w.rank(node.left) == 0
    is_masked = w.batched and isinstance(w.parent(node), ast.BoolOp)
    return w.fill("not $x" if is_plain else "~$x" if is_masked else "tf.logical_not($x)", x=test)


def negation(w: Writer, node: ast.UnaryOp) -> str:
    if w.is_tensor(node.operand) and w.holds(node.operand, Tensor):
        if w.kind(node.operand) in "if":
            return w.fill("$x == 0", x=w.code(node.operand))
    test = truth(w, node.operand)
    if converts(w, node) or not w.is_tensor(node.operand):
        return w.edit.splice(node, {node.operand: test})
    return w.call("tf.logical_not", test)


def boolean(w: Writer, node: ast.BoolOp, as_test: bool = False) -> str:
    tensors = [value for value in node.values if w.is_tensor(value)]
    if not as_test and w.holds(node, Tensor | Stack) and (chosen := _or_default(w, node)):
        return chosen
    if not as_test and any(w.dtype_of(value) != "bool" for value in tensors):
        if tensors != node.values[-1:] or w.lifted(*node.values[:-1]):
            raise w.refusal(
                Cause.PYTHON_OBJECT,
                f"{w.quoted(node)} returns one of its operands, chosen by a tensor",
            )
        if w.lifted(tensors[0]) and not w.holds(node, Tensor):
            w.doubt(Cause.VALUE_LOST, f"what becomes of {w.quoted(node)} is not in sight")
        return w.with_code(node, [tensors[0]])
    tests = {node.values[0]: truth(w, node.values[0])}
    with w.inside_lambda():
        tests |= {value: truth(w, value) for value in node.values[1:] if w.was_evaluated(value)}
    if converts(w, node) or not tensors:
        return w.edit.splice(node, tests)
    first = node.values.index(tensors[0])
    word = "and" if isinstance(node.op, ast.And) else "or"

    def combine(left: str, right: ast.expr) -> str:
        test = tests.get(right, w.text(right))
        test = test if right in tensors else _as_bool(w, right, test)
        if w.batched or effects.cannot_fail(w, right):
            return w.call(f"tf.logical_{word}", left, test)
        if word == "and":
            return w.fill(_GUARDED, x=left, y=test)
        return w.fill("tf.cond($x, lambda: tf.constant(True), lambda: $y)", x=left, y=test)

    text = reduce(combine, node.values[first + 1 :], tests[tensors[0]])
    for value in reversed(node.values[:first]):
        text = w.fill(f"$x {word} $y", x=_as_bool(w, value, tests[value]), y=text)
    return w.call("tf.convert_to_tensor", text) if first else text


def _or_default(w: Writer, node: ast.BoolOp) -> str | None:
    """`count or 1` and `items or [0.0]`."""
    first, default = node.values[0], node.values[-1]
    if not isinstance(node.op, ast.Or) or len(node.values) > 2 or not w.is_tensor(first):
        return None
    given = default.elts if isinstance(default, ast.List) else [default]
    if not all(w.holds(each, Scalar) and effects.cannot_fail(w, each) for each in given):
        return None
    dtype, is_list = w.dtype_of(first), w.holds(first, Stack)
    kinds = {dtypes.kind(dtype) + w.kind(each) for each in given}
    if (
        not kinds <= {"ii", "ff", "fi"}
        or w.rank(first) != is_list
        or is_list != (given != [default])
    ):
        return None
    text = w.reusable(w.code(first), "kept" if is_list else "value")
    if not is_list:
        return w.fill("tf.where($x != 0, $x, $y)", x=text, y=as_dtype(w, default, dtype))
    fallback = w.call(
        "tf.constant",
        w.code(default),
        "" if kinds == {"ff"} and dtype == "float32" else spell(w, dtype),
    )
    pattern = (
        "$x if $n > 0 else $y" if converts(w, node) else "tf.cond($n > 0, lambda: $x, lambda: $y)"
    )
    return w.fill(pattern, x=text, n=w.length(text), y=fallback)


def _as_bool(w: Writer, node: ast.expr, test: str) -> str:
    value = w.value(node)
    return test if isinstance(value, Scalar) and value.type == "bool" else w.call("bool", test)


def comparison(w: Writer, node: ast.Compare) -> str:
    sides = [node.left, *node.comparators]
    match node:
        case ast.Compare(flag, [ast.Is() | ast.IsNot()], [ast.Constant(bool(wanted))]):
            if w.holds(node, Tensor):
                if wanted == isinstance(node.ops[0], ast.Is):
                    return w.code(flag)
                return w.fill(
                    "not $x" if converts(w, node) else "tf.logical_not($x)", x=w.code(flag)
                )
    if isinstance(node.ops[0], ast.Is | ast.IsNot) or any(is_none(w.value(side)) for side in sides):
        if any(has_role(w.value(side), Role.DIM) for side in sides):
            raise w.refusal(
                Cause.NOT_STATIC, f"{w.quoted(node)} relies on the dimension being None"
            )
        if not any(is_none(w.value(side)) for side in sides):
            raise w.refuse_use(node)
        return w.with_code(node, sides)
    if len(node.ops) == 1:
        left, right, _ = arithmetic.operands(w, node.ops[0], node.left, sides[1], node)
        return w.edit.splice(node, {node.left: left, sides[1]: right})
    for middle in sides[1:-1]:
        if not effects.is_pure(w, middle) or w.plan.prelude is not None:
            w.plan.overrides[middle] = w.reusable(w.code(middle), "value")
    tests: list[str] = []  # each with the links before it
    for op, (left_node, right_node) in zip(node.ops, pairwise(sides), strict=True):
        if type(op) not in arithmetic.SYMBOLS:
            raise w.refuse_use(node)
        is_guarded = bool(tests) and not (w.batched or effects.cannot_fail(w, right_node))
        with w.inside_lambda() if is_guarded else nullcontext():
            left, right = w.code(left_node), w.code(right_node)
            if w.lifted(left_node, right_node):
                left, right, _ = arithmetic.operands(w, op, left_node, right_node, node)
        test = w.fill(f"$x {arithmetic.SYMBOLS[type(op)]} $y", x=left, y=right)
        joiner = _GUARDED if is_guarded else "tf.logical_and($x, $y)"
        joiner = "$x and $y" if converts(w, node) else joiner
        tests.append(w.fill(joiner, x=tests[-1], y=test) if tests else test)
    return tests[-1]


def unify(w: Writer, nodes: list[ast.expr], merged: Value) -> None:
    """Have the alternatives come out in one dtype, as AutoGraph adapts none of them."""
    if isinstance(merged, Seq) and merged.items is not None:
        for index, item in enumerate(merged.items):
            listed = [
                n.elts[index]
                for n in nodes
                if isinstance(n, ast.Tuple | ast.List) and len(n.elts) == len(merged.items)
            ]
            unify(w, listed, item)
    elif isinstance(merged, Tensor) and merged.role not in STRING_ROLES:
        dtype = w.dtype(merged)
        for node in nodes:
            value = w.value(node)
            if (
                isinstance(value, Scalar | Tensor)
                and not is_real(value)
                and not dtypes.same(w.dtype(value), dtype)
            ):
                w.plan.coerced[node] = dtype
                if peers := [peer for peer in nodes if _can_lend_dtype(w, peer, node)]:
                    w.plan.coerced_like[node] = peers[0]


def _can_lend_dtype(w: Writer, peer: ast.expr, node: ast.expr) -> bool:
    """Whether `peer` names a tensor that is already the same one where `node` runs."""
    if not isinstance(peer, ast.Name) or not w.is_real(peer):
        return False
    flow = w.flow(peer)
    stores = flow.stores(peer.id)
    if peer.id in flow.parameters:
        return not stores
    if len(stores) != 1 or dtypes.is_known(w.dtype_of(peer)):
        return False
    assignment = w.parent(stores[0])
    is_unconditional = isinstance(assignment, ast.Assign) and isinstance(
        w.parent(assignment), ast.FunctionDef
    )
    return is_unconditional and stores[0].lineno < node.lineno


def conditional(w: Writer, node: ast.IfExp) -> str:
    test = truth(w, node.test)
    sides = [node.body, node.orelse]
    if w.traced_frames(node):
        w.check_traceable_once(node, sides)
        w.heed(choices.check_selectable(w, [w.value(side) for side in sides], w.quoted(node)))
        unify(w, sides, w.value(node))
    with w.inside_lambda():
        body, orelse = map(w.code, sides)
    if w.rank(node.test):
        return w.call("tf.where", test, body, orelse)
    if w.has_autograph(node):
        return w.edit.splice(node, {node.test: test, node.body: body, node.orelse: orelse})
    return w.fill("tf.cond($test, lambda: $x, lambda: $y)", test=test, x=body, y=orelse)


def cond_in_one_dtype(w: Writer, call: ast.Call, sides: tuple[Value, ...]) -> None:
    """A Python number that a lambda gives tf.cond takes the dtype of the other side."""
    tensor = next((side for side in sides if is_real(side)), None)
    results = [part.body for part in passed_to(call) if isinstance(part, ast.Lambda)]
    numbers = [result for result in results if w.holds(result, Scalar)]
    if tensor is None or len(numbers) != 1:
        raise w.refusal(Cause.DTYPES_DIFFER, "give both sides one dtype")
    w.heed(choices.check_selectable(w, list(sides), "the result"))
    w.edit.replace(numbers[0], as_dtype(w, numbers[0], w.dtype(tensor), strong=True))


def presence(w: Writer, node: ast.AST) -> None:
    """`if weight:`, where the weight may be None."""
    for value in (without_none(f.facts[node]) for f in w.all_frames(node) if node in f.facts):
        if not is_none(value) and not (
            is_real(value) and max(to_tensor(value).shape, default=0) > 1
        ):
            reason = f"{w.quoted(node)} may hold one element, whose own truth was asked"
            w.doubt(Cause.A_CHOICE, reason)
            break
    user = w.parent(node)
    if isinstance(user, ast.UnaryOp):
        w.edit.replace(user, f"{w.text(node)} is None")
    else:
        w.edit.replace(node, f"{w.text(node)} is not None")
