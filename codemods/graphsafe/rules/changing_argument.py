"""An argument of a `tf.function` changes from call to call, so each call traces it again.

This covers a Python number, string or list, a new lambda, and a tensor whose shape changes. The
loops in sight must give it five values or more, so a few fixed values and a short last batch are
not reported.

Error: triggered tf.function retracing

Why: A graph is built for each Python value, each function object and each shape.

Fix: A tensor for the Python value, with the function adapted to it. A lambda is made before the
loop. For shapes, `reduce_retracing=True`, and `tf.shape` for the sizes that then become None.

Safety: Safe when every use of the argument is in sight, and the function has no Python effect that
its many traces repeat today.
"""

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.retracing.events import new_function
from graphsafe.analysis.state.sources import Place
from graphsafe.lowering.retracing import hoisting, numbers, shapes
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.CHANGING_ARGUMENT, detected_in="retracing/events", fixed_in="retracing/numbers")
def check(cx: Context) -> Problem | None:
    event, again = cx.event, f"so `{cx.name}` is traced again and again"
    if cx.form in (Form.SHAPE, Form.LOOP):
        message = f"the shape of {cx.text()} changes from call to call, {again}"
        return cx.problem(message, lambda by: shapes.relax(by.workshop, event), Symptom.SLOW)
    if cx.form is Form.PLAIN:
        message = f"{cx.text()} is a Python value that changes from call to call, {again}"
        return cx.problem(
            message, lambda by: numbers.pass_tensors(by.workshop, event), Symptom.SLOW
        )
    made = new_function(Place(event.frame, cx.node), cx.analysis.calls)
    assert made is not None and event.witness is not None
    parameter, entry = event.witness
    remedy = cx.rewrite(lambda w: hoisting.make_once(w, made, entry, vars(parameter)["arg"]))
    return cx.problem(f"{cx.text()} is a new function on each call, {again}", remedy, Symptom.SLOW)
