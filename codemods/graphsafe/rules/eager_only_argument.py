"""An op gets an argument that its eager kernel lets pass, and that a graph refuses.

This covers one number where a list of sizes is due, as in `tf.reshape(x, -1)`, and `name=None` for
the few ops whose default name is a string, such as `tf.boolean_mask`.

Error: Shape must be rank 1 but is rank 0
Error: argument must be a 1-D tensor or a Python list/tuple, but got a scalar
Error: At least one of name .* and default_name .* should be provided

Why: Only a graph infers shapes and names its nodes. Recent releases refuse the number of
`tf.reshape` eagerly too.

Fix: The number is put in a list, and the name gets its default.

Safety: Safe. A number stays as it is if another caller passes a list there.
"""

import ast

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.lowering.remedies import arguments
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.LENIENT, detected_in="models/op_arguments", fixed_in="remedies/arguments")
def check(cx: Context) -> Problem | None:
    call = cx.node
    assert isinstance(call, ast.Call)
    if cx.form is Form.SHAPE:
        message = (
            f"{cx.text(call.func)} gets one number for `{cx.name}`, where a graph needs a list"
        )
        return cx.problem(message, cx.rewrite(lambda w: arguments.as_list_of_one(w, call, cx.name)))
    message = f"{cx.text(call.func)} gets None for its `name`, where a graph needs a string"
    return cx.problem(message, cx.rewrite(lambda w: arguments.with_default_name(w, call)))
