"""Record what the values at a watched place are, whether they change, and where the time goes."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import json
import sys
import threading
import time
import types
from collections import defaultdict
from typing import Any

from .. import session

DOOR = "_graphsafe_"
MAX_FORMS, MAX_ITEMS, MAX_OWNERS, MAX_BYTES = 500, 32, 8, 1 << 16
CHECKED_PREDICTIONS = 2
_PYTHON = (bool, int, float, str, bytes, type(None))
_SETTINGS = ("trainable", "rate", "momentum", "stddev", "activation")
_MISSING: Any = object()


class _Record:
    """Of one expression at one place."""

    def __init__(self) -> None:
        self.descriptions: set[str] = set()
        self.forms: set[Any] = set()  # each would have a trace of its own
        self.last: dict[int, tuple[Any, Any, dict[Any, Any]]] = {}  # by what holds the value
        self.has_changed = False

    def note(self, owner: Any, value: Any) -> None:
        description = json.dumps(describe(value))
        if len(self.forms) < MAX_FORMS:
            self.descriptions.add(description)
            is_object = '"model"' in description
            self.forms.add(
                value if type(value) in _PYTHON else id(value) if is_object else description
            )
        now, before = _contents(value), self.last.pop(id(owner), (None, None, {}))[2]
        self.has_changed |= any(before.get(key, item) != item for key, item in now.items())
        self.last[id(owner)] = owner, value, now  # both kept alive, so that no id is used again
        if len(self.last) > MAX_OWNERS:
            del self.last[next(iter(self.last))]


class _Place:
    def __init__(self) -> None:
        self.calls, self.seconds, self.differs = 0, 0.0, False
        self.records: dict[str, _Record] = defaultdict(_Record)


class _Clock:
    """It runs for as long as the watched code holds it."""

    def __init__(self, place: _Place) -> None:
        self._place, self._start, self._spent = place, time.monotonic(), _spent[0]

    def __del__(self) -> None:
        self._place.seconds += time.monotonic() - self._start - (_spent[0] - self._spent)


_places: dict[int, _Place] = defaultdict(_Place)
_spent = [0.0]  # on watching, which is no part of the program's time
_lock = threading.RLock()


def install() -> None:
    for function in (look, predictor):
        vars(function)["autograph_info__"] = None  # AutoGraph leaves it alone
    setattr(builtins, DOOR, types.SimpleNamespace(look=look, predictor=predictor))
    atexit.register(_log)


def _is_tracing() -> bool:
    executing_eagerly = getattr(sys.modules.get("tensorflow"), "executing_eagerly", None)
    return executing_eagerly is not None and not executing_eagerly()


def look(number: int, own: dict[str, Any], outer: dict[str, Any]) -> _Clock | None:
    watch = session.plan()["watches"][number]
    if _is_tracing() != watch["in_graphs"]:
        return None
    place, start = _places[number], time.monotonic()
    with _lock, contextlib.suppress(Exception):  # the program must go on
        place.calls += 1
        for text in (*watch["inputs"], *watch["reads"]):
            root, *attributes = text.split(".")
            owner, value = None, own.get(root, outer.get(root, _MISSING))
            for attribute in attributes:
                owner, value = value, _stored(value, attribute)
            if value is not _MISSING:
                place.records[text].note(value if text in watch["inputs"] else owner, value)
    _spent[0] += time.monotonic() - start
    return _Clock(place)


def _stored(owner: Any, name: str) -> Any:
    """An attribute, unless code would have to run for it."""
    for holder in (owner, *type(owner).__mro__):
        if name in getattr(holder, "__dict__", ()):
            value = vars(holder)[name]
            return _MISSING if holder is not owner and hasattr(value, "__get__") else value
    return _MISSING


def predictor(number: int, model: Any) -> Any:
    def predict(*args: Any, **kwargs: Any) -> Any:
        place, batch = _places[number], args[0] if args else kwargs.get("x")
        clock = _Clock(place)
        result = model.predict(*args, **kwargs)
        del clock
        start = time.monotonic()
        with _lock:
            place.calls += 1
            place.records["model"].note(model, model)
            place.records["batch"].note(batch, batch)
            if place.calls <= CHECKED_PREDICTIONS and _is_model(model):
                place.differs |= _predicts_otherwise(model, batch, result)
        _spent[0] += time.monotonic() - start
        return result

    return predict


def _predicts_otherwise(model: Any, batch: Any, expected: Any) -> bool:
    import numpy as np
    import tensorflow as tf

    try:
        if not all(0 < len(part) <= session.plan()["rows"] for part in tf.nest.flatten(batch)):
            return False  # it stays for its size
        actual = model.predict_on_batch(batch)
        tf.nest.assert_same_structure(expected, actual)
        return not all(
            (a.dtype, a.shape) == (b.dtype, b.shape) and np.allclose(a, b, 1e-4, 1e-6, True)
            for a, b in zip(tf.nest.flatten(expected), tf.nest.flatten(actual))
        )
    except Exception:
        return True


def _is_model(value: Any) -> bool:
    return any(
        "keras" in str(kind.__module__) and kind.__name__ == "Layer" for kind in type(value).__mro__
    )


def describe(value: Any, depth: int = 3) -> dict[str, Any]:
    if type(value) in _PYTHON:
        return {"kind": "python", "type": "none" if value is None else type(value).__name__}
    np, tf = sys.modules.get("numpy"), sys.modules.get("tensorflow")
    if np and isinstance(value, (np.ndarray, np.generic)):
        return {"kind": "array", "dtype": value.dtype.name, "shape": list(value.shape)}
    if tf and isinstance(value, (tf.Tensor, tf.Variable)) and value.shape.rank is not None:
        kind = "tensor" if isinstance(value, tf.Tensor) else "variable"
        return {"kind": kind, "dtype": value.dtype.name, "shape": value.shape.as_list()}
    if _is_model(value):
        # Only Keras's own layers are known to run in a graph.
        parts = [type(layer) for layer in value._flatten_layers()]
        is_plain = all(p.__module__.startswith(("keras.", "tf_keras.")) for p in parts)
        is_plain = is_plain and all(part.__name__ != "Lambda" for part in parts)
        predicts = str(getattr(getattr(value, "predict", None), "__module__", ""))
        return {"kind": "model", "is_plain": is_plain, "predicts": "keras." in predicts}
    if depth and isinstance(value, dict) and value:
        keys = list(value)[:MAX_ITEMS]
        items = [describe(value[key], depth - 1) for key in keys]
        if len(value) <= MAX_ITEMS and all(type(key) is str for key in keys):
            return {"kind": "dict", "names": keys, "items": items}
        return {"kind": "dict", "keys": [describe(key, 0) for key in keys], "items": items}
    if depth and type(value) in (list, tuple, set, frozenset) and value:
        items = [describe(item, depth - 1) for item, _ in zip(value, range(MAX_ITEMS))]
        kind = type(value).__name__.replace("frozen", "")
        return {
            "kind": kind,
            "items": items,
            "is_whole": len(items) == len(value) and kind != "set",
        }
    return {"kind": "other"}


def _contents(value: Any) -> dict[Any, Any]:
    """What a graph would keep of it. A key that is new, as a layer's is once built, is no change."""
    if _is_model(value):
        layers = value._flatten_layers()
        settings = {(id(x), n): _mark(getattr(x, n, None)) for x in layers for n in _SETTINGS}
        return {"": id(value), **settings}
    if isinstance(value, dict):
        return {
            "": (
                len(value),
                [(_mark(k), _mark(v)) for (k, v), _ in zip(value.items(), range(1000))],
            )
        }
    if isinstance(value, (list, tuple, set)):
        return {"": (len(value), [_mark(item) for item, _ in zip(value, range(1000))])}
    return {"": _mark(value)}


def _mark(value: Any) -> Any:
    if type(value) in _PYTHON:
        return repr(value)
    if type(value).__module__ == "numpy" and hasattr(value, "flat"):
        return value.shape, hash(value.flat[:: max(value.nbytes // MAX_BYTES, 1)].tobytes())
    return id(value)


def _log() -> None:
    for number, place in list(_places.items()):
        records = {
            text: {
                "values": [json.loads(each) for each in sorted(record.descriptions)],
                "forms": len(record.forms),
                "has_changed": record.has_changed,
            }
            for text, record in place.records.items()
        }
        session.log("watched", watch=number, **{**vars(place), "records": records})
    session.log("spent", seconds=_spent[0])
