"""Call the original or the rewritten form of a hooked function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api

from .. import session
from ..hooks import Arguments, Hook
from ..trees import leaves, mapped
from .eager import python_value


def _scalar_keys(tensor: Any) -> Any:
    is_key = tensor.shape.rank == 0 and not tensor.dtype.is_floating
    return python_value(tensor) if is_key else tensor


def _scalars(tensor: Any) -> Any:
    return python_value(tensor) if tensor.shape.rank == 0 else tensor


def _arrays(tensor: Any) -> Any:
    is_array = tensor.shape.rank and tensor.dtype != tf.string
    return np.array(tensor) if is_array else python_value(tensor)


# The ways to pass tensors to an original that fails on them, from the most faithful to the least.
_FORMS: tuple[Callable[[Any], Any], ...] = (
    lambda tensor: tensor,
    _scalar_keys,
    _scalars,
    _arrays,
    python_value,
)
CANNOT_TAKE_TENSORS = (TypeError, AttributeError)
forms: dict[int, int] = {}  # the one that last worked, for each hook


def is_tf_function(value: Any) -> bool:
    return isinstance(value, tf.types.experimental.PolymorphicFunction)


def call_original(hook: Hook, arguments: Arguments, undo: Callable[[], None] | None = None) -> Any:
    """Call it eagerly; where it fails on tensors, on the same values as Python data."""
    first = forms.get(hook.number, 0)
    errors: list[Exception] = []
    tried = set()
    for form in sorted(range(len(_FORMS)), key=lambda form: form != first):
        args, kwargs = _in_form(form, arguments)
        kinds = tuple(map(type, leaves((args, kwargs)))) if errors else ()
        if kinds in tried:
            continue
        if errors and undo:
            undo()
        try:
            with session.setting(depth=session.thread.depth + 1):
                result = _call(hook, hook.original, args, kwargs)
        except CANNOT_TAKE_TENSORS as error:
            errors.append(error)
            tried.add(tuple(map(type, leaves((args, kwargs)))))
        else:
            forms[hook.number] = form
            return result
    raise errors[0]


def _in_form(form: int, arguments: Arguments) -> Any:
    if form == 0:
        return arguments
    return mapped(lambda v: _FORMS[form](v) if isinstance(v, tf.Tensor) else v, arguments)


def _call(hook: Hook, function: Any, args: Any, kwargs: Any) -> Any:
    """A tf.function binds `self` in its own way, which its input signature depends on."""
    if hook.entry["is_method"] and is_tf_function(function) and args:
        function, args = function.__get__(args[0], type(args[0])), args[1:]
    return function(*args, **kwargs)


def trace(hook: Hook, side: str, arguments: Arguments, converts: bool) -> Any:
    """Call one side in a graph, through AutoGraph or not."""
    function = hook.rewritten() if side == session.REWRITTEN else hook.original
    if converts and not is_tf_function(function):
        enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
        function = api.convert(recursive=True, conversion_ctx=enabled)(function)
    return _call(hook, function, *arguments)
