"""The records of NumPy's functions, with their TensorFlow forms. A row's names are synonyms.

The operands are converted to the operand dtype before they fill the template:

    same     NumPy's promotion of the operands
    float    that, as the float that NumPy would compute in
    mean     that, with integers and booleans as float64
    sum      that, with integers and booleans as 64-bit integers
    wide     that, promoted with int64
    number   that, with booleans and unsigned bytes as int32, for want of kernels
    bool     truth values

A result dtype is a name, `operand`, or `same`. `$rest` stands for `axis` and `keepdims` as they
were given. A template of `*` is written by lowering/values/numpy_special.py.
"""

from graphsafe.knowledge.records import read

_FLOAT_FUNCTIONS = {
    "sqrt": "tf.sqrt($x)", "exp": "tf.exp($x)", "expm1": "tf.math.expm1($x)",
    "log": "tf.math.log($x)", "log1p": "tf.math.log1p($x)",
    "log2": "tf.math.log($x) / $math.log(2)", "log10": "tf.math.log($x) / $math.log(10)",
    "exp2": "2.0**$x", "sin": "tf.sin($x)", "cos": "tf.cos($x)", "tan": "tf.tan($x)",
    "arcsin asin": "tf.asin($x)", "arccos acos": "tf.acos($x)", "arctan atan": "tf.atan($x)",
    "sinh": "tf.sinh($x)", "cosh": "tf.cosh($x)", "tanh": "tf.tanh($x)",
    "arcsinh asinh": "tf.asinh($x)", "arccosh acosh": "tf.acosh($x)",
    "arctanh atanh": "tf.atanh($x)", "fabs": "tf.abs($x)", "rint": "tf.round($x)",
    "deg2rad radians": "$x * ($math.pi / 180)", "rad2deg degrees": "$x * (180 / $math.pi)",
    "erf": "tf.math.erf($x)", "lgamma": "tf.math.lgamma($x)",
}  # fmt: skip

