"""A Python container is searched or indexed by a tensor.

This covers `in` and `not in`, `d[key]`, `d.get(key)`, `items[index]` and `items.index(key)`, also
where the key is wrapped in `.numpy()`, `.decode()` or `int()`, and a pair or a row of integers that
is sought among rows.

Error: Tensor is unhashable
Error: list indices must be integers or slices, not
Error: Using a symbolic `tf.Tensor` as a Python `bool` is not allowed

Why: Python needs the key's value to hash or compare it, and a symbolic tensor has none.

Fix: Sets and dicts become a `tf.lookup.StaticHashTable` that is built once per trace. A table
cannot be exported or compiled, so Keras layers, XLA and projects that export get a
comparison instead, as do float keys and vector values. Where the key's dtype is out of sight, the
helper chooses while it is traced. Sequences are indexed as tensors, and a
list of callables becomes `tf.switch_case`. A missing key still fails, with InvalidArgumentError.

Safety: Safe, except that XLA and TFLite drop the check for a missing key. A set or list that
eager code adds to between calls becomes a `tf.Variable`, which is unsafe. There is no fix for another
container that changes after the trace, for `in` on a pandas object (which tests its index), for
values that are Python objects, or where an `except KeyError` relies on the error.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.LOOKUP,
    detected_in="python/lookups python/subscripts",
    fixed_in="values/lookups/keys",
)
def check(cx: Context) -> Problem | None:
    message = (
        f"{cx.text()} needs the value of a tensor, which a graph does not have while it is traced"
    )
    return cx.problem(message, cx.lift)
