"""A function calls itself, and only a test of a tensor ends the recursion.

Error: RecursionError: maximum recursion depth exceeded

Why: A trace takes both sides of a test of a tensor, so it always takes the call too.

Fix: Where the call is all that one side returns, the function becomes a `while` loop. Any other
recursion has no fix.

Safety: Safe when the loop has no Python side effects.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.control import exits
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.RECURSION, detected_in="python/control/exits", fixed_in="control/exits")
def check(cx: Context) -> Problem | None:
    message = f"`{cx.name}` calls itself until a tensor says stop, so its trace never ends"
    return cx.problem(message, cx.rewrite(lambda w: exits.recursion_as_loop(w, cx.node)))
