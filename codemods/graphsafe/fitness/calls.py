"""Admit only the calls that are known to do in a graph what they do eagerly.

`check` says nothing of what it cannot tell. Code that works today needs the opposite rule.
"""

from __future__ import annotations

import ast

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
from graphsafe.analysis.models import keras
from graphsafe.analysis.python.scopes import lookup
from graphsafe.fitness.region import (
    Held,
    Region,
    arguments_of,
    callee_name,
    is_unseen_tensor,
    may_be_tensor,
    options_of,
    value_at,
)
from graphsafe.knowledge import graph_calls as known
from graphsafe.knowledge.names import HOST_LIBRARIES, LOGGERS
from graphsafe.knowledge.tf_ops import OPS, STATIC_KEYWORDS

OUT_OF_SIGHT = "its code is out of sight"
_FILE_READERS = ("np.load", "np.save", "np.fromfile", "np.genfromtxt", "np.memmap")
# A fix may replace these, so they are judged only once the fixes are in.
_MAY_BE_FIXED = (
    "tf.",
    "keras.",
    "builtins.",
    "random.",
    "time.",
    "os.path.",
    *known.PURE,
    *known.PASS_TENSORS_ON,
)


def check_libraries(region: Region) -> None:
    """Name the library that no fix can replace, before any lesser obstacle."""
    for frame, node in region.nodes():
        name = callee_name(frame, node)
        if name.startswith(_FILE_READERS) or (name and not name.startswith(_MAY_BE_FIXED)):
            raise Held(frame.module, node, why_not(name))


def why_not(name: str) -> str:
    if name.startswith(_FILE_READERS):
        return "no TensorFlow op reads or writes this format"
    if name.startswith(LOGGERS) or name == "builtins.print":
        return RUNS_ONCE
    library = name.partition(".")[0]
    if library in ("tf", "keras") and not name.startswith(HOST_LIBRARIES):
        return "it does not work in a graph as it does eagerly"
    if library in known.LIBRARY_NAMES or name.startswith(HOST_LIBRARIES):
        return f"{known.LIBRARY_NAMES.get(library, 'it')} runs on the host"
    return "it is not known to run in a graph"


def check_calls(region: Region) -> None:
    for frame in region.frames:
        _check_followed(region, frame)
    _check_overrides(region)
    for frame, node in region.nodes():
        for operand in _handed_to_python(frame, node):
            _check_operand(region, frame, operand)
        if isinstance(node, ast.Call):
            for callee in options_of(value_at(frame, node.func)):
                if reason := _fault_of_call(region, frame, node, callee):
                    raise Held(frame.module, node, reason)
            _check_callbacks(region, frame, node)
        elif isinstance(node, ast.With):
            for item in node.items:
                manager = value_at(frame, item.context_expr)
                name = (
                    manager.external
                    if isinstance(manager, Instance)
                    else callee_name(frame, item.context_expr)
                )
                if item.context_expr in frame.facts and not name.startswith(known.CONTEXTS):
                    raise Held(frame.module, item.context_expr, RUNS_ONCE)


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
            return [] if name.removeprefix("builtins.") in known.BLIND_BUILTINS else node.args
    return []


def _check_operand(region: Region, frame: Frame, operand: ast.expr) -> None:
    value = value_at(frame, operand)
    if isinstance(value, Instance) and (value.cls or value.external == "builtins.file"):
        raise Held(frame.module, operand, "graphsafe cannot follow its special methods")
    is_named = isinstance(operand, ast.Name | ast.Attribute)
    if (
        is_named
        and isinstance(value, Seq)
        and value.kind == "iterator"
        and value.home not in (None, *region.frames)
    ):
        raise Held(frame.module, operand, "it would be advanced once, at trace time")


def _check_followed(region: Region, frame: Frame) -> None:
    if frame.node in region.analysis.world.contexts.unfollowed:
        raise Held(frame.module, frame.node, "graphsafe could not follow all its calls")
    if frame.function:
        check_decorators(frame.function)


def _check_overrides(region: Region) -> None:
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
                        raise Held(
                            cls.frame.module, method, "this override would run in the graph too"
                        )


def check_decorators(function: Function) -> None:
    for decorator in getattr(function.node, "decorator_list", []):
        head = decorator.func if isinstance(decorator, ast.Call) else decorator
        if not known.PLAIN_DECORATORS.match(library_name(head, function.closure)):
            raise Held(function.closure.module, head, "what this decorator does is out of sight")


def library_name(node: ast.expr, frame: Frame) -> str:
    words: list[str] = []
    while isinstance(node, ast.Attribute):
        words.insert(0, node.attr)
        node = node.value
    value = lookup(node, frame) if isinstance(node, ast.Name) else None
    for word in words if isinstance(value, External) else ():
        value = frame.world.attribute(value or Unknown(), word, node, frame)
    return value.name if isinstance(value, External) else ""


def _check_callbacks(region: Region, frame: Frame, node: ast.Call) -> None:
    """A function that is handed to a library has been judged only if the analysis followed it."""
    name = callee_name(frame, node)
    if name.startswith(("tf.", "keras.")) and not name.endswith(("py_function", "numpy_function")):
        for argument in arguments_of(node):
            function = _unwrapped(value_at(frame, argument))
            if isinstance(function, Function) and all(
                f.node is not function.node for f in region.frames
            ):
                raise Held(
                    frame.module, node, "graphsafe cannot follow the function that it is given"
                )


def _unwrapped(callee: Value) -> Value:
    while isinstance(callee, Partial) or (
        isinstance(callee, Wrapped) and callee.name == "tf.function"
    ):
        callee = callee.function or Unknown()
    return callee


