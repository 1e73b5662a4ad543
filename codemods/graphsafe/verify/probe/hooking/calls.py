"""Handle a call of a hooked function: run it, and keep a bounded sample of the real ones."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import tensorflow as tf

from .. import session, slots
from ..hooks import Arguments, Hook
from ..recording import context as contexts
from ..recording.context import Context
from ..recording.samples import MAX_SECONDS_OF_A_CALL, Sample, sample_of, state_of, tally_of
from ..replaying import eager
from ..replaying.judging import judge
from ..replaying.sides import call_original, trace
from ..trees import mapped, spec_of
from .bridge import bridge, traced

eager.install()
SECONDS_TO_WAIT = 20


@dataclass
class _Outermost:
    """A real call, and what happened beneath it."""

    hook: Hook
    start: float = field(default_factory=time.monotonic)
    samples: list[Sample] = field(default_factory=list)
    reached: set[int] = field(default_factory=set)


def dispatch(hook: Hook, args: Any, kwargs: Any, caller: FrameType) -> Any:
    run, arguments, is_eager = session.current(), (args, kwargs), tf.executing_eagerly()
    converts = not is_eager and _is_from_autograph(caller)
    if run.side == session.REWRITTEN:
        entered = run.entered.setdefault(hook.number, [])
        if len(entered) < 20:
            entered.append((mapped(spec_of, arguments), converts, is_eager))
        return trace(hook, run.side, arguments, converts)
    if not is_eager:
        return _call_in_graph(hook, arguments, converts)
    if run.side == session.ORIGINAL:
        return call_original(hook, arguments)
    return call_live(hook, arguments, None)


def _is_from_autograph(caller: FrameType) -> bool:
    """Whether AutoGraph passed the hook over, and would have converted the function itself."""
    if caller.f_code.co_filename.endswith("tf_method_target.py") and caller.f_back:
        caller = caller.f_back
    is_on = tf.__internal__.autograph.control_status_ctx().status.name != "DISABLED"
    return caller.f_code.co_name == "_call_unconverted" and is_on


def _call_in_graph(hook: Hook, arguments: Arguments, converts: bool) -> Any:
    tally = tally_of(hook)
    is_first = not tally.was_traced and not session.in_replay()
    if is_first:
        tally.was_traced = True
        session.log("traced", hook=hook.number)
    is_closed = not state_of(hook, ((), {})).has_symbols
    if is_closed and contexts.data_function_frame():
        return bridge(hook, arguments, converts, call_live)
    # Keras is inferring shapes, or a model is being exported.
    try:
        with session.setting(is_tracing=True):
            result = trace(hook, session.ORIGINAL, arguments, converts)
    except Exception:
        overrides = state_of(hook, arguments).overrides
        with slots.applied(overrides), session.setting(run=session.Run(session.REWRITTEN)):
            return trace(hook, session.REWRITTEN, arguments, converts)
    if is_first and is_closed and not session.thread.is_tracing:  # the change must manage this too
        template, context = mapped(spec_of, arguments), Context("direct", None, converts)
        if traced(hook, template, context, session.ORIGINAL):
            traced(hook, template, context, session.REWRITTEN)
    return result


def call_live(hook: Hook, arguments: Arguments, context: Context | None) -> Any:
    """The program gets the original's answer. The replays wait until the outermost call ends."""
    # Wait for another thread's replay, unless that seems to be waiting for this thread.
    if not session.replay_lock.acquire(timeout=SECONDS_TO_WAIT):
        return call_original(hook, arguments)
    session.replay_lock.release()
    tally = tally_of(hook)
    outer: _Outermost | None = session.thread.outermost if hook.entry["as_graph"] else None
    this = outer or _Outermost(hook)
    if outer:
        outer.reached.add(hook.number)
    sample = sample_of(hook, arguments, lambda: context or contexts.find(hook.entry))
    has_ended = True
    try:
        with session.setting(outermost=this if hook.entry["as_graph"] else None):
            return call_original(hook, arguments, sample.before.restore if sample else None)
    except (KeyboardInterrupt, SystemExit):
        has_ended = False
        raise
    except Exception:
        if not sample and tally.wants_telling_call():
            sample = Sample.take(hook, arguments, context or contexts.find(hook.entry))
        raise
    finally:
        if has_ended:
            _after_call(sample, this, is_outermost=not outer)


def _after_call(sample: Sample | None, call: _Outermost, is_outermost: bool) -> None:
    if sample:
        sample.finish()
    if is_outermost:
        judge(call.hook, sample, call.samples, call.reached)
        return
    call.samples += [sample] if sample else []
    if call.samples and time.monotonic() - call.start > MAX_SECONDS_OF_A_CALL:
        # The outermost call will not be replayed now, and may never end.
        judge(call.hook, None, call.samples, call.reached)
        call.samples.clear()
