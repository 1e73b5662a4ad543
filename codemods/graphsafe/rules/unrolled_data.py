"""A `tf.function` loops over a long Python list, so each item becomes ops of its own.

A list of 100 numbers or more is reported.

Why: A loop over a Python list runs while the graph is built. The graph grows with the data, and
serves no other data.

Fix: Pass a tensor, over which the loop is one op.

Safety: Safe when every use of the list and of its items is in sight.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.retracing import numbers
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.UNROLLED_DATA, detected_in="retracing/events", fixed_in="retracing/numbers")
def check(cx: Context) -> Problem | None:
    message = f"`{cx.name}` loops over {cx.text()}, a long Python list that its graph spells out"
    return cx.problem(message, lambda by: numbers.pass_tensors(by.workshop, cx.event), Symptom.SLOW)
