"""Save the state that a call can reach, and put it back."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record

from .. import slots
from ..slots import MISSING
from .state import State


def contents(container: Any) -> Any:
    """A shallow copy, made past whatever a subclass does to track its items."""
    if isinstance(container, np.ndarray):
        return container.copy()
    if isinstance(container, dict):
        return dict(container.items())
    if isinstance(container, list):
        return list.copy(container)
    return set(container) if isinstance(container, set) else list(container)


def is_unchanged(container: Any, saved: Any) -> bool:
    if isinstance(container, np.ndarray):
        return bool(container.tobytes() == saved.tobytes())
    now = contents(container)
    if isinstance(now, set) or len(now) != len(saved):
        return len(now) == len(saved) and bool(now == saved)
    if isinstance(now, dict):
        return all(now.get(key, MISSING) is item for key, item in saved.items())
    return list(map(id, now)) == list(map(id, saved))


def _refill(container: Any, saved: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = saved
        return
    bases = (collections.OrderedDict, dict, list, set, collections.deque)
    base: Any = next(base for base in bases if isinstance(container, base))
    base.clear(container)
    (base.update if isinstance(container, (dict, set)) else base.extend)(container, saved)


class Snapshot:
    """The state at one moment. Random generators are not part of it."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.obstacle = "" if state.is_whole else "it reaches more state than can be saved"
        self._iterators = []
        with tf.init_scope():
            self.values = [_read(variable) for _, variable in state.variables]
            for name, stream in state.streams:
                try:
                    handle = stream._iterator_resource
                    position = tf.raw_ops.SerializeIterator(
                        resource_handle=handle, external_state_policy=1
                    )
                    self._iterators.append((handle, position))
                except (AttributeError, tf.errors.OpError):
                    self.obstacle = f"it uses `{name}`, an iterator or file that cannot be rewound"
        self.contents = [contents(container) for _, container, _ in state.containers]
        self.held = [slots.read(holder, key) for _, holder, key in state.slots]

    def restore(self, seeds: bool = True) -> None:
        state = self.state
        with tf.init_scope():
            for (_, variable), value in zip(state.variables, self.values):
                if value is not None and (seeds or id(variable) not in state.seeds):
                    variable.assign(value, read_value=False)
            for handle, position in self._iterators:
                tf.raw_ops.DeserializeIterator(resource_handle=handle, serialized=position)
        for (_, container, _), saved in zip(state.containers, self.contents):
            if not is_unchanged(container, saved):
                _refill(container, saved)
        for (_, holder, key), held in zip(state.slots, self.held):
            slots.write(holder, key, held)


def _read(variable: Any) -> Any:
    """Its value, unseen by any tape; None for one that belongs to a finished trace."""
    try:
        with record.stop_recording():
            return variable.read_value()
    except (TypeError, ValueError, tf.errors.OpError):
        return None
