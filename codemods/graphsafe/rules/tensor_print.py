"""`print` shows a tensor in traced code.

Why: It runs once, while the function is traced, and shows the tensor's name and not its value.

Fix: `tf.print`, to standard output.

Safety: Safe. `tf.print` shortens long tensors and ignores format specifications. XLA cannot run it.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.PRINT, detected_in="models/builtins", fixed_in="values/messages")
def check(cx: Context) -> Problem | None:
    if cx.is_in_test:
        return None
    message = "print runs once, at trace time, and shows a symbolic tensor in place of its value"
    return cx.problem(message, cx.lift, Symptom.COSMETIC)
