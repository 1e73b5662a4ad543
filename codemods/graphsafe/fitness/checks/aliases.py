"""Show that no other name leads to an array or a list, so that a new value can take its place.

Views, rows, unpacked parts and members of containers all share memory. Only the forms that are
listed here are known not to.
"""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    Instance,
    Method,
    Role,
    Scalar,
    Tensor,
    Unknown,
    Value,
    has_role,
    parts,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import Flow, block_of, contains, names_in, stored_names
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.python.subscripts import index_parts, is_fancy
from graphsafe.fitness.callers import loops_around
from graphsafe.fitness.objections import Cause, Objections
from graphsafe.fitness.region import arguments_of, called_at, callee_name, value_at
from graphsafe.fitness.view import View
from graphsafe.inputs.source import position
from graphsafe.knowledge import registry
from graphsafe.knowledge.records import Record

_DISPLAYS = (ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)
_COMPUTED = (ast.BinOp, ast.UnaryOp, ast.Compare)
_ONLY_READS = (*_COMPUTED, ast.FormattedValue, ast.Slice, ast.AugAssign, ast.Expr)
_METADATA = ("shape", "dtype", "size", "ndim")
MAX_DEPTH = 4


def is_fresh(frame: Frame, node: ast.AST, own: str = "", depth: int = MAX_DEPTH) -> bool:
    """Does it make an object that nothing else holds? The name `own` counts as one."""
    value = value_at(frame, node)
    if isinstance(node, (*_COMPUTED, *_DISPLAYS)) or _is_immutable(value):
        return True
    match node:
        case ast.Name(id=name):
            return name == own
        case ast.IfExp(body=body, orelse=orelse):
            return is_fresh(frame, body, own, depth) and is_fresh(frame, orelse, own, depth)
        case ast.Subscript(value=whole, slice=index):
            copies = any(map(is_fancy, index_parts(value_at(frame, index))))
            is_array = isinstance(value_at(frame, whole), Tensor)
            return is_array and (copies or is_fresh(frame, whole, own, depth))
        case ast.Attribute(value=whole, attr="T"):
            return is_fresh(frame, whole, own, depth)
        case ast.Call():
            if (record := _record(frame, node)) is None:
                callees = called_at(frame, node)
                return bool(callees and depth) and all(
                    _returns_fresh(c, depth - 1) for c in callees
                )
            if _may_be_view(record, node):
                is_method = isinstance(value_at(frame, node.func), Method)
                source = getattr(node.func, "value", node) if is_method else arguments_of(node)[0]
                return is_fresh(frame, source, own, depth)
            return True
    return False


def _is_immutable(value: Value) -> bool:
    if isinstance(value, Tensor):
        return value.role is not Role.ARRAY or value.shape == ()
    return isinstance(value, Scalar)


def _record(frame: Frame, call: ast.Call) -> Record | None:
    """Of a library call that keeps none of its arguments, and hands out no member of one."""
    callee = value_at(frame, call.func)
    if isinstance(callee, Method):
        record = registry.method(callee.name, "array", "tensor", "text", "container")
        hands_out = callee.name in ("get", "pop", "values", "items", "setdefault") and not all(
            map(_is_immutable, parts(callee.receiver) or [callee.receiver])
        )
        return None if hands_out or isinstance(callee.receiver, Instance) else record
    record = registry.find(callee_name(frame, call))
    is_plain = record.library in ("np", "math", "builtins", "random") and not record.has("blind")
    is_known = record.effect in ("pure", "random", "shows") and (
        record.library != "np" or record.shape or record.family
    )
    return record if record.has("op") or (is_plain and is_known) else None


def _may_be_view(record: Record, call: ast.Call) -> bool:
    return record.has("view") or any(keyword.arg in ("copy", "out") for keyword in call.keywords)


def _returns_fresh(callee: Frame, depth: int) -> bool:
    if callee.yields or not callee.returns or (callee.function and callee.function.cached):
        return False
    for statement, _, _ in callee.returns:
        result = statement.value if isinstance(statement, ast.Return) else statement
        if isinstance(result, ast.Name):
            if other_holder(callee, result.id, statement, depth):
                return False
        elif result is not None and not is_fresh(callee, result, "", depth):
            return False
    return True


def _is_unnamed_view(use: ast.AST) -> bool:
    return isinstance(use, ast.Call) or getattr(use, "attr", "") == "T"


def is_written_through(module: Module, node: ast.AST) -> bool:
    parent = module.parent(node)
    while isinstance(parent, ast.Subscript) and parent.value is node:
        if not isinstance(parent.ctx, ast.Load):
            return True
        node, parent = parent, module.parent(parent)
    if isinstance(parent, ast.keyword):
        return parent.arg == "out"
    return isinstance(parent, ast.Attribute) and registry.mutates(parent.attr)


