"""Visit each statement of a function, with what a step must know to change it."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import libcst as cst

from graphsafe.analysis.program.flow import SEE_NAMES, names_in, walk_scope
from graphsafe.inputs.source import Source
from graphsafe.knowledge.names import canonical
from graphsafe.rewrite.tidy.trees import Line, Transformer, code, meaning

_INNER_SCOPES = (
    ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp,
    ast.ListComp, ast.SetComp, ast.DictComp,
)  # fmt: skip


class Original:
    """The owner's code that a change replaced. Whatever is found in it is theirs, and stays."""

    def __init__(self, source: Source, statements: Sequence[ast.stmt]) -> None:
        self.source = source
        self.nodes = [node for statement in statements for node in ast.walk(statement)]
        self._text = _squeezed("".join(map(source.segment, statements)))
        self.reads = reads(statements)
        self.functions = {node.name for node in self.nodes if isinstance(node, ast.FunctionDef)}

    @cached_property
    def _spellings(self) -> set[str]:
        kinds = (ast.Assign, ast.Return, ast.Call, ast.Lambda, ast.Starred)
        return {ast.unparse(node) for node in self.nodes if isinstance(node, kinds)}

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return {
            (ast.unparse(target), ast.unparse(value))
            for node in self.nodes
            for target, value in pairs(node)
        }

    @cached_property
    def called(self) -> set[str]:
        return {ast.unparse(node.func) for node in self.nodes if isinstance(node, ast.Call)}

    def canonical(self, dotted: str) -> str:
        head, dot, rest = dotted.partition(".")
        return canonical(_imports(self.source).get(head, head) + dot + rest)

    def has(self, node: ast.AST) -> bool:
        return ast.unparse(node) in self._spellings

    def has_text(self, node: cst.CSTNode) -> bool:
        return _squeezed(code(node)) in self._text

    def assigns(self, target: ast.expr, value: ast.expr) -> bool:
        return (ast.unparse(target), ast.unparse(value)) in self._pairs


