"""Guess what a parameter holds where no caller is in sight."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Environment
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    Function,
    Scalar,
    Seq,
    Tensor,
    Value,
    is_hinted,
)
from graphsafe.analysis.program.trees import walk

_SCALARS = ("int", "float", "str", "bool", "bytes")
_TELLING = frozenset({ast.Attribute, ast.Subscript, ast.Call, ast.Name})
_TENSOR_ANNOTATION = re.compile(r"(tf|tensorflow)\.Tensor|Tensor$")


def assumed_arguments(function: Function, skip: int = 0) -> dict[str, Value]:
    """Arguments for a function that nothing in sight calls."""
    signature = function.node.args
    named = [*signature.posonlyargs, *signature.args][skip:] + signature.kwonlyargs
    return {p.arg: _assumed(p, function.defaults.get(p.arg)) for p in named}


def _assumed(parameter: ast.arg, default: Value | None) -> Value:
    if isinstance(parameter.annotation, (ast.Name, ast.Attribute, ast.Subscript)):
        written = ast.unparse(parameter.annotation)
        outer = written.partition("[")[0].rpartition(".")[2].lower()
        if written in _SCALARS:
            return Scalar(written)
        if written.endswith("data.Dataset"):
            return Dataset(TENSORS)
        if outer in ("set", "frozenset", "list", "dict"):
            inner = re.findall(r"\w+", written.partition("[")[2])
            held = [Scalar(name) if name in _SCALARS else UNKNOWN for name in inner] or [UNKNOWN]
            if outer == "dict":
                return Dict(None, held[0], held[1] if len(held) == 2 else UNKNOWN)
            return Seq(outer.removeprefix("frozen"), None, held[0] if len(held) == 1 else UNKNOWN)
    if isinstance(default, Scalar) and default.type in _SCALARS:
        return Scalar(default.type)
    return UNKNOWN


def refine_parameters(function: Function, env: Environment) -> None:
    """At the entry of a trace, take a parameter for a tensor if its function treats it as one."""
    unknown = {name for name, value in env.items() if is_hinted(value)}
    if not unknown:
        return
    used_as_tensor, inspected = _uses(function.node, unknown)
    for parameter in walk(function.node.args):
        if isinstance(parameter, ast.arg) and parameter.arg in unknown - inspected:
            written = ast.unparse(parameter.annotation) if parameter.annotation else ""
            if parameter.arg in used_as_tensor or _TENSOR_ANNOTATION.fullmatch(written):
                shape = to_tensor(env[parameter.arg]).shape
                env[parameter.arg] = Tensor(
                    dtypes.token(parameter), shape, symbolic=True, is_fed=True
                )


def _uses(function: ast.AST, names: set[str]) -> tuple[set[str], set[str]]:
    """Find the names that are used as only a tensor can be, and those whose type is tested."""
    first_use: dict[str, int] = {}
    first_store: dict[str, int] = {}
    inspected = set()
    for node in walk(function):
        if type(node) not in _TELLING:
            continue
        match node:
            case (
                ast.Attribute(ast.Name(id=name), "shape" | "dtype" | "numpy" | "get_shape")
                | ast.Subscript(value=ast.Name(id=name), slice=ast.Tuple())
                | ast.Call(func=ast.Attribute(attr="shape" | "int_shape"), args=[ast.Name(id=name)])
            ) if name in names:
                first_use[name] = min(first_use.get(name, node.lineno), node.lineno)
            case ast.Call(
                func=ast.Name(id="isinstance" | "hasattr") | ast.Attribute(attr="is_tensor"),
                args=[ast.Name(id=name), *_],
            ):
                inspected.add(name)
            case ast.Name(id=name, ctx=ast.Store()) if name in names:
                first_store[name] = min(first_store.get(name, node.lineno), node.lineno)
    used = {name for name, line in first_use.items() if line <= first_store.get(name, line)}
    return used, inspected
