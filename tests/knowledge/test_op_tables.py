"""Every TensorFlow and Keras record that has rules, against the real function."""

import ast
import inspect
from functools import reduce

import numpy as np
import pytest
import tensorflow as tf

from analysing import analysed, module_of
from execution import KERAS_VERSION, differ, plain
from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.values import Seq, Span, Tensor
from graphsafe.knowledge import keras, tensorflow
from support import findings, fixed

OPS = {
    name: record
    for name, record in tensorflow.RECORDS + keras.RECORDS
    if record.shape and (KERAS_VERSION == 3 or not name.startswith("keras.ops."))
}
DTYPES = ["bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64"]
DATA = """
def ramp(count, shape, dtype):
    return tf.cast(tf.reshape(tf.range(count), shape), dtype)
x = ramp(6, [2, 3], tf.{0})
row = ramp(3, [3], tf.{0})
one = ramp(1, [], tf.{0})
none = ramp(0, [0], tf.{0})
matrix = tf.cast(tf.constant([[2, 1, 0], [0, 2, 1], [1, 0, 2]]), tf.{0})
image = ramp(48, [4, 4, 3], tf.{0})
images = ramp(96, [2, 4, 4, 3], tf.{0})
volumes = ramp(96, [1, 2, 4, 4, 3], tf.{0})
floats = ramp(6, [2, 3], tf.float32)
mask = tf.constant([[True, False, True], [False, False, True]])
text = tf.constant("12 3")
texts = tf.constant(["1", "23"])
"""
REDUCTION = ["x", "x, 0", "x, axis=[0, 1], keepdims=True", "x, axis=-1", "none"]
BY_SHAPE_RULE = {
    "reduce": REDUCTION,
    "arg_reduce": ["x", "x, -1", "x, output_type=tf.int32"],
    "concat": ["[x, x]", "[x, x], 0", "[x, floats], axis=-1"],
    "stack": ["[x, x]", "[x, x], -1", "[x, floats], axis=1"],
    "where": [
        "mask",
        "mask, x, row",
        "mask, x, 0",
        "mask, x, 0.5",
        "mask, 1, 0",
        "mask, x, floats",
    ],
}
BY_OPERANDS = {
    1: ["x", "x, axis=0"],
    2: ["x, row", "x, 2", "x, 0.5", "x, floats", "floats, x"],
    3: ["x, 1, 4", "x, 0.5, 4.5", "x, row, row", "x, floats, floats"],
}
# The calls to try where those above will not do, by the last word of the op's name.
CALLS = {
    "cast saturate_cast convert_image_dtype": ["x, 'float32'", "tf.range(200), dtype='int8'"],
    "convert_to_tensor zeros_like ones_like": ["x", "[1, 2]", "[1, 2], 'float64'"],
    "constant": ["[1, 2]", "[0.5]", "1, 'int64', [2, 3]"],
    "silu swish": ["x", "x, 2.0"], "relu": ["x", "x, 0.5", "x, max_value=2"], "gelu": ["x, True"],
    "cumsum cumprod": ["x", "x, 1, exclusive=True"], "sort argsort": ["x", "x, 0, 'DESCENDING'"],
    "norm": ["x", "x, 1, 0, True"], "reverse": ["x, [0]"], "roll": ["x, 1, 0"],
    "dropout": ["x, 0.5"], "clip_by_norm": ["x, 1"], "band_part": ["matrix, 0, -1"],
    "tensor_scatter_nd_update tensor_scatter_nd_add tensor_scatter_nd_sub": [
        "x, [[0], [1]], -x", "x, [[0], [0]], x",
    ],
    "scatter_nd": ["[[0], [0]], x, [4, 3]", "[[0], [0]], -x, [4, 3]"],
    "ensure_shape": ["x, [2, None]"], "reshape": ["x, [3, -1]"], "broadcast_to": ["row, [2, 3]"],
    "zeros ones": ["[2, 3]", "[2], tf.int8"], "fill": ["[2, 3], one", "dims=[2], value=-1"],
    "eye": ["2", "2, 3, dtype=tf.int32", "2, batch_shape=[4]"],
    "normal truncated_normal uniform": ["[2, 3]", "[2], dtype=tf.float64"],
    "stateless_normal stateless_uniform": ["[2, 3], [1, 2]"], "categorical": ["x, 4"],
    "range": ["3", "one, 4", "one, 2.5", "1, 2.5", "-2, 4, 2", "3, dtype=tf.int64"],
    "linspace": ["one, one, 3", "0, 4, 3", "0.0, 1.0, 3", "row, row, 4", "row, row, 4, axis=1"],
    "shape size rank": ["x", "x, out_type=tf.int64"], "expand_dims": ["x, -1"],
    "squeeze": ["x[None]", "x[None], [0]"], "transpose": ["x", "image, [2, 0, 1]"],
    "add_n": ["[x, x]"], "tile": ["x, [1, 2]"], "pad": ["x, [[1, 0], [0, 2]]"],
    "slice": ["x, [0, 1], [1, 2]"], "repeat": ["x, 2", "x, 2, 1"],
    "gather": ["x, [1]", "x, [[0, 1]], axis=1", "x, [0, 1], batch_dims=1", "x, [1], 1"],
    "gather_nd": ["x, [[0, 1]]"], "boolean_mask": ["x, mask", "x, [True, False, True], 1"],
    "one_hot": ["[0, 1], 3", "[0, 1], 3, one, one", "[0, 1], 3, axis=0, dtype=tf.int8"],
    "sequence_mask": ["[1, 2], 3"], "searchsorted": ["row, row"],
    "bincount": ["[0, 1, 1]", "[0, 1, 1], row", "[0, 1, 1], row, dtype=tf.int64"],
    "matmul dot": ["x, matrix", "x, row", "floats, matrix", "x, x, transpose_b=True", "x, x, False, True"],
    "matvec": ["x, row"], "tensordot": ["x, matrix, 1"], "einsum": ["'ij,jk->ik', x, matrix"],
    "inv det trace diag diag_part": ["matrix"],
    "conv1d": ["image, matrix[None], 1, 'SAME'"], "conv2d": ["images, matrix[None, None], 1, 'SAME'"],
    "conv3d": ["volumes, matrix[None, None, None], [1] * 5, 'SAME'"],
    "max_pool avg_pool max_pool2d avg_pool2d": ["images, 2, 2, 'VALID'"],
    "embedding_lookup": ["x, [0]"], "frame": ["row, 2, 1"],
    "softmax_cross_entropy_with_logits sigmoid_cross_entropy_with_logits": ["x, x", "x, floats"],
    "sparse_softmax_cross_entropy_with_logits": ["[0, 1], x"],
    "segment_sum segment_mean": ["x, [0, 0]"], "unsorted_segment_sum": ["x, [0, 0], 2"],
    "resize": [
        "image, [2, 2]", "images, [2, 3], 'nearest'", "image, [2, 3], preserve_aspect_ratio=True",
        "image, [2, 2], tf.image.ResizeMethod.NEAREST_NEIGHBOR",
    ],
    "flip_left_right flip_up_down random_flip_left_right random_flip_up_down rot90": ["image"],
    "per_image_standardization rgb_to_grayscale": ["image"], "grayscale_to_rgb": ["image[..., :1]"],
    "adjust_brightness adjust_hue": ["image, -0.5"], "random_brightness random_hue": ["image, 0.5"],
    "adjust_contrast adjust_saturation adjust_gamma central_crop": ["image, 0.5"],
    "random_contrast random_saturation": ["image, 2, 3"], "random_crop": ["image, [2, 2, 3]"],
    "crop_to_bounding_box pad_to_bounding_box": ["image, 0, 0, 4, 4"],
    "non_max_suppression": ["tf.reshape(image, [12, 4]), ramp(12, [12], x.dtype), 3"],
    "crop_and_resize": ["images, [[0, 0, 1, 1]], [0], [2, 3]"],
    "resize_with_crop_or_pad": ["image, 2, 6"], "encode_png encode_jpeg": ["image", "images"],
    "decode_png": ["tf.io.encode_png(image), 3", "tf.io.encode_png(image), 1, tf.uint16"],
    "decode_jpeg": ["tf.io.encode_jpeg(image), 3"], "decode_bmp": ["BMP, 3"],
    "decode_image": ["tf.io.encode_png(image), 3, tf.float32, expand_animations=False"],
    "decode_raw": ["text, tf.uint8", "tf.constant(['ab', 'cd']), out_type=tf.int8"],
    "parse_tensor": ["tf.io.serialize_tensor(floats), out_type=tf.float32"],
    "read_file": [repr(__file__)], "serialize_tensor as_string": ["x"], "format": ["'{}', x"],
    "lower upper strip length to_number": ["texts"], "regex_replace": ["texts, '1', '2'"],
    "substr": ["texts, 0, 1"], "regex_full_match": ["texts, '1'"],
    "to_hash_bucket_fast": ["texts, 5"], "join": ["[texts, texts]", "[text, texts]"],
    "reduce_join": ["texts", "texts, 0, True"], "split bytes_split": ["text"],
    "unicode_split": ["text, 'UTF-8'"], "top_k": ["x, 2", "x, 2, index_type=tf.int64"],
    "timestamp": [""],
}  # fmt: skip
CALLS = {word: calls for words, calls in CALLS.items() for word in words.split()}
# A bitmap of one pixel.
BMP = b"BM:\0\0\0\0\0\0\x006\0\0\0(\0\0\0\1\0\0\0\1\0\0\0\1\0\x18\0" + bytes(28)


