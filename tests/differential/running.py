"""Execute a generated program, eagerly or as written."""

import contextlib
import re
import warnings
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from execution import _imported


@dataclass(frozen=True)
class Raised:
    message: str


class _EagerDataset:
    """What a pipeline means eagerly. Like a real one, it runs its function again on each pass."""

    def __init__(self, source, outputs, ignores_errors=False):
        self.source, self.outputs, self.ignores_errors = source, outputs, ignores_errors

    def ignore_errors(self):
        return _EagerDataset(self.source, self.outputs, ignores_errors=True)

    def __iter__(self):
        for element in self.source:
            with contextlib.suppress(*[Exception] * self.ignores_errors):
                yield from self.outputs(element)


def _map(dataset, function):
    return _EagerDataset(dataset, lambda element: [function(*element)])


def _filter(dataset, predicate):
    return _EagerDataset(dataset, lambda element: [element] if predicate(*element) else [])


@contextlib.contextmanager
def _mode(eager):
    """A program may set the eager switch itself, so it is reset in either mode."""
    saved = tf.data.Dataset.map, tf.data.Dataset.filter
    if eager:
        tf.data.Dataset.map, tf.data.Dataset.filter = _map, _filter
    tf.config.run_functions_eagerly(eager)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)
        tf.data.Dataset.map, tf.data.Dataset.filter = saved


@contextlib.contextmanager
def _numpy_2_promotion():
    """Safe changes follow NumPy 2's promotion, which NumPy 1 has behind a switch."""
    if not np.__version__.startswith("1."):
        yield
        return
    saved = np._get_promotion_state()
    np._set_promotion_state("weak")
    try:
        yield
    finally:
        np._set_promotion_state(saved)


def _summary(error):
    """AutoGraph puts a traceback before the message, and Keras a layer's arguments after it."""
    message = re.split(r"(?:Call a|A)rguments received", str(error))[0]
    last_line = message.strip().rpartition("\n")[2].strip()
    return f"{type(error).__name__}: {last_line[:200]}"


def outcomes(text, entries, eager):
    """What each entry returns, up to the first error, after which state may differ."""
    results = []
    with (
        _imported({"program.py": text}) as load,
        _mode(eager),
        _numpy_2_promotion(),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            program = load()
            for entry in entries:
                results.append(getattr(program, entry)())
        except Exception as error:
            results.append(Raised(_summary(error)))
    return results
