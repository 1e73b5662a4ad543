"""TensorFlow ops: their parameters, and the dtype and shape of their results.

In a signature, `=x` shares its dtype with the other `=` parameters, and `!x` must be a Python
value. A result dtype is a name, `same` (that of the `=` parameters), or `param:default`.
analysis/shape_rules.py implements the shape rules.
"""

from __future__ import annotations

from typing import NamedTuple


class Op(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    shared: frozenset[str]
    static: frozenset[str]
    dtype: str
    shape: str


_TABLE = """
abs negative sign square sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh \
asinh acosh atanh sigmoid log_sigmoid softplus erf lgamma floor ceil round rint reciprocal \
identity stop_gradient nn.relu nn.relu6 nn.elu nn.selu nn.gelu nn.silu nn.swish nn.tanh \
nn.sigmoid nn.softplus nn.softsign logical_not | =x | same | elementwise
is_nan is_inf is_finite | =x | bool | elementwise
add subtract multiply maximum minimum pow floordiv floormod mod squared_difference atan2 xlogy \
divide_no_nan logical_and logical_or logical_xor | =x =y | same | elementwise
divide truediv | =x =y | quotient | elementwise
equal not_equal less less_equal greater greater_equal | =x =y | bool | elementwise
clip_by_value | =t =clip_value_min =clip_value_max | same | elementwise
where | condition =x =y | same | where
cast saturate_cast | x !dtype | dtype: | elementwise
convert_to_tensor | =value !dtype | dtype:same | first
constant | =value !dtype !shape | dtype:same | constant
zeros_like ones_like | =input !dtype | dtype:same | first
reduce_sum reduce_mean reduce_max reduce_min reduce_prod reduce_std reduce_variance \
reduce_logsumexp reduce_any reduce_all | =input_tensor axis !keepdims | same | reduce
norm linalg.norm | =tensor !ord !axis !keepdims | same | reduce
count_nonzero | =input axis !keepdims !dtype | dtype:int64 | reduce
argmax argmin | =input axis !output_type | output_type:int64 | arg_reduce
cumsum cumprod | =x axis !exclusive !reverse | same | first
nn.softmax nn.log_softmax softmax log_softmax l2_normalize nn.l2_normalize linalg.l2_normalize \
sort | =x axis | same | first
argsort | =values axis | int32 | first
reverse | =tensor axis | same | first
roll | =input shift axis | same | first
nn.leaky_relu | =features !alpha | same | first
nn.dropout | =x =rate noise_shape !seed | same | first
clip_by_norm | =t =clip_norm | same | first
linalg.band_part | =input num_lower num_upper | same | first
random.shuffle | =value !seed | same | first
tensor_scatter_nd_update tensor_scatter_nd_add tensor_scatter_nd_sub | =tensor indices =updates | same | first
ensure_shape | =x !shape | same | given
reshape | =tensor shape | same | given
broadcast_to | =input shape | same | given
scatter_nd | indices =updates shape | same | given
zeros ones | shape !dtype | dtype:float32 | given
fill | shape =value | same | given
eye | num_rows num_columns batch_shape !dtype | dtype:float32 | matrix
random.normal random.truncated_normal | shape =mean =stddev !dtype !seed | dtype:float32 | given
random.uniform | shape =minval =maxval !dtype !seed | dtype:float32 | given
random.stateless_normal | shape seed =mean =stddev !dtype | dtype:float32 | given
random.stateless_uniform | shape seed =minval =maxval !dtype | dtype:float32 | given
random.categorical | logits num_samples !dtype !seed | dtype:int64 | matrix
range | =start =limit =delta !dtype | dtype:same | range
linspace | =start =stop num | same | vector
shape | input !out_type | out_type:int32 | shape
size rank | input !out_type | out_type:int32 | scalar
expand_dims | =input axis | same | expand
squeeze | =input !axis | same | squeeze
transpose | =a perm | same | transpose
stack | =values !axis | same | stack
concat | =values axis | same | concat
add_n | =inputs | same | add_n
tile | =input multiples | same | same_rank
pad | =tensor paddings !mode =constant_values | same | same_rank
slice | =input_ begin size | same | same_rank
repeat | =input repeats !axis | same | repeat
gather | =params indices !validate_indices axis !batch_dims | same | gather
gather_nd | =params indices !batch_dims | same | unknown
boolean_mask | =tensor mask axis | same | mask
one_hot | indices depth =on_value =off_value !axis !dtype | dtype:same | one_hot
sequence_mask | lengths maxlen !dtype | dtype:bool | unsure
searchsorted | =sorted_sequence =values !side !out_type | out_type:int32 | unknown
bincount | arr weights minlength maxlength !dtype | dtype:int32 | unsure
matmul linalg.matmul | =a =b !transpose_a !transpose_b | same | matmul
linalg.matvec | =a =b !transpose_a | same | matvec
tensordot | =a =b !axes | same | unknown
einsum | !equation =a =b =c | same | unknown
linalg.inv linalg.det linalg.trace linalg.diag linalg.diag_part nn.l2_loss | =x | same | unknown
nn.conv1d nn.conv2d nn.conv3d | =input =filters !strides !padding | same | same_rank
nn.max_pool nn.avg_pool nn.max_pool2d nn.avg_pool2d | =input !ksize !strides !padding | same | same_rank
nn.embedding_lookup | =params ids | same | unknown
nn.softmax_cross_entropy_with_logits nn.sigmoid_cross_entropy_with_logits | =labels =logits | same | unknown
nn.sparse_softmax_cross_entropy_with_logits | labels =logits | same | unknown
signal.frame | =signal frame_length frame_step | same | unknown
segment_sum segment_mean unsorted_segment_sum | =data segment_ids num_segments | same | unsure
image.resize | images size !method | float32 | resize
image.convert_image_dtype | image !dtype | dtype: | first
image.flip_left_right image.flip_up_down | =image | same | first
image.random_flip_left_right image.random_flip_up_down | =image !seed | same | first
image.adjust_brightness image.adjust_contrast image.adjust_saturation image.adjust_hue \
image.adjust_gamma | =image amount | same | first
image.random_brightness image.random_hue | =image !max_delta !seed | same | first
image.random_contrast image.random_saturation | =image !lower !upper !seed | same | first
image.per_image_standardization | image | float32 | first
image.rot90 | =image k | same | same_rank
image.random_crop | =value shape !seed | same | given
image.central_crop | =image central_fraction | same | same_rank
image.crop_to_bounding_box image.pad_to_bounding_box | =image offset_height offset_width target_height target_width | same | same_rank
image.resize_with_crop_or_pad | =image target_height target_width | same | same_rank
image.rgb_to_grayscale image.grayscale_to_rgb | =images | same | same_rank
io.decode_png io.decode_jpeg io.decode_bmp image.decode_png image.decode_jpeg | contents !channels | dtype:uint8 | image
io.decode_image image.decode_image | contents !channels !dtype | dtype:uint8 | decoded
io.decode_raw | input_bytes !dtype | dtype: | ragged_vector
io.parse_tensor | serialized !dtype | dtype: | decoded
io.read_file io.serialize_tensor io.encode_png io.encode_jpeg strings.format | input | string | scalar
strings.lower strings.upper strings.strip strings.as_string as_string | input !encoding | string | first
strings.regex_replace | input pattern rewrite | string | first
strings.substr | input pos len | string | first
strings.regex_full_match | input pattern | bool | first
strings.length | input !name !unit | int32 | first
strings.to_number | input !out_type | out_type:float32 | first
strings.to_hash_bucket_fast | input !num_buckets | int64 | first
strings.join | inputs !separator | string | add_n
strings.reduce_join | inputs axis !keepdims !separator | string | reduce
strings.split strings.bytes_split strings.unicode_split | input sep !maxsplit | string | split
top_k nn.top_k | =input k !sorted | same | several
timestamp | | float64 | scalar
"""

# Keras backend functions that differ from the tf op of the same name only in their name.
KERAS_ALIASES = {
    "sum": "reduce_sum", "mean": "reduce_mean", "max": "reduce_max", "min": "reduce_min",
    "prod": "reduce_prod", "std": "reduce_std", "var": "reduce_variance", "any": "reduce_any",
    "all": "reduce_all", "clip": "clip_by_value", "relu": "nn.relu", "power": "pow",
    "concatenate": "concat", "dot": "tensordot",
}  # fmt: skip
KERAS_SAME_NAME = frozenset({
    "abs", "square", "sqrt", "exp", "log", "sin", "cos", "tanh", "sigmoid", "round", "sign",
    "maximum", "minimum", "pow", "equal", "not_equal", "greater", "greater_equal", "less",
    "less_equal", "cast", "reshape", "zeros_like", "ones_like", "stack", "stop_gradient", "where",
    "convert_to_tensor", "softmax", "matmul",
})  # fmt: skip

# Ops that return several tensors: name -> the fields of the result.
SEVERAL_RESULTS = {
    "tf.top_k": ("values", "indices"),
    "tf.nn.top_k": ("values", "indices"),
    "tf.unique": ("y", "idx"),
    "tf.unique_with_counts": ("y", "idx", "count"),
    "tf.nn.moments": ("mean", "variance"),
}
# Ops that return a Python list of pieces of their first argument.
LIST_RESULTS = frozenset({"tf.split", "tf.unstack", "tf.dynamic_partition", "tf.meshgrid"})
# Other lower-case functions of these modules return a tensor, or a structure of tensors.
TENSOR_MODULES = (
    "tf.nn.", "tf.image.", "tf.linalg.", "tf.signal.", "tf.strings.", "tf.random.", "tf.io.decode",
    "tf.io.parse", "tf.bitwise.", "keras.losses.", "keras.metrics.", "keras.activations.",
    "keras.random.", "keras.backend.random_", "keras.backend.flatten", "keras.backend.arg",
)  # fmt: skip
# Keywords that take a Python value in every op that has them.
STATIC_KEYWORDS = frozenset(
    {"seed", "name", "dtype", "num", "ksize", "strides", "training", "keepdims"}
)


def _read_table() -> dict[str, Op]:
    ops = {}
    for row in _TABLE.strip().splitlines():
        names, signature, dtype, shape = (cell.strip() for cell in row.split("|"))
        words = signature.split()
        parameters = tuple(word.lstrip("=!") for word in words)
        shared = frozenset(word[1:] for word in words if word[0] == "=")
        static = frozenset(word[1:] for word in words if word[0] == "!")
        for name in names.split():
            ops["tf." + name] = Op(name, parameters, shared, static, dtype, shape)
    for backend in ("keras.backend.", "keras.ops."):
        for name in (*KERAS_ALIASES, *KERAS_SAME_NAME):
            ops[backend + name] = ops["tf." + KERAS_ALIASES.get(name, name)]
    ops["keras.backend.shape"] = ops["tf.shape"]
    ops["keras.backend.constant"] = ops["tf.constant"]._replace(dtype="dtype:float32")
    return ops


OPS = _read_table()
