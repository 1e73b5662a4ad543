"""Code that fails on a tensor, where an undecided condition may well keep it for other values."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Form, Hazard
from graphsafe.analysis.domain.values import (
    Either,
    External,
    Instance,
    Method,
    Tensor,
    Value,
    is_hinted,
    is_none,
    is_real,
    parts,
)
from graphsafe.analysis.program.flow import stored_names, walk_scope
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.control.forks import Fork
from graphsafe.analysis.python.type_tests import is_for_other_types
from graphsafe.analysis.run.results import Analysis, reachable

# These would work on a list or a tuple of tensors.
_OF_STRUCTURE = frozenset({Hazard.UNPACK, Hazard.COMPREHENSION, Hazard.ARGUMENTS})
# These would work on an array, a Python value or an eager tensor.
_OF_KIND = _OF_STRUCTURE | {
    Hazard.NUMPY, Hazard.HOST_CALL, Hazard.BUILTIN, Hazard.LOOKUP, Hazard.STRING, Hazard.ASSERT,
    Hazard.ASSIGNMENT, Hazard.PYTHON_FLOW, Hazard.PRINT, Hazard.PROTO,
}  # fmt: skip
_TO_ARRAY = ("np.array", "np.asarray")


class Readings:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._failing: dict[Frame, set[ast.AST]] = defaultdict(set)
        for event in analysis.events:
            if event.hazard in _OF_KIND and event.form is not Form.FORMAT:
                self._failing[event.frame].add(event.node)

    def is_for_others(self, event: Event, fork: Fork) -> bool:
        """Is this side written for what is no symbolic tensor?"""
        if not fork.is_open:
            return False
        if is_for_other_types(fork.test, fork.holds, fork.frame):
            return True
        if fork.other_raises or is_for_other_types(fork.test, not fork.holds, fork.frame):
            return False
        if any(isinstance(value, Tensor) and value.sometimes_python for value in event.values):
            return True
        if fork.other:
            return not _tests_data(fork.test, fork.frame) and self._has_twin(fork)
        feeds_graph = event.node in self._analysis.world.uses.as_data
        return _is_setting(fork.test, fork.frame) and (
            _only_converts(fork) or (not feeds_graph and _only_looks(fork))
        )

    def _has_twin(self, fork: Fork) -> bool:
        """Does the other side give the same results, as tensors, and with no fault?"""
        frame, nodes = fork.frame, set(walk_scope(fork.other))
        if isinstance(fork.other[0], ast.expr):
            results: list[ast.AST] = list(fork.other)
        else:
            shared = set(stored_names(fork.taken))
            results = [n for n in nodes if isinstance(n, ast.Name) and n.id in shared]
            results = [n for n in results if isinstance(getattr(n, "ctx", None), ast.Store)]
            # A side that hands back its input as it came only skips the work.
            returned = (n.value for n in nodes if isinstance(n, ast.Return) and n.value)
            results += [n for n in returned if not isinstance(n, ast.Name) or _only_converts(fork)]
        if not any(_holds_tensors(frame.facts.get(node)) for node in results):
            return False
        called = reachable([callee for site, callee in frame.callees if site in nodes])
        return nodes.isdisjoint(self._failing[frame]) and not any(map(self._failing.get, called))

    def has_other_callee(self, site: ast.AST, frame: Frame, ran: Frame | None) -> bool:
        """Did a condition pick between this function and one that works? `ran` is its frame."""
        if not isinstance(site, ast.Call):
            return False
        options = _options(site, frame)
        if len(options) < 2 or not _is_picked(site.func, frame):
            return False
        if any(isinstance(o, External) and o.name.startswith(("tf.", "keras.")) for o in options):
            return True
        others = (c for at, c in frame.callees if at is site and not (ran and c.node is ran.node))
        return any(not any(map(self._failing.get, reachable([other]))) for other in others)


def _options(call: ast.Call, frame: Frame) -> list[Value]:
    callee = frame.facts.get(call.func)
    return [o for o in callee.options if not is_none(o)] if isinstance(callee, Either) else []


def _is_picked(callee: ast.expr, frame: Frame) -> bool:
    """Each item of a list of functions is called in its turn, and so is no mere possibility."""
    if isinstance(callee, ast.Attribute):
        return isinstance(frame.facts.get(callee.value), Instance) or _is_picked(
            callee.value, frame
        )
    if not isinstance(callee, ast.Name):
        return isinstance(callee, ast.IfExp)
    home = frame.home_of(callee.id) or frame
    statements = map(home.module.parent, home.module.flow_of(home.node).stores(callee.id))
    return all(
        isinstance(statement, ast.Assign) and not isinstance(statement.value, ast.Subscript)
        for statement in statements
    ) and not getattr(frame.facts.get(callee), "origins", ())


def _holds_tensors(value: Value | None) -> bool:
    if value is None:
        return False
    return is_real(value) or is_hinted(value) or any(map(is_real, parts(value)))


def _tests_data(test: ast.AST, frame: Frame) -> bool:
    """Does it ask for a tensor's shape or dtype, or whether there is one? Both ways then get them."""
    for node in walk(test):
        if isinstance(node, ast.Name) and _holds_tensors(frame.facts.get(node)):
            if isinstance(frame.module.parent(node), (ast.Attribute, ast.Compare)):
                return True
    return False


