"""The arguments that an op or a layer refuses in a graph, as far as calling it has shown."""

from __future__ import annotations

import ast
from itertools import takewhile

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import (
    Role,
    Scalar,
    Seq,
    StaticShape,
    Tensor,
    Value,
    has_role,
    is_none,
    parts,
)
from graphsafe.knowledge import observed, registry
from graphsafe.knowledge.observed import Observed


def check(name: str, call: Call) -> None:
    """For a call in a graph."""
    op, frame = observed.find(name), call.frame
    is_written = isinstance(call.node, ast.Call) and not call.partly_known
    if op is None or not is_written:
        return
    if frame.world.events and frame.world.events[-1].node is call.node:
        return  # its own model has said what is wrong
    for parameter, value in call.bind(op.positional).items():
        if _is_refused(op, parameter, value):
            frame.report(Hazard.CONSTANT, call.node, value, name=parameter)
        elif parameter == "name" and op.named and is_none(value):
            frame.report(Hazard.LENIENT, call.node, value, name=parameter)
        elif _needs_list(op, parameter, value):
            frame.report(Hazard.LENIENT, call.node, value, form=Form.SHAPE, name=parameter)
        elif not registry.op(name):
            _check_sizes(op, parameter, value, call)


def parameters(name: str, call: ast.Call) -> dict[ast.expr, str]:
    """The parameter of each argument, where that can be told."""
    op = observed.find(name)
    plain = takewhile(lambda node: not isinstance(node, ast.Starred), call.args)
    placed = dict(zip(plain, op.positional if op else (), strict=False))
    return placed | {keyword.value: keyword.arg for keyword in call.keywords if keyword.arg}


def _placed(value: Value) -> list[tuple[Tensor, tuple[str, ...]]]:
    """The tensors in an argument, each with the places of knowledge/observed.py that it may have."""
    if isinstance(value, Seq):
        return [(tensor, ("items",)) for item in parts(value) for tensor, _ in _placed(item)]
    if not isinstance(value, Tensor):
        return []
    rank = shapes.rank(value.shape)
    places = ("scalar", "vector") if rank is None else ("vector",) if rank else ("scalar",)
    return [(value, places)]


def may_refuse(name: str, parameter: str, value: Value) -> bool:
    """Might a graph refuse this argument, once the numbers that it holds are symbolic?"""
    op = observed.find(name)
    return op is not None and any(
        (parameter, place) in op.refuses for _, places in _placed(value) for place in places
    )


def takes_as_size(name: str, parameter: str, value: Value) -> bool:
    """Is it an integer, or a list of them, in a place that was seen to take int32 tensors?"""
    op, placed = observed.find(name), _placed(value)
    if op is None or not all(t.shape == () and dtypes.kind(t.dtype) == "i" for t, _ in placed):
        return False
    return bool(placed) and parameter in (op.sizes if isinstance(value, Seq) else op.size)


def _is_refused(op: Observed, parameter: str, value: Value) -> bool:
    for tensor, places in _placed(value) if op.refuses else ():
        refusals = [op.refuses.get((parameter, place)) for place in places]
        if _is_graph_tensor(tensor) and None not in refusals:
            if all(refusals) or _is_never_constant(tensor):
                return True
    # It leaves the graph, so neither None nor the tensor that would stand for it will do.
    return op.effect == "eager" and (parameter, "items") in op.refuses and _holds_none(value)


def _is_graph_tensor(tensor: Tensor) -> bool:
    return tensor.role is Role.TENSOR and tensor.symbolic and not tensor.sometimes_python


def _is_never_constant(tensor: Tensor) -> bool:
    return tensor.is_fed or bool(tensor.sizes and all(map(shapes.is_dynamic, tensor.sizes)))


def _holds_none(value: Value) -> bool:
    if isinstance(value, StaticShape):
        return any(map(shapes.is_dynamic, value.sizes))
    return any(has_role(item, Role.DIM) for item in parts(value))


def _needs_list(op: Observed, parameter: str, value: Value) -> bool:
    if parameter not in op.lenient:
        return False
    if isinstance(value, Scalar):
        return value.type == "int" and parameter in op.listed
    is_scalar = isinstance(value, Tensor) and value.shape == () and _is_graph_tensor(value)
    return is_scalar and parameter in op.listed_tensor


def _check_sizes(op: Observed, parameter: str, value: Value, call: Call) -> None:
    if parameter in op.size:
        call.frame.use_size(value, call.node)
    if parameter in op.sizes and isinstance(value, Seq):
        for item in parts(value):
            call.frame.use_size(item, call.node)
