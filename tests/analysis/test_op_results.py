"""What the analysis makes of ops that have only a generated record, against what they do."""

import ast

import pytest
import tensorflow as tf

from analysing import analysed, frames_of, module_of
from execution import KERAS_VERSION
from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.values import Instance, Scalar, Seq, Tensor, Unknown, parts
from support import findings, fixed

PROGRAM = """\
import tensorflow as tf
import tensorflow.experimental.numpy as tnp
from tensorflow import keras
from tensorflow.keras import backend as K
@tf.function(input_signature=[
    tf.TensorSpec([None, 4, 3]), tf.TensorSpec([3], tf.int64), tf.TensorSpec([], tf.int32)
])
def run(x, ids, n):
    {}
"""


def on_keras_3(*expressions):
    skip = pytest.mark.skipif(KERAS_VERSION == 2, reason="keras.ops is new in Keras 3")
    return [
        pytest.param(*each, marks=skip) if type(each) is tuple else pytest.param(each, marks=skip)
        for each in expressions
    ]


def traced(expression):
    scope = {"seen": []}
    exec(
        PROGRAM.format(f"seen.append({expression})").replace("(input", "(autograph=False, input"),
        scope,
    )
    scope["run"].get_concrete_function()
    return scope["seen"][0]


def told(expression):
    analysis = analysed(PROGRAM.format(f"return {expression}"), KERAS_VERSION)
    (frame,) = (frame for frame in frames_of(analysis, "run") if frame.traced)
    (statement,) = (n for n in ast.walk(module_of(analysis).tree) if isinstance(n, ast.Return))
    return frame.facts[statement.value]


def assert_alike(real, value):
    if isinstance(real, tuple | list):
        assert isinstance(value, Seq) and isinstance(
            real, {"list": list, "tuple": tuple}[value.kind]
        )
        for item, part in zip(real, value.items or parts(value) * len(real), strict=True):
            assert_alike(item, part)
    elif isinstance(real, tf.Tensor):
        assert isinstance(value, Tensor) and value.symbolic
        assert value.dtype == real.dtype.name
        if shapes.rank(value.shape) is not None:
            assert [
                None if shapes.is_dynamic(n) else n for n in value.shape
            ] == real.shape.as_list()
    elif isinstance(real, tf.SparseTensor):
        assert isinstance(value, Instance) and value.external == "tf.SparseTensor"
    else:
        assert isinstance(value, Scalar) and value.value == real


@pytest.mark.parametrize(
    "expression",
    [
        "tf.math.erfc(x)", "tf.math.xdivy(x, x[0])", "tf.linalg.qr(x)", "tf.math.cumulative_logsumexp(x, 1)",
        "tf.sparse.from_dense(ids)", "tf.shape_n([x, x])", "tf.bitwise.invert(ids)", "tf.signal.hann_window(4)",
        "tnp.ones(4, dtype=tf.float64)", "tf.strings.unicode_script(n)", "tnp.amax(x, axis=1)",
        "tnp.argmax(x)", "tnp.isfinite(x)", "K.softplus(x)", "K.argmax(x)", "K.ndim(x)",
        "K.random_normal((2,))", "K.permute_dimensions(ids, [0])", "keras.activations.gelu(x)",
        *on_keras_3(
            "keras.ops.shape(x)", "keras.ops.logsumexp(x, -1, keepdims=True)", "keras.ops.add(ids, ids)",
            "keras.ops.split(x, 2, axis=1)", "keras.ops.top_k(x, 2)", "keras.ops.zeros((2,), 'int8')",
            "keras.random.dropout(x, 0.5)", "keras.ops.logical_not(ids)",
        ),
    ],
)  # fmt: skip
def test_the_result_is_what_the_analysis_says(expression):
    assert_alike(traced(expression), told(expression))


@pytest.mark.parametrize(
    "expression",
    [
        "tf.linalg.svd(x, compute_uv=False)",
        "tf.sparse.reduce_sum(tf.sparse.from_dense(x), 0, output_is_sparse=True)",
        "tf.math.xdivy(tf.ragged.constant([[1.0], []]), 2.0)",
        "tf.linalg.qr(x, an_option_of_a_later_release=True)",
        "keras.activations.linear(2.0)",
        "tf.linalg.qr(*x)",
    ],
)
def test_a_form_that_was_not_shown_is_unknown(expression):
    assert isinstance(told(expression), Unknown)


