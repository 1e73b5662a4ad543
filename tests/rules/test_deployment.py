"""Faults that show only in another process, or on another kind of machine."""

import subprocess
import sys

import pytest

import graphsafe
from graphsafe import migrate
from graphsafe.explain import explain
from support import ROOT, findings, graphsafe_command, project

MODEL = """\
import keras
import tensorflow as tf

class Sharpen(keras.layers.Layer):
    def call(self, images):
        return tf.image.resize(images, (4, 4), "bicubic")

model = keras.Sequential([keras.Input((2, 2, 1)), Sharpen(){}])
model.compile(loss="mse"{})
"""


def test_saved_py_function_fails_in_another_process():
    pytest.importorskip("tensorflow")
    program = (ROOT / "fixtures/export-py-function/example-reported/before.py").read_text()
    load = "import tensorflow as tf; tf.saved_model.load('sorter').order([1.0])"
    with project({"program.py": program}):
        exec(compile(program + "main()", "program.py", "exec"), {"__name__": "program"})
        error = subprocess.run([sys.executable, "-c", load], capture_output=True, text=True).stderr
        assert "export-py-function" in explain("-", graphsafe.load_settings, lambda: error), error


def test_gpu_setting_compiles_keras_3_models():
    def rules_found(layers="", options="", **settings):
        return [each.rule for each in findings({"a.py": MODEL.format(layers, options)}, **settings)]

    assert rules_found(gpu=True) == ["xla-unsupported-op"]
    assert not rules_found()
    assert not rules_found(gpu=True, keras=2)
    assert not rules_found(options=", jit_compile=False", gpu=True)
    assert not rules_found(layers=", keras.layers.RandomZoom(0.1)", gpu=True)


def test_gpu_setting_and_flag():
    with project({"a.py": MODEL.format("", "")}) as root:
        assert "xla-unsupported-op" in graphsafe_command("check", "--gpu").stdout
        (root / "pyproject.toml").write_text("[tool.graphsafe]\ngpu = 1\n")
        assert "'gpu' must be true or false" in graphsafe_command("check").stderr


def test_migrate_names_the_op_that_a_removal_would_expose():
    files = {
        "a.py": MODEL.format("", ", run_eagerly=True"),
        "pyproject.toml": "[tool.graphsafe]\ngpu = true\n",
    }
    with project(files):
        plan = migrate.plan(["."], graphsafe.load_settings, True)
    assert not plan.changes and "XLA cannot run tf.image.resize" in repr(plan.escapes)
