"""Lazy initialisation: a guard that its own code closes, so that eager code passes it once too."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Form, Hazard
from graphsafe.analysis.domain.values import UNKNOWN, Dict, Instance, Seq, holds_symbolic
from graphsafe.analysis.program.flow import last_word, walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.control.forks import Fork, sides_of
from graphsafe.analysis.run.results import reachable
from graphsafe.knowledge import registry

_EFFECTS = (Hazard.RANDOM, Hazard.CLOCK, Hazard.STATE)
_SETUP = ("__init__", "build")


class Latch(NamedTuple):
    """An attribute or a global, and the truth that it has once the guard is closed."""

    word: str
    closed: bool


def runs_once(event: Event, fork: Fork) -> bool:
    latches = _latches(fork.test, fork.holds, fork.frame) if _is_setup(event) else ()
    return any(_closes(event, latch, list(fork.taken), fork.frame) for latch in latches)


def runs_once_after_miss(event: Event, node: ast.AST, frame: Frame) -> bool:
    """`try: return cache[key]`, with a handler that fills the cache."""
    for above in frame.module.ancestors(node) if _is_setup(event) else ():
        attempt = frame.module.parent(above)
        if isinstance(above, ast.ExceptHandler) and isinstance(attempt, ast.Try):
            read = (n for n in walk_scope(attempt.body) if isinstance(n, ast.expr))
            latches = {latch for each in read for latch in _lasting(each, True, frame)}
            return any(_closes(event, latch, [above], frame) for latch in latches)
    return False


def only_latches(event: Event) -> bool:
    """A stale read of a flag that guards no op, as that of a warning which is given once."""
    frame, choice = event.frame, event.frame.module.statement_of(event.node)
    if event.hazard is not Hazard.STALE or not isinstance(choice, ast.If):
        return False
    for fork in sides_of(choice, frame):
        nodes = walk_scope(fork.taken)
        if not any(holds_symbolic(frame.facts.get(node, UNKNOWN)) for node in nodes):
            for latch in _latches(fork.test, fork.holds, frame):
                is_read = latch.word == last_word(event.node)
                if is_read and _closes(event, latch, list(fork.taken), frame):
                    return True
    return False


def _is_setup(event: Event) -> bool:
    """A tensor that is kept belongs to its trace, however seldom that happens."""
    is_leak = event.hazard is Hazard.STATE and any(map(holds_symbolic, event.values[1:]))
    return event.hazard in _EFFECTS and not is_leak


def _latches(test: ast.expr, holds: bool, frame: Frame) -> Iterator[Latch]:
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield from _latches(operand, not holds, frame)
        case ast.BoolOp(op=op, values=operands):
            found = [list(_latches(operand, holds, frame)) for operand in operands]
            if isinstance(op, ast.And) == holds or found[0]:  # `x is None or x.shape != shape`
                yield from (latch for latches in found for latch in latches)
        case ast.Compare(left, [ast.Is() | ast.Eq() | ast.IsNot() | ast.NotEq() as op], [right]):
            is_count = isinstance(left, ast.Call) and getattr(left.func, "id", "") == "len"
            if _is_unset(right) or (is_count and getattr(right, "value", None) == 0):
                yield from _latches(left, holds != isinstance(op, (ast.Is, ast.Eq)), frame)
        case ast.Compare(key, [ast.In() | ast.NotIn() as op], [container]):
            if holds == isinstance(op, ast.NotIn):
                is_namespace = last_word(container) == "__dict__" and isinstance(key, ast.Constant)
                named = [Latch(str(getattr(key, "value", "")), True)]
                yield from named if is_namespace else _lasting(container, True, frame)
        case ast.Call(
            func=ast.Name(id="hasattr" | "getattr"), args=[owner, ast.Constant(word), *_]
        ):
            yield from _lasting(ast.Attribute(owner, str(word)), not holds, frame)
        case (
            ast.Call(func=ast.Name(id="len"), args=[inner])
            | ast.Call(func=ast.Attribute(value=inner, attr="get"))
        ):
            yield from _lasting(inner, not holds, frame)
        case ast.Name(id=name) if name in frame.env and name not in frame.outer_names:
            stores = frame.module.flow_of(frame.node).stores(name)
            first = frame.module.parent(stores[0]) if stores else None
            if isinstance(first, ast.Assign) and not isinstance(first.value, ast.Name):
                if (first.end_lineno or 0) < test.lineno:
                    yield from _latches(first.value, holds, frame)
        case _:
            yield from _lasting(test, not holds, frame)


def _lasting(node: ast.expr, closed: bool, frame: Frame) -> Iterator[Latch]:
    """What is made anew for each call remembers nothing."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute):
        owner = frame.facts.get(node.value)
        if not (isinstance(owner, Instance) and owner.home.traced):
            yield Latch(node.attr, closed)
    elif isinstance(node, ast.Name):
        value, home = frame.facts.get(node), frame.home_of(node.id)
        if frame.outlives_trace(value.home if isinstance(value, (Seq, Dict)) else home):
            yield Latch(node.id, closed)


def _closes(event: Event, latch: Latch, guarded: list[ast.AST], frame: Frame) -> bool:
    """The latch's own store is judged by its rule: it may guard ops that a graph then repeats."""
    if event.hazard is Hazard.STATE and event.form is not Form.CONTAINER:
        if last_word(event.node) == latch.word:
            return False
    nodes = set(walk_scope(guarded))
    called = reachable([callee for site, callee in frame.callees if site in nodes])
    scopes = [(frame.module, nodes), *((each.module, each.facts) for each in called)]
    stores = (
        (module, node)
        for module, within in scopes
        for node in module.spelt.get(latch.word, ())
        if node in within
    )
    closing = {module for module, node in stores if _leaves_it(node, module) is latch.closed}
    return bool(closing) and not any(_reopens(latch, each) for each in (frame.module, *closing))


def _leaves_it(node: ast.Name | ast.Attribute, module: Module) -> bool | None:
    """Whether this use leaves the place true or false. None if it only reads or counts."""
    parent = module.parent(node)
    if isinstance(parent, ast.Tuple) and isinstance(node.ctx, ast.Store):
        return True
    if isinstance(parent, (ast.Assign, ast.AnnAssign)) and isinstance(node.ctx, ast.Store):
        return not _is_unset(parent.value)
    if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store):
        statement = module.parent(parent)
        return not _is_unset(statement.value) if isinstance(statement, ast.Assign) else None
    if isinstance(parent, ast.Attribute):
        if registry.method_has(parent.attr, "adds") or parent.attr == "setdefault":
            return True
        return False if registry.method_has(parent.attr, "removes") else None
    return False if isinstance(node.ctx, ast.Del) else None


def _is_unset(node: ast.AST | None) -> bool:
    if isinstance(node, ast.Constant):
        return node.value is None or node.value is False
    return isinstance(node, (ast.List, ast.Tuple, ast.Dict)) and len(list(walk(node))) <= 2


def _reopens(latch: Latch, module: Module) -> bool:
    """Eager code would then pass the guard again, and a graph would not."""
    for node in module.spelt.get(latch.word, ()):
        if _leaves_it(node, module) is (not latch.closed):
            scopes = (n for n in module.ancestors(node) if isinstance(n, ast.FunctionDef))
            scope = next(scopes, None)
            is_local = isinstance(node, ast.Name) and latch.word not in module.rebound_names
            if scope and scope.name not in _SETUP and not (is_local and _is_binding(node)):
                return True
    return False


def _is_binding(node: ast.Name | ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Store)
