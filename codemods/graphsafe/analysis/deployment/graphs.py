"""The frames that a model or a tf.function is sure to run."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.domain.values import UNKNOWN, Instance, Value, parts
from graphsafe.analysis.state.calls import Calls, called_value


def layers_of(model: Value) -> list[Value]:
    """It, and the layers of a Sequential or a functional model at any depth."""
    found = [model]
    for each in found:
        for role in ("layers", "functional", "layer") if isinstance(each, Instance) else ():
            listed = getattr(each, "state", {}).get(role)
            held = [listed] if isinstance(listed, Instance) else parts(listed or UNKNOWN)
            found += [layer for layer in held if layer not in found]
    return found


def keras_entries(model: Value, calls: Calls, labels: tuple[str, ...] = ()) -> list[Frame]:
    owners = layers_of(model)
    return [
        entry
        for entry, traces in calls.traces_entering.items()
        for trace in traces
        if trace.kind is TraceKind.KERAS and trace.owner in owners
        if not labels or trace.label in labels
    ]


def below(entries: Iterable[Frame], calls: Calls) -> list[Frame]:
    """In the order of their calls. A dataset's functions, and what is eager on purpose, are apart."""
    frames = dict.fromkeys(entries)
    pending = list(frames)
    for frame in pending:
        callees = [c for site, c in frame.callees if site not in frame.spared]
        for node in frame.facts:
            model = called_value(frame, node) if isinstance(node, ast.Call) else None
            if isinstance(model, Instance) and "functional" in model.state:
                callees += keras_entries(model, calls, LAYER_CALLS)
        for callee in callees:
            if callee.traced and not callee.mode.data and callee not in frames:
                frames[callee] = None
                pending.append(callee)
    return pending


LAYER_CALLS = ("Keras call", "Keras Lambda layer")
