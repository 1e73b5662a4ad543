"""The sides of a condition that a KerasTensor can take on Keras 3."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import UNKNOWN, External
from graphsafe.analysis.keras3.held import Held
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.operators import truth

_CONTAINERS = {"builtins.list", "builtins.tuple", "builtins.dict"}


def sides(
    test: ast.expr, frame: Frame, env: dict[str, Held | None]
) -> list[tuple[bool, dict[str, Held | None]]]:
    """Each outcome that the test may have, and what the names hold there."""
    verdict = truth(frame.facts.get(test, UNKNOWN))
    if isinstance(test, ast.Constant):
        verdict = bool(test.value)
    outcomes = (True, False) if verdict is None else (verdict,)
    return [(holds, env | dict.fromkeys(_ruled_out(test, holds, frame))) for holds in outcomes]


def _ruled_out(test: ast.expr, holds: bool, frame: Frame) -> list[str]:
    """The names that are no KerasTensor where a type test has this outcome."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=inner):
            return _ruled_out(inner, not holds, frame)
        case ast.BoolOp(op=op, values=values) if holds == isinstance(op, ast.And):
            return [name for value in values for name in _ruled_out(value, holds, frame)]
        case ast.Call(args=[ast.Name(id=name), *_]):
            facts = (frame.facts.get(node) for node in walk(test))
            named = {fact.name for fact in facts if isinstance(fact, External)}
            if any(each.endswith(("KerasTensor", ".is_keras_tensor")) for each in named):
                return [] if holds else [name]
            if "builtins.isinstance" in named and named.isdisjoint(_CONTAINERS):
                return [name] if holds else []
    return []


def depends_on_version(node: ast.AST, frame: Frame) -> bool:
    """Is it under, or after an early exit under, a test of a library's version or members?"""
    module = frame.module
    tests = [
        above.test for above in module.ancestors(node) if isinstance(above, (ast.If, ast.IfExp))
    ]
    tests += [
        earlier.test
        for earlier in (frame.node.body if isinstance(frame.node, ast.FunctionDef) else ())
        if isinstance(earlier, ast.If)
        and isinstance(earlier.body[-1], ast.Return)
        and earlier.lineno < vars(node)["lineno"]
    ]
    return any(_asks_version(test, module) for test in tests)


def _asks_version(test: ast.AST, module: Module, depth: int = 3) -> bool:
    for node in walk(test):
        match node:
            case ast.Attribute(attr="__version__" | "version" | "VERSION"):
                return True
            case ast.Call(ast.Name("hasattr"), [_, ast.Constant("ops" | "version" | "src")]):
                return True
            case ast.Name(id=name) if depth:
                stores = (n for n in module.spelt[name] if isinstance(n.ctx, ast.Store))
                sources: list[ast.AST] = [
                    statement.value
                    for statement in map(module.parent, stores)
                    if isinstance(statement, ast.Assign) and module.parent(statement) is module.tree
                ]
                if any(_asks_version(source, module, depth - 1) for source in sources):
                    return True
    return False
