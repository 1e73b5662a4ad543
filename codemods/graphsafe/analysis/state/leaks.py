"""Tensors that leave their graph through a store, and are missed or needed afterwards."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Form, Hazard, Witness
from graphsafe.analysis.domain.values import UNKNOWN, External, Instance, Role, Unknown, has_role
from graphsafe.analysis.domain.world import Writes
from graphsafe.analysis.models import keras
from graphsafe.analysis.models.targets import held_by
from graphsafe.analysis.state.calls import (
    INNER,
    Border,
    Calls,
    called_value,
    given_values,
    keras_run,
)
from graphsafe.analysis.state.history import History, Pair
from graphsafe.analysis.state.slots import SETS_UP, Access, Act, Slot, stored_slots


def judged(calls: Calls, writes: Writes, seen: list[Event]) -> list[Event]:
    """The events so far with those of the stores, but for state that each trace sets afresh."""
    found: dict[ast.AST, Event] = {}
    renewed: set[tuple[ast.AST, Frame]] = set()
    inherited: set[tuple[ast.AST, Frame]] = set()
    for slot in stored_slots(calls, writes):
        history = History(slot, calls)
        if history.leaks and not slot.is_item:
            slot.accesses += _unseen_stores(slot, history)
            history = History(slot, calls)
        for hazard, pair in _faults(slot, history):
            found.setdefault(pair.store.node, _event(hazard, pair))
        is_renewed = bool(history.inherits) and not (any(history.inherits) or slot.is_item)
        stores = ((a.node, a.frame) for a in slot.accesses if a.act in (Act.STORE, Act.COUNT))
        (renewed if is_renewed else inherited).update(stores)
    renewed -= inherited
    kept = (
        e
        for e in seen
        if e.hazard is not Hazard.STATE
        or (e.node, e.frame) not in renewed
        or has_role(e.values[0], Role.VARIABLE)
    )
    return [*kept, *found.values()]


def _unseen_stores(slot: Slot, history: History) -> Iterator[Access]:
    """The calls that may run the storing code again, out of sight, as a functional model does."""
    holds = cache(lambda value: slot.holder in held_by(value))
    for frame in history.calls.live:
        followed = {site for site, callee in frame.callees if callee in history.frames}
        for node in frame.facts:
            if isinstance(node, ast.Call) and node not in followed and not keras_run(frame, node):
                callee = called_value(frame, node)
                if isinstance(callee, Unknown):
                    may_run = frame in history.frames or any(map(holds, given_values(frame, node)))
                else:
                    may_run = isinstance(callee, Instance) and holds(callee)
                if may_run:
                    yield Access(Act.RESET, node, frame)


def _faults(slot: Slot, history: History) -> Iterator[tuple[Hazard, Pair]]:
    is_local = slot.home is not None and slot.home.traced
    for pair in (*history.cycles, *history.leaks):
        is_tensor = pair.store.act is Act.STORE
        if pair.border in INNER:
            if is_tensor or is_local:
                yield Hazard.HIDDEN_CHANGE, pair
        elif is_tensor and pair in history.cycles:
            if not _may_be_reset_first(slot, pair):
                yield Hazard.CARRIED, pair
        elif is_tensor and _is_still_there(pair):
            yield Hazard.LEAK, pair


def _event(hazard: Hazard, pair: Pair) -> Event:
    store, read, border = pair
    value = store.frame.facts.get(store.node, UNKNOWN)
    form, witness = INNER.get(border, Form.PLAIN), Witness(read.node, read.frame)
    return Event(hazard, store.node, store.frame, (value,), form, witness=witness)


def _may_be_reset_first(slot: Slot, pair: Pair) -> bool:
    """Callers out of sight may start each trace with a method that sets the slot afresh."""
    return pair.border is not Border.TRACE and any(
        access.act is Act.RESET
        and access.frame.node is not pair.store.frame.node
        and access.frame.function is not None
        and getattr(access.frame.node, "name", "") not in SETS_UP
        for access in slot.accesses
    )


def _is_still_there(pair: Pair) -> bool:
    """A finished functional model runs its layers again, unseen, so only its builder counts."""
    return pair.border is not Border.MODEL_BUILDING or _feeds_a_model(pair.read)


def _feeds_a_model(read: Access) -> bool:
    frame, module = read.frame, read.frame.module
    uses = [read.node]
    match module.statement_of(read.node):
        case ast.Assign(targets=[ast.Name() as name]):
            uses += module.flow_of(frame.node).readers(name)
    callees = (called_value(frame, above) for use in uses for above in module.ancestors(use))
    return any(
        (isinstance(callee, Instance) and keras.kind_of(callee) == "layer")
        or (isinstance(callee, External) and callee.name == "keras.Model")
        for callee in callees
    )
