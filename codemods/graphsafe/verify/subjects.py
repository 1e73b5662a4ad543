"""Decide, from the outlines, which functions to compare and which statements they depend on."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from graphsafe.verify import names
from graphsafe.verify.outline import Function, Outline, Scope, Statement, drives, is_setup
from graphsafe.verify.pairing import Definition, called_name, switches_on

_IMPORTS = ast.Import | ast.ImportFrom


@dataclass(eq=False)
class Subject:
    """A function to hook, or a change that cannot be compared."""

    file: Outline
    name: str
    line: int
    function: Function | None
    role: str  # "required", "if reached", or "context" for a caller that gives the trace its form
    as_graph: bool = True
    is_new_graph: bool = False
    obstacle: str = ""
    needs: list[Statement] = field(default_factory=list)


class Subjects:
    """`is_new_graph` says whether the change makes a trace start with a function."""

    def __init__(
        self, outlines: list[Outline], is_new_graph: Callable[[Function], bool], by_hand: bool
    ) -> None:
        self._by_hand = by_hand
        self._scopes = [scope for outline in outlines for scope in outline.scopes]
        self._functions = [function for outline in outlines for function in outline.functions]
        self._altered = [s for scope in self._scopes for s in scope.statements if _alters(s)]
        self._spread()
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

    def changed_values(self) -> set[str]:
        """The names that other files may read, and that now hold something else."""
        values = (s for s in self._altered if not _is_code(s))
        return {
            name.lstrip(".")
            for statement in values
            for name in statement.written
            if statement.scope.kind != "function" or name.startswith(".")
        }

    def _seen_by(
        self, scope: Scope, read: set[str], statements: Iterable[Statement]
    ) -> list[Statement]:
        """The statements that give a value to a name that is read in this scope."""
        visible = [each for each in scope.chain() if each.kind != "class" or each is scope]
        found = []
        for statement in statements:
            home, written = statement.scope, statement.written
            offered = {name for name in written if name.startswith(".")}
            if home.file is not scope.file and not _is_linked(scope.file, home.file):
                continue
            if home.kind != "function" and (home.kind == "class" or home.file is not scope.file):
                offered |= {"." + name for name in written}
            if not read.isdisjoint(offered | (written if home in visible else set())):
                found.append(statement)
        return found

    def _spread(self) -> None:
        """A statement that reads or fills in a changed value gives a changed value in turn."""
        fresh = list(self._altered)
        rest = [s for scope in self._scopes for s in scope.statements if not s.is_changed]
        rest = [s for s in rest if _is_repeatable(s.node)]
        while fresh:
            values = [s for s in fresh if not _is_code(s)]
            fresh = [s for s in rest if self._depends(s, values)]
            rest = [s for s in rest if s not in fresh]
            self._altered += fresh

    def _depends(self, statement: Statement, values: list[Statement]) -> bool:
        own = statement.written
        same_scope = (each for each in values if each.scope is statement.scope)
        return bool(values) and (
            any(own & each.written for each in same_scope)
            or bool(self._seen_by(statement.scope, _reads_now(statement.node), values))
        )

    def _needed_by(self, scope: Scope, node: ast.AST) -> list[Statement]:
        needed = self._seen_by(scope, names.reads(node), self._altered)
        for statement in needed:  # it grows
            if statement.pair.new:
                more = self._seen_by(statement.scope, names.reads(statement.node), self._altered)
                needed += [each for each in more if each not in needed]
        return needed

    def _add(self, function: Function, role: str, as_graph: bool) -> Subject:
        file = function.scope.file
        line = (function.new if self._by_hand else function.old).lineno
        subject = Subject(file, function.name, line, function, role, as_graph)
        subject.needs = self._needed_by(function.scope, function.new)
        if file.before.notebook:
            subject.obstacle = "code in a notebook cannot be replayed"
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
            self._add(
                function, "required", is_for_graphs or is_new_graph
            ).is_new_graph = is_new_graph
        elif any(not _is_code(s) for s in self._needed_by(function.scope, function.new)):
            self._add(function, "required" if fact.is_traced else "if reached", fact.is_traced)

    def _account_for(self, scope: Scope) -> None:
        """What changed in a scope, and serves none of the compared functions, needs a verdict."""
        function = next((each for each in self._functions if each.inner is scope), None)
        left = [s for s in scope.statements if s.is_changed and not self._is_accounted_for(s)]
        is_replayable = function is not None and not function.is_driver and not is_setup(function)
        if function and is_replayable:
            if left or scope.is_reshaped:
                self._add(function, "required", False)
            elif any(
                not _is_code(s)
                for s in self._needed_by(function.scope, function.new)
                if s.scope is not scope
            ):
                self._add(function, "if reached", False)
        elif left or scope.is_reshaped:
            nodes = [s.pair.new if self._by_hand else s.pair.old or s.pair.anchor for s in left]
            node = next(filter(None, nodes), scope.new if self._by_hand else scope.old)
            obstacle = "it sets up or drives the program, so its change cannot be replayed"
            line = getattr(node, "lineno", 1)
            self.all.append(
                Subject(scope.file, scope.name, line, None, "required", obstacle=obstacle)
            )

    def _is_accounted_for(self, statement: Statement) -> bool:
        node, scope = statement.node, statement.scope
        if isinstance(node, Definition | ast.ClassDef | _IMPORTS):
            is_hook = scope.kind == "class" and getattr(node, "name", "") in _CALLED_BY_KERAS
            is_neutral = statement.pair.new is None or _is_code(statement)
            return not is_hook and (is_neutral or statement in self.statements)
        if statement.pair.new is None and _alters(statement):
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
            if any(s.is_changed and not _is_code(s) and s not in covered for s in subject.needs):
                subject.role = "required"
        switched = [
            s
            for s in self._scopes
            if s.kind == "module" and switches_on(s.new) < switches_on(s.old)
        ]
        if self._by_hand and switched and not self.all:
            obstacle = "an eager switch is gone, but no function was found that it held"
            self.all.append(
                Subject(switched[0].file, "<module>", 1, None, "required", obstacle=obstacle)
            )


_CALLED_BY_KERAS = (
    "__init__",
    "__call__",
    "build",
    "call",
    "train_step",
    "test_step",
    "predict_step",
    "compute_loss",
)


def _is_linked(first: Outline, second: Outline) -> bool:
    """Whether either file may import the other."""

    def mentions(file: Outline, other: Outline) -> bool:
        path = other.path
        return (path.parent.name if path.stem == "__init__" else path.stem) in file.after.text

    return mentions(first, second) or mentions(second, first)


def _alters(statement: Statement) -> bool:
    """Whether it changes what a name holds. One that is removed does unless another binds it."""
    if not statement.is_changed or not statement.written:
        return False
    if statement.pair.new:
        return _is_repeatable(statement.node)
    scope = statement.scope
    kept = {name for each in scope.new.body for name in names.written(each)}
    return kept.isdisjoint(statement.written)


def _is_repeatable(node: ast.AST) -> bool:
    if isinstance(node, Definition | ast.ClassDef):
        return True
    jumps = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await)
    is_plain = not any(isinstance(each, jumps) for each in (node, *names.own_nodes(node)))
    return is_plain and bool(names.written(node)) and not drives(node, False)


def _is_code(statement: Statement) -> bool:
    """A new import or helper changes no value that unchanged code reads."""
    node = statement.pair.new
    if not statement.is_changed or not isinstance(node, Definition | ast.ClassDef | _IMPORTS):
        return False
    before, after = (names.definitions(s) for s in (statement.scope.old, ast.Module([node], [])))
    return all(before.get(name, origins) >= origins for name, origins in after.items())


def _reads_now(node: ast.AST) -> set[str]:
    """What a statement reads as it runs, which leaves out the bodies of its lambdas."""
    later = (each for each in ast.walk(node) if isinstance(each, ast.Lambda))
    return names.reads(node) - {name for each in later for name in names.reads(each)}


def _is_generator(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in names.own_nodes(node))
