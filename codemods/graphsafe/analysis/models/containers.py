"""Methods of lists, sets and dicts."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import element_of, join, key_of
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    INT,
    MISSING,
    NONE,
    UNKNOWN,
    Class,
    Dict,
    Function,
    Hint,
    Origins,
    Role,
    Seq,
    Span,
    Stack,
    Tensor,
    Unknown,
    Value,
    constant,
    is_none,
    is_symbolic,
    known,
    many,
    parts,
    sequence,
    unknown_from,
)
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python import lookups
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.python.operators import is_tensor_test
from graphsafe.analysis.python.scopes import note_write
from graphsafe.knowledge import registry


def note_change(container: Seq | Dict, node: ast.AST, frame: Frame, *added: Value) -> None:
    if frame.outlives_trace(container.home):
        frame.report(Hazard.STATE, node, container, *added, form=Form.CONTAINER)
    elif frame.world.writes.baked and not frame.mode.traced:
        note_write(container, "", frame)


def sequence_method(seq: Seq, name: str, call: Call) -> Value:
    frame = call.frame
    compares = not is_none(call.arg(0)) if name == "count" else "key" not in call.kwargs
    if name in ("count", "sort") and compares and compares_tensors(seq, frame):
        frame.report(
            Hazard.BUILTIN,
            call.node,
            seq,
            form=Form.PLAIN if name == "count" else Form.ORDER,
            name=f"list.{name}",
        )
        if name == "count":
            return _count(True, call.here)
    if registry.method_has(name, "adds") and call.args:
        item = iterate(call.args[-1], frame).item if name in ("extend", "update") else call.args[-1]
        extend(seq, item, call.node, frame, in_order=name == "append")
        return NONE
    if registry.method_has(name, "removes"):
        note_change(seq, call.node, frame)
        element = element_of(seq)
        seq.items = None
        return element if name.startswith("pop") else NONE
    if name in ("next", "get_next"):
        return element_of(seq)
    if name == "index" and call.args:
        key = lookups.tensor_key(call.args[0], frame)
        return lookups.position(seq, key, call.node, frame) if key else INT
    if name in ("copy", "union", "difference", "intersection", "_replace"):
        return lookups.copy_of(seq, seq.kind, frame) if name != "_replace" else UNKNOWN
    is_count = name == "count" and not any(value.origins for value in call.args)
    return INT if is_count else unknown_from(*call.args)


def compares_tensors(seq: Seq, frame: Frame) -> bool:
    """Would Python, to order or count these items, ask a symbolic tensor for its truth?"""
    item = element_of(seq)
    is_several = seq.items is None or len(seq.items) > 1
    return is_several and frame.mode.traced and is_tensor_test(item, frame) and not item.origins


def _count(symbolic: bool, origins: Origins) -> Tensor:
    return Tensor("int32", (), Role.NUMBER, symbolic, Span.INDEX, origins=origins)


def extend(seq: Seq, item: Value, node: ast.AST, frame: Frame, in_order: bool = False) -> None:
    note_change(seq, node, frame, item)
    if seq.home is not frame:
        frame.world.uses.keep(item)
    if not _grows_by_tensor(seq, item, node, frame):
        add_item(seq, item, frame, in_order)


def add_item(seq: Seq, item: Value, frame: Frame, in_order: bool = False) -> None:
    element = join(element_of(seq), item) if parts(seq) else item
    straight = in_order and seq.home is frame and not frame.undecided and not frame.guards
    seq.items = [*seq.items, item] if straight and seq.items is not None else None
    seq.element = element
    seq.origins |= item.origins


def _grows_by_tensor(seq: Seq, item: Value, node: ast.AST, frame: Frame) -> bool:
    """Is a local list extended under a condition or loop that a graph decides at run time?"""
    guards = frame.guards[seq.depth :]
    if not guards or seq.home is not frame or seq.site is None:
        return False
    site = frozenset((seq.site,))
    symbolic = any(is_symbolic(guard.test) for guard in guards)
    origins = site.union(item.origins, *(guard.test.origins for guard in guards))
    if symbolic:
        frame.report(Hazard.APPEND, node, seq, item, *(guard.test for guard in guards), seeds=site)
    stack = Stack(
        join(element_of(seq), item) if parts(seq) else item,
        shapes.DYNAMIC,
        symbolic,
        origins=origins,
    )
    for name, value in frame.env.items():
        if value is seq:
            frame.env[name] = stack
    return True


def stack_method(stack: Stack, name: str, call: Call) -> Value:
    if name == "append" and call.args:
        stack.item = join(stack.item, call.args[0])
        stack.origins |= call.args[0].origins
        stack.length = shapes.derived(stack.length)
        return NONE
    if name == "count" and call.args:
        return _count(stack.symbolic, stack.origins)
    if name == "insert" and len(call.args) == 2:
        return stack_method(stack, "append", call.given(call.args[1]))
    return NONE if name == "reverse" else unknown_from(stack)


def dict_method(mapping: Dict, name: str, call: Call) -> Value:
    frame, first = call.frame, call.arg(0) or UNKNOWN
    match name:
        case "get" | "pop" | "setdefault":
            default = call.arg(1) or (NONE if name == "get" else None)
            if name == "get" and (key := lookups.tensor_key(first, frame)):
                return lookups.pick(mapping, key, call.node, frame, default)
            if mapping.items is not None and known(first) in mapping.items:
                if name == "pop" and not frame.undecided:
                    return mapping.items.pop(known(first))
                return mapping.items[known(first)]
            if name == "setdefault":
                store(mapping, first, default or NONE, frame)
            return join(element_of(mapping), default) if default else element_of(mapping)
        case "keys":
            return many("set", key_of(mapping))
        case "values":
            return many("view", element_of(mapping))
        case "items":
            return many("view", sequence("tuple", [key_of(mapping), element_of(mapping)]))
        case "copy":
            return copy_dict(mapping, frame)
        case "update":
            update(mapping, first if call.args else Dict(dict(call.kwargs)), frame)
    return NONE if name == "update" else UNKNOWN


def copy_dict(mapping: Dict, frame: Frame) -> Dict:
    items = None if mapping.items is None else dict(mapping.items)
    return Dict(items, mapping.key, mapping.element, frame, origins=mapping.origins)


def update(mapping: Dict, other: Value, frame: Frame) -> None:
    if isinstance(other, Dict) and other.items is not None:
        for key, item in list(other.items.items()):
            store(mapping, constant(key), item, frame)
    elif isinstance(other, Dict):
        store(mapping, key_of(other), element_of(other), frame)
    else:
        is_tensors = isinstance(other, Unknown) and other.hint is Hint.TENSORS
        store(mapping, UNKNOWN, other if is_tensors else UNKNOWN, frame)


def store(mapping: Dict, key: Value, item: Value, frame: Frame) -> None:
    """`mapping[key] = item`."""
    mapping.origins |= item.origins
    if frame.world.writes.baked and not frame.mode.traced:
        note_write(mapping, "", frame)
        note_write(mapping, str(known(key, "")), frame)
    if mapping.items is not None and known(key) is not MISSING:
        earlier = mapping.items.get(known(key))
        unsure = earlier is not None and (frame.undecided or frame.guards)
        mapping.items[known(key)] = join(earlier, item) if earlier and unsure else item
        mapping.key = mapping.element = None
        return
    was_empty = mapping.items == {}
    mapping.key = key if was_empty else join(key_of(mapping), key)
    mapping.element = item if was_empty else join(element_of(mapping), item)
    mapping.items = None


def with_factory(call: Call, counts: bool) -> Dict:
    """A defaultdict or a Counter."""
    frame, factory = call.frame, call.arg(0) or UNKNOWN
    if counts:
        return Dict(None, iterate(factory, frame).item, INT, frame, has_factory=True)
    is_number = getattr(factory, "name", "") in ("builtins.int", "builtins.float")
    missing = frame.world.call(factory, call.given(*[INT] * is_number))
    mapping = Dict(None, ANY_SCALAR, missing, frame, has_factory=True)
    if len(call.args) > 1:
        update(mapping, call.args[1], frame)
    return mapping


def dict_subclass(cls: Class, call: Call) -> Dict | None:
    """A dict whose class adds only a `__missing__` that gives one value for every key."""
    method = cls.frame.env.get("__missing__")
    is_dict = cls.external_bases in (("builtins.dict",), ("collections.OrderedDict",))
    if not (is_dict and isinstance(method, Function) and isinstance(method.node, ast.FunctionDef)):
        return None
    parameters = [parameter.arg for parameter in method.node.args.args]
    body = method.node.body[ast.get_docstring(method.node) is not None :]
    if len(cls.ancestors) > 1 or len(cls.frame.env) > 1 or len(parameters) != 2:
        return None
    if not isinstance(body[0], ast.Return) or any(
        isinstance(node, ast.Call) or getattr(node, "id", "") == parameters[1]
        for node in walk(body[0])
    ):
        return None
    mapping = Dict({}, home=call.frame)
    for given in (*call.args, Dict(dict(call.kwargs))):
        update(mapping, given, call.frame)
    mapping.missing = call.frame.world.call(method, call.given(mapping, ANY_SCALAR))
    return mapping
