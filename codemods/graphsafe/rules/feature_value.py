"""An eager tensor is given to a `BytesList`, or a bool tensor to an `Int64List`.

Error: expected bytes, .*EagerTensor found
Error: has type .*EagerTensor.*, but expected one of: bytes
Error: 'numpy.bool' object has no attribute '__index__'

Why: Protocol buffers take Python values. A number tensor converts itself, but a string tensor does
not, and nor does a bool with current NumPy and protobuf. Bools are not reported under Keras 2.

Fix: `value.numpy()` for bytes, and `int(value)` for a bool. A helper that other callers give bytes
keeps doing what it did for them.

Safety: Safe, since the code always raised. There is no fix for a tensor of numbers in a
`BytesList`, which could be serialized in several ways.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.remedies.features import as_python_value, is_unguarded
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.FEATURE, detected_in="models/protos", fixed_in="remedies/features")
def check(cx: Context) -> Problem | None:
    call, is_bytes = cx.node, cx.name == "BytesList"
    if not isinstance(call, ast.Call) or (not is_bytes and cx.analysis.world.keras == 2):
        return None
    if not is_unguarded(cx.analysis, cx.event.frame, call):
        return None
    wanted, given = ("bytes", "a tensor") if is_bytes else ("ints", "a bool tensor")
    message = f"tf.train.{cx.name} wants {wanted}, but gets {given}"
    return cx.problem(message, cx.rewrite(lambda w: as_python_value(w, call, is_bytes)))
