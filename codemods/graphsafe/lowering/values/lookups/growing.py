"""A set or a list that eager code changes between the calls of a graph, as a tf.Variable."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Seq, Value
from graphsafe.analysis.program.flow import last_word
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import cast, spell
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.lookups.keys import Key

_ADD_ONE = "$items.assign(tf.concat([$items, [$x]], 0))"
_ADD_ALL = "$items.assign(tf.concat([$items, list($x)], 0))"
# Duplicates do no harm, since the container is only ever searched.
_CHANGES = {
    "add": _ADD_ONE,
    "append": _ADD_ONE,
    "update": _ADD_ALL,
    "extend": _ADD_ALL,
    "discard": "$items.assign($items[$items != $x])",
    "clear": "$items.assign($items[:0])",
}
Uses = tuple[ast.expr, list[ast.Call]]


def uses_of(w: Writer, test: ast.Compare, held: Value) -> Uses | None:
    """What makes the container and what changes it, if it goes stale and nothing else uses it."""
    container = test.comparators[0]
    is_named = isinstance(container, ast.Name | ast.Attribute)
    if not (w.event(test, Hazard.STALE) and is_named and isinstance(held, Seq)):
        return None
    word, starts, changes = last_word(container), [], []
    if any(m is not w.module and word in m.spelt for m in w.analysis.mentioning(w.module)):
        return None
    for use in w.module.spelt[word]:
        if use is container:
            continue
        if w.traced_frames(use):
            return None
        match w.parent(use), w.parent(w.parent(use)):
            case ast.Assign([target], value), _ if target is use and _listed(w, value) is not None:
                starts.append(value)
            case ast.Attribute(attr=name), ast.Call(keywords=[]) as call if name in _CHANGES:
                is_plain = len(call.args) == (name != "clear") and w.value(use) is held
                if not (is_plain and isinstance(w.parent(call), ast.Expr)):
                    return None
                changes.append(call)
            case _:
                return None
    return (starts[0], changes) if len(starts) == 1 and changes else None


def _listed(w: Writer, start: ast.expr) -> str | None:
    """The items of a new container, as a list."""
    if isinstance(start, ast.Set | ast.List):
        return f"[{w.text(start)[1:-1]}]"
    if isinstance(start, ast.Call) and w.callee(start) in ("builtins.set", "builtins.list"):
        return w.call("list", w.text(start.args[0])) if start.args else "[]"
    return None


def as_variable(w: Writer, test: ast.Compare, uses: Uses) -> str:
    container, (start, changes) = test.comparators[0], uses
    key = Key(w, test.left, container)
    key.check_types_meet(w, test)
    kind = dtypes.kind(key.dtype)
    if kind not in "is" or python_type(key.items) not in ("int", "str", "bytes", "any", ""):
        raise w.refusal(
            Cause.STALE_READ, f"{w.quoted(container)} changes between calls, and has no one dtype"
        )
    w.doubt(
        Cause.TYPE_CHANGES,
        f"{w.quoted(container)} becomes a tf.Variable, which checkpoints save and code out of sight may not expect",
    )
    dtype = "int64" if kind == "i" else "string"
    w.plan.overrides[start] = w.fill(
        "tf.Variable($items, trainable=False, dtype=$dtype, shape=[None])",
        items=_listed(w, start) or "",
        dtype=spell(w, dtype),
    )
    for call in changes:
        assert isinstance(call.func, ast.Attribute)
        items, given = w.text(call.func.value), "".join(map(w.text, call.args))
        w.plan.overrides[call] = w.fill(_CHANGES[call.func.attr], items=items, x=given)
        w.draft.settled.append(w.module.statement_of(call))
    sought = cast(w, key.text, key.dtype, "int64") if kind == "i" else key.text
    pattern = "tf.equal($items, $x)" if key.is_scalar else "tf.equal($items, $x[..., None]), -1"
    return w.fill(f"tf.reduce_any({pattern})", items=w.text(container), x=sought)
