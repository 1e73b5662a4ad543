"""Admit only the calls that are known to do in a graph what they do eagerly.

`check` says nothing of what it cannot tell. Code that works today needs the opposite rule.
"""

from __future__ import annotations

import ast
from sys import stdlib_module_names

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import RUNS_ONCE
from graphsafe.analysis.domain.values import (
    Class,
    Dict,
    External,
    Function,
    Instance,
    Method,
    Partial,
    Scalar,
    Seq,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    Wrapped,
    is_real,
)
from graphsafe.analysis.models import keras, op_arguments
from graphsafe.analysis.python.scopes import lookup
from graphsafe.fitness.objections import Cause, Objection, Objections, Reason
from graphsafe.fitness.region import (
    Region,
    arguments_of,
    callee_name,
    is_unseen_tensor,
    may_be_tensor,
    options_of,
    value_at,
)
from graphsafe.knowledge import registry
from graphsafe.knowledge.names import LIBRARY_NAMES, PLAIN_DECORATORS
from graphsafe.knowledge.records import Record

OUT_OF_SIGHT = Cause.CODE_UNSEEN, "its code is out of sight"
_ONCE = Cause.RUNS_ONCE, RUNS_ONCE
_NEEDS_VALUES = Cause.NEEDS_VALUE, "it needs the values of a tensor"


def check_libraries(region: Region) -> Objections:
    """Name the library that no fix can replace, before any lesser obstacle."""
    for frame, node in region.nodes():
        name = callee_name(frame, node)
        if name and registry.find(name).has("foreign"):
            yield Objection(*why_not(name), frame.module, node)


def why_not(name: str) -> Reason:
    record = registry.find(name)
    if record.has("own_format"):
        return (Cause.ON_HOST, "no TensorFlow op reads or writes this format")
    if record.at_trace_time("shows"):
        return Cause.SHOWN_ONCE, RUNS_ONCE
    if record.at_trace_time("mutates"):
        return _ONCE
    library = record.library
    if library in ("tf", "keras") and not record.has("host"):
        return (Cause.ON_HOST, "it does not work in a graph as it does eagerly")
    if library in LIBRARY_NAMES or record.has("host"):
        return (Cause.ON_HOST, f"{LIBRARY_NAMES.get(library, 'it')} runs on the host")
    return (Cause.CODE_UNSEEN, "it is not known to run in a graph")


def check_calls(region: Region) -> Objections:
    for frame in region.frames:
        yield from check_followed(region, frame)
    yield from check_overrides(region)
    for frame, node in region.nodes():
        yield from check_node(region, frame, node)


def check_node(region: Region, frame: Frame, node: ast.AST) -> Objections:
    for operand in _handed_to_python(frame, node):
        yield from _check_operand(region, frame, operand)
    if isinstance(node, ast.Call):
        for callee in options_of(value_at(frame, node.func)):
            if isinstance(function := _unwrapped(callee), Function):
                yield from check_decorators(function)
            if reason := _fault_of_call(region, frame, node, callee):
                yield Objection(*reason, frame.module, node)
        yield from _check_callbacks(region, frame, node)
        yield from _check_outputs(region, frame, node)
    for item in node.items if isinstance(node, ast.With) else ():
        manager = value_at(frame, item.context_expr)
        name = (
            manager.external
            if isinstance(manager, Instance)
            else callee_name(frame, item.context_expr)
        )
        if item.context_expr in frame.facts and not registry.find(name).has("context"):
            yield Objection(Cause.CODE_UNSEEN, RUNS_ONCE, frame.module, item.context_expr)


def _check_outputs(region: Region, frame: Frame, call: ast.Call) -> Objections:
    for keyword in call.keywords if callee_name(frame, call).startswith("np.") else ():
        if keyword.arg == "out" and getattr(keyword.value, "id", "") not in frame.env:
            yield Objection(*_ONCE, frame.module, call)


def _handed_to_python(frame: Frame, node: ast.AST) -> list[ast.expr]:
    """The operands whose special methods Python calls here."""
    match node:
        case ast.For(iter=source) | ast.comprehension(iter=source) | ast.Starred(value=source):
            return [source]
        case ast.BinOp(left=left, right=right):
            return [left, right]
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=containers):
            return containers
        case ast.Call() if (name := callee_name(frame, node)).startswith("builtins."):
            return [] if registry.find(name).has("blind") else node.args
    return []


def _check_operand(region: Region, frame: Frame, operand: ast.expr) -> Objections:
    value = value_at(frame, operand)
    if isinstance(value, Instance) and (value.cls or value.external == "builtins.file"):
        yield Objection(
            Cause.CODE_UNSEEN, "graphsafe cannot follow its special methods", frame.module, operand
        )
    is_named = isinstance(operand, ast.Name | ast.Attribute)
    if (
        is_named
        and isinstance(value, Seq)
        and value.kind == "iterator"
        and value.home not in (None, *region.frames)
    ):
        yield Objection(
            Cause.RUNS_ONCE, "it would be advanced once, at trace time", frame.module, operand
        )


