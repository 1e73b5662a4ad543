"""A Keras mask rides on the tensor that a layer returns, and is lost at the edge of a tf.function."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, Method, Seq, Tensor, Value, known, parts
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import names_in, returned_by
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.run.results import Analysis, closure
from graphsafe.fitness.checks.retracing import parameter_for
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import Region, arguments_of, assigned_in, body_of, called_at, value_at
from graphsafe.knowledge import registry

_MAKES_A_MASK = ("mask_zero", "Masking", "compute_mask")
_RECURRENT = re.compile(r"keras\.layers\.(GRU|LSTM|RNN|SimpleRNN)$")
_DROPS_THE_STEPS = re.compile(r"keras\.layers\.(Flatten|Global\w+)$")
_Place = tuple[Frame, ast.AST]


def check_masks(region: Region) -> Objections:
    for (user, _), (maker, call) in region.analysis.remembering(_masked_uses)():
        is_crossed = (user in region.frames) != (maker in region.frames)
        if is_crossed and not (maker if user in region.frames else user).traced:
            is_sure = _gives_mask(value_at(maker, vars(call)["func"]))
            reason = (
                f"its result {'would' if is_sure else 'may'} lose its Keras mask at the step's edge"
            )
            cause = Cause.PYTHON_OBJECT if is_sure else Cause.VALUE_UNSEEN
            yield Objection(cause, reason, maker.module, call)


def _masked_uses(analysis: Analysis) -> list[tuple[_Place, _Place]]:
    """Each use that heeds a mask, with each call of a layer whose result may come to it with one."""
    modules = analysis.world.contexts.module_frames
    if not any(module.mentions(word) for module in modules for word in _MAKES_A_MASK):
        return []
    uses: list[_Place] = [
        (frame, given)
        for frame in analysis.live
        if not frame.module.is_test and not frame.mode.keras
        for node in frame.facts
        for given in _heeding(frame, node)
    ]
    return [
        (use, (frame, node))
        for use in uses
        for frame, node in closure([use], lambda place: _sources(analysis, *place))
        if isinstance(node, ast.Call) and _is_layer(callee := value_at(frame, node.func))
        if _gives_mask(callee) is not False
    ]


def _is_layer(value: Value) -> bool:
    return keras.kind_of(value) in ("layer", "model")


def _heeding(frame: Frame, node: ast.AST) -> list[ast.expr]:
    """Layers, losses and metrics look for the masks of their arguments."""
    if isinstance(node, ast.Attribute) and node.attr == "_keras_mask":
        return [node.value]
    if not isinstance(node, ast.Call):
        return []
    callee = value_at(frame, node.func)
    owner = callee.receiver if isinstance(callee, Method) else callee
    is_keras = isinstance(owner, Instance) and keras.kind_of(owner) not in ("", "optimizer")
    return arguments_of(node) if is_keras else []


def _sources(analysis: Analysis, frame: Frame, node: ast.AST) -> Iterator[_Place]:
    """What may hand on the very same tensor. An op gives a new one, which has no mask."""
    match node:
        case ast.Name(id=name) if home := frame.home_of(name):
            yield from ((home, each) for each in _bound_to(home, name))
            for caller, call in analysis.callers[home] if home.function else ():
                if isinstance(call, ast.Call):
                    given = {a: parameter_for([home], call, a) for a in arguments_of(call)}
                    yield from ((caller, a) for a, word in given.items() if word in (name, ""))
        case ast.Attribute(attr=name):
            for write in analysis.world.writes.by_name.get(name, {}).values():
                if stored := getattr(write.frame.module.statement_of(write.node), "value", None):
                    yield write.frame, stored
        case ast.Call(func=function) if not _is_layer(value_at(frame, function)):
            for callee in called_at(frame, node):
                if isinstance(callee.node, ast.FunctionDef):
                    yield from ((callee, each) for each in returned_by(callee.node))
                elif isinstance(callee.node, ast.Lambda):
                    yield callee, callee.node.body
            if getattr(value_at(frame, function), "name", "").startswith("builtins."):
                yield from ((frame, each) for each in node.args)  # as `zip` hands them on
        case ast.Subscript(value=owner) if not isinstance(value_at(frame, owner), Tensor):
            yield frame, owner
        case ast.Tuple() | ast.List() | ast.Dict() | ast.Starred() | ast.IfExp() | ast.ListComp():
            yield from ((frame, each) for each in ast.iter_child_nodes(node))


def _bound_to(frame: Frame, name: str) -> Iterator[ast.AST]:
    yield from assigned_in(frame.node).get(name, ())
    for node in body_of(frame):
        match node:
            case ast.For(target, source) | ast.comprehension(target, source):
                if any(each.id == name for each in names_in([target])):
                    yield source
            case ast.Call(ast.Attribute(ast.Name(owner), method), added) if owner == name:
                yield from added if registry.method_has(method, "adds") else ()


def _gives_mask(layer: Value, is_masked: bool | None = None) -> bool | None:
    """None where that cannot be told. `is_masked` says the same of its input."""
    if not isinstance(layer, Instance):
        return None
    name, state = layer.external, layer.state
    if name == "keras.Sequential" and isinstance(held := state.get("layers"), Seq) and held.items:
        for each in parts(held):
            is_masked = is_masked if isinstance(each, Tensor) else _gives_mask(each, is_masked)
        return is_masked
    if name == "keras.layers.Bidirectional" and "first" in state:
        return _gives_mask(state["first"], is_masked)
    if name == "keras.layers.Masking" or known(state.get("mask_zero")) is True:
        return True
    gives_steps = "return_sequences" in state and truth(state["return_sequences"]) is not False
    if _DROPS_THE_STEPS.match(name) or (
        _RECURRENT.match(name) and not (gives_steps or "**" in state)
    ):
        return False
    return is_masked if name.startswith("keras.layers.") and "mask_zero" not in state else None
