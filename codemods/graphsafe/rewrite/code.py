"""Generated code as a value: its text, how tightly it holds together, and whether it is pure."""

from __future__ import annotations

import ast
import re
from functools import lru_cache

LOOSE, LAMBDA, CONDITIONAL, OR, AND, NOT, COMPARE = range(7)
STARRED, UNARY, POWER, ATOM = 7, 13, 14, 15
_OPERATORS: dict[type, int] = {
    ast.Or: OR, ast.And: AND, ast.Not: NOT, ast.BitOr: 7, ast.BitXor: 8, ast.BitAnd: 9,
    ast.LShift: 10, ast.RShift: 10, ast.Add: 11, ast.Sub: 11, ast.Mult: 12, ast.Div: 12,
    ast.FloorDiv: 12, ast.Mod: 12, ast.MatMult: 12, ast.USub: UNARY, ast.UAdd: UNARY,
    ast.Invert: UNARY, ast.Pow: POWER,
}  # fmt: skip
_NOT_REPEATABLE = re.compile(r"\.(random\.\w+|assign\w*|map_fn)$|^_map_rows")


class Code(str):
    """An expression, or a fragment such as `axis=1` or `1:2`, which has no `node`."""

    __slots__ = ()

    @property
    def node(self) -> ast.expr | None:
        return _parse(self)

    @property
    def is_simple(self) -> bool:
        """Is it a name, an attribute or a constant, which can be repeated at no cost?"""
        return bool(re.fullmatch(r"-?[\w.]+", self))

    @property
    def is_repeatable(self) -> bool:
        """Is it simple or like `box[0]`, which reads better repeated than under a new name?"""
        return self.is_simple or bool(re.fullmatch(r"[\w.]+\[-?\d+\]", self))

    @property
    def cast_operand(self) -> str | None:
        """What is cast, if all of it is one cast."""
        match _parse(self):
            case ast.Call(func=ast.Attribute(attr="cast"), args=[operand, _]) if "\n" not in self:
                return ast.get_source_segment(self, operand)
        return None

    @property
    def is_enclosed(self) -> bool:
        """Is all of it inside one pair of parentheses?"""
        call = _parse("f" + self) if self.startswith("(") else None
        return isinstance(call, ast.Call) and isinstance(call.func, ast.Name)

    @property
    def integer(self) -> int | None:
        return int(self) if self.removeprefix("-").isdigit() else None

    @property
    def callee(self) -> str:
        return ast.unparse(node.func) if isinstance(node := self.node, ast.Call) else ""

    @property
    def callees(self) -> list[str]:
        calls = ast.walk(self.node or ast.Pass())
        return [ast.unparse(call.func) for call in calls if isinstance(call, ast.Call)]

    @property
    def is_pure(self) -> bool:
        """Can it run twice, as far as its own text shows?"""
        return not any(map(_NOT_REPEATABLE.search, self.callees))

    def within(self, wanted: int) -> str:
        """In parentheses, if it binds less tightly than its place wants."""
        node = self.node
        if node is None or self.is_enclosed:
            return self
        own = LOOSE if isinstance(node, ast.Tuple) else binding(node)
        return f"({self})" if own < wanted else self

    @property
    def items(self) -> str:
        """What stands between the brackets of a display or a comprehension."""
        return self[1:-1]

    @property
    def starred(self) -> str:
        return "*" + self.within(STARRED)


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
            return STARRED
        case ast.Subscript() | ast.stmt() | ast.Expression():
            return LOOSE
    return LAMBDA


@lru_cache(maxsize=4096)
def _parse(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return None
