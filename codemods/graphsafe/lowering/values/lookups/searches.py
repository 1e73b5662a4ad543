"""`key in items` and `items.index(key)`."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.values import (
    Seq,
    Stack,
    Tensor,
    is_graph_valued,
    is_real,
    parts,
)
from graphsafe.fitness.checks import effects, errors, targets
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, cast
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.conditions import negated
from graphsafe.lowering.values.lookups import growing
from graphsafe.lowering.values.lookups.keys import (
    Key,
    check_container,
    table_works,
)
from graphsafe.lowering.values.lookups.rows import among_rows
from graphsafe.rewrite.code import Code


def membership(w: Writer, node: ast.Compare) -> str:
    if len(node.ops) > 1:
        raise w.refuse_use(node)
    container = node.comparators[0]
    held = check_container(w, container, node)
    if getattr(held, "kind", "") == "iterator" and not isinstance(
        container, ast.Call | ast.GeneratorExp
    ):
        raise w.refusal(Cause.PYTHON_OBJECT, f"a search uses up a part of {w.quoted(container)}")
    if w.is_tensor(container) or any(map(is_graph_valued, parts(held))):
        test = _among_tensors(w, node.left, container)
    elif w.holds(node.left, Stack | Seq):
        test = among_rows(w, node.left, container)
    elif uses := growing.uses_of(w, node, held):
        test = growing.as_variable(w, node, uses)
    else:
        key = Key(w, node.left, container)
        key.check_types_meet(w, node)
        items = w.code(container)
        if (
            isinstance(container, ast.Call)
            and w.callee(container) == "builtins.range"
            and len(container.args) < 3
            and dtypes.kind(key.dtype) == "i"
        ):
            test = _in_range(w, key, container)
        elif table_works(w, node, held, key):
            test = w.call(
                w.names.helper("_contains" if key.is_hashable else "_is_in"), items, key.text
            )
        elif _compares_directly(w, key, container):
            items = f"[{Code(items).items}]" if isinstance(container, ast.Set) else items
            test = w.fill("tf.reduce_any(tf.equal($key, $items))", key=key.text, items=items)
        else:
            if isinstance(held, Tensor) and w.rank(container) != 1:
                items = w.fill("$x.ravel()", x=items)
            matches = w.call(w.names.helper("_matches"), items, key.text)
            test = w.fill("tf.reduce_any($x, axis=-1)", x=matches)
    return negated(w, node, test) if isinstance(node.ops[0], ast.NotIn) else test


def _compares_directly(w: Writer, key: Key, container: ast.expr) -> bool:
    """Can written-out constants take the key's dtype without loss?"""
    if not (
        key.is_scalar and isinstance(container, ast.List | ast.Tuple | ast.Set) and container.elts
    ):
        return False
    values = [w.constant(item) for item in container.elts]
    if key.dtype in ("int32", "int64"):
        return all(type(value) is int and abs(value) < 2**31 for value in values)
    is_enclosed = w.text(container)[0] in "([{"
    return (
        is_enclosed
        and key.dtype == "string"
        and all(isinstance(value, str | bytes) for value in values)
    )


def _in_range(w: Writer, key: Key, call: ast.Call) -> str:
    is_usable = key.dtype in ("int32", "int64")
    text = w.reusable(key.text if is_usable else cast(w, key.text, key.dtype, "int64"), "key")
    start, stop = ["0", *map(w.code, call.args)][-2:]
    return w.fill("tf.logical_and($key >= $start, $key < $stop)", key=text, start=start, stop=stop)


def _among_tensors(w: Writer, needle: ast.expr, container: ast.expr) -> str:
    dtype = w.dtype_of(container)
    if (
        w.is_tensor(needle)
        and not w.is_real(container)
        and not any(map(is_real, parts(w.value(container))))
    ):
        dtype = dtypes.promote(dtype, w.dtype_of(needle))
    if w.batched:
        key, items = as_dtype(w, needle, dtype), as_dtype(w, container, dtype)
        return w.fill("tf.reduce_any(tf.equal($x[..., None], $y), axis=-1)", x=key, y=items)
    if getattr(w.value(container), "kind", "") == "set":
        raise w.refuse_use(container)
    peer = container if w.is_tensor(container) else None
    items = w.code(container) if dtype == w.dtype_of(container) else as_dtype(w, container, dtype)
    return w.fill(
        "tf.reduce_any(tf.equal($items, $x))", items=items, x=as_dtype(w, needle, dtype, peer)
    )


def position(w: Writer, call: ast.Call, container: ast.expr) -> str:
    """`items.index(key)`."""
    held = check_container(w, container, call)
    if len(call.args) != 1 or any(map(is_graph_valued, parts(held))):
        raise w.refuse_use(call)
    w.heed(errors.check_uncaught(w, call, "ValueError"))
    w.heed(effects.check_assertions_kept(w, call, "a missing item"))
    w.heed(targets.check_converted_assertion(w, call, "a missing item"))
    key = Key(w, call.args[0], container)
    text = w.call(w.names.helper("_index"), w.code(container), key.text)
    return cast(w, text, "int32", w.dtype_of(call))
