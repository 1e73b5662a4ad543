"""What one run of a function did, and how two runs differ."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from .. import slots
from ..recording.snapshot import Snapshot, is_unchanged
from ..recording.state import as_variable, is_symbolic
from ..slots import MISSING
from .compare import RELATIVE_ERROR, differ, leaves, plain

DATASET_ELEMENTS = 16
_DATA = (int, float, complex, bytes, np.ndarray, np.generic, type(None))


class Opaque:
    """A value that has no data to compare, such as a function or a tensor of a finished trace."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Opaque) and other.value is self.value

    def __repr__(self) -> str:
        return "nothing" if self.value is MISSING else f"a {type(self.value).__name__}"


def observed(value: Any) -> Any:
    """A plain copy of a value. Of a dataset, which may be endless, it has the first elements."""
    if isinstance(value, tf.data.Dataset):
        value = list(itertools.islice(value, DATASET_ELEMENTS))
    elif isinstance(value, (set, frozenset)):
        value = sorted(value, key=repr)
    elif dataclasses.is_dataclass(value) and not callable(value):
        value = getattr(value, "__dict__", value)
    if isinstance(value, Mapping):
        return {key: observed(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, collections.deque)):
        return [observed(item) for item in value]
    if isinstance(value, tf.TensorArray):
        value = value.stack()
    if is_symbolic(value):
        return Opaque(value)
    if hasattr(type(value), "SerializeToString"):
        return value.SerializeToString(deterministic=True)
    value = value.name if isinstance(value, tf.DType) else value
    found = plain(value.copy() if isinstance(value, np.ndarray) else value)
    return found if isinstance(found, (*_DATA, list, dict)) else Opaque(value)


@dataclass
class Outcome:
    result: Any = None
    error: Exception | None = None
    seconds: float = 0.0
    is_tuple: bool = False
    updates: dict[str, Any] = field(default_factory=dict)  # by how much each variable changed
    effects: dict[str, Any] = field(default_factory=dict)  # the Python state that changed
    gradients: dict[str, Any] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)  # how far rounding moves each update

    def opaque(self) -> Opaque | None:
        return next((leaf for leaf in leaves(self.result) if isinstance(leaf, Opaque)), None)

    def is_empty(self) -> bool:
        return self.result is None and not (self.updates or self.effects)


def updates_since(before: Snapshot, counterparts: dict[int, Any], skip: set[int]) -> dict[str, Any]:
    updates = {}
    for (name, variable), value in zip(before.state.variables, before.values):
        if value is None or id(variable) in skip:
            continue
        old = np.asarray(value)
        new = np.asarray(counterparts.get(id(variable), variable).numpy())
        if old.shape != new.shape or old.dtype.kind not in "fi":
            if not np.array_equal(old, new):
                updates[name] = new
        elif not np.array_equal(old, new, equal_nan=True):
            updates[name] = new - old
    return updates


def effects_since(before: Snapshot, skip: set[int]) -> dict[str, tuple[Any, Any]]:
    """The places of the user's Python state that changed, each as its holder and its key."""
    state, places = before.state, {}
    for (name, holder, key), held in zip(state.slots, before.held):
        if slots.read(holder, key) is not held:
            places[name] = holder, key
    for (name, container, is_owned), saved in zip(state.containers, before.contents):
        if not is_owned or id(container) in skip or is_unchanged(container, saved):
            continue
        if _has_only_defaults_added(container, saved):
            continue
        if not name.endswith("."):
            places[name] = container, MISSING
            continue
        for key in {*container, *saved}:
            # A library keeps its own attributes on a user's subclass, and no code here names them.
            if key in state.names and container.get(key, MISSING) is not saved.get(key, MISSING):
                places[name + key] = container, key
    return places


def _has_only_defaults_added(container: Any, saved: Any) -> bool:
    """Reading a defaultdict writes to it, to no effect on later reads."""
    if not isinstance(container, collections.defaultdict) or not container.default_factory:
        return False
    default = container.default_factory()
    expected = {key: saved.get(key, default) for key in container}
    return not differ(observed(expected), observed(container))


def read_place(holder: Any, key: Any) -> Any:
    value = holder if key is MISSING else slots.read(holder, key)
    variable = as_variable(value)
    return observed(value if variable is None else variable)


def largest(value: Any) -> float:
    """The magnitude of the largest finite float."""
    arrays = (np.asarray(leaf) for leaf in leaves(value) if isinstance(leaf, _DATA))
    sizes = [np.abs(a[np.isfinite(a)]).max(initial=0) for a in arrays if a.dtype.kind == "f"]
    return float(max(sizes, default=0))


def rounding(value: Any) -> float:
    """The relative error that its narrowest float is allowed."""
    names = (getattr(getattr(leaf, "dtype", None), "name", "float32") for leaf in leaves(value))
    return max((RELATIVE_ERROR.get(name, 0.0) for name in names), default=0.0) or 1e-4


def result_difference(expected: Outcome, actual: Outcome, inputs: float, widths: bool) -> str:
    if widths and expected.is_tuple and not isinstance(actual.result, (list, dict)):
        return "result: not a tuple"
    if widths and actual.is_tuple and isinstance(expected.result, np.ndarray):
        return "result: a tuple, expected one tensor"
    # Tiny data must not pass for zero, and large data loses more where it cancels.
    size, error = largest(expected.result), max(rounding(expected.result), rounding(actual.result))
    error = error if widths else max(error, 1e-4)
    slack = error / 10 * min(1.0, max(size, inputs / 10) or 1.0)
    if not isinstance(expected.result, (list, dict)):
        slack = max(slack, error / 200 * size)
    return differ(expected.result, actual.result, slack=slack, widths=widths)


def update_difference(expected: Outcome, actual: Outcome, before: Snapshot) -> str:
    values = {name: value for (name, _), value in zip(before.state.variables, before.values)}
    for name in {**expected.updates, **actual.updates}:
        where = f"the update of `{name}`"
        wanted, got = expected.updates.get(name), actual.updates.get(name)
        known = np.asarray(got if wanted is None else wanted)
        if known.dtype.kind not in "fi" and (wanted is None or got is None):
            return f"{where}: only the {'graph' if wanted is None else 'original'} makes one"
        wanted, got = (np.zeros_like(known) if side is None else side for side in (wanted, got))
        slack = rounding(known) * (largest(wanted) + largest(plain(values[name])) / 400)
        slack += 20 * expected.noise.get(name, 0.0)
        if found := differ(wanted, got, where, slack=slack):
            return found
    return ""


def effect_difference(expected: Outcome, actual: Outcome) -> str:
    for name, value in expected.effects.items():
        if found := differ(value, actual.effects[name], f"`{name}` after the call", widths=False):
            return found
    return ""


def gradient_difference(expected: Outcome, actual: Outcome) -> str:
    overall = max(largest(expected.gradients), 0.1)
    for name, wanted in expected.gradients.items():
        slack = rounding(wanted) * (largest(wanted) + overall / 10)
        where = f"the gradient with respect to `{name}`"
        if found := differ(wanted, actual.gradients[name], where, slack=slack):
            return found
    return ""
