"""The branches of an `if` on a tensor disagree on a variable or on the result.

Error: in the main branch, but dtype .* in the else branch
Error: must also be initialized in the
Error: must have the same nested structure in the main and else branches
Error: branch must also have a return statement

Why: Both branches must give each name a value, in one dtype. A Python number becomes int32 or
float32, whatever the other branch holds. AutoGraph pairs a `return` only with the statements after
its `if` in the same block, so one in an `elif` or a nested `if` fails.

Fix: The number gets the other branch's dtype. A name that one branch leaves unset starts as zeros.
An `elif` after a `return` becomes an `if`, or the later `return` is repeated in the block.

Safety: Zeros are unsafe, because reading the unset name used to fail. The others are safe.
"""

import ast

from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.lowering.control.branching import return_on_both_sides
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.BRANCHES,
    detected_in="python/branches run/statements",
    fixed_in="control/branching values/conditions",
)
def check(cx: Context) -> Problem | None:
    name, node = cx.name, cx.node
    if name and not (isinstance(node, ast.stmt) and cx.view.flow(node).is_live_after(name, node)):
        return None
    if cx.form is Form.RETURN:
        message = "only one side of this `if` returns within its block, which AutoGraph refuses"
        return cx.problem(message, cx.rewrite(lambda w: return_on_both_sides(w, cx.node)))
    if cx.form is Form.UNSET:
        message = f"`{name}` is set in one branch only, and a graph needs it from both"
        return cx.problem(message, cx.lift)
    first, second = (to_tensor(value).dtype for value in cx.values)
    subject = f"`{name}`" if name else "the result"
    message = f"{subject} is {first} in one branch and {second} in the other, which a graph refuses"
    return cx.problem(message, cx.lift)
