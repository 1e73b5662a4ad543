"""A builtin that AutoGraph does not convert is given a tensor.

This covers `min`, `max`, `any`, `all`, `bool`, `round`, `match`, `sorted`, `filter`, a list's
`sort` and `count`, the truth of a number, and `if weight:` where the weight may be None.

Error: Using a symbolic `tf.Tensor` as a Python `bool` is not allowed
Error: condition of if statement expected to be `tf.bool` scalar
Error: doesn't define __round__ method

Why: These ask Python whether a tensor is true, or for a Python number.

Fix: `tf.minimum`, `tf.maximum`, `tf.reduce_any`, `tf.reduce_all`, `tf.round` or `!= 0`, with the
casts that Python numbers did not need. `if weight:` becomes `if weight is not None:`.

Safety: Safe when the arguments have a dtype in common. `min` and `max` of a list of floats are unsafe,
since Python's result depends on where a NaN stands. `match`, `filter`, sorting and a `key` have no
fix.
"""

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.values.conditions import presence
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.BUILTIN,
    Hazard.PRESENCE,
    detected_in="models/builtins models/containers python/branches run/statements",
    fixed_in="lift/builtin_calls",
)
def check(cx: Context) -> Problem | None:
    if cx.event.hazard is Hazard.PRESENCE:
        message = f"{cx.text()} is a whole tensor, which has no truth; test it against None"
        return cx.problem(message, cx.rewrite(lambda w: presence(w, cx.node)))
    if cx.form is Form.MATCH:
        advice = "write the cases as `if` and `elif`"
        return cx.problem(
            "`match` compares a tensor in Python", cx.no_fix(Cause.NEEDS_VALUE, advice)
        )
    if cx.form is Form.TRUTH:
        message = "a graph can branch only on a boolean tensor, and this is a number"
        return cx.problem(message, cx.lift)
    if cx.form is Form.ROUND:
        message = "round() of a tensor does not give the int that it gives in Python"
        return cx.problem(message, cx.lift)
    message = f"{cx.name}() tests a tensor in Python, and AutoGraph does not convert it"
    if cx.form is Form.ORDER:
        advice = "stack the items, and use tf.argsort, tf.argmax or tf.boolean_mask"
        return cx.problem(message, cx.no_fix(Cause.NEEDS_VALUE, advice))
    return cx.problem(message, cx.lift)
