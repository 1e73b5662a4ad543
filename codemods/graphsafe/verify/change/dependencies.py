"""Follow changed values, such as a constant or an attribute, to the code that reads them."""

import ast
from collections.abc import Iterable

from graphsafe.inputs.source import Source
from graphsafe.verify.change import names
from graphsafe.verify.change.outline import Scope, Statement, drives
from graphsafe.verify.change.pairing import Named

IMPORTS = ast.Import | ast.ImportFrom


class Dependencies:
    def __init__(self, scopes: list[Scope]) -> None:
        self._scopes = scopes
        self._altered = [s for scope in scopes for s in scope.statements if alters(s)]
        self._spread()
        self._values = [s for s in self._altered if not is_code(s) and not _is_dropped_import(s)]

    def may_be_read_in(self, source: Source) -> bool:
        """Judged by its words alone, so that most files need no parsing."""
        return any(
            _may_import(source, statement.scope.file.after)
            and any(name.lstrip(".") in source.text for name in _offered(statement))
            for statement in self._values
        )

    def reads_changed_value(self, scope: Scope, node: ast.AST) -> bool:
        """Whether a function does, from outside itself."""
        needed = self.needed_by(scope, node)
        return any(not is_code(each) and each.scope.new is not node for each in needed)

    def _seen_by(
        self, scope: Scope, read: set[str], statements: Iterable[Statement]
    ) -> list[Statement]:
        """The statements that give a value to a name that is read in this scope."""
        visible = [each for each in scope.chain() if each.kind != "class" or each is scope]
        found = []
        for statement in statements:
            home = statement.scope
            if home.file is scope.file:
                attributes = {name for name in statement.written if name.startswith(".")}
                offered = _offered(statement) if home.kind == "class" else attributes
                offered = offered | statement.written if home in visible else offered
            else:
                files = scope.file.after, home.file.after
                is_linked = _may_import(*files) or _may_import(*reversed(files))
                offered = _offered(statement) if is_linked else set()
            if not read.isdisjoint(offered):
                found.append(statement)
        return found

    def _spread(self) -> None:
        """A statement that reads or fills in a changed value gives a changed value in turn."""
        fresh = list(self._altered)
        rest = [s for scope in self._scopes for s in scope.statements if not s.is_changed]
        rest = [s for s in rest if _is_repeatable(s.node)]
        while fresh:
            values = [s for s in fresh if not is_code(s)]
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

    def needed_by(self, scope: Scope, node: ast.AST) -> list[Statement]:
        needed = self._seen_by(scope, names.reads(node), self._altered)
        for statement in needed:  # it grows
            if statement.pair.new:
                more = self._seen_by(statement.scope, names.reads(statement.node), self._altered)
                needed += [each for each in more if each not in needed]
        return needed


def _offered(statement: Statement) -> set[str]:
    """What code in another file may read of it, always as an attribute."""
    if statement.scope.kind == "function":
        return {name for name in statement.written if name.startswith(".")}
    return {"." + name.lstrip(".") for name in statement.written}


def _may_import(source: Source, other: Source) -> bool:
    path = other.path
    return (path.parent.name if path.stem == "__init__" else path.stem) in source.text


def alters(statement: Statement) -> bool:
    """Whether it changes what a name holds. One that is removed does unless another binds it."""
    if not statement.is_changed or not statement.written:
        return False
    if statement.pair.new:
        return _is_repeatable(statement.node)
    scope = statement.scope
    kept = {name for each in scope.new.body for name in names.written(each)}
    return kept.isdisjoint(statement.written)


def _is_repeatable(node: ast.AST) -> bool:
    if isinstance(node, Named):
        return True
    jumps = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await)
    is_plain = not any(isinstance(each, jumps) for each in (node, *names.own_nodes(node)))
    return is_plain and bool(names.written(node)) and not drives(node, False)


def is_code(statement: Statement) -> bool:
    """A new import or helper changes no value that unchanged code reads."""
    node = statement.pair.new
    if not statement.is_changed or not isinstance(node, Named | IMPORTS):
        return False
    before, after = (names.definitions(s) for s in (statement.scope.old, ast.Module([node], [])))
    return all(before.get(name, origins) >= origins for name, origins in after.items())


def _reads_now(node: ast.AST) -> set[str]:
    """What a statement reads as it runs, which leaves out the bodies of its lambdas."""
    later = (each for each in ast.walk(node) if isinstance(each, ast.Lambda))
    return names.reads(node) - {name for each in later for name in names.reads(each)}


def _is_dropped_import(statement: Statement) -> bool:
    return statement.pair.new is None and isinstance(statement.node, IMPORTS)
