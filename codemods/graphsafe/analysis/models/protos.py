"""tf.train.BytesList and its kin."""

from __future__ import annotations

from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Dataset,
    Instance,
    Seq,
    Tensor,
    Value,
    holds_symbolic,
    is_real,
    parts,
)


def proto_list(name: str, call: Call) -> Value:
    frame, kind = call.frame, name.rpartition(".")[2]
    values = call.arg(0, "value") or UNKNOWN
    datasets = [held for held in (values, *parts(values)) if isinstance(held, Dataset)]
    datasets += [
        option for held in parts(values) for option in parts(held) if isinstance(option, Dataset)
    ]
    items = parts(values) if isinstance(values, Seq) else [values]
    if datasets and kind == "BytesList":
        frame.report(Hazard.DATASET_AS_BYTES, call.node, datasets[0], form=Form.BYTES_LIST)
    elif holds_symbolic(values) or (frame.mode.traced and TENSORS in (values, *parts(values))):
        frame.report(Hazard.PROTO, call.node, values)
    elif not frame.mode.traced and any(_is_refused(item, kind) for item in items):
        frame.report(Hazard.FEATURE, call.node, values, name=kind)
    return Instance(None, name, frame, call.node)


def _is_refused(item: Value, kind: str) -> bool:
    if not (isinstance(item, Tensor) and is_real(item)) or item.sometimes_python:
        return False
    return kind == "BytesList" or (kind == "Int64List" and item.dtype == "bool")