@lru_cache(maxsize=1)
def _imports(source: Source) -> dict[str, str]:
    return {
        alias.asname or alias.name: f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
        for node in source.parse().body
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


def _squeezed(text: str) -> str:
    return re.sub(r"\s+", "", text)


def pairs(statement: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """Each target of an assignment, with the value that it gets."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            is_spread = any(isinstance(each, ast.Starred) for each in (*targets, *values))
            if len(targets) == len(values) and not is_spread:
                return list(zip(targets, values, strict=True))
        case ast.Assign(targets=[target], value=value):
            return [(target, value)]
    return []


def reads(nodes: Iterable[ast.AST]) -> Counter[str]:
    """How often each name is read. `x += 1` reads it too."""
    inner = list(walk_scope(nodes, ()))
    updated = {node.target for node in inner if isinstance(node, ast.AugAssign)}
    names = (node for node in inner if isinstance(node, ast.Name))
    return Counter(n.id for n in names if isinstance(n.ctx, ast.Load) or n in updated)


def writes(nodes: Iterable[ast.AST]) -> Counter[str]:
    return Counter(name.id for name in names_in(nodes) if not isinstance(name.ctx, ast.Load))


class Scope:
    """How one function uses its names."""

    def __init__(self, function: ast.AST) -> None:
        assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        body, every = function.body, list(walk_scope(function.body, ()))
        own = list(walk_scope(body, _INNER_SCOPES))
        inner = [node for node in own if isinstance(node, _INNER_SCOPES)]
        self.reads, self.writes = reads(body), writes(body)
        self.writes.update(a.arg for a in ast.walk(function.args) if isinstance(a, ast.arg))
        self.captured = {name.id for name in names_in(inner)}
        self.closures = {node.name for node in inner if not isinstance(node, ast.expr)}
        self.closures.update(
            writes(n for n in own if isinstance(n, ast.Assign) and n.value in inner)
        )
        self.has_outer_names = any(isinstance(node, ast.Global | ast.Nonlocal) for node in own)
        self.has_handlers = any(isinstance(node, ast.Try | ast.TryStar) for node in own)
        self._bound_otherwise = {*writes(inner), *(n for node in every for n in _binds(node))}
        self._shows_names = not SEE_NAMES.isdisjoint(self.reads) or any(map(_shows_name, every))

    def is_plain(self, name: str) -> bool:
        """Is it a local that only parameters and assignments bind, and whose spelling is free?"""
        return name in self.writes and name not in self._bound_otherwise and not self._shows_names

    def is_free(self, name: str) -> bool:
        return not (name in self.reads or name in self.writes or name in self._bound_otherwise)


def _binds(node: ast.AST) -> list[str]:
    match node:
        case ast.Global(names=names) | ast.Nonlocal(names=names):
            return names
        case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Del()):
            return [name]
        case ast.alias():
            return [node.asname or node.name.partition(".")[0]]
    return [bound for field in ("name", "rest") if (bound := getattr(node, field, None))]


def _shows_name(node: ast.AST) -> bool:
    """`f"{x=}"`."""
    parts = node.values if isinstance(node, ast.JoinedStr) else []
    return any(
        isinstance(text, ast.Constant)
        and isinstance(field, ast.FormattedValue)
        and str(text.value).rstrip("= ").endswith(ast.unparse(field.value))
        for text, field in pairwise(parts)
    )


@dataclass
class Place:
    line: Line
    rest: Sequence[Line]  # of its block
    is_first: bool
    is_top: bool  # the block is the function's body
    room: int  # columns
    scope: Scope
    original: Original

    @property
    def statement(self) -> ast.AST:
        return meaning(self.line)

    @cached_property
    def later(self) -> list[ast.AST]:
        return [meaning(line) for line in self.rest]

    @property
    def is_too_long(self) -> bool:
        return len(ast.unparse(self.statement)) > self.room


Step = Callable[[Place], Sequence[Line] | None]  # gives what replaces the line and the rest


class _OneStep(Transformer):
    """Take the first step that applies. Any step outdates what is known of the scopes around."""

    def __init__(self, steps: Sequence[Step], original: Original, room: int) -> None:
        self.steps, self.original, self.rooms = steps, original, [room]
        self.owners: list[cst.FunctionDef | cst.ClassDef] = []
        self.scopes: dict[cst.FunctionDef, Scope] = {}
        self.is_taken = False

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.FunctionDef | cst.ClassDef):
            self.owners.append(node)
        if isinstance(node, cst.IndentedBlock):
            self.rooms.append(self.rooms[-1] - 4 * bool(self.owners))
        return not isinstance(node, cst.SimpleStatementLine | cst.BaseExpression)

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        self.owners.pop()
        return updated_node

    def leave_ClassDef(
        self, original_node: cst.ClassDef, updated_node: cst.ClassDef
    ) -> cst.ClassDef:
        self.owners.pop()
        return updated_node

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        room, function = self.rooms.pop(), self.owners[-1] if self.owners else None
        if self.is_taken or not isinstance(function, cst.FunctionDef):
            return updated_node
        if function not in self.scopes:
            self.scopes[function] = Scope(meaning(function))
        body = [line for line in original_node.body if isinstance(line, Line)]
        is_top, scope = original_node is function.body, self.scopes[function]
        for index, line in enumerate(body):
            place = Place(line, body[index + 1 :], not index, is_top, room, scope, self.original)
            for step in self.steps:
                if (lines := step(place)) is not None:
                    self.is_taken = True
                    return updated_node.with_changes(body=[*body[:index], *lines])
        return updated_node


def settled(
    suite: cst.IndentedBlock, steps: Sequence[Step], original: Original, room: int
) -> cst.IndentedBlock:
    while True:
        transformer = _OneStep(steps, original, room)
        suite = transformer.applied_to(suite)
        if not transformer.is_taken:
            return suite
