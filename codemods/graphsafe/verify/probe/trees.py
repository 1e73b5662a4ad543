"""Nested arguments and results. Unlike tf.nest, this takes any keys and keeps their order."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

_TENSORS = (tf.Tensor, tf.RaggedTensor, tf.SparseTensor, tf.IndexedSlices, tf.data.Dataset)


def is_tensor(value: Any) -> bool:
    """Whether a value passes in and out of a graph as data."""
    return isinstance(value, _TENSORS)


def is_spec(value: Any) -> bool:
    return isinstance(value, tf.TypeSpec)


def children(value: Any) -> list[Any] | None:
    if isinstance(value, dict):
        return list(value.values())
    if dataclasses.is_dataclass(value) and not callable(value) and hasattr(value, "__dict__"):
        return list(vars(value).values())
    return list(value) if isinstance(value, (list, tuple)) else None


def leaves(value: Any) -> list[Any]:
    items = children(value)
    return [value] if items is None else [leaf for item in items for leaf in leaves(item)]


def tensors_in(value: Any) -> list[Any]:
    return list(filter(is_tensor, leaves(value)))


def specs_in(template: Any) -> list[Any]:
    return list(filter(is_spec, leaves(template)))


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """A container in which nothing changes is returned itself, since it may be shared state."""
    items = children(value)
    if items is None:
        return change(value)
    changed = [mapped(change, item) for item in items]
    if list(map(id, changed)) == list(map(id, items)):
        return value
    if isinstance(value, dict):
        return dict(zip(value, changed))
    if isinstance(value, tuple):
        return value._make(changed) if hasattr(value, "_make") else tuple(changed)
    if isinstance(value, list):
        return changed
    record = copy.copy(value)
    vars(record).update(dict(zip(vars(value), changed)))
    return record


def filled(template: Any, tensors: Any) -> Any:
    """Put tensors in the places of a template's specs."""
    supply = iter(tensors)
    return mapped(lambda leaf: next(supply) if is_spec(leaf) else leaf, template)


def spec_of(value: Any) -> Any:
    return tf.type_spec_from_value(value) if is_tensor(value) else value


def fingerprint(value: Any, shapes: bool = True) -> Any:
    """What decides whether a call can use an earlier trace."""
    items = children(value)
    if items is not None:
        keys = tuple(map(repr, value)) if isinstance(value, dict) else None
        return type(value), keys, tuple(fingerprint(item, shapes) for item in items)
    value = spec_of(value)
    if isinstance(value, tf.TensorSpec):
        return value.dtype, repr(value.shape) if shapes else value.shape.rank
    if is_spec(value) or isinstance(value, (int, float, str, bytes)):
        return type(value), repr(value)
    return id(value)


class Misfit(Exception):
    """A value does not have the form that a template asks for."""


def require_fit(spec: Any, value: Any) -> Any:
    if not is_tensor(value) or not spec.is_compatible_with(spec_of(value)):
        raise Misfit
    return value
