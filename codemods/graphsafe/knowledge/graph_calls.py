"""Which calls do in a graph what they do eagerly. `migrate` keeps an escape for any other."""

from __future__ import annotations

import re

# Every other function of TensorFlow builds an op.
EAGER_ONLY = (
    "tf.io.gfile.", "tf.gfile.", "tf.train.", "tf.saved_model.", "tf.summary.", "tf.config.",
    "tf.data.", "tf.lite.", "tf.profiler.", "tf.experimental.", "tf.compat.", "tf.logging.",
    "tf.get_", "tf.make_", "tf.executing_eagerly", "tf.inside_function", "tf.random.set_",
    "tf.set_random_seed", "tf.random.Generator.from_", "tf.Variable", "tf.Session", "tf.Graph",
    "tf.io.TFRecordWriter", "tf.io.tf_record_iterator", "tf.test.",
    "keras.backend.eval", "keras.backend.get_", "keras.backend.set_", "keras.backend.batch_get",
    "keras.backend.batch_set", "keras.backend.clear_session", "keras.backend.variable",
    "keras.backend.function", "keras.backend.zeros", "keras.backend.ones", "keras.backend.eye",
    "keras.ops.convert_to_numpy", "keras.random.SeedGenerator",
)  # fmt: skip
# These begin as one of the above does, but build ops.
GRAPH_ALL_THE_SAME = (
    "tf.experimental.numpy.", "keras.backend.zeros_like", "keras.backend.ones_like",
)  # fmt: skip
KERAS_FUNCTIONS = re.compile(
    r"keras\.(ops\.|backend\.|losses\.|activations\.|random\.|regularizers\.|metrics\.[a-z]"
    r"|utils\.(un)?pack_x_y|applications\.\w+\.preprocess_input|config\.(backend|epsilon|floatx)"
    r"|layers\.(Flatten|Reshape|Permute|Activation|ReLU|LeakyReLU|ELU|Softmax|Concatenate|Add"
    r"|Multiply|Rescaling|Resizing|\w*Pool\w*|UpSampling\w+|ZeroPadding\w+|concatenate|add)$)"
)
# These read their arguments while the graph is built.
TAKES_NO_TENSOR = ("tf.constant", "tf.ragged.constant", "tf.TensorShape", "keras.backend.constant")
# With Python arguments, these give the same answer on every call.
PURE = (
    "np.", "math.", "operator.", "itertools.", "functools.", "collections.", "string.", "re.",
    "os.path.join", "os.path.basename", "os.path.dirname", "os.path.split", "typing.", "copy.",
)  # fmt: skip
NOT_PURE = (
    "np.random.", "np.load", "np.save", "np.fromfile", "np.genfromtxt", "np.memmap", "np.set",
    "np.errstate", "np.put", "np.copyto", "np.place", "np.fill_diagonal", "np.testing.",
)  # fmt: skip
PASS_TENSORS_ON = ("einops.", "functools.partial", "collections.OrderedDict", "typing.cast")

# Builtins that do not look inside a tensor, those that AutoGraph converts, and those that iterate.
BLIND_BUILTINS = frozenset({"isinstance", "callable", "super", "type", "slice", "dict", "getattr"})
CONVERTED_BUILTINS = frozenset({"len", "int", "float", "abs", "range", "pow"})
PURE_BUILTINS = frozenset({
    "zip", "enumerate", "list", "tuple", "reversed", "sorted", "sum", "min", "max", "any", "all",
    "map", "filter", "set", "frozenset", "bool", "round", "divmod", "str", "repr", "format",
    "hasattr", "ord", "chr", "bytes", "issubclass",
})  # fmt: skip

TENSOR_METHODS = re.compile(r"assign|scatter_|(set|get)_shape$|read_value$|value$")
MUTATORS = frozenset({
    "append", "appendleft", "extend", "insert", "add", "update", "pop", "popleft", "popitem",
    "remove", "discard", "clear", "sort", "reverse", "setdefault", "fill", "put", "resize",
})  # fmt: skip
CONTAINER_READERS = frozenset({"items", "keys", "values", "get", "copy"})
KERAS_METHODS = frozenset({
    "__init__", "__call__", "call", "update_state", "result", "reset_state", "reset_states",
    "apply_gradients", "apply", "minimize", "add_loss", "add_metric", "compiled_loss", "loss",
    "compute_loss", "compute_metrics", "get_metrics_result", "train_step", "test_step",
    "predict_step", "scale_loss", "get_scaled_loss", "get_unscaled_gradients", "compute_mask",
})  # fmt: skip
# Only TensorFlow and Keras have methods of these names, so they tell what a receiver is.
TELLING_METHODS = frozenset({
    "update_state", "result", "reset_state", "reset_states", "apply_gradients", "assign",
    "assign_add", "assign_sub", "set_shape", "get_shape", "to_tensor", "row_lengths",
    "with_flat_values", "merge_dims",
})  # fmt: skip
CONTEXTS = (
    "tf.GradientTape",
    "tf.name_scope",
    "tf.device",
    "tf.control_dependencies",
    "tf.init_scope",
)
# Decorators that leave a function's code, and its calls, as they are.
PLAIN_DECORATORS = re.compile(
    r"builtins\.(staticmethod|classmethod|property)$|tf\.(function|custom_gradient|autograph\.)"
    r"|tf\.(py|numpy)_function|functools\.wraps$|gin\.|typing\.|abc\.|.*register_keras_serializable$"
)

# Ops that cannot be built for a tensor of unknown rank, and those that surely can.
NEEDS_RANK = ("tf.image.", "tf.boolean_mask", "tf.unstack", "tf.signal.", "tf.strings.split")
RANKLESS_SHAPE_RULES = frozenset({
    "elementwise", "where", "reduce", "arg_reduce", "given", "scalar", "shape", "first", "expand",
    "squeeze", "stack", "concat", "add_n", "one_hot", "gather", "range", "vector",
})  # fmt: skip
GRAPH_LOOPS = ("map_fn", "vectorized_map", "while_loop", "scan", "foldl", "foldr")

LIBRARY_NAMES = {
    "cv2": "OpenCV", "PIL": "Pillow", "scipy": "SciPy", "sklearn": "scikit-learn", "np": "NumPy",
    "skimage": "scikit-image", "pd": "pandas", "torch": "PyTorch",
}  # fmt: skip
