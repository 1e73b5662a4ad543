"""A function's parameters do not fit a dataset's element.

Error: takes \\d+ positional arguments? but \\d+ were given
Error: missing \\d+ required positional argument

Why: `Dataset.map` and `filter` spread a tuple element over the function's parameters, and pass any
other element whole. A direct call spreads nothing, and `Dataset.apply` passes the dataset itself.

Fix: `f(pair)` becomes `f(*pair)`. A mapped function is adapted where it is handed over, so its
other callers see no change. `apply` becomes `map` for a function of elements.

Safety: Safe, since the code always raised, unless what a direct call passes is out of sight. There
is no fix where it is not evident which part of the element each parameter should get.
"""

import ast

from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.values import Seq
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.lowering.remedies import elements
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.ARGUMENTS,
    detected_in="models/dataset_functions python/invocation",
    fixed_in="remedies/elements",
)
def check(cx: Context) -> Problem | None:
    call, (callee, element) = cx.node, cx.values
    signature = open_parameters(callee)
    if not isinstance(call, ast.Call) or signature is None:
        return None
    if cx.name == "apply":
        message = "`apply` gives this function the whole dataset, but it is written for one element"
        return cx.problem(message, cx.rewrite(lambda w: elements.map_instead(w, call)))
    structure = elements.describe(element)
    if cx.form is Form.DIRECT_CALL:
        if not elements.is_taken_for_element(cx.analysis, element, signature[0]):
            return None
        given = f"the tuple {structure}" if isinstance(element, Seq) else cx.text(call.args[-1])
        message = f"this call passes {given} as one argument; only tf.data spreads a tuple over the parameters"
        return cx.problem(message, cx.rewrite(lambda w: elements.spread_tuple(w, call)))
    message = (
        f"the function takes {len(signature[1])} positional argument(s), and the element is {structure}; "
        "tf.data spreads a tuple over the parameters, and passes anything else as one argument"
    )
    return cx.problem(message, cx.rewrite(lambda w: elements.fit_function(w, cx.event)))
