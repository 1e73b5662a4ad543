"""Choose the statements of a step, and those among them that stay behind in the loop."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    MISSING,
    UNKNOWN,
    External,
    Instance,
    Method,
    Role,
    Scalar,
    Seq,
    Unknown,
    Value,
    has_role,
    is_real,
    known,
)
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, CONTENTS, Write
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import block_of, last_word, names_in, stored_names, walk_scope
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis, reachable
from graphsafe.fitness.checks.stale.timing import root_name, scope_of
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import body_of, called_at, callee_name, value_at
from graphsafe.knowledge import registry
from graphsafe.migrate.extraction.liveness import flow_through, free_reads
from graphsafe.migrate.policy import Held

TAPE = "tf.GradientTape"
_OF_OPS = ("tf.", "keras.", "tfp.")
_EXITS = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await)


def opens_tape(frame: Frame, node: ast.AST) -> bool:
    items = node.items if isinstance(node, ast.With) else ()
    return any(callee_name(frame, item.context_expr) == TAPE for item in items)


def frames_where(analysis: Analysis, targets: set[Path], text: str) -> list[Frame]:
    """Those of the files, other than tests, that hold this text."""
    modules = (module for path, module in analysis.project.modules.items() if path in targets)
    chosen = {module for module in modules if text in module.source.text and not module.is_test}
    return [frame for frame in analysis.live if frame.module in chosen]


def tapes_of(frame: Frame) -> list[ast.With]:
    """Few frames make a tape, and their values say so sooner than their syntax."""
    if not any(type(each) is External and each.name == TAPE for each in frame.facts.values()):
        return []
    return [n for n in body_of(frame) if isinstance(n, ast.With) and opens_tape(frame, n)]


def is_tensorflow(value: Value) -> bool:
    """A tensor, a tape or a Keras object."""
    return is_real(value) or bool(keras.kind_of(value)) or getattr(value, "external", "") == TAPE


def _read(*nodes: ast.AST) -> set[str]:
    return {name.id for node in nodes for name in free_reads(node)}


def _inputs(*statements: ast.stmt) -> set[str]:
    """The names that they read before they bind them."""
    return {name.id for name in flow_through(statements, set())}


def _changed(*nodes: ast.AST) -> set[str]:
    """The names that are bound, and those whose objects are changed."""
    names = set(stored_names(nodes))
    for node in walk_scope(nodes):
        if isinstance(node, ast.Call) and registry.mutates(getattr(node.func, "attr", "")):
            names.add(_holder(node.func))
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            names.add(node.attr if isinstance(node, ast.Attribute) else _holder(node))
    return names


def _holder(node: ast.AST) -> str:
    """`rows`, for `rows[0]` and `self.rows.append`."""
    inner = vars(node)["value"]
    while isinstance(inner, ast.Subscript):
        inner = inner.value
    return getattr(inner, "attr", None) or root_name(inner)


def _mentioned(*nodes: ast.AST) -> set[str]:
    attributes = {n.attr for n in walk_scope(nodes, ()) if isinstance(n, ast.Attribute)}
    return {name.id for name in names_in(nodes)} | attributes


def _commute(block: Block, first: ast.AST, others: Iterable[ast.AST]) -> bool:
    others = list(others)
    if _changed(first) & _mentioned(*others) or _changed(*others) & _mentioned(first):
        return False
    # A call may change what the others read, under any name. The step's own calls may change nothing.
    writes = block.writes_by(first)
    return not writes or not any(map(block.may_read(others), writes))


def jumps(node: ast.AST, in_loop: bool = False) -> Iterator[ast.AST]:
    """What leaves a statement other than at its end."""
    if isinstance(node, _EXITS) or (isinstance(node, ast.Break | ast.Continue) and not in_loop):
        yield node
    elif not isinstance(node, ast.FunctionDef | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from jumps(child, in_loop or isinstance(node, ast.For | ast.While))


@dataclass
class Block:
    """`statements` are neighbours. `before` and `after` are cut from them, or from a tape's body."""

    module: Module
    frames: list[Frame]
    statements: list[ast.stmt]
    before: list[ast.stmt] = field(default_factory=list)
    after: list[ast.stmt] = field(default_factory=list)

    @property
    def scope(self) -> ast.AST:
        return self.frames[0].node

    def value(self, node: ast.AST) -> Value:
        seen = [frame for frame in self.frames if node in frame.facts] or self.frames
        return join_all(value_at(frame, node) for frame in seen)

    def in_order(self, statements: list[ast.stmt] | None = None) -> Iterator[ast.stmt]:
        """Its statements, with those of each tape's body. A tape itself stands for its first line."""
        for statement in self.statements if statements is None else statements:
            yield statement
            if isinstance(statement, ast.With) and self.is_tape(statement):
                yield from self.in_order(statement.body)

    def is_tape(self, node: ast.AST) -> bool:
        return any(opens_tape(frame, node) for frame in self.frames)

    def moved(self) -> list[ast.stmt]:
        """What the function runs, with each tape's body after its first line."""
        kept = (each for each in self.in_order() if each not in (*self.before, *self.after))
        return [
            ast.With(each.items, []) if isinstance(each, ast.With) and self.is_tape(each) else each
            for each in kept
        ]

    def calls_below(self, nodes: Iterable[ast.AST]) -> list[Frame]:
        sites = [node for node in walk_scope(nodes, ()) if isinstance(node, ast.Call)]
        return list(reachable([c for f in self.frames for s in sites for c in called_at(f, s)]))

    def writes_by(self, statement: ast.AST) -> list[Write]:
        """With those of the functions that it calls."""
        own, below = set(walk_scope([statement], ())), set(self.calls_below([statement]))
        writes = (
            w for named in self.frames[0].world.writes.by_name.values() for w in named.values()
        )
        return [w for w in writes if w.frame in below or (w.node in own and w.frame in self.frames)]

    def may_read(self, nodes: list[ast.AST]) -> Callable[[Write], bool]:
        """Is what a write changes among the values or the names that this code uses?"""
        below = self.calls_below(nodes)
        facts = [
            (n, f.facts[n]) for n in walk_scope(nodes, ()) for f in self.frames if n in f.facts
        ]
        facts += [fact for frame in below for fact in frame.facts.items()]
        words = {last_word(node) for node, _ in facts} - {""}
        values = {value for _, value in facts if value is not UNKNOWN}

        def is_read(write: Write) -> bool:
            if write.name != CONTENTS:
                return write.name in words or (
                    write.name == ANY_ATTRIBUTE and write.owner in values
                )
            is_outer = write.frame in self.frames or isinstance(write.target, ast.Attribute)
            return write.owner in values or (is_outer and last_word(write.target) in words)

        return is_read