def _is_setting(test: ast.expr, frame: Frame) -> bool:
    """Is it a switch that somebody sets, and no test of the data?"""
    match test:
        case ast.UnaryOp(operand=operand):
            return _is_setting(operand, frame)
        case ast.BoolOp(values=operands):
            return any(_is_setting(operand, frame) for operand in operands)
        case ast.Compare(left=left, ops=[op], comparators=[ast.Constant(value=value)]):
            is_plain = value is not None and not isinstance(op, (ast.In, ast.NotIn))
            return is_plain and _is_setting(left, frame)
        case ast.Attribute(value=holder) | ast.Subscript(value=holder):
            owner = frame.facts.get(holder)
            return (isinstance(holder, ast.Name) and not _holds_tensors(owner)) or (
                isinstance(holder, ast.Attribute) and _is_setting(holder, frame)
            )
    return isinstance(test, ast.Name) and not _holds_tensors(frame.facts.get(test))


def _only_looks(fork: Fork) -> bool:
    """Does the side leave nothing behind, as one that prints or plots?"""
    frame, nodes = fork.frame, list(walk_scope(fork.taken))
    if any(isinstance(node, (ast.Return, ast.Assert, ast.Raise)) for node in nodes):
        return False
    if any(
        isinstance(n, (ast.Attribute, ast.Subscript)) and isinstance(n.ctx, ast.Store)
        for n in nodes
    ):
        return False
    flow, inside = frame.module.flow_of(frame.node), set(nodes)
    return all(inside.issuperset(flow.loads(name)) for name in stored_names(fork.taken))


def _only_converts(fork: Fork) -> bool:
    """`x = x.numpy()` and `return np.asarray(x)`."""
    values = [getattr(statement, "value", None) for statement in fork.taken]
    return all(value and _is_conversion(value, fork.frame) for value in values)


def _is_conversion(node: ast.AST, frame: Frame) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=inner, attr="numpy" | "tolist" | "item")):
            return isinstance(inner, ast.Name) or _is_conversion(inner, frame)
        case ast.Call(func=callee, args=[ast.Name()]):
            return getattr(frame.facts.get(callee), "name", "") in _TO_ARRAY
    return False


def may_be_for_the_host(event: Event) -> bool:
    """Would it work on an array, or is it plainly written for an eager tensor?"""
    if event.hazard not in _OF_KIND or event.form is Form.FORMAT:
        return False
    if event.form is Form.TO_HOST or event.hazard in (Hazard.PRINT, Hazard.HOST_CALL):
        return True
    makers = (_maker(value, event.frame) for value in event.values if is_real(value))
    return not any(_is_op(maker, event.frame) for maker in makers)


def stays_on_the_host(frame: Frame, is_faulty: bool) -> bool:
    """A layer, or a chain of functions that give tensors, is written for graphs."""
    is_layer = frame.mode.keras and getattr(frame.node, "name", "") == "call"
    return not is_layer and (is_faulty or not _holds_tensors(frame.result))


def may_be_a_structure(event: Event) -> Iterable[Value]:
    """The values that the code takes for several, if a setting could make them so."""
    if event.hazard is Hazard.ARGUMENTS:
        return [] if event.form is Form.DIRECT_CALL else event.values[1:]
    if event.hazard not in _OF_STRUCTURE:
        return []
    tensors = [value for value in event.values if isinstance(value, Tensor) and value.shape != ()]
    return [t for t in tensors if t.sizes is None and not _is_computed(t, event.frame)]


def _maker(value: Value, frame: Frame) -> ast.AST | None:
    return next((node for node, fact in frame.facts.items() if fact is value), None)


def _is_op(node: ast.AST | None, frame: Frame) -> bool:
    return isinstance(node, ast.Call) and isinstance(frame.facts.get(node.func), (External, Method))


def _is_computed(tensor: Tensor, frame: Frame) -> bool:
    """Did an op or an operator of this very function make it?"""
    maker = _maker(tensor, frame)
    return _is_op(maker, frame) or isinstance(maker, (ast.BinOp, ast.Compare))


def is_handed_in(values: Iterable[Value], frame: Frame) -> bool:
    """Did one of them come from the caller?"""
    given = [value for node, value in frame.facts.items() if isinstance(node, ast.arg)]
    given += [part for value in given for part in parts(value)]
    return any(value in given for value in values)


def given_at(site: ast.AST, frame: Frame) -> tuple[Value, ...]:
    """The arguments of a call that a setting could make structures, or send to another callee."""
    if not isinstance(site, ast.Call):
        return ()
    given = (frame.facts.get(each) for each in (*site.args, *(k.value for k in site.keywords)))
    has_choice = len(_options(site, frame)) > 1
    tensors = (value for value in given if isinstance(value, Tensor) and value.sizes is None)
    return tuple(t for t in tensors if has_choice or not _is_computed(t, frame))
