"""Traced or model-building code calls a function that Keras 3 removed from `keras.backend`.

There is one finding for each import, at its first use.

Error: module 'keras[\\w.]*\\.backend' has no attribute
Error: cannot import name '\\w+' from 'keras\\.backend'

Why: Keras 3 kept only settings such as `epsilon` and `floatx` there.

Fix: Import `tensorflow.keras.backend`, which has the functions on both versions. Their namesakes in
`keras.ops` differ in default axes, dtypes and some values.

Safety: Unsafe in a file that is written for Keras 3 without TensorFlow.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.lowering.keras3 import backend
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.REMOVED_BACKEND, detected_in="keras3/backend", fixed_in="keras3/backend")
def check(cx: Context) -> Problem | None:
    message = f"{cx.text()} fails on Keras 3, whose keras.backend has no ops"
    return cx.problem(message, cx.rewrite(lambda w: backend.from_tensorflow(w, cx.node)))
