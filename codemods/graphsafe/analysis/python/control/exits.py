"""Returns, loops and recursions whose end a tensor decides, where AutoGraph cannot follow."""

from __future__ import annotations

import ast
from itertools import takewhile

from graphsafe.analysis.domain.frames import Call, Environment, Frame
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Scalar,
    Tensor,
    Unknown,
    Value,
    is_hinted,
    is_none,
)
from graphsafe.analysis.program.flow import block_of, walk_scope
from graphsafe.analysis.program.trees import children
from graphsafe.analysis.python.branches import is_converted, is_undecided

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def _is_sure_tensor(value: Value | None) -> bool:
    return (
        isinstance(value, Tensor)
        and value.symbolic
        and not (value.origins or value.sometimes_python)
    )


def check_lone_return(node: ast.If, test: Value, frame: Frame) -> None:
    """One side returns a value, and the other runs on past the end of the `if`'s own block."""
    parent = frame.module.parent(node)
    if not is_converted(test, frame):
        return
    around = takewhile(lambda above: above is not frame.node, frame.module.ancestors(node))
    if parent is None or not all(isinstance(above, (ast.If, ast.With)) for above in around):
        return
    block = block_of(parent, node)
    for side, other in ((node.body, node.orelse), (node.orelse, node.body)):
        if side and isinstance(side[-1], ast.Return) and side[-1].value:
            rest = [*other, *block[block.index(node) + 1 :]]
            if not any(isinstance(inner, (ast.Return, ast.Raise)) for inner in walk_scope(rest)):
                form = Form.NONE if parent is frame.node else Form.RETURN
                frame.report(Hazard.BRANCHES, node, form=form)


def check_python_loop(loop: ast.For | ast.While, frame: Frame) -> None:
    """AutoGraph cannot leave a Python loop on a tensor's say."""
    if _may_be_graph_loop(loop, frame):
        return
    for node in walk_scope(loop.body, (*_DEFINITIONS, ast.For, ast.While)):
        if isinstance(node, ast.If) and _is_sure_tensor(
            test := frame.facts.get(node.test, UNKNOWN)
        ):
            ends = (node.body[-1], *node.orelse[-1:])
            if any(isinstance(last, (ast.Break, ast.Return)) for last in ends):
                frame.report(Hazard.ITERATION, loop, test, form=Form.EXIT)


def _may_be_graph_loop(loop: ast.For | ast.While, frame: Frame) -> bool:
    if isinstance(loop, ast.While):
        return is_hinted(frame.facts.get(loop.test, UNKNOWN))
    bounds = [frame.facts.get(bound, UNKNOWN) for bound in getattr(loop.iter, "args", ())]
    return isinstance(frame.facts.get(loop.iter), Unknown) or any(map(is_hinted, bounds))


def check_condition(loop: ast.While, before: Environment, after: Environment, frame: Frame) -> None:
    """A `while` is a Python loop if its first test is Python's, so no later one may be a tensor."""
    if isinstance(frame.facts.get(loop.test), Scalar):
        for name in _deciding_names(loop.test):
            first, later = before.get(name), after.get(name, UNKNOWN)
            if isinstance(first, Scalar) and not is_none(first) and _is_sure_tensor(later):
                frame.report(Hazard.ITERATION, loop, later, form=Form.EXIT, name=name)


def _deciding_names(test: ast.AST) -> list[str]:
    """The names that make a test a tensor, if they hold one."""
    match test:
        case ast.Name(id=name):
            return [name]
        case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn(), *_]):
            return []
        case ast.Compare() | ast.BoolOp() | ast.BinOp() | ast.UnaryOp():
            return [name for part in children(test) for name in _deciding_names(part)]
        case ast.Call(func=ast.Name(id="abs"), args=[operand]):
            return _deciding_names(operand)
    return []


def check_recursion(callee: Frame, call: Call) -> None:
    """A trace takes both sides of a tensor's test, so only a Python condition ends a recursion."""
    stack = call.frame.world.cursor.stack
    if callee not in stack or not callee.traced:
        return
    cycle = stack[stack.index(callee) :]
    tests = [
        (node, frame)
        for frame in cycle
        for node in walk_scope(children(frame.node), _DEFINITIONS)
        if isinstance(node, (ast.If, ast.IfExp, ast.BoolOp, ast.Try))
    ]
    if any(frame.undecided for frame in cycle) or any(is_undecided(*each) for each in tests):
        return
    is_by_tensor = any(
        is_converted(frame.facts.get(getattr(node, "test", node), UNKNOWN), frame)
        for node, frame in tests
    )
    if is_by_tensor or any(isinstance(frame.node, ast.Lambda) for frame in cycle):
        frame = call.frame
        frame.report(Hazard.RECURSION, call.node, name=getattr(callee.node, "name", "lambda"))
