"""What both sides of a graph's branch, and each pass of its loop, must agree on."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import (
    Dataset,
    Dict,
    External,
    Function,
    Instance,
    Partial,
    Role,
    Scalar,
    Seq,
    Tensor,
    Value,
    is_none,
    is_real,
    parts,
)
from graphsafe.analysis.program.flow import contains, none_tests, walk_scope
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.branches import is_converted, is_undecided
from graphsafe.knowledge import registry


def disagreement(first: Value, second: Value) -> tuple[Form, Value, Value] | None:
    """Why a graph cannot hold these as two values of one variable, and the parts that show it."""
    if is_none(first) or is_none(second):
        return Form.NONE, first, second
    if _is_callable(first) or _is_callable(second):
        return Form.STRUCTURE, first, second
    ours, theirs = _outline(first), _outline(second)
    if ours is not None and theirs is not None and ours != theirs:
        return Form.STRUCTURE, first, second
    if isinstance(first, (Seq, Dict)) and ours and ours == theirs:
        if {type(getattr(side, "site", None)) for side in (first, second)} == {ast.List, ast.Tuple}:
            return Form.STRUCTURE, first, second
        return next(filter(None, map(disagreement, _in_order(first), _in_order(second))), None)
    return (Form.DTYPE, first, second) if _dtypes_differ(first, second) else None


def _is_callable(value: Value) -> bool:
    if isinstance(value, External):
        return bool(registry.find(value.name).shape)
    is_layer = isinstance(value, Instance) and value.external.startswith("keras.layers.")
    return is_layer or isinstance(value, (Function, Partial))


def _outline(value: Value) -> tuple[object, ...] | None:
    """The top level of a structure, where that is sure. It is empty for a single tensor."""
    if isinstance(value, Seq) and value.kind in ("list", "tuple") and value.items is not None:
        return ("items", len(value.items))
    if isinstance(value, Dict) and value.items is not None:
        return ("keys", frozenset(value.items))
    if isinstance(value, Tensor):  # of which nothing is known, it may be a structure too
        return () if shapes.rank(value.shape) is not None or dtypes.is_known(value.dtype) else None
    return () if isinstance(value, Scalar) and value.type != "any" else None


def _in_order(value: Value) -> list[Value]:
    if isinstance(value, Dict) and value.items:
        return [value.items[key] for key in sorted(value.items, key=repr)]
    return parts(value)


def _dtypes_differ(*sides: Value) -> bool:
    if not all(isinstance(side, (Tensor, Scalar)) and not side.origins for side in sides):
        return False
    names = [side.dtype if isinstance(side, Tensor) else to_tensor(side).dtype for side in sides]
    return all(map(dtypes.is_known, names)) and names[0] != names[1]


def _as_cast(side: Value, frame: Frame) -> Value:
    """What AutoGraph's own int() or float() gives has a settled dtype."""
    if isinstance(side, Tensor) and side.role is Role.NUMBER and len(side.origins) == 1:
        [origin] = side.origins
        is_builtin = getattr(getattr(origin, "func", None), "id", "") in ("int", "float")
        if is_builtin and frame.facts.get(origin) is side:
            return replace(side, origins=frozenset())
    return side


def _spells_none(node: ast.AST | None) -> bool:
    """A None that comes from elsewhere may be a default, which code out of sight replaces."""
    if isinstance(node, (ast.Tuple, ast.List, ast.Dict)):
        return any(map(_spells_none, node.values if isinstance(node, ast.Dict) else node.elts))
    if isinstance(node, ast.Return):
        return node.value is None or _spells_none(node.value)
    return isinstance(node, ast.Constant) and node.value is None


def check_conditional(
    node: ast.IfExp, first: Value, second: Value, test: Value, frame: Frame
) -> None:
    if is_converted(test, frame) and not frame.module.is_nested_choice(node):
        found = disagreement(_as_cast(first, frame), _as_cast(second, frame))
        if found and (
            found[0] is not Form.NONE or any(map(_spells_none, (node.body, node.orelse)))
        ):
            frame.report(Hazard.BRANCHES, node, *found[1:], form=found[0])


def check_cond(node: ast.AST, test: Value, first: Value, second: Value, frame: Frame) -> None:
    """Unlike AutoGraph, tf.cond takes a None that both sides give, and an op beside a tensor."""
    if not (isinstance(test, Tensor) and test.symbolic and not test.sometimes_python):
        return
    match disagreement(first, second):
        case Form.NONE, one, other if not (is_real(one) or is_real(other)):
            pass
        case form, one, other:
            frame.report(Hazard.BRANCHES, node, one, other, form=form)


