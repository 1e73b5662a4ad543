"""Every mention of one attribute or outer name that holds a Python number."""

from __future__ import annotations

import ast
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, Unknown
from graphsafe.analysis.program.flow import last_word
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.state.slots import holder_of
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.view import View

Mention = ast.Name | ast.Attribute


class Place(NamedTuple):
    start: Mention  # the store that comes first, once
    mentions: dict[Module, list[Mention]]


def place_of(w: View, node: Mention, frame: Frame) -> Place:
    holder, word = holder_of(node, frame), last_word(node)
    if isinstance(holder, Instance) and holder.cls:
        module = holder.cls.frame.module
    elif isinstance(holder, Frame):
        module = holder.module
    else:
        raise w.refusal(Cause.CODE_UNSEEN, f"what holds `{word}` is out of sight")
    is_local = isinstance(holder, Frame) and holder.function is not None
    modules = [module] if is_local else [*w.analysis.mentioning(module), w.module]
    mentions = {
        each: [n for n in each.spelt[word] if _is_ours(View(w.index, each, n), n, holder)]
        for each in dict.fromkeys(modules)
        if word in each.source.text
    }
    if isinstance(holder, Frame) and any(_imports(each, word) for each in mentions):
        raise w.refusal(Cause.CALLERS_DIFFER, f"another module imports `{word}` by name")
    starts = [n for n in mentions.get(module, ()) if _is_start(module, n, holder)]
    if not starts or (len(starts) > 1 and isinstance(holder, Instance)):
        where = "in __init__" if isinstance(holder, Instance) else "before its other uses"
        raise w.refusal(Cause.MAKES_VARIABLES, f"`{word}` is not set once {where}")
    start = min(starts, key=lambda each: each.lineno)
    home = View(w.index, module, start)
    if any(
        n.lineno < start.lineno and home.scope_of(n) is home.scope_of(start)
        for n in mentions[module]
    ):
        raise w.refusal(Cause.MAKES_VARIABLES, f"`{word}` is used before it is set for good")
    return Place(start, {each: nodes for each, nodes in mentions.items() if nodes})


def _is_ours(w: View, node: Mention, holder: Frame | Instance) -> bool:
    found = [holder_of(node, frame) for frame in w.all_frames(node) if node in frame.facts]
    if isinstance(holder, Frame):
        verdicts = {isinstance(each, Frame) and each.node is holder.node for each in found}
        may_be = isinstance(node, ast.Name) and w.module is holder.module
        may_be = (may_be and not w.flow(node).stores(last_word(node))) or _is_declared(w, node)
    else:
        verdicts = {_is_related(each, holder) for each in found if not isinstance(each, Unknown)}
        is_inside = holder.cls is not None and holder.cls.node in w.module.ancestors(node)
        is_store = not isinstance(node.ctx, ast.Load)
        may_be = isinstance(node, ast.Attribute) and (is_store or (is_inside and not found))
    if len(verdicts) > 1 or (may_be and not verdicts):
        reason = f"{w.quoted(node)} may or may not be the same value"
        raise w.refusal(Cause.CODE_UNSEEN, reason)
    return True in verdicts


def _is_declared(w: View, node: Mention) -> bool:
    declared = (n for n in ast.walk(w.scope_of(node)) if isinstance(n, ast.Global | ast.Nonlocal))
    return isinstance(node, ast.Name) and any(node.id in each.names for each in declared)


def _is_related(other: object, holder: Instance) -> bool:
    ours, theirs = holder.cls, other.cls if isinstance(other, Instance) else None
    return bool(ours and theirs and not set(ours.ancestors).isdisjoint(theirs.ancestors))


def _imports(module: Module, word: str) -> bool:
    imports = (node for node in ast.walk(module.tree) if isinstance(node, ast.ImportFrom))
    return any(alias.name == word for node in imports for alias in node.names)


def _is_start(module: Module, node: Mention, holder: Frame | Instance) -> bool:
    statement = module.parent(node)
    if not (isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(node.ctx, ast.Store)):
        return False
    scope = module.parent(statement)
    if isinstance(holder, Frame):
        return scope is holder.node
    return (
        getattr(scope, "name", "") == "__init__"
        and holder.cls is not None
        and (module.parent(scope or node) is holder.cls.node)
    )