def spelled(name):
    """Code for the real function: a canonical name leaves out `math` and `dtypes`."""
    library, _, rest = name.partition(".")
    for module in ["keras."] if library == "keras" else ["", "math.", "dtypes."]:
        if reduce(lambda owner, word: getattr(owner, word, None), (module + rest).split("."), tf):
            return f"tf.{module}{rest}"
    raise AssertionError(f"there is no {name}")


def calls_of(name):
    op = OPS[name]
    usual = BY_SHAPE_RULE.get(op.shape) or BY_OPERANDS.get(len(op.operands))
    return [f"{spelled(name)}({text})" for text in CALLS.get(name.rpartition(".")[2]) or usual]


def data(dtype):
    scope = {"tf": tf, "BMP": BMP}
    exec(DATA.format(dtype), scope)
    return scope


def results_of(dtype):
    """For each op, the calls that run, with what they give and what the analysis says they give."""
    scope, ran = data(dtype), []
    for name in OPS:
        for call in calls_of(name):
            try:
                ran.append((name, call, eval(call, scope)))
            except (AssertionError, AttributeError, TypeError, ValueError, tf.errors.OpError):
                continue  # it does not take these arguments
    analysis = analysed(DATA.format(dtype) + "\n".join(call for _, call, _ in ran), KERAS_VERSION)
    (frame,) = analysis.world.contexts.module_frames.values()
    nodes = [node.value for node in module_of(analysis).tree.body if isinstance(node, ast.Expr)]
    return [(*each, frame.facts[node]) for each, node in zip(ran, nodes, strict=True)]


