"""Give the variables that only the rewritten side has the state of the original's."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from .. import slots
from ..comparing.compare import differ, plain
from ..recording.state import State, as_variable


def starts_alike(old: Any, new: Any, drew: bool) -> bool:
    """Whether `new` is a variable that stands for `old`, such as a counter."""
    is_value = isinstance(old, (int, float, list, np.ndarray, np.generic, tf.Tensor))
    if as_variable(new) is None or (not is_value and as_variable(old) is None):
        return False
    return drew or not differ(plain(old), plain(new), widths=False)


def carry_over(state: State) -> dict[int, Any]:
    """Copy the values, and return the counterpart of each of the original's variables, by id."""
    pairs = {}
    for override in state.overrides:
        old, new = slots.read(override.holder, override.key), as_variable(override.value)
        if new is not None and override.follows_original and as_variable(old) is None:
            if new.shape.is_compatible_with(np.shape(plain(old))):
                new.assign(np.asarray(plain(old), new.dtype.as_numpy_dtype))
        elif override.is_current() and hasattr(override.value, "__dict__"):
            olds, news = (State({"": side}, code=False).variables for side in (old, override.value))
            if [(v.shape, v.dtype) for _, v in olds] == [(v.shape, v.dtype) for _, v in news]:
                for (_, variable), (_, counterpart) in zip(olds, news):
                    pairs[id(variable)] = counterpart
                    if new is None or override.follows_original:
                        counterpart.assign(variable)
    return pairs
