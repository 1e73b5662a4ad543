"""The one comparison of results, shared by `verify` and the fixture harness."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

RELATIVE_ERROR = {
    "bfloat16": 3e-2,
    "float16": 1e-2,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float64": 1e-9,
    "complex128": 1e-9,
}


def plain(value: Any) -> Any:
    """Reduce a result to dicts, lists, arrays and scalars. A dataset is read to its end."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range, tf.data.Dataset, tf.TensorShape, tf.RaggedTensor)):
        return [plain(item) for item in value]
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.reorder(value)
        return plain({"indices": value.indices, "values": value.values, "shape": value.dense_shape})
    if isinstance(value, tf.IndexedSlices):
        value = tf.convert_to_tensor(value)
    value = value.numpy() if hasattr(value, "numpy") else value
    if isinstance(value, np.ndarray) and value.dtype.kind in "UO":
        encoded = [item.encode() if isinstance(item, str) else item for item in value.flat]
        value = np.empty(value.shape, object)
        value.flat = encoded
    return value.encode() if isinstance(value, str) else value


def is_float_tensor(value: Any) -> bool:
    return isinstance(value, (tf.Tensor, tf.Variable)) and bool(value.dtype.is_floating)


def leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=repr)]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value.flat_values if isinstance(value, tf.RaggedTensor) else value]


def weighted_total(result: Any) -> Any:
    """The scalar to differentiate. Unequal weights keep order and cancellation in sight."""
    flat = [tf.zeros(0, tf.float64)]
    for leaf in leaves(result):
        if is_float_tensor(leaf):
            flat.append(tf.reshape(tf.cast(leaf, tf.float64), [-1]))
        elif isinstance(leaf, (float, np.ndarray, np.floating)) and _kind(np.asarray(leaf)) == "f":
            flat.append(tf.zeros(np.size(leaf), tf.float64))  # it may be a tensor on the other side
    values = tf.concat(flat, 0)
    return tf.reduce_sum(values * (1.5 + tf.sin(tf.cast(tf.range(tf.size(values)), tf.float64))))


def differ(
    expected: Any,
    actual: Any,
    where: str = "result",
    *,
    slack: float | None = None,
    widths: bool = True,
) -> str:
    """Say where two plain results first differ; empty if they do not.

    A list equals its stacked tensor, and a Python number has no width. Without `widths`, no number
    has one. `slack` replaces the absolute error that floats are allowed.
    """
    if isinstance(expected, dict) != isinstance(actual, dict):
        return f"{where}: only one side is a dict"
    if isinstance(expected, dict):
        if set(expected) != set(actual):
            return (
                f"{where}: keys {sorted(actual, key=repr)}, expected {sorted(expected, key=repr)}"
            )
        pairs = [(expected[key], actual[key], f"{where}[{key!r}]") for key in expected]
    elif isinstance(expected, list) or isinstance(actual, list):
        wanted, got = (
            len(side) if isinstance(side, list) or np.ndim(side) else None
            for side in (expected, actual)
        )
        if wanted != got:
            return f"{where}: length {got}, expected {wanted}"
        pairs = [(expected[i], actual[i], f"{where}[{i}]") for i in range(wanted or 0)]
    else:
        return _differ_as_arrays(expected, actual, where, slack, widths)
    found = (differ(*pair, slack=slack, widths=widths) for pair in pairs)
    return next(filter(None, found), "")


def _kind(array: Any) -> str:
    return "f" if array.dtype.name in RELATIVE_ERROR else str(array.dtype.kind).replace("u", "i")


def differ_in_dtype(expected: Any, actual: Any, where: str, widths: bool = True) -> str:
    wanted, got = np.asarray(expected), np.asarray(actual)
    kinds = _kind(wanted), _kind(got)
    if widths and hasattr(expected, "dtype") and hasattr(actual, "dtype"):
        differs = wanted.dtype != got.dtype
    else:
        differs = "b" in kinds and kinds[0] != kinds[1]
    if kinds[0] in "bif" and differs:
        return f"{where}: dtype {got.dtype}, expected {wanted.dtype}"
    return ""


def _differ_as_arrays(
    expected: Any, actual: Any, where: str, slack: float | None, widths: bool
) -> str:
    wanted, got = np.asarray(expected), np.asarray(actual)
    if wanted.shape != got.shape:
        return f"{where}: shape {got.shape}, expected {wanted.shape}"
    if found := differ_in_dtype(expected, actual, where, widths):
        return found
    if _kind(wanted) == "f" and _kind(got) in "if":
        error = max(RELATIVE_ERROR.get(array.dtype.name, 0) for array in (wanted, got))
        error = error if widths and hasattr(expected, "dtype") else max(error, 1e-4)
        got, wanted = (a.astype("f4") if a.dtype.name == "bfloat16" else a for a in (got, wanted))
        allowed = error / 10 if slack is None else slack
        same = np.isclose(got, wanted, rtol=error, atol=allowed, equal_nan=True)
    elif _kind(wanted) == _kind(got) and _kind(got) in "bi":
        same = wanted == got
    else:
        same = wanted.astype(object) == got.astype(object)
    if np.all(same):
        return ""
    index = tuple(np.argwhere(~np.asarray(same))[0].tolist())
    place = f"{where}{list(index)}" if index else where
    return f"{place}: {_spelled(got[index])}, expected {_spelled(wanted[index])}"


def _spelled(item: Any) -> str:
    return (str(item) if isinstance(item, (np.number, np.bool_)) else repr(item))[:120]
