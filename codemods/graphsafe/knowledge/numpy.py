"""The records of NumPy's functions, with their TensorFlow forms. A row's names are synonyms.

The operands are converted to the operand dtype before they fill the template:

    same     NumPy's promotion of the operands
    float    that, as the float that NumPy would compute in
    mean     that, with integers and booleans as float64
    sum      that, with integers and booleans as 64-bit integers
    number   that, with booleans and unsigned bytes as int32, for want of kernels
    bool     truth values

A result dtype is a name, `operand`, or `same`. `$rest` stands for `axis` and `keepdims` as they
were given. A template of `*` is written by lowering/values/numpy_special.py.
"""

from graphsafe.knowledge.records import read

_FLOAT_FUNCTIONS = {
    "sqrt": "tf.sqrt($x)", "exp": "tf.exp($x)", "expm1": "tf.math.expm1($x)",
    "log": "tf.math.log($x)", "log1p": "tf.math.log1p($x)",
    "log2": "tf.experimental.numpy.log2($x)", "log10": "tf.experimental.numpy.log10($x)",
    "exp2": "2.0**$x", "sin": "tf.sin($x)", "cos": "tf.cos($x)", "tan": "tf.tan($x)",
    "arcsin asin": "tf.asin($x)", "arccos acos": "tf.acos($x)", "arctan atan": "tf.atan($x)",
    "sinh": "tf.sinh($x)", "cosh": "tf.cosh($x)", "tanh": "tf.tanh($x)",
    "arcsinh asinh": "tf.asinh($x)", "arccosh acosh": "tf.acosh($x)",
    "arctanh atanh": "tf.atanh($x)", "fabs": "tf.abs($x)", "rint": "tf.round($x)",
    "deg2rad radians": "$x * ($pi / 180)", "rad2deg degrees": "$x * (180 / $pi)",
    "erf": "tf.math.erf($x)", "lgamma": "tf.math.lgamma($x)",
}  # fmt: skip

