"""`migrate --run` and `fix --run`, on the owner's own command."""

import json
import os
from pathlib import Path

import pytest

from support import graphsafe_command, project
from verifying import PYTHON

CELLS = [
    """\
%matplotlib inline
import pickle
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

open("runs", "a").write("x")
stored = pickle.dumps(np.arange(12, dtype=np.uint8).reshape(4, 3))
level, other = tf.Variable([0.0, 0.0, 0.0]), tf.Variable(0.0)
tuning = SimpleNamespace(target=1.0)""",
    """\
for pixels in pickle.loads(stored):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum((level - pixels / 255 + tf.random.normal([3])) ** 2)
    level.assign_sub(0.1 * tape.gradient(loss, level))
    print(float(loss))""",
    """\
for turn in range(4):
    with tf.GradientTape() as tape:
        miss = (other - tuning.target) ** 2
    other.assign_sub(0.1 * tape.gradient(miss, other))
    setattr(tuning, "".join(["tar", "get"]), float(turn))""",
]
STEP = """\
import tensorflow as tf

weight = tf.Variable(0.0)
for target in tf.constant([1.0, 2.0]):
    with tf.GradientTape() as tape:
        loss = (weight - target) ** 2
    weight.assign_sub(0.1 * tape.gradient(loss, weight))
"""
HIDDEN = """\
import pydoc

import tensorflow as tf

traced = pydoc.locate("tensorflow.function")


def centre(x):
    return x - x.numpy().mean()


def halve(x):
    return x.numpy() / 2


def explode(x):
    raise KeyError("no fix helps")


print(traced(centre)(tf.constant([1.0, 3.0])).numpy())
print(traced(halve)(tf.constant([1.0, 3.0])).numpy())
explode(1)
"""


def test_a_notebook_is_watched_rewritten_and_proved(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(PYTHON).parent), prepend=os.pathsep)
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": c} for c in CELLS]
    with project({"fit.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4})}):
        unaided = json.loads(graphsafe_command("migrate", "--format", "json").stdout)
        assert not unaided["changed"]
        assert not Path("runs").exists()
        done = graphsafe_command("migrate", "--run", "--format", "json", "--", "fit.ipynb")
        written = ["".join(c["source"]) for c in json.loads(Path("fit.ipynb").read_text())["cells"]]
        assert Path("runs").read_text() == "xxx"
    report = json.loads(done.stdout)
    assert done.stderr.startswith("The command will run 3 times, or up to 8")
    proved, changing = report["escapes"]
    assert (proved["status"], proved["safety"]) == ("removed", "unsafe")
    assert changing["held_by"]["call"] == "tuning.target"
    assert "changed between calls" in changing["held_by"]["reason"]
    assert [(f["verdict"], f["cell"], f["line"]) for f in report["functions"]] == [("equal", 2, 2)]
    assert report["program"]["verdict"] == "equal"
    assert report["program"]["detail"] == "4 printed numbers and 2 variables"
    assert "@tf.function\ndef train_step(pixels)" in written[1]
    assert (written[0], written[2]) == (CELLS[0], CELLS[2])


def test_fix_goes_round_and_names_the_line_that_still_stops_it():
    with project({"run.py": HIDDEN}):
        assert graphsafe_command("check").returncode == 0  # reading cannot tell what is traced
        done = graphsafe_command("fix", "--run", "--", PYTHON, "run.py")
        written = Path("run.py").read_text()
    assert "x - tf.reduce_mean(" in written
    assert "x.numpy()" not in written
    assert "Wrote run.py: 2 findings fixed. The command ran 4 times." in done.stdout
    assert 'still stops at run.py:17, `raise KeyError("no fix helps")`' in done.stdout
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["migrate", "--run"], "needs a command"),
        (["fix", "--run", "--"], "needs a command"),
        (["migrate", "--run", "--interactive", "--", "true"], "--interactive has no use"),
        (["migrate", "--run", "--", "absent.ipynb"], "absent.ipynb: cannot be run: no such file"),
        (["migrate", "--run", "--", PYTHON, "-c", "1 / 0"], "ZeroDivisionError"),
    ],
)
def test_bad_use_is_named_and_writes_nothing(arguments, words):
    with project({"train.py": STEP}):
        done = graphsafe_command(*arguments)
        assert Path("train.py").read_text() == STEP
    assert done.returncode == 2
    assert words in done.stderr


def test_a_step_that_the_command_never_runs_stays():
    with project({"train.py": STEP}):
        done = graphsafe_command("migrate", "--run", "--", PYTHON, "-c", "print(1)")
        assert Path("train.py").read_text() == STEP
    assert "the command never ran it" in done.stdout
    assert "Wrote nothing: 0 of 1 escape removed. The command ran 1 time." in done.stdout


def test_without_run_the_dashes_only_end_the_options():
    with project({"train.py": STEP, "other.py": STEP}):
        done = graphsafe_command("migrate", "--", "train.py")
        assert Path("other.py").read_text() == STEP
    assert "removed, as train_step()" in done.stdout


TWO_TAPES = """\
import tensorflow as tf

class Agent:
    def __init__(self):
        self.actor, self.critic = (tf.keras.layers.Dense(1, kernel_initializer="ones") for _ in "ab")

    def learn(self, x):
{}{}
agent, history = Agent(), []
for x in tf.ones((3, 1, 2)):
    agent.learn(x)
"""
TAPE = """\
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(self.{0}(x))
        for weight, slope in zip(self.{0}.weights, tape.gradient(loss, self.{0}.weights)):
            weight.assign_sub(slope)
        history.append(float(loss))
"""


def test_each_step_of_one_method_is_compared():
    with project({"run.py": TWO_TAPES.format(TAPE.format("critic"), TAPE.format("actor"))}):
        done = graphsafe_command("verify", "--migrate", "--format", "json", "--", PYTHON, "run.py")
    verdicts = {each["name"]: each["verdict"] for each in json.loads(done.stdout)["functions"]}
    assert verdicts == {"Agent._train_critic": "equal", "Agent._train_actor": "equal"}


def test_a_command_that_fails_is_quoted_with_its_error_and_not_its_code():
    with project({"run.py": STEP + "raise KeyError(str(6 * 7))\n"}):
        done = graphsafe_command("migrate", "--run", "--", PYTHON, "run.py")
    assert "exited with code 1 (KeyError: '42')" in done.stderr


BEHIND_A_CRASH = """\
import keras
import tensorflow as tf


class Doubling(keras.layers.Layer):
    def call(self, x):
        if tf.reduce_sum(x) > 0:
            x = x * 2
        return x


inputs = keras.Input((3,))
model = keras.Model(inputs, Doubling()(tf.nn.relu(inputs)))
print(model.predict(tf.ones((2, 3)), verbose=0).sum())
"""


def test_fix_keeps_a_safe_fix_of_code_that_the_original_stops_short_of():
    with project({"run.py": BEHIND_A_CRASH}):
        done = graphsafe_command("fix", "--run", "--", PYTHON, "run.py")
    assert "Wrote run.py: 2 findings fixed." in done.stdout
    assert done.returncode == 0
