"""A saved function uses a table, a variable or a model that the saved object does not track.

Error: which references an? '?untracked'? (resource|object)
Error: as it captures tensor .* which is unsupported or not reachable from root

Why: A SavedModel holds only what can be reached through the attributes of the saved object. A
global, a class attribute and the attributes of a plain Python object cannot.

Fix: An attribute that holds it, or `tf.Module` as the base of the plain class.

Safety: Safe for a table. Variables then count among the object's own, so code that trains or
checkpoints all of those gets more.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.deployment import tracking
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.UNTRACKED, detected_in="deployment/saved", fixed_in="deployment/tracking")
def check(cx: Context) -> Problem | None:
    message = f"a saved function uses {cx.text()}, which the object of {cx.witness} does not track"
    return cx.problem(message, cx.rewrite(lambda w: tracking.track(w, cx.event)))
