"""The arguments that Keras gives to the methods of a subclass."""

from __future__ import annotations

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import as_argument
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    TENSORS,
    Instance,
    Role,
    Span,
    Tensor,
    Value,
)
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras.kinds import kind_of
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.python.evidence import assumed_arguments
from graphsafe.knowledge import tracers


def hook_call(owner: Instance, name: str, method: Value, call: Call) -> Call:
    roles = tracers.KERAS_METHODS[kind_of(owner)][name].split()
    return with_leading(method, [_argument(role, owner, call) for role in roles], call)


def with_leading(method: Value, leading: list[Value], call: Call) -> Call:
    """A call with as many of these as the method takes. Its other arguments are out of sight."""
    signature = open_parameters(method)
    if signature is None:
        return Call(call.node, call.frame, leading, partly_known=True)
    function, parameters, _ = signature
    kwargs = {key: as_argument(value) for key, value in assumed_arguments(function, 1).items()}
    kwargs |= {parameter.arg: value for parameter, value in zip(parameters, leading, strict=False)}
    if "training" in kwargs:
        kwargs["training"] = ANY_SCALAR
    return Call(call.node, call.frame, [], kwargs, partly_known=True)


def weight_of(owner: Instance) -> Tensor:
    return Tensor(dtypes.token(owner, "f"), shapes.ANY_STATIC, Role.VARIABLE)


def scorer_arguments(outputs: Tensor, call: Call) -> list[Value]:
    """`y_true` and `y_pred`. Keras 3 casts the labels to floats; Keras 2 may not."""
    world = call.frame.world
    dtype = outputs.dtype if world.keras == 3 else dtypes.token(world)
    return [Tensor(dtype, (shapes.size(outputs.shape, 0), shapes.MORE), symbolic=True), outputs]


def _argument(role: str, owner: Instance, call: Call) -> Value:
    world, symbolic = call.frame.world, not call.frame.mode.escaped
    match role:
        case "labels" | "outputs":
            outputs = Tensor(targets.floatx(world), world.unseen_inputs.shape, symbolic=True)
            return scorer_arguments(outputs, call)[role == "outputs"]
        case "step":  # the optimizer's own variable
            return Tensor("int64", (), symbolic=symbolic, span=Span.INDEX, site=owner.site)
        case "weight":
            return weight_of(owner)
        case "gradient":  # it may be an IndexedSlices
            return TENSORS
        case "rate":
            return Tensor(targets.floatx(world), (), symbolic=symbolic)
        case "indices":
            return Tensor(dtypes.token(owner, "i"), (shapes.UNSURE,), symbolic=symbolic)
    return world.unseen_inputs
