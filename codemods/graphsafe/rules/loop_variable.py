"""A variable changes its dtype, its shape or its structure in a tensor loop, or starts as None.

Error: has dtype .* before the loop, but dtype .* after one iteration
Error: has shape .* before the loop, but shape .* after one iteration
Error: enters the loop with shape
Error: has type .* that does not match type .* of argument
Error: does not have the same nested structure after one iteration
Error: is not allowed to be None before the loop
Error: must be defined before the loop
Error: is None at the end of the iteration

Why: A graph loop keeps one dtype and one static shape for each variable. A Python `0` enters as an
int32 scalar. A None enters as zeros, so `is None` is never true in the loop, and a loop over a
dataset refuses it.

Fix: The first value gets the dtype that the loop gives it, and a shape that changes is declared
with `set_loop_options`. A None that is tested becomes zeros and a flag. A list that grows by
`+` is fixed as one that grows by `append`.

Safety: Safe. XLA cannot run a loop whose shapes change, so there it has no fix.
"""

import ast

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import is_real
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control import accumulators, loops, optionals
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.LOOP_VARIABLE, detected_in="python/control/sides", fixed_in="control/loops")
def check(cx: Context) -> Problem | None:
    loop, name = cx.node, cx.name
    assert isinstance(loop, ast.For | ast.While)
    flow = cx.view.flow(loop)
    if not (flow.is_carried(name, loop) or flow.is_read_next(name, loop)):
        return None
    if cx.form is Form.SHAPE and (
        loops.sets_own_options(cx.view, loop)
        or not loops.loose_shape(cx.view, loop, name, cx.event.frame.merges[loop][name])
    ):
        return None
    with_flag = cx.rewrite(lambda w: optionals.with_flag(w, loop, name))
    if cx.form is Form.IDENTITY:
        message = f"`{name}` enters this loop as zeros in a graph, so it is never None there"
        return cx.problem(message, with_flag, Symptom.SILENT)
    if cx.form is Form.NONE:
        message = f"`{name}` is None before or after a pass, and this loop needs a tensor"
        return cx.problem(message, with_flag)
    if cx.form is Form.UNSET:
        if not flow.is_read_next(name, loop):
            return None
        message = f"`{name}` is read after this loop over a dataset, so it needs a value before it"
        return cx.problem(message, cx.no_fix(Cause.UNSET_NAME, "start it as zeros of its shape"))
    message = (
        f"`{name}` changes its {cx.form.name.lower()} in this loop, and a graph loop must keep it"
    )
    if cx.form is Form.STRUCTURE:
        return cx.problem(message, cx.rewrite(lambda w: accumulators.grow_in_place(w, loop, name)))
    if cx.form is Form.DTYPE and all(map(is_real, cx.values)):
        advice = "start it in the dtype that the loop gives it"
        return cx.problem(message, cx.no_fix(Cause.DTYPES_DIFFER, advice))
    return cx.problem(message, cx.lift)
