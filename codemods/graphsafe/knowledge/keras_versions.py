"""What Keras 3 removed and added, and the calls that it has an equal of."""

from __future__ import annotations

import re
from typing import NamedTuple

from graphsafe.knowledge import registry

# All that `keras.backend` has in Keras 3. `tf.keras.backend` has Keras 2's functions too.
BACKEND_KEPT = frozenset(
    [
        "backend",
        "clear_session",
        "epsilon",
        "floatx",
        "get_uid",
        "image_data_format",
        "is_float_dtype",
        "is_int_dtype",
        "is_keras_tensor",
        "result_type",
        "set_epsilon",
        "set_floatx",
        "set_image_data_format",
        "standardize_dtype",
    ]
)
# Of those, the ones that are no op on their arguments.
BACKEND_READERS = frozenset(
    [
        "batch_get_value",
        "batch_set_value",
        "cast_to_floatx",
        "constant",
        "count_params",
        "dtype",
        "eval",
        "get_value",
        "int_shape",
        "is_sparse",
        "name_scope",
        "ndim",
        "set_value",
        "to_dense",
        "variable",
    ]
)
BACKEND_OPS = frozenset(
    [
        "abs",
        "all",
        "any",
        "arange",
        "argmax",
        "argmin",
        "batch_dot",
        "batch_flatten",
        "batch_normalization",
        "bias_add",
        "binary_crossentropy",
        "binary_focal_crossentropy",
        "cast",
        "categorical_crossentropy",
        "categorical_focal_crossentropy",
        "clip",
        "concatenate",
        "conv1d",
        "conv2d",
        "conv2d_transpose",
        "conv3d",
        "cos",
        "ctc_batch_cost",
        "ctc_decode",
        "ctc_label_dense_to_sparse",
        "cumprod",
        "cumsum",
        "depthwise_conv2d",
        "dot",
        "dropout",
        "elu",
        "equal",
        "exp",
        "expand_dims",
        "eye",
        "flatten",
        "foldl",
        "foldr",
        "gather",
        "gradients",
        "greater",
        "greater_equal",
        "hard_sigmoid",
        "in_top_k",
        "l2_normalize",
        "less",
        "less_equal",
        "log",
        "map_fn",
        "max",
        "maximum",
        "mean",
        "min",
        "minimum",
        "moving_average_update",
        "not_equal",
        "one_hot",
        "ones",
        "ones_like",
        "permute_dimensions",
        "pool2d",
        "pool3d",
        "pow",
        "prod",
        "random_bernoulli",
        "random_normal",
        "random_normal_variable",
        "random_uniform",
        "random_uniform_variable",
        "relu",
        "repeat",
        "repeat_elements",
        "reshape",
        "resize_images",
        "resize_volumes",
        "reverse",
        "rnn",
        "round",
        "separable_conv2d",
        "shape",
        "sigmoid",
        "sign",
        "sin",
        "softmax",
        "softplus",
        "softsign",
        "sparse_categorical_crossentropy",
        "spatial_2d_padding",
        "spatial_3d_padding",
        "sqrt",
        "square",
        "squeeze",
        "stack",
        "std",
        "stop_gradient",
        "sum",
        "switch",
        "tanh",
        "temporal_padding",
        "tile",
        "transpose",
        "truncated_normal",
        "update",
        "update_add",
        "update_sub",
        "var",
        "zeros",
        "zeros_like",
    ]
)

REMOVED_MODULES = (
    "keras.engine", "keras.layers.advanced_activations", "keras.layers.convolutional",
    "keras.layers.core", "keras.layers.embeddings", "keras.layers.experimental",
    "keras.layers.merge", "keras.layers.normalization", "keras.layers.pooling",
    "keras.layers.recurrent", "keras.mixed_precision.experimental", "keras.experimental",
    "keras.utils.np_utils", "keras.utils.vis_utils", "keras.utils.data_utils",
    "keras.utils.generic_utils", "keras.utils.layer_utils", "keras.wrappers.scikit_learn",
    "keras.backend.tensorflow_backend", "tensorflow.contrib",
)  # fmt: skip
# A line that cannot run on Keras 3. An indented import may be one of two alternatives.
NEEDS_KERAS_2 = re.compile(
    rf"^(?:from|import) +(?:tensorflow\.)?(?:{'|'.join(map(re.escape, REMOVED_MODULES))})\b"
    r"|^from +(?:tensorflow\.)?keras\.utils +import .*\b(?:np_utils|multi_gpu_model)\b"
    r"|^from +keras\.preprocessing\.(?:image|text) +import .*\b(?:ImageDataGenerator|Tokenizer)\b"
    r"|^[^#\n]*?(?:\.(?:fit|predict|evaluate)_generator\(|\bdisable_(?:eager_execution|v2_behavior)\(\)"
    r"|\b(?:layers|mixed_precision|keras)\.experimental\.\w|\btf\.(?:contrib|estimator)\.\w"
    r"|\b(?:Adam|SGD|RMSprop|Adadelta|Adagrad|Nadam|Adamax)\( *lr *=|\.[gs]et_session\()",
    re.M,
)
NEEDS_KERAS_3 = re.compile(
    r"^from +(?:tensorflow\.)?keras +import .*\bops\b|^(?:from|import) +keras\.ops\b"
    r"|^[^#\n]*?\bkeras\.(?:ops|random)\.\w+\(",
    re.M,
)

