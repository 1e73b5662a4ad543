"""Build expressions from templates, with just the parentheses that they need."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from functools import lru_cache

LOOSE, LAMBDA, CONDITIONAL, OR, AND, NOT, COMPARE = range(7)
UNARY, POWER, ATOM = 13, 14, 15
_OPERATORS: dict[type, int] = {
    ast.Or: OR, ast.And: AND, ast.Not: NOT, ast.BitOr: 7, ast.BitXor: 8, ast.BitAnd: 9,
    ast.LShift: 10, ast.RShift: 10, ast.Add: 11, ast.Sub: 11, ast.Mult: 12, ast.Div: 12,
    ast.FloorDiv: 12, ast.Mod: 12, ast.MatMult: 12, ast.USub: UNARY, ast.UAdd: UNARY,
    ast.Invert: UNARY, ast.Pow: POWER,
}  # fmt: skip
_SLOT = re.compile(r"\$(\w+)")
_ARGUMENT_LISTS = ("options", "rest")  # slots that take any number of arguments
_TOKEN = re.compile(r'\$(\w+)|(?<![\w.])(tf)(?=\.)|"([^"\n]*)"')


def binding(node: ast.AST) -> int:
    """How tightly an expression holds together."""
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.UnaryOp):
        return _OPERATORS[type(node.op)]
    loose: dict[type, int] = {
        ast.Compare: COMPARE, ast.IfExp: CONDITIONAL, ast.Lambda: LAMBDA,
        ast.NamedExpr: LOOSE, ast.Yield: LOOSE, ast.YieldFrom: LOOSE, ast.Await: POWER,
    }  # fmt: skip
    return loose.get(type(node), ATOM)


def needed(parent: ast.AST, child: ast.AST) -> int:
    """The binding that an expression must have to stand in the place of `child`."""
    match parent:
        case ast.BinOp(op=ast.Pow()):
            return ATOM if child is parent.left else UNARY
        case ast.BinOp():
            return binding(parent) + (child is parent.right)
        case ast.BoolOp() | ast.Compare():
            return binding(parent) + 1
        case ast.UnaryOp():
            return binding(parent)
        case ast.Attribute() | ast.Subscript() if child is parent.value:
            return ATOM
        case ast.Call() if child is parent.func:
            return ATOM
        case ast.IfExp() if child is not parent.orelse:
            return OR
        case ast.comprehension():
            return OR
        case ast.Starred():
            return 7
        case ast.Subscript() | ast.stmt() | ast.Expression():
            return LOOSE
    return LAMBDA


@lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return None


def is_enclosed(text: str) -> bool:
    """Is the whole text inside one pair of parentheses?"""
    call = parse("f" + text) if text.startswith("(") else None
    return isinstance(call, ast.Call) and isinstance(call.func, ast.Name)


def fit(text: str, wanted: int) -> str:
    """Parenthesise if need be. A fragment such as `axis=1` or `1:2` goes in as it is."""
    node = parse(text)
    if node is None or is_enclosed(text):
        return text
    is_bare_tuple = isinstance(node, ast.Tuple)
    return f"({text})" if (LOOSE if is_bare_tuple else binding(node)) < wanted else text


def is_simple(text: str) -> bool:
    """Is it a name, an attribute or a constant, which can be repeated at no cost?"""
    return bool(re.fullmatch(r"-?[\w.]+", text))


@lru_cache(maxsize=1024)
def _slots(template: str) -> list[int]:
    """The binding that each slot needs, in order."""
    count = iter(range(len(template)))
    tree = ast.parse(
        _SLOT.sub(
            lambda slot: "**" * (slot[1] in _ARGUMENT_LISTS) + f"slot_{next(count)}", template
        )
    )
    wanted = {
        int(child.id[5:]): needed(parent, child)
        for parent in ast.walk(tree)
        for child in ast.iter_child_nodes(parent)
        if isinstance(child, ast.Name) and child.id.startswith("slot_")
    }
    return [wanted.get(index, LOOSE) for index in range(len(_SLOT.findall(template)))]


def fill(template: str, parts: Mapping[str, str], tf: str = "tf", quote: str = '"') -> str:
    """Put `parts` in the `$name` slots. An empty part takes the comma before it along."""
    for name, text in parts.items():
        if not text:
            template = re.sub(rf", \${name}\b", "", template)
    wanted = iter(_slots(template))

    def replace(token: re.Match[str]) -> str:
        if token[1]:
            return fit(parts[token[1]], next(wanted) * (token[1] not in _ARGUMENT_LISTS))
        return tf if token[2] else f"{quote}{token[3]}{quote}"

    return _TOKEN.sub(replace, template)


def string_literal(value: str, quote: str) -> str:
    """Spell a string in ASCII, so that it suits any file's encoding."""
    is_plain = value.isascii() and value.isprintable() and quote not in value
    if is_plain and not value.endswith("\\"):
        return f"{'r' if chr(92) in value else ''}{quote}{value}{quote}"
    return quote + value.encode("unicode_escape").decode().replace(quote, "\\" + quote) + quote
