"""The hooks that `fit` runs eagerly, between the calls of its graph."""

from __future__ import annotations

from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.values import INT, UNKNOWN, Function, Instance, Partial, Value
from graphsafe.analysis.models.keras.kinds import leaves, own_method

_HOOKS = tuple(
    f"on_{period}_{edge}"
    for period in ("epoch", "batch", "train_batch")
    for edge in ("begin", "end")
)


def run_callbacks(model: Instance, call: Call) -> None:
    for callback in leaves(call.kwargs.get("callbacks", UNKNOWN)):
        if isinstance(callback, Instance):
            callback.attributes.setdefault("model", model)
            for name in _HOOKS:
                hook: Value | None = own_method(callback, name) or callback.state.get(name)
                if isinstance(hook, (Function, Partial)):
                    call.frame.world.call(hook, call.given(INT, UNKNOWN))
