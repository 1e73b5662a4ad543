"""Give an argument the dtype that an `input_signature` declares."""

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer


def cast_argument(w: Writer, node: ast.expr, dtype: str, wanted: str) -> None:
    loses_sign = wanted.startswith("u") and not dtype.startswith("u")
    if dtypes.bits(wanted) <= dtypes.bits(dtype) or loses_sign:
        w.doubt(Cause.ROUNDING, f"{wanted} does not hold every {dtype}")
    w.edit.add(*w.source.span(node), w.fill(f"tf.cast($x, tf.{wanted})", x=w.text(node)))
