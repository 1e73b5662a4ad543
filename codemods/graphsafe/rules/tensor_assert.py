"""An `assert` tests a tensor, or a `raise` stands under an `if` on a tensor.

Error: Using a symbolic `tf.Tensor` as a Python `bool` is not allowed

Why: AutoGraph does not convert `assert`. It traces both branches of an `if`, so a `raise` in one
of them always fires.

Fix: `tf.debugging.Assert`, which raises InvalidArgumentError when the graph runs.

Safety: Safe, except under XLA, which drops assertions. There is no fix where traced code catches
the error.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.ASSERT, Hazard.RAISE, detected_in="run/statements", fixed_in="values/messages")
def check(cx: Context) -> Problem | None:
    if cx.event.hazard is Hazard.RAISE:
        message = "this `raise` always fires in a graph, which traces both branches of the `if`"
        return cx.problem(message, cx.lift)
    message = "`assert` tests a tensor in Python, and AutoGraph does not convert it"
    return cx.problem(message, cx.lift)