_OPS = """
names | parameters | operand_dtype | dtype | shape | template | traits
abs absolute | =x | number | same | elementwise | tf.abs($x) | pure finite_slope
negative | =x | number | same | elementwise | -$x | pure no_booleans
sign | =x | number | same | elementwise | tf.sign($x) | pure no_booleans
square | =x | number | same | elementwise | tf.square($x) | pure no_booleans finite_slope
floor | =x | same | same | elementwise | * | pure
ceil | =x | same | same | elementwise | * | pure
trunc | =x | same | same | elementwise | * | pure
round around | =x decimals | same | same | elementwise | * | pure no_booleans
isnan | =x | mean | bool | elementwise | tf.math.is_nan($x) | pure
isinf | =x | mean | bool | elementwise | tf.math.is_inf($x) | pure
isfinite | =x | mean | bool | elementwise | tf.math.is_finite($x) | pure
nan_to_num | =x | same | same | elementwise | * | pure
add | =x =y | number | same | elementwise | $x + $y | pure
subtract | =x =y | number | same | elementwise | $x - $y | pure no_booleans
multiply | =x =y | number | same | elementwise | $x * $y | pure
divide true_divide | =x =y | mean | operand | elementwise | $x / $y | pure
floor_divide | =x =y | number | same | elementwise | $x // $y | pure no_booleans no_nans
mod remainder | =x =y | number | same | elementwise | $x % $y | pure no_booleans
power pow | =x =y | number | same | elementwise | tf.pow($x, $y) | pure no_booleans
maximum | =x =y | number | same | elementwise | tf.maximum($x, $y) | pure finite_slope
minimum | =x =y | number | same | elementwise | tf.minimum($x, $y) | pure finite_slope
arctan2 atan2 | =x =y | float | operand | elementwise | tf.atan2($x, $y) | pure
hypot | =x =y | float | operand | elementwise | tf.sqrt(tf.square($x) + tf.square($y)) | pure no_nans accumulates
equal | =x =y | same | bool | elementwise | tf.equal($x, $y) | pure
not_equal | =x =y | same | bool | elementwise | tf.not_equal($x, $y) | pure
less | =x =y | number | bool | elementwise | $x < $y | pure
less_equal | =x =y | number | bool | elementwise | $x <= $y | pure
greater | =x =y | number | bool | elementwise | $x > $y | pure
greater_equal | =x =y | number | bool | elementwise | $x >= $y | pure
logical_and | =x =y | bool | bool | elementwise | tf.logical_and($x, $y) | pure
logical_or | =x =y | bool | bool | elementwise | tf.logical_or($x, $y) | pure
logical_xor | =x =y | bool | bool | elementwise | tf.math.logical_xor($x, $y) | pure
logical_not | =x | bool | bool | elementwise | tf.logical_not($x) | pure
where | condition =x =y | same | same | where | * | pure
clip | =x =a_min =a_max | number | same | elementwise | * | pure
isin | =x =test_elements | same | bool | first | tf.reduce_any($x[..., None] == tf.reshape($test_elements, [-1]), axis=-1) | pure typed_lists
sum | =x axis dtype out keepdims | sum | operand | reduce | tf.reduce_sum($x, $rest) | pure accumulates
prod | =x axis dtype out keepdims | sum | operand | reduce | tf.reduce_prod($x, $rest) | pure accumulates
mean | =x axis dtype out keepdims | mean | operand | reduce | tf.reduce_mean($x, $rest) | pure accumulates
nansum | =x axis dtype out keepdims | sum | operand | reduce | * | pure accumulates
nanmean | =x axis dtype out keepdims | mean | operand | reduce | * | pure accumulates
average | =x axis | mean | operand | reduce | tf.reduce_mean($x, $rest) | pure needs_items accumulates
std | =x axis dtype out ddof keepdims | mean | operand | reduce | tf.math.reduce_std($x, $rest) | pure accumulates
var | =x axis dtype out ddof keepdims | mean | operand | reduce | tf.math.reduce_variance($x, $rest) | pure accumulates
max amax | =x axis out keepdims | number | same | reduce | tf.reduce_max($x, $rest) | pure needs_items
min amin | =x axis out keepdims | number | same | reduce | tf.reduce_min($x, $rest) | pure needs_items
ptp | =x axis out keepdims | number | same | reduce | tf.reduce_max($x, $rest) - tf.reduce_min($x, $rest) | pure no_booleans needs_items
any | =x axis out keepdims | bool | bool | reduce | tf.reduce_any($x, $rest) | pure
all | =x axis out keepdims | bool | bool | reduce | tf.reduce_all($x, $rest) | pure
count_nonzero | =x axis keepdims | same | int64 | reduce | tf.math.count_nonzero($x, $rest) | pure indices no_gradient
linalg.norm | =x ord axis keepdims | mean | operand | reduce | * | pure accumulates
median | =x axis | mean | operand | reduce | * | pure no_nans needs_items
percentile | =x q axis | mean | operand | reduce | * | pure no_booleans no_nans needs_items
quantile | =x q axis | mean | operand | reduce | * | pure no_booleans no_nans needs_items
argmax | =x axis | number | int64 | reduce | tf.argmax($flat, $rest) | pure indices no_gradient
argmin | =x axis | number | int64 | reduce | tf.argmin($flat, $rest) | pure indices no_gradient
cumsum | =x axis | sum | operand | flatten | tf.cumsum($flat, $rest) | pure accumulates
cumprod | =x axis | sum | operand | flatten | tf.math.cumprod($flat, $rest) | pure accumulates
sort | =x axis | number | same | first | tf.sort($x, $rest) | pure no_nans
argsort | =x axis | number | int64 | first | tf.cast(tf.argsort($x, $rest, stable=True), tf.int64) | pure indices no_gradient no_nans
unique | =x | number | same | ragged_vector | tf.sort(tf.unique($flat).y) | pure no_nans
flatnonzero | =x | bool | int64 | ragged_vector | tf.where($flat)[:, 0] | pure indices
argwhere | =x | bool | int64 | unsure | tf.where($x) | pure indices
bincount | =x weights minlength | int32 | int64 | ragged_vector | * | pure
searchsorted | =a =v side | number | int64 | unknown | * | pure typed_lists no_nans
diff | =x n axis | number | same | same_rank | * | pure view
dot | =a =b | number | same | dot | * | pure typed_lists accumulates
matmul | =a =b | number | same | dot | * | pure accumulates
outer | =a =b | number | same | matrix | tf.reshape($a, [-1, 1]) * tf.reshape($b, [1, -1]) | pure typed_lists
tensordot | =a =b axes | number | same | unknown | tf.tensordot($a, $b, $axes) | pure accumulates
trace | =x | sum | operand | scalar | * | pure accumulates
linalg.inv | =x | mean | operand | first | tf.linalg.inv($x) | pure
linalg.det | =x | mean | operand | unknown | tf.linalg.det($x) | pure accumulates
tril | =x k | same | same | first | * | pure
triu | =x k | same | same | first | * | pure
einsum | subscripts =a =b | number | same | unknown | * | pure view needs_items accumulates
corrcoef | =x =y | float64 | operand | matrix | * | pure needs_items
array | =x dtype | same | same | first | * | pure keeps_span stacks
asarray ascontiguousarray | =x dtype | same | same | first | * | pure keeps_span view name=array
copy | =x | same | same | first | * | pure keeps_span name=array
astype | =x dtype | same | same | first | * | pure keeps_span
zeros_like empty_like | =x dtype | same | same | first | * | pure no_gradient
ones_like | =x dtype | same | same | first | * | pure no_gradient
full_like | =x fill_value dtype | same | same | first | * | pure no_booleans
zeros empty | shape dtype | same | float64 | given | * | pure
ones | shape dtype | same | float64 | given | * | pure
full | shape =fill_value dtype | same | same | given | * | pure
eye identity | N | same | float64 | matrix | tf.eye($N, dtype=tf.float64) | pure
arange | =start =limit =delta dtype | wide | operand | range | * | pure
linspace | =start =stop num | float64 | operand | vector | * | pure
reshape | =x shape | same | same | given | tf.reshape($x, $shape) | pure keeps_span view
ravel | =x | same | same | flatten | tf.reshape($x, [-1]) | pure keeps_span view
flatten | =x | same | same | flatten | tf.reshape($x, [-1]) | pure keeps_span name=ravel
broadcast_to | =x shape | same | same | given | tf.broadcast_to($x, $shape) | pure view
expand_dims | =x axis | same | same | expand | tf.expand_dims($x, $axis) | pure keeps_span view
squeeze | =x axis | same | same | squeeze | tf.squeeze($x, $rest) | pure view
transpose | =x perm | same | same | transpose | * | pure view
swapaxes | =x axis1 axis2 | same | same | same_rank | * | pure view
moveaxis | =x source destination | same | same | same_rank | * | pure view
flip | =x axis | same | same | first | * | pure view
fliplr | =x | same | same | first | $x[:, ::-1] | pure view
flipud | =x | same | same | first | $x[::-1] | pure view
rot90 | =x k | same | same | same_rank | * | pure view needs_items
roll | =x shift axis | same | same | first | * | pure
tile | =x reps | same | same | same_rank | * | pure
repeat | =x repeats axis | same | same | repeat | tf.repeat($x, $repeats, $rest) | pure
pad | =x pad_width mode constant_values | same | same | same_rank | * | pure no_booleans
take | =x indices axis | same | same | unknown | * | pure
concatenate concat | =values axis | same | same | concat | * | pure
stack | =values axis | same | same | stack | * | pure stacks
hstack | =values | same | same | unknown | * | pure
vstack | =values | same | same | unknown | * | pure
append | =x =values axis | same | same | unknown | * | pure typed_lists
size | =x | same | int64 | scalar | tf.size($x, tf.int64) | pure no_gradient
array_equal | =x =y | same | bool | scalar | * | pure
allclose | =x =y rtol atol | mean | bool | scalar | * | pure
isclose | =x =y rtol atol | mean | bool | elementwise | * | pure
""" + "\n".join(
    f"{names} | =x | float | operand | elementwise | {template} | pure"
    for names, template in _FLOAT_FUNCTIONS.items()
)

