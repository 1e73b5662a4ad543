"""A tensor is handed to a library that runs on the host.

This covers OpenCV, Pillow, SciPy, scikit-learn, `re`, `json`, file writers and their kin.

Error: Expected Ptr<cv::UMat>
Error: expected string or bytes-like object

Why: These need real values, and a graph cannot call them.

Fix: None. Use the TensorFlow op that does the same work, move the call out of the traced code, or
wrap it in `tf.numpy_function` knowingly.

Safety: There is no fix, because the TensorFlow counterparts give other results.
"""

from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.fitness.objections import Cause
from graphsafe.rule import Context, Problem, rule


@rule(Hazard.HOST_CALL, detected_in="models/library models/tensorflow")
def check(cx: Context) -> Problem | None:
    message = f"{cx.name} runs on the host, and cannot take a symbolic tensor"
    advice = "use a TensorFlow op, or move the call out of the traced code"
    return cx.problem(message, cx.no_fix(Cause.ON_HOST, advice))
