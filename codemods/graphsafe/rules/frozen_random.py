"""A Python or NumPy random draw is made in traced code.

Why: The draw runs once, while the function is traced. Every later call, and every element of a
dataset, gets the same value. Nothing fails. Noise that is drawn while a functional Keras model is
built becomes a constant too, even if it comes from `tf.random`; that has no fix.

Fix: The same distribution and bounds from `tf.random`, with one draw where there was one. A choice
among numbers or strings becomes a gather, and one among listed callables a `tf.switch_case`.

Safety: Always unsafe, because the stream of numbers changes. There is no fix where the draw picks
other Python objects, leaves a Python loop, or reaches code that needs a Python value. A draw that
only seeds an op, or that comes from a generator seeded on the spot, is not reported.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(
    Hazard.RANDOM,
    Hazard.BUILT_DRAW,
    detected_in="models/draws models/keras/building",
    fixed_in="values/draws",
)
def check(cx: Context) -> Problem | None:
    only_seeds = cx.node in cx.analysis.world.uses.as_seed and not cx.reaches_graph()
    if only_seeds or cx.is_in_test:
        return None
    if cx.event.hazard is Hazard.BUILT_DRAW:
        message = f"{cx.name} draws once, as the model is built, so every batch gets the same noise"
        advice = "draw it in a layer's `call`, or use a layer such as GaussianNoise"
        return cx.problem(message, cx.no_fix(Cause.RUNS_ONCE, advice), Symptom.SILENT)
    message = f"{cx.name} draws once, at trace time, so every call of the graph gets the same value"
    return cx.problem(message, cx.lift, Symptom.SILENT)
