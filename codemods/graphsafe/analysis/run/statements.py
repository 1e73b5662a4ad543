"""Execute statements. Each handler returns whether the next statement can be reached."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import ESCAPED, Environment, Frame, Guard
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import fingerprint, map_leaves
from graphsafe.analysis.domain.values import (
    NONE,
    UNKNOWN,
    Dataset,
    External,
    Imported,
    Instance,
    Rows,
    Scalar,
    Tensor,
    Value,
    is_symbolic,
)
from graphsafe.analysis.domain.world import CONTENTS, Write
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python import branches, conditions, emptiness
from graphsafe.analysis.python.control import exits, sides
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.python.operators import is_tensor_test, truth
from graphsafe.analysis.python.scopes import bind
from graphsafe.analysis.python.type_tests import is_for_other_types, narrow
from graphsafe.analysis.run.assignments import assign, augment
from graphsafe.analysis.run.definitions import define_class, define_function
from graphsafe.analysis.run.expressions import evaluate, evaluate_test

MAX_LOOP_PASSES = 3
EXPECTS_ERROR = re.compile(r"assertRaises|raises$|suppress$")
_CATCHES_GRAPH_ERRORS = re.compile(
    r"\b(Exception|BaseException|AttributeError|TypeError|NotImplementedError|OperatorNotAllowed\w+)\b"
)


def run(frame: Frame) -> None:
    node = frame.node
    if isinstance(node, ast.Lambda):
        frame.returns.append((node.body, evaluate(node.body, frame), None))
    elif isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
        if block(node.body, frame):
            frame.returns.append((node, NONE, None))
        sides.check_returns(frame)


def block(statements: list[ast.stmt], frame: Frame) -> bool:
    depth, undecided, mode = len(frame.guards), frame.undecided, frame.mode
    continues = True
    for statement in statements:
        handler = _HANDLERS.get(type(statement))
        if handler and not handler(statement, frame):
            continues = False
            break
    del frame.guards[depth:]
    frame.undecided, frame.mode = undecided, mode
    return continues


def _expression(node: ast.Expr, frame: Frame) -> bool:
    evaluate(node.value, frame)
    return True


def _assign(node: ast.Assign | ast.AnnAssign, frame: Frame) -> bool:
    if node.value:
        value = evaluate(node.value, frame)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(target, value, frame)
    return True


def _augment(node: ast.AugAssign, frame: Frame) -> bool:
    augment(node, frame)
    return True


def _return(node: ast.Return, frame: Frame) -> bool:
    value = evaluate(node.value, frame) if node.value else NONE
    if frame.world.what_if and value.origins:  # today its callers get a size, and never None
        value = map_leaves(value, lambda leaf: frame.use_size(leaf, node))
    frame.returns.append((node, value, frame.guards[0] if frame.guards else None))
    loops = [guard for guard in frame.guards if guard.is_loop and is_symbolic(guard.test)]
    if loops and frame.mode.autograph and node.value and not frame.undecided:
        frame.report(Hazard.ITERATION, node, form=Form.RETURN)
    return False


def _raise(node: ast.Raise, frame: Frame) -> bool:
    guard = frame.guards[-1] if frame.guards else None
    if guard and isinstance(guard.node, ast.If) and branches.is_converted(guard.test, frame):
        if frame.module.parent(node) in (guard.node, frame.module.parent(guard.node)):
            frame.report(Hazard.RAISE, node, guard.test, seeds=frozenset((guard.node,)))
    if node.exc and (frame.origins or guard):
        with frame.shielding():
            evaluate(node.exc, frame)
    return False


def _assert(node: ast.Assert, frame: Frame) -> bool:
    test = evaluate(node.test, frame)
    if is_tensor_test(test, frame) and not test.origins:
        frame.report(Hazard.ASSERT, node, test)
    if node.msg and is_tensor_test(test, frame):
        with frame.shielding():
            evaluate(node.msg, frame)
    return True


def _jump(node: ast.Break | ast.Continue, frame: Frame) -> bool:
    frame.jumps.append(frame.env)
    return False


def _if(node: ast.If, frame: Frame) -> bool:
    test = emptiness.as_test(node, evaluate_test(node.test, frame), frame)
    verdict = truth(test)
    if verdict is not None:
        lazy = isinstance(node.test, (ast.Compare, ast.UnaryOp)) and frame.mode.traced
        frame.undecided += lazy  # `if self.v is None:` holds only the first time
        continues = block(node.body if verdict else node.orelse, frame)
        frame.undecided -= lazy
        return continues
    on_tensor = branches.tests_tensor(test, node, frame, "`if`")
    if on_tensor:
        frame.guards.append(Guard(node, test, False))
    frame.undecided += not on_tensor
    before, reached = frame.env, []
    mode = rest_mode = frame.mode
    for holds, body in ((True, node.body), (False, node.orelse)):
        frame.env = dict(before)
        narrow(node.test, holds, frame.env, frame)
        if mode.traced and is_for_other_types(node.test, holds, frame):
            frame.mode = mode._replace(shielded=True)
        if block(body, frame):
            reached.append(frame.env)
            rest_mode = frame.mode
        frame.mode = mode
    if on_tensor and len(reached) == 1:
        exits.check_lone_return(node, test, frame)
    if len(reached) < 2:  # the rest of the block depends on this test too
        frame.env, frame.mode = reached[0] if reached else before, rest_mode
        if reached and _only_raises(node):
            frame.undecided -= not on_tensor
            del frame.guards[len(frame.guards) - on_tensor :]
        return bool(reached)
    if on_tensor:
        frame.guards.pop()
        frame.env = branches.merge_on_tensor(node, reached[0], reached[1], test, frame)
        sides.check_merges(node, test, frame)
    else:
        frame.undecided -= 1
        frame.env = branches.merge(*reached)
    return True


def _only_raises(node: ast.If) -> bool:
    return any(isinstance(last, ast.Raise) for last in (node.body[-1], *node.orelse[-1:]))


def _for(node: ast.For, frame: Frame) -> bool:
    source = evaluate(node.iter, frame)
    items = iterate(source, frame)
    test: Value | None = None
    if isinstance(source, Dataset) and frame.mode.autograph:
        test = Tensor("bool", (), symbolic=True)
    elif items.symbolic or (items.by_tensor and source.origins):
        is_test = is_symbolic(source) or source.origins
        test = source if is_test else Tensor("bool", (), symbolic=True)
        if isinstance(source, Rows) and source.kind != "range" and not source.origins:
            frame.report(Hazard.ITERATION, node, source, name=source.kind, seeds=items.item.origins)
        elif not frame.mode.autograph and not source.origins:
            frame.report(Hazard.PYTHON_FLOW, node, source, name="`for`")
    return _loop(node, test, frame, lambda: assign(node.target, items.item, frame))


def _while(node: ast.While, frame: Frame) -> bool:
    test = evaluate(node.test, frame)
    on_tensor = branches.tests_tensor(test, node, frame, "`while`")
    return _loop(node, test if on_tensor else None, frame, lambda: evaluate(node.test, frame))


def _loop(
    node: ast.For | ast.While, test: Value | None, frame: Frame, start: Callable[[], object]
) -> bool:
    outer_jumps, writes = frame.jumps, frame.world.writes
    if test:
        frame.guards.append(Guard(node, test, True))
    frame.undecided += test is None
    for _ in range(MAX_LOOP_PASSES if frame.mode.traced else 2):
        before, baked = frame.env, (writes.stale_count, len(writes.baked))
        frame.env, frame.jumps = dict(before), []
        start()
        ends = [frame.env] if block(node.body, frame) else []
        after = _merged([*ends, *frame.jumps], before)
        if isinstance(node, ast.While) and not test and frame.mode.autograph:
            exits.check_condition(node, before, after, frame)
        if test:
            frame.env = branches.merge_on_tensor(node, before, after, test, frame)
        else:
            frame.env = branches.merge(dict(before), after)
        is_settled = frame.traced or baked == (writes.stale_count, len(writes.baked))
        if is_settled and not _changed(before, frame.env):
            break
    else:
        frame.world.lose(
            "changes its values over more passes than graphsafe follows",
            node,
            frame,
            *frame.env.values(),
        )
    frame.jumps = outer_jumps
    frame.undecided -= test is None
    if test:
        frame.guards.pop()
        sides.check_merges(node, test, frame)
    elif frame.mode.autograph:
        exits.check_python_loop(node, frame)
    block(node.orelse, frame)
    return True


def _merged(ends: list[Environment], before: Environment) -> Environment:
    merged = dict(ends[0]) if ends else dict(before)
    for env in ends[1:]:
        branches.merge(merged, env)
    return merged


def _changed(before: Environment, after: Environment) -> bool:
    return any(
        isinstance(old, Scalar) or fingerprint(after[name], False) != fingerprint(old, False)
        for name, old in before.items()
        if after[name] is not old
    )


def _with(node: ast.With, frame: Frame) -> bool:
    with ExitStack() as stack:
        for item in node.items:
            value = evaluate(item.context_expr, frame)
            head = item.context_expr.func if isinstance(item.context_expr, ast.Call) else None
            word = getattr(head, "attr", "") or getattr(head, "id", "")
            if word == "init_scope" or _is_init_scope(frame.facts.get(head) if head else None):
                stack.enter_context(frame.running(ESCAPED))
            elif EXPECTS_ERROR.search(word):
                stack.enter_context(frame.shielding())
            if item.optional_vars:
                assign(item.optional_vars, value if isinstance(value, Instance) else UNKNOWN, frame)
        shielded = frame.mode.shielded
        return block(node.body, frame) or shielded


def _is_init_scope(callee: Value | None) -> bool:
    return isinstance(callee, External) and callee.name == "tf.init_scope"


def _try(node: ast.Try, frame: Frame) -> bool:
    before = dict(frame.env)
    caught = frame.mode.traced and any(_recovers(handler) for handler in node.handlers)
    with frame.shielding(caught):
        continues = block(node.body, frame)
    reached = [frame.env] if continues and block(node.orelse, frame) else []
    imports = isinstance(node.body[0], (ast.Import, ast.ImportFrom))
    after_body = frame.env
    for handler in node.handlers:
        frame.env = branches.merge(dict(before), after_body)
        if handler.name:
            bind(handler.name, UNKNOWN, frame)
        frame.undecided += 1
        if block(handler.body, frame):
            # After `try: import a / except: a = None`, the import is what the code is written for.
            reached.append({**frame.env, **after_body} if imports else frame.env)
        frame.undecided -= 1
    frame.env = _merged(reached, before)
    return block(node.finalbody, frame) and bool(reached)


def _recovers(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or _CATCHES_GRAPH_ERRORS.search(ast.unparse(handler.type))
    return bool(catches) and not isinstance(handler.body[-1], ast.Raise)


def _match(node: ast.Match, frame: Frame) -> bool:
    subject = evaluate(node.subject, frame)
    if isinstance(subject, Tensor) and subject.symbolic and shapes.rank(subject.shape) in (0, None):
        if any(isinstance(case.pattern, ast.MatchValue) for case in node.cases):
            frame.report(Hazard.BUILTIN, node, subject, form=Form.MATCH)
    before, reached = frame.env, []
    frame.undecided += 1
    for case in node.cases:
        frame.env = dict(before)
        if (is_taken := conditions.matches(case.pattern, subject, frame)) is False:
            continue
        for pattern in walk(case.pattern):
            if isinstance(pattern, (ast.MatchAs, ast.MatchStar)) and pattern.name:
                frame.env[pattern.name] = UNKNOWN
        if isinstance(node.subject, ast.Name) and isinstance(case.pattern, ast.MatchClass):
            frame.env[node.subject.id] = UNKNOWN
        if block(case.body, frame):
            reached.append(frame.env)
        if is_taken and not case.guard:
            break
    else:
        reached.insert(0, before)
    frame.undecided -= 1
    frame.env = _merged(reached, before)
    return bool(reached)


def _function(node: ast.FunctionDef, frame: Frame) -> bool:
    marks = {getattr(decorator, "attr", "") for decorator in node.decorator_list}
    value = define_function(node, frame)
    if marks.isdisjoint(("setter", "deleter")):
        bind(node.name, value, frame)
    return True


def _class(node: ast.ClassDef, frame: Frame) -> bool:
    bind(node.name, define_class(node, frame), frame)
    return True


def _import(node: ast.Import, frame: Frame) -> bool:
    for alias in node.names:
        top = alias.name.partition(".")[0]
        frame.env[alias.asname or top] = Imported(frame.module, alias.name if alias.asname else top)
        _note_import(frame, alias.name, 0)
    return True


def _import_from(node: ast.ImportFrom, frame: Frame) -> bool:
    path = node.module or ""
    for alias in node.names:
        if alias.name == "*":
            frame.stars.append(Imported(frame.module, path, node.level))
        else:
            name = alias.asname or alias.name
            frame.env[name] = Imported(frame.module, path, node.level, alias.name)
            _note_import(frame, f"{path}.{alias.name}".lstrip("."), node.level)
    _note_import(frame, path, node.level)
    return True


def _note_import(frame: Frame, path: str, level: int) -> None:
    frame.world.contexts.imports.setdefault(frame.module, set()).add((path, level))


def _delete(node: ast.Delete, frame: Frame) -> bool:
    for target in node.targets:
        if isinstance(target, (ast.Attribute, ast.Subscript)):
            owner, name = evaluate(target.value, frame), getattr(target, "attr", CONTENTS)
            frame.world.writes.note(Write(owner, name, target, frame, target.value))
            if isinstance(target, ast.Subscript):
                frame.world.lose(
                    "deletes an item", node, frame, owner, evaluate(target.slice, frame)
                )
    return True


def _declare(node: ast.Global | ast.Nonlocal, frame: Frame) -> bool:
    frame.outer_names.update(node.names)
    return True


_HANDLERS: dict[type, Callable[[Any, Frame], bool]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _augment,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Break: _jump,
    ast.Continue: _jump,
    ast.If: _if,
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.Match: _match,
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _function,
    ast.ClassDef: _class,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Delete: _delete,
    ast.Global: _declare,
    ast.Nonlocal: _declare,
}
