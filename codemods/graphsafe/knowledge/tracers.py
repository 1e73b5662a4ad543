"""What traces a callable, what lets one escape to eager execution, and where graphs end up."""

from __future__ import annotations

import re
from functools import cache

# A file without any of these cannot start a trace. It is still read when an import reaches it.
FRAMEWORK_WORDS = (
    "tensorflow", "keras", "tf.", "graphsafe: traced", "set_format", "with_format",
    "def call(", "def train_step(", ".prefetch(", ".batch(",
)  # fmt: skip
# PyTorch code often mentions TensorFlow only to load its weights.
TRACING_WORDS = ("tf.function", "tf.data", "keras.", "tf.train.Example", "_format(", "graphsafe:")

PY_FUNCTION_WORDS = ("py_function", "numpy_function", "py_func")
EAGER_SWITCHES = frozenset({
    "tf.config.run_functions_eagerly", "tf.config.experimental_run_functions_eagerly",
})  # fmt: skip

# The start of a function's name, or a method -> the flags of `Targets` that a call of it sets.
_FUNCTION_TARGETS = {
    "tf.saved_model.": "exported", "keras.models.save_model": "exported",
    "keras.saving.save_model": "exported", "keras.export.": "exported", "tf2onnx.": "exported",
    "keras.callbacks.ModelCheckpoint": "exported", "tensorflowjs.": "exported",
    "coremltools.": "exported", "tf.lite.TFLiteConverter": "exported tflite",
    "tf.data.experimental.service.": "serialized", "tf.data.experimental.snapshot": "serialized",
    "tf.data.experimental.save": "serialized", "tf.data.Dataset.save": "serialized",
    "tf.data.experimental.distributed_save": "serialized", "tf.data.Dataset.snapshot": "serialized",
    "tf.distribute.TPUStrategy": "serialized", "tf.distribute.experimental.": "serialized",
    "tf.distribute.MultiWorkerMirroredStrategy": "serialized",
    "tf.data.experimental.make_saveable_from_iterator": "saves_iterators",
    "tf.data.experimental.ignore_errors": "ignores_errors",
    "tf.data.Dataset.ignore_errors": "ignores_errors",
    "tf.config.experimental.enable_op_determinism": "deterministic",
    "tf.random.set_seed": "seeded", "tf.set_random_seed": "seeded",
    "tf.random.set_random_seed": "seeded", "keras.utils.set_random_seed": "seeded",
    "tf.GradientTape": "takes_gradients", "tf.autodiff.": "takes_gradients",
    "tf.gradients": "takes_gradients", "tf.saved_model.load": "",
}  # fmt: skip
MODEL_TARGETS = {"export": "exported", "save": "exported"}
DATASET_TARGETS = {
    "snapshot": "serialized", "save": "serialized", "ignore_errors": "ignores_errors",
}  # fmt: skip
# A file that names no framework is still read for these, if it may import code that is at stake.
TARGET_WORDS = (
    ".export(", ".save(", ".snapshot(", ".ignore_errors(", "jit_compile", "TFLiteConverter",
)  # fmt: skip
POLICY_SETTERS = frozenset({
    "keras.mixed_precision.set_global_policy", "keras.mixed_precision.set_dtype_policy",
    "keras.mixed_precision.experimental.set_policy", "keras.config.set_dtype_policy",
    "keras.backend.set_floatx", "keras.config.set_floatx",
})  # fmt: skip
NOT_IN_XLA = frozenset({"tf.print", "tf.timestamp", "tf.random.gamma", "tf.random.poisson"})
NOT_IN_TFLITE = NOT_IN_XLA | {"tf.random.shuffle"}

# Dataset method -> the name of its function parameter.
DATASET_TRACERS = {
    "map": "map_func", "filter": "predicate", "flat_map": "map_func", "interleave": "map_func",
    "take_while": "predicate", "reduce": "reduce_func", "scan": "scan_func",
    "bucket_by_sequence_length": "element_length_func", "group_by_window": "key_func",
    "rejection_resample": "class_func",
}  # fmt: skip
DATASET_KEEPS_ELEMENT = frozenset({
    "shuffle", "prefetch", "cache", "take", "skip", "repeat", "shard", "with_options",
    "ignore_errors", "unique", "snapshot", "filter", "take_while", "concatenate",
})  # fmt: skip
# Only tf.data has these, so they identify a dataset whose source is out of sight.
DATASET_ONLY_METHODS = frozenset(
    {"prefetch", "padded_batch", "unbatch", "interleave", "with_options"}
)
DATASET_ONLY_KEYWORDS = frozenset(
    {"num_parallel_calls", "map_func", "drop_remainder", "reshuffle_each_iteration"}
)
DATASET_LOADERS = frozenset({
    "tensorflow_datasets.load", "tf.data.Dataset.load", "tf.data.experimental.load",
    "tf.data.experimental.CsvDataset", "tf.data.experimental.make_csv_dataset",
    "tf.data.Dataset.sample_from_datasets", "tf.data.Dataset.choose_from_datasets",
})  # fmt: skip
STRING_DATASETS = frozenset({
    "tf.data.TFRecordDataset", "tf.data.TextLineDataset", "tf.data.Dataset.list_files",
    "tf.data.FixedLengthRecordDataset",
})  # fmt: skip

