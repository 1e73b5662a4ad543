"""When Keras is taken to trace a method, and what its objects hold."""

import pytest

from support import findings

HEADER = """\
import keras
import tensorflow as tf
x = tf.ones((2, 2))
def peek(value, *others):
    return value.numpy()
"""
METRIC = """\
class Last(keras.metrics.Mean):
    def result(self):
        return peek(super().result())
"""
OPTIMIZER = """\
class Plain(keras.optimizers.SGD):
    def update_step(self, gradient, variable, rate):
        peek(gradient)
"""
CLIPPED = "model = keras.Sequential([keras.layers.Dense(1, kernel_constraint=peek)])\n"
UPDATE = "keras.optimizers.SGD().apply_gradients(zip(gradients, model.trainable_variables))"
TEMPLATE = """\
class Base(keras.layers.Layer):
    def call(self, v):
        return self.transform(v)
    def transform(self, v):
        return v
class Other(Base):
    pass
Other()(x)
"""
SCALED = """\
class Scaled({base}):
    def build(self, shape):
        pass
    def call(self, v):
        return peek(v)
"""
TRACED = {
    "base of a library": "import zoo\n" + SCALED.format(base="zoo.Block"),
    "base that is computed": "def f(make):\n    pass\n" + SCALED.format(base="f.base"),
    "base by a condition": "Base = keras.Model if x.big else keras.Layer\nclass A(Base):\n    def call(self, v):\n        return peek(v)",
    "re-exported Keras": "from zoo.compat import tf_keras\nclass A(tf_keras.layers.Layer):\n    def call(self, v):\n        return peek(v)",
    "override behind an inherited call": TEMPLATE + "class A(Base):\n    def transform(self, v):\n        return peek(v)",
    "augmentation hook": "class A(keras.__internal__.layers.BaseImageAugmentationLayer):\n    def augment_image(self, image, transformation):\n        return peek(image)",
    "metric from a config": METRIC + "Last().result()\ndef f(model, config):\n    model.compile(metrics=config.metrics)",
    "metric that calls itself": METRIC + "    def report(self):\n        print(self.result())",
    "optimizer alone": OPTIMIZER,
    "constraint of a compiled model": CLIPPED + "model.compile('sgd')",
    "constraint in a traced update": CLIPPED + f"@tf.function\ndef f(gradients):\n    {UPDATE}",
    "rate": "optimizer = keras.optimizers.Adam(0.1)\ntf.function(lambda: peek(optimizer.learning_rate))()",
    "iterations": "class A(keras.Model):\n    def train_step(self, batch):\n        peek(self.optimizer.iterations)",
    "kernel": "layer = keras.layers.Dense(1)\ntf.function(lambda: peek(layer.kernel))()",
}  # fmt: skip
QUIET = {
    "any class with a call": "import zoo\nclass A(zoo.Handler):\n    def call(self, v):\n        return peek(tf.abs(v))",
    "a base that Python has": "import abc\n" + SCALED.format(base="abc.ABC"),
    "metric of an eager loop": METRIC + "Last().result()",
    "metric beside known ones": METRIC + "Last().result()\nkeras.Sequential().compile(metrics=['mae'])",
    "optimizer of an eager loop": OPTIMIZER + "Plain().apply_gradients([(x, tf.Variable(x))])",
    "optimizer of an eager model": OPTIMIZER + "keras.Sequential().compile(Plain(), run_eagerly=True)",
    "constraint in an eager update": CLIPPED + f"tf.function(model)(x)\ndef f(gradients):\n    {UPDATE}",
    "constraint of an eager model": CLIPPED + "model.compile('sgd', run_eagerly=True)\nmodel.fit(x, x)",
    "rate of an eager loop": "keras.optimizers.SGD(lambda: peek(tf.ones(()))).apply_gradients([])",
    "rate in a callback": "class A(keras.callbacks.Callback):\n    def on_epoch_end(self, epoch):\n        peek(self.model.optimizer.learning_rate)",
}  # fmt: skip


@pytest.mark.parametrize("name", TRACED)
def test_traced(name):
    found = findings({"a.py": HEADER + TRACED[name]})
    assert [(f.rule, f.function) for f in found] == [("numpy-on-tensor", "peek")]


@pytest.mark.parametrize("name", QUIET)
def test_quiet(name):
    assert not findings({"a.py": HEADER + QUIET[name]})


def test_a_test_does_not_show_how_a_metric_is_used():
    files = {"a.py": HEADER + METRIC, "test_a.py": "import tensorflow\nimport a\na.Last().result()"}
    assert [f.function for f in findings(files)] == ["peek"]


FACTORIES = """\
def make():
    def inner(v):
        return v.numpy()
    return inner
def make_object():
    class Sampler:
        def __call__(self, v):
            return v.numpy()
    return Sampler()
class Space:
    @property
    def encoder(self):
        return lambda v: v.numpy()
"""


@pytest.mark.parametrize(
    ("entry", "line"), [("make", 3), ("make.inner", 3), ("make_object", 8), ("Space.encoder", 13)]
)
def test_entry_reaches_what_it_returns(entry, line):
    assert [f.line for f in findings({"a.py": FACTORIES}, entry_points=(f"a:{entry}",))] == [line]


BUILDER = """\
import keras
import numpy as np
import tensorflow as tf
clean = keras.Input((4,), batch_size=2)
{}
model = keras.Model(clean, out)
"""


@pytest.mark.parametrize(
    ("code", "is_frozen"),
    [
        ("noise = 0.1 * tf.random.normal((2, 4))\nout = clean + noise", True),
        ("out = keras.layers.Add()([clean, tf.random.uniform((2, 4))])", True),
        ("out = clean * np.random.normal(size=(2, 4))", True),
        ("out = clean @ tf.random.normal((4, 4))", False),
        ("out = clean + tf.random.normal((1, 4))", False),
        ("out = clean + tf.random.normal((4,))", False),
        ("out = clean + tf.Variable(tf.random.normal((2, 4)))", False),
        ("out = clean + tf.random.normal(tf.shape(clean))", False),
    ],
)
def test_noise_drawn_while_a_model_is_built(code, is_frozen):
    found = findings({"a.py": BUILDER.format(code)}, keras=2)
    assert [f.rule for f in found] == ["frozen-random"] * is_frozen


OWN_OPTIMIZER = """\
import tensorflow as tf
class Decayed(tf.keras.optimizers.Optimizer):
    def _resource_apply_dense(self, grad, var):
        decay = self._get_hyper("decay", var.dtype)
        if isinstance(decay, tf.keras.optimizers.schedules.LearningRateSchedule):
            decay = decay(self.iterations)
        if decay > 0.0:
            grad += decay * var
        return var.assign_sub(grad)
"""
OWN_METRIC = """\
import tensorflow as tf
class Rows(tf.keras.metrics.Metric):
    @tf.function
    def update_state(self, y_true, y_pred, sample_weight=None):
        return tf.range(y_true.shape[0])
"""


@pytest.mark.parametrize(
    ("library", "use", "rule"),
    [
        (OWN_OPTIMIZER, "Decayed('d').apply_gradients([(x, tf.Variable(x))])", "no-autograph"),
        (OWN_METRIC, "Rows().update_state(x, x)", "none-dimension"),
    ],
)
def test_a_tests_sample_does_not_settle_how_a_hook_is_called(library, use, rule):
    test = f"from library import *\nimport tensorflow as tf\n@unseen\ndef test_it():\n    x = tf.ones((2, 2))\n    {use}\n"
    found = findings({"library.py": library, "test_library.py": test}, keras=2)
    assert [each.rule for each in found] == [rule]
