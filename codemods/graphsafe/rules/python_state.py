"""Traced code changes a Python counter, container or attribute that outlives the call.

This also covers a tensor that is kept for the next call, and a flag that keeps a variable's update
for the first call.

Why: The change happens once, while the function is traced, and never when the graph runs. Nothing
fails.

Fix: A counter becomes a `tf.Variable`, and `+=` on a variable becomes `assign_add`. A growing list
or a kept tensor has several possible meanings, and no fix.

Safety: Turning a counter into a variable is unsafe, because checkpoints and other code see it.
"""

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import Role, Scalar, has_role
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.remedies import state
from graphsafe.lowering.remedies.number_variables import as_variable
from graphsafe.rule import Context, Problem, Symptom, rule

_ADVICE = "keep the state in a tf.Variable, or return the value and update it in eager code"


@rule(
    Hazard.STATE,
    Hazard.CARRIED,
    Hazard.FIRST_CALL,
    detected_in="models/containers run/assignments run/attributes state/first_calls state/leaks",
    fixed_in="lift/counters remedies/state",
)
def check(cx: Context) -> Problem | None:
    if cx.is_in_test:
        return None
    if cx.event.hazard is Hazard.FIRST_CALL:
        message = (
            f"{cx.text()} changes at trace time, so {cx.witness} runs on every call or on none"
        )
        return cx.problem(message, cx.no_fix(Cause.RUNS_ONCE, _ADVICE), Symptom.SILENT)
    if cx.event.hazard is Hazard.CARRIED:
        message = f"{cx.text()} is kept for the next call, but the graph always reads the old value"
        return cx.problem(message, cx.no_fix(Cause.RUNS_ONCE, _ADVICE), Symptom.SILENT)
    before = cx.values[0]
    if not state.depends_on_earlier_calls(cx.view, cx.event):
        return None
    if has_role(before, Role.VARIABLE):
        message = f"{cx.text()} is a variable, and assigning to its name does not update it"
        return cx.problem(message, cx.rewrite(lambda w: state.update_in_place(w, cx.node)))
    message = f"{cx.text()} changes once, at trace time, and not on each call of the graph"
    is_counter = cx.form is Form.ATTRIBUTE and isinstance(before, Scalar)
    if is_counter and cx.node in cx.event.frame.origins:
        return cx.problem(message, cx.lift, Symptom.SILENT)
    if isinstance(before, Scalar):
        remedy = cx.rewrite(lambda w: as_variable(w, cx.node, cx.event.frame, _ADVICE))
        return cx.problem(message, remedy, Symptom.SILENT)
    return cx.problem(message, cx.no_fix(Cause.RUNS_ONCE, _ADVICE), Symptom.SILENT)
