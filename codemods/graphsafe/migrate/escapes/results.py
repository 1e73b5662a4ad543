"""A graph returns tensors, so its callers convert what used to be a Python or NumPy value."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all, without_none
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Dict,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Value,
    has_role,
    is_none,
    is_real,
    parts,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.fitness.callers import eager_calls
from graphsafe.fitness.objections import Cause, Objection
from graphsafe.lowering.core.writer import Writer
from graphsafe.migrate.policy import Held
from graphsafe.migrate.trial import Trial, WriterFor


def keep_result_types(trial: Trial, frames: list[Frame], writer: WriterFor) -> None:
    result = join_all(frame.result or UNKNOWN for frame in frames)
    module, function = frames[0].module, frames[0].node
    links = eager_calls(trial.analysis, frames)
    is_dropped = bool(links) and all(
        isinstance(caller.module.parent(call), ast.Expr) for caller, call in links
    )
    if not is_dropped and any(has_role(leaf, Role.VARIABLE) for leaf in keras.leaves(result)):
        raise Held(
            Cause.CALLERS_DIFFER,
            "its callers would get a variable's value, and not the variable",
            module,
            function,
        )
    patterns = [_conversion(module, function, part) for part in parts(result) or [result]]
    if not any(patterns):
        return
    _check_only_called(module, function)
    if not links:
        trial.doubts.append(
            Objection(
                Cause.CALLERS_UNSEEN,
                "callers out of sight would get tensors from it",
                module,
                function,
            )
        )
    for call, caller in {call: caller for caller, call in links}.items():
        _convert_at(writer(caller.module, call), call, result, patterns)
    for statement in walk_scope(function.body if isinstance(function, ast.FunctionDef) else []):
        if isinstance(statement, ast.Return) and statement.value:
            w = writer(module, statement)
            value = statement.value
            items = (
                value.values
                if isinstance(value, ast.Dict)
                else value.elts
                if isinstance(value, ast.Tuple | ast.List)
                else [value]
            )
            w.edit.replace(
                statement,
                w.edit.splice(statement, {item: w.text(_tensor_inside(w, item)) for item in items}),
            )


def _check_only_called(module: Module, function: ast.AST) -> None:
    """Where it is handed to other code, as to `map`, there is no call to convert."""
    name = getattr(function, "name", None)
    for node in ast.walk(module.tree):
        is_named = getattr(node, "id", "") == name or getattr(node, "attr", "") == name
        if is_named and getattr(module.parent(node), "func", None) is not node:
            raise Held(
                Cause.CALLERS_DIFFER,
                "the code that it is given to would get tensors for Python values",
                module,
                node,
            )


def _conversion(module: Module, function: ast.AST, value: Value) -> str:
    value = without_none(value)
    if is_real(value) or is_none(value) or isinstance(value, Unknown):
        return ""
    if has_role(value, Role.ARRAY):
        return "$x.numpy()"
    python = (
        value.type
        if isinstance(value, Scalar)
        else dtypes.PYTHON_TYPE.get(dtypes.kind(value.dtype), "")
        if isinstance(value, Tensor)
        else ""
    )
    if python in ("int", "float", "bool"):
        return f"{python}($x)"
    if isinstance(value, Seq | Dict) and not any(
        _conversion(module, function, part) for part in parts(value)
    ):
        return ""
    raise Held(
        Cause.CALLERS_DIFFER,
        "its callers would get tensors for Python values"
        if not isinstance(value, Stack)
        else "its callers would get a tensor for a list",
        module,
        function,
    )


def _tensor_inside(w: Writer, node: ast.expr) -> ast.expr:
    """`loss`, from `float(loss.numpy())`."""
    inner = node
    while isinstance(inner, ast.Call) and not is_real(w.value(inner)):
        if (
            isinstance(inner.func, ast.Attribute)
            and inner.func.attr in ("numpy", "item")
            and not inner.args
        ):
            inner = inner.func.value
        elif w.callee(inner) in ("builtins.float", "builtins.int", "builtins.bool") and inner.args:
            inner = inner.args[0]
        else:
            break
    return inner if is_real(w.value(inner)) else node


def _convert_at(w: Writer, call: ast.Call, result: Value, patterns: list[str]) -> None:
    parent = w.parent(call)
    if isinstance(parent, ast.Expr):
        return
    if not isinstance(result, Seq | Dict):
        if w.callee(parent) not in ("builtins.float", "builtins.int"):
            w.edit.replace(call, w.fill(patterns[0], x=w.text(call)))
    elif (
        isinstance(parent, ast.Assign)
        and isinstance(target := parent.targets[0], ast.Tuple | ast.List)
        and len(target.elts) == len(patterns)
    ):
        names = (w.text(name) for name in target.elts)
        lines = [
            f"{name} = {w.fill(pattern, x=name)}"
            for name, pattern in zip(names, patterns, strict=True)
            if pattern and name != "_"
        ]
        w.edit.replace(parent, w.edit.lines(parent, [w.text(parent), *lines]))
    elif len(set(patterns)) > 1 or (isinstance(result, Seq) and result.fields):
        raise w.refusal(
            Cause.CALLERS_DIFFER,
            f"{w.quoted(call)} would give tensors where it gives Python values",
        )
    elif isinstance(result, Dict):
        w.edit.replace(
            call,
            f"{{name: {w.fill(patterns[0], x='value')} for name, value in {w.text(call)}.items()}}",
        )
    else:
        items = f"{w.fill(patterns[0], x='value')} for value in {w.text(call)}"
        w.edit.replace(call, f"[{items}]" if result.kind == "list" else f"tuple({items})")
