"""Run code so that the program cannot tell that it ran."""

from __future__ import annotations

import builtins
import io
import logging
import os
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from .. import session
from .snapshot import Snapshot
from .state import State

Result = TypeVar("Result")
# What Keras keeps per thread, and a replay needs: a module, its thread-local, and the fields.
_KERAS_SCOPES = (
    (
        "keras.src.backend.common.global_state",
        "GLOBAL_STATE_TRACKER",
        ("autocast_scope", "dtype_policy", "global_seed_generator"),
    ),
    ("keras.src.mixed_precision.autocast_variable", "_autocast_dtype", ("dtype",)),
    ("tf_keras.src.mixed_precision.autocast_variable", "_autocast_dtype", ("dtype",)),
)
Scopes = list[tuple[Any, str, Any]]


class Generators:
    """The states of Python's and NumPy's random generators."""

    def __init__(self, state: State) -> None:
        self._generators = [random, np.random, *state.generators]
        self._states = self._read()

    def _read(self) -> list[Any]:
        return [
            g.bit_generator.state
            if isinstance(g, np.random.Generator)
            else (getattr(g, "getstate", None) or g.get_state)()
            for g in self._generators
        ]

    def have_moved(self) -> bool:
        return pickle.dumps(self._read()) != pickle.dumps(self._states)

    def restore(self) -> None:
        for generator, state in zip(self._generators, self._states):
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            else:
                (getattr(generator, "setstate", None) or generator.set_state)(state)


class _Muted:
    """A stream that drops what a replay writes."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if session.in_replay() else int(self._stream.write(text) or 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    saved = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, saved)


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop what is printed, logged or written to a file by name."""
    real_open, handle = io.open, logging.Logger.handle

    def open_nothing(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if set(mode) & set("wax") and session.in_replay() and not isinstance(file, int):
            if not os.fsdecode(file).startswith(session.SCRATCH):
                file, mode = os.devnull, mode.replace("x", "w")
        return real_open(file, mode, *args, **kwargs)

    def handle_nothing(logger: Any, record: Any) -> None:
        if not session.in_replay():
            handle(logger, record)

    with ExitStack() as stack:
        stack.enter_context(_replaced(builtins, "open", open_nothing))
        stack.enter_context(_replaced(io, "open", open_nothing))
        stack.enter_context(_replaced(logging.Logger, "handle", handle_nothing))
        for name in ("stdout", "stderr"):
            stack.enter_context(_replaced(sys, name, _Muted(getattr(sys, name))))
        yield


@contextmanager
def undone(state: State) -> Iterator[None]:
    snapshot, generators = Snapshot(state), Generators(state)
    session.replaying.append(session.Run(session.ORIGINAL))
    for array in state.large_arrays:  # too large to save, so a write must fail
        array.flags.writeable = False
    try:
        with _quiet():
            yield
    finally:
        session.replaying.pop()
        for array in sorted(state.large_arrays, key=lambda array: array.base is not None):
            array.flags.writeable = True
        snapshot.restore()
        generators.restore()


@contextmanager
def running(run: session.Run) -> Iterator[None]:
    session.replaying.append(run)
    try:
        with session.setting(run=run):
            yield
    finally:
        session.replaying.pop()


def keras_scopes() -> Scopes:
    found: Scopes = []
    for module, name, fields in _KERAS_SCOPES:
        local = getattr(sys.modules.get(module), name, None)
        found += [(local, each, getattr(local, each)) for each in fields if hasattr(local, each)]
    return found


def apart(state: State, work: Callable[[], Result], scopes: Scopes) -> Result:
    """Work in a thread of its own, which no tape, trace or Keras call of the program's covers."""
    results: list[Any] = []
    errors: list[BaseException] = []

    def guarded() -> None:
        try:
            for local, name, value in scopes:
                setattr(local, name, value)
            run = session.Run(session.ORIGINAL)
            with session.setting(run=run), undone(state), tf.summary.record_if(False):
                results.append(work())
        except BaseException as error:
            errors.append(error)

    with ExitStack() as stack:
        if not session.in_replay():
            stack.enter_context(session.replay_lock)
        for module in list(sys.modules.values()):
            # Another thread would wait for ever for a module that this one is importing.
            spec = vars(module).get("__spec__") if type(module) is type(sys) else None
            if getattr(spec, "_initializing", False):
                stack.enter_context(_replaced(spec, "_initializing", False))
        worker = threading.Thread(target=guarded, daemon=True)
        worker.start()
        worker.join()
    if errors:
        raise errors[0]
    result: Result = results[0]
    return result
