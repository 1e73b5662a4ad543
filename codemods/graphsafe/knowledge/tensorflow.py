"""The records of TensorFlow's functions.

Parameters have their real names and order. An argument that is not listed, other than `name`, makes
the result unknown. A result dtype is a name, a rule of `dtypes.of_op`, or `parameter:default`.
`weighted` is that of the weights, else `dtype`, and `resampled` is float32 but for nearest neighbours.
An op with no row has the record that observed.py gives it.
"""

from graphsafe.knowledge.records import read

_OPS = """
names | parameters | dtype | shape | traits
abs square | =x | same | elementwise | pure finite_slope
logical_not | =x | same | elementwise | pure
stop_gradient | =input | same | elementwise | pure no_gradient
nn.gelu | =features !approximate | same | elementwise | pure has_options
nn.silu nn.swish | =features =beta | same | elementwise | pure has_options
add subtract multiply pow floordiv floormod mod squared_difference xlogy \
logical_and logical_or logical_xor | =x =y | same | elementwise | pure
atan2 | =y =x | same | elementwise | pure
maximum minimum | =x =y | same | elementwise | pure finite_slope
divide_no_nan | =x =y | floating | elementwise | pure
divide truediv | =x =y | quotient | elementwise | pure
equal not_equal less less_equal greater greater_equal | =x =y | bool | elementwise | pure
clip_by_value | =t =clip_value_min =clip_value_max | same | elementwise | pure
where | condition =x =y | same | where | pure
cast | x !dtype | dtype: | elementwise | pure keeps_span finite_slope casts
saturate_cast | value !dtype | dtype: | elementwise | pure
convert_to_tensor | =value !dtype | dtype:same | first | pure keeps_span
constant | =value !dtype !shape | dtype:same | constant | pure keeps_span no_tensor
zeros_like ones_like | =input !dtype | dtype:same | first | pure keeps_span
reduce_sum reduce_mean | =input_tensor axis !keepdims | same | reduce | pure finite_slope
reduce_max reduce_min reduce_prod reduce_std reduce_variance reduce_logsumexp reduce_any reduce_all | =input_tensor axis !keepdims | same | reduce | pure
norm linalg.norm | =tensor !ord !axis !keepdims | same | reduce | pure
count_nonzero | =input axis !keepdims !dtype | dtype:int64 | reduce | pure indices
argmax argmin | =input axis !output_type | output_type:int64 | arg_reduce | pure indices axis=0
cumsum cumprod | =x axis !exclusive !reverse | same | first | pure axis=0
nn.softmax nn.log_softmax | =logits axis | same | first | pure axis=-1
softmax log_softmax | =logits axis | same | first | pure
l2_normalize nn.l2_normalize linalg.l2_normalize | =x axis epsilon | same | first | pure
sort | =values axis !direction | same | first | pure keeps_span axis=-1
argsort | =values axis !direction !stable | int32 | first | pure indices axis=-1
reverse | =tensor axis | same | first | pure keeps_span
roll | =input shift axis | same | first | pure keeps_span
nn.leaky_relu | =features !alpha | floating | first | pure
nn.dropout | =x =rate noise_shape !seed | same | first | random
clip_by_norm | =t =clip_norm axes | same | first | pure
linalg.band_part | =input num_lower num_upper | same | first | pure keeps_span
random.shuffle | =value !seed | same | first | random keeps_span
tensor_scatter_nd_update tensor_scatter_nd_add tensor_scatter_nd_sub | =tensor indices =updates | same | first | pure
ensure_shape | =x !shape | same | given | pure keeps_span
reshape | =tensor shape | same | given | pure keeps_span
broadcast_to | =input shape | same | given | pure keeps_span
scatter_nd | indices =updates shape | same | given | pure
zeros ones | shape !dtype | dtype:float32 | given | pure
fill | dims =value | same | given | pure keeps_span
eye | num_rows num_columns batch_shape !dtype | dtype:float32 | matrix | pure
random.normal | shape =mean =stddev !dtype !seed | dtype:float32 | given | random sized
random.truncated_normal | shape =mean =stddev !dtype !seed | dtype:float32 | given | random
random.uniform | shape =minval =maxval !dtype !seed | dtype:float32 | given | random sized
random.stateless_normal | shape seed =mean =stddev !dtype | dtype:float32 | given | pure impure_to_fix
random.stateless_uniform | shape seed =minval =maxval !dtype | dtype:float32 | given | pure impure_to_fix
random.categorical | logits num_samples !dtype !seed | dtype:int64 | matrix | random
range | =start =limit =delta !dtype | dtype:same | range | pure sized
linspace | =start =stop num | quotient | vector | pure
shape | input !out_type | out_type:int32 | shape | pure indices
size | input !out_type | out_type:int32 | scalar | pure indices
rank | input | int32 | scalar | pure indices
expand_dims | =input axis | same | expand | pure keeps_span
squeeze | =input !axis | same | squeeze | pure keeps_span
transpose | =a perm | same | transpose | pure keeps_span
stack | =values !axis | same | stack | pure
concat | =values axis | same | concat | pure
add_n | =inputs | same | add_n | pure
tile | =input multiples | same | same_rank | pure
pad | =tensor paddings !mode =constant_values | same | same_rank | pure
slice | =input_ begin size | same | same_rank | pure
repeat | =input repeats !axis | same | repeat | pure
gather | =params indices !validate_indices axis !batch_dims | same | gather | pure keeps_span
gather_nd | =params indices !batch_dims | same | gather_nd | pure
boolean_mask | =tensor mask axis | same | mask | pure keeps_span needs_rank
one_hot | indices depth =on_value =off_value !axis !dtype | dtype:same | one_hot | pure casts
sequence_mask | lengths maxlen !dtype | dtype:bool | unsure | pure
searchsorted | =sorted_sequence =values !side !out_type | out_type:int32 | unknown | pure
bincount | arr =weights minlength maxlength !dtype | weighted | unsure | pure
matmul linalg.matmul | =a =b !transpose_a !transpose_b !adjoint_a !adjoint_b | same | matmul | pure
linalg.matvec | =a =b !transpose_a | same | matvec | pure
tensordot | =a =b !axes | same | unknown | pure
einsum | !equation =a =b =c | same | unknown | pure
linalg.inv linalg.det linalg.diag_part | =input | same | unknown | pure
linalg.trace | =x | same | unknown | pure
linalg.diag | =diagonal | same | unknown | pure
nn.l2_loss | =t | same | unknown | pure
nn.conv1d | =input =filters !stride !padding !data_format !dilations | same | same_rank | pure
nn.conv2d nn.conv3d | =input =filters !strides !padding !data_format !dilations | same | same_rank | pure
nn.max_pool nn.avg_pool nn.max_pool2d nn.avg_pool2d | =input !ksize !strides !padding !data_format | same | same_rank | pure
nn.embedding_lookup | =params ids | same | unknown | pure
nn.softmax_cross_entropy_with_logits | labels =logits | same | unknown | pure
nn.sigmoid_cross_entropy_with_logits | =labels =logits | same | unknown | pure
nn.sparse_softmax_cross_entropy_with_logits | labels =logits | same | unknown | pure casts
signal.frame | =signal frame_length frame_step !pad_end | same | unknown | pure needs_rank
segment_sum segment_mean | =data segment_ids | same | unsure | pure
unsorted_segment_sum | =data segment_ids num_segments | same | unsure | pure
image.resize | images size !method !preserve_aspect_ratio !antialias | resampled | resize | pure needs_rank
image.convert_image_dtype | image !dtype !saturate | dtype: | first | pure needs_rank
image.flip_left_right image.flip_up_down | =image | same | first | pure keeps_span needs_rank
image.random_flip_left_right image.random_flip_up_down | =image !seed | same | first | random keeps_span needs_rank
image.adjust_brightness image.adjust_hue | =image delta | same | first | pure needs_rank
image.adjust_contrast | =images contrast_factor | same | first | pure needs_rank
image.adjust_saturation | =image saturation_factor | same | first | pure needs_rank
image.adjust_gamma | =image gamma gain | same | first | pure needs_rank
image.random_brightness image.random_hue | =image !max_delta !seed | same | first | random needs_rank
image.random_contrast image.random_saturation | =image !lower !upper !seed | same | first | random needs_rank
image.per_image_standardization | image | float32 | first | pure needs_rank
image.rot90 | =image k | same | same_rank | pure needs_rank
image.random_crop | =value size !seed | same | given | random keeps_span needs_rank
image.central_crop | =image central_fraction | same | same_rank | pure needs_rank
image.crop_to_bounding_box image.pad_to_bounding_box | =image offset_height offset_width target_height target_width | same | same_rank | pure needs_rank
image.resize_with_crop_or_pad | =image target_height target_width | same | same_rank | pure needs_rank
image.non_max_suppression | =boxes =scores max_output_size iou_threshold score_threshold | int32 | ragged_vector | pure indices
image.crop_and_resize | image boxes box_indices crop_size !method !extrapolation_value | float32 | crops | pure
image.rgb_to_grayscale image.grayscale_to_rgb | =images | same | same_rank | pure needs_rank
io.decode_png | contents !channels !dtype | dtype:uint8 | image | pure
image.decode_png | contents !channels !dtype | dtype:uint8 | image | pure needs_rank
io.decode_jpeg io.decode_bmp | contents !channels | uint8 | image | pure
image.decode_jpeg | contents !channels | uint8 | image | pure needs_rank
io.decode_image | contents !channels !dtype !name !expand_animations | dtype:uint8 | decoded | pure
image.decode_image | contents !channels !dtype !name !expand_animations | dtype:uint8 | decoded | pure needs_rank
io.decode_raw | input_bytes !out_type | out_type: | raw | pure
io.parse_tensor | serialized !out_type | out_type: | decoded | pure
io.read_file | filename | string | scalar | files
io.serialize_tensor | tensor | string | scalar | pure
io.encode_png | image | string | encoded | pure
io.encode_jpeg | image !format !quality | string | scalar | pure
strings.format | !template inputs | string | scalar | pure
strings.lower strings.upper | input !encoding | string | first | pure per_item
strings.strip | input | string | first | pure per_item
strings.as_string | input !precision !scientific !shortest !width !fill | string | first | pure per_item
as_string | input !precision !scientific !shortest !width !fill | string | first | pure
strings.regex_replace | input pattern rewrite !replace_global | string | first | pure
strings.substr | input pos len !unit | string | first | pure
strings.regex_full_match | input pattern | bool | first | pure
strings.length | input !unit | int32 | first | pure indices per_item
strings.to_number | input !out_type | out_type:float32 | first | pure per_item
strings.to_hash_bucket_fast | input !num_buckets | int64 | first | pure
strings.join | inputs !separator | string | add_n | pure
strings.reduce_join | inputs axis !keepdims !separator | string | reduce | pure
strings.split | input sep !maxsplit | string | split | pure needs_rank
strings.bytes_split | input | string | split | pure
strings.unicode_split | input !input_encoding | string | split | pure
top_k nn.top_k | =input k !sorted | same | several | pure fields=values,indices
timestamp | | float64 | scalar | clock
"""

