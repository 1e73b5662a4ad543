r"""An op that XLA has no kernel for is compiled, by `jit_compile=True` on a function or a model.

With the setting `gpu`, this covers each Keras 3 model that does not turn XLA off. The ops are those
that XLA refuses on a CPU, on both versions of TensorFlow.

Error: Detected unsupported operations when trying to compile graph
Error: No registered '\w+' OpKernel for XLA_

Why: XLA compiles the whole graph or nothing, and has no strings, no tables and no Python.

Fix: A sorted search for a table of integers. The unsorted op for a segment op, where the code tells
the number of segments. No fix turns XLA off.

Safety: Unsafe where the number of segments is taken from a `reshape`.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.state.sources import Place
from graphsafe.knowledge import needs
from graphsafe.lowering.deployment import xla
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.NO_KERNEL, detected_in="deployment/xla", fixed_in="deployment/xla")
def check(cx: Context) -> Problem | None:
    call, kernel = Place(cx.event.frame, cx.node), needs.find(cx.name).kernel[0]
    message = f"{cx.text()} needs the op {kernel}, which XLA lacks, and {cx.witness} compiles it"
    return cx.problem(message, cx.rewrite(lambda w: xla.with_kernel(w, call, cx.name)))
