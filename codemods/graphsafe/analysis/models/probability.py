"""The distributions of TensorFlow Probability."""

from __future__ import annotations

from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.values import (
    FROM_GRAPH,
    UNKNOWN,
    DTypeValue,
    Instance,
    Role,
    Scalar,
    Tensor,
    Value,
    has_role,
    holds_symbolic,
    opaque,
)
from graphsafe.knowledge import registry
from graphsafe.knowledge.probability import DISTRIBUTION


def is_distribution(value: Value | None) -> bool:
    return isinstance(value, Instance) and value.external == DISTRIBUTION


def outcome_of(distribution: Instance) -> Tensor:
    outcome = distribution.state["outcome"]
    assert isinstance(outcome, Tensor)
    return outcome


def function(name: str, call: Call) -> Value:
    family, first = registry.find(name).family, next(iter(call.values()), None)
    if family in ("continuous", "discrete") and not call.partly_known:
        statistic = outcome = _like_parameters(call)
        if family == "discrete":
            dtype = to_dtype(call.kwargs["dtype"]) if "dtype" in call.kwargs else "int32"
            outcome = replace(statistic, dtype=dtype or dtypes.token(call.node))
        state: dict[str, Value] = {"statistic": statistic, "outcome": outcome}
        return Instance(None, DISTRIBUTION, call.frame, call.node, state=state)
    if isinstance(first, Instance) and is_distribution(first):
        if family == "wrapper":
            return Instance(None, DISTRIBUTION, call.frame, call.node, state=first.state)
        if family == "statistic":
            return method(first, name.rpartition(".")[2], call)
    return opaque(*call.values())


def _like_parameters(call: Call) -> Tensor:
    """Python numbers take the dtype of the tensors and arrays beside them."""
    given = [*call.args, *(value for key, value in call.kwargs.items() if key != "dtype")]
    given = [
        value for value in given if not (isinstance(value, Scalar) or has_role(value, Role.NUMBER))
    ]
    floats = (v.dtype for v in given if isinstance(v, Tensor) and dtypes.kind(v.dtype) == "f")
    dtype = next(floats, dtypes.token(call.node, "f") if given else "float32")
    return Tensor(dtype, shapes.ANY, symbolic=any(map(holds_symbolic, given)))


def method(distribution: Instance, name: str, call: Call) -> Value:
    family = registry.find(f"{DISTRIBUTION}.{name}").family
    like = distribution.state["outcome" if family == "outcome" else "statistic"]
    assert isinstance(like, Tensor)
    symbolic = like.symbolic or call.frame.mode.traced or any(map(holds_symbolic, call.values()))
    result = replace(like, symbolic=symbolic)
    return result if family else opaque(result)


def attribute(distribution: Instance, name: str, frame: Frame) -> Value:
    if name == "dtype":
        return DTypeValue(outcome_of(distribution).dtype)
    return FROM_GRAPH if frame.mode.traced else UNKNOWN