_WITHOUT_RULES = """
names | traits
* experimental.numpy.* | unknown op
nn.* linalg.* strings.* random.* bitwise.* io.decode* io.parse* | unknown op tensors
image.* signal.* | unknown op tensors needs_rank
nn.sparse_* | unknown op tensors casts
unique | pure op impure_to_fix fields=y,idx
unique_with_counts | pure op impure_to_fix fields=y,idx,count
nn.moments | pure op impure_to_fix fields=mean,variance
split dynamic_partition meshgrid | pure op impure_to_fix pieces
unstack | pure op impure_to_fix pieces needs_rank
ragged.constant TensorShape | pure op impure_to_fix no_tensor
map_fn vectorized_map while_loop scan foldl foldr | unknown op loop
GradientTape* name_scope* device control_dependencies init_scope | unknown op context
print | shows op takes_any
debugging.* | unknown op takes_any
logging.* get_logger* | shows
io.gfile.* gfile.* io.TFRecordWriter* io.tf_record_iterator saved_model.* | files
train.* config.* data.* lite.* profiler.* experimental.* compat.* test.* get_* make_* Variable* \
Session* Graph* executing_eagerly* inside_function set_random_seed | eager
random.set_* random.Generator.from_* | eager tensors
random.Generator.split random.Generator.reset* | eager
summary.* data.Dataset.from_tensor* | eager takes_any
train.BytesList train.Int64List train.FloatList | eager host family=proto
train.BytesList.* train.Int64List.* train.FloatList.* | eager host
"""

RECORDS = read(_OPS, "tf.", "op") + read(_WITHOUT_RULES, "tf.")


_UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
# NumPy has these operators and functions for these dtypes, and TensorFlow has no kernel.
MISSING_KERNELS = {
    "USub": _UNSIGNED,
    "abs": (*_UNSIGNED, "bool"),
    "Pow": _UNSIGNED[1:],
    "MatMult": (*_UNSIGNED, "bool", "int8", "int16"),
    "sum": ("bool",),
    "tile": ("uint16",),
    "repeat": ("uint16",),
}
# The NumPy functions whose ops need no wider dtype for these.
NARROW_KERNELS = {
    "abs": ("int8", "int16"),
    **dict.fromkeys(("max", "min", "argmax", "argmin"), ("int8", "int16", "uint8")),
}
