"""Methods that Keras traces, though no call in sight leads to them."""

from __future__ import annotations

from graphsafe.analysis.domain.conversion import as_argument
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    Instance,
    Tensor,
    Value,
)
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras.graphs import schedule_step, trace
from graphsafe.analysis.models.keras.kinds import kind_of, own_method
from graphsafe.analysis.models.keras.layers import forward
from graphsafe.analysis.models.keras.training import (
    scorer_arguments,
)
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.python.evidence import assumed_arguments


def trace_unseen(instance: Instance, name: str, call: Call) -> None:
    """Follow a traced method that nothing in sight calls."""
    method = own_method(instance, name)
    signature = open_parameters(method) if method else None
    if not method or not signature:
        return
    function, parameters, _ = signature
    call.kwargs = {
        key: as_argument(value) for key, value in assumed_arguments(function, skip=1).items()
    }
    kind = kind_of(instance)
    data: list[Value]
    batches = call.frame.world.unseen_inputs
    if kind in ("loss", "metric") and name != "result":
        unseen = Tensor(targets.floatx(call.frame.world), batches.shape, symbolic=True)
        data = scorer_arguments(unseen, call.frame) if kind == "loss" else [batches, batches]
    elif kind == "schedule":
        data = [schedule_step(instance)]
    else:
        data = [batches]
    for parameter, value in zip(parameters, data, strict=False):
        call.kwargs[parameter.arg] = value
    if "training" in call.kwargs:
        call.kwargs["training"] = ANY_SCALAR
    if name == "call" and kind != "loss":
        forward(instance, call)
    else:
        trace(instance, name, method, call)
