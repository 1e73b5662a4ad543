"""Frames and series."""

from __future__ import annotations

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    UNKNOWN,
    Dict,
    Instance,
    Role,
    Seq,
    Tensor,
    Value,
    constant,
    many,
    sequence,
)

_KEEPS_SERIES = frozenset(
    {
        "dropna",
        "astype",
        "drop_duplicates",
        "sort_values",
        "fillna",
        "copy",
        "head",
        "sample",
        "reset_index",
    }
)


def pandas_function(name: str, call: Call) -> Value:
    kind = "pd.Series" if name == "pd.Series" else "pd.DataFrame"
    is_table = name.startswith("pd.read_") or name in ("pd.Series", "pd.DataFrame", "pd.concat")
    if not is_table:
        return UNKNOWN
    return Instance(None, kind, call.frame, call.node, state=_source(name, call))


def _source(name: str, call: Call) -> dict[str, Value]:
    """Where a frame's columns come from, as a Hugging Face table's state says it."""
    first = call.arg(0, "data" if name == "pd.DataFrame" else "filepath_or_buffer")
    if name == "pd.DataFrame" and isinstance(first, Dict) and len(call.values()) == 1:
        return {"columns": first}
    if name in ("pd.read_csv", "pd.read_json") and first and not call.partly_known:
        kind = constant(name.removeprefix("pd.read_"))
        return {"format": kind, "files": first, "options": Dict(dict(call.kwargs))}
    return {}


def pandas_values(table: Instance, dtype: Value | None = None) -> Tensor:
    shape = (shapes.STATIC,) * (1 if table.external == "pd.Series" else 2)
    return Tensor(to_dtype(dtype, numpy=True) or dtypes.token(table), shape, Role.ARRAY)


def pandas_method(table: Instance, name: str, call: Call) -> Value:
    is_series = table.external == "pd.Series"
    if name in ("map", "apply") and is_series and call.args:
        call.frame.world.call(call.args[0], call.given(ANY_SCALAR))
        return table
    if name == "to_numpy" or (name == "unique" and is_series):
        return pandas_values(table, call.arg(0, "dtype"))
    if name in ("tolist", "to_list") and is_series:
        return many("list", ANY_SCALAR, call.frame)
    if name in ("mean", "median", "std", "var") and is_series:
        return Tensor(dtypes.token(call.node, "f"), (), Role.ARRAY)
    if name == "to_dict" and is_series:
        return Dict(None, ANY_SCALAR, ANY_SCALAR, call.frame)
    return table if name in _KEEPS_SERIES else UNKNOWN


def split_frame(call: Call) -> Seq | None:
    """scikit-learn's `train_test_split` of one DataFrame, whose halves have its columns."""
    is_frame = len(call.args) == 1 and getattr(call.args[0], "external", "") == "pd.DataFrame"
    return sequence("list", call.args * 2, call.frame) if is_frame else None
