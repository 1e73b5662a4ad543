"""What an optimizer runs for an update, and what its own members give."""

from __future__ import annotations

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.frames import ESCAPED, Call, Frame
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Instance,
    Role,
    Span,
    Tensor,
    Value,
    has_role,
    parts,
)
from graphsafe.analysis.models import targets
from graphsafe.analysis.models.keras import weights
from graphsafe.analysis.models.keras.graphs import trace
from graphsafe.analysis.models.keras.hooks import hook_call, weight_of
from graphsafe.analysis.models.keras.kinds import kind_of, library_class, own_method
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.knowledge import tracers


def initialize(optimizer: Instance, call: Call) -> None:
    schedule = call.arg(0, "learning_rate")
    if isinstance(schedule, Instance) and kind_of(schedule) == "schedule":
        if method := own_method(schedule, "__call__"):
            inner = hook_call(schedule, "__call__", method, call)
            trace(schedule, "__call__", method, inner, "Keras optimizer")


def _rate(optimizer: Instance) -> Value:
    return optimizer.state.get("learning_rate") or optimizer.state.get("first") or UNKNOWN


def trace_update(optimizer: Value, holders: list[Value], owner: Value, call: Call) -> None:
    """One update of the variables that `holders` hold."""
    weights.trace_functions("constraint", holders, owner, call)
    if not isinstance(optimizer, Instance) or kind_of(optimizer) != "optimizer":
        return
    for name in tracers.KERAS_METHODS["optimizer"]:
        if name not in tracers.OPTIMIZER_ENTRIES and (hook := own_method(optimizer, name)):
            trace(owner, name, hook, hook_call(optimizer, name, hook, call))
    rate = _rate(optimizer)
    # Keras 2 calls it just once, unless the optimizer is a legacy one.
    calls_rate = call.frame.world.keras == 3 or ".legacy." in library_class(optimizer)
    if calls_rate and open_parameters(rate) and not kind_of(rate):
        trace(owner, "rate", rate, call.given(), "Keras optimizer")
    for transformer in parts(optimizer.state.get("gradient_transformers", UNKNOWN)):
        trace(owner, "transformer", transformer, call.given(UNKNOWN), "Keras optimizer")


def method(optimizer: Instance, name: str, call: Call) -> Value | None:
    frame = call.frame
    if name in tracers.OPTIMIZER_ENTRIES:
        with frame.running(frame.mode if frame.mode.traced else ESCAPED):
            if name == "minimize" and open_parameters(loss := call.arg(0, "loss") or UNKNOWN):
                trace(optimizer, name, loss, call.given())
            trace_update(optimizer, weights.owners_of(call), optimizer, call)
    elif name in ("get_slot", "add_slot", "add_variable_from_reference"):
        like = call.arg(0)
        if has_role(like, Role.VARIABLE):
            return Tensor(like.dtype, shapes.ANY_STATIC, Role.VARIABLE)
        return weight_of(optimizer)
    elif name in ("_get_hyper", "_decayed_lr") and frame.mode.traced:
        given = call.arg(1, "dtype") if name == "_get_hyper" else call.arg(0, "var_dtype")
        return Tensor(to_dtype(given) or dtypes.token(call.node), (), symbolic=True)
    return None


def attribute(optimizer: Instance, name: str, frame: Frame) -> Value | None:
    if name == "iterations":
        return Tensor("int64", (), Role.VARIABLE, span=Span.INDEX)
    if name in ("lr", "learning_rate"):
        rate = _rate(optimizer)
        if not (isinstance(rate, Instance) or open_parameters(rate)):
            is_plain = not isinstance(rate, Tensor) or rate.dtype == "float32"
            dtype = targets.floatx(frame.world) if is_plain else dtypes.token(optimizer, "f")
            return Tensor(dtype, (), Role.VARIABLE)
    return None