def check_followed(region: Region, frame: Frame) -> Objections:
    if frame.node in region.analysis.world.contexts.unfollowed:
        yield Objection(
            Cause.CODE_UNSEEN, "graphsafe could not follow all its calls", frame.module, frame.node
        )
    if frame.function:
        yield from check_decorators(frame.function)


def check_overrides(region: Region) -> Objections:
    """A subclass inherits the migrated method, even if nothing in sight makes one."""
    holders = [*region.entries, *(call.frame for call in region.starts)]
    owners = {frame.function.owner for frame in holders if frame.function and frame.function.owner}
    judged = {frame.node for frame in region.frames}
    for owner in owners:
        inner = (
            frame.function
            for frame in region.frames
            if frame not in region.entries or region.starts
        )
        names = {
            getattr(each.node, "name", "")
            for each in inner
            if each and each.owner in owner.ancestors
        }
        for cls, _, _ in (
            region.analysis.world.contexts.definitions if not keras.kind_of(owner) else ()
        ):
            if (
                isinstance(cls, Class)
                and owner in cls.ancestors[1:]
                and not cls.frame.module.is_test
            ):
                for method in cls.node.body:
                    if getattr(method, "name", "") in names - {"__init__"} and method not in judged:
                        yield Objection(
                            Cause.CODE_UNSEEN,
                            "this override would run in the graph too",
                            cls.frame.module,
                            method,
                        )


def check_decorators(function: Function) -> Objections:
    for decorator in getattr(function.node, "decorator_list", []):
        head = decorator.func if isinstance(decorator, ast.Call) else decorator
        if not PLAIN_DECORATORS.match(library_name(head, function.closure)):
            yield Objection(
                Cause.CODE_UNSEEN,
                "what this decorator does is out of sight",
                function.closure.module,
                head,
            )


def library_name(node: ast.expr, frame: Frame) -> str:
    words: list[str] = []
    while isinstance(node, ast.Attribute):
        words.insert(0, node.attr)
        node = node.value
    value = lookup(node, frame) if isinstance(node, ast.Name) else None
    for word in words if isinstance(value, External) else ():
        value = frame.world.attribute(value or Unknown(), word, node, frame)
    return value.name if isinstance(value, External) else ""


def _check_callbacks(region: Region, frame: Frame, node: ast.Call) -> Objections:
    """A function that is handed to a library has been judged only if the analysis followed it."""
    name = callee_name(frame, node)
    if name.startswith(("tf.", "keras.")) and not name.endswith(("py_function", "numpy_function")):
        for argument in arguments_of(node):
            function = _unwrapped(value_at(frame, argument))
            if isinstance(function, Function) and all(
                f.node is not function.node for f in region.frames
            ):
                yield Objection(
                    Cause.CODE_UNSEEN,
                    "graphsafe cannot follow the function that it is given",
                    frame.module,
                    node,
                )


def _unwrapped(callee: Value) -> Value:
    while isinstance(callee, Partial) or (
        isinstance(callee, Wrapped) and callee.name == "tf.function"
    ):
        callee = callee.function or Unknown()
    return callee


def _fault_of_call(region: Region, frame: Frame, node: ast.Call, callee: Value) -> Reason | None:
    callee = _unwrapped(callee)
    if isinstance(callee, External):
        return _fault_of_function(frame, node, callee.name)
    if isinstance(callee, Method):
        return _fault_of_method(region, frame, node, callee)
    if isinstance(callee, Function):
        return None if any(site is node for site, _ in frame.callees) else OUT_OF_SIGHT
    if isinstance(callee, Class):
        return (
            (Cause.MAKES_VARIABLES, "it creates variables on each call")
            if keras.kind_of(callee)
            else None
        )
    if isinstance(callee, Instance):
        is_built_in = callee.external.startswith(("keras.", "collections.namedtuple"))
        is_followed = any(site is node for site, _ in frame.callees)
        return None if is_built_in or is_followed or keras.kind_of(callee) else OUT_OF_SIGHT
    return None if isinstance(callee, Wrapped) else OUT_OF_SIGHT


def _fault_of_function(frame: Frame, node: ast.Call, name: str) -> Reason | None:
    arguments = arguments_of(node)
    gets_tensor = any(may_be_tensor(frame, argument) for argument in arguments)
    record = registry.find(name)
    if record.library == "builtins":
        return _fault_of_builtin(frame, node, record)
    if record.has("no_tensor") and gets_tensor:
        return (Cause.NEEDS_VALUE, "it cannot take a symbolic tensor")
    if record.has("op"):
        return _fault_of_options(frame, node, name)
    if record.has("blind") or (name == "np.shape" and is_real(value_at(frame, arguments[0]))):
        return None
    if record.effect == "pure":
        return _NEEDS_VALUES if gets_tensor else None
    is_for_its_effect = isinstance(frame.module.parent(node), ast.Expr) and record.effect != "shows"
    if is_for_its_effect and record.library in stdlib_module_names:
        return _ONCE
    return why_not(name)


