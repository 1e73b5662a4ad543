"""print, assert and raise, as ops that run with the graph."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.values import Scalar, Tensor, known
from graphsafe.fitness.checks import effects, errors, targets
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.syntax import has_starred
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import conditions
from graphsafe.lowering.values.formatting import fields_of


def pieces(w: Writer, node: ast.expr) -> list[str | ast.expr]:
    """Split a formatted message into its literal text and the expressions between."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=values):
            return [
                piece
                for part in values
                for piece in pieces(w, part.value if isinstance(part, ast.FormattedValue) else part)
            ]
        case ast.BinOp(op=ast.Add()) if _is_message(w, node.left) or _is_message(w, node.right):
            return pieces(w, node.left) + pieces(w, node.right)
        case ast.Call(args=[inner]) if w.callee(node) in ("builtins.str", "builtins.repr"):
            return pieces(w, inner)
    fields = fields_of(w, node)
    if fields is None:
        return [node]
    return [field if isinstance(field, str) else field.value for field in fields]


def _is_message(w: Writer, node: ast.expr) -> bool:
    return isinstance(node, ast.JoinedStr) or isinstance(known(w.value(node)), str)


def _shown(w: Writer, node: ast.expr) -> str:
    """Code for a value that is only displayed, so that its dtype does not matter."""
    return w.code(_displayed(node))


def _displayed(node: ast.expr) -> ast.expr:
    while (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in ("numpy", "item", "tolist", "decode")
    ):
        node = node.func.value
    return node


def _spelled(w: Writer, found: list[str | ast.expr]) -> list[str]:
    return [
        w.literal(piece) if isinstance(piece, str) else _shown(w, piece)
        for piece in found
        if piece != ""
    ]


def print_call(w: Writer, call: ast.Call) -> str:
    w.heed(targets.check_new_op(w, call, "tf.print"))
    options = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg != "flush"}
    if not set(options) <= {"sep", "end"} or has_starred(call.args):
        raise w.refuse_use(call)
    split = [pieces(w, argument) for argument in call.args]
    extras = [f"{name}={w.code(value)}" for name, value in options.items()]
    if all(len(found) == 1 for found in split):
        items = [
            w.code(a) if isinstance(found[0], str) else _shown(w, found[0])
            for a, found in zip(call.args, split, strict=True)
        ]
    else:
        separator = w.constant(options["sep"]) if "sep" in options else " "
        if not isinstance(separator, str):
            raise w.refuse_use(call)
        merged: list[str | ast.expr] = []
        for piece in [piece for found in split for piece in (*found, separator)][:-1]:
            if isinstance(piece, str) and merged and isinstance(merged[-1], str):
                merged[-1] += piece
            else:
                merged.append(piece)
        words = _between_spaces([piece for piece in merged if piece != ""])
        items = _spelled(w, words or merged)
        extras = [extra for extra in extras if extra.startswith("end=")]
        extras = extras if words else ["sep=" + w.literal(""), *extras]
    extras.append(f"output_stream={w.names.library('sys')}.stdout")
    return f"{w.fill('tf.print')}({', '.join([*items, *extras])})"


def _between_spaces(found: list[str | ast.expr]) -> list[str | ast.expr] | None:
    """The pieces without the spaces that tf.print puts between them, if the text has them all."""
    words: list[str | ast.expr] = []
    for index, piece in enumerate(found):
        before, after = " " * (index > 0), " " * (index < len(found) - 1)
        if not isinstance(piece, str):
            if index and not isinstance(found[index - 1], str):
                return None
            words.append(piece)
        elif piece != " " or not (before and after):
            word = piece.removeprefix(before).removesuffix(after)
            if not word or before + word + after != piece:
                return None
            words.append(word)
    return words


def assertion(
    w: Writer, node: ast.stmt, holds: str, message: ast.expr | None, fallback: str
) -> str:
    w.heed(effects.check_assertions_kept(w, node, w.quoted(node)))
    w.heed(targets.check_converted_assertion(w, node, w.quoted(node)))
    data = [w.literal(fallback)]
    if message is not None:
        found = pieces(w, message)
        for piece in found:
            if not isinstance(piece, str) and not effects.cannot_fail(w, _displayed(piece)):
                reason = f"{w.quoted(piece)} would be computed even where the check passes"
                w.doubt(Cause.ERROR_DIFFERS, reason)
        if w.holds(message, Scalar) and len(found) <= 1:
            data = [w.fill("$x", x=w.code(message))]
        else:
            data = [_datum(w, piece) for piece in found]
    return w.call("tf.debugging.Assert", holds, f"[{', '.join(data)}]")


def _datum(w: Writer, piece: str | ast.expr) -> str:
    if isinstance(piece, str):
        return w.literal(piece)
    if w.holds(piece, Tensor) or getattr(w.value(piece), "type", "") == "str":
        return _shown(w, piece)
    return w.call("str", w.code(piece))


def assert_statement(w: Writer, node: ast.Assert) -> str:
    w.heed(errors.check_uncaught(w, node, "AssertionError"))
    return assertion(
        w, node, conditions.truth(w, node.test), node.msg, " ".join(w.text(node.test).split())
    )


def raise_as_assertion(w: Writer, guard: ast.If, node: ast.Raise, when: bool) -> str:
    """Check that the test of `guard` does not come out as `when`."""
    error = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    name = w.text(error) if error else "error"
    w.heed(errors.check_uncaught(w, guard, name))
    test = guard.test
    if when and isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, when = test.operand, False
    holds = conditions.truth(w, test)
    holds = w.call("tf.logical_not", holds) if when else holds
    message = (
        node.exc.args[0] if isinstance(node.exc, ast.Call) and len(node.exc.args) == 1 else None
    )
    return assertion(w, guard, holds, message, name)
