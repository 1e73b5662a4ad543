"""A Python or NumPy random draw is made in traced code.

Why: The draw runs once, while the function is traced. Every later call, and every element of a
dataset, gets the same value. Nothing fails.

Fix: The same distribution and bounds from `tf.random`, with one draw where there was one. A choice
among numbers or strings becomes a gather, and one among listed callables a `tf.switch_case`.

Safety: Always unsafe, because the stream of numbers changes. There is no fix where the draw picks
other Python objects, leaves a Python loop, or reaches code that needs a Python value. A draw that
only seeds an op, or that comes from a generator seeded on the spot, is not reported.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.RANDOM, detected_in="models/draws", fixed_in="values/draws")
def check(cx: Context) -> Problem | None:
    only_seeds = cx.node in cx.analysis.world.uses.as_seed and not cx.reaches_graph()
    if only_seeds or cx.is_in_test:
        return None
    message = f"{cx.name} draws once, at trace time, so every call of the graph gets the same value"
    return cx.problem(message, cx.lift, Symptom.SILENT)
