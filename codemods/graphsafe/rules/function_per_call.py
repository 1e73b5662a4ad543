"""A `tf.function` is made in a loop or on each call, so its graph is never used again.

One that is made for each new model or optimizer is not reported, nor is one that is kept in a cache.

Error: triggered tf.function retracing

Why: The graphs belong to the object that `tf.function` returns, and go with it.

Fix: Make it once: before the loop, as a method, or at the top level.

Safety: Safe when nothing that it reads changes between the calls, and it has no Python effect.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.state.sources import Place
from graphsafe.lowering.retracing import hoisting
from graphsafe.rule import Context, Problem, Symptom, rule


@rule(Hazard.REMADE, detected_in="retracing/events", fixed_in="retracing/hoisting")
def check(cx: Context) -> Problem | None:
    assert cx.event.witness is not None
    made, entry = Place(cx.event.frame, cx.node), cx.event.witness.frame
    wish = f"traced_{cx.name.strip('_')}"
    remedy = cx.rewrite(lambda w: hoisting.make_once(w, made, entry, wish))
    message = f"the tf.function of `{cx.name}` is made again and again, and traced each time"
    return cx.problem(message, remedy, Symptom.SLOW)
