"""A Python list grows in a loop or a branch that depends on a tensor.

This also covers a `TensorArray.write` whose result is dropped, which leaves zeros in a graph.

Error: is out of scope and cannot be used here
Error: cannot be accessed from here

Why: The body is traced once, so the list gets one item. A tensor in it belongs to the loop's own
graph, and fails when it is used; a Python number gives a wrong result silently.

Fix: A loop that does nothing but append is treated as a comprehension. Any other gets a
`tf.TensorArray`, which is reversed after `insert(0, item)`.
XLA cannot grow one, so there a loop of static length is unrolled.

Safety: Safe when the items have one shape, or are only concatenated.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import holds_symbolic
from graphsafe.lowering.control.accumulators import keep_write
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(
    Hazard.APPEND,
    Hazard.LOST_WRITE,
    detected_in="models/containers models/tensorflow",
    fixed_in="control/accumulators",
)
def check(cx: Context) -> Problem | None:
    if cx.event.hazard is Hazard.LOST_WRITE:
        message = f"{cx.text()} returns the changed TensorArray in a graph, and that is dropped"
        return cx.problem(message, cx.rewrite(lambda w: keep_write(w, cx.node)), Symptom.SILENT)
    crashes = holds_symbolic(cx.values[1]) or not cx.mode.autograph
    message = f"{cx.text()} runs once, at trace time, however often the graph takes this path"
    return cx.problem(message, cx.lift_or_unroll, Symptom.CRASH if crashes else Symptom.SILENT)
