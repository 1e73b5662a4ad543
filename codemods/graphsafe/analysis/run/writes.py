"""Record the calls that change an object, or that may."""

from __future__ import annotations

import ast
from functools import cache

from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.values import (
    Class,
    Dict,
    External,
    Instance,
    Method,
    ModuleValue,
    Role,
    Seq,
    Unknown,
    Value,
    Wrapped,
    has_role,
    known,
)
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, COMPILED, CONTENTS, LAYERS, Write
from graphsafe.analysis.models import keras
from graphsafe.knowledge import methods, registry

_READS_A_NAMESPACE = ("items", "keys", "values", "get", "copy")
_BY_NAME = {f"builtins.{name}" for name in ("setattr", "delattr", "vars", "globals")}


def note_call(callee: Value, call: Call, node: ast.Call, was_followed: bool) -> None:
    frame = call.frame
    note = frame.world.writes.note
    written = [*node.args, *[k.value for k in node.keywords]] if node.keywords else node.args
    for keyword in node.keywords if "out" in call.kwargs else ():
        if keyword.arg == "out" and not was_followed:
            note(Write(call.kwargs["out"], CONTENTS, node, frame, keyword.value))
    if type(callee) is External:
        changes_first, is_known = _conduct(callee.name)
        if callee.name in _BY_NAME:
            _note_builtin(callee.name, call)
        elif changes_first and call.args and written:
            note(Write(call.args[0], CONTENTS, node, frame, written[0]))
    elif type(callee) is Method:
        record = registry.method(callee.name)
        if callee.name == "__setattr__":
            _note_by_name(callee.receiver, call.arg(0), call)
        elif keras.kind_of(callee.receiver) in ("layer", "model"):
            _note_method_of_layer(callee, call)
        elif type(callee.receiver) is Unknown and callee.name in methods.REMAKE_A_LAYER:
            note(Write(callee.receiver, LAYERS, node, frame, method=callee.name))
        elif callee.name == "shuffle" and call.args and written and _is_generator(callee.receiver):
            note(Write(call.args[0], CONTENTS, node, frame, written[0]))
        elif _changes_receiver(callee, call):
            target = getattr(node.func, "value", None)
            note(Write(callee.receiver, CONTENTS, node, frame, target, callee.name))
        is_known = record is not None or type(callee.receiver) not in (Unknown, Instance)
        is_known |= bool(keras.kind_of(callee.receiver)) or _is_generator(callee.receiver)
    else:
        is_known = was_followed or type(callee) in (Class, Wrapped) or bool(keras.kind_of(callee))
    for argument in written:
        given = frame.facts.get(argument)
        if type(given) is Method and registry.mutates(given.name):  # as a callback
            note(Write(given.receiver, CONTENTS, node, frame, argument, is_sure=False))
        if is_known or given is None or _is_literal(argument):
            continue
        if isinstance(given, (Seq, Dict)) or has_role(given, Role.ARRAY):
            note(Write(given, CONTENTS, node, frame, argument, is_sure=False))
        elif isinstance(given, Instance) and given.cls:
            note(Write(given, ANY_ATTRIBUTE, node, frame, argument, is_sure=False))


def _note_method_of_layer(method: Method, call: Call) -> None:
    name, function = method.name, call.frame.function
    write = Write(method.receiver, LAYERS, call.node, call.frame, method=name)
    if name == "add_loss" and function and function.owner and keras.kind_of(function.owner):
        return  # a part of its call
    if name == "compile":
        call.frame.world.writes.note(write._replace(name=COMPILED))
    elif name in methods.REMAKE_A_LAYER or name in methods.REMAKE_A_MODEL:
        call.frame.world.writes.note(write)
    elif not (methods.LEAVE_A_LAYER.fullmatch(name) or registry.method(name, "keras")):
        call.frame.world.writes.note(write._replace(is_sure=False))


@cache
def _conduct(function: str) -> tuple[bool, bool]:
    """Does a library function change its first argument, and is all that it changes known?"""
    record = registry.find(function)
    return (
        record.at_trace_time("mutates") or function in ("random.shuffle", "np.random.shuffle"),
        record.effect != "unknown" or record.library in ("builtins", "tf", "keras", "pd"),
    )


def _is_literal(node: ast.expr) -> bool:
    """No other code can hold it, or any part of it."""
    is_display = isinstance(node, (ast.List, ast.Tuple, ast.Set))
    return is_display and all(type(item) is ast.Constant for item in vars(node)["elts"])


def _is_generator(value: Value) -> bool:
    return isinstance(value, Instance) and registry.find(value.external).family == "generator"


def _note_builtin(name: str, call: Call) -> None:
    if name == "builtins.globals":
        note_namespace(ModuleValue(call.frame.module), call.node, call.frame)
    elif name == "builtins.vars" and call.args:
        note_namespace(call.args[0], call.node, call.frame)
    elif call.args:
        _note_by_name(call.args[0], call.arg(1), call)


def _changes_receiver(method: Method, call: Call) -> bool:
    receiver, name = method.receiver, method.name
    if "inplace" in call.kwargs or name.startswith(("__set", "__del", "__i")):
        return name not in ("__init__", "__iter__")
    if isinstance(receiver, (Seq, Dict)) or has_role(receiver, Role.ARRAY):
        record = registry.method(name, "container", "array")
        return record is None or record.effect != "pure"
    return isinstance(receiver, Unknown) and registry.mutates(name)


def _note_by_name(owner: Value, name: Value | None, call: Call) -> None:
    word = known(name) if isinstance(known(name), str) else ANY_ATTRIBUTE
    call.frame.world.writes.note(Write(owner, word, call.node, call.frame))


def note_namespace(owner: Value, node: ast.AST, frame: Frame) -> None:
    """`vars(owner)` or `owner.__dict__`, through which any attribute can be stored."""
    match frame.module.parent(node):
        case ast.Attribute(attr=name) if name in _READS_A_NAMESPACE:
            pass
        case ast.Subscript(ctx=ast.Load()) | ast.keyword(arg=None) | ast.Compare():
            pass
        case user:
            is_sure = isinstance(user, (ast.Attribute, ast.Subscript))
            frame.world.writes.note(Write(owner, ANY_ATTRIBUTE, node, frame, is_sure=is_sure))
