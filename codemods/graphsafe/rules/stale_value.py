"""A tf.function reads a Python value that other code changes between its calls.

Why: The graph keeps the value that it saw when it was traced. Nothing fails.

Fix: None. Make it a `tf.Variable`, or pass it as a tensor argument.

Safety: There is no fix, because both remedies change code that is out of sight.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.STALE, detected_in="python/scopes")
def check(cx: Context) -> Problem | None:
    if cx.is_in_test:
        return None
    changer = f"`{cx.name}`" if cx.name else "other code"
    message = (
        f"the graph keeps the first value of {cx.text()}, but {changer} changes it between calls"
    )
    advice = "make it a tf.Variable, or pass it as a tensor argument"
    return cx.problem(message, cx.no_fix(Cause.STALE_READ, advice), Symptom.SILENT)
