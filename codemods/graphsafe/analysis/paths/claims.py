"""What the conditions of a path say about settings, and whether they contradict each other."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import MISSING, Function, Instance, ModuleValue, known
from graphsafe.analysis.python.control.forks import only_value
from graphsafe.analysis.python.invocation import parameters_of

_TRUTHY = object()
_MAX_ALIASES = 4
Place = tuple[Hashable, ...]  # a frame or an object, then the names that lead from it


class Claim(NamedTuple):
    """That a place which does not change is, or is not, true or equal to a constant."""

    place: Place
    value: Hashable
    holds: bool


def contradict(claims: frozenset[Claim]) -> bool:
    return any(
        _excludes(first, second) or _excludes(second, first)
        for first, second in combinations(claims, 2)
        if first.place == second.place
    )


def _excludes(first: Claim, second: Claim) -> bool:
    if first.value == second.value:
        return first.holds != second.holds
    if not first.holds or first.value is _TRUTHY:
        return False
    return bool(first.value) != second.holds if second.value is _TRUTHY else second.holds


def claims_of(test: ast.expr, holds: bool, frame: Frame, depth: int = 0) -> Iterator[Claim]:
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield from claims_of(operand, not holds, frame, depth)
        case ast.BoolOp(op=op, values=operands) if isinstance(op, ast.And) == holds:
            for operand in operands:
                yield from claims_of(operand, holds, frame, depth)
        case ast.Compare(left, [ast.Eq() | ast.Is() | ast.NotEq() | ast.IsNot() as op], [right]):
            value = (
                right.value if isinstance(right, ast.Constant) else known(frame.facts.get(right))
            )
            is_equal = holds == isinstance(op, (ast.Eq, ast.Is))
            if value is not MISSING:
                yield from (Claim(place, value, is_equal) for place in _places(left, frame, depth))
        case _:
            yield from (Claim(place, _TRUTHY, holds) for place in _places(test, frame, depth))
            if isinstance(test, ast.Name) and depth < _MAX_ALIASES:
                home = frame.home_of(test.id) or frame
                if alias := only_value(test, home):
                    yield from claims_of(alias, holds, home, depth + 1)


def _places(node: ast.expr, frame: Frame, depth: int) -> Iterator[Place]:
    match node:
        case ast.Name(id=name) if home := frame.home_of(name):
            flow = home.module.flow_of(home.node)
            is_steady = len(flow.stores(name)) + (name in flow.parameters) <= 1
            if is_steady and name not in home.module.rebound_names:
                yield home, name
                yield from _kept_in(flow.loads(name), home)
                if depth < _MAX_ALIASES and (alias := only_value(node, home)):
                    yield from _places(alias, home, depth + 1)
        case ast.Attribute(value=holder, attr=name):
            owner = frame.facts.get(holder)
            if name in frame.module.stored_after_construction:
                return
            if isinstance(owner, (Instance, ModuleValue)):
                yield getattr(owner, "module", owner), name
            else:
                yield from ((*place, name) for place in _places(holder, frame, depth))
        case ast.Subscript(value=holder, slice=ast.Constant(value=str(key))):
            yield from ((*place, key) for place in _places(holder, frame, depth))


def _kept_in(uses: list[ast.Name], frame: Frame) -> Iterator[Place]:
    """`self.flag = flag` makes two places of one setting."""
    for use in uses:
        match frame.module.parent(use):
            case ast.Assign(targets=[ast.Attribute() as target]):
                yield from _places(target, frame, _MAX_ALIASES)


def seen_by_caller(
    claims: frozenset[Claim], callee: Frame, site: ast.AST, caller: Frame
) -> Iterator[Claim]:
    """What is claimed of a parameter is claimed of its argument."""
    for claim in claims:
        home, name, *fields = claim.place
        if home is not callee:
            yield claim
        elif argument := argument_for(str(name), callee, site, caller):
            if claim.value is _TRUTHY and not fields:
                yield from claims_of(argument, claim.holds, caller)
            else:
                places = _places(argument, caller, 0)
                yield from (claim._replace(place=(*place, *fields)) for place in places)


def argument_for(name: str, callee: Frame, site: ast.AST, caller: Frame) -> ast.expr | None:
    """The code that a call gives for a parameter, where it plainly calls that function."""
    function = callee.function
    if function is None or not isinstance(site, ast.Call):
        return None
    for keyword in site.keywords:
        if keyword.arg == name:
            return keyword.value
    called = caller.facts.get(site.func)
    is_bound = function.owner and function.binding != "staticmethod"
    skipped = int(bool(is_bound) and not isinstance(called, Function))
    if function.owner is None and getattr(called, "function", called) is not function:
        return None
    for parameter, argument in zip(parameters_of(function.node)[skipped:], site.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        if parameter.arg == name:
            return argument
    return None