def only_reads(frame: Frame, use: ast.AST, own: str = "", depth: int = MAX_DEPTH) -> bool:
    """Does this use of an object leave no new way to reach its memory?"""
    parent = frame.module.parent(use)
    if _is_unnamed_view(use) and is_written_through(frame.module, use):
        return False
    match parent:
        case ast.Subscript(ctx=ast.Load()) if parent.value is use:
            return _is_immutable(value_at(frame, parent)) or only_reads(frame, parent, own, depth)
        case ast.Subscript() | ast.If() | ast.While() | ast.Assert():
            return True
        case ast.Attribute(attr=name):
            call = frame.module.parent(parent)
            if not (isinstance(call, ast.Call) and call.func is parent):
                return name in _METADATA or (name == "T" and only_reads(frame, parent, own, depth))
            record = _record(frame, call)
            return record is not None and (
                not _may_be_view(record, call) or only_reads(frame, call, own, depth)
            )
        case ast.For() | ast.comprehension():
            return _is_immutable(iterate(value_at(frame, use), frame).item)
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name == own
        case ast.Assign(targets=[ast.Subscript(value=owner)]):
            return isinstance(value_at(frame, owner), Tensor)  # its items are copied
        case ast.Assign(targets=[ast.Tuple()]) if parent.value is use and not isinstance(
            use, ast.Tuple
        ):
            return _is_immutable(iterate(value_at(frame, use), frame).item)
        case ast.Return():
            return bool(own)  # nothing of this function comes after it
        case ast.List() | ast.Tuple() | ast.keyword() | ast.Starred() | ast.IfExp() | ast.Dict():
            return not isinstance(
                frame.module.parent(parent), ast.Assign | ast.BinOp | ast.AugAssign | ast.For
            ) and only_reads(frame, parent, own, depth)
        case ast.Call():
            return _callee_only_reads(frame, parent, use, own, depth)
    return isinstance(parent, _ONLY_READS)


def _callee_only_reads(
    frame: Frame, call: ast.Call, argument: ast.AST, own: str, depth: int
) -> bool:
    if record := _record(frame, call):
        if record.at_trace_time("mutates"):
            return False  # a container takes it in
        passes_on = _may_be_view(record, call) or (
            record.has("on_containers") and not record.has("converted")
        )
        holds_rows = not _is_immutable(iterate(value_at(frame, argument), frame).item)
        is_kept = passes_on and (holds_rows or record.has("view"))
        return not is_kept or only_reads(frame, call, own, depth)
    given, callees = value_at(frame, argument), called_at(frame, call)
    if keras.kind_of(value_at(frame, call.func)):
        return True  # it gets a tensor
    for callee in callees if depth else ():
        names = {
            node.arg
            for node, value in callee.facts.items()
            if isinstance(node, ast.arg)
            and (type(value) is type(given) or parts(value) or isinstance(value, Unknown))
        }
        uses = (n for n in names_in([callee.node]) if n.id in names and isinstance(n.ctx, ast.Load))
        if not all(only_reads(callee, use, "", depth - 1) for use in uses if use in callee.facts):
            return False
    return bool(callees and depth)


def other_holder(frame: Frame, name: str, at: ast.AST, depth: int = MAX_DEPTH) -> ast.AST | None:
    """The code through which something else may hold what `name` holds at that statement."""
    flow, module = frame.module.flow_of(frame.node), frame.module
    stores = flow.stores(name)
    start = _last_sure_binding(frame, stores, at)
    if name in frame.outer_names or not (start or stores or name in flow.parameters):
        return at
    loops = [
        above
        for above in module.ancestors(at)
        if isinstance(above, ast.For | ast.While) and not (start and contains(above, start))
    ]

    def comes_before(node: ast.AST) -> bool:
        is_between = position(node) < position(at) and not (
            start and position(node)[:2] < position(start)[2:]
        )
        return is_between or any(contains(loop, node) for loop in loops)

    for store in stores:
        binding = module.parent(store)
        if (binding is start or comes_before(store)) and not isinstance(binding, ast.AugAssign):
            value = _bound_to(module, store)
            if value is None or (value in frame.facts and not is_fresh(frame, value, name, depth)):
                return value or store
    for use in flow.loads(name):
        if use in frame.facts and comes_before(use) and not only_reads(frame, use, name, depth):
            if not _is_dead_alias(frame, flow, use, at, loops):
                return use
    if start is None and name in flow.parameters:
        return next(n for n in ast.walk(frame.node) if isinstance(n, ast.arg) and n.arg == name)
    return None


def _bound_to(module: Module, store: ast.Name) -> ast.expr | None:
    parent = module.parent(store)
    match parent, module.parent(parent) if parent else None:
        case (ast.Assign(targets=[_], value=value) | ast.AnnAssign(value=ast.expr() as value), _):
            return value
        case ast.Tuple(elts=names), ast.Assign(targets=[_], value=ast.Tuple(elts=values)):
            return values[names.index(store)] if len(names) == len(values) else None
    return None


