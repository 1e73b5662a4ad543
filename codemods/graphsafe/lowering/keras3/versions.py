"""What a repair may count on in a project, and how a file spells Keras."""

from __future__ import annotations

import ast
import re
from functools import lru_cache

from graphsafe.analysis.keras3.imports import imports_of
from graphsafe.analysis.program.project import Project
from graphsafe.inputs.pins import Keras3
from graphsafe.knowledge.keras_versions import NEEDS_KERAS_3
from graphsafe.knowledge.names import canonical
from graphsafe.lowering.core.writer import Writer

_OTHER_FLOATS = r"""((?<!\bnp)(?<!numpy)\.|["'])(b?float(16|64)|double|half)\b|mixed_b?float"""


def is_only_for_keras_3(w: Writer) -> bool:
    is_required = w.analysis.keras_3.claim is Keras3.REQUIRED
    return is_required or bool(NEEDS_KERAS_3.search(w.source.text))


def mentions(w: Writer, pattern: str) -> bool:
    """For what rules a form out. A file that the analysis did not follow counts too."""
    return _mentions(w.analysis.project, pattern)


@lru_cache(maxsize=32)
def _mentions(project: Project, pattern: str) -> bool:
    return any(re.search(pattern, module.source.text) for module in project.modules.values())


def may_cast(w: Writer) -> bool:
    """Could a layer get floats of another dtype than its own?"""
    return w.analysis.world.targets.other_floats or mentions(w, _OTHER_FLOATS)


def spelt(w: Writer, name: str) -> str:
    """The shortest way to a canonical name from the imports that the file has."""
    line = vars(w.near)["lineno"]
    ways = [
        each.name + name.removeprefix(path) if path != "tf" else f"{each.name}.{name}"
        for each in imports_of(w.module)
        if each.statement.lineno < line and w.source.sees(line, each.statement.lineno)
        if not re.search(r"\b(v1|python|engine|core)\b", each.path)
        if (path := canonical(each.path)) == "tf" or f"{name}.".startswith(f"{path}.")
        if not _is_rebound(w, each.name)
    ]
    return min(ways, key=len) if ways else f"{w.names.library('tf')}.{name}"


def _is_rebound(w: Writer, name: str) -> bool:
    stores = (node for node in w.module.spelt[name] if isinstance(node, ast.Name))
    parameters = (node.arg for node in ast.walk(w.module.tree) if isinstance(node, ast.arg))
    return any(isinstance(node.ctx, ast.Store) for node in stores) or name in parameters
