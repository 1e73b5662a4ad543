"""`print` shows a tensor in traced code.

Why: It runs once, while the function is traced, and shows the tensor's name and not its value.

Fix: `tf.print`, to standard output.

Safety: Safe where the `print` raises today, as after `.numpy()`. One that runs may be meant for
trace time, so its fix is unsafe. `tf.print` shortens long tensors and ignores format
specifications. XLA cannot run it. A `print` that announces a trace by its arguments is not reported.
"""

from dataclasses import replace

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import origins_of
from graphsafe.fitness.objections import Cause, Objection
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.rewrite.fix import Fix
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.PRINT, detected_in="models/builtins", fixed_in="values/messages")
def check(cx: Context) -> Problem | None:
    if cx.is_in_test:
        return None

    def remedy(lifter: Lifter) -> Fix:
        fix = cx.lift(lifter)
        if not _runs_today(cx):
            return fix
        reason = "it prints once for each trace today, which may be meant, and would on every call"
        doubt = Objection(Cause.A_CHOICE, reason, cx.module, cx.node)
        return replace(fix, doubts=(*fix.doubts, doubt))

    message = "print runs once, at trace time, and shows a symbolic tensor in place of its value"
    return cx.problem(message, remedy, Symptom.COSMETIC)


def _runs_today(cx: Context) -> bool:
    """Under a what-if it is not traced today, and so prints on every call already."""
    origins = origins_of(*cx.values)
    causes = (event for event in cx.analysis.events if event.node in origins)
    return not cx.analysis.world.what_if and all(event.form is Form.FORMAT for event in causes)