def _last_sure_binding(frame: Frame, stores: list[ast.Name], at: ast.AST) -> ast.AST | None:
    """The last assignment that every path to the statement takes, and that starts afresh."""
    module, around = frame.module, [at, *frame.module.ancestors(at)]
    for store in reversed(stores):
        statement = module.statement_of(store)
        parent = module.parent(statement)
        if parent in around[1:] and isinstance(statement, ast.Assign) and parent:
            block = block_of(parent, statement)
            is_on_the_way = any(each in around for each in block[block.index(statement) + 1 :])
            value = _bound_to(module, store)
            if (
                is_on_the_way
                and module.parent(store) is statement
                and value
                and is_fresh(frame, value)
            ):
                return statement
    return None


def _is_dead_alias(
    frame: Frame, flow: Flow, use: ast.AST, at: ast.AST, loops: list[ast.For | ast.While]
) -> bool:
    """A view under a name of its own, which is only read, and not after the statement."""
    match frame.module.statement_of(use):
        case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Subscript() | ast.Name()) as made:
            later = [
                loop for loop in loops if not contains(loop, made) or position(at) < position(made)
            ]
            return alias not in frame.outer_names and all(
                only_reads(frame, reader)
                and position(reader)[:2] < position(at)[2:]
                and not any(contains(loop, reader) for loop in later)
                for reader in flow.loads(alias)
            )
    return False


def check_in_place(w: View, statement: ast.stmt, target: ast.expr) -> Objections:
    """An update in place becomes a new value under the old name, which no one else would see."""
    if not isinstance(target, ast.Name):
        reason = f"the store goes into {w.quoted(target)}, which has no name to bind the result to"
        yield w.objection(Cause.SHARED_MEMORY, reason)
        return
    for frame in w.frames(statement):
        holder = other_holder(frame, target.id, statement)
        if isinstance(holder, ast.arg) or holder is statement:
            yield from _check_callers(w, frame, target.id, holder)
        elif holder:
            place = w.quoted(w.module.statement_of(holder))
            reason = f"`{target.id}` may share its memory through {place}, and only it would change"
            yield w.objection(Cause.SHARED_MEMORY, reason)


def _check_callers(w: View, frame: Frame, name: str, holder: ast.AST) -> Objections:
    """An argument may change if it was made for the call."""
    links = w.analysis.callers[frame] if isinstance(holder, ast.arg) else []
    default = frame.function.defaults.get(name) if frame.function else None
    if default is not None and not _is_immutable(default):
        links = []  # every call that leaves it out gets the same object
    for caller, call in links:
        if w.analysis.world.supposes_gone(call) or frame in w.analysis.traces_entering:
            continue
        arrays = [
            argument
            for argument in (arguments_of(call) if isinstance(call, ast.Call) else [])
            if not _is_immutable(value_at(caller, argument))
        ]
        if not arrays or not all(_is_given_away(caller, call, each) for each in arrays):
            break
    else:
        if links:
            return
    yield w.objection(
        Cause.SHARED_MEMORY, f"`{name}` belongs to the caller, who would not see the new tensor"
    )


def _is_given_away(caller: Frame, call: ast.AST, argument: ast.expr) -> bool:
    """It is made on the spot, or its one name is not read again."""
    if not isinstance(argument, ast.Name):
        return is_fresh(caller, argument)
    statement = caller.module.statement_of(call)
    is_rebound = (
        isinstance(statement, ast.Assign)
        and statement.value is call
        and argument.id in stored_names(statement.targets)
    )
    reads = caller.module.flow_of(caller.node).loads(argument.id)
    is_last = not any(position(read) > position(argument) for read in reads) and not any(
        loops_around(caller.module, call)
    )
    return (is_rebound or is_last) and other_holder(caller, argument.id, statement) is None


def makes_own(frame: Frame, flow: Flow, name: str) -> bool:
    """Is the name bound only to objects that this call makes?"""
    for store in flow.stores(name):
        value = _bound_to(frame.module, store)
        is_made = (
            isinstance(value, ast.Call) and getattr(value_at(frame, value), "home", None) is frame
        )
        if not (
            is_made
            or (value and is_fresh(frame, value, name))
            or isinstance(frame.module.parent(store), ast.AugAssign)
        ):
            return False
    return True


def check_item_is_a_value(w: View, item: ast.AST) -> Objections:
    """A list holds a variable itself, and is read later. A tensor holds its value of now."""
    if any(has_role(leaf, Role.VARIABLE) for leaf in keras.leaves(w.value(item))):
        reason = f"{w.quoted(item)} is a variable, which a list does not read until it is used"
        yield w.objection(Cause.SHARED_MEMORY, reason)
