"""The branches of an `if` on a tensor disagree on a variable or on the result.

Error: in the main branch, but dtype .* in the else branch
Error: must also be initialized in the
Error: must have the same nested structure in the main and else branches
Error: branch must also have a return statement
Error: is None at the end of the (main|else) branch
Error: arguments to tf.cond must have the same number, type, and overall structure
Error: Lengths of branch outputs of cond must match

Why: Both branches must give each name a value, in one dtype and one structure, and None is no value.
A Python number becomes int32 or float32, whatever the other branch holds. AutoGraph pairs a `return`
only with the statements after its `if` in the same block, so one in an `elif` or a nested `if` fails.

Fix: The number gets the other branch's dtype. A name that one branch leaves unset starts as zeros.
An `elif` after a `return` becomes an `if`, or the later `return` is repeated in the block. A None that
is tested later becomes zeros and a flag, and what a bare `return` skips moves under the test.

Safety: Zeros are unsafe, because reading the unset name used to fail. The others are safe. A
None that is returned, two structures and two tensors of different dtypes have no fix.
"""

import ast

from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import is_real
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control import exits, optionals
from graphsafe.lowering.control.branching import return_on_both_sides
from graphsafe.lowering.values.conditions import cond_in_one_dtype
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.BRANCHES,
    detected_in="python/control/exits python/control/sides",
    fixed_in="control/branching values/conditions",
)
def check(cx: Context) -> Problem | None:
    name, node = cx.name, cx.node
    if name and not (isinstance(node, ast.stmt) and cx.view.flow(node).is_read_next(name, node)):
        return None
    if cx.form is Form.RETURN:
        message = "only one side of this `if` returns within its block, which AutoGraph refuses"
        return cx.problem(message, cx.rewrite(lambda w: return_on_both_sides(w, cx.node)))
    if cx.form is Form.UNSET:
        message = f"`{name}` is set in one branch only, and a graph needs it from both"
        return cx.problem(message, cx.lift)
    subject = f"`{name}`" if name else "the result"
    if cx.form is Form.NONE:
        message = f"{subject} is None on one side of a tensor's test, and a graph needs a tensor"
        if name:
            return cx.problem(message, cx.rewrite(lambda w: optionals.with_flag(w, node, name)))
        return cx.problem(message, cx.rewrite(lambda w: exits.without_early_return(w, node)))
    if cx.form is Form.STRUCTURE:
        message = f"{subject} is not the same structure of tensors in both branches"
        advice = "give both branches tensors, in the same lists, tuples or dicts"
        return cx.problem(message, cx.no_fix(Cause.PYTHON_OBJECT, advice))
    first, second = (to_tensor(value).dtype for value in cx.values)
    message = f"{subject} is {first} in one branch and {second} in the other, which a graph refuses"
    if all(map(is_real, cx.values)):
        return cx.problem(message, cx.no_fix(Cause.DTYPES_DIFFER, "cast one of them to the other"))
    if isinstance(node, ast.Call):
        return cx.problem(message, cx.rewrite(lambda w: cond_in_one_dtype(w, node, cx.values)))
    return cx.problem(message, cx.lift)
