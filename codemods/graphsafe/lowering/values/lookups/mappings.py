"""`mapping[key]` and `mapping.get(key, default)`."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Dict,
    Scalar,
    Unknown,
    Value,
    is_graph_valued,
    is_none,
    known,
    parts,
)
from graphsafe.analysis.python.lookups import UNSEEN_MAPPING
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.checks import effects, errors, targets
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.lookups.keys import (
    Key,
    check_container,
    table_works,
)
from graphsafe.lowering.values.lookups.picked import has_tensors, picks_callable, value_dtype


def mapping_item(
    w: Writer,
    node: ast.Subscript | ast.Call,
    container: ast.expr,
    key_node: ast.expr,
    default: ast.expr | None,
) -> str:
    """`mapping[key]` and `mapping.get(key, default)`."""
    held = check_container(w, container, node)
    held = held if isinstance(held, Dict) else UNSEEN_MAPPING
    key = Key(w, key_node, container)
    if (held.has_factory or held.missing) and isinstance(node, ast.Subscript):
        return _with_factory(w, node, held, key)
    if isinstance(node, ast.Call):
        key.check_types_meet(w, node)
        if default is None or is_none(w.value(default)):
            raise w.refusal(
                Cause.PYTHON_OBJECT,
                f"{w.quoted(node)} gives None for a missing key, which a graph cannot",
            )
    else:
        w.heed(errors.check_uncaught(w, node, "KeyError LookupError"))
        w.heed(effects.check_assertions_kept(w, node, "a missing key"))
        w.heed(targets.check_converted_assertion(w, node, "a missing key"))
    mapping = w.code(container)
    if picks_callable(w, node) and default is None:
        return w.call(w.names.helper("_index"), mapping, key.text)
    values = [*parts(held), w.value(default)] if default else [*parts(held)] or [UNKNOWN]
    if w.holds(node, Unknown):
        raise w.refusal(Cause.VALUE_UNSEEN, f"the values of {w.quoted(container)} are not in sight")
    may_be_empty = default is None and not held.items and _is_guarded(w, node)
    dtype = value_dtype(w, node, values, may_be_empty)
    has_table = table_works(w, node, held, key)
    if has_table and key.is_hashable and all(isinstance(value, Scalar) for value in values):
        if default is None:
            helper = w.names.helper("_lookup_item" if may_be_empty else "_lookup")
            return w.call(helper, mapping, key.text, dtype)
        return w.call(w.names.helper("_lookup_or"), mapping, key.text, w.code(default), dtype)
    if may_be_empty:
        w.doubt(Cause.ERROR_DIFFERS, f"the graph cannot be built if {w.quoted(container)} is empty")
    mapping = w.reusable(mapping, "mapping")
    if default is not None and w.is_tensor(default) and not any(map(is_graph_valued, parts(held))):
        _check_held_by(w, container, parts(held), w.dtype_of(node))
        return _with_tensor_default(w, node, mapping, key, default)
    listed = (
        w.fill("[*$mapping.values(), $default]", mapping=mapping, default=w.code(default))
        if default
        else w.fill("list($mapping.values())", mapping=mapping)
    )
    table = w.fill(
        "tf.stack($x)" if has_tensors(values) else "tf.constant($x, $dtype)", x=listed, dtype=dtype
    )
    if has_table and not key.is_hashable:
        found = w.call(
            w.names.helper("_find"), mapping, key.text, "" if default else "required=True"
        )
        return w.call("tf.gather", table, found)
    finder = w.names.helper("_index_or_end" if default else "_index")
    return w.call("tf.gather", table, w.call(finder, mapping, key.text))


def _is_guarded(w: Writer, node: ast.AST) -> bool:
    """Might a condition on a tensor keep the code from ever running?"""
    tests = (
        getattr(each, "test", each)
        for frame in w.analysis.frames_above(w.traced_frames(node))
        if frame.traced and frame.module is w.module
        for each in ast.walk(frame.node)
        if isinstance(each, ast.If | ast.IfExp | ast.BoolOp)
    )
    return any(map(w.is_tensor, tests))


def _with_factory(w: Writer, node: ast.Subscript, held: Dict, key: Key) -> str:
    """A defaultdict, a Counter or a class with `__missing__` makes up the value of a missing key."""
    key.check_types_meet(w, node)
    values = [*parts(held), *filter(None, [held.missing])]
    if not (values and all(isinstance(value, Scalar) for value in values)):
        raise w.refusal(
            Cause.RUNS_ONCE, f"{w.quoted(node.value)} makes up a value for a missing key"
        )
    if held.missing is None:
        reason = f"{w.quoted(node.value)} no longer gains the keys that it is asked for"
        w.doubt(Cause.TYPE_CHANGES, reason)
    mapping, dtype = w.reusable(w.code(node.value), "mapping"), value_dtype(w, node, values)
    default = w.fill("$x.__missing__(None)" if held.missing else "$x.copy()[None]", x=mapping)
    has_table = table_works(w, node, held, key)
    if has_table and key.is_hashable:
        return w.call(w.names.helper("_lookup_or"), mapping, key.text, default, dtype)
    index = w.call(w.names.helper("_find" if has_table else "_index_or_end"), mapping, key.text)
    return w.fill(
        "tf.gather(tf.constant([*$mapping.values(), $default], $dtype), $index)",
        mapping=mapping, default=default, dtype=dtype, index=index,
    )  # fmt: skip


def _check_held_by(w: Writer, container: ast.expr, values: list[Value], dtype: DType) -> None:
    """The values take the dtype of a default that is a tensor, in which they could wrap around."""
    if dtypes.kind(dtype) != "i" or not dtypes.is_known(dtype):
        return
    low = 0 if dtypes.is_unsigned(dtype) else -(2 ** (dtypes.bits(dtype) - 1))
    fitting = range(low, low + 2 ** dtypes.bits(dtype))
    for value in values:
        number = known(value, None)
        if python_type(value) == "float" or (type(number) is int and number not in fitting):
            raise w.refusal(Cause.TOO_NARROW, f"a value of {w.quoted(container)} is no {dtype}")
        if number is None and dtype != "int64":
            w.doubt(
                Cause.VALUE_UNSEEN, f"the values of {w.quoted(container)} may not fit in {dtype}"
            )


def _with_tensor_default(
    w: Writer, node: ast.AST, mapping: str, key: Key, default: ast.expr
) -> str:
    """`remap.get(label, label)`."""
    dtype = w.dtype_of(node)
    fallback = w.reusable(as_dtype(w, default, dtype), "default")
    index = w.reusable(w.call(w.names.helper("_index_or_end"), mapping, key.text), "index")
    padding = '""' if dtype == "string" else "0"
    return w.fill(
        f"tf.where($index < len($mapping), tf.gather(tf.constant([*$mapping.values(), {padding}], $default.dtype), $index), $default)",
        index=index, mapping=mapping, default=fallback,
    )  # fmt: skip
