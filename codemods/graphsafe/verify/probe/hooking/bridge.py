"""tf.data always traces. Give it a py_function that runs the original on each real element."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from .. import session, slots
from ..hooks import Arguments, Hook
from ..recording.context import Context, data_function_frame, is_called_by_data
from ..recording.samples import state_of
from ..recording.sandbox import apart, keras_scopes
from ..recording.snapshot import Snapshot
from ..replaying.graphs import Graph
from ..replaying.sides import CANNOT_TAKE_TENSORS, call_original
from ..trees import (
    Misfit,
    children,
    filled,
    is_spec,
    leaves,
    mapped,
    require_fit,
    spec_of,
    specs_in,
    tensors_in,
)

LiveCall = Callable[[Hook, Arguments, Context], Any]


def bridge(hook: Hook, arguments: Arguments, converts: bool, call_live: LiveCall) -> Any:
    template = mapped(spec_of, arguments)
    specs = specs_in(template)
    context = Context("data", object(), converts, gradients=False)
    context.takes_result_of = hook.number if is_called_by_data() else None
    is_live = session.current().side == session.LIVE
    # The form of the result comes from the original's trace or, failing that, the change's.
    graph = traced(hook, template, context, session.ORIGINAL)
    graph = graph or traced(hook, template, context, session.REWRITTEN)
    output = mapped(_output_spec, graph.output) if graph else _from_first_element(hook, template)

    def eagerly(*values: Any) -> list[Any]:
        given = filled(template, values)
        known = dict(zip(map(id, values), specs))
        here = replace(context, specs=known, frame=sys._getframe())
        try:
            with session.setting(context=here, outermost=None):
                if is_live and not session.in_replay():
                    result = call_live(hook, given, here)
                else:
                    with session.setting(run=session.Run(session.ORIGINAL)):
                        result = call_original(hook, given)
            return _fitted(output, result)
        except (Misfit, *CANNOT_TAKE_TENSORS):
            if graph is None:
                raise
            # The original has no answer of the promised form, and the program needs one.
            return _fitted(output, graph(list(values)))

    wanted = specs_in(output)
    results = tf.py_function(eagerly, tensors_in(arguments), wanted)
    for index, spec in enumerate(wanted):
        if isinstance(spec, tf.TensorSpec):
            results[index].set_shape(spec.shape)
    return filled(output, results if wanted else ())


def traced(hook: Hook, template: Any, context: Context, side: str) -> Graph | None:
    """Trace one side out of the program's sight. A failure of the change's is a verdict."""
    state = state_of(hook, template)

    def work() -> Graph | None:
        graph = Graph(hook, side, template, context)
        try:
            with slots.applied(state.overrides if side == session.REWRITTEN else ()):
                graph.trace()
                graph.kept = Snapshot(state)
        except Exception as error:
            if side == session.REWRITTEN:
                session.log("untraceable", hook=hook.number, detail=session.describe(error))
            return None
        return graph

    return apart(state, work, keras_scopes())


def _output_spec(leaf: Any) -> Any:
    """A Python value that a trace returns may be frozen, so it too is computed for each element."""
    is_value = isinstance(leaf, (int, float, str, bytes, np.ndarray, np.generic))
    if not is_value:
        return leaf
    with tf.init_scope():
        return spec_of(tf.convert_to_tensor(leaf))


def _from_first_element(hook: Hook, template: Any) -> Any:
    """Neither side can be traced, so only running the original shows the form of its result."""
    frame = data_function_frame()
    dataset = frame.f_locals.get("dataset") if frame else None

    def work() -> Any:
        element = leaves(next(iter(dataset)))  # type: ignore[arg-type]
        result = call_original(hook, filled(template, element))
        return mapped(_without_sizes, mapped(_output_spec, mapped(spec_of, result)))

    with contextlib.suppress(Exception):
        return apart(state_of(hook, template), work, keras_scopes())
    raise RuntimeError(f"graphsafe: neither form of `{hook.entry['name']}` can be traced")


def _without_sizes(spec: Any) -> Any:
    is_dense = isinstance(spec, tf.TensorSpec)
    return tf.TensorSpec([None] * spec.shape.rank, spec.dtype) if is_dense else spec


def _fitted(output: Any, result: Any) -> list[Any]:
    parts = children(output)
    if parts is None:
        return [_as_promised(output, result)] if is_spec(output) else []
    try:
        items = [result[key] for key in output] if isinstance(output, dict) else children(result)
        items = list(result) if items is None else items
    except (TypeError, KeyError, IndexError) as error:
        raise Misfit from error
    if len(items) != len(parts):
        raise Misfit
    return [leaf for part, item in zip(parts, items) for leaf in _fitted(part, item)]


def _as_promised(spec: Any, value: Any) -> Any:
    if isinstance(spec, tf.TensorSpec):
        try:
            value = tf.convert_to_tensor(value, dtype_hint=spec.dtype)
            value = value if value.dtype == spec.dtype else tf.cast(value, spec.dtype)
        except (TypeError, ValueError, tf.errors.OpError) as error:
            raise Misfit from error
    return require_fit(spec, value)