@pytest.fixture(scope="module")
def results():
    found = {name: [] for name in OPS}
    for dtype in DTYPES:
        for name, call, real, told in results_of(dtype):
            pairs = zip(real, told.items, strict=True) if isinstance(told, Seq) else [(real, told)]
            found[name] += [(f"{call} on {dtype}", *pair) for pair in pairs]
    return found


def fits(told, shape):
    if shapes.rank(told) is None:
        told, shape = told[:-1], shape[: len(told) - 1]
    return len(told) == len(shape) and all(
        n < 0 or n == m for n, m in zip(told, shape, strict=True)
    )


def faults(real, told):
    """Where the analysis claims something that is not so."""
    kind = dtypes.kind(told.dtype)
    if dtypes.is_known(told.dtype) and told.dtype != real.dtype.name:
        yield f"{real.dtype.name}, not {told.dtype}"
    elif kind not in ("?", dtypes.kind(real.dtype.name)):
        yield f"{real.dtype.name}, not of kind {kind}"
    if not fits(told.shape, tuple(real.shape)):
        yield f"{real.shape}, not {shapes.describe(told.shape)}"
    if told.span is Span.INDEX and not np.all(real.numpy() >= 0):
        yield "holds a negative number"


@pytest.mark.parametrize("name", OPS)
def test_the_result_is_what_the_analysis_says(name, results):
    assert results[name], "no call of it ran"
    tensors = [each for each in results[name] if isinstance(each[2], Tensor)]
    assert tensors
    wrong = [f"{call}: {fault}" for call, real, told in tensors for fault in faults(real, told)]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.has("keeps_span")])
