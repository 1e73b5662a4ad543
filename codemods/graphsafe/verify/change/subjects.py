"""Decide, from the outlines, which functions to compare and which statements they depend on."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from graphsafe.verify.change import names
from graphsafe.verify.change.conversions import without_conversions
from graphsafe.verify.change.dependencies import IMPORTS, Dependencies, alters, is_code
from graphsafe.verify.change.outline import Function, Outline, Scope, Statement, is_setup
from graphsafe.verify.change.pairing import Named, called_name, functions_in, is_noise

# To add or remove one of these changes what an object does, though no code names it.
_IMPLICIT_METHODS = frozenset({
    "__init__", "__call__", "build", "call", "train_step", "test_step", "predict_step", "compute_loss",
})  # fmt: skip


@dataclass(eq=False)
class Subject:
    """A function to hook, or a change that cannot be compared."""

    file: Outline
    name: str
    line: int
    function: Function | None = None
    role: str = "required"  # or "if reached", or "context": a caller that gives the trace its form
    as_graph: bool = True
    is_new_graph: bool = False
    obstacle: str = ""
    needs: list[Statement] = field(default_factory=list)

    def encloses(self, name: str) -> bool:
        return f"{name}.".startswith(f"{self.name}.")


class Subjects:
    """`is_new_graph` says whether the change makes a trace start with a function."""

    def __init__(
        self,
        outlines: list[Outline],
        is_new_graph: Callable[[Function], bool],
        by_hand: bool,
        notebook: Path | None = None,
    ) -> None:
        self._by_hand, self._notebook = by_hand, notebook
        self._scopes = [scope for outline in outlines for scope in outline.scopes]
        self._functions = [function for outline in outlines for function in outline.functions]
        self.dependencies = Dependencies(self._scopes)
        self.all: list[Subject] = []
        self.statements: list[Statement] = []  # those that the rewritten side runs
        computing = [function for function in self._functions if not function.inner]
        for function in computing:
            self._consider(function, is_new_graph(function))
        for scope in reversed(self._scopes):
            self._account_for(scope)
        self._require_a_reader()
        hooked = {subject.function for subject in self.all}
        entries = {key for function in hooked if function for key in function.fact.entries}
        for function in computing:
            if function.key in entries and function not in hooked:
                self._add(function, "context", True)

    def _add(self, function: Function, role: str, as_graph: bool) -> Subject:
        file = function.scope.file
        line = (function.new if self._by_hand else function.old).lineno
        subject = Subject(file, function.name, line, function, role, as_graph)
        subject.needs = self.dependencies.needed_by(function.scope, function.new)
        if file.before.notebook and file.path != self._notebook:
            subject.obstacle = "code in a notebook is replayed only if the notebook is the command"
        elif isinstance(function.new, ast.AsyncFunctionDef) or _is_generator(function.new):
            subject.obstacle = "a generator or a coroutine cannot be replayed"
        else:
            self.statements += [each for each in subject.needs if each not in self.statements]
        self.all.append(subject)
        return subject

    def _consider(self, function: Function, is_new_graph: bool) -> None:
        fact = function.fact
        is_for_graphs = fact.is_traced or self._by_hand
        if function.is_changed or is_new_graph:
            subject = self._add(function, "required", is_for_graphs or is_new_graph)
            subject.is_new_graph = is_new_graph
        elif self.dependencies.reads_changed_value(function.scope, function.new):
            self._add(function, "required" if fact.is_traced else "if reached", fact.is_traced)

    def _account_for(self, scope: Scope) -> None:
        """What changed in a scope, and serves none of the compared functions, needs a verdict."""
        function = next((each for each in self._functions if each.inner is scope), None)
        left = [s for s in scope.statements if s.is_changed and not self._is_accounted_for(s)]
        is_replayable = function is not None and not function.is_driver and not is_setup(function)
        if function and is_replayable:
            if left or scope.is_reshaped:
                self._add(function, "required", False)
            elif self.dependencies.reads_changed_value(function.scope, function.new):
                self._add(function, "if reached", False)
        elif (left := [s for s in left if not _is_a_conversion(s)]) or scope.is_reshaped:
            nodes = [s.pair.new if self._by_hand else s.pair.old or s.pair.anchor for s in left]
            node = next(filter(None, nodes), scope.new if self._by_hand else scope.old)
            obstacle = "it sets up or drives the program, so its change cannot be replayed"
            line = getattr(node, "lineno", 1)
            self.all.append(Subject(scope.file, scope.name, line, obstacle=obstacle))

    def _is_accounted_for(self, statement: Statement) -> bool:
        node, scope = statement.node, statement.scope
        if isinstance(node, Named | IMPORTS):
            is_implicit = scope.kind == "class" and getattr(node, "name", "") in _IMPLICIT_METHODS
            is_neutral = statement.pair.new is None or is_code(statement)
            return not is_implicit and (is_neutral or statement in self.statements)
        if statement.pair.new is None and alters(statement):
            return True  # whatever still reads its name is compared
        if isinstance(node, ast.Expr) and called_name(node.value) in ("print", "info", "debug"):
            return True
        is_constant = isinstance(node, ast.Assign | ast.AnnAssign) and not any(
            isinstance(each, ast.Call | ast.Attribute) for each in ast.walk(node)
        )
        return statement in self.statements or (is_constant and scope.kind == "module")

    def _require_a_reader(self) -> None:
        """A changed value must not pass for verified because nothing that reads it ran."""
        covered = {s for subject in self.all if subject.role == "required" for s in subject.needs}
        for subject in self.all:
            if any(s.is_changed and not is_code(s) and s not in covered for s in subject.needs):
                subject.role = "required"


def _is_a_conversion(statement: Statement) -> bool:
    """A driver that turns a result back into what it was needs no verdict of its own."""
    old, new = statement.pair.old, statement.pair.new
    if old is None or new is None:
        return is_noise(without_conversions(statement.node))
    return functions_in(without_conversions(old), without_conversions(new), [])


def _is_generator(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in names.own_nodes(node))
