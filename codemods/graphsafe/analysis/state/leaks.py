"""Tensors that leave their graph through a store, and are missed or needed afterwards."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.hazards import Event, Form, Hazard, Witness
from graphsafe.analysis.domain.values import UNKNOWN, External, Instance
from graphsafe.analysis.domain.world import Writes
from graphsafe.analysis.models import keras
from graphsafe.analysis.state.calls import Border, Calls, called_value
from graphsafe.analysis.state.history import History, Pair
from graphsafe.analysis.state.slots import SETS_UP, Access, Act, Slot, stored_slots

_INNER = {Border.BRANCH: Form.BRANCH, Border.LOOP: Form.LOOP, Border.OP: Form.OP}


def events(calls: Calls, writes: Writes) -> Iterator[Event]:
    for slot in stored_slots(calls, writes):
        history = History(slot, calls)
        found: dict[ast.AST, Event] = {}
        for pair in history.cycles:
            if pair.border in _INNER:
                found.setdefault(pair.store.node, _event(Hazard.HIDDEN_CHANGE, pair))
            elif pair.store.act is Act.STORE and not _may_be_reset_first(slot, pair):
                found.setdefault(pair.store.node, _event(Hazard.CARRIED, pair))
        for pair in history.leaks:
            if pair.border in _INNER:
                found.setdefault(pair.store.node, _event(Hazard.HIDDEN_CHANGE, pair))
            elif pair.store.act is Act.STORE and _is_still_there(pair):
                found.setdefault(pair.store.node, _event(Hazard.LEAK, pair))
        yield from found.values()


def _event(hazard: Hazard, pair: Pair) -> Event:
    store, read, border = pair
    value = store.frame.facts.get(store.node, UNKNOWN)
    form, witness = _INNER.get(border, Form.PLAIN), Witness(read.node, read.frame)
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
