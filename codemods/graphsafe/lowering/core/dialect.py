"""Respell TensorFlow code with keras.ops, for a project that runs without TensorFlow."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import NamedTuple

MARK = "_graphsafe_tf"  # stands for `tf` in code that is still to be respelt


class Form(NamedTuple):
    name: str  # in keras.ops
    counts: tuple[int, ...]  # of positional arguments
    keywords: tuple[str, ...] = ()
    added: str = ""  # an argument that gives it TensorFlow's meaning
    narrows: bool = False  # on other backends its result has 32 bits


_AXIS = ("axis", "keepdims")
# No loop is here: JAX takes no gradient through ops.while_loop, as it does through Python's loops.
FORMS = {
    "cond": Form("cond", (3,)),
    "where": Form("where", (3,), narrows=True),
    "cast": Form("cast", (2,)),
    "constant": Form("convert_to_tensor", (1, 2), ("dtype",)),
    "convert_to_tensor": Form("convert_to_tensor", (1, 2), ("dtype",)),
    "zeros_like": Form("zeros_like", (1, 2), ("dtype",)),
    "ones_like": Form("ones_like", (1, 2), ("dtype",)),
    "shape": Form("shape", (1,)),
    "reshape": Form("reshape", (2,)),
    "gather": Form("take", (2,), added="axis=0"),
    "stack": Form("stack", (1, 2), ("axis",), narrows=True),
    "abs": Form("abs", (1,)),
    "logical_not": Form("logical_not", (1,)),
    **{name: Form(name, (2,)) for name in ("logical_and", "logical_or")},
    **{name: Form(name, (2,), narrows=True) for name in ("maximum", "minimum")},
    **{name: Form(name, (2,), narrows=True) for name in ("equal", "not_equal")},
    **{f"reduce_{name}": Form(name, (1, 2), _AXIS) for name in ("any", "all")},
    **{f"reduce_{name}": Form(name, (1, 2), _AXIS, narrows=True) for name in ("sum", "max", "min")},
}
_DTYPES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
_NAME = re.compile(rf"{MARK}\.([\w.]*\w)")


class NoEqual(Exception):
    """keras.ops has nothing that is known to mean the same as this op, called in this way."""


def respell(code: str, ops: Callable[[], str], quote: str, is_wide: bool) -> str:
    """`is_wide` says that the fix holds Python's numbers in 64 bits."""
    names = _NAME.findall(code)
    for name in names:
        if name not in FORMS and name not in _DTYPES:
            raise NoEqual(f"tf.{name}")
    text = f"({code})" if "\n" in code else code
    try:
        tree = ast.parse(text)
    except SyntaxError:
        raise NoEqual(f"tf.{names[0]}") from None
    indexed = [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript) and re.fullmatch(r"-?\d+", ast.unparse(node.slice))
    ]
    lines = text.encode().split(b"\n")
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda c: (c.end_lineno, c.end_col_offset), reverse=True):
        if found := _NAME.fullmatch(ast.unparse(call.func)):
            form = FORMS[found[1]]
            has_64_bits = is_wide or re.search(r"(int|float)64\b", ast.unparse(call))
            if (
                len(call.args) not in form.counts
                or any(keyword.arg not in form.keywords for keyword in call.keywords)
                or (form.narrows and has_64_bits)
                or (form.name == "shape" and call not in indexed)  # it gives a tuple
            ):
                raise NoEqual(f"tf.{found[1]}")
            if form.added:
                row, end = (call.end_lineno or 1) - 1, (call.end_col_offset or 1) - 1
                lines[row] = lines[row][:end] + f", {form.added}".encode() + lines[row][end:]
    text = b"\n".join(lines).decode()

    def spelt(found: re.Match[str]) -> str:
        name = found[1]
        return f"{ops()}.{FORMS[name].name}" if name in FORMS else f"{quote}{name}{quote}"

    return _NAME.sub(spelt, text[1:-1] if "\n" in code else text)
