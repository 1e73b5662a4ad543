"""A tensor is passed to an op in the place of its `name`.

An extra argument, as in `tf.square(a, b)` or `tf.maximum(a, b, c)`, lands on that parameter.

Error: Using a symbolic `tf.Tensor` as a Python `bool` is not allowed

Why: Eager ops ignore their name, so the mistake goes unnoticed. A graph needs a string there.

Fix: The argument is dropped, which keeps the eager result.

Safety: Always unsafe, because the tensor was probably meant to take part.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.values.tf_calls import drop_last_argument
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.NAME, detected_in="models/tensorflow", fixed_in="values/tf_calls")
def check(cx: Context) -> Problem | None:
    call = cx.node
    assert isinstance(call, ast.Call)
    message = f"{cx.text(call.args[-1])} lands on the `name` of {cx.text(call.func)}, which is ignored eagerly and fails in a graph"
    return cx.problem(message, cx.rewrite(lambda w: drop_last_argument(w, call)))
