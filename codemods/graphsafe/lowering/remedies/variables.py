"""Variables that a traced function makes on each call, and uses as plain values."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.frames import DATASET_TRACES, TraceKind
from graphsafe.analysis.domain.values import Tensor
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.lowering.core.casts import recast, spell
from graphsafe.lowering.core.writer import Writer

_UPDATES = {"assign": "=", "assign_add": "+=", "assign_sub": "-="}


def as_plain_tensor(w: Writer, call: ast.Call) -> None:
    """Each eager call starts from the initial value, so a local tensor does the same work."""
    statement = w.near = w.module.statement_of(call)
    variable = w.value(call)
    if not isinstance(variable, Tensor):
        raise w.refuse_use(call)
    given = w.arguments(call, ["initial_value"])
    initial = given.get("initial_value") or given.get("value")
    if (
        initial is None
        or isinstance(initial, ast.Lambda)
        or not set(given) <= {"initial_value", "value", "dtype", "trainable", "name"}
    ):
        raise w.refuse_use(call)
    store = (
        statement.targets[0]
        if isinstance(statement, ast.Assign) and statement.value is call
        else None
    )
    if store is not None and not isinstance(store, ast.Name):
        raise w.refusal(
            Cause.MAKES_VARIABLES,
            "it is kept on an object; create it once, in __init__ or under `if ... is None`",
        )
    uses: list[ast.expr] = [*w.flow(call).readers(store)] if store else [call]
    _check_not_returned(w, call, uses)
    edits = [edit for use in uses if (edit := _use(w, use, variable))]
    w.near = statement
    text = w.text(initial)
    if w.is_tensor(initial):
        text = recast(w, text, w.dtype_of(initial), variable.dtype)
        is_cut = (
            w.has_gradients(call)
            and dtypes.kind(variable.dtype) in "f?"
            and not w.callee(initial).startswith(("tf.zeros", "tf.ones", "tf.constant"))
        )
        text = w.call("tf.stop_gradient", text) if is_cut else text
    elif "dtype" in given:
        text = w.call("tf.constant", text, w.text(given["dtype"]))
    else:
        is_default = w.dtype_of(initial) == variable.dtype
        text = w.call("tf.constant", text, "" if is_default else spell(w, variable.dtype))
    for node, new in [(call, text), *edits]:
        w.edit.replace(node, new)


def check_only_read(w: Writer, call: ast.Call) -> None:
    """Refuse unless a tensor can stand for the variable that this call makes, with no other edit."""
    statement, variable = w.module.statement_of(call), w.value(call)
    uses: list[ast.expr] = [call]
    if isinstance(statement, ast.Assign) and statement.value is call:
        (store, *others) = statement.targets
        if others or not isinstance(store, ast.Name):
            raise w.refusal(
                Cause.MAKES_VARIABLES, "its variable is kept; create it outside the graph"
            )
        uses = list(w.flow(call).readers(store))
    if not isinstance(variable, Tensor) or any(_use(w, use, variable) for use in uses):
        raise w.refusal(
            Cause.MAKES_VARIABLES, "its variable is updated; create it outside the graph"
        )
    if any(
        isinstance(w.module.statement_of(use), ast.Return) and _is_handed_on(w, use) for use in uses
    ):
        w.doubt(Cause.TYPE_CHANGES, "its callers would get a tensor where they get a variable")
    w.near = statement


def _is_handed_on(w: Writer, use: ast.expr) -> bool:
    return isinstance(w.parent(use), ast.Return | ast.Tuple)


def _use(w: Writer, use: ast.expr, variable: Tensor) -> tuple[ast.AST, str] | None:
    """The edit that one use of the variable needs."""
    parent = w.parent(use)
    name = w.text(use)
    statement = w.near = w.module.statement_of(use)
    if (
        w.scope_of(use) is not w.scope_of(statement) and isinstance(parent, ast.Attribute)
    ) or w.scope_of(use) is not w.scope_of(variable.site or use):
        raise w.refusal(Cause.MAKES_VARIABLES, f"`{name}` is used in a nested function")
    match parent, w.parent(parent):
        case ast.Attribute(attr=method), ast.Call(args=[value]) as call if (
            method in _UPDATES and w.parent(call) is statement and isinstance(statement, ast.Expr)
        ):
            if not w.is_tensor(value) and method == "assign":
                return statement, w.fill(f"{name} = tf.constant($x, {name}.dtype)", x=w.text(value))
            cuts = (
                w.is_tensor(value)
                and w.has_gradients(use)
                and w.analysis.takes_gradients
                and dtypes.kind(variable.dtype) != "i"
            )
            return statement, w.fill(
                f"{name} {_UPDATES[method]} " + ("tf.stop_gradient($x)" if cuts else "$x"),
                x=w.text(value),
            )
        case ast.Attribute(attr="read_value" | "value"), ast.Call() as call:
            return call, name
        case ast.Subscript(), ast.Attribute(attr="assign") as method_node if isinstance(
            statement, ast.Expr
        ) and isinstance(update := w.parent(method_node), ast.Call):
            # The next pass turns this into a scatter.
            return statement, f"{w.text(parent)} = {w.text(update.args[0])}"
        case (
            ast.Attribute(attr="shape" | "dtype")
            | ast.BinOp()
            | ast.Compare()
            | ast.UnaryOp()
            | ast.Subscript()
            | ast.Return(),
            _,
        ):
            return None
        case ast.Tuple(), ast.Return():
            return None
    consumer = next(
        above
        for above in w.module.ancestors(use)
        if not isinstance(above, ast.List | ast.Tuple | ast.keyword)
    )
    callee = w.callee(consumer)
    is_math = callee.startswith(("keras.backend.", "keras.ops.", "tf.nn.", "tf.linalg."))
    if registry.op(callee) or (is_math and "update" not in callee and "set_value" not in callee):
        return None
    raise w.refusal(
        Cause.MAKES_VARIABLES,
        f"{w.quoted(consumer)} may need `{name}` to be a variable; create it once, outside the traced function",
    )


def _check_not_returned(w: Writer, call: ast.Call, uses: list[ast.expr]) -> None:
    """A caller can assign to a variable that it is handed, and a tape watches it."""
    holders = (
        w.parent(w.parent(use)) if isinstance(w.parent(use), ast.Tuple) else w.parent(use)
        for use in uses
    )
    if not any(isinstance(holder, ast.Return) for holder in holders):
        return
    if not any(
        getattr(w.parent(use), "attr", "") in _UPDATES or isinstance(w.parent(use), ast.Subscript)
        for use in uses
    ):
        raise w.refusal(
            Cause.MAKES_VARIABLES,
            "it is made for its callers; create it outside the traced function",
        )
    entries = [
        frame
        for frame in w.frames(call)
        if w.analysis.kinds_entering([frame]) & {*DATASET_TRACES, TraceKind.KERAS}
    ]
    is_watched = w.analysis.takes_gradients and w.kind(call) in "f?"
    updates = any(
        name in module.source.text
        for module in w.analysis.mentioning(w.module)
        if module is not w.module
        for name in _UPDATES
    )
    if len(entries) < len(w.frames(call)) and (
        is_watched or updates or _is_updated_outside(w, call)
    ):
        w.doubt(Cause.TYPE_CHANGES, "its callers would get a tensor where they get a variable")


def _is_updated_outside(w: Writer, call: ast.Call) -> bool:
    updates = (node for node in ast.walk(w.module.tree) if getattr(node, "attr", "") in _UPDATES)
    return any(w.scope_of(node) is not w.scope_of(call) for node in updates)
