"""NumPy functions, ndarray methods and `math` functions, with their TensorFlow forms.

A row holds names, parameters, the operand dtype, the result dtype, a shape rule and a template.
The `=` parameters are converted to the operand dtype before they fill the template:

    same     NumPy's promotion of the operands
    float    that, as the float that NumPy would compute in
    mean     that, with integers and booleans as float64
    sum      that, with integers and booleans as 64-bit integers
    number   that, with booleans and unsigned bytes as int32, for want of kernels
    bool     truth values

A result dtype is a name, `operand`, or `same`. `$rest` stands for `axis` and `keepdims` as they
were given. A template of `*` is written by lowering/numpy_special.py.
"""

from __future__ import annotations

from typing import NamedTuple


class NumpyOp(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    operands: tuple[str, ...]
    operand_dtype: str
    result_dtype: str
    shape: str
    template: str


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

_TABLE = """
abs absolute | =x | number | same | elementwise | tf.abs($x)
negative | =x | number | same | elementwise | -$x
sign | =x | number | same | elementwise | tf.sign($x)
square | =x | number | same | elementwise | tf.square($x)
floor | =x | same | same | elementwise | *
ceil | =x | same | same | elementwise | *
trunc | =x | same | same | elementwise | *
round around | =x decimals | same | same | elementwise | *
isnan | =x | mean | bool | elementwise | tf.math.is_nan($x)
isinf | =x | mean | bool | elementwise | tf.math.is_inf($x)
isfinite | =x | mean | bool | elementwise | tf.math.is_finite($x)
nan_to_num | =x | same | same | elementwise | *
add | =x =y | number | same | elementwise | $x + $y
subtract | =x =y | number | same | elementwise | $x - $y
multiply | =x =y | number | same | elementwise | $x * $y
divide true_divide | =x =y | mean | operand | elementwise | $x / $y
floor_divide | =x =y | number | same | elementwise | $x // $y
mod remainder | =x =y | number | same | elementwise | $x % $y
power pow | =x =y | number | same | elementwise | tf.pow($x, $y)
maximum | =x =y | number | same | elementwise | tf.maximum($x, $y)
minimum | =x =y | number | same | elementwise | tf.minimum($x, $y)
arctan2 atan2 | =x =y | float | operand | elementwise | tf.atan2($x, $y)
hypot | =x =y | float | operand | elementwise | tf.sqrt(tf.square($x) + tf.square($y))
equal | =x =y | same | bool | elementwise | tf.equal($x, $y)
not_equal | =x =y | same | bool | elementwise | tf.not_equal($x, $y)
less | =x =y | number | bool | elementwise | $x < $y
less_equal | =x =y | number | bool | elementwise | $x <= $y
greater | =x =y | number | bool | elementwise | $x > $y
greater_equal | =x =y | number | bool | elementwise | $x >= $y
logical_and | =x =y | bool | bool | elementwise | tf.logical_and($x, $y)
logical_or | =x =y | bool | bool | elementwise | tf.logical_or($x, $y)
logical_xor | =x =y | bool | bool | elementwise | tf.math.logical_xor($x, $y)
logical_not | =x | bool | bool | elementwise | tf.logical_not($x)
where | condition =x =y | same | same | where | *
clip | =x =a_min =a_max | number | same | elementwise | *
isin | =x =test_elements | same | bool | first | tf.reduce_any($x[..., None] == tf.reshape($test_elements, [-1]), axis=-1)
sum | =x axis dtype out keepdims | sum | operand | reduce | tf.reduce_sum($x, $rest)
prod | =x axis dtype out keepdims | sum | operand | reduce | tf.reduce_prod($x, $rest)
mean | =x axis dtype out keepdims | mean | operand | reduce | tf.reduce_mean($x, $rest)
nansum | =x axis dtype out keepdims | sum | operand | reduce | *
nanmean | =x axis dtype out keepdims | mean | operand | reduce | *
average | =x axis | mean | operand | reduce | tf.reduce_mean($x, $rest)
std | =x axis dtype out ddof keepdims | mean | operand | reduce | tf.math.reduce_std($x, $rest)
var | =x axis dtype out ddof keepdims | mean | operand | reduce | tf.math.reduce_variance($x, $rest)
max amax | =x axis out keepdims | number | same | reduce | tf.reduce_max($x, $rest)
min amin | =x axis out keepdims | number | same | reduce | tf.reduce_min($x, $rest)
ptp | =x axis out keepdims | number | same | reduce | tf.reduce_max($x, $rest) - tf.reduce_min($x, $rest)
any | =x axis out keepdims | bool | bool | reduce | tf.reduce_any($x, $rest)
all | =x axis out keepdims | bool | bool | reduce | tf.reduce_all($x, $rest)
count_nonzero | =x axis keepdims | same | int64 | reduce | tf.math.count_nonzero($x, $rest)
linalg.norm | =x ord axis keepdims | mean | operand | reduce | *
median | =x axis | mean | operand | reduce | *
percentile | =x q axis | mean | operand | reduce | *
quantile | =x q axis | mean | operand | reduce | *
argmax | =x axis | number | int64 | reduce | tf.argmax($flat, $rest)
argmin | =x axis | number | int64 | reduce | tf.argmin($flat, $rest)
cumsum | =x axis | sum | operand | flatten | tf.cumsum($flat, $rest)
cumprod | =x axis | sum | operand | flatten | tf.math.cumprod($flat, $rest)
sort | =x axis | number | same | first | tf.sort($x, $rest)
argsort | =x axis | number | int64 | first | tf.cast(tf.argsort($x, $rest, stable=True), tf.int64)
unique | =x | number | same | ragged_vector | tf.sort(tf.unique($flat).y)
flatnonzero | =x | bool | int64 | ragged_vector | tf.where($flat)[:, 0]
argwhere | =x | bool | int64 | unsure | tf.where($x)
bincount | =x weights minlength | int32 | int64 | ragged_vector | *
searchsorted | =a =v side | number | int64 | unknown | *
diff | =x n axis | number | same | same_rank | *
dot | =a =b | number | same | dot | *
matmul | =a =b | number | same | dot | *
outer | =a =b | number | same | matrix | tf.reshape($a, [-1, 1]) * tf.reshape($b, [1, -1])
tensordot | =a =b axes | number | same | unknown | tf.tensordot($a, $b, $axes)
trace | =x | sum | operand | scalar | *
linalg.inv | =x | mean | operand | first | tf.linalg.inv($x)
linalg.det | =x | mean | operand | unknown | tf.linalg.det($x)
tril | =x k | same | same | first | *
triu | =x k | same | same | first | *
einsum | subscripts =a =b | number | same | unknown | *
corrcoef | =x =y | float64 | operand | matrix | *
array asarray ascontiguousarray copy | =x dtype | same | same | first | *
astype | =x dtype | same | same | first | *
zeros_like empty_like | =x dtype | same | same | first | *
ones_like | =x dtype | same | same | first | *
full_like | =x fill_value dtype | same | same | first | *
zeros empty | shape dtype | same | float64 | given | *
ones | shape dtype | same | float64 | given | *
full | shape =fill_value dtype | same | same | given | *
eye identity | N | same | float64 | matrix | tf.eye($N, dtype=tf.float64)
arange | =start =limit =delta dtype | sum | operand | range | *
linspace | =start =stop num | float64 | operand | vector | *
reshape | =x shape | same | same | given | tf.reshape($x, $shape)
ravel flatten | =x | same | same | flatten | tf.reshape($x, [-1])
broadcast_to | =x shape | same | same | given | tf.broadcast_to($x, $shape)
expand_dims | =x axis | same | same | expand | tf.expand_dims($x, $axis)
squeeze | =x axis | same | same | squeeze | tf.squeeze($x, $rest)
transpose | =x perm | same | same | transpose | *
swapaxes | =x axis1 axis2 | same | same | same_rank | tf.experimental.numpy.swapaxes($x, $axis1, $axis2)
moveaxis | =x source destination | same | same | same_rank | tf.experimental.numpy.moveaxis($x, $source, $destination)
flip | =x axis | same | same | first | *
fliplr | =x | same | same | first | $x[:, ::-1]
flipud | =x | same | same | first | $x[::-1]
rot90 | =x k | same | same | same_rank | *
roll | =x shift axis | same | same | first | *
tile | =x reps | same | same | same_rank | *
repeat | =x repeats axis | same | same | repeat | tf.repeat($x, $repeats, $rest)
pad | =x pad_width mode constant_values | same | same | same_rank | *
take | =x indices axis | same | same | unknown | *
concatenate concat | =values axis | same | same | concat | *
stack | =values axis | same | same | stack | *
hstack | =values | same | same | unknown | *
vstack | =values | same | same | unknown | *
append | =x =values axis | same | same | unknown | *
size | =x | same | int64 | scalar | tf.size($x, tf.int64)
array_equal | =x =y | same | bool | scalar | *
allclose | =x =y rtol atol | mean | bool | scalar | *
isclose | =x =y rtol atol | mean | bool | elementwise | *
"""

METHODS = frozenset({
    "sum", "prod", "mean", "std", "var", "max", "min", "any", "all", "argmax", "argmin", "cumsum",
    "cumprod", "argsort", "clip", "round", "dot", "trace", "copy", "astype", "reshape", "ravel",
    "flatten", "squeeze", "transpose", "swapaxes", "repeat", "take",
})  # fmt: skip
# Keywords that NumPy accepts for a parameter that the table names differently.
KEYWORDS = {
    "a": "x", "m": "x", "array": "x", "object": "x", "arr": "x", "newshape": "shape",
    "axes": "perm", "min": "a_min", "max": "a_max", "arrays": "values", "stop": "limit",
    "step": "delta",
}  # fmt: skip
# These look only at a shape or a type, and accept a symbolic tensor.
METADATA_FUNCTIONS = frozenset({
    "np.shape", "np.ndim", "np.isscalar", "np.issubdtype", "np.finfo", "np.iinfo", "np.dtype",
    "np.result_type", "np.iterable", "np.errstate", "np.can_cast", "np.promote_types",
})  # fmt: skip
MATH_ROUNDERS = {"floor": "tf.floor($x)", "ceil": "tf.math.ceil($x)", "trunc": "$x"}


def _read_table() -> dict[str, NumpyOp]:
    rows = _TABLE.strip().splitlines()
    rows += [
        f"{names} | =x | float | operand | elementwise | {template}"
        for names, template in _FLOAT_FUNCTIONS.items()
    ]
    ops = {}
    for row in rows:
        names, signature, *rules = (cell.strip() for cell in row.split("|"))
        words = signature.split()
        parameters = tuple(word.lstrip("=") for word in words)
        operands = tuple(word[1:] for word in words if word[0] == "=")
        for name in names.split():
            ops[name] = NumpyOp(names.split()[0], parameters, operands, *rules)
    return ops


NUMPY_OPS = _read_table()
