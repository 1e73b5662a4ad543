"""The analysis calls a size None exactly where TensorFlow does."""

import pytest
import tensorflow as tf

from support import findings

PROGRAM = """\
import tensorflow as tf

class Probe(tf.keras.layers.Layer):
    def call(self, x):
        return ({}).shape[0] + 1
"""
NONE = [
    "x",
    "2 * x + 1",
    "x[..., 0]",
    "x[:, 1:]",
    "tf.reduce_sum(x, axis=1)",
    "tf.reduce_max(x, axis=-1, keepdims=True)",
    "tf.expand_dims(x, -1)",
    "tf.concat([x, x], axis=-1)",
    "tf.concat([x, x], axis=0)",
    "tf.matmul(x, tf.ones([4, 2]))",
    "tf.transpose(x, [0, 2, 1])",
    "tf.pad(x, [[1, 1], [0, 0], [0, 0]])",
    "tf.split(x, 2, axis=2)[0]",
    "tf.reshape(x, [-1, 2])",
    "tf.boolean_mask(tf.ones([3]), x[0, :, 0] > 0)",
    "tf.range(tf.cast(x[0, 0, 0], tf.int32))",
    "tf.zeros(tf.cast(x[0, 0, :2], tf.int32))",
    "tf.meshgrid(tf.range(2), tf.range(tf.cast(x[0, 0, 0], tf.int32)))[0]",
    "tf.gather_nd(x, tf.where(x > 0))",
    "tf.gather(tf.ones([5]), tf.argmax(x, axis=1))",
    "tf.image.non_max_suppression(x[0], x[0, :, 0], 2)",
    "tf.image.crop_and_resize(x[..., None], x[:, 0], tf.range(tf.shape(x)[0]), [2, 2])",
    "tf.keras.layers.Flatten()(x)",
]
STATIC = [
    "tf.reduce_sum(x, axis=0)",
    "tf.transpose(x, [1, 0, 2])",
    "tf.expand_dims(x, 0)",
    "tf.reshape(x, [3, -1])",
    "tf.range(tf.shape(x)[1])",
    "tf.range(tf.size(tf.zeros_like(x[0, 0])))",
    "tf.meshgrid(tf.range(tf.cast(x[0, 0, 0], tf.int32)), tf.range(2))[0]",
    "tf.gather(x, [0, 1])",
    "tf.gather_nd(x, [[0, 1]])",
    "tf.math.top_k(x[:, 0, 0], 2).values",
    "x[0, :]",
]


@pytest.mark.parametrize("expression", NONE + STATIC)
def test_first_size_in_a_layer_that_nothing_calls(expression):
    spec = tf.TensorSpec([None, 3, 4])
    graph = tf.function(eval(f"lambda x: {expression}"), autograph=False).get_concrete_function(
        spec
    )
    is_none = graph.structured_outputs.shape[0] is None
    assert is_none == (expression in NONE)
    found = findings({"program.py": PROGRAM.format(expression)})
    assert [finding.rule for finding in found] == ["none-dimension"] * is_none


@pytest.mark.parametrize(
    ("caller", "is_none"),
    [
        ("Probe()(tf.keras.Input((3,)))", True),
        ("Probe()(load())", True),
        ("Probe()(tf.keras.Input((3,), batch_size=8))", False),
        ("Probe()(tf.ones([8, 3]))", False),
        ("probe = Probe()\ntf.function(lambda x: probe(x))(load())", False),
        ("probe = Probe()\nload().batch(8, drop_remainder=False).map(lambda x: probe(x))", True),
    ],
)
def test_the_code_may_fix_the_batch_size(caller, is_none):
    assert bool(findings({"program.py": PROGRAM.format("x") + caller})) == is_none


def test_an_import_survives_a_branch():
    text = PROGRAM.format("layers.Flatten()(x)").replace("class", "from keras import layers\nclass")
    text += "if load():\n    layers.Dense(1)\n"
    assert [finding.rule for finding in findings({"program.py": text})] == ["none-dimension"]
