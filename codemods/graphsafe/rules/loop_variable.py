"""A variable changes its dtype or its shape in a tensor loop.

Error: has dtype .* before the loop, but dtype .* after one iteration
Error: has shape .* before the loop, but shape .* after one iteration
Error: enters the loop with shape

Why: A graph loop keeps one dtype and one static shape for each variable. A Python `0` enters as an
int32 scalar.

Fix: The first value gets the dtype that the loop gives it, and a shape that changes is declared
with `set_loop_options`.

Safety: Safe. XLA cannot run a loop whose shapes change, so there it has no fix.
"""

import ast

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.lowering.control import loops
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.LOOP_VARIABLE, detected_in="run/statements", fixed_in="control/loops")
def check(cx: Context) -> Problem | None:
    loop, name = cx.node, cx.name
    assert isinstance(loop, ast.For | ast.While)
    flow = cx.view.flow(loop)
    if not (flow.is_carried(name, loop) or flow.is_live_after(name, loop)):
        return None
    if cx.form is Form.SHAPE and (
        loops.sets_own_options(cx.view, loop)
        or not loops.loose_shape(cx.view, loop, name, cx.event.frame.merges[loop][name])
    ):
        return None
    message = (
        f"`{name}` changes its {cx.form.name.lower()} in this loop, and a graph loop must keep it"
    )
    return cx.problem(message, cx.lift)
