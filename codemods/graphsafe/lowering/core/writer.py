"""Write the graph form of expressions, from what the analysis knows of their values."""

from __future__ import annotations

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import UnionType
from typing import Any

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Role, Scalar, Span, is_real, known
from graphsafe.analysis.program.project import Module
from graphsafe.fitness.checks import effects, order
from graphsafe.fitness.objections import Cause, Fitness, Objection, Refusal, verdict
from graphsafe.fitness.view import View
from graphsafe.lowering.core.draft import Draft, OtherWidth, Plan, saved
from graphsafe.lowering.core.editor import Editor
from graphsafe.lowering.core.names import Names
from graphsafe.lowering.core.wording import wishes_for
from graphsafe.rewrite import template
from graphsafe.rewrite.blocks import reindent
from graphsafe.rewrite.code import Code


class Writer(View, ABC):
    """One module, under one draft. lift/translate.py supplies the dispatch."""

    def __init__(self, draft: Draft, module: Module, near: ast.AST) -> None:
        super().__init__(draft.workshop, module, near, draft.group, draft.width)
        self.draft, self.plan = draft, Plan()
        self.edit, self.names = Editor(draft, self), Names(draft, self)
        self.style = self.edit.style
        self.batched = False  # loop variables stand for all their values at once

    @abstractmethod
    def code(self, node: ast.AST) -> str:
        """The new text of an expression."""

    @abstractmethod
    def statements(self, body: list[ast.stmt]) -> str:
        """The new text of a block, from its first statement to its last."""

    @abstractmethod
    def compound(self, node: ast.stmt, header: Mapping[ast.AST, str]) -> str:
        """The new text of a compound statement, given the changes to its header."""

    @abstractmethod
    def returned(self, node: ast.expr) -> str:
        """The new text of an expression that its function returns."""

    def doubt(self, cause: Cause, reason: str, may_fail: bool = False) -> None:
        """The fix may change a result. That it may fail is too much to ask of code that runs today."""
        if may_fail and self.draft.runs_today:
            raise self.refusal(cause, reason)
        self.draft.doubts.append(self.objection(cause, reason))

    def remark(self, text: str) -> None:
        """The fix keeps something that its owner can hardly have meant."""
        self.draft.remarks.append(text)

    def heed(self, objections: Iterable[Objection]) -> None:
        """The policy of `fix`: refuse what is unfit, and doubt what is unknown."""
        for objection in objections:
            if verdict([objection]) is Fitness.UNFIT:
                raise Refusal(*objection)
            self.draft.doubts.append(objection)

    def check_traceable_once(self, region: ast.AST, nodes: Iterable[ast.AST]) -> None:
        self.heed(effects.check_traceable_once(self, region, list(nodes), self.plan.appends))

    def too_narrow(self, reason: str) -> OtherWidth:
        return OtherWidth(*self.objection(Cause.TOO_NARROW, reason))

    def dtype_of(self, node: ast.AST) -> DType:
        return self.plan.coerced.get(node) or super().dtype_of(node)

    def rank(self, node: ast.AST) -> int | None:
        return 1 if node in self.plan.vectors else super().rank(node)

    def holds(self, node: ast.AST, kinds: type | UnionType) -> bool:
        return isinstance(self.value(node), kinds)

    def is_real(self, node: ast.AST) -> bool:
        """Is it a tensor when the code runs eagerly?"""
        return is_real(self.value(node))

    def kind(self, node: ast.AST) -> dtypes.Kind:
        return dtypes.kind(self.dtype_of(node))

    def constant(self, node: ast.AST) -> Any:
        """The node's value where that is a known constant, and else None."""
        return known(self.value(node), None)

    def size(self, node: ast.AST, axis: int = 0) -> int:
        return shapes.size(self.tensor(node).shape, axis)

    def is_index(self, node: ast.AST) -> bool:
        """Is it sure not to be negative?"""
        return self.tensor(node).span is Span.INDEX

    def is_small(self, node: ast.AST, depth: int = 4) -> bool:
        """Is it a size, an index or a small constant, or only a little arithmetic on such?"""
        value = self.value(node)
        if isinstance(value, Scalar):  # one that is not known is a setting, or a static size
            return (
                abs(known(value, 0) or 0) < 2**15
                if value.type in ("int", "float", "bool")
                else False
            )
        match node:
            case ast.BinOp(op=ast.Mod(), right=right):
                return self.is_small(right, depth)
            case ast.BinOp(op=ast.Mult(), left=left, right=right) if not self._is_size(node):
                factors = [abs(self.constant(side) or 2**7) for side in (left, right)]
                return (
                    min(factors) < 2**7
                    and self.is_small(left, depth)
                    and self.is_small(right, depth)
                )
            case ast.BinOp(op=op, left=left, right=right):
                is_tame = isinstance(op, ast.Add | ast.Sub | ast.Mult | ast.FloorDiv) or (
                    isinstance(op, ast.Div) and abs(self.constant(right) or 0) >= 1
                )
                return is_tame and self.is_small(left, depth) and self.is_small(right, depth)
            case ast.UnaryOp(operand=inner):
                return self.is_small(inner, depth)
            case ast.Name() if depth and (definition := self.definition(node)):
                return self.is_small(definition, depth - 1)
            case ast.Call(args=[inner]) if self.callee(node) in (
                "builtins.int",
                "builtins.float",
                "builtins.round",
                "builtins.abs",
            ):
                return self.is_small(inner, depth)
        is_narrow = self.kind(node) == "b" or (
            self.kind(node) == "i" and 0 < dtypes.bits(self.dtype_of(node)) < 32
        )
        return is_narrow or self.is_index(node) or self._is_size(node)

    def _is_size(self, node: ast.AST) -> bool:
        """TensorFlow itself holds sizes, and their products, in 32 bits."""
        if isinstance(node, ast.BinOp):
            sides = [side for side in (node.left, node.right) if not self.holds(side, Scalar)]
            return bool(sides) and all(map(self._is_size, sides))
        tensor = self.tensor(node)
        return (
            tensor.role in (Role.DIM, Role.NUMBER)
            and tensor.sizes is not None
            and self.holds_lifted(self.value(node))
            and tensor.span is Span.INDEX
        )

    def need_float64(self) -> None:
        """Python computes in float64, and the result is about to show that."""
        if self.width.float != "float64" and not self.draft.hazards & {Hazard.RANDOM}:
            raise self.too_narrow("a Python float would lose precision")

    def need_int64(self) -> None:
        if self.width.int != "int64":
            raise self.too_narrow("a Python int would not fit in 32 bits")

    # Pieces of code

    def fill(self, pattern: str, /, **parts: str) -> str:
        if re.search(r"(?<![\w.$])tf\.", pattern):
            return self.names.with_ops(pattern, parts)
        return template.fill(pattern, parts, "tf", self.style.quote)

    def call(self, function: str, *arguments: str) -> str:
        """Code for a call. An empty argument is left out."""
        parts = {f"a{index}": text for index, text in enumerate(arguments)}
        return self.fill(f"{function}({', '.join('$' + name for name in parts)})", **parts)

    def with_code(self, node: ast.AST, children: Iterable[ast.AST]) -> str:
        """A node's own text, with these children in their new form."""
        return self.edit.splice(node, {child: self.code(child) for child in children})

    def literal(self, value: str) -> str:
        return template.string_literal(value, self.style.quote)

    def reusable(self, text: str, wish: str) -> str:
        """Code that can be repeated without computing `text` twice, where that can be arranged."""
        if Code(text).is_repeatable:
            return text
        if self.plan.prelude is not None:
            for objection in order.check_moved_ahead(self, text, self.plan.prelude):
                self.doubt(objection.cause, objection.reason)
            name = self.names.fresh(*wishes_for(text, wish))
            self.plan.prelude.append(f"{name} = {text}")
            return name
        if not (Code(text).is_pure and order.may_repeat(self, text)):
            raise self.refusal(
                Cause.RUNS_TWICE, f"a value in {self.quoted(self.near)} would be computed twice"
            )
        return text

    def named(self, text: str, wish: str) -> str:
        """Long code under a name of its own, where there is a place for that."""
        return text if self.plan.prelude is None else self.reusable(text, wish)

    @contextmanager
    def inside_function(self) -> Iterator[list[str]]:
        """What is hoisted from the code written here goes into the list, and no further."""
        earlier, self.plan.prelude = self.plan.prelude, []
        try:
            yield self.plan.prelude
        finally:
            self.plan.prelude = earlier

    @contextmanager
    def inside_lambda(self) -> Iterator[None]:
        """Code written here runs later, or only sometimes, so nothing is hoisted out of it."""
        earlier, self.plan.prelude = self.plan.prelude, None
        try:
            yield
        finally:
            self.plan.prelude = earlier

    @contextmanager
    def attempt(self, *failures: type[Exception]) -> Iterator[None]:
        """Try one form of some code. If it fails, leave no trace of it."""
        undo, batched = saved(self.draft, self.plan), self.batched
        try:
            yield
        except OtherWidth:
            raise
        except failures:
            undo()
        finally:
            self.batched = batched

    def nested(self, body: list[ast.stmt], statement: ast.AST) -> str:
        """The new text of a block, moved to the indentation of `statement`."""
        text = self.statements(body)
        if not self.style.starts_line(body[0]):
            return text
        indent = self.edit.indent(body[0])
        for line in reversed(self.source.lines[: body[0].lineno - 1]):
            if not line.lstrip().startswith("#"):
                break
            text = f"{line.strip()}\n{indent}{text}"
        return reindent(indent + text, indent, self.edit.indent(statement)).lstrip()

    def subscript(self, text: str, index: str) -> str:
        return self.fill("$x[$index]", x=text, index=index)

    def length(self, text: str, axis: int = 0) -> str:
        return self.fill(f"tf.shape($x)[{axis}]", x=text)
