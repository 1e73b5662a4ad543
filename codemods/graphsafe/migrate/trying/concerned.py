"""The files that an edit of some functions concerns."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.run.results import Analysis
from graphsafe.rewrite.changes import whole_lines


def concerned(base: Analysis, before: Project, after: Project) -> set[Path]:
    """Those that lead to an edited function in a whole analysis, or name one and were left out."""
    frames: list[Frame] = []
    names = set()
    for path, module in after.modules.items():
        known = base.project.modules[path]
        if module.source is not before.modules[path].source:
            qualified = edited_functions(before.modules[path], module)
            for function in _functions(known):
                if known.qualified_name(function) in qualified:
                    frames += base.frames_of.get(function, ())
                    names.add(function.name)
    leading = {frame.module.path for frame in base.frames_above(frames)}
    names -= {name for name in names if name.startswith("__")}
    return {
        path
        for path, module in base.project.modules.items()
        if path in leading or (module not in base.world.started and _names_any(module, names))
    }


def _names_any(module: Module, names: set[str]) -> bool:
    return any(module.mentions(name) and name in module.words for name in names)


def edited_functions(before: Module, after: Module) -> set[str]:
    """By their qualified names."""
    return {name for name, _ in set(_texts(before)) - set(_texts(after))}


def _functions(module: Module) -> Iterator[ast.FunctionDef]:
    return (node for node in walk(module.tree) if isinstance(node, ast.FunctionDef))


def _texts(module: Module) -> Iterator[tuple[str, str]]:
    for function in _functions(module):
        start, end = whole_lines(module.source, function)
        yield module.qualified_name(function), module.source.text[start:end]
