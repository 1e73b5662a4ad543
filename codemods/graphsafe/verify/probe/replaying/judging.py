"""Judge an outermost call, then the calls beneath it in the light of how it was traced."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from .. import session
from ..hooks import Hook
from ..recording.context import Context
from ..recording.samples import Sample, tallies, tally_of
from ..recording.sandbox import apart
from ..trees import Misfit, children, is_spec, is_tensor, require_fit
from .sides import is_tf_function
from .trial import Judgement, Trial

MANY_TRACES = 5
_WRONG = ("differs", "fails")


def judge(hook: Hook, sample: Sample | None, beneath: list[Sample], reached: set[int]) -> None:
    """A function that did not change is replayed only for the sake of those beneath it."""
    whole = None
    if sample and (hook.entry["is_reported"] or reached):
        whole = tally_of(hook).last = _tried(Trial(sample))
        if hook.entry["is_reported"]:
            _record(sample, whole)
    for part in beneath:
        if not tally_of(part.hook).is_wrong and part.hook.entry["is_reported"]:
            _record(part, _judge_part(part, hook, tally_of(hook).last, whole is not None))
    if sample and whole and not hook.entry["is_reported"]:
        if whole.verdict in _WRONG and not any(tallies[n].is_wrong for n in reached):
            _record(sample, whole, beneath=sorted(reached))
        tally_of(hook).is_wrong = whole.verdict in _WRONG


def _tried(trial: Trial) -> Judgement:
    sample, start = trial.sample, time.monotonic()
    session.log("replaying", hook=sample.hook.number)
    try:
        judgement = apart(sample.before.state, trial.run, sample.scopes)
    except (Exception, SystemExit) as error:  # the program must go on
        judgement = Judgement("inconclusive", f"the replay failed: {session.describe(error)}")
    session.log("replayed", hook=sample.hook.number)
    tally = tally_of(sample.hook)
    tally.seconds += time.monotonic() - start
    tally.is_random |= judgement.is_random
    tally.traces += judgement.graph is not None and judgement.graph.calls == 1
    if tally.traces >= MANY_TRACES and judgement.verdict == "equal" and judgement.graph:
        if is_tf_function(sample.hook.both_sides()[1]):
            judgement.detail = "its calls keep tracing it anew, which the speed-up leaves out"
    return judgement


def _record(sample: Sample, judgement: Judgement, **more: Any) -> None:
    tally_of(sample.hook).is_wrong |= judgement.verdict in _WRONG
    session.log(
        "judged",
        hook=sample.hook.number,
        call=sample.call,
        verdict=judgement.verdict,
        detail=judgement.detail,
        speedup=judgement.speedup,
        one_sided=judgement.one_sided,
        **more,
    )


def _judge_part(
    part: Sample, outer: Hook, whole: Judgement | None, is_same_call: bool
) -> Judgement:
    """Only the caller's trace knows which arguments become tensors, and if AutoGraph is on."""
    entered = whole.graph.run.entered.get(part.hook.number, []) if whole and whole.graph else []
    if whole is None or not entered:
        return _tried(Trial(part))
    # The change may have moved a cast or a gradient cut between a function and its caller.
    is_vouched_for = whole.verdict == "equal" and (
        outer.entry["is_changed"] or not session.plan()["by_hand"]
    )
    own = None
    for template, converts, is_eager in entered:
        specs: dict[int, Any] = {}
        try:
            arguments = _as_traced(template, part.arguments, specs)
        except Misfit:  # the recorded call is not the one that was traced
            continue
        context = Context("part", whole.graph, converts, specs, gradients=part.context.gradients)
        own = _tried(Trial(part, arguments, context, not is_eager, is_vouched_for))
        break
    stands = ("equal", "differs") if whole.verdict == "equal" else ("equal", *_WRONG)
    if own and (own.verdict in stands or whole.verdict == "inconclusive"):
        return own
    if not is_same_call:
        return Judgement("inconclusive", "it can only be compared as part of its caller")
    detail = f"as part of `{outer.entry['name']}`" + (f": {whole.detail}" if whole.detail else "")
    return replace(whole, detail=detail, speedup=None)


def _as_traced(template: Any, value: Any, specs: dict[int, Any]) -> Any:
    """The recorded arguments, as the rewritten caller passes them."""
    if is_spec(template):
        value = _as_tensor(template, value)
        specs[id(value)] = template
        return value
    parts, items = children(template), children(value)
    if template is value:
        return value
    if parts is None or items is None:
        is_scalar = isinstance(value, (int, float, str, bytes)) and type(template) is type(value)
        if is_tensor(value) or (is_scalar and template != value) or parts != items:
            raise Misfit
        return value
    if len(parts) != len(items) or isinstance(template, dict) != isinstance(value, dict):
        raise Misfit
    if isinstance(value, dict):
        if set(template) != set(value):
            raise Misfit
        return {key: _as_traced(template[key], value[key], specs) for key in value}
    changed = [_as_traced(part, item, specs) for part, item in zip(parts, items)]
    if list(map(id, changed)) == list(map(id, items)):
        return value
    if not isinstance(value, (list, tuple)) or hasattr(value, "_fields"):
        raise Misfit
    return type(value)(changed)


def _as_tensor(spec: Any, value: Any) -> Any:
    if isinstance(spec, tf.TensorSpec) and not is_tensor(value):
        try:
            tensor = tf.convert_to_tensor(value, dtype_hint=spec.dtype)
            if tensor.dtype != spec.dtype and isinstance(value, (np.ndarray, np.generic)):
                tensor = tf.constant(value.astype(spec.dtype.as_numpy_dtype, casting="same_kind"))
        except (TypeError, ValueError, tf.errors.OpError) as error:
            raise Misfit from error
        value = tensor
    return require_fit(spec, value)
