"""The variables of Keras objects, and the constraints and regularizers that act on them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype, to_shape
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.values import Instance, Role, Seq, Tensor, Value, many
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras.graphs import trace
from graphsafe.analysis.models.keras.hooks import weight_of
from graphsafe.analysis.models.keras.kinds import leaves, objects_in
from graphsafe.analysis.models.tf_data import open_parameters


def add_weight(owner: Instance, call: Call) -> Tensor:
    for role in ("constraint", "regularizer"):
        if role in call.kwargs:
            keep_function(owner, role, call.kwargs[role], call)
    shape = call.kwargs.get("shape") or next((a for a in call.args[:2] if isinstance(a, Seq)), None)
    given = call.kwargs.get("dtype")
    dtype = to_dtype(given) if given else _weight_dtype(owner)
    return Tensor(dtype or dtypes.UNKNOWN, shapes.as_eager(to_shape(shape)), Role.VARIABLE)


def _weight_dtype(owner: Instance) -> DType:
    """A mixed policy casts a weight inside `call` only, so it equals no other float."""
    dtype = targets.compute_dtype(owner)
    return dtype if dtypes.is_known(dtype) else dtypes.token(owner.site, "f", "weights")


def keep_function(owner: Instance, role: str, function: Value, call: Call) -> None:
    if open_parameters(function):
        owner.state[f"{id(call.node)}_{role}"] = function


def weights_of(owner: Instance, frame: Frame) -> Seq:
    frame.world.contexts.weight_owners[owner.site] = owner
    return many("list", replace(weight_of(owner), site=owner.site), frame)


def note_constraint(variable: Value, call: Call) -> None:
    """`tf.Variable(..., constraint=f)`."""
    if isinstance(variable, Tensor) and variable.site is call.node:
        state = {"constraint": call.kwargs["constraint"]}
        owner = Instance(None, "tf.Variable", call.frame, call.node, state=state)
        call.frame.world.contexts.weight_owners[call.node] = owner


def owners_of(call: Call) -> list[Value]:
    """What holds the variables that a call is given."""
    owners = call.frame.world.contexts.weight_owners
    given = (leaf for value in call.values() for leaf in leaves(value))
    return [owners[x.site] for x in given if isinstance(x, Tensor) and x.site and x.site in owners]


def trace_functions(role: str, holders: Iterable[Value], owner: Value, call: Call) -> None:
    """Run each `constraint`, `regularizer` or callable `added_loss` of all that these hold."""
    held = {each for holder in holders for each in objects_in(holder) if isinstance(each, Instance)}
    for layer in sorted(held, key=lambda each: getattr(each.site, "lineno", 0)):
        for option, function in list(layer.state.items()):
            is_of_weight = option.endswith(role) and option != "activity_regularizer"
            if is_of_weight and open_parameters(function):
                given = [] if role == "added_loss" else [weight_of(layer)]
                trace(owner, role, function, call.given(*given))


def trace_penalties(model: Value, call: Call) -> None:
    for role in ("regularizer", "added_loss"):
        trace_functions(role, [model], model, call)
