"""Find evidence of what a column of a Hugging Face dataset holds."""

from __future__ import annotations

import csv
import io
import json
from itertools import islice
from pathlib import Path

from graphsafe.analysis.domain.values import (
    Dict,
    Instance,
    Scalar,
    Seq,
    Value,
    is_none,
    known,
    parts,
)

MAX_BYTES = 1_000_000
MAX_ROWS = 2000
# What pandas reads as a missing value or as a boolean, and so not as text.
_NOT_TEXT = frozenset({
    "", "na", "n/a", "#n/a", "#na", "null", "none", "nan", "-nan", "<na>", "true", "false",
})  # fmt: skip


def original(table: Instance, column: str) -> str:
    """The name under which a column was loaded; empty if it may have changed since."""
    changed = table.state["changed"]
    if not isinstance(changed, Dict) or changed.items is None:
        return ""
    source = known(changed.items[column], None) if column in changed.items else column
    return source if isinstance(source, str) else ""


def text_evidence(table: Instance, column: str, folders: list[Path]) -> str:
    """Say where the column is seen to hold text; empty if it is not."""
    if not (source := original(table, column)):
        return ""
    if isinstance(columns := table.state.get("columns"), Dict):
        values = (columns.items or {}).get(source)
        return "the code fills it with strings" if values and _is_text(values) else ""
    options = table.state["options"]
    settings = options.items or {} if isinstance(options, Dict) else {}
    for name in _file_names(table.state.get("files")):
        for file in (match for folder in folders for match in _matches(folder, name)):
            if sample := _first_text(
                file, str(known(table.state.get("format"), "")), source, settings
            ):
                return f"{name} has {sample[:30]!r} in it"
    return ""


def _is_text(values: Value) -> bool:
    """Is this column, as the code spells it out, one of strings?"""
    held = parts(values) if isinstance(values, Seq) else []
    return bool(held) and all(getattr(item, "type", "") == "str" for item in held)


def is_dense_tensor(column: Instance) -> bool:
    """Is it in TensorFlow's format, with rows that the code spells out in one shape?"""
    state = column.state
    changed, columns = state["changed"], state["columns"]
    if "frame" in state or not (isinstance(changed, Dict) and isinstance(columns, Dict)):
        return False
    if changed.items is None or columns.items is None:
        return False
    name = known(state["column"], None)
    formatted = [known(each) for each in parts(state["tensors"])]
    return all(
        each not in changed.items
        and (is_none(state["tensors"]) or each in formatted)
        and _shape(columns.items.get(each)) is not None
        for each in ([name] if name else {*columns.items, *changed.items})
    )


def _shape(values: Value | None) -> tuple[int, ...] | None:
    if isinstance(values, Scalar):
        return () if values.type in ("int", "float", "bool", "str") else None
    items = values.items if isinstance(values, Seq) else None
    inner = {_shape(item) for item in items or ()}
    shape = inner.pop() if len(inner) == 1 else None
    return None if shape is None else (len(items or ()), *shape)


def _file_names(files: Value | None) -> list[str]:
    if isinstance(name := known(files), str):
        return [name]
    return [name for part in parts(files) for name in _file_names(part)] if files else []


def _matches(folder: Path, name: str) -> list[Path]:
    if "*" in name and not Path(name).is_absolute():
        return sorted(folder.glob(name))[:4]
    return [folder / name] if (folder / name).is_file() else []


def _first_text(file: Path, kind: str, column: str, settings: dict[str, Value]) -> str:
    if {
        "names",
        "column_names",
        "header",
        "skiprows",
        "converters",
        "parse_dates",
        "dtype",
        "na_values",
        "thousands",
        "decimal",
        "true_values",
    } & set(settings):
        return ""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES)
        encoding = str(known(settings.get("encoding"), "utf-8"))
        text = data.decode(
            "utf-8-sig" if encoding.lower().replace("-", "") == "utf8" else encoding, "replace"
        )
        whole = len(data) < MAX_BYTES
        if kind == "csv":
            return _in_csv(text if whole else text.rpartition("\n")[0], column, settings)
        return _in_json(text, column, known(settings.get("field"), None)) if kind == "json" else ""
    except (OSError, LookupError, ValueError, csv.Error, RecursionError):
        return ""


def _in_csv(text: str, column: str, settings: dict[str, Value]) -> str:
    given = settings.get("sep") or settings.get("delimiter")
    separator = known(given, None) if given else ","
    if not isinstance(separator, str) or len(separator) != 1:
        return ""
    quote = str(known(settings.get("quotechar"), '"'))
    lines = io.StringIO(text.lstrip("\r\n"), newline="")
    for row in islice(csv.DictReader(lines, delimiter=separator, quotechar=quote), MAX_ROWS):
        cell = (row.get(column) or "").strip()
        if cell.lower() not in _NOT_TEXT and not _is_number(cell):
            return cell
    return ""


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return "_" not in cell


def _in_json(text: str, column: str, field: object) -> str:
    """Read a list of objects, or one object a line, as far as the text goes."""
    decoder = json.JSONDecoder()
    position = text.find("[", text.find(f'"{field}"')) if field else 0
    for _ in range(MAX_ROWS):
        position = text.find("{", position)
        if position < 0:
            break
        row, position = decoder.raw_decode(text, position)
        if isinstance(row.get(column), str):
            return str(row[column]) or " "
    return ""
