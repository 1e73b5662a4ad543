"""Does a DataFrame's column still hold what it was read with?"""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, known
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.region import callee_name, options_of

_READING_METHODS = frozenset({
    "head", "tail", "sample", "copy", "dropna", "drop_duplicates", "sort_values", "reset_index",
    "info", "describe", "value_counts", "unique", "nunique", "tolist", "isna", "isnull", "isin",
})  # fmt: skip
_READING_FUNCTIONS = (
    "builtins.print",
    "builtins.len",
    "builtins.set",
    "builtins.sorted",
    ".from_pandas",
    ".train_test_split",
)


def keeps_column(analysis: Analysis, table: Instance, column: str) -> bool:
    """Every use of the frame, wherever it stands, must be known to leave the column alone."""
    return all(
        _leaves_alone(frame, node, column)
        for frame in analysis.live
        for node, value in frame.facts.items()
        if isinstance(node, ast.expr) and table in options_of(value)
    )


def _leaves_alone(frame: Frame, node: ast.expr, column: str) -> bool:
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return True
    user = frame.module.parent(node)
    match frame.module.parent(user) if isinstance(user, ast.keyword) else user:
        case ast.Assign() | ast.AnnAssign() | ast.Return() | ast.Expr() | ast.Compare():
            return True
        case ast.Tuple() | ast.List() | ast.Dict():
            return True
        case ast.Subscript(slice=index, ctx=use) as item:
            key = index.value if isinstance(index, ast.Constant) else known(frame.facts.get(index))
            if isinstance(key, str) and key != column:
                return True
            return isinstance(use, ast.Load) and _leaves_alone(frame, item, column)
        case ast.Attribute(attr=name, ctx=ast.Load()) as member:
            call = frame.module.parent(member)
            if isinstance(call, ast.Call) and call.func is member:
                return name in _READING_METHODS
            return name in ("shape", "dtypes") or (
                name == column and _leaves_alone(frame, member, column)
            )
        case ast.Call() as call:
            name = callee_name(frame, call)
            is_followed = any(site is call for site, _ in frame.callees)
            return is_followed or name.endswith(_READING_FUNCTIONS)
    return False
