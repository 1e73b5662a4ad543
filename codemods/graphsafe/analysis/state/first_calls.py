"""Work that a Python flag keeps for the first call, which in a graph is the first trace."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.domain.hazards import Event, Hazard, Witness
from graphsafe.analysis.domain.values import Instance, Method, Role, has_role, is_none, known
from graphsafe.analysis.domain.world import Writes
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.state.calls import Border, Calls, called_value
from graphsafe.analysis.state.slots import SETS_UP

_UPDATES = ("assign", "assign_add", "assign_sub")


def events(calls: Calls, writes: Writes, seen: Iterable[Event]) -> Iterator[Event]:
    for event in seen:
        store, frame = event.node, event.frame
        if event.hazard is not Hazard.STATE or not isinstance(store, ast.Attribute):
            continue
        guard = frame.module.parent(frame.module.statement_of(store))
        if not (isinstance(guard, ast.If) and _turns_off(store, guard, frame)):
            continue
        borders = _borders(calls, frame)
        if not borders or _is_set_elsewhere(store, frame, writes):
            continue
        body = [n for n in walk_scope(guard.body) if n in frame.facts and n not in frame.spared]
        kept = [n for n in body if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
        if any(has_role(frame.facts[each], Role.VARIABLE) for each in kept):
            continue  # TensorFlow itself runs the set-up of new variables once
        for node in body:
            method = called_value(frame, node)
            if isinstance(method, Method) and method.name in _UPDATES:
                if has_role(method.receiver, Role.VARIABLE):
                    yield Event(Hazard.FIRST_CALL, store, frame, (), witness=Witness(node, frame))
        for target in kept if _is_traced_again(calls, frame, borders) else ():
            value = frame.facts[target]
            if has_role(value, Role.TENSOR) and value.symbolic:
                if read := _read_after(target, guard, frame):
                    yield Event(Hazard.LEAK, target, frame, (value,), witness=Witness(read, frame))


def _turns_off(store: ast.Attribute, guard: ast.If, frame: Frame) -> bool:
    """Does the store make the test around it false from then on?"""
    if frame.module.statement_of(store) not in guard.body:
        return False
    test, value = guard.test, frame.facts[store]
    is_all = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
    for part in vars(test)["values"] if is_all else [test]:
        match part:
            case ast.Compare(left=read, ops=[ast.Is()], comparators=[ast.Constant(value=None)]):
                is_off = not is_none(value)
            case ast.UnaryOp(
                op=ast.Not(), operand=ast.Call(args=[owner, ast.Constant(name)]) as asks
            ):
                is_off = getattr(called_value(frame, asks), "name", "") == "builtins.hasattr"
                read = ast.Attribute(owner, str(name))
            case ast.UnaryOp(op=ast.Not(), operand=read):
                is_off = known(value) is True
            case _:
                read, is_off = part, known(value) is False
        if is_off and ast.unparse(read) == ast.unparse(store):
            return True
    return False


def _borders(calls: Calls, frame: Frame) -> list[Border]:
    """Of the traces that reach it. There are none if an eager call may come first."""
    alike = frame.world.contexts.frames_of.get(frame.node, ())
    frames = [each for each in alike if each in calls.live]
    borders = [
        border
        for entry in calls.above(frames)
        if entry in calls.traces_entering
        for caller, site in calls.callers.get(entry, ())
        if not caller.traced and (border := calls.border(caller, site, entry))
    ]
    is_sure = all(map(calls.is_traced, frames)) and Border.SUPPOSED_TRACE not in borders
    return borders if is_sure else []


def _is_set_elsewhere(store: ast.Attribute, frame: Frame, writes: Writes) -> bool:
    """Other code may turn the test on again before each trace, or off before the first."""
    owner = frame.facts.get(store.value)
    return not isinstance(owner, Instance) or any(
        write.node is not store and getattr(write.frame.node, "name", "") not in SETS_UP
        for write in writes.by_name[store.attr].values()
        if not isinstance(write.owner, Instance) or write.owner.cls is owner.cls
    )


def _is_traced_again(calls: Calls, frame: Frame, borders: list[Border]) -> bool:
    """Keras traces once to build, and again to run."""
    entries = [each for each in calls.above([frame]) if each in calls.traces_entering]
    kinds = {trace.kind for entry in entries for trace in calls.traces_entering[entry]}
    alike = frame.world.contexts.frames_of[entries[0].node]
    owners = {trace.owner for each in alike for trace in calls.traces_entering.get(each, ())}
    has_two = len(owners) == 1 and sum(each in calls.traces_entering for each in alike) > 1
    return TraceKind.KERAS in kinds or (
        has_two and len(borders) > 1 and _has_one_owner(frame, calls)
    )


def _has_one_owner(frame: Frame, calls: Calls) -> bool:
    alike = (each for each in frame.world.contexts.frames_of[frame.node] if each in calls.live)
    return len({next(iter(each.facts.values())) for each in alike}) == 1


def _read_after(target: ast.Attribute, guard: ast.If, frame: Frame) -> ast.AST | None:
    owner = frame.facts[target.value]
    reads = (
        node
        for node in frame.facts
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        if node.attr == target.attr and frame.facts.get(node.value) is owner
    )
    return next((node for node in reads if node.lineno > (guard.end_lineno or 0)), None)
