"""Evaluate expressions, and record what each holds."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import join, join_all, select
from graphsafe.analysis.domain.values import (
    NONE,
    UNKNOWN,
    Dict,
    Either,
    External,
    Function,
    Method,
    Partial,
    Role,
    Rows,
    Scalar,
    Seq,
    Slice,
    Stack,
    StaticShape,
    Tensor,
    Value,
    constant,
    has_role,
    is_ragged,
    is_real,
    is_symbolic,
    known,
    origins_of,
    parts,
    sequence,
    unknown_from,
)
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, Write
from graphsafe.analysis.models import containers
from graphsafe.analysis.python import branches, conditions, lookups, operators, subscripts, text
from graphsafe.analysis.python.control.sides import check_conditional
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.python.scopes import bind, lookup
from graphsafe.analysis.python.type_tests import narrow, negated
from graphsafe.analysis.run import attributes, writes
from graphsafe.analysis.run.calls import call_value
from graphsafe.analysis.run.definitions import define_function

MAX_LISTED_ITEMS = 256
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


_BOUND_VALUES = {"keywords", "args", "__defaults__", "__kwdefaults__", "__closure__", "__globals__"}


def evaluate(node: ast.expr, frame: Frame) -> Value:
    if type(node) is ast.Name:
        value = lookup(node, frame)
    elif type(node) is ast.Constant:
        return constant(node.value)
    else:
        handler = _HANDLERS.get(type(node))
        value = handler(node, frame) if handler else UNKNOWN
    if value is UNKNOWN and frame.traced:
        value = _as_observed(node, frame)
    return frame.record(node, value)


def _as_observed(node: ast.expr, frame: Frame) -> Value:
    world = frame.world
    has_run = world.seen or (world.what_if and world.what_if.reads)
    if has_run and isinstance(node, (ast.Name, ast.Attribute)):
        if getattr(node, "id", "") not in frame.env:
            return world.as_seen(ast.unparse(node), node, frame) or UNKNOWN
    return UNKNOWN


def evaluate_test(node: ast.expr, frame: Frame) -> Value:
    """Evaluate an expression whose truth may be asked."""
    value = evaluate(node, frame)
    return branches.as_presence(node, value, frame) if type(value) in (Tensor, Either) else value


def _attribute(node: ast.Attribute, frame: Frame) -> Value:
    owner, name = evaluate(node.value, frame), node.attr
    if name in _BOUND_VALUES and isinstance(owner, (Function, Partial)):
        frame.world.writes.note(Write(owner, ANY_ATTRIBUTE, node, frame, is_sure=False))
    elif name == "__dict__":
        writes.note_namespace(owner, node, frame)
    return attributes.read(owner, name, node, frame)


def _call(node: ast.Call, frame: Frame) -> Value:
    func = node.func
    if type(func) is ast.Attribute:
        callee = attributes.read(evaluate(func.value, frame), func.attr, func, frame, True)
        frame.record(func, callee)
    else:
        callee = evaluate(func, frame)
    if type(callee) is Method:
        frame.world.contexts.calling[callee.name].add(frame)
    call = Call(node, frame, [], {})
    lost: list[Value] = []
    for argument in node.args:
        if type(argument) is ast.Starred:
            spread = _starred(argument, frame)
            if isinstance(spread, Seq) and spread.items is not None and not call.partly_known:
                call.args += spread.items
            else:
                call.partly_known = True
                lost.append(spread)
        else:
            (lost if call.partly_known else call.args).append(evaluate(argument, frame))
    for keyword in node.keywords:
        value = evaluate(keyword.value, frame)
        if keyword.arg:
            call.kwargs[keyword.arg] = value
        elif isinstance(value, Dict) and value.items is not None:
            call.kwargs.update({str(name): item for name, item in value.items.items()})
        else:
            call.partly_known = True
            lost.append(value)
    if lost and not isinstance(callee, (External, Method)):  # a library's lowering sees them all
        frame.world.lose("is given arguments that are spread with * or **", node, frame, *lost)
    cursor = frame.world.cursor
    calls_before = cursor.calls
    result = call_value(callee, call)
    writes.note_call(callee, call, node, was_followed=cursor.calls > calls_before)
    return result


def _starred(node: ast.Starred, frame: Frame) -> Value:
    value = evaluate(node.value, frame)
    if isinstance(value, StaticShape) and shapes.rank(value.sizes) and frame.mode.traced:
        if isinstance(frame.module.parent(node), (ast.List, ast.Tuple)):
            return sequence("list", [subscripts.static_size(n, node, frame) for n in value.sizes])
    if isinstance(value, Tensor) and value.symbolic and is_real(value):
        frame.report(Hazard.UNPACK, node, value)
        rows = iterate(value, frame)
        if 0 <= rows.length <= MAX_LISTED_ITEMS:
            return Seq("list", [rows.item] * rows.length)
    return value


def _sequence(node: ast.List | ast.Tuple | ast.Set, frame: Frame) -> Value:
    items: list[Value] = []
    counted = len(node.elts) <= MAX_LISTED_ITEMS
    for element in node.elts:
        if type(element) is not ast.Starred:
            items.append(evaluate(element, frame))
        elif isinstance(spread := _starred(element, frame), Seq) and spread.items is not None:
            items += spread.items
        else:
            counted = False
            items.append(iterate(spread, frame).item)
    kind, origins = type(node).__name__.lower(), origins_of(*items)
    held = Seq(kind, items) if counted else Seq(kind, None, join_all(items))
    held.home, held.site, held.depth, held.origins = frame, node, len(frame.guards), origins
    return held


def _dict(node: ast.Dict, frame: Frame) -> Value:
    mapping = Dict({}, home=frame)
    for key, item in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(mapping, evaluate(item, frame), frame)
        else:
            containers.store(mapping, evaluate(key, frame), evaluate(item, frame), frame)
    return mapping


def _subscript(node: ast.Subscript, frame: Frame) -> Value:
    owner, index = evaluate(node.value, frame), evaluate(node.slice, frame)
    return subscripts.subscript(owner, index, node, frame)


def _slice(node: ast.Slice, frame: Frame) -> Value:
    bounds = node.lower, node.upper, node.step
    start, stop, step = (evaluate(bound, frame) if bound else NONE for bound in bounds)
    return Slice((start, stop, step), origins=origins_of(start, stop, step))


def _binary(node: ast.BinOp, frame: Frame) -> Value:
    left, right = evaluate(node.left, frame), evaluate(node.right, frame)
    if isinstance(node.op, ast.Mod) and isinstance(left, Scalar) and left.type == "str":
        return text.formatted(parts(right) or [right], node, frame)
    return operators.binary(node.op, left, right, node, frame)


def _unary(node: ast.UnaryOp, frame: Frame) -> Value:
    operand = evaluate_test(node.operand, frame)
    if not isinstance(node.op, ast.Not):
        return operators.unary(node.op, operand, node, frame)
    if branches.tests_tensor(operand, node, frame, "not"):
        role = Role.TENSOR if is_real(operand) else Role.NUMBER
        return Tensor("bool", (), role, is_symbolic(operand), origins=operand.origins)
    if (verdict := operators.truth(operand)) is not None:
        return constant(not verdict)
    return unknown_from(operand) if operand.origins else negated(operand)


def _boolean(node: ast.BoolOp, frame: Frame) -> Value:
    decisive = isinstance(node.op, ast.Or)
    undecided: list[Value] = []
    outer = frame.env
    for operand in node.values:
        value = evaluate_test(operand, frame)
        verdict = operators.truth(value)
        is_last = operand is node.values[-1]
        if verdict is decisive and not any(operators.is_tensor_test(v, frame) for v in undecided):
            # The whole is as true as this operand, whichever operand it returns.
            is_plain = isinstance(value, Scalar) and value.type == "bool"
            are_plain = all(getattr(each, "type", "") == "bool" for each in undecided)
            is_whole = is_plain and (not decisive or are_plain or _is_only_tested(node, frame))
            undecided = [value] if is_whole else [*undecided, value]
            break
        if verdict is None or is_last:
            undecided.append(value)
        word = "or" if decisive else "and"
        if not is_last and not branches.tests_tensor(value, node, frame, word) and verdict is None:
            frame.env = dict(frame.env)
            narrow(operand, not decisive, frame.env, frame)
    frame.env = outer if len(frame.env) == len(outer) else {**frame.env, **outer}
    if decisive and len(undecided) == len(node.values) == 2:
        if (chosen := branches.or_default(node, undecided[0], undecided[1], frame)) is not None:
            return chosen
    return undecided[0] if len(undecided) == 1 else operators.logical(undecided, frame)


def _is_only_tested(node: ast.expr, frame: Frame) -> bool:
    return getattr(frame.module.parent(node), "test", None) is node


def _compare(node: ast.Compare, frame: Frame) -> Value:
    left = evaluate(node.left, frame)
    results = []
    for op, comparator in zip(node.ops, node.comparators, strict=True):
        right = evaluate(comparator, frame)
        if outcome := conditions.comparison(node, left, right, frame):
            return outcome
        if isinstance(op, (ast.In, ast.NotIn)):
            result = lookups.membership(left, right, node, frame)
            if isinstance(op, ast.NotIn) and isinstance(known(result), bool):
                result = constant(not known(result))
        else:
            result = operators.compare(op, left, right, node, frame)
        results.append(result)
        left = right
    if len(results) == 1:
        return results[0]
    branches.tests_tensor(results[0], node, frame, "a chained comparison")
    return operators.logical(results, frame)


def _conditional(node: ast.IfExp, frame: Frame) -> Value:
    test = evaluate_test(node.test, frame)
    verdict = operators.truth(test)
    if verdict is not None:
        return evaluate(node.body if verdict else node.orelse, frame)
    on_tensor = branches.tests_tensor(test, node, frame, "a conditional expression")
    outer, sides = frame.env, []
    frame.undecided += not on_tensor
    for holds, side in ((True, node.body), (False, node.orelse)):
        frame.env = dict(outer)
        narrow(node.test, holds, frame.env, frame)
        sides.append(evaluate(side, frame))
    frame.undecided -= not on_tensor
    frame.env = outer
    if not on_tensor:
        return join(sides[0], sides[1])
    check_conditional(node, sides[0], sides[1], test, frame)
    return select(sides[0], sides[1], test)


def _formatted(node: ast.JoinedStr, frame: Frame) -> Value:
    fields = [part.value for part in node.values if isinstance(part, ast.FormattedValue)]
    return text.formatted([evaluate(field, frame) for field in fields], node, frame)


def _comprehension(node: Comprehension, frame: Frame) -> Value:
    outer, depth = frame.env, len(frame.guards)
    frame.env = dict(outer)
    frame.undecided += 1
    drivers: list[Value] = []
    symbolic = False
    length: int = shapes.STATIC
    for generator in node.generators:
        source = evaluate(generator.iter, frame)
        if has_role(source, Role.TEXT) and source.origins:  # its characters
            source = Stack(source, shapes.DYNAMIC, source.symbolic, origins=source.origins)
        if is_ragged(source) and frame.mode.traced:
            row = Tensor(dtypes.token(generator.iter, "?"), shapes.ANY, symbolic=True)
            source = Stack(row, shapes.UNSURE, True)
        items = iterate(source, frame)
        item = items.item
        if items.by_tensor:
            drivers.append(source)
            symbolic |= items.symbolic
            if isinstance(source, Rows) and has_role(item, Role.NUMBER):
                item = replace(item, origins=item.origins | {node})
        is_first = generator is node.generators[0]
        length = items.length if is_first else shapes.derived(length, items.length)
        with frame.shielding(items.by_tensor):  # unpacking a row is part of this fault
            frame.world.assign(generator.target, item, frame)
        for condition in generator.ifs:
            test = evaluate(condition, frame)
            narrow(condition, True, frame.env, frame)
            length = shapes.derived(length)
            if operators.is_tensor_test(test, frame):
                drivers.append(test)
                symbolic |= isinstance(test, Tensor) and test.symbolic
                length = shapes.DYNAMIC
    key = evaluate(node.key, frame) if isinstance(node, ast.DictComp) else UNKNOWN
    element = evaluate(node.value if isinstance(node, ast.DictComp) else node.elt, frame)
    frame.env = outer
    frame.undecided -= 1
    if symbolic:
        counters = origins_of(*(source.item for source in drivers if isinstance(source, Rows)))
        frame.report(Hazard.COMPREHENSION, node, *drivers, seeds=counters)
    origins = origins_of(element, *drivers)
    if isinstance(node, ast.DictComp):
        return Dict(None, key, element, frame, origins=origins)
    is_lifted = symbolic or origins or not frame.mode.traced
    if drivers and is_lifted and not isinstance(node, ast.SetComp):
        return Stack(element, length, symbolic, origins=origins | {node})
    kind = {ast.ListComp: "list", ast.SetComp: "set"}.get(type(node), "iterator")
    return Seq(kind, None, element, home=frame, site=node, depth=depth, origins=origins)


def _named(node: ast.NamedExpr, frame: Frame) -> Value:
    value = evaluate(node.value, frame)
    bind(node.target.id, value, frame)
    return value


def _yield(node: ast.Yield | ast.YieldFrom, frame: Frame) -> Value:
    value = evaluate(node.value, frame) if node.value else NONE
    frame.yields.append(iterate(value, frame).item if isinstance(node, ast.YieldFrom) else value)
    return UNKNOWN


_HANDLERS: dict[type, Callable[[Any, Frame], Value]] = {
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.List: _sequence,
    ast.Tuple: _sequence,
    ast.Set: _sequence,
    ast.Dict: _dict,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.JoinedStr: _formatted,
    ast.Lambda: define_function,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _comprehension,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Starred: _starred,
}
