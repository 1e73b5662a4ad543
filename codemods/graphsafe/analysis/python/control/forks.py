"""The Python conditions under which a node runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import ANY_SCALAR
from graphsafe.analysis.program.flow import always_returns, block_of
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.operators import is_tensor_test, truth


class Fork(NamedTuple):
    """One side of a condition. After a side that leaves, the rest of its block is the other."""

    frame: Frame
    test: ast.expr
    holds: bool
    taken: Sequence[ast.AST]
    other: Sequence[ast.AST]

    @property
    def is_open(self) -> bool:
        """Could it always go the other way? Keras takes both ways of `training`."""
        value = self.frame.facts.get(self.test)
        if value is None or truth(value) is not None:
            return False
        return all(self.frame.facts.get(node) is not ANY_SCALAR for node in walk(self.test))

    @property
    def other_raises(self) -> bool:
        return bool(self.other) and isinstance(self.other[-1], ast.Raise)


def forks_around(node: ast.AST, frame: Frame) -> list[Fork]:
    """Innermost first."""
    forks: list[Fork] = []
    for parent in frame.module.ancestors(node) if node is not frame.node else ():
        forks += _forks_at(parent, node, frame)
        if parent is frame.node:
            break
        node = parent
    facts = frame.facts
    return [f for f in forks if not (f.test in facts and is_tensor_test(facts[f.test], frame))]


def _forks_at(parent: ast.AST, child: ast.AST, frame: Frame) -> Iterator[Fork]:
    if isinstance(child, ast.stmt):
        block = block_of(parent, child)
        yield from _after_exits(block, block.index(child), frame)
    match parent:
        case ast.IfExp(test=test, body=body, orelse=orelse) if child is not test:
            yield Fork(frame, test, child is body, [child], [orelse if child is body else body])
        case ast.If():
            yield from (side for side in sides_of(parent, frame) if child in side.taken)
        case ast.BoolOp(op=op, values=operands) if isinstance(child, ast.expr):
            for earlier in operands[: operands.index(child)]:
                yield Fork(frame, earlier, isinstance(op, ast.And), [child], [])
        case ast.Match(subject=subject, cases=cases) if isinstance(child, ast.match_case):
            rest = [each for case in cases if case is not child for each in case.body]
            yield Fork(frame, subject, True, child.body, rest)


def sides_of(choice: ast.If, frame: Frame) -> tuple[Fork, Fork]:
    test, body, orelse = choice.test, choice.body, choice.orelse or _skipped_by(choice, frame)
    return Fork(frame, test, True, body, orelse), Fork(frame, test, False, orelse, body)


def _after_exits(block: list[ast.stmt], index: int, frame: Frame) -> Iterator[Fork]:
    for position in reversed(range(index)):
        statement, rest = block[position], block[position + 1 :]
        while isinstance(statement, ast.If):
            if _leaves(statement.body):
                yield Fork(frame, statement.test, False, [*statement.orelse, *rest], statement.body)
            elif _leaves(statement.orelse):
                yield Fork(frame, statement.test, True, [*statement.body, *rest], statement.orelse)
            if not (_leaves(statement.body) and len(statement.orelse) == 1):
                break
            statement = statement.orelse[0]


def _leaves(body: list[ast.stmt]) -> bool:
    return always_returns(body) or (bool(body) and isinstance(body[-1], ast.Continue))


def _skipped_by(choice: ast.If, frame: Frame) -> list[ast.stmt]:
    """What runs only if a body that leaves does not."""
    parent = frame.module.parent(choice)
    if parent is None or not _leaves(choice.body):
        return []
    block = block_of(parent, choice)
    return block[block.index(choice) + 1 :]


def only_value(name: ast.Name, frame: Frame) -> ast.expr | None:
    """What a name of this function is assigned, if it is assigned once."""
    flow = frame.module.flow_of(frame.node)
    stores = flow.stores(name.id)
    if len(stores) != 1 or name.id in flow.parameters:
        return None
    statement = frame.module.parent(stores[0])
    return statement.value if isinstance(statement, ast.Assign) else None
