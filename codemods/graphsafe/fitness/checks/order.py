"""Code that draws numbers or assigns to variables must keep its turn, and run once."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import External, Instance, Method, Role, Unknown, has_role
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.run.results import Analysis, reachable
from graphsafe.fitness.objections import Cause, Objections
from graphsafe.fitness.region import called_at, value_at
from graphsafe.fitness.view import View
from graphsafe.inputs.source import position
from graphsafe.knowledge import registry

_HAS_STATE = re.compile(r"Dropout|Noise|Rand|Aug|Mix|BatchNorm|Spectral|\.applications\.")
_GIVE_STATE = ("dropout", "recurrent_dropout", "stateful", "**")


def check_moved_ahead(w: View, code: str, moved: list[str]) -> Objections:
    """`code` is to run before the rest of its statement, and after the lines that have `moved`."""
    users = _users_of_state(w, walk_scope(_heads(w)))
    own = [node for node in users if _is_in(w, node, code, users)]
    first = min((position(node)[:2] for node in own), default=(0, 0))
    passed = [
        node
        for node in users
        if position(node)[2:] <= first and not any(_is_in(w, node, line, users) for line in moved)
    ]
    if passed and any(_changes_state(w, node) for node in (*own, *passed)):
        reason = f"{w.quoted(own[0])} would run before {w.quoted(passed[0])}, and not after it"
        yield w.objection(Cause.RUNS_TWICE, reason)


def may_repeat(w: View, code: str) -> bool:
    users = _users_of_state(w, walk_scope(_heads(w), ()))  # in its lambdas too
    return not any(_changes_state(w, node) for node in users if _is_in(w, node, code, users))


def _heads(w: View) -> list[ast.AST]:
    """The parts of the statement, without its blocks."""
    return [each for each in ast.iter_child_nodes(w.near) if not isinstance(each, ast.stmt)]


def _users_of_state(w: View, nodes: Iterable[ast.AST]) -> list[ast.AST]:
    """The calls, and the reads of variables."""
    return [
        node
        for node in nodes
        if (isinstance(node, ast.Call) and (_changes_state(w, node) or _is_of_keras(w, node)))
        or (isinstance(node, ast.Name | ast.Attribute) and has_role(w.value(node), Role.VARIABLE))
    ]


def _is_of_keras(w: View, call: ast.Call) -> bool:
    return bool(keras.kind_of(w.value(call.func)))


def _is_in(w: View, node: ast.AST, code: str, others: list[ast.AST]) -> bool:
    """A call whose arguments have been rewritten is known by its callee."""

    def is_spelt(text: str) -> bool:
        return bool(re.search(rf"(?<![\w.]){re.escape(text)}(?!(?<=\w)\w)", code))

    if is_spelt(w.text(node)) or not isinstance(node, ast.Call):
        return is_spelt(w.text(node))
    start = f"{w.text(node.func)}("
    namesakes = (text for text in map(w.text, others) if text.startswith(start))
    return is_spelt(start) and not any(map(is_spelt, namesakes))


def _changes_state(w: View, node: ast.AST) -> bool:
    changes = w.analysis.remembering(_may_change_state)
    return isinstance(node, ast.Call) and any(changes(frame, node) for frame in w.frames(node))


def _may_change_state(_: Analysis, frame: Frame, call: ast.Call) -> bool:
    below = (
        (each, node)
        for each in reachable(called_at(frame, call))
        for node in each.facts
        if isinstance(node, ast.Call)
    )
    return _does_so_itself(frame, call) or any(_does_so_itself(*each) for each in below)


def _does_so_itself(frame: Frame, call: ast.Call) -> bool:
    callee = value_at(frame, call.func)
    if isinstance(callee, External):
        record = registry.find(callee.name)
        return record.effect in ("random", "mutates") and record.has("op")
    if isinstance(callee, Method):
        is_assignment = getattr(registry.method(callee.name, "tensor"), "effect", "") == "mutates"
        return is_assignment or keras.kind_of(callee.receiver) in ("metric", "optimizer")
    if isinstance(callee, Instance) and keras.kind_of(callee):
        return keras.kind_of(callee) == "metric" or any(
            _HAS_STATE.search(each.external) or not each.state.keys().isdisjoint(_GIVE_STATE)
            for each in keras.objects_in(callee)
            if isinstance(each, Instance) and each.cls is None
        )
    return isinstance(callee, Unknown) and not called_at(frame, call)
