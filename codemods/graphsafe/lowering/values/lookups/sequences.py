"""`items[index]`, and a call of the function that a tensor picks."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import element_of
from graphsafe.analysis.domain.values import (
    Dict,
    Seq,
    Tensor,
    Unknown,
    parts,
)
from graphsafe.fitness.checks import errors
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.syntax import has_starred, passed_to
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import indexing
from graphsafe.lowering.values.lookups.keys import (
    as_scalar,
    check_container,
    is_variable,
    unwrapped,
)
from graphsafe.lowering.values.lookups.picked import has_tensors, picks_callable, value_dtype
from graphsafe.rewrite.code import ATOM, Code


def sequence_item(w: Writer, node: ast.Subscript) -> str:
    """`items[index]`, for a list, a tuple or a NumPy constant."""
    held = check_container(w, node.value, node)
    w.heed(errors.check_uncaught(w, node, "IndexError LookupError"))
    if w.under_xla(node):
        w.doubt(Cause.XLA_DIFFERS, "XLA clamps an index that is out of range, where Python fails")
    items = w.code(node.value)
    index, is_one_number = unwrapped(w, node.slice)
    if isinstance(held, Tensor):
        if is_variable(w, index) and w.kind(index) == "i" and w.rank(index) == 0:
            return indexing.taken(w, items, index)
        if is_one_number and w.rank(index) != 0:
            return w.subscript(w.call("tf.constant", items), _list_index(w, index, is_one_number))
        return indexing.array_subscript(w, node, w.call("tf.constant", items))
    if picks_callable(w, node):
        # Unlike switch_case, indexing counts from the end and fails out of range.
        return w.fill(
            "tf.range(len($items))[$index]", items=items, index=_list_index(w, index, is_one_number)
        )
    if w.holds(node, Unknown):
        raise w.refusal(Cause.VALUE_UNSEEN, f"the items of {w.quoted(node.value)} are not in sight")
    dtype = value_dtype(w, node, parts(held))
    if has_tensors(parts(held)):
        if not shapes.is_known(to_tensor(element_of(held)).shape if isinstance(held, Seq) else ()):
            w.doubt(
                Cause.SHAPE_UNSEEN,
                f"the tensors in {w.quoted(node.value)} are stacked, so they must have one shape",
                may_fail=True,
            )
        table = w.call("tf.stack", as_dtype(w, node.value, w.dtype_of(node)))
    else:
        listed = items if getattr(held, "kind", "") in ("list", "tuple") else w.call("list", items)
        table = w.call("tf.constant", listed, dtype)
    if (w.rank(index) and not is_one_number) or w.batched:
        return indexing.taken(w, table, index)
    return w.subscript(table, _list_index(w, index, is_one_number))


def _list_index(w: Writer, index: ast.expr, is_one_number: bool) -> str:
    dtype = w.dtype_of(index)
    if dtypes.kind(dtype) in "fs":
        raise w.refusal(Cause.DTYPES_DIFFER, f"the index {w.quoted(index)} is not an integer")
    text = w.code(index) if dtype in ("int32", "int64") else as_dtype(w, index, "int64")
    text = w.call("tf.convert_to_tensor", text) if is_variable(w, index) else text
    return as_scalar(w, index, text) if is_one_number else text


def switch(w: Writer, call: ast.Call) -> str:
    """Call the function or layer that a tensor picks. Its lookup gives the position."""
    picker = w.definition(call.func) if isinstance(call.func, ast.Name) else call.func
    if isinstance(picker, ast.Subscript) and w.is_tensor(picker.slice):
        container = picker.value
    elif isinstance(picker, ast.Call) and w.event(picker, Hazard.RANDOM) and picker.args:
        container = picker.args[0]
    else:
        raise w.refusal(
            Cause.PYTHON_OBJECT,
            f"{w.quoted(call.func)} is a Python object that a graph cannot pick",
        )
    if w.lifted(call) or not w.holds(call, Tensor | Seq | Unknown):
        raise w.refuse_use(call)
    if w.holds(call, Tensor) and dtypes.is_mixed(w.dtype_of(call)):
        raise w.refusal(
            Cause.DTYPES_DIFFER, f"the functions in {w.quoted(container)} return different dtypes"
        )
    w.check_traceable_once(call, [call])
    index = w.code(call.func)
    with w.inside_lambda():
        if isinstance(container, ast.List | ast.Tuple) and not has_starred(container.elts):
            calls = [
                w.fill("lambda: $call", call=_called(w, call, Code(w.code(item)).within(ATOM)))
                for item in container.elts
            ]
            branches = f"[{', '.join(calls)}]"
        else:
            name = w.names.fresh("branch")
            listed = w.code(container) + ".values()" * w.holds(container, Dict)
            branches = w.fill(
                f"[lambda {name}={name}: $call for {name} in $items]",
                call=_called(w, call, name),
                items=listed,
            )
    return w.call("tf.switch_case", index, branches)


def _called(w: Writer, call: ast.Call, function: str) -> str:
    changes = {argument: w.code(argument) for argument in passed_to(call)}
    return w.edit.splice(call, {call.func: function, **changes})
