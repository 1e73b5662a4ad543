"""Find the functions of `keras.backend` that Keras 3 removed."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import External, Value
from graphsafe.analysis.keras3.imports import Import, imports_of, root_of
from graphsafe.analysis.program.project import Module
from graphsafe.inputs.source import position
from graphsafe.knowledge.keras_versions import BACKEND_OPS, BACKEND_READERS

_STANDALONE = re.compile(r"^(from|import) +keras\b", re.M)
_REMOVED = {f"keras.backend.{name}" for name in BACKEND_OPS | BACKEND_READERS}


def events(frames: Iterable[Frame]) -> Iterator[Event]:
    """One for each import, at its first use, since one change repairs them all."""
    by_module: dict[Module, list[Frame]] = defaultdict(list)
    for frame in frames:
        by_module[frame.module].append(frame)
    for module, own in by_module.items():
        if "backend" not in module.source.text or not _STANDALONE.search(module.source.text):
            continue
        uses = [
            (node, frame)
            for frame in own
            for node, value in frame.facts.items()
            if is_removed(value) and (node not in frame.spared or frame.mode.escaped)
        ]
        left = standalone_imports(module)
        for node, frame in sorted(uses, key=lambda use: position(use[0])):
            if found := left.get(root_of(node)):
                left = {
                    n: each for n, each in left.items() if each.statement is not found.statement
                }
                yield Event(Hazard.REMOVED_BACKEND, node, frame, ())


def is_removed(value: Value) -> bool:
    return isinstance(value, External) and value.name in _REMOVED


def standalone_imports(module: Module) -> dict[str, Import]:
    """By name, where that can only be Keras's own package and not `tf.keras`."""
    found = list(imports_of(module))
    others = {each.name for each in found if each.path.partition(".")[0] != "keras"}
    return {
        each.name: each
        for each in found
        if each.name not in others and each.statement in module.tree.body
    }


def uses_of(module: Module, name: str) -> list[ast.Attribute]:
    """Each `name.backend` that is followed by a removed function."""
    return [
        node
        for node in module.spelt["backend"]
        if isinstance(node, ast.Attribute) and root_of(node) == name
        if f"keras.backend.{getattr(module.parent(node), 'attr', '')}" in _REMOVED
    ]