# These look at a KerasTensor, or pass it on, without converting it.
_TAKES_ANY_OBJECT = re.compile(
    r"tf\.(is_|nest\.|print$|function$|type_spec|dimension_|compat\.|debugging\.|keras|as_dtype"
    r"|name_scope|device|control_dependencies|identity_n$|add_to_collection|no_op|group|tuple)"
)


def rejects_keras_tensors(name: str) -> bool:
    """Does Keras 3 raise where this function gets a KerasTensor?"""
    last = name.rpartition(".")[2]
    if name.startswith("keras.backend."):
        return last in BACKEND_OPS
    is_function = name.startswith("tf.") and last[:1].islower()
    is_test = name in ("tf.is_nan", "tf.is_inf", "tf.is_finite")
    return (
        is_function
        and registry.find(name).has("op")
        and (is_test or not _TAKES_ANY_OBJECT.match(name))
    )


class Equal(NamedTuple):
    """A function of keras.ops with the values and the dtype of a TensorFlow call."""

    name: str
    parameters: tuple[str, ...]  # as TensorFlow calls them, in the order of both
    keywords: tuple[str, ...] = ()  # those that keras.ops calls the same
    needs_floats: bool = False
    axis: str = ""  # to pass where the call gives none


def _equals(names: str, parameters: str, **options: bool | str) -> dict[str, Equal]:
    """`tf.a:b` is keras.ops.b, and a parameter with `=` may be a keyword."""
    words = parameters.split()
    signature = tuple(w.rstrip("=") for w in words), tuple(w[:-1] for w in words if "=" in w)
    floats, axis = bool(options.get("floats")), str(options.get("axis", ""))
    return {
        spelt.partition(":")[0].replace("K.", "keras.backend."): Equal(
            re.split("[.:]", spelt)[-1], *signature, floats, axis
        )
        for spelt in names.split()
    }


KERAS_OPS = {
    **_equals(
        "tf.exp tf.log tf.log1p tf.sqrt tf.rsqrt tf.sin tf.cos tf.tanh tf.sigmoid tf.softplus tf.abs "
        "tf.square tf.stop_gradient tf.logical_not tf.zeros_like tf.ones_like tf.nn.tanh "
        "tf.nn.sigmoid tf.nn.softplus tf.nn.elu tf.nn.selu tf.nn.silu tf.nn.swish:silu "
        "K.exp K.log K.tanh K.sigmoid K.abs K.square K.stop_gradient",
        "x",
    ),
    **_equals("tf.nn.relu", "x", floats=True),
    **_equals(
        "tf.maximum tf.minimum tf.equal tf.not_equal tf.less tf.less_equal tf.greater "
        "tf.greater_equal tf.logical_and tf.logical_or K.maximum K.minimum K.equal K.not_equal",
        "x y",
    ),
    **_equals("tf.matmul tf.linalg.matmul", "a b", floats=True),
    **_equals("tf.where", "condition x y", floats=True),
    **_equals("tf.clip_by_value:clip K.clip", "x low high", floats=True),
    **_equals("tf.cast K.cast", "x dtype="),
    **_equals("tf.reshape K.reshape", "x shape"),
    **_equals("tf.transpose K.permute_dimensions:transpose", "x perm"),
    **_equals("tf.expand_dims tf.squeeze K.squeeze tf.concat:concatenate", "x axis="),
    **_equals("K.expand_dims K.concatenate tf.nn.softmax tf.nn.log_softmax", "x axis=", axis="-1"),
    **_equals("tf.stack K.stack", "x axis=", axis="0"),
    **_equals("tf.reduce_max:max tf.reduce_min:min K.max K.min", "x axis= keepdims=", axis="None"),
    **_equals(
        "tf.reduce_sum:sum tf.reduce_mean:mean K.sum K.mean",
        "x axis= keepdims=",
        floats=True,
        axis="None",
    ),
}
# What an Activation layer calls these, on both versions.
ACTIVATIONS = {
    f"{prefix}.{name}": {"exp": "exponential", "silu": "swish"}.get(name, name)
    for prefix, names in {
        "tf": "exp sigmoid softplus tanh",
        "tf.nn": "elu relu selu sigmoid silu softplus softsign swish tanh",
        "keras.backend": "exp relu sigmoid softplus softsign tanh",
    }.items()
    for name in names.split()
}
OPERATORS = {"tf.add": "+", "tf.subtract": "-", "tf.multiply": "*"}
# The parameters of ops that have no record of their own.
PARAMETERS = {
    "tf.split": ("value", "num_or_size_splits", "axis"),
    "tf.unstack": ("value", "num", "axis"),
    "tf.map_fn": ("fn", "elems"),
    "tf.nn.moments": ("x", "axes"),
    "tf.nn.depth_to_space": ("input", "block_size"),
    "tf.nn.space_to_depth": ("input", "block_size"),
    "keras.backend.expand_dims": ("x", "axis"),
    "keras.backend.squeeze": ("x", "axis"),
    "keras.backend.argmax": ("x", "axis"),
    "keras.backend.l2_normalize": ("x", "axis"),
    "keras.backend.permute_dimensions": ("x", "pattern"),
    "keras.backend.batch_dot": ("x", "y", "axes"),
    "keras.backend.tile": ("x", "n"),
}
