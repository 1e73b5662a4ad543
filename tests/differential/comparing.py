"""Say how the outcomes of a changed program differ from the original's.

A list equals its stacked tensor, and an array its tensor. A Python number has no dtype to keep,
and nor has `tf.stack([])`.
"""

import numpy as np
import tensorflow as tf

from differential.running import Raised

# A graph may order a sum differently, or multiply by a reciprocal.
_ROUNDINGS = 4


def difference(expected, actual):
    """Empty if there is none."""
    for position, (old, new) in enumerate(zip(expected, actual, strict=False)):
        where = f"entry {position}"
        if isinstance(old, Raised):
            return "" if isinstance(new, Raised) else f"lost error in {where}: {old.message}"
        if isinstance(new, Raised):
            return f"new error in {where}: {new.message}"
        if found := _differ(old, new, where):
            return found
    return ""


def _plain(value):
    return value.numpy() if tf.is_tensor(value) else value


def _has_dtype(value):
    return isinstance(value, np.ndarray | np.generic)


def _is_sequence(value):
    return isinstance(value, list | tuple) or (_has_dtype(value) and value.ndim > 0)


def _differ(old, new, where):
    old, new = _plain(old), _plain(new)
    if _has_dtype(old) and _has_dtype(new):
        is_stack_of_nothing = old.shape == (0,) and old.dtype == np.float32
        if old.dtype != new.dtype and not is_stack_of_nothing:
            return f"dtype at {where}: {old.dtype} became {new.dtype}"
        if old.shape != new.shape:
            return f"shape at {where}: {old.shape} became {new.shape}"
    if _is_sequence(old) != _is_sequence(new) or (_is_sequence(old) and len(old) != len(new)):
        return f"shape at {where}: {_brief(old)} became {_brief(new)}"
    if _is_sequence(old):
        pairs = enumerate(zip(old, new, strict=True))
        return next(filter(None, (_differ(*pair, f"{where}[{i}]") for i, pair in pairs)), "")
    if _has_dtype(old) and not _has_dtype(new):
        return f"dtype at {where}: {old.dtype} became a Python {type(new).__name__}"
    return "" if _equal(old, new) else f"value at {where}: {old!r} became {new!r}"


def _brief(value):
    return f"{len(value)} items" if _is_sequence(value) else repr(value)


def _equal(old, new):
    precision = new.dtype if isinstance(new, np.floating) else None
    old, new = (value.item() if _has_dtype(value) else value for value in (old, new))
    if isinstance(old, bool) != isinstance(new, bool):
        return False
    if old == new or (old != old and new != new):
        return True
    if precision is None or not isinstance(old, float) or not np.isfinite([old, new]).all():
        return False
    return abs(old - new) <= _ROUNDINGS * float(np.finfo(precision).eps) * max(abs(old), 1.0)
