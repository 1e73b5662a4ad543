"""The calls that say where graphs end up, and the floats that Keras computes in."""

from __future__ import annotations

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.targets import Targets
from graphsafe.analysis.domain.values import (
    Dataset,
    Instance,
    Seq,
    Unknown,
    Value,
    is_none,
    known,
    parts,
)
from graphsafe.analysis.domain.world import World
from graphsafe.analysis.python.operators import truth
from graphsafe.knowledge import tracers

_POLICY_FLOAT = dtypes.Token("f", "policy")
_FLOATX = dtypes.Token("f", "floatx")


def note_function(name: str, call: Call, result: Value) -> None:
    targets = call.frame.world.targets
    if name in tracers.POLICY_SETTERS:
        targets.other_floats |= any(_policy_dtype(v) != "float32" for v in call.values())
        targets.other_floats |= call.partly_known
    elif name == "tf.train.Checkpoint":
        targets.checkpointed += [result, *call.values()]
        targets.may_save_iterators |= call.partly_known
    elif flags := tracers.targets_of(name):
        _set(targets, flags)


def note_method(receiver: Value, name: str, call: Call) -> None:
    """A receiver that is out of sight may be a model or a dataset."""
    if name not in tracers.MODEL_TARGETS and name not in tracers.DATASET_TARGETS:
        return
    targets = call.frame.world.targets
    bases = _library_classes(receiver)
    is_unseen = isinstance(receiver, Unknown) or bases == ()
    if is_unseen or any(base.startswith("keras.") for base in bases or ()):
        _set(targets, tracers.MODEL_TARGETS.get(name, ""))
    if is_unseen or isinstance(receiver, Dataset) or "tf.data." in "".join(bases or ()):
        _set(targets, tracers.DATASET_TARGETS.get(name, ""))


def _library_classes(value: Value) -> tuple[str, ...] | None:
    if not isinstance(value, Instance):
        return None
    return value.cls.external_bases if value.cls else (value.external,)


def _set(targets: Targets, flags: str) -> None:
    for flag in flags.split():
        setattr(targets, flag, True)


def asks_for_xla(call: Call) -> bool:
    """May a Keras `compile` turn XLA on? An override only passes on what its own callers give."""
    option = call.kwargs.get("jit_compile")
    if is_compiled_by_default(call):
        return True
    if option is None:
        return call.partly_known and getattr(call.frame.node, "name", "") != "compile"
    return truth(option) is not False and known(option) != "auto"


def is_compiled_by_default(call: Call) -> bool:
    """Keras 3 turns XLA on by itself where there is a GPU."""
    world, option = call.frame.world, call.kwargs.get("jit_compile")
    is_override = getattr(call.frame.node, "name", "") == "compile" and option is None
    is_automatic = (option is None or known(option) == "auto") and not is_override
    return is_automatic and world.targets.gpu and world.keras == 3


def held_by(*values: Value) -> set[Value]:
    """These, and all that they hold at any depth."""
    seen: set[Value] = set()
    pending = list(values)
    while pending:
        held = pending.pop()
        if held not in seen:
            seen.add(held)
            pending += parts(held)
            if isinstance(held, Instance):
                pending += [*held.attributes.values(), *held.state.values()]
    return seen


def note_checkpoints(targets: Targets) -> None:
    """Run last, since a checkpoint saves what it is given later too."""
    for value in held_by(*targets.checkpointed):
        targets.saves_iterators |= isinstance(value, Seq) and value.kind == "iterator"
    given = [
        each
        for value in targets.checkpointed
        for each in (value, *parts(value), *_checkpoint_attributes(value))
    ]
    targets.may_save_iterators |= any(isinstance(value, Unknown) for value in given)


def _checkpoint_attributes(value: Value) -> list[Value]:
    is_checkpoint = isinstance(value, Instance) and value.external == "tf.train.Checkpoint"
    return list(value.attributes.values()) if is_checkpoint and isinstance(value, Instance) else []


def _policy_dtype(policy: Value) -> DType | None:
    """The dtype of a policy that is not mixed."""
    if isinstance(policy, Instance):
        return to_dtype(policy.state.get("first") or policy.state.get("name"))
    return to_dtype(policy)


def floatx(world: World) -> DType:
    """Keras's default float, which inputs, losses and metrics have."""
    world.targets.assumed_float32 |= not world.targets.other_floats
    return _FLOATX if world.targets.other_floats else "float32"


def compute_dtype(layer: Instance) -> DType:
    """The float in which a layer gets its inputs and reads its weights."""
    policy = layer.state.get("dtype")
    if policy is None or is_none(policy):
        return "float32" if floatx(layer.home.world) == "float32" else _POLICY_FLOAT
    dtype = _policy_dtype(policy)
    return dtype if dtype and dtypes.kind(dtype) == "f" else dtypes.token(layer.site, "f")
