"""Find the TensorFlow variables that a layer counts on Keras to train."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import UNKNOWN, Class, External, Instance, Tensor, known
from graphsafe.analysis.models.keras import kind_of
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.python.scopes import class_member
from graphsafe.knowledge.tracers import WEIGHT_LISTS

_MAKERS = ("tf.Variable", "keras.backend.variable")
_GATHERERS = ("gradient", "watch", "apply_gradients", "apply", "minimize", "append", "extend")
_WRAPPERS = (ast.List, ast.Tuple, ast.ListComp, ast.Dict, ast.DictComp, ast.IfExp)


def events(live: Collection[Frame], project: Project) -> Iterator[Event]:
    for frame in live:
        cls = frame.function.owner if frame.function else None
        if cls is None or frame.traced or kind_of(cls) not in ("layer", "model"):
            continue
        for node, value in frame.facts.items():
            if isinstance(value, Tensor) and value.site is node and isinstance(node, ast.Call):
                name = _attribute_given(node, frame) if _is_trainable(node, value, frame) else ""
                if name and _is_left_to_keras(name, cls, project) and _is_traced(name, cls, live):
                    yield Event(Hazard.UNTRACKED_VARIABLE, node, frame, (value,), name=name)


def _is_trainable(call: ast.Call, variable: Tensor, frame: Frame) -> bool:
    maker = frame.facts.get(call.func)
    if not (isinstance(maker, External) and maker.name in _MAKERS):
        return False
    flags = [keyword.value for keyword in call.keywords if keyword.arg in ("trainable", None)]
    flags += call.args[1:2] if maker.name == "tf.Variable" else []
    return dtypes.kind(variable.dtype) in ("f", "?") and all(
        getattr(flag, "value", None) is True or known(frame.facts.get(flag, UNKNOWN)) is True
        for flag in flags
    )


def _attribute_given(call: ast.Call, frame: Frame) -> str:
    """The attribute of the layer that gets the variable, alone or in a container."""
    user = next(n for n in frame.module.ancestors(call) if not isinstance(n, _WRAPPERS))
    match user:
        case (
            ast.Assign(targets=[ast.Attribute(value=owner, attr=name)])
            | ast.AnnAssign(target=ast.Attribute(value=owner, attr=name))
            | ast.Call(func=ast.Attribute(ast.Attribute(value=owner, attr=name), "append"))
        ):
            layer = frame.facts.get(owner)
            return name if isinstance(layer, Instance) and kind_of(layer) else ""
    return ""


def _is_left_to_keras(name: str, cls: Class, project: Project) -> bool:
    """The project may assign it, or list it for an optimizer, by itself."""
    if any(class_member(cls, member) for member in WEIGHT_LISTS):
        return False
    homes = {ancestor.frame.module for ancestor in cls.ancestors}
    return not any(
        _is_by_hand(use, module)
        for module in project.modules.values()
        if f".{name}" in module.source.text and not module.is_test
        for use in module.spelt[name]
        if isinstance(use, ast.Attribute) and isinstance(use.ctx, ast.Load)
        if module in homes or getattr(use.value, "id", "") != "self"
    )


def _is_by_hand(use: ast.Attribute, module: Module) -> bool:
    parent = module.parent(use)
    if isinstance(parent, ast.Attribute):
        return parent.attr.startswith(("assign", "scatter_"))
    is_listed = isinstance(parent, ast.List)
    passing = (ast.List, ast.Tuple, ast.keyword, *([ast.BinOp] * is_listed))
    user = next(node for node in module.ancestors(use) if not isinstance(node, passing))
    if isinstance(user, ast.Call):
        word = getattr(user.func, "attr", None) or getattr(user.func, "id", "")
        return word in (*_GATHERERS, "set_value", "update") or (is_listed and word == "zip")
    return is_listed


def _is_traced(name: str, cls: Class, live: Collection[Frame]) -> bool:
    """Does the layer compute with it?"""
    return any(
        isinstance(node, ast.Attribute)
        and isinstance(layer := frame.facts.get(node.value), Instance)
        and layer.cls is not None
        and cls in layer.cls.ancestors
        for frame in live
        if frame.traced
        for node in frame.module.spelt.get(name, ())
        if node in frame.facts
    )
