"""Tell state that a graph would lose from state that is set up once, and update variables."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.domain.hazards import Event, Form, Hazard
from graphsafe.analysis.domain.values import Instance, Scalar, Tensor, holds_symbolic
from graphsafe.analysis.models import keras
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.view import View
from graphsafe.lowering.core.writer import Writer


def depends_on_earlier_calls(w: View, event: Event) -> bool:
    """Does this change build on the last one, so that making it once gives another result?"""
    node = event.node
    statement = w.module.statement_of(node)
    if _may_run_once(w, event):
        return False
    if event.form is Form.CONTAINER:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            written = w.text(node.func.value)
            is_reset = _is_reset(w, written, statement) or f"{written}.clear()" in w.text(
                w.scope_of(node)
            )
            is_setup = _is_guarded_by(w, node, written) and not any(
                map(holds_symbolic, event.values[1:])
            )
            return not (is_reset or is_setup)
        return True
    written = w.text(node)
    value = getattr(statement, "value", None)
    is_bounded = w.callee(value or node) in ("builtins.min", "builtins.max")  # a decay with a floor
    computed = vars(value)["args"] if is_bounded else [value]
    is_computed = isinstance(statement, ast.AugAssign) or any(
        isinstance(each, ast.BinOp) and written in map(w.text, filter(_is_read, ast.walk(each)))
        for each in computed
    )
    is_number = isinstance(event.values[0], Scalar | Tensor)
    return is_computed and is_number and not _is_reset(w, written, statement)


def _is_read(node: ast.AST) -> bool:
    return isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)


def guards_own_store(w: View, event: Event) -> bool:
    """`if warned: return`, in the one function that sets `warned`: that is meant to happen once."""
    statement = w.module.statement_of(event.node)
    return isinstance(statement, ast.If) and event.name == getattr(event.frame.node, "name", None)


def is_lost_update(w: View, node: ast.AST) -> bool:
    """Is it a counter or a growing list? Those have findings of their own, some with a fix."""
    return any(
        event.hazard is Hazard.APPEND
        or (event.hazard is Hazard.STATE and depends_on_earlier_calls(w, event))
        for event in w.index.events.get(node, ())
    )


def _may_run_once(w: View, event: Event) -> bool:
    """A decorator may limit a function to its first call, and tf.while_loop may run eagerly."""
    decorators = getattr(event.frame.node, "decorator_list", [])
    trace = w.analysis.trace_of(event.frame)
    is_guessed = trace is not None and trace.kind is TraceKind.OP
    return is_guessed or any("function" not in w.text(decorator) for decorator in decorators)


def _is_reset(w: View, written: str, before: ast.stmt) -> bool:
    """Does the same function assign it afresh before the statement?"""
    return any(
        written in map(w.text, node.targets) and written not in w.text(node.value)
        for node in ast.walk(w.scope_of(before))
        if isinstance(node, ast.Assign) and node.lineno < before.lineno
    )


def _is_guarded_by(w: View, node: ast.AST, written: str) -> bool:
    """Does a test around it read the container, or a flag that this function or Keras sets?"""
    stores = (n for n in ast.walk(w.scope_of(node)) if isinstance(n, ast.Attribute))
    flags = {w.text(store) for store in stores if isinstance(store.ctx, ast.Store)}

    def is_flag(read: ast.AST) -> bool:
        if not isinstance(read, ast.Attribute):
            return False
        is_of_keras = read.attr == "built" and bool(keras.kind_of(w.value(read.value)))
        return is_of_keras or w.text(read) in flags

    tests = (above.test for above in w.module.ancestors(node) if isinstance(above, ast.If))
    return any(written in w.text(test) or any(map(is_flag, ast.walk(test))) for test in tests)


def is_made_on_every_call(w: View, event: Event) -> bool:
    """False where a condition, or an object that keeps the result, may make it a one-time step."""
    node, frame = event.node, event.frame
    is_kept = node in w.analysis.world.uses.kept
    if any(
        isinstance(above, ast.If | ast.IfExp | ast.Try)
        for above in w.module.ancestors(node)
        if w.scope_of(above) is w.scope_of(node)
    ):
        if is_kept or not isinstance(event.values[0], Tensor):
            return False
    if frame in w.analysis.traces_entering:
        return not is_kept or not getattr(frame.node, "decorator_list", [])[1:]
    return not is_kept and not _is_returned(node, frame)


def _is_returned(site: ast.AST, frame: Frame) -> bool:
    return isinstance(frame.result, Tensor | Instance) and frame.result.site is site


def update_in_place(w: Writer, target: ast.AST) -> None:
    """`variable += x`, which raises eagerly too."""
    statement = w.module.statement_of(target)
    if not (isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add | ast.Sub)):
        raise w.refusal(
            Cause.MAKES_VARIABLES,
            "eagerly this replaces the variable with a tensor; use .assign if it is meant to stay one",
        )
    method = "assign_add" if isinstance(statement.op, ast.Add) else "assign_sub"
    w.edit.replace(
        statement,
        w.fill(f"$variable.{method}($x)", variable=w.text(target), x=w.text(statement.value)),
    )
