"""The expressions of a step that its caller evaluates, and hands over as arguments."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import UNKNOWN, Dict, Role, Scalar, Seq, has_role, is_real
from graphsafe.analysis.program.flow import last_word, names_in
from graphsafe.fitness.objections import Cause, Objection, Objections, spelling
from graphsafe.fitness.region import callee_name
from graphsafe.knowledge import registry
from graphsafe.migrate.extraction.blocks import Block

_PLAIN = (
    ast.Name, ast.Attribute, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp,
    ast.IfExp, ast.Call, ast.Subscript, ast.Slice, ast.Tuple,
)  # fmt: skip
_MAY_NOT_RUN = (
    ast.Lambda, ast.FunctionDef, ast.comprehension, ast.JoinedStr, ast.For, ast.While, ast.Try,
    ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp,
)  # fmt: skip


class Hoisting:
    def __init__(self, block: Block, changing: set[str], stored: set[str]) -> None:
        """`changing` are the names that differ between calls, and `stored` those that the step binds."""
        self._block, self._changing, self._stored = block, changing, stored
        self._settings = block.module.stored_after_construction

    def within(self, node: ast.AST) -> Iterator[ast.expr]:
        """The largest ones, among those that run whenever the node does."""
        if isinstance(node, ast.expr) and self._is_for_caller(node):
            yield node
            return
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.If | ast.IfExp | ast.BoolOp):
            children = [node.values[0] if isinstance(node, ast.BoolOp) else node.test]
        elif isinstance(node, _MAY_NOT_RUN):
            children = []
        for child in children:
            yield from self.within(child)

    def _is_for_caller(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name) or isinstance(getattr(node, "ctx", 0), ast.Store | ast.Del):
            return False
        if self._is_number(node):
            parts = list(ast.walk(node))
            varies = any(self._changes(part) and self._is_number(part) for part in parts)
            return varies and all(map(self._is_plain, parts))
        if isinstance(node, ast.Attribute):
            is_data = has_role(without_none(self._block.value(node)), Role.TENSOR, Role.ARRAY)
            is_whole = not isinstance(self._block.module.parent(node), ast.Subscript)
            return is_data and is_whole and self._changes(node) and self._are_plain(node.value)
        return isinstance(node, ast.Subscript) and self._is_batch(node)

    def _is_batch(self, node: ast.Subscript) -> bool:
        """Picked in the graph, it would take all of the data there with it."""
        source, picked = self._block.value(node.value), self._block.value(node)
        is_on_host = has_role(source, Role.ARRAY) or source is UNKNOWN
        is_item = isinstance(source, Seq | Dict) and has_role(picked, Role.TENSOR, Role.ARRAY)
        varies = any(map(self._changes, ast.walk(node.slice)))
        return (is_on_host or is_item) and varies and self._are_plain(node.value, node.slice)

    def _is_number(self, node: ast.AST) -> bool:
        value = self._block.value(node)
        is_plain = isinstance(value, Scalar) and value.type in ("int", "float", "bool")
        return is_plain or has_role(value, Role.NUMBER)

    def _changes(self, node: ast.AST) -> bool:
        return (
            getattr(node, "id", "") in self._changing or getattr(node, "attr", "") in self._settings
        )

    def _are_plain(self, *nodes: ast.AST) -> bool:
        return all(self._is_plain(part) for node in nodes for part in ast.walk(node))

    def _is_plain(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            record = registry.find(callee_name(self._block.frames[0], node))
            return record.effect == "pure" and record.library in ("builtins", "math", "np")
        is_free = getattr(node, "id", "") not in self._stored
        is_free = is_free and not is_real(self._block.value(node))
        return not isinstance(node, ast.expr) or (isinstance(node, _PLAIN) and is_free)

    def doubts(self, node: ast.AST) -> Objections:
        """A tape does not record what is picked from a variable before it opens."""
        block = self._block
        if isinstance(node, ast.Subscript) and block.value(node.value) is UNKNOWN:
            reason = f"`{spelling(block.module, node.value)}` is taken to be data, and no variable"
            yield Objection(Cause.VALUE_UNSEEN, reason, block.module, node)

    def name_for(self, node: ast.expr, receiver: str) -> str:
        user = self._block.module.parent(node)
        source = next((n.id for n in names_in([node]) if n.id in self._changing - {receiver}), "")
        source = source or next(
            (n.attr for n in ast.walk(node) if isinstance(n, ast.Attribute)), ""
        )
        if isinstance(node, ast.Attribute):
            return node.attr.lstrip("_")
        if isinstance(node, ast.Subscript) and (word := _source_word(node)):
            is_one = self._is_number(node) or getattr(self._block.value(node), "shape", None) == ()
            return f"{word}_item" if is_one else f"{word}_batch"
        if getattr(self._block.value(node), "type", "") == "bool":
            return f"{source}_condition"
        if isinstance(user, ast.BinOp) and isinstance(user.op, ast.Mult):
            weighed = last_word(user.right if user.left is node else user.left)
            return f"{weighed}_weight" if weighed else f"{source}_factor"
        return f"{source}_term"


def _source_word(node: ast.Subscript) -> str:
    """`states`, for `self.states[rows]` and `data["states"][rows]`."""
    match node.value:
        case ast.Subscript(slice=ast.Constant(value=str(key))) if key.isidentifier():
            return key.lower()
        case ast.Subscript() as inner:
            return _source_word(inner)
    return last_word(node.value).strip("_").lower()
