"""A gradient tape outside a compiled function records a graph loop inside it.

Error: TensorList crossing the XLA/TF boundary

Why: The gradient of a loop needs a list of its passes, and such a list cannot leave XLA.

Fix: None. Compile the function that holds the tape.

Safety: Nothing is rewritten.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.LOOP_GRADIENT, detected_in="deployment/xla")
def check(cx: Context) -> Problem | None:
    message = f"a tape records {cx.text()}, and XLA cannot hand it the passes of {cx.witness}"
    return cx.problem(message, cx.no_fix(Cause.NOT_UNDER_XLA, "compile the function with the tape"))