# The start of a Keras class's name -> its kind. The first that fits decides.
KERAS_KINDS = {
    "keras.Model": "model", "keras.Sequential": "model", "keras.layers.": "layer",
    "keras.Operation": "layer", "keras.losses.": "loss", "keras.metrics.": "metric",
    "keras.optimizers.schedules.": "schedule", "keras.optimizers.": "optimizer",
    "keras.regularizers.": "regularizer", "keras.constraints.": "constraint",
}  # fmt: skip
# Kind -> the methods of a subclass that Keras traces -> what it passes first.
KERAS_METHODS = {
    "layer": {"call": "inputs", "compute_mask": "inputs", "get_initial_state": ""},
    "model": {
        "call": "inputs", "compute_mask": "inputs", "train_step": "inputs", "test_step": "inputs",
        "predict_step": "inputs", "compute_loss": "inputs inputs inputs",
        "compute_metrics": "inputs inputs inputs", "get_metrics_result": "",
    },
    "loss": {"call": "labels outputs"},
    "metric": {"update_state": "inputs inputs", "result": ""},
    "schedule": {"__call__": "step"},
    "regularizer": {"__call__": "weight"},
    "constraint": {"__call__": "weight"},
    "optimizer": {
        "apply_gradients": "", "apply": "", "minimize": "", "_prepare_local": "",
        "update_step": "gradient weight rate", "_resource_apply_dense": "gradient weight",
        "_resource_apply_sparse": "gradient weight indices",
    },
}  # fmt: skip
# AutoGraph is on in these under Keras 2. It is never on in the others.
KERAS_2_CONVERTS = frozenset({"call", "update_state", "result"})
# An optimizer's methods that start an update. They call the others.
OPTIMIZER_ENTRIES = ("apply_gradients", "apply", "minimize")
# Only Keras asks for these, so they identify a class whose base is out of sight.
# Kind -> a method that it must have, and others of which it must have or call one.
KERAS_PROTOCOLS = {
    "model": ("train_step", "compiled_loss compiled_metrics compute_loss compute_metrics"),
    "layer": ("call", "build add_weight get_config compute_output_shape compute_mask"),
    "metric": ("update_state", "add_weight add_variable get_config"),
    "optimizer": ("_resource_apply_dense", "_create_slots _resource_apply_sparse get_config"),
}
KERAS_BASES = {
    "model": "keras.Model", "layer": "keras.layers.Layer", "metric": "keras.metrics.Metric",
    "optimizer": "keras.optimizers.Optimizer",
}  # fmt: skip
# Keras 2.9 and KerasCV have a class of this name. Its `call` runs these on each image.
AUGMENTER = "BaseImageAugmentationLayer"
AUGMENTER_HOOKS = (
    "augment_image", "augment_label", "augment_target", "augment_bounding_box",
    "augment_bounding_boxes", "augment_keypoints", "augment_segmentation_mask",
)  # fmt: skip

# The options of built-in layers that hold what their `call` runs: a function of a tensor, or a layer.
LAYER_FUNCTIONS = ("activation", "recurrent_activation", "activity_regularizer")
TEXT_FUNCTIONS = ("standardize", "split")
# The end of a layer's name -> the positions of those options.
LAYER_POSITIONS = {
    r"\.(Ternary)?Dense|\.(GRU|LSTM|SimpleRNN)(Cell)?": {"activation": 1},
    r"\.(GRU|LSTM)(Cell)?": {"recurrent_activation": 2},
    r"\.EinsumDense": {"activation": 2},
    r"\.(Separable)?Conv\dD(Transpose)?": {"activation": 7},
    r"\.(DepthwiseConv|ConvLSTM)\dD": {"activation": 6},
    r"\.Activation": {"activation": 0},
    r"\.TextVectorization": {"standardize": 1, "split": 2},
    r"\.(TimeDistributed|Bidirectional|SpectralNormalization)": {"layer": 0},
    r"\.(RNN|StackedRNNCells)": {"cell": 0},
}
# The attributes that hold a variable, in a built-in layer or metric.
WEIGHT_NAMES = frozenset({
    "kernel", "bias", "embeddings", "gamma", "beta", "moving_mean", "moving_variance",
    "depthwise_kernel", "pointwise_kernel", "recurrent_kernel", "total", "count",
})  # fmt: skip
WEIGHT_LISTS = frozenset({
    "trainable_variables", "trainable_weights", "weights", "variables", "non_trainable_variables",
    "non_trainable_weights",
})  # fmt: skip

# Built-in layers that create weights.
WEIGHTED_LAYERS = re.compile(
    r"keras\.layers\.(Dense|EinsumDense|\w*Conv\w*|Embedding|(Batch|Layer|Group)Normalization"
    r"|LSTM|GRU|SimpleRNN|MultiHeadAttention|PReLU)$"
)
SHAPE_KEEPING_LAYERS = re.compile(
    r"keras\.layers\.(\w*Normalization|\w*Dropout\w*|Activation|\w*ReLU|ELU|Softmax|Rescaling"
    r"|Gaussian\w+|Identity)$"
)
SINGLE_OUTPUT_LAYERS = re.compile(
    r"keras\.layers\.(\w*Conv[123]D\w*|\w*Pool\w*|Flatten|Reshape|Embedding|Concatenate|Add"
    r"|UpSampling\w+|ZeroPadding\w+|Permute|Multiply|Resizing|EinsumDense)$"
)


@cache
def targets_of(function: str) -> str:
    """The longest start that fits decides."""
    fits = [start for start in _FUNCTION_TARGETS if function.startswith(start)]
    return _FUNCTION_TARGETS[max(fits, key=len)] if fits else ""
