"""Faults that no single call among the first ones shows."""

from support import project
from verifying import PYTHON, commit_and_edit, verify

FUNCTIONS = """\
import numpy as np
import tensorflow as tf

options = {"gain": 1.0}
calls = 0


def flips_apart(image, mask):
    «if np.random.random() < 0.5:
        image, mask = image[::-1], mask[::-1]→if tf.random.uniform([]) < 0.5:
        image = image[::-1]
    if tf.random.uniform([]) < 0.5:
        mask = mask[::-1]»
    return image + tf.random.uniform([]), mask


def flips_together(image, mask):
    if «np.random.random()→tf.random.uniform([])» < 0.5:
        image, mask = image[::-1], mask[::-1]
    return image + tf.random.uniform([]), mask


def no_longer_raises(x):
    return «np.float32(np.max(x.numpy()[x.numpy() > 0]))→tf.stop_gradient(tf.reduce_max(x[x > 0]))»


def raises_another_type(x):
    «if x < 0:
        raise ValueError("negative")→tf.debugging.assert_non_negative(x)»
    return x * 2


def raises_under_a_wide_handler(x):
    «if x < 0:
        raise ValueError("negative")→tf.debugging.assert_non_negative(x)»
    return x * 2


def list_for_a_dataset(x):
    return «[x, x + 1]→tf.stack([x, x + 1])»


«→@tf.function»
def late_setting(x):
    return x * options["gain"] + 0 * calls
"""
DRIVER = """\
from contextlib import suppress

import tensorflow as tf

import functions as f

for flips in (f.flips_apart, f.flips_together):
    flips(tf.constant([0.0, 1.0, 4.0, 9.0]), tf.constant([1, 1, 0, 0]))
for sign in (1.0, -1.0):
    with suppress(ValueError):
        f.no_longer_raises(tf.constant([sign, 2 * sign]))
    try:
        f.raises_another_type(tf.constant(sign))
    except ValueError:
        pass
    try:
        f.raises_under_a_wide_handler(tf.constant(sign))
    except Exception:
        pass
list(tf.data.Dataset.range(2).map(f.list_for_a_dataset))
for call in range(1, 44):
    f.calls = call
    f.options["gain"] = 1.0 if call < 41 else 2.0
    f.late_setting(tf.constant(1.0))
"""
EXPECTED = {
    "flips_apart": ("differs", "do not vary together"),
    "flips_together": ("equal", "random"),
    "no_longer_raises": ("differs", "it returns, where the original raises ValueError"),
    "raises_another_type": ("differs", "`except ValueError` no longer catches"),
    "raises_under_a_wide_handler": ("equal", ""),
    "list_for_a_dataset": ("differs", "not a tuple"),
    "late_setting": ("differs", "call 41"),
}


def test_each_is_named():
    with project({}):
        commit_and_edit({"functions.py": FUNCTIONS, "driver.py": DRIVER})
        verified = verify("--against", "HEAD", "--", PYTHON, "driver.py")
    assert verified.verdicts == {name: verdict for name, (verdict, _) in EXPECTED.items()}
    for name, (_, words) in EXPECTED.items():
        assert words in verified.functions[name]["detail"]
    assert verified.code == 1


def test_a_switch_that_goes_alone_has_the_program_compared():
    program = """\
import numpy as np
from tensorflow import keras

drop = keras.layers.Dropout(0.1, seed=1)
model = keras.Sequential([keras.Input((2,)), drop, keras.layers.Dense(1)])
model.compile("sgd", "mse"«, run_eagerly=True→»)
for drop.rate in (0.1, 0.9):
    model.train_on_batch(np.ones((4, 2)), np.ones((4, 1)))
"""
    with project({}):
        commit_and_edit({"train.py": program})
        verified = verify("--against", "HEAD", "--", PYTHON, "train.py")
    assert not verified.functions
    assert verified.document["program"]["verdict"] == "differs"
    assert "ends with other values" in verified.document["program"]["detail"]
    assert verified.code == 1
