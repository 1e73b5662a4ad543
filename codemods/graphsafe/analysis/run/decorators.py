"""Apply decorators. The project's own are run, and a library's are known or skipped."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.values import (
    External,
    Function,
    Instance,
    Partial,
    Value,
    Wrapped,
    parts,
)
from graphsafe.analysis.python.scopes import class_member
from graphsafe.knowledge.names import PLAIN_DECORATORS
from graphsafe.knowledge.tracers import TRACERS

_BINDINGS = {
    "builtins.staticmethod": "staticmethod", "builtins.classmethod": "classmethod",
    "builtins.property": "property", "functools.cached_property": "property",
}  # fmt: skip


def decorate(value: Value, function: Function, node: ast.expr, frame: Frame) -> Value:
    """`value` is the function, or what the decorators below this one made of it."""
    head = frame.world.evaluate(node.func if isinstance(node, ast.Call) else node, frame)
    if not isinstance(head, External):
        return _run(head, value, function, node, frame)
    function.binding = _BINDINGS.get(head.name, function.binding)
    function.cached |= "cache" in head.name
    function.converted &= not head.name.endswith("do_not_convert")
    if f"{head.name}()" in TRACERS and value is function:
        function.bare = replace(function)
        function.wrapper = frame.world.call(head, Call(node, frame, [function.bare]))
        return value
    if head.name.endswith(("function", "partial")):
        return _run(head, value, function, node, frame)
    function.is_wrapped |= not PLAIN_DECORATORS.match(head.name)
    return value


def _run(head: Value, value: Value, function: Function, node: ast.expr, frame: Frame) -> Value:
    """The name stays bound to the function, so that its signature and its class stay in sight."""
    world = frame.world
    bare = replace(function, is_wrapped=True) if value is function else None
    given = value if isinstance(head, (External, Wrapped)) else bare or value
    definitions, cursor = world.contexts.definitions, world.cursor
    first_definition, earlier, cursor.decorated = len(definitions), cursor.decorated, given
    decorator = world.evaluate(node, frame) if isinstance(node, ast.Call) else head
    made = world.call(decorator, Call(node, frame, [given]))
    cursor.decorated = earlier
    # A wrapper is called through the decorated name, so no call of it has to be guessed.
    definitions[first_definition:] = [
        each
        for each in definitions[first_definition:]
        if not (isinstance(each[0], Function) and each[1].function)
    ]
    if isinstance(made, Wrapped):
        if made.function is given:
            made.function = value
        elif given is bare:
            _stand_in_front(function, bare, made)
        return made if made.function is value or given is not bare else value
    function.is_wrapped = True
    wrappers = parts(made) or [made]
    if made is given or not all(map(_can_follow, wrappers)):
        return value
    for wrapper in wrappers:
        if isinstance(wrapper, Function) and wrapper is not given:
            wrapper.is_wrapper = True
    if given is not bare:
        return made if isinstance(made, Function) else value
    _stand_in_front(function, bare, made)
    return value


def _stand_in_front(function: Function, bare: Function | None, wrapper: Value) -> None:
    function.wrapper, function.bare, function.is_wrapped = wrapper, bare, True
    if isinstance(wrapper, Wrapped) and isinstance(wrapper.function, Function):
        wrapper.function.is_wrapper = True


def _can_follow(wrapper: Value) -> bool:
    if isinstance(wrapper, Instance):
        return wrapper.cls is not None and class_member(wrapper.cls, "__call__") is not None
    return isinstance(wrapper, (Function, Partial, Wrapped))
