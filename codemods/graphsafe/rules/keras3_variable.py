"""A layer computes with a `tf.Variable`, which Keras 3 neither trains nor saves.

A variable is not reported if it is frozen, holds integers, or is assigned or handed to an optimizer
by the project itself.

Why: Keras 2 tracks every variable that a layer holds, and Keras 3 only its own kind. Nothing fails.

Fix: `add_weight` with the same shape and first value, which both versions track. Weight files from
Keras 2 then load on both.

Safety: Unsafe under a dtype policy, and where the project loads weights: a file that Keras 3 wrote
before the fix lacks the variable, and is refused.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.keras3 import weights
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.UNTRACKED_VARIABLE, detected_in="keras3/variables", fixed_in="keras3/weights")
def check(cx: Context) -> Problem | None:
    node = cx.node
    if cx.module.is_test or not isinstance(node, ast.Call):
        return None
    message = f"`{cx.name}` is a tf.Variable, so on Keras 3 the layer neither trains nor saves it"
    remedy = cx.rewrite(lambda w: weights.as_weight(w, node, cx.name))
    return cx.problem(message, remedy, Symptom.SILENT)
