"""A part of a statement that gets a name of its own must not overtake a draw or an assignment."""

import pytest

from execution import difference, run
from support import migrated

PROGRAM = """\
import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
DTYPE = "".join(["float", "32"])
net = tf.keras.Sequential([tf.keras.layers.Dense(8, dtype=DTYPE), tf.keras.layers.{layer}])
X = tf.ones((3, 2), DTYPE)


def residual():
    return tf.reduce_sum(net(X * 2, training=True))


def train_step(target):
    return {loss}


def main():
    return [train_step(np.ones(8) * n) for n in range(3)]
"""
ERROR = "tf.reduce_sum((net(X, training=True) - target) ** 2)"
DROPS, PLAIN = "Dropout(0.5, dtype=DTYPE)", "ReLU(dtype=DTYPE)"


@pytest.mark.parametrize(
    ("layer", "loss", "causes"),
    [
        (DROPS, f"residual() + {ERROR}", ("runs-twice",)),
        (DROPS, f"{ERROR} + residual()", ()),
        (PLAIN, f"residual() + {ERROR}", ()),
    ],
)
def test_an_operand_that_is_named_for_its_dtype(layer, loss, causes):
    before = {"program.py": PROGRAM.format(layer=layer, loss=loss)}
    after, [escape] = migrated(before)
    assert escape.causes == causes
    assert not difference(run(before, eager=False), run(after, eager=False))


def test_a_call_that_draws_is_not_repeated_where_it_cannot_be_named():
    loss = "(lambda: tf.reduce_sum((net(X, training=True) - target) ** 2))()"
    before = {"program.py": PROGRAM.format(layer=DROPS, loss=loss)}
    after, [escape] = migrated(before, unsafe=True)
    assert (after, escape.causes) == (before, ("runs-twice",))