_WITHOUT_RULES = """
names | traits
* | pure
shape ndim isscalar issubdtype finfo iinfo dtype result_type iterable can_cast promote_types | pure metadata
asanyarray asfortranarray asarray_chkfinite asmatrix require atleast_* rollaxis permute_dims \
matrix_transpose linalg.matrix_transpose linalg.matrix_power diag diagonal linalg.diagonal real \
imag real_if_close split array_split hsplit vsplit dsplit unstack broadcast_arrays ix_ trim_zeros \
polyder polyint frombuffer from_dlpack nditer lib.stride_tricks.* ma.* float16 float32 float64 int8 int16 int32 \
int64 uint8 uint16 uint32 uint64 bool bool_ complex64 complex128 double single half intp int_ | pure view
errstate | unknown metadata
seterr* setbufsize set_* printoptions testing.* | unknown
apply_along_axis apply_over_axes fromfunction fromiter piecewise | unknown
put* copyto place fill_diagonal *.at ndarray.fill ndarray.put ndarray.sort ndarray.partition \
ndarray.resize ma.put* | mutates
load* save* fromfile fromregex genfromtxt memmap* lib.format.* | files own_format foreign
"""

_KEYWORDS = {
    "a": "x", "m": "x", "array": "x", "object": "x", "arr": "x", "newshape": "shape",
    "axes": "perm", "min": "a_min", "max": "a_max", "arrays": "values", "stop": "limit",
    "step": "delta",
}  # fmt: skip
RECORDS = read(_OPS, "np.", synonyms=True, keywords=_KEYWORDS) + read(_WITHOUT_RULES, "np.")
