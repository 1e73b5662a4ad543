"""A handler waits for the error of an assertion that XLA drops.

An assertion that no `except` in sight relies on is not reported.

Why: XLA compiles `tf.debugging.assert_*` and `check_numerics` to nothing.

Fix: None. Check before the compiled call, or return a flag from it.

Safety: Nothing is rewritten.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.checks.errors import handler_of_ops
from graphsafe.fitness.objections import Cause
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.DROPPED_CHECK, detected_in="deployment/xla")
def check(cx: Context) -> Problem | None:
    handler = handler_of_ops(cx.analysis, cx.event.frame, cx.node)
    if not handler:
        return None
    message = f"{cx.text()} never raises under XLA, and {handler} waits for its error"
    remedy = cx.no_fix(Cause.NOT_UNDER_XLA, "check before the compiled call, or return a flag")
    return cx.problem(message, remedy, Symptom.SILENT)
