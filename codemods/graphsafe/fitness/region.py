"""The code behind an escape: all that would run in a graph once the escape is gone."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Either,
    External,
    Hint,
    Method,
    Role,
    Stack,
    Unknown,
    Value,
    constant,
    has_role,
    is_none,
    is_symbolic,
    parts,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import names_in, walk_scope
from graphsafe.analysis.run.results import Analysis


def called_by(call: Call) -> list[Frame]:
    return called_at(call.frame, call.node)


def body_of(frame: Frame) -> Iterator[ast.AST]:
    """The nodes that run in this context, in source order. A branch that is ruled out is left out."""
    return (n for n in _body(frame.node) if n in frame.facts or not isinstance(n, ast.expr))


@lru_cache(maxsize=4096)
def _body(scope: ast.AST) -> list[ast.AST]:
    body = getattr(scope, "body", [])
    return list(walk_scope(body if isinstance(body, list) else [body]))


def value_at(frame: Frame, node: ast.AST) -> Value:
    return (
        constant(node.value) if isinstance(node, ast.Constant) else frame.facts.get(node, UNKNOWN)
    )


def options_of(value: Value) -> list[Value]:
    return (
        [each for each in value.options if not is_none(each)]
        if isinstance(value, Either)
        else [value]
    )


def leaves_of(value: Value) -> list[Value]:
    """With the items of a list that is made from the rows of an array."""
    return list(keras.leaves(value.item if isinstance(value, Stack) else value))


def callee_name(frame: Frame, node: ast.AST) -> str:
    callee = frame.facts.get(node.func) if isinstance(node, ast.Call) else None
    return callee.name if isinstance(callee, External) else ""


def arguments_of(call: ast.Call) -> list[ast.expr]:
    spread = [each.value if isinstance(each, ast.Starred) else each for each in call.args]
    return [*spread, *(keyword.value for keyword in call.keywords)]


def has_no_value_yet(value: Value, depth: int = 3) -> bool:
    """Is it, or may it hold, a tensor that has no value while the graph is built?"""
    if isinstance(value, Unknown):
        return value.hint is not Hint.NONE or bool(value.origins)
    if has_role(value, Role.VARIABLE):
        return True
    return is_symbolic(value) or (
        depth > 0 and any(has_no_value_yet(part, depth - 1) for part in parts(value))
    )


def may_be_tensor(frame: Frame, node: ast.AST, depth: int = 4) -> bool:
    """For a value that the analysis cannot tell, go by what it is computed from."""
    value = value_at(frame, node)
    if not isinstance(value, Unknown) or has_no_value_yet(value) or not depth:
        return has_no_value_yet(value)
    if isinstance(node, ast.Name):
        parameters = (each for each in frame.facts if type(each) is ast.arg and each.arg == node.id)
        sources = [*parameters, *assigned_in(frame.node).get(node.id, ())]
    elif isinstance(node, ast.Attribute) and node.attr in ("dtype", "name", "ndim", "rank"):
        return False
    elif isinstance(node, ast.Call) and isinstance(value_at(frame, node.func), Method):
        return value_at(frame, node.func).name == "result" or any(  # type: ignore[attr-defined]
            may_be_tensor(frame, part, depth - 1)
            for part in (*arguments_of(node), *ast.iter_child_nodes(node.func))
        )
    else:
        sources = list(ast.iter_child_nodes(node))
    return any(may_be_tensor(frame, source, depth - 1) for source in sources)


@lru_cache(maxsize=4096)
def assigned_in(scope: ast.AST) -> dict[str, list[ast.AST]]:
    assigned: dict[str, list[ast.AST]] = {}
    for node in _body(scope):
        for name in names_in(node.targets) if isinstance(node, ast.Assign) else ():
            assigned.setdefault(name.id, []).append(vars(node)["value"])
    return assigned


def is_unseen_tensor(frame: Frame, node: ast.AST) -> bool:
    """Could it be a tensor that no rule has looked at?"""
    return isinstance(value_at(frame, node), Unknown) and may_be_tensor(frame, node)


class Region:
    def __init__(
        self, analysis: Analysis, entries: Iterable[Frame], starts: Iterable[Call] = ()
    ) -> None:
        """`starts` are the places that set the graph up, besides the calls of the entries."""
        self.analysis = analysis
        self.entries = list(dict.fromkeys(entries))
        self.starts = list(starts)
        self.frames: dict[Frame, None] = {}
        self.keras_objects: set[Value] = set()  # whose own code runs in it
        self.has_fixed_features = True  # in its Keras code, only the size of the batch can be None
        self.include(self.entries)

    def include(self, frames: Iterable[Frame]) -> None:
        """Add these, and what they call. Code behind another escape stays eager."""
        pending = list(frames)[::-1]
        while pending:
            frame = pending.pop()
            if frame not in self.frames:
                self.frames[frame] = None
                side = frame.traced, frame.mode.escaped and not frame.traced
                below = (callee for _, callee in reversed(frame.callees))
                pending += [c for c in below if (c.traced, c.mode.escaped and not c.traced) == side]

    def nodes(self) -> Iterator[tuple[Frame, ast.AST]]:
        for frame in list(self.frames):
            for node in body_of(frame):
                yield frame, node

    def nodes_under(self, frame: Frame, code: Iterable[ast.AST]) -> list[tuple[Frame, ast.AST]]:
        """Those of a part of one frame's code, and then those of all that it calls."""
        own = [(frame, node) for node in dict.fromkeys(walk_scope(code))]
        below = Region(self.analysis, [each for _, node in own for each in called_at(frame, node)])
        return [*own, *below.nodes()]

    @cached_property
    def _uses(self) -> dict[Frame, list[ast.AST]]:
        """For each frame above the region, its calls that lead there."""
        uses: dict[Frame, list[ast.AST]] = {}
        pending = [(call.frame, call.node) for call in self.starts]
        pending += [link for entry in self.entries for link in self.analysis.callers[entry]]
        while pending:
            frame, site = pending.pop()
            if frame not in uses:
                pending += self.analysis.callers[frame]
            uses.setdefault(frame, []).append(site)
        return uses

    def uses_in(self, scope: ast.AST) -> list[ast.AST]:
        frames = (frame for frame in self.analysis.frames_of.get(scope, ()) if frame.facts)
        return [site for frame in frames for site in self._uses.get(frame, ())]


def called_at(frame: Frame, node: ast.AST) -> list[Frame]:
    return [callee for site, callee in frame.callees if site is node]
