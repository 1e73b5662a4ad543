"""`row in rows`, where a list or a tuple of integers comes from tensors."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import Seq, known, parts
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.syntax import has_starred, sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.lookups.keys import unwrapped


def among_rows(w: Writer, needle: ast.expr, container: ast.expr) -> str:
    held = without_none(w.value(container))
    rows = [row for row in parts(held) if isinstance(row, Seq)]
    if w.batched or not isinstance(held, Seq) or not rows or len(rows) < len(parts(held)):
        raise w.refuse_use(w.parent(needle))
    kind, length, text = _vector(w, needle)
    items = [item for row in rows for item in parts(row)]
    if any(python_type(item) != "int" or abs(known(item, 0)) >= 2**63 for item in items):
        raise w.refusal(Cause.DTYPES_DIFFER, f"the rows of {w.quoted(container)} are not integers")
    if {row.kind for row in rows} != {kind}:
        reason = f"{w.quoted(needle)} is a {kind}, which never equals a {rows[0].kind}"
        raise w.refusal(Cause.NEVER_MATCHES, reason)
    lengths = {len(row.items) if row.items is not None else -1 for row in rows} | {length}
    if len({each for each in lengths if each >= 0}) > 1:
        reason = f"{w.quoted(needle)} and the rows of {w.quoted(container)} differ in length"
        raise w.refusal(Cause.SHAPES_DIFFER, reason)
    if min(lengths) < 0:
        reason = f"{w.quoted(needle)} is taken to be as long as each row of {w.quoted(container)}"
        w.doubt(Cause.SHAPE_UNSEEN, reason, may_fail=True)
    return w.call(w.names.helper("_has_row"), w.code(container), text)


def _vector(w: Writer, needle: ast.expr) -> tuple[str, int, str]:
    """Whether Python has a list or a tuple here, its length, and code for it as a tensor."""
    if isinstance(needle, ast.List | ast.Tuple) and not has_starred(needle.elts):
        items = [unwrapped(w, item)[0] for item in needle.elts]
        _check_integers(w, needle, items, rank=0)
        listed = ", ".join(as_dtype(w, item, "int64") for item in items)
        return type(needle).__name__.lower(), len(items), f"[{listed}]"
    kind, node = "", needle
    while isinstance(node, ast.Call):
        if inner := sole_argument(w, node, "builtins.tuple"):
            kind, node = kind or "tuple", inner
        elif inner := sole_argument(w, node, "builtins.list"):
            kind, node = kind or "list", inner
        elif isinstance(node.func, ast.Attribute) and node.func.attr == "tolist":
            kind, node = kind or "list", node.func.value
        else:
            break
    if not kind:
        raise w.refuse_use(w.parent(needle))
    node = unwrapped(w, node)[0]
    _check_integers(w, needle, [node], rank=1)
    return kind, w.size(node), w.code(node)


def _check_integers(w: Writer, needle: ast.expr, nodes: list[ast.expr], rank: int) -> None:
    for node in nodes:
        if w.kind(node) not in "i?" or w.rank(node) not in (rank, None):
            raise w.refuse_use(w.parent(needle))
        if w.kind(node) == "?" or w.rank(node) is None:
            w.doubt(Cause.DTYPE_UNSEEN, f"{w.quoted(needle)} is taken to be one row of integers")
