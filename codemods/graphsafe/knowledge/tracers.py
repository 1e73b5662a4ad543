"""What traces a callable, what lets one escape to eager execution, and where graphs end up."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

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
NOT_IN_TFLITE = frozenset(
    {"tf.print", "tf.timestamp", "tf.random.gamma", "tf.random.poisson", "tf.random.shuffle"}
)


class Tracer(NamedTuple):
    """A library function that calls the callables that it is given."""

    parameters: tuple[str, ...]
    calls: dict[str, list[str]]  # the parameter that holds callables -> their arguments
    result: str
    traits: frozenset[str]


def _tracers(table: str) -> dict[str, Tracer]:
    found: dict[str, Tracer] = {}
    for row in table.strip().splitlines():
        names, parameters, calls, result, traits = (cell.strip() for cell in row.split("|"))
        called = {name: given.split() for name, given in re.findall(r"(\w+)\((.*?)\)", calls)}
        tracer = Tracer(tuple(parameters.split()), called, result, frozenset(traits.split()))
        found |= dict.fromkeys(names.split(), tracer)
    return found


# Columns: names | parameters | calls | result | traits. `NAME()` is what the call of NAME returns.
# An argument is a parameter, `*name` its items, `name[]` a row of it, `a/b` the first that is
# given, `...` the further arguments, or one of `index`, `tensors` and `unknown`.
# AutoGraph converts a callable only if converted code defines it, or with the trait `converts`.
# Called eagerly, `graph` traces it if the caller is library code, and `always` in any case.
TRACERS = _tracers("""
tf.cond keras.ops.cond | pred true_fn false_fn | true_fn() false_fn() | joined | graph
tf.case | pred_fn_pairs default | pred_fn_pairs() default() | joined | graph
tf.switch_case | branch_index branch_fns default | branch_fns() default() | joined | graph
keras.ops.switch | index branches | branches(...) | joined | graph
keras.backend.switch | condition then_expression else_expression \
| then_expression() else_expression() | joined | graph values
keras.backend.in_train_phase keras.backend.in_test_phase | x alt | x() alt() | joined | values
tf.while_loop keras.ops.while_loop | cond body loop_vars | cond(*loop_vars) body(*loop_vars) \
| loop_vars | graph
keras.ops.fori_loop | lower upper body_fun init_val | body_fun(index init_val) | joined | graph
tf.map_fn keras.backend.map_fn | fn elems | fn(elems[]) | stacked | graph converts
tf.vectorized_map | fn elems | fn(elems[]) | stacked | always
keras.ops.vectorized_map | function elements | function(elements[]) | stacked | always
keras.ops.map | f xs | f(xs[]) | stacked | graph
tf.scan | fn elems initializer | fn(initializer/elems[] elems[]) | stacked | graph
tf.foldl tf.foldr keras.backend.foldl keras.backend.foldr | fn elems initializer \
| fn(initializer/elems[] elems[]) | joined | graph
keras.ops.scan | f init xs | f(init xs[]) | tensors | graph
keras.ops.associative_scan | f elems | f(tensors tensors) | tensors | graph
keras.backend.rnn | step_function | step_function(tensors tensors) | tensors | graph
tf.ragged.map_flat_values tf.sparse.map_values | op | op(tensors) | tensors | opaque
tf.nest.map_structure keras.tree.map_structure | func | func(...) | leaves |
tf.signal.stft | signals frame_length frame_step fft_length window_fn | window_fn(unknown) \
| tensors | opaque
tf.signal.inverse_stft | stfts frame_length frame_step fft_length window_fn | window_fn(unknown) \
| tensors | opaque
tf.signal.mdct | signals frame_length window_fn | window_fn(unknown) | tensors | opaque
tf.signal.inverse_mdct | mdcts window_fn | window_fn(unknown) | tensors | opaque
keras.ops.jvp | fun primals | fun(*primals) | tensors |
tf.CriticalSection.execute | fn | fn() | joined |
tf.distribute.ReplicaContext.merge_call | merge_fn args | merge_fn(unknown *args) | joined | converts
keras.export.ExportArchive.add_endpoint | name fn | fn(tensors) | tensors | always opaque
tf.custom_gradient() keras.ops.custom_gradient() | f | f(...) | forward |
tf.recompute_grad() tf.grad_pass_through() keras.remat() | f | f(...) | joined |
keras.ops.grad() | f | f(...) | tensors |
""")
GRADIENT_REGISTRARS = ("tf.RegisterGradient", "tf.python.framework.ops.RegisterGradient")

# The same for the methods of a dataset, which trace at once and convert all but
# the callables that the last column names.
# `*element` spreads a tuple over the parameters, and a `window` is a dataset of elements.
DATASET_METHODS = _tracers("""
map | map_func | map_func(*element) | mapped |
flat_map interleave | map_func | map_func(*element) | flattened |
filter take_while | predicate | predicate(*element) | kept |
reduce | initial_state reduce_func | reduce_func(initial_state element) | state |
scan | initial_state scan_func | scan_func(initial_state element) | scanned |
bucket_by_sequence_length | element_length_func | element_length_func(*element) \
| tensors | element_length_func
group_by_window | key_func reduce_func window_size window_size_func \
| key_func(*element) window_size_func(key) reduce_func(key window) \
| flattened | key_func window_size_func
rejection_resample | class_func | class_func(*element) | tensors | class_func
snapshot | path compression reader_func shard_func | shard_func(*element) reader_func(shards) | kept |
save | path compression shard_func | shard_func(*element) | nothing |
load | path element_spec compression reader_func | reader_func(shards) | tensors |
group_by_reducer | key_func init_func reduce_func finalize_func \
| key_func(*element) init_func(key) reduce_func(tensors element) finalize_func(*tensors) | tensors |
""")
# The methods whose first callable gets the elements -> the name of that parameter.
DATASET_TRACERS = {
    name: next(iter(tracer.calls))
    for name, tracer in DATASET_METHODS.items()
    if name not in ("snapshot", "save", "load", "group_by_reducer")
}
# What tf.data.experimental has for `Dataset.apply` -> the method that it stands for.
DATASET_TRANSFORMATIONS = {
    "map_and_batch": "map", "parallel_interleave": "interleave", "scan": "scan",
    "take_while": "take_while", "group_by_window": "group_by_window", "snapshot": "snapshot",
    "bucket_by_sequence_length": "bucket_by_sequence_length", "unbatch": "unbatch",
    "rejection_resample": "rejection_resample", "group_by_reducer": "group_by_reducer",
    "ignore_errors": "ignore_errors", "unique": "unique", "assert_cardinality": "cache",
    "prefetch_to_device": "prefetch", "copy_to_device": "prefetch",
}  # fmt: skip
DATASET_KEEPS_ELEMENT = frozenset({
    "shuffle", "prefetch", "cache", "take", "skip", "repeat", "shard", "with_options",
    "ignore_errors", "unique", "concatenate",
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
    "tf.data.experimental.sample_from_datasets", "tf.data.experimental.choose_from_datasets",
    "tf.data.experimental.from_list", "tf.data.experimental.SqlDataset",
    "tf.data.experimental.make_batched_features_dataset", "tf.data.experimental.RandomDataset",
    "tf.data.experimental.from_variant",
})  # fmt: skip
STRING_DATASETS = frozenset({
    "tf.data.TFRecordDataset", "tf.data.TextLineDataset", "tf.data.Dataset.list_files",
    "tf.data.FixedLengthRecordDataset",
})  # fmt: skip

# The start of a Keras class's name -> its kind. The first that fits decides.
KERAS_KINDS = {
    "keras.Model": "model", "keras.Sequential": "model", "keras.layers.": "layer",
    "keras.applications.": "model", "keras.Operation": "layer", "keras.losses.": "loss", "keras.metrics.": "metric",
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
        "_resource_apply_sparse_duplicate_indices": "gradient weight indices",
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
