"""Names for new locals and functions, made of the owner's own words."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import count

from graphsafe.analysis.program.flow import last_word, walk_scope
from graphsafe.rewrite.code import Code

_SAY_NOTHING = ("value", "values", "array", "operand", "bound", "matrix")
_RESULTS = {
    **{f"reduce_{name}": "{}_" + name for name in ("sum", "mean", "max", "min")},
    "stack": "stacked_{}", "concat": "joined_{}", "boolean_mask": "kept_{}", "abs": "abs_{}",
    "stop_gradient": "fixed_{}", "sort": "sorted_{}", "reshape": "flat_{}", "map_fn": "mapped_{}",
    "convert_to_tensor": "{}_tensor", "constant": "{}_tensor", "cast": "cast_{}",
}  # fmt: skip
_LETTERS = "ijk"


def variants(wish: str) -> Iterator[str]:
    yield wish
    if wish in _LETTERS:
        yield from _LETTERS
    prefixes = ("_tf", "_graph") if wish.startswith("_") else ("other_", "third_")
    yield from (prefix + wish for prefix in prefixes)
    yield from (f"{wish}_{number}" for number in count(2))


def subject(node: ast.AST | None) -> str:
    """What an expression is about: `error`, for `tf.reduce_mean(self.error[0]) * 2`."""
    match node:
        case ast.Attribute(value=owner, attr="shape" | "dtype" | "T"):
            return subject(owner)
        case ast.Name() | ast.Attribute():
            return re.sub(r"^_+", "", last_word(node)).lower()
        case ast.Call(func=ast.Attribute(value=owner), args=[]):
            return subject(owner)
        case ast.Call(args=parts):
            return next(filter(None, map(subject, parts)), "")
        case None | ast.Lambda():
            return ""
    return next(filter(None, map(subject, ast.iter_child_nodes(node))), "")


def wishes_for(code: str, role: str) -> list[str]:
    """Names for the value of some new code, the best first."""
    node = Code(code).node
    word, op = subject(node), last_word(getattr(node, "func", None))
    if word and role in _SAY_NOTHING and op in _RESULTS:
        return [_RESULTS[op].format(word)]
    if not word or word in role or role in word:
        return [role]
    return [f"{word}_{role}"] if role in _SAY_NOTHING else [role, f"{word}_{role}"]


def outcomes(test: ast.expr) -> tuple[str, str]:
    """What to call the case in which a test holds, and the case in which it does not."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return outcomes(test.operand)[::-1]
    compared = next((n for n in walk_scope([test]) if isinstance(n, ast.Compare)), None)
    if compared is None or isinstance(test, ast.Call):
        word = subject(test) or "chosen"
        return word, f"not_{word}"
    op, right = compared.ops[0], compared.comparators[0]
    word, bound = subject(compared.left) or "value", subject(right)
    if isinstance(op, ast.In | ast.NotIn):
        pair = f"{word}_found", f"{word}_missing"
    elif isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        is_zero = getattr(right, "value", None) == 0
        pair = (f"no_{word}", f"any_{word}") if is_zero else (f"{word}_matches", f"{word}_differs")
    elif bound and bound != word:
        pair = f"below_{bound}", f"above_{bound}"
    else:
        pair = f"low_{word}", f"high_{word}"
    return (
        pair[::-1] if isinstance(op, ast.NotIn | ast.NotEq | ast.IsNot | ast.Gt | ast.GtE) else pair
    )
