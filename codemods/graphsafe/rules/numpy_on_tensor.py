"""A tensor is handed to NumPy or `math` in traced code.

This covers `.numpy()`, `np.*` and `math.*` calls, and ndarray methods such as `.astype`.

Error: object has no attribute 'numpy'
Error: Cannot convert a symbolic tf.Tensor .* to a numpy array
Error: object has no attribute '(astype|reshape|ravel|transpose|tolist|T|mean|sum|max|min)'
Error: must be real number, not

Why: A symbolic tensor has no values to copy into an array.

Fix: The whole chain becomes TensorFlow ops with NumPy's meaning: its promotion, its 64-bit integer
sums and means, its default axes, and its negative and fancy indexing. `.numpy()` cuts the gradient,
so `tf.stop_gradient` takes its place wherever a gradient could flow.

Safety: Safe when the dtypes and every use of the arrays are in sight. If one step of the chain has
no graph form, none of it is changed. Sorting floats, a median, sums in float16 and mirrored padding
are unsafe where NaN, overflow or a short axis cannot be ruled out.
"""

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.NUMPY,
    detected_in="models/numpy models/tensorflow run/attributes",
    fixed_in="values/numpy_calls",
)
def check(cx: Context) -> Problem | None:
    if cx.form is Form.TO_HOST:
        return cx.problem(f"{cx.text()} fails in a graph, where a tensor has no value yet", cx.lift)
    if cx.form is Form.ARRAY_MEMBER:
        return cx.problem(f"`{cx.name}` belongs to NumPy arrays, and this is a tensor", cx.lift)
    message = f"{cx.name} needs the values of a tensor, which a graph does not have yet"
    return cx.problem(message, cx.lift)