def block_at(analysis: Analysis, module: Module, tape: ast.With) -> Block:
    frames = [f for f in analysis.frames_of[scope_of(module, tape)] if opens_tape(f, tape)]
    block = Block(module, frames, [])
    siblings = block_of(module.parent(tape) or tape, tape)
    block.statements = _extent(block, siblings[siblings.index(tape) :])
    _leave_behind(block)
    return block


def _extent(block: Block, statements: list[ast.stmt]) -> list[ast.stmt]:
    """From the tape to the last use of it, or the last update that its gradients make."""
    tapes: set[str] = set()
    gradients: set[str] = set()
    end, pending = 0, set[str]()
    for index, statement in enumerate(statements):
        read = _inputs(statement)
        is_tape = block.is_tape(statement)
        if is_tape and index > end and not pending and read.isdisjoint(tapes):
            break  # the next step
        if is_tape:
            opened = stored_names(vars(statement)["items"])
            tapes.update(opened)
            pending.update(opened)
        pending -= {
            root_name(call.func)
            for call in walk_scope([statement])
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") != "watch"
        }
        if isinstance(statement, ast.If) and _ends_step(block, statement):
            if _inputs(*statements[index:]).isdisjoint(tapes):
                break
        if is_tape or read & tapes or (read & gradients and _updates(block, statement)):
            end = index
        if _read(statement) & (tapes | gradients):
            gradients |= (
                _gradients_in(statement, tapes | gradients) if is_tape else _changed(statement)
            )
    return statements[: end + 1]


def _ends_step(block: Block, statement: ast.If) -> bool:
    """It may skip the update. One on every fourth pass makes variables too late for a tf.function."""
    if any(jumps(statement)):
        return True
    if is_real(test := block.value(statement.test)) or not _updates(block, statement):
        return False
    counters = stored_names(
        loop.target for loop in block.module.ancestors(statement) if isinstance(loop, ast.For)
    )
    is_counted = any(isinstance(node, ast.Mod) for node in ast.walk(statement.test))
    return known(test) is MISSING and (is_counted or not _read(statement.test).isdisjoint(counters))


def _gradients_in(tape: ast.stmt, sources: set[str]) -> set[str]:
    found: set[str] = set()
    for statement in vars(tape)["body"]:
        if _read(statement) & (sources | found):
            found.update(stored_names([statement]))
    return found


def _updates(block: Block, statement: ast.stmt) -> bool:
    """Does it change variables, or take a tensor a step further?"""
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        return is_real(block.value(statement))
    return updates_variables(block, statement)


def updates_variables(block: Block, statement: ast.stmt) -> bool:
    calls = [(f, n) for n in walk_scope([statement], ()) for f in block.frames]
    calls += [(f, n) for f in block.calls_below([statement]) for n in f.facts]
    return any(
        isinstance(callee := frame.facts.get(node), Method)
        and (
            callee.name.startswith(("assign", "scatter_", "apply_gradients"))
            or keras.kind_of(callee.receiver) == "optimizer"
        )
        for frame, node in calls
    )


