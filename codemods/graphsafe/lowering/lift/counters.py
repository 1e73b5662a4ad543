"""A Python counter on an object, as a tf.Variable."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.values import Scalar, Tensor
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, spell
from graphsafe.lowering.core.writer import Writer


def prepare(w: Writer, target: ast.Attribute) -> list[ast.stmt]:
    """Plan the new form of every store to the attribute, and return those statements."""
    owner = next(above for above in w.module.ancestors(target) if isinstance(above, ast.ClassDef))
    stores = [
        n
        for n in ast.walk(w.module.tree)
        if isinstance(n, ast.Attribute) and n.attr == target.attr and isinstance(n.ctx, ast.Store)
    ]
    own = [
        store
        for store in stores
        if w.text(store) == w.text(target) and owner in w.module.ancestors(store)
    ]
    starts = [store for store in own if getattr(w.scope_of(store), "name", "") == "__init__"]
    if (
        len(own) < len(stores)
        or len(starts) != 1
        or w.parent(w.parent(starts[0])) is not w.scope_of(starts[0])
    ):
        raise w.refusal(
            Cause.MAKES_VARIABLES,
            f"`{target.attr}` is not set once in __init__ and otherwise only by its own class",
        )
    if not w.holds(target, Tensor) or w.rank(target) != 0:
        raise w.refusal(
            Cause.SHAPES_DIFFER,
            f"`{target.attr}` is a Python number that turns into a tensor of another shape",
        )
    dtype = w.dtype_of(target)
    if dtype not in w.width:
        raise w.too_narrow(f"`{target.attr}` is a Python number that turns into a {dtype} tensor")
    w.doubt(
        Cause.TYPE_CHANGES,
        f"`{target.attr}` becomes a tf.Variable, which checkpoints save and code out of sight may not expect",
    )
    statements: list[ast.stmt] = []
    for store in own:
        statement = w.near = w.module.statement_of(store)
        if (
            not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign)
            or not statement.value
            or w.parent(store) is not statement
        ):
            raise w.refuse_use(statement)
        if dtypes.kind(dtype) == "i" and w.kind(statement.value) == "f":
            raise w.refusal(
                Cause.DTYPES_DIFFER, f"`{target.attr}` is an int at first and a float later"
            )
        name, value = w.text(store), as_dtype(w, statement.value, dtype)
        if store in starts:
            start = statement.value
            is_default = w.holds(start, Scalar) and w.dtype_of(start) == dtype
            option = "" if is_default else f"dtype={spell(w, dtype)}"
            variable = w.fill("tf.Variable($x, $dtype, trainable=False)", x=value, dtype=option)
            w.plan.overrides[statement] = w.edit.splice(statement, {start: variable})
        elif not isinstance(statement, ast.AugAssign):
            w.plan.overrides[statement] = w.call(f"{name}.assign", value)
        elif isinstance(statement.op, ast.Add | ast.Sub):
            method = "assign_add" if isinstance(statement.op, ast.Add) else "assign_sub"
            w.plan.overrides[statement] = w.call(f"{name}.{method}", value)
        elif isinstance(statement.op, ast.Mult):
            w.plan.overrides[statement] = w.fill(f"{name}.assign({name} * $x)", x=value)
        else:
            raise w.refuse_use(statement)
        statements.append(statement)
    return statements
