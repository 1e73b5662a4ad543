"""`verify` on whole programs: Keras, tf.data and training loops, whose results it must not alter."""

import subprocess
from pathlib import Path

from execution import KERAS_VERSION
from graphsafe import rules
from support import fixtures, project
from verifying import PYTHON, commit_and_edit, sides, verify

TRAINING = """\
import random

import numpy as np
import tensorflow as tf
from tensorflow import keras

keras.utils.set_random_seed(1)
«tf.config.run_functions_eagerly(True)→»


class Scale(keras.layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=(), initializer="ones")

    def call(self, x):
        return «x * self.gain→self.gain * x»


class Penalised(keras.layers.Layer):
    def call(self, x):
        self.add_loss(«0.01→0.02» * tf.reduce_mean(x**2))
        return x


class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = keras.layers.Dense(4, activation="tanh")
        self.norm = keras.layers.BatchNormalization()
        self.drop = keras.layers.Dropout(0.2)
        self.scale = Scale()
        self.out = keras.layers.Dense(1)

    def call(self, x, training=False):
        x = self.drop(self.norm(self.hidden(x), training=training), training=training)
        return self.out(self.scale(x))


def peak_loss(y_true, y_pred):
    error = tf.abs(y_true - y_pred)
    return tf.reduce_mean(error) / «error.numpy().max()→tf.stop_gradient(tf.reduce_max(error))»


def static_batch(y_true, y_pred):
    return tf.reduce_sum(y_pred) / «len(y_pred.numpy())→y_pred.shape[0]»


class Hits(keras.metrics.Metric):
    def __init__(self):
        super().__init__(name="hits")
        self.hits = self.add_weight(name="hits", shape=(), initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        near = tf.abs(y_true - y_pred) < 1
        self.hits.assign_add(«float(near.numpy().sum())→tf.reduce_sum(tf.cast(near, tf.float32))»)

    def result(self):
        return self.hits + 0


def branching(y_true, y_pred):
    «→# Keras 3 runs this without AutoGraph.»
    if tf.reduce_mean(y_pred)«.numpy()→» > 0:
        return tf.constant(1.0)
    return tf.constant(0.0)


def jitter(x):
    x += «np.random.normal() + random.random()→tf.random.normal([]) + tf.random.uniform([])»
    return x + tf.random.normal([], seed=3)


def centre(x):
    return «x.numpy() - x.numpy().mean()→x - tf.reduce_mean(x)»


def rows():
    generator = np.random.default_rng(0)
    while True:
        yield generator.random(3, np.float32), generator.random(1, np.float32)


net, optimizer, mean = Net(), keras.optimizers.Adam(0.01), keras.metrics.Mean()


«→@tf.function»
def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((net(x, training=True) - y) ** 2)
    weights = net.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    mean.update_state(loss)
    with open("steps.log", "a") as file:
        file.write("step")
    return loss


def main():
    signature = tf.TensorSpec([3]), tf.TensorSpec([1])
    endless = tf.data.Dataset.from_generator(rows, output_signature=signature)
    endless = endless.map(
        lambda x, y: («tf.ensure_shape(tf.py_function(centre, [x], tf.float32), [3])→centre(x)», y)
    )
    x, y = next(iter(endless.batch(10)))
    for _ in range(3):
        print(float(train_step(x, y)), float(tf.random.normal([], seed=3)))
    print(float(jitter(x[0, 0])))
    model = keras.Sequential([Penalised(), keras.layers.Dense(1)])
    metrics = [Hits(), static_batch, branching]
    model.compile("sgd", peak_loss, metrics=metrics«, run_eagerly=True→»)
    print(model.fit(x.numpy(), y.numpy(), batch_size=4, shuffle=False, verbose=0).history)
    print([w.tolist() for w in net.get_weights()], float(mean.result()), optimizer.iterations.numpy())
    print(np.random.rand(), random.random(), float(tf.random.normal([])), open("steps.log").read())


main()
"""


def test_training_is_compared_and_goes_on_undisturbed():
    with project({"train.py": sides(TRAINING)[0]}):
        plain = subprocess.run([PYTHON, "train.py"], capture_output=True, text=True, check=True)
    with project({}):
        commit_and_edit({"train.py": TRAINING})
        verified = verify("--against", "HEAD", "--", PYTHON, "train.py")
        assert Path("train.py").read_text() == sides(TRAINING)[1]
    printed = plain.stdout.splitlines()
    assert [line for line in verified.output.splitlines() if line in printed] == printed
    assert verified.verdicts == {
        "Scale.call": "equal",
        "Penalised.call": "differs",
        "peak_loss": "equal",
        "static_batch": "fails",  # once the last batch is shorter, Keras traces with None
        "Hits.update_state": "equal",
        "Hits.result": "equal",
        "branching": "fails" if KERAS_VERSION == 3 else "equal",
        "jitter": "equal",
        "centre": "equal",
        "train_step": "equal",
        "main.<lambda>": "equal",
    }
    assert "losses" in verified.functions["Penalised.call"]["detail"]
    assert verified.functions["train_step"]["calls"] == 3


EACH_PROGRAM = """\
import importlib, os, sys
import tensorflow as tf

def consume(value):
    if isinstance(value, (list, tuple, tf.data.Dataset)):
        for item in value:
            consume(item)

for name in sorted(os.listdir()):
    consume(importlib.import_module(name.removesuffix(".py")).main())
"""
# Their originals have no answer even eagerly, or change only the code that drives them.
UNCOMPARABLE = {
    "changing-argument",
    "function-per-call",
    "unrolled-data",
    "dataset-as-bytes",
    "element-arguments",
    "example-in-graph",
    "signature-mismatch",
    "stale-value",
    "text-column",
}


def test_the_fix_of_each_rule_comes_out_equal():
    examples = [f for f in fixtures() if f.folder.name.startswith("example") and f.is_fixed]
    files = {
        fixture.rule.replace("-", "_") + ".py": fixture.text("before.py")
        for fixture in examples
        if fixture.rule in set(rules.names()) - UNCOMPARABLE
        if not (fixture.folder / "expected.py").exists()
    }
    with project(files):
        verified = verify("--unsafe", "--keras", "3", "--", PYTHON, "-c", EACH_PROGRAM)
        assert {path.name: path.read_text() for path in Path().iterdir()} == files
    functions = verified.document["functions"]
    assert [function for function in functions if function["verdict"] != "equal"] == []
    assert {function["path"] for function in functions} == set(files)
    assert verified.code == 0
