"""Describe what a loop iterates over as tensors that hold all the values of each variable."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.joins import element_of
from graphsafe.analysis.domain.values import (
    Role,
    Rows,
    Scalar,
    Seq,
    Stack,
    Tensor,
    has_role,
    is_ragged,
    known,
)
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, cast, spell, sure_tensor
from graphsafe.lowering.core.syntax import has_starred, sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.sizes import extent


@dataclass(frozen=True)
class Column:
    text: str
    pick: Callable[[str], str]  # code for the value at an index
    first: int | None = None  # for consecutive integers: the first, if it is a constant
    stop: ast.expr | None = None  # and what they stop before: a bound, or the rows of a tensor
    counts_rows: bool = False
    is_index: bool = False  # never negative


Columns = Column | list["Columns"]


@dataclass
class Source:
    columns: Columns
    length: str
    size: int  # static


def is_python(w: Writer, node: ast.expr) -> bool:
    """Can a graph unroll a loop over it?"""
    value = w.value(node)
    return not (
        w.is_tensor(node)
        or is_ragged(value)
        or (isinstance(value, Rows) and (value.symbolic or w.holds_lifted(value)))
    )


def _each(columns: Columns, change: Callable[[Column], Column]) -> Columns:
    return (
        [_each(part, change) for part in columns] if isinstance(columns, list) else change(columns)
    )


def rows_of(w: Writer, text: str, is_index: bool = False) -> Column:
    return Column(text, lambda index: w.subscript(text, index), is_index=is_index)


def _size(w: Writer, node: ast.expr) -> int:
    value = w.value(node)
    return value.length if isinstance(value, Rows) else w.size(node)


def source_of(w: Writer, node: ast.expr, indexed: bool = False) -> Source:
    """With `indexed`, each tensor is to be used more than once."""
    name = "" if isinstance(node, ast.Call) and has_starred(node.args) else w.callee(node)
    value, size = w.value(node), _size(w, node)
    match name, node:
        case "builtins.range", ast.Call():
            return _range(w, node, size)
        case "builtins.enumerate", ast.Call():
            return _enumerated(w, node)
        case "builtins.zip", ast.Call():
            return _zipped(w, node, size)
        case "builtins.reversed", ast.Call(args=[inner]):
            source = source_of(w, inner, indexed)
            backwards = _each(
                source.columns,
                lambda c: replace(
                    rows_of(w, w.fill("$x[::-1]", x=c.text), c.is_index),
                    pick=lambda i: c.pick(w.fill("$n - 1 - $i", n=source.length, i=i)),
                ),
            )
            return Source(backwards, source.length, size)
    if (
        isinstance(value, Seq)
        and isinstance(item := element_of(value), Scalar)
        and value.kind in ("list", "tuple", "range")
    ):
        dtype = w.number_dtype(item.type)
        text = w.call(
            "tf.constant", w.code(node), spell(w, dtype) if dtype in ("int64", "float64") else ""
        )
    elif has_role(value, Role.TEXT):
        if getattr(w.parent(w.parent(node)), "generators", None) != [w.parent(node)]:
            raise w.refuse_use(node)
        text = w.fill('tf.strings.unicode_split($x, "UTF-8")', x=w.code(node))
    elif w.is_tensor(node) or (isinstance(value, Tensor) and not value.origins):
        text = sure_tensor(w, node)
    else:
        raise w.refusal(Cause.PYTHON_OBJECT, f"{w.quoted(node)} cannot be held in a tensor")
    if (count := sole_argument(w, node, "tf.range")) and name and w.dtype_of(node) == "int32":
        stop = as_dtype(w, count, "int32")
        return Source(Column(text, lambda i: i, 0, count, is_index=True), stop, size)
    wish = f"{node.id.lower()}_tensor" if isinstance(node, ast.Name) else "rows"
    text = w.reusable(text, wish) if indexed else text
    column = rows_of(w, text, w.is_index(node) and not isinstance(value, Stack))
    if (
        name == "tf.range"
        and isinstance(node, ast.Call)
        and len(node.args) in (1, 2)
        and not node.keywords
    ):
        first = w.constant(node.args[0]) if len(node.args) == 2 else 0
        column = replace(column, first=first if type(first) is int else None, stop=node.args[-1])
    return Source(column, w.length(text), size)


def _range(w: Writer, call: ast.Call, size: int) -> Source:
    dtype = w.width.int
    bounds = [as_dtype(w, bound, dtype) for bound in call.args]
    start, stop = ("0", bounds[0]) if len(bounds) == 1 else bounds[:2]
    step = w.constant(call.args[2]) if len(bounds) == 3 else 1
    if step is None and not w.is_index(call.args[2]):
        w.doubt(Cause.VALUE_UNSEEN, f"the step of {w.quoted(call)} is taken to be positive")
    stop_node = call.args[min(1, len(bounds) - 1)]
    measured = extent(w, stop_node, call)
    is_ordered = start == "0" and (
        w.is_index(stop_node) or (measured is not None and measured.offset >= 0)
    )
    if not is_ordered or (step or 1) < 0:  # tf.range fails where Python's range is empty
        strong = as_dtype(w, stop_node, dtype, strong=True)
        stop = w.call("tf.minimum" if (step or 1) < 0 else "tf.maximum", strong, start)
    listed = [stop] if len(bounds) == 1 else [start, stop, *bounds[2:]]
    text = f"{w.fill('tf.range')}({', '.join(listed + [f'dtype={spell(w, dtype)}'] * (dtype != 'int32'))})"
    first = int(start) if start.isdigit() and step == 1 else None
    counts_up = w.is_index(call.args[0]) and (step or 1) > 0
    column = replace(rows_of(w, text, counts_up or len(bounds) == 1), first=first, stop=stop_node)
    if start == "0" and step == 1:
        column = replace(column, pick=lambda i: cast(w, i, "int32", dtype))
        return Source(column, cast(w, stop, dtype, "int32"), size)
    return Source(column, w.call("tf.size", text), size)


def _enumerated(w: Writer, call: ast.Call) -> Source:
    given = w.arguments(call, ["iterable", "start"])
    inner = source_of(w, given["iterable"], indexed=True)
    dtype = w.width.int
    option = f"dtype={spell(w, dtype)}" if dtype != "int32" else ""
    text = w.call("tf.range", inner.length, option)
    start = as_dtype(w, given["start"], dtype) if "start" in given else "0"

    def offset(code: str) -> str:
        return code if start == "0" else w.fill("$x + $start", x=code, start=start)

    counter = Column(
        offset(text), lambda i: offset(cast(w, i, "int32", dtype)), is_index=start.isdigit()
    )
    if start == "0":
        counter = replace(counter, first=0, stop=given["iterable"], counts_rows=True)
    return Source([counter, inner.columns], inner.length, inner.size)


def _zipped(w: Writer, call: ast.Call, size: int) -> Source:
    sizes = {_size(w, argument) for argument in call.args}
    is_even = len(call.args) == 1 or sizes == {shapes.BATCH}
    sources = [source_of(w, argument, indexed=True) for argument in call.args]
    strict = any(known(w.value(keyword.value), True) for keyword in call.keywords)
    if strict and not is_even:
        raise w.refusal(Cause.LOST_ERROR, f"{w.quoted(call)} must fail on uneven lengths")
    if is_even:
        return Source([source.columns for source in sources], sources[0].length, size)
    length = w.reusable(
        reduce(lambda a, b: w.call("tf.minimum", a, b), (s.length for s in sources)), "count"
    )
    cut = [
        _each(
            s.columns,
            lambda c: Column(w.fill("$x[:$n]", x=c.text, n=length), c.pick, is_index=c.is_index),
        )
        for s in sources
    ]
    return Source(cut, length, size)


def bind(w: Writer, target: ast.expr, columns: Columns) -> dict[str, Column]:
    """Match a loop's target with the columns."""
    if isinstance(target, ast.Name) and isinstance(columns, Column):
        return {target.id: columns}
    if not isinstance(target, ast.Tuple | ast.List) or has_starred(target.elts):
        raise w.refusal(Cause.PYTHON_OBJECT, f"{w.quoted(target)} would hold a tuple of tensors")
    if isinstance(columns, Column):
        whole = replace(columns, text=w.reusable(columns.text, "rows"))
        columns = [rows_of(w, w.fill(f"$x[:, {n}]", x=whole.text)) for n in range(len(target.elts))]
    if len(columns) != len(target.elts):
        raise w.refusal(
            Cause.SHAPES_DIFFER, f"{w.quoted(target)} does not match what the loop yields"
        )
    return {
        name: column
        for part, held in zip(target.elts, columns, strict=True)
        for name, column in bind(w, part, held).items()
    }