def _fault_of_options(frame: Frame, node: ast.Call, name: str) -> Reason | None:
    """Eagerly, a tensor will do for an op's attribute."""
    op = registry.find(name)
    given = dict(zip(op.parameters, node.args, strict=False))
    given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
    if (
        name == "tf.split"
        and node.args[1:]
        and getattr(value_at(frame, node.args[1]), "shape", None) == ()
    ):
        given["num"] = node.args[1]
    for parameter, argument in given.items():
        if (
            op.is_static(parameter)
            and isinstance(value_at(frame, argument), Tensor)
            and may_be_tensor(frame, argument)
        ):
            return (Cause.NEEDS_VALUE, f"in a graph it needs a Python value for `{parameter}`")
    for argument, parameter in op_arguments.parameters(name, node).items():
        is_refused = op_arguments.may_refuse(name, parameter, value_at(frame, argument))
        if is_refused and may_be_tensor(frame, argument):
            return (Cause.NEEDS_VALUE, f"in a graph it may need a Python value for `{parameter}`")
    return None


def _fault_of_builtin(frame: Frame, node: ast.Call, builtin: Record) -> Reason | None:
    name, arguments = builtin.name, arguments_of(node)
    unseen = any(is_unseen_tensor(frame, argument) for argument in arguments)
    if builtin.has("blind") or name in ("abs", "pow"):
        return None
    if name in ("hasattr", "str", "repr", "format", "round", "divmod"):
        unseen = any(may_be_tensor(frame, argument) for argument in arguments)
    elif name == "zip" and any(isinstance(value_at(frame, each), Seq) for each in arguments):
        return None  # gradients, beside their variables
    elif builtin.has("converted"):
        unseen = unseen and not (name == "len" and frame.mode.autograph)
    elif builtin.effect != "pure":
        is_unseen = name == "next" and not isinstance(value_at(frame, arguments[0]), Seq)
        return (
            OUT_OF_SIGHT if is_unseen else why_not("builtins.print") if name == "print" else _ONCE
        )
    return (Cause.NEEDS_VALUE, "it may need the values of a tensor") if unseen else None


def _fault_of_method(region: Region, frame: Frame, node: ast.Call, method: Method) -> Reason | None:
    receiver, name = method.receiver, method.name
    gets_tensor = any(may_be_tensor(frame, argument) for argument in arguments_of(node))
    if is_real(receiver):
        is_constant = name == "numpy" and not may_be_tensor(
            frame, getattr(node.func, "value", node)
        )
        return (
            None
            if is_constant or registry.method_has(name, "op", "tensor")
            else (Cause.NEEDS_VALUE, "a symbolic tensor has no such method")
        )
    if isinstance(receiver, Seq | Dict):
        if getattr(registry.method(name, "container"), "effect", "") != "pure":
            return None if receiver.home in region.frames else _ONCE
        looks_up = (
            name in ("index", "count", "get") and node.args and may_be_tensor(frame, node.args[0])
        )
        return (Cause.NEEDS_VALUE, "it needs the value of a tensor") if looks_up else None
    if isinstance(receiver, Scalar | Tensor):
        return _ONCE if registry.mutates(name) else _NEEDS_VALUES if gets_tensor else None
    if isinstance(receiver, StaticShape):
        return None
    if isinstance(receiver, Instance):
        if keras.kind_of(receiver) or receiver.external.startswith("keras."):
            return None if registry.method(name, "keras") else why_not("keras.")
        if receiver.external.startswith(("tf.", "tfp.")):
            record = registry.find(f"{receiver.external}.{name}")
            return None if record.has("op") else why_not(f"{record.library}.")
        return (
            None
            if name == "__init__"
            else why_not(receiver.external)
            if receiver.external
            else OUT_OF_SIGHT
        )
    if registry.method_has(name, "reads") and not gets_tensor:
        return None
    is_telling = registry.method_has(name, "telling", "tensor", "ragged", "keras")
    return None if is_telling and not _has_unjudged(region, name) else OUT_OF_SIGHT


def _has_unjudged(region: Region, name: str) -> bool:
    """Does the project have a method of this name that the region does not include?"""
    judged = {frame.node for frame in region.frames}
    return any(
        isinstance(node, ast.FunctionDef) and node.name == name and node not in judged
        for module in region.analysis.world.contexts.module_frames
        if module.mentions(f"def {name}(") and not module.is_test
        for node in ast.walk(module.tree)
    )
