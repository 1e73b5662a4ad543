"""Traced code calls `keras.random` with an integer seed.

Why: These functions keep no state, unlike `tf.random`. With an integer, every call gives the same
numbers, so noise and dropout stop varying. Nothing fails.

Fix: A `keras.random.SeedGenerator` with that seed, which the layer makes once.

Safety: Always unsafe, because the numbers change, and a fixed draw may be meant. There is no fix
outside a layer, or where two draws share the seed.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.keras3 import seeds
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.FIXED_SEED, detected_in="keras3/seeds", fixed_in="keras3/seeds")
def check(cx: Context) -> Problem | None:
    node = cx.node
    if cx.is_in_test or not isinstance(node, ast.Call):
        return None
    message = f"{cx.name} has an integer seed, so on Keras 3 every call draws the same numbers"
    return cx.problem(message, cx.rewrite(lambda w: seeds.with_generator(w, node)), Symptom.SILENT)
