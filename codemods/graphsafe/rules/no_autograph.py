"""Python control flow on a tensor, in code that is traced without AutoGraph.

This covers `if`, `for`, `while`, `and`, `or`, `not`, chained comparisons, `len`, `int` and `float`
in a Keras `train_step`, a Lambda layer, an activation, or `tf.function(autograph=False)`. AutoGraph
also gives up on a function with a `for`-`else` or a private `__name`, and skips a conditional
expression inside another.

Error: Using a symbolic `tf.Tensor` as a Python `bool` is not allowed
Error: len is not well defined for a symbolic Tensor
Error: argument must be a string.* not 'SymbolicTensor'

Why: Without AutoGraph, Python asks the symbolic tensor for a value.

Fix: `tf.cond`, `tf.while_loop`, logical ops, `tf.shape` and `tf.cast`.

Safety: Safe when the branches and loop bodies have no Python side effects. A loop with `break`,
`continue` or `return` has no fix.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.PYTHON_FLOW,
    detected_in="models/builtins python/branches run/statements",
    fixed_in="control/branching",
)
def check(cx: Context) -> Problem | None:
    if cx.mode.keras_3:
        return None
    why = "this code is traced without AutoGraph"
    if cx.mode.autograph:
        why = "AutoGraph does not convert one inside another"
    message = f"{cx.name} on a tensor fails here, because {why}"
    return cx.problem(message, cx.lift_or_unroll)
