"""str methods, formatting and os.path, on Python strings and on string tensors."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import (
    BOOL,
    INT,
    STR,
    UNKNOWN,
    Instance,
    Origins,
    Role,
    Scalar,
    Stack,
    Tensor,
    Value,
    as_tensor,
    constant,
    has_role,
    is_graph_valued,
    is_real,
    is_symbolic,
    known,
    many,
    origins_of,
    parts,
    sequence,
    text_kind,
)
from graphsafe.knowledge import patterns, registry

# The methods that mode strings go through, and how many strings each takes.
FOLDED = {"lower": 1, "upper": 1, "strip": 1, "startswith": 2, "endswith": 2}


def _crossing(
    inputs: list[Value], node: ast.AST, frame: Frame, name: str = ""
) -> tuple[bool, Origins]:
    """Without the `name` of a function, it is a format string."""
    inputs = [as_tensor(value, True) if frame.mode.traced else value for value in inputs]
    lifted = [value for value in inputs if is_graph_valued(value)]
    tensors = [value for value in lifted if isinstance(value, Tensor) and not value.origins]
    failing = [value for value in tensors if value.symbolic and frame.mode.traced]
    if failing:
        form = Form.PLAIN if name else Form.FORMAT
        frame.report(Hazard.STRING, node, *failing, form=form, name=name)
    lifted = [value for value in lifted if not has_role(value, Role.DIM)]
    origins = origins_of(*lifted) | ({node} if failing else set())
    return bool(failing) or any(map(is_symbolic, lifted)), origins


def _text(symbolic: bool, origins: Origins, role: Role = Role.TEXT) -> Value:
    if not origins:
        return STR if role is Role.TEXT else Scalar("bytes")
    return Tensor("string", (), role, symbolic, origins=origins)


def formatted(inputs: list[Value], node: ast.AST, frame: Frame) -> Value:
    """An f-string, `%`, `.format` or `str()`."""
    return _text(*_crossing(inputs, node, frame))


def method(receiver: Value, name: str, call: Call) -> Value:
    frame = call.frame
    if name == "format":
        return formatted(call.values(), call.node, frame)
    given = [known(value, None) for value in (receiver, *call.values())]
    if len(given) == FOLDED.get(name) and all(isinstance(each, str) for each in given):
        return constant(getattr(str, name)(*given))
    if isinstance(receiver, Scalar) and not frame.origins and not frame.mode.traced:
        symbolic, origins = False, receiver.origins
    else:
        pieces = [piece for value in call.args for piece in parts(value) or [value]]
        symbolic, origins = _crossing([receiver, *pieces], call.node, frame, f".{name}()")
    is_bytes = text_kind(receiver) == "bytes" or has_role(receiver, Role.ARRAY)
    if is_real(receiver) and not origins:
        return UNKNOWN
    role = Role.BYTES if name == "encode" or (is_bytes and name != "decode") else Role.TEXT
    record = registry.method(name, "text")
    gives = record.dtype if record else "text"
    if gives == "list":
        piece = _text(symbolic, origins, role)
        if not origins:
            return many("list", piece, frame)
        return Stack(piece, shapes.DYNAMIC, symbolic, origins=origins)
    if gives in ("bool", "int"):
        is_test = gives == "bool"
        if not origins:
            return BOOL if is_test else INT
        return Tensor("bool" if is_test else "int32", (), Role.NUMBER, symbolic, origins=origins)
    return _text(symbolic, origins, role)


def substitution(call: Call) -> Value | None:
    """`re.sub` on a str that a fix would hold as a tensor, with a pattern that tf.strings takes."""
    if len(call.args) != 3 or call.kwargs:
        return None
    subject = call.args[2]
    if patterns.can_substitute(*map(known, call.args[:2])):
        if has_role(subject, Role.TEXT) and subject.origins:
            return _text(subject.symbolic, subject.origins)
    return None


def path_function(name: str, call: Call) -> Value:
    constants = [known(value, None) for value in call.args]
    if name == "os.path.join" and constants and all(isinstance(part, str) for part in constants):
        return Scalar("str", "/".join(constants))
    symbolic, origins = _crossing(call.args, call.node, call.frame, name)
    is_bytes = any(has_role(value, Role.BYTES) for value in call.args)
    piece = _text(symbolic, origins, Role.BYTES if is_bytes else Role.TEXT)
    return sequence("tuple", [piece, piece]) if registry.find(name).dtype == "pair" else piece


def open_file(call: Call) -> Value:
    symbolic, origins = _crossing(call.args[:1], call.node, call.frame, "open()")
    mode = call.arg(1, "mode") or Scalar("str", "r")
    file = Instance(None, "builtins.file", call.frame, call.node, origins=origins)
    role = Role.BYTES if "b" in str(known(mode, "")) else Role.TEXT
    file.state["contents"] = _text(symbolic, origins, role)
    return file
