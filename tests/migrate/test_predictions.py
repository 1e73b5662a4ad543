"""`predict` in a loop becomes a call on one batch, which on Keras 2 takes a helper."""

import gc
import textwrap

import numpy as np
import pytest

from execution import difference, run
from support import findings, migrated

PROGRAM = """\
import numpy as np
import tensorflow as tf

{top}

def main():
    model = {model}
    {setup}
    state, seen = np.array([0.25, 0.5]), []
    for step in range(3):
        seen.append(model.predict(state[np.newaxis], verbose=0))
        state = state + step
        {later}
    return seen
"""
DENSE = 'tf.keras.layers.Dense(2, kernel_initializer="ones")'
NET = f"""
class Net(tf.keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.dense, self.drop = {DENSE}, tf.keras.layers.Dropout(0.5)

    def call(self, x, training=None):
        y = self.drop(self.dense(x), training=training)
        return {{"y": y, "pair": (y * 2, tf.argmax(y, 1))}}
"""
OWN_STEP = "\n    def predict_step(self, data):\n        return self(data)['y'] + 1\n"
COMPILE = 'model.compile("sgd", "mse"{})'
CALLED = {
    "unbuilt": {},
    "nested outputs and dropout": {"top": NET, "model": "Net()"},
    "compiled first": {"setup": COMPILE.format("")},
    "weights that change": {"later": "model.weights[0].assign_add(tf.ones((2, 2)))"},
    "a name that is taken": {"top": "_PREDICT_GRAPHS = weakref = None"},
}
LEFT_TO_KERAS = {
    "compiled again": {"later": COMPILE.format("")},
    "compiled with XLA": {"setup": COMPILE.format(", jit_compile=True")},
    "a graph that is reset": {"later": "model.predict_function = None"},
    "a strategy": {"top": "STRATEGY = tf.distribute.get_strategy()"},
}


def files(keras=2, top="", model=f"tf.keras.Sequential([{DENSE}])", setup="pass", later="pass"):
    text = PROGRAM.format(top=textwrap.dedent(top), model=model, setup=setup, later=later)
    return {"program.py": text, "pyproject.toml": f"[tool.graphsafe]\nkeras = {keras}\n"}


def converted(before):
    after, escapes = migrated(before)
    assert [(each.status, each.safety) for each in escapes] == [("removed", "safe")]
    assert not findings(after)
    assert migrated(after, unsafe=True) == (after, ())
    expected = run(before, eager=False)
    assert not expected.error
    assert not difference(expected, run(after, eager=False))
    return after["program.py"]


@pytest.mark.parametrize("parts", CALLED.values(), ids=CALLED)
def test_keras_2_calls_the_model_in_a_graph(parts):
    assert "(model, state[np.newaxis])" in converted(files(**parts))


@pytest.mark.parametrize("parts", LEFT_TO_KERAS.values(), ids=LEFT_TO_KERAS)
def test_keras_keeps_a_prediction_that_is_more_than_a_call(parts):
    assert "model.predict_on_batch(state[np.newaxis])" in converted(files(**parts))


@pytest.mark.parametrize("keras", [2, 3])
def test_a_model_with_its_own_step_keeps_predict(keras):
    before = files(keras, top=NET + OWN_STEP, model="Net()")
    after, [escape] = migrated(before, unsafe=True)
    assert after == before
    assert "in its own way" in escape.held_by.reason
    assert not run(before, eager=False).error
    renamed = (
        before["program.py"].replace("predict(", "predict_on_batch(").replace(", verbose=0", "")
    )
    assert run(before | {"program.py": renamed}, eager=False).error


def test_keras_3_needs_no_helper():
    assert "model.predict_on_batch(state[np.newaxis])" in converted(files(keras=3))


def test_the_helper_gives_a_scalar_as_keras_2_does():
    names = {}
    exec(converted(files()), names)
    total = names["_predict"](names["tf"].keras.layers.Lambda(names["tf"].reduce_sum), np.ones(2))
    assert (type(total), total) == (float, 2.0)


def test_a_float64_batch_for_integers_is_no_longer_rounded():
    model = 'tf.keras.Sequential([tf.keras.Input([2], dtype="int32"), tf.keras.layers.Flatten()])'
    before = files(model=model)
    after, [escape] = migrated(before)
    assert (after, escape.causes) == (before, ("rounding",))


def test_the_helper_leaves_a_step_safe():
    step = (
        "with tf.GradientTape() as tape:\n"
        "            loss = tf.reduce_sum(model(tf.ones((1, 2))))\n"
        "        grads = tape.gradient(loss, model.trainable_variables)\n"
        "        optimizer.apply_gradients(zip(grads, model.trainable_variables))"
    )
    _, escapes = migrated(files(setup="optimizer = tf.keras.optimizers.SGD()", later=step))
    assert [(each.status, each.safety) for each in escapes] == [("removed", "safe")] * 2


def test_two_predictions_share_one_helper():
    before = files(later="seen.append(model.predict(np.array([state]), verbose=0))")
    after, escapes = migrated(before)
    assert [each.status for each in escapes] == ["removed"] * 2
    assert after["program.py"].count("def _predict") == after["program.py"].count("weakref.") == 1


def test_the_helper_traces_once_and_keeps_no_model_alive():
    names = {}
    exec(converted(files()), names)
    model, graphs = eval(f"tf.keras.Sequential([{DENSE}])", names), names["_PREDICT_GRAPHS"]
    model.build((None, 2))
    for row in range(4):
        assert names["_predict"](model, np.full((1, 2), row, "f")).tolist() == [[2 * row] * 2]
    assert graphs[model].experimental_get_tracing_count() == 1
    del model
    gc.collect()
    assert not graphs