_OPS = """
names | parameters | operand_dtype | dtype | shape | template | traits
abs absolute | =x | number | same | elementwise | tf.abs($x) | pure finite_slope
negative | =x | number | same | elementwise | -$x | pure
sign | =x | number | same | elementwise | tf.sign($x) | pure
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
subtract | =x =y | number | same | elementwise | $x - $y | pure
multiply | =x =y | number | same | elementwise | $x * $y | pure
divide true_divide | =x =y | mean | operand | elementwise | $x / $y | pure
floor_divide | =x =y | number | same | elementwise | $x // $y | pure no_booleans
mod remainder | =x =y | number | same | elementwise | $x % $y | pure no_booleans
power pow | =x =y | number | same | elementwise | tf.pow($x, $y) | pure no_booleans
maximum | =x =y | number | same | elementwise | tf.maximum($x, $y) | pure finite_slope
minimum | =x =y | number | same | elementwise | tf.minimum($x, $y) | pure finite_slope
arctan2 atan2 | =x =y | float | operand | elementwise | tf.atan2($x, $y) | pure
hypot | =x =y | float | operand | elementwise | tf.sqrt(tf.square($x) + tf.square($y)) | pure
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
sum | =x axis dtype out keepdims | sum | operand | reduce | tf.reduce_sum($x, $rest) | pure
prod | =x axis dtype out keepdims | sum | operand | reduce | tf.reduce_prod($x, $rest) | pure
mean | =x axis dtype out keepdims | mean | operand | reduce | tf.reduce_mean($x, $rest) | pure
nansum | =x axis dtype out keepdims | sum | operand | reduce | * | pure
nanmean | =x axis dtype out keepdims | mean | operand | reduce | * | pure
average | =x axis | mean | operand | reduce | tf.reduce_mean($x, $rest) | pure
std | =x axis dtype out ddof keepdims | mean | operand | reduce | tf.math.reduce_std($x, $rest) | pure
var | =x axis dtype out ddof keepdims | mean | operand | reduce | tf.math.reduce_variance($x, $rest) | pure
max amax | =x axis out keepdims | number | same | reduce | tf.reduce_max($x, $rest) | pure
min amin | =x axis out keepdims | number | same | reduce | tf.reduce_min($x, $rest) | pure
ptp | =x axis out keepdims | number | same | reduce | tf.reduce_max($x, $rest) - tf.reduce_min($x, $rest) | pure
any | =x axis out keepdims | bool | bool | reduce | tf.reduce_any($x, $rest) | pure
all | =x axis out keepdims | bool | bool | reduce | tf.reduce_all($x, $rest) | pure
count_nonzero | =x axis keepdims | same | int64 | reduce | tf.math.count_nonzero($x, $rest) | pure indices no_gradient
linalg.norm | =x ord axis keepdims | mean | operand | reduce | * | pure
median | =x axis | mean | operand | reduce | * | pure
percentile | =x q axis | mean | operand | reduce | * | pure
quantile | =x q axis | mean | operand | reduce | * | pure
argmax | =x axis | number | int64 | reduce | tf.argmax($flat, $rest) | pure indices no_gradient
argmin | =x axis | number | int64 | reduce | tf.argmin($flat, $rest) | pure indices no_gradient
cumsum | =x axis | sum | operand | flatten | tf.cumsum($flat, $rest) | pure
cumprod | =x axis | sum | operand | flatten | tf.math.cumprod($flat, $rest) | pure
sort | =x axis | number | same | first | tf.sort($x, $rest) | pure
argsort | =x axis | number | int64 | first | tf.cast(tf.argsort($x, $rest, stable=True), tf.int64) | pure indices no_gradient
unique | =x | number | same | ragged_vector | tf.sort(tf.unique($flat).y) | pure
flatnonzero | =x | bool | int64 | ragged_vector | tf.where($flat)[:, 0] | pure indices
argwhere | =x | bool | int64 | unsure | tf.where($x) | pure indices
bincount | =x weights minlength | int32 | int64 | ragged_vector | * | pure
searchsorted | =a =v side | number | int64 | unknown | * | pure typed_lists
diff | =x n axis | number | same | same_rank | * | pure
dot | =a =b | number | same | dot | * | pure typed_lists
matmul | =a =b | number | same | dot | * | pure
outer | =a =b | number | same | matrix | tf.reshape($a, [-1, 1]) * tf.reshape($b, [1, -1]) | pure typed_lists
tensordot | =a =b axes | number | same | unknown | tf.tensordot($a, $b, $axes) | pure
trace | =x | sum | operand | scalar | * | pure
linalg.inv | =x | mean | operand | first | tf.linalg.inv($x) | pure
linalg.det | =x | mean | operand | unknown | tf.linalg.det($x) | pure
tril | =x k | same | same | first | * | pure
triu | =x k | same | same | first | * | pure
einsum | subscripts =a =b | number | same | unknown | * | pure
corrcoef | =x =y | float64 | operand | matrix | * | pure
array | =x dtype | same | same | first | * | pure keeps_span stacks
asarray ascontiguousarray copy | =x dtype | same | same | first | * | pure keeps_span name=array
astype | =x dtype | same | same | first | * | pure keeps_span
zeros_like empty_like | =x dtype | same | same | first | * | pure no_gradient
ones_like | =x dtype | same | same | first | * | pure no_gradient
full_like | =x fill_value dtype | same | same | first | * | pure no_booleans
zeros empty | shape dtype | same | float64 | given | * | pure
ones | shape dtype | same | float64 | given | * | pure
full | shape =fill_value dtype | same | same | given | * | pure
eye identity | N | same | float64 | matrix | tf.eye($N, dtype=tf.float64) | pure
arange | =start =limit =delta dtype | sum | operand | range | * | pure
linspace | =start =stop num | float64 | operand | vector | * | pure
reshape | =x shape | same | same | given | tf.reshape($x, $shape) | pure keeps_span
ravel flatten | =x | same | same | flatten | tf.reshape($x, [-1]) | pure keeps_span
broadcast_to | =x shape | same | same | given | tf.broadcast_to($x, $shape) | pure
expand_dims | =x axis | same | same | expand | tf.expand_dims($x, $axis) | pure keeps_span
squeeze | =x axis | same | same | squeeze | tf.squeeze($x, $rest) | pure
transpose | =x perm | same | same | transpose | * | pure
swapaxes | =x axis1 axis2 | same | same | same_rank | tf.experimental.numpy.swapaxes($x, $axis1, $axis2) | pure
moveaxis | =x source destination | same | same | same_rank | tf.experimental.numpy.moveaxis($x, $source, $destination) | pure
flip | =x axis | same | same | first | * | pure
fliplr | =x | same | same | first | $x[:, ::-1] | pure
flipud | =x | same | same | first | $x[::-1] | pure
rot90 | =x k | same | same | same_rank | * | pure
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
errstate | unknown metadata pure_to_fix
set* testing.* | unknown pure_to_fix
put* copyto place fill_diagonal | mutates pure_to_fix
load* save* fromfile genfromtxt memmap* | files own_format foreign pure_to_fix
"""

_KEYWORDS = {
    "a": "x", "m": "x", "array": "x", "object": "x", "arr": "x", "newshape": "shape",
    "axes": "perm", "min": "a_min", "max": "a_max", "arrays": "values", "stop": "limit",
    "step": "delta",
}  # fmt: skip
RECORDS = read(_OPS, "np.", synonyms=True, keywords=_KEYWORDS) + read(_WITHOUT_RULES, "np.")
