"""Tell whether a step's batch is as long as a list that grows, such as the rewards of an episode."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Role, Scalar, Seq, Tensor, Unknown, has_role
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import last_word, returned_by
from graphsafe.analysis.run.results import Analysis, closure
from graphsafe.fitness.callers import eager_calls, loops_around
from graphsafe.fitness.checks.retracing import parameter_for
from graphsafe.fitness.region import arguments_of, assigned_in, called_at, callee_name, value_at
from graphsafe.knowledge import registry

_Place = tuple[Frame, ast.AST]


def may_vary(analysis: Analysis, frames: list[Frame]) -> bool:
    batches: list[_Place] = [
        (caller, argument)
        for caller, call in eager_calls(analysis, frames)
        for argument in arguments_of(call)
        if isinstance(value_at(caller, argument), Tensor | Unknown)
    ]
    sources = closure(batches, lambda place: _as_long_as(analysis, *place))
    return any(_is_grown(*place) for place in sources)


def grown_list(analysis: Analysis, frames: list[Frame]) -> _Place | None:
    """An argument that is such a list itself. A tf.function has a trace for each of its lengths."""
    calls = eager_calls(analysis, frames)
    given = ((caller, argument) for caller, call in calls for argument in arguments_of(call))
    return next((place for place in given if _is_grown(*place) and _holds_arrays(*place)), None)


def _holds_arrays(frame: Frame, node: ast.AST) -> bool:
    return any(has_role(leaf, Role.ARRAY) for leaf in keras.leaves(value_at(frame, node)))


def _as_long_as(analysis: Analysis, frame: Frame, node: ast.AST) -> Iterator[_Place]:
    value = value_at(frame, node)
    if isinstance(value, Scalar) or getattr(value, "shape", None) == ():
        return
    match node:
        case ast.Name(id=name):
            yield from ((frame, each) for each in assigned_in(frame.node).get(name, ()))
            for caller, call in eager_calls(analysis, [frame]) if frame.function else ():
                given = arguments_of(call)
                yield from ((caller, a) for a in given if parameter_for([frame], call, a) == name)
        case ast.Call() if callees := called_at(frame, node):
            for callee in callees:
                if isinstance(callee.node, ast.FunctionDef):
                    yield from ((callee, each) for each in returned_by(callee.node))
        case ast.Call(func=ast.Attribute(value=owner)) if not callee_name(frame, node):
            yield frame, owner
        case ast.Call() if registry.find(callee_name(frame, node)).effect == "pure":
            yield from ((frame, each) for each in node.args)
        case ast.Subscript(value=owner, slice=ast.Slice(None, None)):
            yield frame, owner
        case ast.ListComp(generators=[first, *_]):
            yield frame, first.iter
        case ast.BinOp() | ast.Starred() | ast.Tuple():
            yield from ((frame, each) for each in ast.iter_child_nodes(node))


def _is_grown(frame: Frame, node: ast.AST) -> bool:
    value, module = value_at(frame, node), frame.module
    if not (isinstance(node, ast.Name | ast.Attribute) and isinstance(value, Seq)):
        return False
    return value.kind == "list" and any(
        registry.method_has(getattr(module.parent(use), "attr", ""), "adds")
        and not _has_fixed_count(next(loops_around(module, use), None))
        for use in module.spelt[last_word(node)]
    )


def _has_fixed_count(loop: ast.AST | None) -> bool:
    match loop:
        case ast.For(iter=ast.Call(func=ast.Name(id="range"))):
            return not any(isinstance(node, ast.Break) for node in ast.walk(loop))
    return False
