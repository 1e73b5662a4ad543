"""A branch or loop on a tensor changes something in a way that AutoGraph cannot see.

Error: is out of scope and cannot be used here
Error: cannot be accessed from here

Why: AutoGraph passes on only what the statement's own text assigns to `a`, `a.b` or `a[key]`, with
a key that stays as it is. It misses a store in a helper or a method, under a computed key, or by
`update`. So do `tf.cond` and its kin, with any store in their functions. A tensor that is stored so
fails when it is read, and a Python number changes once, whichever way the graph goes.

Fix: None. Return the new value, and assign it in the branch or loop itself:
`totals = {key: total + x for key, total in totals.items()}`.

Safety: There is no fix, because the remedy changes what a helper returns, or who shares a container.
"""

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import Role, Scalar, has_role
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.remedies import state
from graphsafe.rule import Context, Problem, Symptom, rule

_PLACES = {
    Form.BRANCH: "a branch on a tensor, unseen by AutoGraph",
    Form.LOOP: "a loop on a tensor, unseen by AutoGraph",
    Form.OP: "the function of a control flow op",
}


@rule(Hazard.HIDDEN_CHANGE, detected_in="state/leaks")
def check(cx: Context) -> Problem | None:
    if cx.is_in_test or state.is_lost_update(cx.view, cx.node):
        return None
    message = (
        f"{cx.text()} changes inside {_PLACES[cx.form]}, so {cx.witness} does not get its value"
    )
    advice = "return the new value, and assign it to a plain name in the branch or loop itself"
    is_silent = isinstance(cx.values[0], Scalar) or has_role(cx.values[0], Role.NUMBER)
    symptom = Symptom.SILENT if is_silent else Symptom.CRASH
    return cx.problem(message, cx.no_fix(Cause.OUTLIVES_TRACE, advice), symptom)
