"""A graph holds a model as it was at the trace, and leaves its own tensors in the model's layers."""

import pytest

from execution import difference, run
from support import migrated

PROGRAM = """\
import numpy as np
import tensorflow as tf

X = np.arange(8, dtype="float32").reshape(4, 2) / 8
scale = tf.keras.layers.Normalization()
scale.adapt(X)
dense = tf.keras.layers.Dense(2, kernel_initializer="ones", {options})
model = tf.keras.Sequential([tf.keras.Input((2,)), scale, dense])
model.compile(tf.keras.optimizers.SGD(0.1), "mse")
other = tf.keras.optimizers.Adam(0.1)


def penalty():
    return sum(model.losses)


def update_other(gradients):
    other.apply_gradients(zip(gradients, model.trainable_variables))


def step(x, late):
    with tf.GradientTape() as tape:
        {first}
        loss = tf.reduce_sum(model(x) ** 2) + penalty()
    gradients = tape.gradient(loss, model.trainable_variables)
    {update}
    return loss


def main():
    seen = []
    for epoch in range(3):
        seen.append(float(step(tf.constant(X), {late})))
        {between}
    return seen
"""
PLAIN = "for v, g in zip(model.trainable_variables, gradients):\n        v.assign_sub(0.01 * g)"
COMPILED = "model.optimizer.apply_gradients(zip(gradients, model.trainable_variables))"
ACTIVE = 'activity_regularizer="l1"'


def is_decorated(unsafe=True, **parts):
    given = {"options": "", "first": "", "update": PLAIN, "late": "False", "between": ""} | parts
    before = {"program.py": PROGRAM.format(**given)}
    after, _ = migrated(before, unsafe=unsafe)
    expected = run(before, eager=False)
    assert not expected.error
    assert not difference(expected, run(after, eager=False))
    return "@tf.function\ndef step" in after["program.py"]


@pytest.mark.parametrize(
    "between",
    [
        "scale.adapt(X * epoch + 3)",
        "model.layers[0].adapt(X * epoch + 3)",
        "tf.keras.utils.set_random_seed(0)\n        if epoch == 1 and not dense.lora_enabled:\n            dense.enable_lora(1)",
    ],
)
def test_a_method_that_remakes_a_layer_holds_the_step(between):
    assert not is_decorated(between=between)


def test_a_method_that_is_not_known_is_not_safe():
    assert not is_decorated(unsafe=False, between="dense.rematerialized_call(dense.call)")


def test_methods_that_read_or_assign_do_not():
    between = "model.set_weights(model.get_weights()); model.count_params(); model.compile('sgd')"
    assert is_decorated(unsafe=False, between=between)


def test_compile_holds_a_step_that_uses_what_it_sets():
    assert is_decorated(update=COMPILED)
    assert not is_decorated(update=COMPILED, between="model.compile(tf.keras.optimizers.SGD(0.5))")


@pytest.mark.parametrize("read", ["sum(model.losses)", "penalty()"])
def test_losses_that_are_read_after_the_step_hold_it(read):
    assert not is_decorated(options=ACTIVE, between=f"seen.append(float({read}))")
    assert is_decorated(options=ACTIVE, between=f"model(X)\n        seen.append(float({read}))")
    assert is_decorated(options='kernel_regularizer="l1"', between=f"seen.append(float({read}))")


def test_losses_that_are_read_before_the_steps_own_call_hold_it():
    assert not is_decorated(options=ACTIVE, first="x = x + penalty()")


@pytest.mark.parametrize(
    "update",
    [
        "if late:\n        update_other(gradients)",
        "is_due = not late\n    if is_due:\n        return loss\n    update_other(gradients)",
    ],
)
def test_an_optimizer_that_only_a_later_trace_would_build_holds_the_step(update):
    assert not is_decorated(update=update, late="epoch > 0")


MASKED = """\
import numpy as np
import tensorflow as tf

layers = tf.keras.layers
tf.keras.utils.set_random_seed(0)
IDS = tf.constant([[1, 2, 0, 0], [3, 0, 0, 0]])
embedding, rnn = layers.Embedding(4, 2, mask_zero=True), layers.GRU(1)
tagger = tf.keras.Sequential([embedding, layers.Dense(4)])
classifier = tf.keras.Sequential([embedding, layers.GRU(3), layers.Dense(4)])
entropy = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def test_step(x):
    return {inside}


def scored(labels, outputs):
    return float(entropy(labels, outputs))


def main():
    seen = []
    for _ in range(2):
        result = test_step({given})
        seen.append({use})
    return seen
"""


@pytest.mark.parametrize(
    ("given", "inside", "use", "goes"),
    [
        ("embedding(IDS)", "rnn(x)", "result", False),
        ("embedding(IDS) * 2", "rnn(x)", "result", True),
        ("IDS", "rnn(embedding(x))", "result", True),
        ("IDS", "tagger(x)", "scored(IDS, result)", False),
        ("IDS", '{"tags": tagger(x)}', 'scored(IDS, result["tags"])', False),
        ("IDS", "tagger(x)", "tf.argmax(result, -1)", True),
        ("IDS", "classifier(x)", "scored(IDS[:, 0], result)", True),
    ],
)
def test_a_mask_that_is_needed_across_the_steps_edge_holds_it(given, inside, use, goes):
    before = {"program.py": MASKED.format(given=given, inside=inside, use=use)}
    after, [escape] = migrated(before, unsafe=not goes)
    assert (escape.status == "removed") is goes
    assert not difference(run(before, eager=False), run(after, eager=False))
