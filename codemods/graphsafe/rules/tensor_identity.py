"""`is True` or `is False` tests a flag that AutoGraph has made a tensor.

Why: A Python bool that a tensor's `if` or loop sets is a tensor afterwards. A tensor is never the
object `True` or `False`, so the graph always takes the same side, and raises no error.

Fix: `flag` or `not flag`, which AutoGraph converts.

Safety: Safe when the branches have no Python side effects.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.IDENTITY, detected_in="python/operators", fixed_in="values/conditions")
def check(cx: Context) -> Problem | None:
    message = f"{cx.text()} always has the same answer in a graph, where the flag is a tensor"
    return cx.problem(message, cx.lift, Symptom.SILENT)
