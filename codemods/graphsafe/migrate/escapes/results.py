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
from graphsafe.analysis.program.flow import returned_by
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
    is_dropped = links and all(isinstance(f.module.parent(call), ast.Expr) for f, call in links)
    if not is_dropped and any(has_role(leaf, Role.VARIABLE) for leaf in keras.leaves(result)):
        reason = "its callers would get a variable's value, and not the variable"
        raise Held(Cause.CALLERS_DIFFER, reason, module, function)
    if not is_dropped and any(map(_returns_shared_array, frames)):
        reason = "its callers would get a copy of an array that has another name"
        raise Held(Cause.SHARED_MEMORY, reason, module, function)
    patterns = [_conversion(module, function, part) for part in parts(result) or [result]]
    if not any(patterns):
        return
    _check_only_called(module, function)
    if not links:
        reason = "callers out of sight would get tensors from it"
        trial.doubts.append(Objection(Cause.CALLERS_UNSEEN, reason, module, function))
    for call, caller in {call: caller for caller, call in links}.items():
        _convert_at(writer(caller.module, call), call, result, patterns)
    for value in returned_by(function) if isinstance(function, ast.FunctionDef) else ():
        statement = module.statement_of(value)
        w = writer(module, statement)
        items = value.elts if isinstance(value, ast.Tuple | ast.List) else [value]
        items = value.values if isinstance(value, ast.Dict) else items
        changes = {item: w.text(_tensor_inside(w, item)) for item in items}
        w.edit.replace(statement, w.edit.splice(statement, changes))


def _returns_shared_array(frame: Frame) -> bool:
    arrays = [leaf for leaf in keras.leaves(frame.result or UNKNOWN) if has_role(leaf, Role.ARRAY)]
    given = (
        leaf
        for n, value in frame.facts.items()
        if isinstance(n, ast.arg)
        for leaf in keras.leaves(value)
    )
    return len(set(arrays)) < len(arrays) or not set(arrays).isdisjoint(given)


def _check_only_called(module: Module, function: ast.AST) -> None:
    """Where it is handed to other code, as to `map`, there is no call to convert."""
    name = getattr(function, "name", None)
    for node in ast.walk(module.tree):
        is_named = getattr(node, "id", "") == name or getattr(node, "attr", "") == name
        if is_named and getattr(module.parent(node), "func", None) is not node:
            reason = "the code that it is given to would get tensors for Python values"
            raise Held(Cause.CALLERS_DIFFER, reason, module, node)


def _conversion(module: Module, function: ast.AST, value: Value) -> str:
    value = without_none(value)
    if is_real(value) or is_none(value) or isinstance(value, Unknown):
        return ""
    if has_role(value, Role.ARRAY):
        # Under run_functions_eagerly, what NumPy makes of an argument is still an array.
        is_of_argument = any(isinstance(origin, ast.Pass) for origin in value.origins)
        return "np.array($x)" if is_of_argument else "$x.numpy()"
    python = value.type if isinstance(value, Scalar) else ""
    if isinstance(value, Tensor):
        python = dtypes.PYTHON_TYPE.get(dtypes.kind(value.dtype), "")
    if python in ("int", "float", "bool"):
        return f"{python}($x)"
    inner = (_conversion(module, function, part) for part in parts(value))
    if isinstance(value, Seq | Dict) and not any(inner):
        return ""
    what = "a tensor for a list" if isinstance(value, Stack) else "tensors for Python values"
    raise Held(Cause.CALLERS_DIFFER, f"its callers would get {what}", module, function)


def _tensor_inside(w: Writer, node: ast.expr) -> ast.expr:
    """`loss`, from `float(loss.numpy())`."""
    inner = node
    while isinstance(inner, ast.Call) and not is_real(w.value(inner)):
        func = inner.func
        if isinstance(func, ast.Attribute) and func.attr in ("numpy", "item") and not inner.args:
            inner = func.value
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
        reason = f"{w.quoted(call)} would give tensors where it gives Python values"
        raise w.refusal(Cause.CALLERS_DIFFER, reason)
    elif isinstance(result, Dict):
        item = w.fill(patterns[0], x="value")
        w.edit.replace(call, f"{{name: {item} for name, value in {w.text(call)}.items()}}")
    else:
        items = f"{w.fill(patterns[0], x='value')} for value in {w.text(call)}"
        w.edit.replace(call, f"[{items}]" if result.kind == "list" else f"tuple({items})")
