"""Python containers that are searched or indexed by a tensor."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import element_of, join, without_none
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    BOOL,
    MISSING,
    STRING_ROLES,
    Dict,
    Either,
    Instance,
    Origins,
    Role,
    Scalar,
    Seq,
    Span,
    Stack,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    constant,
    holds_symbolic,
    is_graph_valued,
    is_real,
    known,
    may_stay_python,
    origins_of,
    parts,
    role_of,
    sequence,
    unknown_from,
)
from graphsafe.analysis.python.scopes import note_read

# Only a mapping takes a string for an index.
UNSEEN_MAPPING = Dict(None, ANY_SCALAR, ANY_SCALAR)


def tensor_key(value: Value, frame: Frame) -> Tensor | None:
    """Return the key of a lookup, if it is a tensor in a graph."""
    key = as_tensor(without_none(value), frame.mode.traced)
    if isinstance(key, Tensor) and is_graph_valued(key) and key.role is not Role.DIM:
        return key
    return None


def found(item: Value, key: Tensor, origins: Origins, depth: int = 3) -> Value:
    """What a container's item becomes when a tensor picks it."""
    shape = key.shape if shapes.rank(key.shape) is not None else ()
    if isinstance(item, Scalar) and item.type != "none":
        role = role_of(item.type)
        dtype = dtypes.TF_DEFAULT.get(item.type, dtypes.token(origins))
        return Tensor(dtype, shape, role, key.symbolic, origins=origins)
    if isinstance(item, Tensor):
        role = Role.TENSOR if is_real(item) else item.role
        symbolic = key.symbolic or item.symbolic
        return Tensor(item.dtype, (*shape, *item.shape), role, symbolic, origins=origins)
    if isinstance(item, Seq) and item.kind in ("list", "tuple") and parts(item) and depth:
        inner = found(element_of(item), replace(key, shape=()), origins, depth - 1)
        if isinstance(inner, (Tensor, Stack)):
            return Stack(inner, to_tensor(item).shape[0], key.symbolic, origins=origins)
    if isinstance(item, Unknown):
        return Unknown(origins=origins)
    # Picked objects keep their identity, so that a call on one is still followed.
    return Either(tuple(item.options) if isinstance(item, Either) else (item,), origins=origins)


def pick(
    container: Seq | Dict, key: Tensor, node: ast.AST, frame: Frame, default: Value | None = None
) -> Value:
    """`container[key]`, or `container.get(key, default)`."""
    item = element_of(container)
    if isinstance(container, Dict) and isinstance(node, ast.Subscript):
        default = container.missing
    if default is not None:
        item = join(item, default) if parts(container) else default
    _report(container, key, node, frame)
    return found(item, key, origins_of(key, container) | {node})


def position(container: Seq, key: Tensor, node: ast.AST, frame: Frame) -> Value:
    _report(container, key, node, frame)
    origins = key.origins | {node}
    return Tensor("int32", (), Role.NUMBER, key.symbolic, Span.INDEX, origins=origins)


def _report(container: Value, key: Tensor, node: ast.AST, frame: Frame) -> None:
    if key.symbolic and not may_stay_python(key):
        if isinstance(container, (Seq, Dict)) and frame.outlives_trace(container.home):
            note_read(container, "", node, frame)
        frame.report(Hazard.LOOKUP, node, container, key)


def membership(needle: Value, container: Value, node: ast.AST, frame: Frame) -> Value:
    """`needle in container`."""
    container = without_none(container)
    origins = origins_of(needle, container)
    if isinstance(container, Tensor) and container.dtype == "string" and is_graph_valued(container):
        if container.role in STRING_ROLES or container.shape == ():
            if is_real(container) and container.symbolic:
                frame.report(Hazard.STRING, node, container, name="`in`")
            here = {node} if is_real(container) else set()
            return Tensor("bool", (), Role.NUMBER, container.symbolic, origins=origins | here)
    key = tensor_key(needle, frame)
    if key is None and isinstance(needle, Scalar) and isinstance(container, (Tensor, Stack)):
        if is_graph_valued(container) and (container.symbolic or not is_real(container)):
            key = replace(to_tensor(needle), symbolic=container.symbolic, role=Role.NUMBER)
    if key is None:
        is_row = isinstance(needle, (Seq, Stack)) and holds_symbolic(needle)
        if is_row and isinstance(container, (Seq, Dict)):
            frame.report(Hazard.LOOKUP, node, container, needle)
            return Tensor("bool", (), Role.NUMBER, True, origins=origins | {node})
        if isinstance(container, Dict) and container.items and known(needle) in container.items:
            return constant(True)
        if isinstance(container, Seq) and container.kind == "tuple" and container.items:
            held = [known(item) for item in container.items]
            if MISSING not in held and known(needle) is not MISSING:
                return constant(known(needle) in held)
        return unknown_from(needle, container) if needle.origins else BOOL
    if isinstance(container, Instance) and container.cls is not None:
        return unknown_from(needle)
    is_key = isinstance(needle, Tensor) and key.role is not Role.VARIABLE
    if isinstance(container, Unknown) and not is_key:
        return unknown_from(needle, container)
    if isinstance(container, Seq) and key.role is Role.VARIABLE:
        return BOOL  # a list of variables is searched by identity first
    _report(container, key, node, frame)
    shape = key.shape if shapes.rank(key.shape) is not None else ()
    return Tensor("bool", shape, Role.NUMBER, key.symbolic, origins=origins | {node})


def copy_of(container: Seq, kind: str, frame: Frame) -> Seq:
    if container.items is not None and kind in ("list", "tuple") and container.kind != "set":
        return sequence(kind, list(container.items), frame)
    element = element_of(container) if parts(container) else None
    return Seq(kind, None, element, home=frame, origins=container.origins)
