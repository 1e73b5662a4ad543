"""Python control flow on a tensor, in code that Keras 3 traces without AutoGraph.

Keras 2 runs AutoGraph in `call`, in losses and in metrics, and Keras 3 does not. This rule is
silent when the project is on Keras 2; `--keras` says which it is on.

Error: Using a symbolic `tf.Tensor` as a Python `bool` is not allowed
Error: Iterating over a symbolic `tf.Tensor` is not allowed

Why: Without AutoGraph, Python asks the symbolic tensor for a value.

Fix: `tf.cond`, `tf.while_loop`, logical ops, `tf.shape` and `tf.cast`, which run on both versions.

Safety: As for no-autograph.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.PYTHON_FLOW,
    detected_in="models/builtins python/branches run/statements",
    fixed_in="control/branching",
)
def check(cx: Context) -> Problem | None:
    if not cx.mode.keras_3:
        return None
    message = f"{cx.name} on a tensor fails on Keras 3, which runs no AutoGraph here (Keras 2 does)"
    return cx.problem(message, cx.lift_or_unroll)