def _fault_of_call(region: Region, frame: Frame, node: ast.Call, callee: Value) -> str:
    callee = _unwrapped(callee)
    if isinstance(callee, External):
        return _fault_of_function(frame, node, callee.name)
    if isinstance(callee, Method):
        return _fault_of_method(region, frame, node, callee)
    if isinstance(callee, Function):
        check_decorators(callee)
        return "" if any(site is node for site, _ in frame.callees) else OUT_OF_SIGHT
    if isinstance(callee, Class):
        return "it creates variables on each call" if keras.kind_of(callee) else ""
    if isinstance(callee, Instance):
        is_built_in = callee.external.startswith(("keras.", "collections.namedtuple"))
        is_followed = any(site is node for site, _ in frame.callees)
        return "" if is_built_in or is_followed or keras.kind_of(callee) else OUT_OF_SIGHT
    return "" if isinstance(callee, Wrapped) else OUT_OF_SIGHT


def _fault_of_function(frame: Frame, node: ast.Call, name: str) -> str:
    arguments = arguments_of(node)
    gets_tensor = any(may_be_tensor(frame, argument) for argument in arguments)
    if name.startswith("builtins."):
        return _fault_of_builtin(frame, node, name.removeprefix("builtins."))
    if name in known.TAKES_NO_TENSOR and gets_tensor:
        return "it cannot take a symbolic tensor"
    if name.startswith(known.EAGER_ONLY) and not name.startswith(known.GRAPH_ALL_THE_SAME):
        return why_not(name)
    if name.startswith("tf.") or known.KERAS_FUNCTIONS.match(name):
        return _fault_of_options(frame, node, name)
    if name.startswith(known.PASS_TENSORS_ON):
        return ""
    if name.startswith(known.PURE) and not name.startswith(known.NOT_PURE):
        return "it needs the values of a tensor" if gets_tensor else ""
    return why_not(name)


def _fault_of_options(frame: Frame, node: ast.Call, name: str) -> str:
    """Eagerly, a tensor will do for an op's attribute."""
    op = OPS.get(name)
    given = dict(zip(op.parameters if op else (), node.args, strict=False))
    given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
    if (
        name == "tf.split"
        and node.args[1:]
        and getattr(value_at(frame, node.args[1]), "shape", None) == ()
    ):
        given["num"] = node.args[1]
    for parameter, argument in given.items():
        is_static = (
            parameter in op.static
            if op and parameter in op.parameters
            else parameter in STATIC_KEYWORDS
        )
        if (
            is_static
            and isinstance(value_at(frame, argument), Tensor)
            and may_be_tensor(frame, argument)
        ):
            return f"in a graph it needs a Python value for `{parameter}`"
    return ""


def _fault_of_builtin(frame: Frame, node: ast.Call, name: str) -> str:
    arguments = arguments_of(node)
    unseen = any(is_unseen_tensor(frame, argument) for argument in arguments)
    if name in known.BLIND_BUILTINS or (name in ("abs", "pow")):
        return ""
    if name in ("hasattr", "str", "repr", "format", "round", "divmod"):
        unseen = any(may_be_tensor(frame, argument) for argument in arguments)
    elif name == "zip" and any(isinstance(value_at(frame, each), Seq) for each in arguments):
        return ""  # gradients, beside their variables
    elif name in known.CONVERTED_BUILTINS:
        unseen = unseen and not (name == "len" and frame.mode.autograph)
    elif name not in known.PURE_BUILTINS:
        return RUNS_ONCE
    return "it may need the values of a tensor" if unseen else ""


def _fault_of_method(region: Region, frame: Frame, node: ast.Call, method: Method) -> str:
    receiver, name = method.receiver, method.name
    gets_tensor = any(may_be_tensor(frame, argument) for argument in arguments_of(node))
    if is_real(receiver):
        is_constant = name == "numpy" and not may_be_tensor(
            frame, getattr(node.func, "value", node)
        )
        return (
            ""
            if is_constant or known.TENSOR_METHODS.match(name)
            else "a symbolic tensor has no such method"
        )
    if isinstance(receiver, Seq | Dict):
        if name in known.MUTATORS:
            return "" if receiver.home in region.frames else RUNS_ONCE
        looks_up = (
            name in ("index", "count", "get") and node.args and may_be_tensor(frame, node.args[0])
        )
        return "it needs the value of a tensor" if looks_up else ""
    if isinstance(receiver, Scalar | Tensor):
        return (
            RUNS_ONCE
            if name in known.MUTATORS
            else "it needs the values of a tensor"
            if gets_tensor
            else ""
        )
    if isinstance(receiver, StaticShape):
        return ""
    if isinstance(receiver, Instance):
        if keras.kind_of(receiver) or receiver.external.startswith("keras."):
            return "" if name in known.KERAS_METHODS else why_not("keras.")
        if receiver.external.startswith("tf."):
            return (
                why_not("tf.") if f"{receiver.external}.{name}".startswith(known.EAGER_ONLY) else ""
            )
        return (
            ""
            if name == "__init__"
            else why_not(receiver.external)
            if receiver.external
            else OUT_OF_SIGHT
        )
    if name in known.CONTAINER_READERS and not gets_tensor:
        return ""
    return "" if name in known.TELLING_METHODS and not _has_unjudged(region, name) else OUT_OF_SIGHT


def _has_unjudged(region: Region, name: str) -> bool:
    """Does the project have a method of this name that the region does not include?"""
    judged = {frame.node for frame in region.frames}
    return any(
        isinstance(node, ast.FunctionDef) and node.name == name and node not in judged
        for module in region.analysis.world.contexts.module_frames
        if f"def {name}(" in module.source.text and not module.is_test
        for node in ast.walk(module.tree)
    )
