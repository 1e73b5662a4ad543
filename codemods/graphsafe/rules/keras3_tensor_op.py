"""A TensorFlow op gets a KerasTensor while a functional model is built.

Keras 2 wraps such an op in a layer, and Keras 3 does not. The ops of one function that feed each
other make one finding. `x == 0`, `x[1:3]`, an index that is a KerasTensor and `array * x` count too.

Error: A KerasTensor cannot be used as input to a TensorFlow function
Error: A KerasTensor is symbolic: it's a placeholder
Error: Unsupported key type for array slice

Why: A KerasTensor has only a shape and a dtype. Layers and `keras.ops` take it, and nothing else.

Fix: A built-in layer, or a registered subclass that runs the op; `keras.ops` where the project needs
Keras 3 anyway. Each op stays one node of the model, so weight files load in their old order, and the
model loads in safe mode.

Safety: Unsafe where `tf.shape` gives sizes that Keras 2 knew statically, where an operand is an array
of integers, and where a graph runs the same code. A whole model that Keras 2 saved does not load on
Keras 3: build it, and load its weights.
"""

import ast

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.keras3 import chains
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.KERAS_TENSOR, detected_in="keras3/move", fixed_in="keras3/chains")
def check(cx: Context) -> Problem | None:
    chain = cx.analysis.keras_3.chains[cx.node]
    first = cx.text(cx.node.func if isinstance(cx.node, ast.Call) else cx.node)
    others = len(chain) - 1
    if others:
        message = f"{first} and {others} more op{'s' * (others > 1)} fail on Keras 3, where they get KerasTensors"
    elif isinstance(cx.node, ast.Compare):
        message = f"{first} is a Python bool on Keras 3, where it compares a KerasTensor"
    else:
        message = f"{first} fails on Keras 3, where it gets a KerasTensor"
    return cx.problem(message, cx.rewrite(lambda w: chains.repair(w, chain)))
