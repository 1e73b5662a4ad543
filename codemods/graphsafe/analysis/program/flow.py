"""Definitions, uses and liveness inside one function, from gast and beniget."""

from __future__ import annotations

import ast
import contextlib
import io
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from graphsafe.analysis.program.trees import children, walk
from graphsafe.inputs.source import position

Place = tuple[int, int]
SEE_NAMES = frozenset({"locals", "globals", "vars", "eval", "exec"})
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
MAX_LOOP_NESTING = 6  # beniget doubles its work with each level


def walk_scope(nodes: Iterable[ast.AST], stop: tuple[type, ...] = _SCOPES) -> Iterator[ast.AST]:
    """Walk in source order, without entering nested functions."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, stop):
            pending += children(node)[::-1]


def names_in(nodes: Iterable[ast.AST]) -> list[ast.Name]:
    return [node for node in walk_scope(nodes, ()) if isinstance(node, ast.Name)]


def stored_names(nodes: Iterable[ast.AST]) -> list[str]:
    """The names that these statements bind, in order."""
    inner = walk_scope(nodes, _SCOPES + _COMPREHENSIONS)
    stores = (n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return list(dict.fromkeys(stores))


def _mentions(node: ast.AST, name: str) -> bool:
    return any(each.id == name for each in names_in([node]))


def first_line(statement: ast.stmt) -> int:
    return min([statement.lineno, *(d.lineno for d in getattr(statement, "decorator_list", ()))])


def contains(outer: ast.AST, inner: ast.AST) -> bool:
    first, second = position(outer), position(inner)
    return first[:2] <= second[:2] and second[2:] <= first[2:]


def block_of(parent: ast.AST, statement: ast.stmt) -> list[ast.stmt]:
    blocks = (value for _, value in ast.iter_fields(parent) if isinstance(value, list))
    return next(block for block in blocks if statement in block)


def returned_by(function: ast.FunctionDef) -> list[ast.expr]:
    return [n.value for n in walk_scope(function.body) if isinstance(n, ast.Return) and n.value]


def none_tests(scope: ast.AST, name: str) -> list[ast.Compare]:
    """Each `name is None` and `name is not None`."""
    found = []
    for node in walk(scope):
        match node:
            case ast.Compare(ast.Name(id=tested), [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                found += [node] * (tested == name)
    return found


def always_returns(body: list[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return always_returns(last.body) and always_returns(last.orelse)
    return isinstance(last, (ast.Return, ast.Raise))


def def_use(scope: ast.AST) -> dict[Place, set[Place]] | None:
    """For each place that binds a name, the places that read that binding."""
    if _loop_nesting(scope) > MAX_LOOP_NESTING:
        return None
    import beniget
    import gast

    chains = beniget.DefUseChains()
    tree = ast.Module([scope], []) if isinstance(scope, ast.stmt) else scope
    with contextlib.redirect_stdout(io.StringIO()):
        chains.visit(gast.ast_to_gast(tree))
    users: dict[Place, set[Place]] = {}
    for node, definition in chains.chains.items():
        # gast makes a name of `except ... as name`, and gives it no place.
        if (
            isinstance(node, gast.Name)
            and isinstance(node.ctx, gast.Store)
            and hasattr(node, "lineno")
        ):
            readers = (user.node for user in definition.users())
            places = {(n.lineno, n.col_offset) for n in readers if isinstance(n, gast.Name)}
            users[node.lineno, node.col_offset] = places
    return users


class Flow:
    """Def-use chains of one function. Where beniget cannot be trusted, every use counts."""

    def __init__(self, scope: ast.AST) -> None:
        self._scope = scope
        body = getattr(scope, "body", [])
        self.names = names_in(body if isinstance(body, list) else [body])
        arguments = walk(scope.args) if hasattr(scope, "args") else ()
        self.parameters = [node.arg for node in arguments if isinstance(node, ast.arg)]

    @cached_property
    def _users(self) -> dict[Place, set[Place]] | None:
        if not isinstance(self._scope, ast.FunctionDef):
            return None
        inner = list(walk_scope(self._scope.body, ()))
        if any(isinstance(node, (ast.Try, *_SCOPES)) for node in inner):
            return None
        return def_use(self._scope)

    def stores(self, name: str) -> list[ast.Name]:
        return [n for n in self.names if n.id == name and not isinstance(n.ctx, ast.Load)]

    def loads(self, name: str) -> list[ast.Name]:
        return [node for node in self.names if node.id == name and isinstance(node.ctx, ast.Load)]

    @cached_property
    def _assigned(self) -> dict[ast.AST, ast.expr]:
        found: dict[ast.AST, ast.expr] = {}
        for node in walk(self._scope):
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    found[target] = node.value
                    if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                        found.update(zip(target.elts, node.value.elts, strict=False))
        return found

    def value_of(self, store: ast.AST) -> ast.expr | None:
        """The expression that a plain assignment gives its target."""
        return self._assigned.get(store)

    @cached_property
    def _updated(self) -> set[ast.AST]:
        """Targets of `+=`, which read the name too."""
        return {node.target for node in walk(self._scope) if isinstance(node, ast.AugAssign)}

    @cached_property
    def _hiders(self) -> dict[ast.Name, ast.AST]:
        """The names that mean a parameter of an inner function, and that function."""
        hiders: dict[ast.Name, ast.AST] = {}
        for inner in walk_scope(children(self._scope), ()):
            if isinstance(inner, (ast.FunctionDef, ast.Lambda)):
                parameters = {n.arg for n in walk_scope([inner.args]) if isinstance(n, ast.arg)}
                body = inner.body if isinstance(inner.body, list) else [inner.body]
                hiders |= {name: inner for name in names_in(body) if name.id in parameters}
        return hiders

    def readers(self, store: ast.Name) -> list[ast.Name]:
        """The uses that a binding can reach."""
        users = self._users
        updates = [node for node in self.stores(store.id) if node in self._updated]
        if users is None or updates:
            uses = [*self.loads(store.id), *updates]
            own = [use for use in uses if self._hiders.get(use) is self._hiders.get(store)]
            return self._before_rebinding(store, own)
        reached = users.get((store.lineno, store.col_offset), set())
        return [node for node in self.loads(store.id) if (node.lineno, node.col_offset) in reached]

    def _before_rebinding(self, store: ast.Name, uses: list[ast.Name]) -> list[ast.Name]:
        """No use is reached past an assignment that every path takes, but for one in a closure."""
        body = self._scope.body if isinstance(self._scope, ast.FunctionDef) else []
        if not any(node is store for node in walk_scope(body)):
            return uses
        for index, statement in enumerate(body):
            is_later = position(statement)[:2] > position(store)[:2]
            if (
                is_later
                and isinstance(statement, ast.Assign)
                and store.id in stored_names([statement])
            ):
                past = set(walk_scope(body[index + 1 :]))
                return [use for use in uses if use not in past]
        return uses

    def only_definition(self, use: ast.Name) -> ast.Name | None:
        """The one binding that reaches a use, if there is just one."""
        reaching = [store for store in self.stores(use.id) if use in self.readers(store)]
        return reaching[0] if len(reaching) == 1 and use.id not in self.parameters else None

    def is_rebound_between(self, name: str, first: ast.AST, last: ast.AST) -> bool:
        start, end = position(first)[0], position(last)[0]
        return any(start <= store.lineno < end for store in self.stores(name))

    def is_live_after(self, name: str, statement: ast.stmt) -> bool:
        """Can a value that the statement stores in `name` be read once it has finished?"""
        loops = [n for n in walk_scope([self._scope], ()) if isinstance(n, (ast.For, ast.While))]
        repeats = [loop for loop in loops if loop is not statement and contains(loop, statement)]
        for store in self.stores(name):
            for reader in self.readers(store) if contains(statement, store) else ():
                later = (reader.lineno, reader.col_offset) >= position(statement)[2:]
                inside = contains(statement, reader)
                carried = not inside or reader in self._updated or reader.lineno <= store.lineno
                if later or (carried and any(contains(loop, reader) for loop in repeats)):
                    return True
        return False

    def is_read_next(self, name: str, statement: ast.stmt) -> bool:
        """Like `is_live_after`, as evidence of a fault: a use that sets the name first is none."""
        if not self.is_live_after(name, statement):
            return False
        around = _path_to(statement, self._scope)
        for parent, child in reversed(list(pairwise(around))):
            if not isinstance(child, ast.stmt):
                continue
            block = block_of(parent, child)
            is_loop = isinstance(parent, (ast.For, ast.While))
            if isinstance(parent, ast.While) and _mentions(parent.test, name):
                return True
            for later in [*block[block.index(child) + 1 :], *(block if is_loop else ())]:
                if _mentions(later, name):
                    if not _always_sets_first(later, name):
                        return True
                    if isinstance(later, ast.Assign) and not is_loop:
                        return False
        return False

    def is_carried(self, name: str, loop: ast.For | ast.While) -> bool:
        """Can one pass of the loop read what an earlier pass stored?"""
        if isinstance(loop, ast.For) and name in stored_names([loop.target]):
            return False
        if isinstance(loop, ast.While) and _mentions(loop.test, name):
            return True
        for statement in loop.body:
            uses = [node for node in names_in([statement]) if node.id == name]
            if any(isinstance(node.ctx, ast.Load) or node in self._updated for node in uses):
                return not _always_sets_first(statement, name)
            if uses and _always_sets_first(statement, name):
                return False
        return False


def _path_to(statement: ast.stmt, node: ast.AST) -> list[ast.AST]:
    """The blocks around a statement, from `node` down to the statement itself."""
    if node is statement:
        return [node]
    inner = (child for child in children(node) if not isinstance(child, ast.expr))
    below = next(filter(None, (_path_to(statement, child) for child in inner)), [])
    return [node, *below] if below else []


def _always_sets_first(statement: ast.stmt, name: str) -> bool:
    """Does the statement bind the name before any use of it?"""
    if isinstance(statement, ast.Assign):
        return name in stored_names(statement.targets) and not _mentions(statement.value, name)
    if isinstance(statement, ast.For) and name in stored_names([statement.target]):
        return True
    if not isinstance(statement, (ast.If, ast.For)):
        return False
    header = statement.test if isinstance(statement, ast.If) else statement.iter
    sides = statement.body, statement.orelse
    firsts = [next((each for each in side if _mentions(each, name)), None) for side in sides]
    return not _mentions(header, name) and all(_always_sets_first(f, name) for f in firsts if f)


def _loop_nesting(node: ast.AST) -> int:
    inner = (child for child in children(node) if isinstance(child, ast.stmt))
    return max(map(_loop_nesting, inner), default=0) + isinstance(node, (ast.For, ast.While))


def last_word(node: ast.AST | None) -> str:
    """`rows`, for `rows`, `self.rows` and `rows[0]`."""
    while type(node) is ast.Subscript:
        node = node.value
    return node.id if type(node) is ast.Name else getattr(node, "attr", "")
