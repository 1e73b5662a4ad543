"""Lay two versions of a file side by side: its functions, and the statements that set them up."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from graphsafe.inputs.source import Source
from graphsafe.verify.change import names, pairing
from graphsafe.verify.change.facts import Fact, Facts, Key, key_of
from graphsafe.verify.change.pairing import Definition, Named, Pair, called_name, header, meaning

_SETUP = ("__init__", "__post_init__", "build")
# To run one of these again would train, write or launch something again.
_DRIVING_CALLS = frozenset({
    "fit", "compile", "evaluate", "predict", "train_on_batch", "save", "save_weights", "export",
    "TFRecordWriter", "parse_args", "run_functions_eagerly", "exit", "Popen", "system",
})  # fmt: skip


@dataclass(eq=False)
class Scope:
    """A module, a class, or a function that sets things up rather than computes."""

    file: Outline
    kind: str
    name: str
    class_name: str
    old: Any
    new: Any
    parent: Scope | None
    statements: list[Statement] = field(default_factory=list)
    is_reshaped: bool = False  # its signature, bases or decorators changed

    def inward_name(self, name: str) -> str:
        return name if self.kind == "module" else f"{self.name}.{name}"

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent


@dataclass(eq=False)
class Statement:
    scope: Scope
    pair: Pair
    is_changed: bool  # in more than the functions inside it

    @property
    def node(self) -> Any:
        return self.pair.new or self.pair.old

    @cached_property
    def written(self) -> set[str]:
        return names.written(self.node)


@dataclass(eq=False)
class Function:
    """A def, or the function that an expression such as a lambda gives."""

    scope: Scope
    name: str
    old: Any
    new: Any
    key: Key
    fact: Fact
    is_driver: bool = False
    inner: Scope | None = None  # if it is not compared whole
    is_changed: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_changed = meaning(self.old) != meaning(self.new)


class Outline:
    def __init__(self, before: Source, after: Source, facts: Facts) -> None:
        self.before, self.after, self._facts = before, after, facts
        self.path: Path = before.path
        self.functions: list[Function] = []
        self.scopes: list[Scope] = []
        self.module = Scope(self, "module", "<module>", "", before.parse(), after.parse(), None)
        self._enter(self.module)

    def _enter(self, scope: Scope) -> None:
        self.scopes.append(scope)
        if scope.kind != "module":
            scope.is_reshaped = meaning(header(scope.old)) != meaning(header(scope.new))
        self._block(scope, scope.old.body, scope.new.body)

    def _block(self, scope: Scope, old: list[Any], new: list[Any]) -> None:
        for pair in pairing.paired(old, new):
            if pair.old is None or pair.new is None:
                scope.statements.append(Statement(scope, pair, True))
            elif isinstance(pair.new, Definition):
                self._definition(scope, pair.old, pair.new)
            elif isinstance(pair.new, ast.ClassDef):
                name, inward = pair.new.name, scope.inward_name(pair.new.name)
                self._enter(Scope(self, "class", inward, name, pair.old, pair.new, scope))
            else:
                self._statement(scope, pair)

    def _statement(self, scope: Scope, pair: Pair) -> None:
        found: list[tuple[ast.expr, ast.expr]] = []
        inner = pairing.blocks(pair.old, pair.new)
        is_same = pairing.functions_in(header(pair.old), header(pair.new), found)
        is_same &= inner is not None
        for old, new in found:
            label = "<lambda>" if ast.Lambda in (type(old), type(new)) else ast.unparse(new)
            key = key_of(self.path, scope.name, new)
            fact = self._facts[key] if isinstance(new, ast.Lambda) else Fact(is_traced=True)
            self.functions.append(Function(scope, scope.inward_name(label), old, new, key, fact))
        if _fills_a_table(pair.new):
            scope.statements.append(Statement(scope, pair, meaning(pair.old) != meaning(pair.new)))
            return
        if not inner or not is_same:
            scope.statements.append(Statement(scope, pair, not is_same))
        for old_block, new_block in inner or ():
            self._block(scope, old_block, new_block)

    def _definition(self, scope: Scope, old: Any, new: Any) -> None:
        name = scope.inward_name(new.name)
        key = key_of(self.path, name, new)
        function = Function(scope, name, old, new, key, self._facts[key])
        self.functions.append(function)
        is_decorated = any("function" in ast.unparse(each) for each in new.decorator_list)
        if function.fact.is_traced or is_decorated:
            return
        is_named_so = new.name == "main" or new.name.startswith("test_")
        function.is_driver = (is_named_so and new.name != "test_step") or any(
            drives(side, function.fact.starts_traces) for side in (old, new)
        )
        sets_up = new.name in _SETUP or function.fact.starts_traces or _hands_out_function(new)
        has_inner = any(isinstance(n, Definition | ast.Lambda) for n in names.own_nodes(new))
        if function.is_driver or sets_up or (function.fact.uses_keras and has_inner):
            function.inner = Scope(self, "function", name, scope.class_name, old, new, scope)
            self._enter(function.inner)


def is_setup(function: Function) -> bool:
    return getattr(function.new, "name", "") in _SETUP or _hands_out_function(function.new)


def drives(node: ast.AST, starts_traces: bool) -> bool:
    for each in names.own_nodes(node):
        is_pattern = isinstance(each, ast.Call) and ast.unparse(each.func) == "re.compile"
        if called_name(each) in _DRIVING_CALLS and not is_pattern:
            return True
        if isinstance(each, ast.For | ast.While):
            if starts_traces or any(called_name(n) == "apply_gradients" for n in ast.walk(each)):
                return True
    return False


def _fills_a_table(node: ast.AST) -> bool:
    """Such a loop is one step of setting the table up."""
    if not isinstance(node, ast.For) or not names.filled_in(node) or drives(node, False):
        return False
    return not any(isinstance(each, Definition | ast.Lambda) for each in ast.walk(node))


def _hands_out_function(node: ast.AST) -> bool:
    nodes = list(names.own_nodes(node))
    defined = {each.name for each in nodes if isinstance(each, Named)}
    return any(
        isinstance(each.value, ast.Lambda) or getattr(each.value, "id", None) in defined
        for each in nodes
        if isinstance(each, ast.Return)
    )
