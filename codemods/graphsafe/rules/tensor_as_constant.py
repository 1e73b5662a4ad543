"""An op or a layer gets a symbolic tensor for an argument that is read while the graph is built.

Pooling windows, strides, the number of pieces of a split, seeds and the sizes of a layer are such
arguments. So are the value of `tf.constant` and the shape of `K.zeros`.

Error: Expected int for argument
Error: is out of scope and cannot be used here
Error: Expected any non-tensor type, but got a tensor instead

Why: An eager tensor passes for the number that it holds. A symbolic one holds none yet.

Fix: `K.zeros` and `K.ones` become TensorFlow's ops, and `tf.constant` becomes
`tf.convert_to_tensor`. Elsewhere, pass a Python value, or use an op that takes a tensor there.

Safety: Safe when nothing needs the variable that Keras makes, and when the items of a list share a
dtype.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.remedies import arguments
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.CONSTANT, detected_in="models/op_arguments", fixed_in="remedies/arguments")
def check(cx: Context) -> Problem | None:
    call = cx.node
    assert isinstance(call, ast.Call)
    message = f"{cx.text(call.func)} reads `{cx.name}` while the graph is built, when that has no value yet"
    return cx.problem(message, cx.rewrite(lambda w: arguments.with_symbolic_form(w, call, cx.name)))
