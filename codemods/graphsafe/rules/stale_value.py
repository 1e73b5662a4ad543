"""A graph reads a number, a tensor or a Keras object that other code replaces between its calls.

Under Keras that is a change in a callback, or between two calls of `fit` with no `compile`.

Why: The graph keeps the value that it saw when it was traced. Nothing fails.

Fix: A number that the graph only computes with becomes a `tf.Variable`, which its writers `assign`
to. Anything else has no fix: pass it as an argument.

Safety: Unsafe, because checkpoints and code out of sight see the variable.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.remedies import state
from graphsafe.lowering.remedies.number_variables import as_variable
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.STALE, detected_in="python/scopes state/stale", fixed_in="remedies/number_variables")
def check(cx: Context) -> Problem | None:
    if cx.is_in_test or state.guards_own_store(cx.view, cx.event):
        return None
    changer = f"`{cx.name}`" if cx.name else "other code"
    message = (
        f"the graph keeps the first value of {cx.text()}, but {changer} changes it between calls"
    )
    advice = "make it a tf.Variable, or pass it as an argument"
    remedy = cx.rewrite(lambda w: as_variable(w, cx.node, cx.event.frame, advice))
    return cx.problem(message, remedy, Symptom.SILENT)
