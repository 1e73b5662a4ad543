"""Traced code creates a variable, a layer with weights or a metric on each call.

This also covers a `tf.function` that meets a new optimizer or an unbuilt layer after its first call.

Error: only supports singleton tf.Variables created on the first call
Error: tried to create variables on non-first call

Why: A graph's variables are made once. Eagerly, each call starts from fresh ones.

Fix: A variable that is only scratch space or a constant becomes a plain tensor. A layer that a method
makes moves to `__init__`. A metric would carry its sums from call to call, so it has no fix.

Safety: A plain tensor is safe when nothing needs it to be a variable, as a gradient or an optimizer
does. Moving a layer is unsafe, because it then keeps its weights.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Instance
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.remedies import layers, state, variables
from graphsafe.rule import Context, Problem, rule


@rule(
    Hazard.VARIABLE,
    Hazard.LATE_VARIABLE,
    detected_in="models/keras/layers models/tensorflow state/late_variables",
    fixed_in="remedies/variables",
)
def check(cx: Context) -> Problem | None:
    node = cx.node
    if cx.is_in_test or not isinstance(node, ast.Call):
        return None
    if cx.event.hazard is Hazard.LATE_VARIABLE:
        message = f"{cx.text()} creates variables when {cx.witness} calls the graph again"
        advice = "make a new tf.function for each model and optimizer, or build them before the first call"
        return cx.problem(message, cx.no_fix(Cause.MAKES_VARIABLES, advice))
    if not state.is_made_on_every_call(cx.view, cx.event):
        return None
    message = f"{cx.text()} creates variables on each call, which a graph allows only on its first"
    is_object = isinstance(cx.values[0], Instance)
    write = layers.make_in_constructor if is_object else variables.as_plain_tensor
    return cx.problem(message, cx.rewrite(lambda w: write(w, node)))
