"""Methods that Keras traces, though no call in sight leads to them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import EAGER, Call, Frame
from graphsafe.analysis.domain.values import UNKNOWN, Class, Instance, Unknown
from graphsafe.analysis.domain.world import World
from graphsafe.analysis.models.keras.graphs import trace
from graphsafe.analysis.models.keras.hooks import hook_call
from graphsafe.analysis.models.keras.kinds import kind_of, leaves, own_method, takes_python_data
from graphsafe.analysis.models.keras.layers import forward
from graphsafe.analysis.models.keras.parts import trace_augmenter
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.python.scopes import class_member
from graphsafe.knowledge import tracers

# Kind -> where `compile` takes one.
_COMPILED_AS = {
    "optimizer": (0, "optimizer"), "schedule": (0, "optimizer"), "loss": (1, "loss"),
    "metric": (9, "metrics"),
}  # fmt: skip


def hooks_of(cls: Class) -> Iterator[tuple[str, ast.AST]]:
    """The methods of a class that Keras traces."""
    if class_member(cls, "__new__"):  # it may swap them
        return
    names = list(tracers.KERAS_METHODS.get(kind_of(cls), ()))
    if any(base.endswith(tracers.AUGMENTER) for base in cls.external_bases):
        names += () if class_member(cls, "call") else ("_augment", *tracers.AUGMENTER_HOOKS)
    for name in names:
        if signature := open_parameters(class_member(cls, name) or UNKNOWN):
            yield name, signature[0].node


def overlooked(world: World, classes: list[Class]) -> Iterator[tuple[Class, str]]:
    """The hooks that have been followed, but not as Keras would run them for that class."""
    frames_of = world.contexts.frames_of
    hooks = [(cls, name, node) for cls in classes for name, node in hooks_of(cls)]
    callers: dict[ast.AST, list[tuple[Frame, Frame]]] = {node: [] for _, _, node in hooks}
    for caller in (*world.contexts.frames.values(), *world.contexts.module_frames.values()):
        for _, callee in caller.callees if hooks else ():
            if callee.node in callers:
                callers[callee.node].append((caller, callee))
    for cls, name, node in hooks:
        # A guessed call is dropped once another turns up, so it then shows nothing.
        frames = [callee for _, callee in callers[node]] or frames_of.get(node, [])
        # An optimizer's eager update counts as escaped, though nobody asked for it to be eager.
        is_kept_eager = kind_of(cls) != "optimizer" and any(frame.mode.escaped for frame in frames)
        if is_kept_eager or any(frame.mode.keras for frame in frames):
            is_own = any(_is_for(frame, cls) for frame in frames if frame.mode != EAGER)
            if not is_own and not world.what_if and _has_untraced_override(cls, world):
                yield cls, name
        elif frames and not any(_settles_use(*link, cls) for link in callers[node]):
            yield cls, name


def _is_for(frame: Frame, cls: Class) -> bool:
    receiver = next(iter(frame.facts.values()), None)
    return isinstance(receiver, Instance) and cls in getattr(receiver.cls, "ancestors", ())


def _has_untraced_override(cls: Class, world: World) -> bool:
    """Has it a method that one of its bases calls, and that no graph has reached?"""
    return any(
        f"self.{method.name}" in base.frame.module.source.text
        for method in cls.node.body
        if isinstance(method, ast.FunctionDef) and method.name not in ("__init__", "get_config")
        if not any(frame.traced for frame in world.contexts.frames_of.get(method, ()))
        for base in cls.ancestors[1:]
    )


def _settles_use(caller: Frame, callee: Frame, cls: Class) -> bool:
    """Does this call of a hook show how it is used, so that no call by Keras need be assumed?

    An eager call does only if the program makes it, and has no `compile` that may get the object.
    """
    is_sample = caller.module.is_test and not callee.module.is_test
    if callee.traced:
        return caller.traced or not is_sample
    owner = caller.function.owner if caller.function else None
    is_passed_on = owner is not None and kind_of(owner) == kind_of(cls) == "optimizer"
    if is_sample or is_passed_on or owner in cls.ancestors:
        return False
    return not _compiles_unseen(caller.world, kind_of(cls))


def _compiles_unseen(world: World, kind: str) -> bool:
    return kind in _COMPILED_AS and any(
        isinstance(leaf, Unknown)
        for each in world.escapes.sightings
        if each.name == "compile" and "run_eagerly" not in each.call.kwargs
        if (given := each.call.arg(*_COMPILED_AS[kind]))
        for leaf in leaves(given)
    )


def trace_unseen(instance: Instance, name: str, call: Call) -> None:
    kind, method = kind_of(instance), own_method(instance, name)
    if name not in tracers.KERAS_METHODS[kind]:
        trace_augmenter(instance, call)
    elif method and name == "call" and kind != "loss":
        if not takes_python_data(instance):
            forward(instance, hook_call(instance, name, method, call))
    elif method:
        trace(instance, name, method, hook_call(instance, name, method, call))
