"""A clock is read in traced code, and the graph computes with the time.

Why: The clock is read once, while the function is traced. Nothing fails.

Fix: `time.time()` becomes `tf.timestamp()`. Other clocks have no op.

Safety: Always unsafe, because a graph may run the op before or after the ones around it.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.CLOCK, detected_in="models/draws", fixed_in="values/draws")
def check(cx: Context) -> Problem | None:
    if cx.is_in_test or not cx.reaches_graph():
        return None
    message = (
        f"{cx.name} is read once, at trace time, so every call of the graph gets the same time"
    )
    return cx.problem(message, cx.lift, Symptom.SILENT)
