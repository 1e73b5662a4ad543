"""Columns of a Hugging Face dataset: text as class labels, and dense rows as one tensor."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Instance, known, parts
from graphsafe.analysis.models.tables.evidence import is_dense_tensor
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer


def encode_columns(w: Writer, call: ast.Call, table: Instance, columns: list[str]) -> None:
    assert isinstance(call.func, ast.Attribute)
    statement = w.near = w.module.statement_of(call)
    receiver = call.func.value
    whole = receiver.value if isinstance(receiver, ast.Subscript) else receiver
    if (
        hasattr(statement, "body")
        or w.scope_of(call) is not w.scope_of(statement)
        or isinstance(w.parent(statement), ast.For)
    ):
        raise w.refusal(
            Cause.NOT_EVIDENT,
            "the format is set split by split; encode the column once, before that",
        )
    if not isinstance(whole, ast.Name):
        raise w.refusal(
            Cause.SHARED_MEMORY, f"{w.quoted(receiver)} has no name to bind the encoded dataset to"
        )
    if whole.id in w.flow(call).parameters and call.func.attr == "set_format":
        raise w.refusal(
            Cause.SHARED_MEMORY,
            f"`{whole.id}` belongs to the caller, who would not see the encoded dataset",
        )
    held = w.value(whole)
    has_splits = isinstance(held, Instance) and "splits" in held.state
    if not has_splits and _has_sibling(w, call, table):
        raise w.refusal(
            Cause.NOT_EVIDENT,
            "the splits are separate datasets, and each would get its own label ids; load them as one DatasetDict",
        )
    w.doubt(
        Cause.A_CHOICE, "which label gets which id is a choice: here, sorted order over all splits"
    )
    name, lines = whole.id, []
    for column in columns:
        labels, quoted = w.names.fresh("label_names"), w.literal(column)
        values = (
            f"{{v for split in {name}.values() for v in split.unique({quoted})}}"
            if has_splits
            else f"set({name}.unique({quoted}))"
        )
        lines.append(f"{labels} = sorted({values} - {{None}})")
        lines.append(
            f"{name} = {name}.cast_column({quoted}, {w.names.library('datasets')}.ClassLabel(names={labels}))"
        )
    w.edit.replace(statement, w.edit.lines(statement, [*lines, w.text(statement)]))


def _has_sibling(w: Writer, call: ast.Call, table: Instance) -> bool:
    """Is one split of several being formatted on its own?"""
    files = table.state.get("files")
    is_one_of_many = len(parts(files)) > 1 and hasattr(files, "key") if files else False
    mine = {known(part) for event in w.index.events[call] for part in parts(event.values[2])}
    others = [
        e
        for e in w.index.by_hazard[Hazard.COLUMN]
        if e.node is not call or e.values[0] is not table
    ]
    return is_one_of_many or any(
        mine & {known(part) for part in parts(event.values[2])} for event in others
    )


def read_dense(w: Writer, call: ast.Call) -> None:
    """`column.to_tensor()`."""
    assert isinstance(call.func, ast.Attribute)
    column = call.func.value
    held = [frame.facts[column] for frame in w.all_frames(call) if column in frame.facts]
    if not all(
        isinstance(v, Instance) and "column" in v.state and is_dense_tensor(v) for v in held
    ):
        raise w.refusal(Cause.CALLERS_DIFFER, f"{w.quoted(column)} may be ragged for other callers")
    is_read = isinstance(column, ast.Subscript) and any(
        isinstance(getattr(part, "slice", None), ast.Slice) for part in (column, column.value)
    )
    rows = w.text(column) if is_read else w.subscript(w.text(column), ":")
    if call.args or call.keywords:
        w.edit.replace(column, w.call("tf.RaggedTensor.from_tensor", rows))
    else:
        w.edit.replace(call, rows)
