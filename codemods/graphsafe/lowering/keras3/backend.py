"""Take Keras 2's backend functions from `tf.keras.backend`, which has them on both versions."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.keras3.backend import standalone_imports, uses_of
from graphsafe.analysis.keras3.imports import root_of
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.keras3 import versions


def from_tensorflow(w: Writer, use: ast.AST) -> None:
    name, path, statement = standalone_imports(w.module)[root_of(use)]
    if versions.is_only_for_keras_3(w) and w.index.frameworks.lacks_tensorflow(w.module):
        reason = (
            "it needs TensorFlow, which this file does not import; keras.ops runs on any backend"
        )
        w.doubt(Cause.CALLERS_UNSEEN, reason)
    if path == "keras":
        for node in uses_of(w.module, name):
            w.edit.add(*w.source.span(node.value), f"{w.names.library('tf')}.keras")
    elif len(statement.names) == 1 or path != "keras.backend":
        w.edit.replace(
            statement, re.sub(r"\bkeras\b", "tensorflow.keras", w.text(statement), count=1)
        )
    elif isinstance(statement, ast.ImportFrom):
        moved = [alias for alias in statement.names if alias.name == "backend"]
        kept = [alias for alias in statement.names if alias not in moved]
        lines = ast.ImportFrom("keras", kept, 0), ast.ImportFrom("tensorflow.keras", moved, 0)
        w.edit.replace(statement, w.edit.lines(statement, map(ast.unparse, lines)))
