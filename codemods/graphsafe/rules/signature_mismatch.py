"""A call does not fit the `input_signature` of its `tf.function`.

Error: Binding inputs to tf.function failed
Error: Python inputs incompatible with input_signature

Why: A signature converts Python numbers and arrays, but no tensor of another dtype or shape. A
parameter that it leaves out can have only its default.

Fix: A cast, where the tensor has another width of the same kind of number.

Safety: Safe when the cast widens. One that narrows may lose digits.
"""

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import Spec
from graphsafe.analysis.state.sources import Place, arguments_by_parameter
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.retracing.signatures import cast_argument
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.SIGNATURE, detected_in="python/signatures", fixed_in="retracing/signatures")
def check(cx: Context) -> Problem | None:
    given = arguments_by_parameter(Place(cx.event.frame, cx.node))
    node = next((node for parameter, node in given.items() if parameter.arg == cx.name), None)
    if node is None or not isinstance(cx.node, ast.Call):
        return None
    spec, tensor = cx.values[-1], to_tensor(cx.values[0])
    if not isinstance(spec, Spec):
        message = f"the input_signature leaves out `{cx.name}`, so it can have only its default"
        return cx.problem(message, cx.no_fix(Cause.NOT_EVIDENT, "add it to the signature"), at=node)
    remedy = cx.no_fix(Cause.NOT_EVIDENT, "either the argument or the signature may be wrong")
    if cx.form is Form.SHAPE:
        ours, theirs = (f"shape {shapes.describe(each.shape)}" for each in (tensor, spec))
    else:
        ours, theirs = f"dtype {tensor.dtype}", str(spec.dtype)
        if dtypes.kind(tensor.dtype) == dtypes.kind(spec.dtype) and dtypes.kind(spec.dtype) in "if":
            remedy = cx.rewrite(lambda w: cast_argument(w, node, str(tensor.dtype), theirs))
    message = f"{cx.text(node)} has {ours}, where the input_signature wants {theirs}"
    return cx.problem(message, remedy, at=node)
