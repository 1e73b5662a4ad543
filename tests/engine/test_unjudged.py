"""After a fix, no call that may still stop the graph goes unmentioned."""

import graphsafe
from support import FAULTY, graphsafe_command, project

PROGRAM = """\
import numpy as np
import tensorflow as tf
import vendor

@tf.function
def step(x: tf.Tensor):
    return scaled(np.square(x))

def scaled(x):
    return x * vendor.schedule().rate.numpy()

@tf.function
def other(x):
    return vendor.shift(x)
"""


def test_fix_names_the_calls_of_its_own_graph():
    with project({"program.py": PROGRAM}):
        done = graphsafe_command("fix", "--unsafe")
    assert "program.py:9: not judged: `vendor.schedule().rate.numpy`" in done.stdout
    assert "may still not trace: it has 2 calls" in done.stdout
    assert "vendor.shift" not in done.stdout
    assert done.returncode == 0


def test_a_graph_that_is_all_in_sight_has_none():
    known = PROGRAM.replace("vendor.schedule().rate.numpy()", "np.random.rand()")
    for text in (FAULTY, known):
        with project({"program.py": text}):
            plan = graphsafe.plan_fixes(unsafe=True)
        assert plan.fixed
        assert not plan.unjudged
