"""Read and change libcst trees. Questions of meaning are put to `ast`, which is simpler to match."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar

import libcst as cst

Node = TypeVar("Node", bound=cst.CSTNode)
Line = cst.SimpleStatementLine | cst.BaseCompoundStatement


class Transformer(cst.CSTTransformer):
    def applied_to(self, node: Node) -> Node:
        return cst.ensure_type(node.visit(self), type(node))


def code(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


@lru_cache(maxsize=2048)
def meaning(node: cst.CSTNode) -> ast.AST:
    """The `ast` of an expression or a statement."""
    with warnings.catch_warnings(action="ignore"):
        if isinstance(node, cst.BaseExpression):
            return ast.parse(f"({code(node)})", mode="eval").body
        return ast.parse(code(node)).body[0]


def spelling(node: cst.CSTNode) -> str:
    """Its text, whatever its layout."""
    return ast.unparse(meaning(node))


def sole(line: cst.CSTNode) -> cst.BaseSmallStatement | None:
    """The statement that has this line to itself."""
    is_sole = isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1
    return line.body[0] if is_sole and isinstance(line, cst.SimpleStatementLine) else None


def replaced(node: Node, new: Callable[[cst.BaseExpression], cst.BaseExpression | None]) -> Node:
    """Put what `new` gives in the place of each call, and each name that is read or bound."""

    class Replacer(Transformer):
        def __init__(self) -> None:
            self.labels: set[cst.CSTNode | None] = set()  # names that are no variables

        def visit_Attribute(self, node: cst.Attribute) -> None:
            self.labels.add(node.attr)

        def visit_Arg(self, node: cst.Arg) -> None:
            self.labels.add(node.keyword)

        def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
            found = None if original_node in self.labels else new(original_node)
            return in_place_of(updated_node, found) if found else updated_node

        def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.BaseExpression:
            return new(original_node) or updated_node

    return Replacer().applied_to(node)


def renamed(node: Node, old: str, new: str) -> Node:
    return replaced(node, lambda each: cst.Name(new) if getattr(each, "value", 0) == old else None)


def in_place_of(old: cst.BaseExpression, new: cst.BaseExpression) -> cst.BaseExpression:
    return new.with_changes(lpar=[*old.lpar, *new.lpar], rpar=[*new.rpar, *old.rpar])


def assignment(name: str, value: cst.BaseExpression) -> cst.SimpleStatementLine:
    return cst.SimpleStatementLine([cst.Assign([cst.AssignTarget(cst.Name(name))], value)])


def without(line: Line, rest: Sequence[Line], is_first: bool) -> list[Line] | None:
    """The lines after `line`, with its comments above them. None if those would have no place."""
    above = list(line.leading_lines)
    if isinstance(line, cst.SimpleStatementLine) and line.trailing_whitespace.comment:
        above.append(cst.EmptyLine(comment=line.trailing_whitespace.comment))
    has_comments = any(each.comment for each in above)
    if not rest:
        return None if is_first or has_comments else []
    own = list(rest[0].leading_lines)
    if not has_comments and (above or is_first):  # one gap is enough, and none opens a block
        while own and not own[0].comment:
            own.pop(0)
    return [rest[0].with_changes(leading_lines=[*above, *own]), *rest[1:]]
