"""An axis or a size that XLA must know as it compiles comes from the counter of a graph loop.

Error: must be a compile-time constant

Why: XLA fixes every shape before the first pass of a loop runs.

Fix: A Python `range`, where the loop has 32 passes or fewer.

Safety: Safe when the counter goes only to ops and indices.
"""

from graphsafe.analysis.deployment.xla import counting_loop
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.state.sources import Place
from graphsafe.lowering.deployment import xla
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.NOT_CONSTANT, detected_in="deployment/xla", fixed_in="deployment/xla")
def check(cx: Context) -> Problem | None:
    loop = counting_loop(Place(cx.event.frame, cx.node), cx.analysis.calls)
    assert loop is not None
    message = f"{cx.text()} changes in a graph loop, and under XLA {cx.name} needs a constant"
    return cx.problem(message, cx.rewrite(lambda w: xla.unroll(w, loop)))
