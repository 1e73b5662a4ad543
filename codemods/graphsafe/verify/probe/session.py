"""What the whole process shares: the plan, the log, and which side of the change is running."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

PROBE = os.path.dirname(os.path.abspath(__file__))
SCRATCH = os.path.dirname(PROBE)

# LIVE is the program's own run. The others are replays of the original and of the change.
LIVE, ORIGINAL, REWRITTEN = "live", "original", "rewritten"


class Run:
    """One stretch of one side, and what was noticed in it."""

    def __init__(self, side: str) -> None:
        self.side = side
        self.drew = False  # a stateful TensorFlow op was given a seed
        self.entered: dict[int, list[Any]] = {}  # how each hooked function was called
        self.clones: dict[int, Any] = {}  # tf.functions, whose own traces must stay clean


class _Thread(threading.local):
    def __init__(self) -> None:
        self.run: Run | None = None
        self.context: Any = None  # what would be tracing the code that runs now
        self.outermost: Any = None  # the live call that others are beneath
        self.is_tracing = False  # an original, for the program itself
        self.depth = 0  # how many originals are running


thread = _Thread()
replay_lock = threading.Lock()
replaying: list[Run] = []
_LIVE_RUN = Run(LIVE)


def current() -> Run:
    """TensorFlow's own threads run a py_function on behalf of the replay that waits for it."""
    if thread.run:
        return thread.run
    if replaying and type(threading.current_thread()).__name__ == "_DummyThread":
        return replaying[-1]
    return _LIVE_RUN


def in_replay() -> bool:
    return bool(replaying) and current().side != LIVE


@contextmanager
def setting(**values: Any) -> Iterator[None]:
    """Set some of this thread's fields for a while."""
    saved = {name: getattr(thread, name) for name in values}
    vars(thread).update(values)
    try:
        yield
    finally:
        vars(thread).update(saved)


@cache
def plan() -> dict[str, Any]:
    with open(os.path.join(SCRATCH, "plan.json"), encoding="utf-8") as file:
        found = dict(json.load(file))
    for table in ("hooks", "bindings"):
        found[table] = {int(number): entry for number, entry in found.get(table, {}).items()}
    return found


def log(event: str, **fields: Any) -> None:
    """Append at once, so that a crash or a kill loses nothing."""
    line = json.dumps({"event": event, **fields}) + "\n"
    path = os.path.join(SCRATCH, f"events-{os.getpid()}")
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, line.encode())
    finally:
        os.close(descriptor)


@cache
def is_users_file(path: str) -> bool:
    if path.startswith(("<", PROBE)):
        return False
    parts = path.split(os.sep)
    is_library = (
        "site-packages" in parts
        or "dist-packages" in parts
        or path.startswith(os.path.dirname(os.__file__) + os.sep)
    )
    return not is_library or os.path.realpath(path) in plan()["files"]


def is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    if module is None or name == "__main__":  # loaded by path, or run by runpy
        return True
    path = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "<")
    return is_users_file(path)


def describe(error: BaseException) -> str:
    """One line for an error, with the user's line that raised it."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    metadata = getattr(error, "ag_error_metadata", None)
    if metadata:
        message = " ".join(str(metadata.cause_message).split())
        code = [f.code for f in metadata.translated_stack if is_users_file(f.filename)][:1]
    else:
        is_op = lines[0].startswith("Graph execution error")
        causes = [line for line in lines if not line.startswith(("[[", "0 ", "File "))]
        message = f"{type(error).__name__}: {causes[-1] if is_op else ' '.join(lines[:3])}"
        frames = traceback.extract_tb(error.__traceback__)
        code = [frame.line for frame in frames if is_users_file(frame.filename)][-1:]
    message = message if len(message) <= 240 else message[:237] + "..."
    return f"{message} (at `{code[0].strip()}`)" if code and code[0] else message
