"""A loop that AutoGraph cannot convert.

This covers `zip`, `enumerate` and `reversed` of tensors, a Python loop that a tensor `break`s,
a `while` whose test is a tensor only from the second pass, and a `return` inside a tensor loop.

Error: Iterating over a symbolic `tf.Tensor` is not allowed
Error: a return statement cannot be placed inside this TensorFlow loop
Error: break and return statements which depend on a Tensor
Error: condition of while loop started as non-Tensor, then changed to Tensor

Why: AutoGraph converts a loop over one tensor or one range. These builtins iterate in Python.

Fix: The loop runs over an index, up to the shortest length. A `range` that a tensor leaves becomes
`tf.range`, and the test of a `while` is a tensor from the start.

Safety: Safe when the body has no Python side effects, and no Python number becomes a tensor.
"""

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control import exits
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.ITERATION, detected_in="python/control/exits run/statements", fixed_in="control/loops")
def check(cx: Context) -> Problem | None:
    if cx.form is Form.RETURN:
        advice = "keep the value in a variable, `break`, and return it after the loop"
        return cx.problem(
            "AutoGraph cannot return from inside a loop over a tensor",
            cx.no_fix(Cause.LEAVES_EARLY, advice),
        )
    if cx.form is Form.EXIT:
        message = "a tensor decides when this Python loop ends, which AutoGraph cannot convert"
        return cx.problem(message, cx.rewrite(lambda w: exits.onto_graph_loop(w, cx.node)))
    message = f"{cx.name}() iterates over a tensor in Python, which fails in a graph"
    return cx.problem(message, cx.lift_or_unroll)
