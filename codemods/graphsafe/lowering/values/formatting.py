"""f-strings, `%` and `.format` with tensors in them."""

from __future__ import annotations

import ast
import re
import string
from typing import NamedTuple

from graphsafe.analysis.domain.values import Role, Tensor, is_real, known
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer

_PERCENT = re.compile(r"%(\d*(?:\.\d+)?[dfs%])")
_SPEC = re.compile(r"(0?)(\d*)(?:\.(\d+))?([dfs]?)")


class Field(NamedTuple):
    value: ast.expr
    spec: str


def fields_of(w: Writer, node: ast.expr) -> list[str | Field] | None:
    """The literal text and the fields of a formatted string; None if that is not plain to see."""
    match node:
        case ast.JoinedStr(values=values):
            return [_f_string_part(part) for part in values]
        case ast.Call(func=ast.Attribute(value=pattern, attr="format")) if isinstance(
            text := known(w.value(pattern)), str
        ):
            return _format_fields(text, node)
        case ast.BinOp(op=ast.Mod()) if isinstance(text := known(w.value(node.left)), str):
            arguments = list(node.right.elts) if isinstance(node.right, ast.Tuple) else [node.right]
            split = _PERCENT.split(text)
            if "%" in "".join(split[::2]) or sum(spec != "%" for spec in split[1::2]) != len(
                arguments
            ):
                return None
            return [
                part
                if i % 2 == 0 or part == "%"
                else Field(arguments.pop(0), part.removesuffix("s"))
                for i, part in enumerate(split)
            ]
        case ast.Call(args=[value]) if w.callee(node) == "builtins.str":
            return [Field(value, "")]
    return None


def _f_string_part(part: ast.expr) -> str | Field:
    if not isinstance(part, ast.FormattedValue):
        return str(getattr(part, "value", ""))
    spec = ast.unparse(part.format_spec)[2:-1] if part.format_spec else ""
    return Field(part.value, spec if part.conversion in (-1, ord("s")) else "!r")


def _format_fields(text: str, call: ast.Call) -> list[str | Field] | None:
    given = {str(i): a for i, a in enumerate(call.args)} | {
        k.arg or "": k.value for k in call.keywords
    }
    found: list[str | Field] = []
    try:
        for literal, name, spec, conversion in string.Formatter().parse(text):
            found.append(literal)
            if name is not None:
                automatic = str(sum(isinstance(part, Field) for part in found))
                found.append(Field(given[name or automatic], "!r" if conversion else spec or ""))
    except (ValueError, KeyError):
        return None
    return found


def formatted(w: Writer, node: ast.expr) -> str:
    fields = fields_of(w, node)
    if fields is None:
        raise w.refuse_use(node)
    items = [
        w.literal(part) if isinstance(part, str) else _field(w, part, node)
        for part in fields
        if part != ""
    ]
    return items[0] if len(items) == 1 else w.call("tf.strings.join", f"[{', '.join(items)}]")


def as_text(w: Writer, node: ast.expr) -> str:
    """Code for a Python value as a str."""
    text = w.code(node)
    return text if getattr(w.value(node), "type", "") == "str" else w.call("str", text)


def _field(w: Writer, field: Field, whole: ast.expr) -> str:
    node, value = field.value, w.value(field.value)
    if not w.is_tensor(node):
        if w.lifted(node):
            raise w.refuse_use(whole)
        if field.spec:
            return w.call("format", w.code(node), w.literal(field.spec))
        return as_text(w, node)
    spec = _SPEC.fullmatch(field.spec)
    cannot_format = f"TensorFlow cannot format {w.quoted(node)} the way Python does"
    if not isinstance(value, Tensor) or not spec or w.rank(node):
        raise w.refusal(Cause.NO_GRAPH_FORM, cannot_format)
    zero, width, precision, letter = spec.groups()
    kind = w.kind(node)
    is_str_call = isinstance(whole, ast.Call) and w.callee(whole) == "builtins.str"
    if is_real(value) and (is_str_call or (isinstance(whole, ast.BinOp) and not letter)):
        w.doubt(
            Cause.TEXT_DIFFERS,
            "eagerly that text is the tensor's repr, and the fix writes its value",
        )
    if kind == "s" and not width:
        if value.role is not Role.TEXT:
            w.doubt(
                Cause.TEXT_DIFFERS,
                "eagerly that text is b'...', and the fix writes the string itself",
            )
        return w.code(node)
    if kind == "f" and not field.spec:
        w.doubt(Cause.TEXT_DIFFERS, f"the fix writes six decimals of {w.quoted(node)} at most")
        digits = w.call("tf.strings.as_string", w.code(node))
        return w.call(
            "tf.strings.regex_replace", digits, w.literal(r"(\.\d+?)0*$"), w.literal(r"\1")
        )
    if kind in "bs" or (kind == "f" and letter != "f") or (kind == "i" and letter == "f"):
        raise w.refusal(Cause.NO_GRAPH_FORM, cannot_format)
    if kind == "?":
        w.doubt(
            Cause.DTYPE_UNSEEN,
            f"the dtype of {w.quoted(node)} is not in sight, and a float would be written with six decimals",
        )
    options = (
        [f"precision={precision}"] * bool(precision)
        + [f"width={width}"] * bool(width)
        + [f"fill={w.literal('0')}"] * bool(zero and width)
    )
    return w.fill("tf.strings.as_string($x, $options)", x=w.code(node), options=", ".join(options))
