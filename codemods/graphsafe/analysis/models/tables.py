"""pandas and Hugging Face tables. Their `map` and `filter` run eagerly."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    NONE,
    TENSORS,
    TRUE,
    UNKNOWN,
    Dataset,
    Dict,
    Instance,
    Role,
    Seq,
    Tensor,
    Value,
    constant,
    is_none,
    known,
    many,
    parts,
)
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.python.iteration import iterate

TABLE = "datasets.Table"
_KEEPS_SERIES = frozenset(
    {"dropna", "astype", "drop_duplicates", "sort_values", "fillna", "copy", "head", "reset_index"}
)
_KEEPS_COLUMNS = frozenset(
    {
        "shuffle",
        "select",
        "filter",
        "sort",
        "remove_columns",
        "select_columns",
        "shard",
        "flatten_indices",
    }
)


def pandas_function(name: str, call: Call) -> Value:
    kind = "pd.Series" if name == "pd.Series" else "pd.DataFrame"
    is_table = name.startswith("pd.read_") or name in ("pd.Series", "pd.DataFrame", "pd.concat")
    return Instance(None, kind, call.frame, call.node) if is_table else UNKNOWN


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
    if name == "to_dict" and is_series:
        return Dict(None, ANY_SCALAR, ANY_SCALAR, call.frame)
    return table if name in _KEEPS_SERIES else UNKNOWN


def load(name: str, call: Call) -> Value:
    """A table's state: its `files` and reader `options`, or its `columns`, and later changes."""
    leaf = name.rpartition(".")[2]
    state: dict[str, Value] = {"changed": Dict({}), "options": Dict(dict(call.kwargs))}
    files = call.arg(0, "path_or_paths")
    if leaf == "load_dataset":
        state["format"], files = call.arg(0, "path") or UNKNOWN, call.kwargs.get("data_files")
        if is_none(call.kwargs.get("split")):
            state["splits"] = TRUE
    elif leaf in ("from_csv", "from_json"):
        state["format"] = constant(leaf.removeprefix("from_"))
        if isinstance(files, Dict):
            state["splits"] = TRUE
    elif leaf == "from_dict" and isinstance(files, Dict):
        state["columns"] = files
    elif leaf == "from_list" and isinstance(
        row := iterate(files or UNKNOWN, call.frame).item, Dict
    ):
        state["columns"] = Dict(
            {key: many("list", item) for key, item in (row.items or {}).items()}
        )
    elif leaf == "DatasetDict" and (
        tables := [t for t in parts(files or Dict(call.kwargs)) if isinstance(t, Instance)]
    ):
        return replace(tables[0], state={**tables[0].state, "splits": TRUE})
    elif not leaf.startswith(("from_", "load_")):
        return UNKNOWN
    if files and "format" in state:
        state["files"] = files
    if "features" in call.kwargs:
        state = {key: value for key, value in state.items() if key not in ("files", "columns")}
    return Instance(None, TABLE, call.frame, call.node, state=state)


def table_method(table: Instance, name: str, call: Call) -> Value:
    first = call.arg(0)
    match name:
        case "set_format" | "with_format":
            kind, columns = call.arg(0, "type") or NONE, call.arg(1, "columns") or NONE
            call.frame.report(Hazard.COLUMN, call.node, table, kind, columns)
            return table
        case "map":
            return _changed(table, _columns_written(call))
        case "class_encode_column" | "cast_column" if isinstance(known(first), str):
            return _changed(table, {known(first): NONE})
        case "rename_column" if len(call.args) == 2 and isinstance(known(call.args[1]), str):
            earlier = table.state["changed"]
            source = (
                (earlier.items or {}).get(known(first), first)
                if isinstance(earlier, Dict)
                else NONE
            )
            return _changed(table, {known(call.args[1]): source or NONE})
        case "train_test_split":
            return replace(table, state={**table.state, "splits": TRUE})
        case "to_tf_dataset":
            return Dataset(TENSORS)
        case "cast" | "rename_columns":
            return _changed(table, None)
    return table if name in _KEEPS_COLUMNS else UNKNOWN


def _changed(table: Instance, columns: dict[str, Value] | None) -> Instance:
    """Record for each column its earlier name, or None where its type is no longer known."""
    earlier = table.state["changed"]
    known_before = earlier.items if isinstance(earlier, Dict) else None
    items = None if columns is None or known_before is None else {**known_before, **columns}
    return replace(table, state={**table.state, "changed": Dict(items)})


def _columns_written(call: Call) -> dict[str, Value] | None:
    callee = call.arg(0, "function") or UNKNOWN
    signature = open_parameters(callee)
    if signature is None or "features" in call.kwargs:
        return None
    row = Dict({}, home=call.frame)
    result = call.frame.world.call(callee, Call(call.node, call.frame, [row], partly_known=True))
    written = [held for held in (row, result) if isinstance(held, Dict)]
    if any(held.items is None for held in written):
        return None
    names = [key for held in written for key in held.items or ()]
    for node in ast.walk(signature[0].node):
        match node:
            case ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Store()):
                names.append(key)
    return dict.fromkeys(names, NONE)


def is_text(values: Value) -> bool:
    """Is this column, as the code spells it out, one of strings?"""
    held = parts(values) if isinstance(values, Seq) else []
    return bool(held) and all(getattr(item, "type", "") == "str" for item in held)
