"""Hugging Face datasets, and what is known of their columns."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    NONE,
    TENSORS,
    TRUE,
    UNKNOWN,
    Dataset,
    Dict,
    Instance,
    Value,
    constant,
    is_none,
    known,
    many,
    parts,
)
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.iteration import iterate

TABLE = "datasets.Table"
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


def load(name: str, call: Call) -> Value:
    """A table's state: its `files` and reader `options`, or its `columns`, and later changes.

    `frame` is the DataFrame that it was made of, `tensors` the columns that are in TensorFlow's
    format, and `column` the one that has been taken from it.
    """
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
    elif leaf == "from_pandas" and isinstance(frame := call.arg(0, "df"), Instance):
        state, files = {**state, **frame.state, "frame": frame}, None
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
    if "column" in table.state:
        if name == "to_tensor":
            call.frame.report(Hazard.DENSE_COLUMN, call.node, table)
        return UNKNOWN
    match name:
        case "set_format" | "with_format":
            kind, columns = call.arg(0, "type") or NONE, call.arg(1, "columns") or NONE
            call.frame.report(Hazard.COLUMN, call.node, table, kind, columns)
            formatted = table if name == "set_format" else replace(table, state=dict(table.state))
            formatted.state["tensors"] = columns if known(kind) in ("tensorflow", "tf") else UNKNOWN
            return formatted
        case "reset_format" | "set_transform":
            table.state["tensors"] = UNKNOWN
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
    for node in walk(signature[0].node):
        match node:
            case ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Store()):
                names.append(key)
    return dict.fromkeys(names, NONE)
