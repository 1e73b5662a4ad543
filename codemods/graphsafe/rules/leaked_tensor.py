"""Traced code leaves a tensor on an object or in a global, and it is read outside that graph.

Error: is out of scope and cannot be used here
Error: An op outside of the function building code is being passed

Why: What stays there is the symbolic tensor of the trace. It never gets a value, and no other graph
can use it. A tensor that is stored and read within one trace is no fault.

Fix: None. Return the tensor, or assign it to a `tf.Variable`.

Safety: There is no fix, because both remedies change the code that calls the function.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.remedies import state
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.LEAK, detected_in="state/first_calls state/leaks")
def check(cx: Context) -> Problem | None:
    if cx.is_in_test or state.is_lost_update(cx.view, cx.node):
        return None
    message = f"{cx.text()} keeps a tensor of this graph, and {cx.witness} reads it outside that"
    advice = "return the tensor, or assign it to a tf.Variable"
    return cx.problem(message, cx.no_fix(Cause.OUTLIVES_TRACE, advice))
