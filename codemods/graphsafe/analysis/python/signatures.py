"""A call that the `input_signature` of its tf.function refuses."""

from __future__ import annotations

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import (
    Function,
    Instance,
    Role,
    Scalar,
    Spec,
    Tensor,
    Value,
    Wrapped,
    is_none,
    is_real,
    known,
)
from graphsafe.analysis.python.invocation import parameters_of


def check_call(wrapped: Wrapped, specs: list[Value], call: Call) -> None:
    function = wrapped.function
    if call.partly_known or not isinstance(function, Function) or function.is_wrapped:
        return
    names = tuple(parameter.arg for parameter in parameters_of(function.node))
    given = call.bind(names)
    is_bound = bool(call.args) and isinstance(call.args[0], Instance)
    declared = dict(zip(names[is_bound:], specs, strict=False))
    for name, value in given.items():
        spec = declared.get(name)
        if isinstance(spec, Spec) and (form := _misfit(value, spec)):
            call.frame.report(Hazard.SIGNATURE, call.node, value, spec, form=form, name=name)
        elif spec is None and _leaves_default(value, function.defaults.get(name)):
            call.frame.report(Hazard.SIGNATURE, call.node, value, form=Form.UNSET, name=name)


def _misfit(value: Value, spec: Spec) -> Form | None:
    """Arrays and Python numbers are converted to any dtype, and tensors to none."""
    if not isinstance(value, (Tensor, Scalar)) or is_none(value) or value.origins:
        return None
    tensor = to_tensor(value)
    if getattr(value, "type", "") == "any" or tensor.sometimes_python:
        return None
    is_told = dtypes.is_known(tensor.dtype) and dtypes.is_known(spec.dtype)
    if is_real(value) and tensor.role is Role.TENSOR and is_told and tensor.dtype != spec.dtype:
        return Form.DTYPE
    ours, theirs = tensor.shape, spec.shape
    if shapes.rank(ours) is None or shapes.rank(theirs) is None:
        return None
    differs = any(a >= 0 <= b and a != b for a, b in zip(ours, theirs, strict=False))
    return Form.SHAPE if differs or len(ours) != len(theirs) else None


def _leaves_default(value: Value, default: Value | None) -> bool:
    """A parameter that the signature leaves out is held at its default."""
    if default is None or known(default, ...) is ...:
        return False
    return is_real(value) or known(value, known(default)) != known(default)
