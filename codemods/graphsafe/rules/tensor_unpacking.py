"""A symbolic tensor is unpacked into names, or spread with `*`.

Error: Iterating over a symbolic `tf.Tensor` is not allowed

Why: Unpacking iterates over the tensor in Python.

Fix: `tf.unstack`, which also checks the number of rows.

Safety: Safe. A starred target needs the length to be static.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.UNPACK, detected_in="python/iteration run/expressions", fixed_in="lift/statements")
def check(cx: Context) -> Problem | None:
    return cx.problem(f"{cx.text()} unpacks a tensor in Python, which fails in a graph", cx.lift)