def _leave_behind(block: Block) -> None:
    """Python's own work goes before or after the call, wherever the order makes no difference."""
    earlier: list[ast.stmt] = []
    for statement, part in zip(list(block.in_order()), block.moved(), strict=True):
        is_first = all(isinstance(each, ast.With) and not each.body for each in earlier)
        if (
            part is statement
            and _prepares(block, part, is_first)
            and _commute(block, part, earlier)
        ):
            block.before.append(statement)
        else:
            earlier.append(part)
    later: list[ast.stmt] = []
    for part in reversed(earlier):
        if _keeps_books(block, part, later) and _commute(block, part, later):
            block.after.insert(0, part)
        else:
            later.append(part)
    for statement in block.moved():
        for jump in jumps(statement):
            if statement is not block.statements[-1] or not isinstance(jump, ast.Return):
                reason = "it leaves the step before its update"
                raise Held(Cause.LEAVES_EARLY, reason, block.module, jump)


def _prepares(block: Block, statement: ast.stmt, is_first: bool) -> bool:
    """It fetches or computes what no tape could record, so it may run before the tape opens."""
    assignments = [n for n in walk_scope([statement]) if isinstance(n, ast.Assign | ast.AugAssign)]
    if not assignments or not all(_is_off_tape(block, each) for each in assignments):
        return False
    values = [
        block.value(node) for node in walk_scope([statement], ()) if isinstance(node, ast.expr)
    ]
    if is_first:
        calls = (s.value for s in walk_scope([statement]) if isinstance(s, ast.Expr))
        return not any(is_tensorflow(block.value(n)) for n in walk_scope(calls, ()))
    is_blind = block.calls_below([statement]) or any(map(is_tensorflow, values))
    return not is_blind and not any(jumps(statement))


def _is_off_tape(block: Block, assignment: ast.Assign | ast.AugAssign) -> bool:
    if callee_name(block.frames[0], assignment.value) == "builtins.next":
        return True
    value = block.value(assignment if isinstance(assignment, ast.AugAssign) else assignment.value)
    return all(
        (isinstance(leaf, Scalar) and leaf.type in ("int", "float") and not _is_literal(assignment))
        or has_role(leaf, Role.ARRAY)
        for leaf in keras.leaves(value)
    )


def _is_literal(assignment: ast.Assign | ast.AugAssign) -> bool:
    """`loss = 0.0` starts a sum that the tape goes on with."""
    return isinstance(assignment, ast.Assign) and not names_in([assignment.value])


def _keeps_books(block: Block, statement: ast.stmt, later: list[ast.stmt]) -> bool:
    """It works on the host, and reads nothing that the rest of the step could change."""
    if any(jumps(statement)) or any(map(_must_stay, ast.walk(statement))):
        return False
    nodes = list(walk_scope([statement], ()))
    values = [block.value(node) for node in nodes if isinstance(node, ast.expr)]
    values += [value for frame in block.calls_below([statement]) for value in frame.facts.values()]
    held = {block.value(node) for node in walk_scope(later, ()) if isinstance(node, ast.expr)}
    held |= {value for frame in block.calls_below(later) for value in frame.facts.values()}
    for value in values:
        is_own_metric = keras.kind_of(value) == "metric" and value not in held
        is_state = keras.kind_of(value) or has_role(value, Role.VARIABLE)
        if (is_state and not is_own_metric) or getattr(value, "external", "") == TAPE:
            return False
    return any(_is_on_host(block, node) for node in nodes)


def _must_stay(node: ast.AST) -> bool:
    """A `with` may set up what the step needs, unless it only chooses a summary writer."""
    match node:
        case ast.withitem(context_expr=ast.Call(func=ast.Attribute(attr="as_default"))):
            return False
    return isinstance(node, ast.Raise | ast.withitem)


def _is_on_host(block: Block, node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return True
    if isinstance(node, ast.AugAssign):
        return True  # a counter, or a running total
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
        return has_role(
            block.value(node.value), Role.ARRAY
        )  # a second name, which shares its memory
    if not isinstance(node, ast.Call):
        return False
    callee, name = block.value(node.func), callee_name(block.frames[0], node)
    if isinstance(callee, Method):
        owner = callee.receiver
        is_foreign = isinstance(owner, Instance) and not owner.external.startswith(_OF_OPS)
        is_logger = isinstance(owner, Unknown) and bool(registry.method(callee.name, "logger"))
        is_list = isinstance(owner, Seq | Unknown) and registry.method_has(callee.name, "adds")
        return (
            callee.name == "numpy"
            or is_list
            or is_logger
            or (is_foreign and not keras.kind_of(owner))
        )
    if name.startswith("builtins."):
        return name in ("builtins.print", "builtins.float", "builtins.int")
    is_op = name.startswith(_OF_OPS) and not name.startswith("tf.summary.")
    return bool(name) and not is_op
