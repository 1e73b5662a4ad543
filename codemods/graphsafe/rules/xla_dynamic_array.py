r"""A `TensorArray` of size 0 grows under XLA, where it silently stays empty.

Error: Update dim size \d+ greater than dynamic slice dimension

Why: XLA gives an array its size once, and ignores `dynamic_size`. TensorFlow 2.15 raises, and later
versions return no items.

Fix: The number of passes as its size, where a loop writes one item in each.

Safety: Unsafe where that number is a tensor, since XLA compiles again for each of its values.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.deployment import xla
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.GROWING_ARRAY, detected_in="deployment/xla", fixed_in="deployment/xla")
def check(cx: Context) -> Problem | None:
    made = cx.node
    assert isinstance(made, ast.Call)
    message = f"this TensorArray cannot grow under XLA, and {cx.witness} compiles it"
    return cx.problem(message, cx.rewrite(lambda w: xla.give_size(w, made)), Symptom.SILENT)
