"""Traced code assigns to part of a tensor, a variable or a NumPy buffer.

Error: object does not support item assignment
Error: setting an array element with a sequence
Error: Tensor' object cannot be interpreted as an integer

Why: Tensors cannot be changed, and a NumPy buffer cannot hold a symbolic value.

Fix: A new tensor takes the old one's name, from `tf.where` or a scatter. A variable is updated with
`.assign`. As in NumPy, `a[indices] -= c` subtracts once for a repeated index.

Safety: Safe when no other name shares the buffer. There is no fix for a Python list or dict.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import is_real
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.ASSIGNMENT, detected_in="run/assignments", fixed_in="values/assignment")
def check(cx: Context) -> Problem | None:
    if is_real(cx.values[0]):
        return cx.problem(f"{cx.text()} is assigned, but a tensor has no item assignment", cx.lift)
    return cx.problem(f"{cx.text()} lives in Python, so a graph cannot store into it", cx.lift)
