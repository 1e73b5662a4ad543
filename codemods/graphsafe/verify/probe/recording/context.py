"""Work out how a call that runs eagerly would be traced."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from types import FrameType
from typing import Any

from .. import session

_KERAS = tuple(f"{os.sep}{name}{os.sep}src{os.sep}" for name in ("keras", "tf_keras"))
_STEPS = ("train_step", "test_step", "predict_step")


@dataclass(eq=False)
class Context:
    kind: str  # "data", "function", "keras", "part" of another call, or "direct"
    owner: Any  # what keeps the traces: calls with one owner share them
    autograph: bool
    specs: dict[int, Any] = field(default_factory=dict)  # by the id of the argument
    jit_compile: bool | None = None
    gradients: bool = True
    converts_arrays: bool = False  # NumPy arguments would have become tensors
    takes_result_of: int | None = None  # the hook whose result goes straight to tf.data
    frame: FrameType | None = None  # where the trace would start


def _frames() -> Iterator[FrameType]:
    frame = sys._getframe(1).f_back
    while frame:
        yield frame
        frame = frame.f_back


def _is_keras(frame: FrameType) -> bool:
    return any(mark in frame.f_code.co_filename for mark in _KERAS)


def _is_keras_3() -> bool:
    return hasattr(sys.modules.get("keras"), "ops") and "tf_keras" not in sys.modules


def data_function_frame() -> FrameType | None:
    """The frame in which tf.data is tracing a function, if it is."""
    for frame in _frames():
        code = frame.f_code
        if code.co_name == "__init__" and code.co_filename.endswith("structured_function.py"):
            return frame
    return None


def is_called_by_data() -> bool:
    """Whether none of the user's code stands between tf.data and the call that is running."""
    start = data_function_frame()
    between = (f.f_code.co_filename for f in takewhile(lambda f: f is not start, _frames()))
    return not any(session.is_users_file(path) for path in between)


def is_in_py_function() -> bool:
    codes = (frame.f_code for frame in _frames())
    return any(c.co_filename.endswith("script_ops.py") or c.co_name == "as_the_op" for c in codes)


def find(entry: dict[str, Any]) -> Context:
    """The context of a hooked function that is being called now."""
    outer: Context | None = session.thread.context
    inside = []
    for frame in _frames():
        if outer and frame is outer.frame:
            break
        inside.append(frame)
    keras = [frame for frame in inside if _is_keras(frame)]
    is_callback = any("callback" in frame.f_code.co_filename for frame in keras)
    if keras and not is_callback:
        return _under_keras(entry, inside, keras, outer)
    if outer:
        return outer
    autograph = {"on": True, "off": False, "keras 2": not _is_keras_3()}[entry["autograph"]]
    return Context("direct", None, autograph, converts_arrays=session.plan()["by_hand"])


def _under_keras(
    entry: dict[str, Any], frames: list[FrameType], keras: list[FrameType], outer: Context | None
) -> Context:
    step = next((frame for frame in frames if frame.f_code.co_name in _STEPS), None)
    wrappers = ("error_handler", "wrapper", "decorated")
    caller = next((f for f in keras if f.f_code.co_name not in wrappers), keras[0]).f_code
    is_step = entry["name"].endswith((*_STEPS, "compute_loss")) or (
        step is not None and frames.index(step) < frames.index(keras[0])
    )
    is_lambda = caller.co_name == "call" and "layers" in caller.co_filename
    model = step.f_locals.get("self") if step else None
    owner = (step.f_code.co_name, id(model), id(getattr(model, "optimizer", 0))) if step else None
    is_traced = step is not None or outer is not None or is_step
    return Context(
        "keras" if is_traced else "direct",
        owner or (outer.owner if outer else None),
        not (_is_keras_3() or is_step or is_lambda),
        jit_compile=outer.jit_compile if outer else None,
        gradients=(outer is None or outer.gradients)
        and not any(frame.f_code.co_name == "update_state" for frame in keras),
    )