@pytest.mark.parametrize("expression", ["tnp.add(ids, x)", "tnp.add(ids, 0.5)", "tnp.sqrt(2.0)"])
def test_a_dtype_that_was_not_shown_is_unknown(expression):
    assert not dtypes.is_known(told(expression).dtype)


def rules_in(expression):
    return [each.rule for each in findings({"program.py": PROGRAM.format(f"return {expression}")})]


@pytest.mark.parametrize(
    "expression",
    [
        "tf.split(x, n)", "tf.nn.max_pool1d(x, [n], 1, 'SAME')", "tf.stack([x, x], axis=n)",
        "tf.nn.conv1d(x, tf.ones((1, 3, 2)), tf.shape(x)[0], 'SAME')", "tf.random.normal([2], seed=n)",
        "tf.random.set_seed(n) or tf.random.normal([])", "tf.unstack(x, num=tf.shape(x)[0])",
        "tf.constant([[n, 1]])", "K.ones((n, 2))", "K.zeros(tf.shape(x))", "K.repeat_elements(x, n, 1)",
        "keras.layers.Dense(n)(x)", "keras.layers.MaxPooling1D(pool_size=n)(x)",
        "tf.image.random_brightness(x, tf.reduce_max(x))",
        *on_keras_3("keras.ops.split(x, n, axis=1)", "keras.ops.max_pool(x, n)"),
    ],
)  # fmt: skip
def test_a_tensor_that_must_be_a_constant_is_found(expression):
    try:
        with pytest.raises((TypeError, ValueError, NotImplementedError)):
            traced(expression)
    finally:
        tf.random.set_seed(None)
    assert rules_in(expression) == ["tensor-as-constant"]


@pytest.mark.parametrize(
    "expression",
    [
        "tf.split(x, ids, axis=1)", "tf.split(x, 2, axis=n)", "tf.concat([x, x], axis=n)",
        "tf.nn.max_pool1d(x, x.shape[1], 1, 'SAME')", "tf.random.stateless_normal([2], seed=[n, n])",
        "tf.nn.top_k(x, n)", "tf.constant([x.shape[1], 2])",
        "tf.nn.conv1d_transpose(x, tf.ones((1, 2, 3)), [tf.shape(x)[0], 4, 2], 1)",
        "K.random_normal((tf.shape(x)[0], 2))", "K.arange(n, 9)", "tnp.zeros((n, 2))",
        *on_keras_3("keras.ops.zeros(keras.ops.shape(x))", "keras.ops.max_pool(x, keras.ops.shape(x)[1])"),
    ],
)  # fmt: skip
def test_a_tensor_that_a_graph_takes_is_left_alone(expression):
    assert traced(expression) is not None
    assert rules_in(expression) == []


@pytest.mark.parametrize(
    "expression",
    [
        "K.random_normal((x.shape[0], 2))",
        "tnp.ones((x.shape[0], 2))",
        *on_keras_3("keras.ops.ones((x.shape[0], 2))"),
    ],
)
def test_a_size_of_none_is_found_and_safely_fixed(expression):
    with pytest.raises((TypeError, ValueError)):
        traced(expression)
    after = expression.replace("x.shape", "tf.shape(x)")
    files = {"program.py": PROGRAM.format(f"return {expression}")}
    assert fixed(files) == {"program.py": PROGRAM.format(f"return {after}")}
    assert traced(after).shape.rank == 2


@pytest.mark.parametrize(
    ("imports", "decorator"),
    [
        ("import tensorflow", "tensorflow.function"),
        ("import os, tensorflow", "tensorflow.function"),
        ("import tensorflow as flow", "flow.function"),
        ("from tensorflow import function", "function"),
    ],
)
def test_a_file_that_also_imports_torch_is_checked(imports, decorator):
    text = f"import sys\nimport torch\n{imports}\n@{decorator}\ndef run(x):\n    return x.numpy()\n"
    assert [each.rule for each in findings({"program.py": text})] == ["numpy-on-tensor"]
