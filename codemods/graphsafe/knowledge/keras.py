"""The records of Keras's functions, in the notation of knowledge/tensorflow.py."""

from graphsafe.knowledge.records import read

# Keras 3 only. These convert and promote as NumPy does, but to Keras's own widths.
_OPS = """
names | parameters | dtype | shape | traits
concatenate | =xs axis | same | concat | pure promotes
stack | =x !axis | same | stack | pure promotes
clip | =x =x_min =x_max | same | elementwise | pure promotes
equal greater greater_equal less less_equal not_equal | =x1 =x2 | bool | elementwise | pure promotes
power | =x1 =x2 | same | elementwise | pure promotes
maximum minimum | =x1 =x2 | same | elementwise | pure promotes finite_slope
where | condition =x1 =x2 | same | where | pure promotes
matmul | =x1 =x2 | widened | dot | pure promotes
dot | =x1 =x2 | same | unknown | pure promotes
cos exp log sigmoid sin sqrt tanh | =x | floating | elementwise | pure
round | =x !decimals | same | elementwise | pure
abs | =x | same | elementwise | pure finite_slope
square | =x | numeric | elementwise | pure finite_slope
cast | x !dtype | dtype: | elementwise | pure keeps_span finite_slope
ones_like zeros_like convert_to_tensor | =x !dtype | dtype:same | first | pure keeps_span
softmax | =x axis | floating | first | pure
reshape | =x newshape | same | given | pure keeps_span
all any | =x axis !keepdims | bool | reduce | pure
max min | =x axis !keepdims | same | reduce | pure
mean std var | =x axis !keepdims | floating | reduce | pure
prod sum | =x axis !keepdims | widened | reduce | pure
"""

# Those of Keras 2, which tf.keras.backend keeps in Keras 3.
_BACKEND_OPS = """
names | parameters | dtype | shape | traits
concatenate | =tensors axis | same | concat | pure last_axis
stack | =x !axis | same | stack | pure
clip | =x =min_value =max_value | same | elementwise | pure
equal greater greater_equal less less_equal not_equal | =x =y | bool | elementwise | pure
pow | =x =a | same | elementwise | pure
maximum minimum | =x =y | same | elementwise | pure finite_slope
dot | =x =y | same | unknown | pure
sqrt | =x | same | elementwise | pure
stop_gradient | =variables | same | elementwise | pure
abs square | =x | same | elementwise | pure finite_slope
relu | =x !alpha !max_value !threshold | fractional | elementwise | pure has_options
cast | x !dtype | dtype: | elementwise | pure keeps_span finite_slope
ones_like zeros_like | =x !dtype | dtype:same | first | pure keeps_span
constant | =value !dtype !shape | dtype:float32 | constant | pure no_tensor
softmax | =x axis | same | first | pure
reshape | =x shape | same | given | pure keeps_span
shape | x | int32 | shape | pure indices
all any | =x axis !keepdims | bool | reduce | pure
max min prod sum | =x axis !keepdims | same | reduce | pure
mean std var | =x axis !keepdims | numeric | reduce | pure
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

RECORDS = read(_OPS, "keras.ops.", "op") + read(_BACKEND_OPS, "keras.backend.", "op")
RECORDS += read(_WITHOUT_RULES, "keras.")
CAPITAL_FUNCTIONS = frozenset({"KLD", "MAE", "MAPE", "MSE", "MSLE"})
