"""A comprehension, a generator or a builtin iterates over a tensor.

This covers tensors, ragged tensors, `tf.range`, `range` of a size that is not static, `zip`, `enumerate` and
`reversed` of tensors, filters that test a tensor, `map(f, tensor)`, and `sum` or `list` of one.

Error: Iterating over a symbolic `tf.Tensor` is not allowed
Error: 'NoneType' object cannot be interpreted as an integer

Why: AutoGraph converts `for` statements, but not comprehensions.

Fix: A body of indexing, elementwise ops and reductions is vectorized, with no loop left, and one that
reduces a slice or a label's items becomes a segment op. Any other body goes into `tf.map_fn`, after
the filter. The result is one stacked tensor in the list's order, and later uses of the list (`+`,
`len`, `tf.concat`, `tf.stack`) are adapted. Where the items cannot be stacked and the length is
static, the loop runs over `tf.unstack` and the list stays a list.

Safety: Safe when the items have one shape and every use of the list is in sight. With no items,
the result keeps the items' dtype and trailing shape, and `tf.add_n` gives zeros.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.COMPREHENSION,
    detected_in="models/builtins run/expressions",
    fixed_in="control/comprehensions control/vectorize control/segments/loops",
)
def check(cx: Context) -> Problem | None:
    message = f"{cx.text()} iterates over a tensor in Python, which fails while a graph is traced"
    return cx.problem(message, cx.lift_or_unroll)
