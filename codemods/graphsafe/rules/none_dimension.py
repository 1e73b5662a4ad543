"""A static dimension that is None is used as a number.

This covers arithmetic, comparisons, `range`, and shapes given to ops. It also covers a `len()` or a
loop index that AutoGraph has made an int32 tensor, where that meets a float.

Error: unsupported operand type.* 'NoneType'
Error: Failed to convert elements of .*None
Error: Cannot convert a partially known TensorShape
Error: 'NoneType' object cannot be interpreted as an integer

Why: `x.shape` holds what is known at trace time. The size of a batch or of a decoded image is not.
A Keras `call`, loss or metric, and an `--entry`, get a batch size of None, unless a size in sight or
a `tf.function` around the call fixes it. A test such as `x.shape[0] != 32` does not fail, and is
always true, and `if x.shape[0]:` is always false.

Fix: `tf.shape(x)` for just the dimensions that are None, with casts where they meet other dtypes.

Safety: Safe when every use of the size is in sight.
"""

import ast
from functools import partial

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.rewrite.fix import Fix
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(
    Hazard.NONE_DIM,
    Hazard.MIXED_NUMBER,
    detected_in="domain/frames models/numpy models/tensorflow python/operators",
    fixed_in="values/sizes",
)
def check(cx: Context) -> Problem | None:
    if cx.event.hazard is Hazard.MIXED_NUMBER:
        message = f"a number in {cx.text()} is a tensor in a graph, and no longer adapts its dtype"
        return cx.problem(message, partial(_adapt, cx))
    if cx.module.is_test and cx.mode.keras:  # a test that passes has fixed its sizes
        return None
    if isinstance(cx.node, ast.Compare) and isinstance(cx.node.ops[0], ast.Eq | ast.NotEq):
        message = (
            f"{cx.text()} always comes out the same way, because that dimension is None in a graph"
        )
        return cx.problem(message, cx.lift, Symptom.SILENT)
    if cx.form is Form.TRUTH:
        message = f"{cx.text()} is None in a graph, so the block that it guards never runs"
        return cx.problem(message, cx.lift, Symptom.SILENT)
    return cx.problem(f"{cx.text()} uses a dimension that is None in a graph", cx.lift)


def _adapt(cx: Context, lifter: Lifter) -> Fix:
    """A number that a loop carries in a list gets no cast, and later ones do not help."""
    fix, end = cx.lift(lifter), cx.module.source.span(cx.node)[1]
    if all(edit.path == cx.module.path and edit.start > end for edit in fix.edits):
        reason = "cast the number to the dtype of what it meets"
        raise Refusal(Cause.DTYPES_DIFFER, reason, cx.module, cx.node)
    return fix
