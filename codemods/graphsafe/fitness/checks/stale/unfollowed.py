"""Changes in code that the analysis never ran."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    Class,
    External,
    Instance,
    ModuleValue,
    Value,
)
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks.stale import timing
from graphsafe.fitness.checks.stale.stores import Change
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import Region

_Kind = Class | type[ModuleValue] | None  # of an owner, where that is sure
_IsChange = Callable[[Module, ast.Name | ast.Attribute], bool]


def unfollowed(
    region: Region,
    frame: Frame,
    owner: Value,
    name: str,
    is_change: _IsChange,
) -> Iterator[Change]:
    """Code that the analysis never ran is searched by name, in the files that can reach the object."""
    cls = owner.cls if isinstance(owner, Instance) else None
    home = (
        cls.frame.module
        if cls
        else owner.module
        if isinstance(owner, ModuleValue)
        else frame.module
    )
    is_guessed = isinstance(owner, Instance) and cls and owner.site is cls.node
    is_module = isinstance(owner, ModuleValue) or (
        isinstance(owner, External) and "." not in owner.name
    )
    kind = ModuleValue if is_module else None if is_guessed else cls
    yield from region.analysis.remembering(_unfollowed_changes)(home, kind, name, is_change)


def _unfollowed_changes(
    analysis: Analysis, home: Module, kind: _Kind, name: str, is_change: _IsChange
) -> list[Change]:
    return [
        Change(Cause.MAY_GO_STALE, module, node)
        for module in analysis.mentioning(home)
        if name in module.words
        for node in analysis.remembering(_unfollowed_in)(module, name)
        if isinstance(node, ast.Attribute) or (kind is ModuleValue and not is_stored(module, node))
        if is_change(module, node) and not _is_of_another_class(module, node, kind)
    ]


def is_stored(module: Module, node: ast.Name | ast.Attribute) -> bool:
    return not isinstance(node.ctx, ast.Load)


def _is_of_another_class(module: Module, node: ast.AST, kind: _Kind) -> bool:
    """`self.name`, in a class that the owner cannot be of."""
    method = timing.scope_of(module, node)
    cls = module.parent(method)
    if not (kind and isinstance(cls, ast.ClassDef) and isinstance(method, ast.FunctionDef)):
        return False
    receiver = [] if method.decorator_list else [each.arg for each in method.args.args[:1]]
    if getattr(getattr(node, "value", None), "id", None) not in receiver:
        return False
    return not isinstance(kind, Class) or all(cls is not each.node for each in kind.ancestors)


def _unfollowed_in(analysis: Analysis, module: Module, name: str) -> list[ast.Name | ast.Attribute]:
    if not re.search(rf"{name}\b *(\[|\.\w+\(|[-+*/|&]?=(?!=))", module.source.text):
        return []
    return [
        node
        for node in module.spelt[name]
        if (scope := timing.scope_of(module, node)) not in analysis.frames_of
        or scope in analysis.world.contexts.unfollowed
    ]