def test_an_op_that_keeps_the_span_makes_no_new_numbers(name, results):
    is_converting = OPS[name].dtype.startswith("dtype:")
    for call, real, told in results[name]:
        if told.span is Span.INDEX and not is_converting:
            largest = 95 if "image" in call else 5
            assert np.all(real.numpy().astype(float) <= largest), call
        assert np.all(real.numpy().astype(float) % 1 == 0) or "0.5" in call, call


@pytest.mark.parametrize("name", OPS)
def test_the_parameters_are_the_real_ones(name):
    real = inspect.signature(eval(spelled(name))).parameters
    spread = [p.kind for p in real.values()].count(inspect.Parameter.VAR_POSITIONAL)
    listed = OPS[name].parameters[:1] if spread else OPS[name].parameters
    assert tuple(real)[: len(listed)] == listed


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, op in OPS.items()
        if (op.axis or op.shape == "reduce") and op.dtype != "string"
    ],
)
def test_the_default_axis_is_the_real_one(name):
    """The vectorizer spells out a default axis, and passes the options by name."""
    op, function = OPS[name], eval(spelled(name))
    values = tf.constant([[3.0, 0.0, 2.0], [1.0, 5.0, 4.0]])
    values = values > 2 if name.endswith(("reduce_any", "reduce_all")) else values
    axis = int(op.axis) if op.axis else [0, 1]
    np.testing.assert_array_equal(function(values), function(values, axis=axis))


PROGRAM = """\
import tensorflow as tf
@tf.function(input_signature=[tf.TensorSpec([None, 2], tf.int32), tf.TensorSpec([], tf.float32)])
def compute(x, y):
    return {}
"""


@pytest.mark.skipif(KERAS_VERSION == 2, reason="keras.ops is new in Keras 3")
@pytest.mark.parametrize(
    "expression",
    [
        "tf.keras.ops.maximum(x, y.numpy().item())",
        "tf.keras.ops.maximum(x, y.numpy())",
        "tf.keras.ops.greater(y, x.numpy()[0, 0].item())",
        "tf.stack([tf.keras.ops.mean(row) for row in x])",
        "tf.stack([tf.keras.ops.argmax(row[None] * row[:, None]) for row in x])",
        "tf.stack([tf.keras.ops.cumsum(row[None] * row[:, None]) for row in x])",
    ],
)
def test_a_fix_follows_the_rules_of_a_keras_op(expression):
    before = PROGRAM.format(expression)
    after = fixed({"program.py": before}, unsafe=True)["program.py"]
    assert after != before
    old, new, inputs = {}, {}, (tf.constant([[1, 2], [4, 3]]), tf.constant(2.5))
    exec(before, old)
    exec(after.replace("@tf.function(", "@tf.function(autograph=False, "), new)
    expected = plain(old["compute"].python_function(*inputs))
    assert not differ(expected, plain(new["compute"](*inputs))), after


@pytest.mark.parametrize(
    "call", ["tf.io.gfile.exists({})", "tf.io.gfile.glob({})", "tf.keras.utils.get_file({})"]
)
def test_a_call_that_is_no_op_is_never_given_a_tensor(call):
    files = {"program.py": PROGRAM.format(call.format("tf.as_string(y).numpy().decode()"))}
    assert fixed(files, unsafe=True) == files
    assert any("is no op" in finding.fix_note for finding in findings(files))
