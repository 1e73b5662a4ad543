"""Respell TensorFlow code with keras.ops, for a project that runs without TensorFlow."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import NamedTuple

MARK = "_graphsafe_tf"  # stands for `tf` in code that is still to be respelt


class Form(NamedTuple):
    name: str  # in keras.ops
    counts: tuple[int, ...] = (1,)  # of positional arguments
    keywords: tuple[str, ...] = ()
    narrows: bool = True  # on the other backends it computes in 32 bits


_UNARY = ("abs", "cos", "sin", "tanh", "exp", "sqrt")
_REDUCTIONS = ("sum", "mean", "max", "min", "any", "all")
# No loop is here: JAX takes no gradient through ops.while_loop, as it does through Python's loops.
FORMS = {
    "cond": Form("cond", (3,), narrows=False),
    "cast": Form("cast", (2,), narrows=False),
    "constant": Form("convert_to_tensor", (1, 2), ("dtype",), narrows=False),
    "convert_to_tensor": Form("convert_to_tensor", (1, 2), ("dtype",)),
    "shape": Form("shape", narrows=False),
    "stop_gradient": Form("stop_gradient", narrows=False),
    "logical_not": Form("logical_not", narrows=False),
    "logical_and": Form("logical_and", (2,), narrows=False),
    "logical_or": Form("logical_or", (2,), narrows=False),
    "where": Form("where", (3,)),
    "gather": Form("take", (2,)),
    "stack": Form("stack", (1, 2), ("axis",)),
    "argmax": Form("argmax", (1,), ("axis",)),
    "argmin": Form("argmin", (1,), ("axis",)),
    **{name: Form(name) for name in _UNARY},
    **{name: Form(name, (1, 2), ("dtype",)) for name in ("zeros_like", "ones_like")},
    **{name: Form(name, (2,)) for name in ("reshape", "maximum", "minimum", "equal", "not_equal")},
    **{f"reduce_{name}": Form(name, (1, 2), ("axis", "keepdims")) for name in _REDUCTIONS},
}
_DTYPES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
_NAME = re.compile(rf"{MARK}\.([\w.]*\w)")


class NoEqual(Exception):
    """keras.ops has nothing that is known to mean the same as this op, called in this way."""


class Respelt(NamedTuple):
    code: str
    narrowing: list[ast.Call]  # the calls that keep 64 bits only on TensorFlow


def respell(code: str, ops: Callable[[], str], quote: str) -> Respelt:
    names = _NAME.findall(code)
    for name in names:
        if name not in FORMS and name not in _DTYPES:
            raise NoEqual(f"tf.{name}")
    text = f"({code})" if "\n" in code else code
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:
        raise NoEqual(f"tf.{names[0]}") from None
    indexed = [
        node.value
        for node in nodes
        if isinstance(node, ast.Subscript) and re.fullmatch(r"-?\d+", ast.unparse(node.slice))
    ]
    narrowing, insertions = [], []
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if found := _NAME.fullmatch(ast.unparse(call.func)):
            name, form = found[1], FORMS[found[1]]
            is_tuple = name == "shape" and call not in indexed
            keywords = {keyword.arg for keyword in call.keywords}
            if is_tuple or len(call.args) not in form.counts or not keywords <= set(form.keywords):
                raise NoEqual(f"tf.{name}")
            narrowing += [call] * form.narrows
            insertions += _insertions(name, call)
    lines = text.encode().split(b"\n")
    for line, column, inserted in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + inserted.encode() + lines[line - 1][column:]
    text = b"\n".join(lines).decode()

    def spelt(found: re.Match[str]) -> str:
        name = found[1]
        return f"{ops()}.{FORMS[name].name}" if name in FORMS else f"{quote}{name}{quote}"

    return Respelt(_NAME.sub(spelt, text[1:-1] if "\n" in code else text), narrowing)


def _insertions(name: str, call: ast.Call) -> list[tuple[int, int, str]]:
    """With no axis keras.ops flattens, and its positions are int32."""
    line, end = call.end_lineno or 0, call.end_col_offset or 0
    finds = name in ("argmax", "argmin")
    found = [(line, end - 1, ", axis=0")] * ((finds or name == "gather") and not call.keywords)
    if finds:
        found += [(call.lineno, call.col_offset, f"{MARK}.cast("), (line, end, f", {MARK}.int64)")]
    return found


def spells_64_bits(call: ast.Call) -> bool:
    """Is it given a float64 other than the 0 or 1 of a comparison, or an int64 to add up?"""
    wide = ("float64", "int64") if ast.unparse(call.func).endswith("sum") else ("float64",)
    for inner in ast.walk(call):
        match inner:
            case ast.Call(args=[value, ast.Constant(value=dtype)]) if dtype in wide:
                if not isinstance(value, ast.Compare):
                    return True
    return False