def check_returns(frame: Frame) -> None:
    """The results between which a tensor chooses."""
    guard = frame.return_guard
    if not (guard and is_converted(guard.test, frame)):
        return
    chosen = [(node, value) for node, value, over in frame.returns if over is guard]
    if not guard.is_loop and any(_spells_none(node) for node, _ in chosen):
        frame.report(Hazard.BRANCHES, guard.node, form=Form.NONE)
        return
    # One Python condition may pick alike on both sides, so only a number's dtype is sure there.
    is_sure = not any(
        is_undecided(node, frame) and any(isinstance(n, ast.Return) for n in walk_scope([node]))
        for node in walk_scope(getattr(frame.node, "body", []))
        if isinstance(node, ast.If) and node.lineno > vars(guard.node)["lineno"]
    )
    for _, value in chosen[1:]:
        match disagreement(_as_cast(chosen[0][1], frame), _as_cast(value, frame)):
            case form, one, other if form is not Form.NONE:
                if is_sure or (form is Form.DTYPE and not (is_real(one) and is_real(other))):
                    frame.report(Hazard.BRANCHES, guard.node, one, other, form=form)


def check_merges(node: ast.If | ast.For | ast.While, test: Value, frame: Frame) -> None:
    """The names that a branch or a loop changes. Its rule asks whether they are read later."""
    if not is_converted(test, frame):
        return
    is_branch = isinstance(node, ast.If)
    hazard = Hazard.BRANCHES if is_branch else Hazard.LOOP_VARIABLE
    for name, (first, second, _) in frame.merges[node].items():
        if first is None or second is None:
            if is_branch or (first is None and _is_over_dataset(node, frame)):
                frame.report(hazard, node, form=Form.UNSET, name=name)
        elif found := disagreement(first, second):
            if found[0] is Form.STRUCTURE and _may_be_filled(name, node, first, second):
                continue
            if found[0] is not Form.NONE or _is_refused_none(name, first, node, frame):
                frame.report(hazard, node, *found[1:], form=found[0], name=name)
            elif not is_branch and is_none(first) and _asks_for_none(name, node, frame):
                frame.report(hazard, node, first, second, form=Form.IDENTITY, name=name)
        elif not is_branch and isinstance(first, (Tensor, Scalar)) and isinstance(second, Tensor):
            frame.report(hazard, node, first, second, form=Form.SHAPE, name=name)


def _may_be_filled(name: str, node: ast.AST, *sides: Value) -> bool:
    """A call that is given an empty container may add to it unseen."""
    calls = (call for call in walk(node) if isinstance(call, ast.Call))
    is_passed = any(getattr(given, "id", "") == name for call in calls for given in call.args)
    return is_passed and any(isinstance(side, (Seq, Dict)) and not parts(side) for side in sides)


def _is_over_dataset(node: ast.AST, frame: Frame) -> bool:
    """Only before such a loop does AutoGraph not make up a first value of zeros."""
    return isinstance(node, ast.For) and isinstance(frame.facts.get(node.iter), Dataset)


def _is_refused_none(
    name: str, first: Value, node: ast.If | ast.For | ast.While, frame: Frame
) -> bool:
    module = frame.module
    flow = module.flow_of(frame.node)
    stores = flow.stores(name)
    nones = [store for store in stores if _spells_none(flow.value_of(store))]
    if any(contains(node, store) for store in nones):
        return isinstance(node, ast.If) or not is_none(first)
    loops = [above for above in module.ancestors(node) if isinstance(above, (ast.For, ast.While))]
    earlier = [
        store
        for store in stores
        if not contains(node, store)
        and (store.lineno < node.lineno or any(contains(loop, store) for loop in loops))
    ]
    if not earlier or earlier[-1] not in nones or (loops and not set(earlier) <= set(nones)):
        return False
    if isinstance(node, ast.If):  # `if i == 0 or better:` is no tensor on the first pass
        return not (loops and isinstance(node.test, ast.BoolOp))
    return _is_over_dataset(node, frame)


def _asks_for_none(name: str, loop: ast.AST, frame: Frame) -> bool:
    """The loop starts from zeros in the place of None, which is right only for a sum."""
    module = frame.module
    flow = module.flow_of(frame.node)
    stores = flow.stores(name)
    if not any(_spells_none(flow.value_of(store)) for store in stores):
        return False
    tests = none_tests(loop, name)
    if not any(test in frame.facts for test in tests):
        return False
    reads = {n for n in walk_scope([loop]) if getattr(n, "id", None) == name}
    users = {module.parent(n) for n in reads if n not in stores} - set(tests)
    users |= {user for n in reads if isinstance(user := module.parent(n), ast.AugAssign)}
    return not users or not all(isinstance(getattr(user, "op", None), ast.Add) for user in users)
