"""The names, attributes and items that traced code stores, with every access to each."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    MISSING,
    UNKNOWN,
    Dict,
    External,
    Hint,
    Instance,
    Method,
    ModuleValue,
    Role,
    Scalar,
    Seq,
    Unknown,
    Value,
    has_role,
    known,
    parts,
)
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, CONTENTS, Write, Writes
from graphsafe.analysis.program.flow import contains, last_word
from graphsafe.analysis.python.scopes import declaring_frame
from graphsafe.analysis.state.calls import Calls, around, called_value, given_values
from graphsafe.knowledge import registry

SETS_UP = ("__init__", "build")
# What can be asked of a tensor whose graph is gone, and of a container that holds one.
_STATIC_MEMBERS = ("shape", "dtype", "name", "ndim", "get_shape", "keys", "clear")
_STATIC_BUILTINS = tuple(
    f"builtins.{name}" for name in ("len", "isinstance", "type", "print", "id", "str", "repr")
)


class Act(Enum):
    READ = auto()
    STORE = auto()  # of a tensor of the graph
    COUNT = auto()  # a store of a Python number
    RESET = auto()  # any other store, or one that may hit this slot
    MAKE = auto()  # its holder is made here


class Access(NamedTuple):
    act: Act
    node: ast.AST
    frame: Frame


@dataclass(eq=False)
class Slot:
    """One name of a frame, attribute of an object, or key of a container."""

    holder: Frame | Instance | Seq | Dict
    key: object  # MISSING for any item of a container
    accesses: list[Access] = field(default_factory=list)

    @property
    def home(self) -> Frame | None:
        return self.holder if isinstance(self.holder, Frame) else self.holder.home

    @property
    def is_item(self) -> bool:
        return isinstance(self.holder, (Seq, Dict))


def is_of_graph(value: Value, depth: int = 2) -> bool:
    """Is it sure to be, or to hold, a tensor that belongs to the graph which is being built?"""
    if isinstance(value, (Seq, Dict)):
        return depth > 0 and any(is_of_graph(part, depth - 1) for part in parts(value)[:8])
    if isinstance(value, Unknown):
        return value.hint is Hint.TENSORS
    return has_role(value, Role.TENSOR) and value.symbolic


def stored_slots(calls: Calls, writes: Writes) -> list[Slot]:
    """Those that traced code stores and that some code reads."""
    slots: dict[tuple[object, object], Slot] = {}
    for holder, key, store in _traced_stores(calls, writes):
        slots.setdefault((holder, key), Slot(holder, key)).accesses.append(store)
    by_word: dict[str, list[Slot]] = defaultdict(list)
    by_container: dict[Value, list[Slot]] = defaultdict(list)
    for slot in slots.values():
        if isinstance(slot.holder, (Seq, Dict)):
            by_container[slot.holder].append(slot)
        else:
            by_word[str(slot.key)].append(slot)
    for frame in calls.live if by_container else ():
        if not by_container.keys().isdisjoint(frame.facts.values()):
            for node, value in frame.facts.items():
                for slot in by_container.get(value, ()):
                    slot.accesses += _of_container(slot, node, frame)
    for frame in calls.spelling(by_word) if by_word else ():
        for node in frame.facts:
            if type(node) is ast.Name or type(node) is ast.Attribute:
                for slot in by_word.get(last_word(node), ()):
                    slot.accesses += _of_word(slot, node, frame)
    for write in writes.by_name.get(CONTENTS, {}).values():
        for slot in by_container.get(write.owner, ()):
            if write.frame in calls.live and _may_meet(slot.key, _key_of(write.node, write.frame)):
                slot.accesses.append(Access(Act.RESET, write.node, write.frame))
    read = [slot for slot in slots.values() if any(a.act is Act.READ for a in slot.accesses)]
    for slot in read:
        if isinstance(slot.holder, Instance):
            slot.accesses.append(Access(Act.MAKE, slot.holder.site, slot.holder.home))
            slot.accesses += _stores_by_name(slot, calls, writes)
    return read


def _traced_stores(
    calls: Calls, writes: Writes
) -> Iterator[tuple[Frame | Instance | Seq | Dict, object, Access]]:
    for name, of_name in writes.by_name.items():
        for write in of_name.values() if name != ANY_ATTRIBUTE else ():
            owner, node, frame = write.owner, write.node, write.frame
            if not (write.is_sure and calls.is_traced(frame)) or node in frame.spared:
                continue
            if name == CONTENTS:
                if isinstance(owner, (Seq, Dict)) and any(map(is_of_graph, _added_by(write))):
                    yield owner, _key_of(node, frame), Access(Act.STORE, node, frame)
            elif isinstance(owner, Instance) and isinstance(node, ast.Attribute):
                is_update = isinstance(frame.module.parent(node), ast.AugAssign)
                if act := _act_of_store(node, frame, counts=is_update):
                    yield owner, name, Access(act, node, frame)
    for frame in calls.live:
        for node in frame.facts if frame.outer_names and calls.is_traced(frame) else ():
            if isinstance(node, ast.Name) and node.id in frame.outer_names:
                home = declaring_frame(node.id, frame)
                if node not in frame.spared and (act := _act_of_store(node, frame, home.traced)):
                    yield home, node.id, Access(act, node, frame)


def _act_of_store(target: ast.Name | ast.Attribute, frame: Frame, counts: bool) -> Act | None:
    value = frame.facts.get(target, UNKNOWN)
    if not isinstance(target.ctx, ast.Store) or _restores(target, frame):
        return None
    if is_of_graph(value):
        return Act.STORE
    is_number = isinstance(value, Scalar) and value.type in ("int", "float", "bool")
    return Act.COUNT if counts and (is_number or has_role(value, Role.NUMBER)) else None


def _restores(target: ast.Name | ast.Attribute, frame: Frame) -> bool:
    """`old = self.mode`, and later `self.mode = old`."""
    given = getattr(frame.module.parent(target), "value", None)
    if not isinstance(given, ast.Name):
        return False
    copies = (frame.module.parent(s) for s in frame.module.flow_of(frame.node).stores(given.id))
    return any(
        isinstance(copy, ast.Assign) and ast.unparse(copy.value) == ast.unparse(target)
        for copy in copies
    )


def _added_by(write: Write) -> list[Value]:
    if isinstance(write.node, ast.Subscript) and isinstance(write.node.ctx, ast.Store):
        return [write.frame.facts.get(write.node, UNKNOWN)]
    adds = write.method == "update" or registry.method_has(write.method, "adds")
    return given_values(write.frame, write.node) if adds else []


def _key_of(node: ast.AST | None, frame: Frame) -> object:
    if not isinstance(node, ast.Subscript):
        return MISSING
    index = node.slice
    key = index.value if isinstance(index, ast.Constant) else known(frame.facts.get(index))
    return MISSING if type(key) is int and key < 0 else key


def _may_meet(first: object, second: object) -> bool:
    return first is MISSING or second is MISSING or first == second


def holder_of(node: ast.Name | ast.Attribute, frame: Frame) -> Frame | Value | None:
    """The frame that binds a name, or the object that has an attribute."""
    if isinstance(node, ast.Name):
        home = declaring_frame(node.id, frame)
        return frame.home_of(node.id) if home is frame else home
    owner = without_none(frame.facts.get(node.value, UNKNOWN))
    return (
        frame.world.contexts.module_frames.get(owner.module)
        if isinstance(owner, ModuleValue)
        else owner
    )


def _of_word(slot: Slot, node: ast.Name | ast.Attribute, frame: Frame) -> Iterator[Access]:
    holder = holder_of(node, frame)
    is_store = not isinstance(node.ctx, ast.Load)
    if holder is slot.holder:
        is_update = is_store and isinstance(frame.module.parent(node), ast.AugAssign)
        if is_update or (not is_store and _needs_tensor(node, frame)):
            if node not in frame.spared:
                yield Access(Act.READ, node, frame)
    # The analysis may take two objects for one, so a store to any of them counts.
    if is_store and (holder is slot.holder or isinstance(node, ast.Attribute)):
        yield Access(Act.RESET, node, frame)


def _stores_by_name(slot: Slot, calls: Calls, writes: Writes) -> Iterator[Access]:
    """`setattr` and `del`."""
    for name in (ANY_ATTRIBUTE, str(slot.key)):
        for write in writes.by_name.get(name, {}).values():
            if write.frame in calls.live and write.owner is slot.holder:
                yield Access(Act.RESET, write.node, write.frame)


def _of_container(slot: Slot, node: ast.AST, frame: Frame) -> Iterator[Access]:
    if not isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
        if frame is slot.home and isinstance(node, ast.expr):
            yield Access(Act.MAKE, node, frame)
        return
    if not isinstance(node.ctx, ast.Load) or node in frame.spared:
        return
    user = frame.module.parent(node)
    match user:
        case ast.Subscript(ctx=ast.Load()):
            is_read = _may_meet(slot.key, _key_of(user, frame)) and _needs_tensor(user, frame)
        case ast.Attribute(attr=name):
            is_read = not registry.mutates(name) and _needs_tensor(node, frame)
        case ast.For() | ast.comprehension():
            is_read = isinstance(slot.holder, Seq)
        case ast.Return() | ast.Tuple() | ast.List() | ast.Starred():
            is_read = True
        case ast.Call() | ast.keyword():  # a function of the project shows its own reads
            call = user if isinstance(user, ast.Call) else frame.module.parent(user)
            is_given = isinstance(called_value(frame, call or user), (External, Method))
            is_read = is_given and _needs_tensor(node, frame)
        case _:
            is_read = False
    if is_read:
        yield Access(Act.READ, node, frame)


def _needs_tensor(read: ast.AST, frame: Frame) -> bool:
    tries = (above for above in around(frame, read) if isinstance(above, ast.Try))
    if any(each.handlers and any(contains(s, read) for s in each.body) for each in tries):
        return False  # its error may be expected
    match user := frame.module.parent(read):
        case ast.Attribute(attr=name):
            return name not in _STATIC_MEMBERS
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]) | ast.FormattedValue() | ast.Expr():
            return False
        case ast.Call():
            return getattr(called_value(frame, user), "name", "") not in _STATIC_BUILTINS
    return True
