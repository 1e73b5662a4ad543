"""Drop the parentheses, casts and lambdas that a change left without a purpose."""

from __future__ import annotations

import ast
from typing import TypeVar

import libcst as cst

from graphsafe.analysis.program.flow import last_word
from graphsafe.rewrite.tidy.places import Original
from graphsafe.rewrite.tidy.trees import Transformer, code, meaning

Node = TypeVar("Node", bound=cst.CSTNode)
_ATOMS = (cst.Call, cst.Name, cst.Attribute, cst.Subscript, cst.List)
_INTEGERS = ("size", "rank", "len", "argmax", "argmin", "count_nonzero")


class Expressions(Transformer):
    def __init__(self, original: Original) -> None:
        self.original = original

    def visit_FormattedString(self, node: cst.FormattedString) -> bool:
        return False

    def on_leave(self, original_node: Node, updated_node: Node) -> Node:
        node = super().on_leave(original_node, updated_node)
        assert isinstance(node, cst.CSTNode)
        if isinstance(node, cst.BaseExpression) and node.lpar and not self.original.has_text(node):
            return _unwrapped(node)  # type: ignore[return-value]
        return node

    def on_visit(self, node: cst.CSTNode) -> bool:
        # `not(x)` and `return(x)` have no space to take the place of the parentheses.
        word = getattr(node, "whitespace_after_return", None)
        if isinstance(node, cst.UnaryOperation) and isinstance(node.operator, cst.Not):
            word = node.operator.whitespace_after
        is_tight = isinstance(word, cst.SimpleWhitespace) and word.empty
        return not is_tight and super().on_visit(node)

    def leave_List(self, original_node: cst.List, updated_node: cst.List) -> cst.List:
        return updated_node.with_changes(
            elements=[item for element in updated_node.elements for item in self._spread(element)]
        )

    def _spread(self, element: cst.BaseElement) -> list[cst.BaseElement]:
        """`*[a, b]`."""
        match element:
            case cst.StarredElement(value=cst.List(elements=[*first, last]) as items):
                if not self.original.has_text(items) and "\n" not in code(items):
                    return [*first, last.with_changes(comma=element.comma)]
        return [element]

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.BaseExpression:
        name = getattr(getattr(updated_node.func, "attr", None), "value", "")
        if name not in ("cast", "stop_gradient", "map_fn") or "#" in code(updated_node):
            return updated_node
        call = meaning(updated_node)
        if not isinstance(call, ast.Call) or not call.args or self.original.has(call):
            return updated_node
        first, *others = updated_node.args
        if _repeats(call) and isinstance(first.value, cst.Call):
            inner = first.value.args[0].value
        elif (
            name == "map_fn"
            and _only_forwards(call.args[0], self.original)
            and not self.original.has(call.args[0])
        ):
            inner = cst.ensure_type(cst.ensure_type(first.value, cst.Lambda).body, cst.Call).func
        else:
            return updated_node
        return updated_node.with_changes(args=[first.with_changes(value=inner), *others])


def _unwrapped(node: cst.BaseExpression) -> cst.BaseExpression:
    bare = node.with_changes(lpar=node.lpar[:1], rpar=node.rpar[-1:])
    if isinstance(node, _ATOMS) and "\n" not in code(node):
        bare = node.with_changes(lpar=[], rpar=[])
    return bare if code(bare).count("#") == code(node).count("#") else node


def _repeats(call: ast.Call) -> bool:
    """Does it give the same without the like call that is its first argument?"""
    inner = call.args[0]
    if not (isinstance(inner, ast.Call) and ast.dump(inner.func) == ast.dump(call.func)):
        return False
    if inner.keywords or call.keywords or len(inner.args) != len(call.args):
        return False
    if last_word(call.func) != "cast" or len(call.args) != 2:
        return last_word(call.func) == "stop_gradient"
    between, wanted = (ast.unparse(each.args[1]).strip("'\"") for each in (inner, call))
    if between == wanted or (between.endswith("float64") and wanted.endswith("float32")):
        return True
    operand = inner.args[0]
    is_size = isinstance(operand, ast.Subscript) and last_word(getattr(operand.value, "func", None)) == "shape"  # fmt: skip
    is_count = isinstance(operand, ast.Call) and last_word(operand.func) in _INTEGERS
    is_wide = between.endswith((".int64", "float64"))
    return isinstance(operand, ast.Compare) or ((is_size or is_count) and is_wide)


def _only_forwards(function: ast.expr, original: Original) -> bool:
    """`lambda row: tf.transpose(row)`."""
    match function:
        case ast.Lambda(ast.arguments(args=[parameter]), ast.Call(op, [ast.Name(id=name)], [])):
            spelt = original.canonical(ast.unparse(op))
            return name == parameter.arg and spelt.startswith("tf.") and "(" not in spelt
    return False
