"""One spelling for each library name, however it was imported."""

from __future__ import annotations

import re

# The first matching prefix is replaced, until none matches.
PREFIXES = {
    "tensorflow.python.keras": "keras",
    "tensorflow.python.eager.def_function": "tf",
    "tensorflow.python.eager.context": "tf",
    "tensorflow.python.ops.math_ops": "tf",
    "tensorflow.python.ops.array_ops": "tf",
    "tensorflow": "tf",
    "tf.compat.v2": "tf",
    "tf.compat.v1": "tf",
    "tf.keras": "keras",
    "tf.losses": "keras.losses",
    "tf.metrics": "keras.metrics",
    "tf.optimizers": "keras.optimizers",
    "tf.initializers": "keras.initializers",
    "tf.math": "tf",
    "tf.dtypes": "tf",
    "tf.python_io": "tf.io",
    "tf_keras": "keras",
    "keras_core": "keras",
    "keras.src": "keras",
    "keras.__internal__": "keras",
    "keras.Optimizer": "keras.optimizers.Optimizer",
    "keras.Regularizer": "keras.regularizers.Regularizer",
    "keras.optimizer_v2.learning_rate_schedule": "keras.optimizers.schedules",
    "keras.optimizer_v2": "keras.optimizers.legacy",
    "keras.layers.training.Model": "keras.Model",
    "keras.layers.sequential.Sequential": "keras.Sequential",
    "keras.models.model.Model": "keras.Model",
    "keras.engine": "keras.layers",
    "keras.layers.base_layer": "keras.layers",
    "keras.layers.core": "keras.layers",
    "keras.layers.Input": "keras.Input",
    "keras.models.Model": "keras.Model",
    "keras.models.Sequential": "keras.Sequential",
    "keras.Layer": "keras.layers.Layer",
    "keras.Loss": "keras.losses.Loss",
    "keras.Metric": "keras.metrics.Metric",
    "tensorflow_probability": "tfp",
    "tfp.python": "tfp",
    "numpy": "np",
    "pandas": "pd",
    "six.moves": "builtins",
    "posixpath": "os.path",
}

# Libraries that run on either Keras hand on the one that they chose.
_REEXPORTED_KERAS = re.compile(r"[\w.]+\.(tf_keras|backend\.keras)(?=\.|$)")

# What a name means where no import in sight binds it, as in a notebook run out of order.
CONVENTIONAL = {
    "tf": "tf", "np": "np", "pd": "pd", "keras": "keras",
    "math": "math", "os": "os", "random": "random", "time": "time",
}  # fmt: skip

# These are never looked for among the project's own files.
LIBRARIES = frozenset({"tensorflow", "keras", "tf_keras", "numpy", "pandas", "torch", "scipy"})

LIBRARY_NAMES = {
    "cv2": "OpenCV", "PIL": "Pillow", "scipy": "SciPy", "sklearn": "scikit-learn", "np": "NumPy",
    "skimage": "scikit-image", "pd": "pandas", "torch": "PyTorch",
}  # fmt: skip

# Decorators that leave a function's code, and its calls, as they are.
PLAIN_DECORATORS = re.compile(
    r"builtins\.(staticmethod|classmethod|property)$|tf\.(function|custom_gradient|autograph\.)"
    r"|tf\.(py|numpy)_function|functools\.wraps$|gin\.|typing\.|abc\.|.*register_keras_serializable$"
)


def canonical(name: str) -> str:
    if reexported := _REEXPORTED_KERAS.match(name):
        return canonical("keras" + name[reexported.end() :])
    for prefix, replacement in PREFIXES.items():
        if name.startswith(prefix) and name[len(prefix) : len(prefix) + 1] in ("", "."):
            return canonical(replacement + name[len(prefix) :])
    return name
