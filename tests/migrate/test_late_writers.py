"""Code that is named before a graph is made, and runs after it, can leave that graph stale."""

import pytest

from execution import difference, run
from support import migrated

PROGRAM = """\
import numpy as np
import tensorflow as tf

STATE = {{"scale": 1.0}}


def observe(x):
    STATE["scale"] = 4.0
    return x


{generator}def shrink(x):
    return x / np.float32(STATE["scale"])


def main():
    STATE["scale"] = 1.0
    data = tf.data.Dataset.from_tensor_slices([1.0, 2.0])
    first = {first}
    second = data.map(lambda x: tf.numpy_function(shrink, [x], tf.float32))
    list(first)
    return list(second)
"""
GENERATOR = "def observed():\n    yield observe(np.float32(2))\n\n\n"
LATE = [
    "data.map(lambda x: tf.numpy_function(observe, [x], tf.float32))",
    "tf.data.Dataset.from_generator(observed, tf.float32)",
    "observed()",
    "map(observe, [1.0])",
    "(observe(x) for x in [1.0])",
]


def removal_of_shrink(first):
    before = {
        "program.py": PROGRAM.format(first=first, generator=GENERATOR * ("observed" in first))
    }
    after, escapes = migrated(before)
    expected = run(before, eager=False)
    assert not expected.error
    assert not difference(expected, run(after, eager=False))
    return next(each.status for each in escapes if each.target == "shrink")


@pytest.mark.parametrize("first", LATE)
def test_a_writer_that_runs_later_holds_the_reader(first):
    assert removal_of_shrink(first) == "kept"


def test_a_writer_that_has_run_does_not():
    assert removal_of_shrink("[observe(1.0)]") == "removed"
