"""The records of Keras's functions, in the notation of knowledge/tensorflow.py."""

from graphsafe.knowledge.records import read

# Both keras.backend and keras.ops have these. Parameters go by their names in TensorFlow.
_OPS = """
names | parameters | dtype | shape | traits
concatenate | =values axis | same | concat | pure
clip | =t =clip_value_min =clip_value_max | same | elementwise | pure
equal greater greater_equal less less_equal not_equal | =x =y | bool | elementwise | pure
pow power | =x =y | same | elementwise | pure
maximum minimum | =x =y | same | elementwise | pure finite_slope
cos exp log round sigmoid sign sin sqrt stop_gradient tanh | =x | same | elementwise | pure
abs square | =x | same | elementwise | pure finite_slope
relu | =x | same | elementwise | pure has_options
cast | x !dtype | dtype: | elementwise | pure keeps_span finite_slope
ones_like zeros_like | =input !dtype | dtype:same | first | pure keeps_span
convert_to_tensor | =value !dtype | dtype:same | first | pure keeps_span
softmax | =x axis | same | first | pure keeps_span
reshape | =tensor shape | same | given | pure keeps_span
matmul | =a =b !transpose_a !transpose_b | same | matmul | pure
all any mean min prod std sum var | =input_tensor axis !keepdims | same | reduce | pure
max | =input_tensor axis !keepdims | same | reduce | pure keeps_span
stack | =values !axis | same | stack | pure
dot | =a =b !axes | same | unknown | pure
where | condition =x =y | same | where | pure
"""

_BACKEND_OPS = """
names | parameters | dtype | shape | traits
shape | input !out_type | out_type:int32 | shape | pure indices
constant | =value !dtype !shape | dtype:float32 | constant | pure no_tensor
"""

_WITHOUT_RULES = """
names | traits
* | unknown
ops.* backend.* regularizers.* utils.pack_x_y* utils.unpack_x_y* applications.*.preprocess_input* \
config.backend config.epsilon config.floatx | unknown op
activations.* random.* backend.random_* backend.flatten backend.arg* | unknown op tensors
losses.* metrics.[a-z]* | unknown op tensors casts
metrics.* | unknown tensors casts
layers.Flatten layers.Reshape layers.Permute layers.Activation layers.ReLU layers.LeakyReLU \
layers.ELU layers.Softmax layers.Concatenate layers.Add layers.Multiply layers.Rescaling \
layers.Resizing layers.[A-Z]*Pool*D layers.UpSampling*D layers.ZeroPadding*D layers.concatenate \
layers.add | unknown op
backend.eval backend.get_* backend.set_* backend.batch_get* backend.batch_set* backend.variable \
backend.clear_session backend.function backend.zeros backend.ones backend.eye \
ops.convert_to_numpy | eager
random.SeedGenerator* | eager tensors
preprocessing.sequence.pad_sequences preprocessing.image.load_img preprocessing.image.img_to_array \
utils.pad_sequences utils.load_img utils.img_to_array | unknown host
"""

RECORDS = read(_OPS, "keras.ops.", "op") + read(_OPS, "keras.backend.", "op")
RECORDS += read(_BACKEND_OPS, "keras.backend.", "op") + read(_WITHOUT_RULES, "keras.")
