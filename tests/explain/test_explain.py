"""`rules`, `explain`, and the pages that are generated from the rules."""

import runpy
import subprocess
import sys

import pytest

import graphsafe
from graphsafe import rules
from graphsafe.cli import main
from graphsafe.explain import explain
from support import FAULTY, ROOT, graphsafe_command, project


def test_generated_pages_are_current():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generator["EXAMPLES"].read_text("utf-8") == generator["examples"]()
    assert generator["REFERENCE"].read_text("utf-8") == generator["reference"]()


def test_public_api_is_documented():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in graphsafe.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize("name", rules.names())
def test_every_rule_is_listed_and_explained(name, capsys):
    assert main(["rules"]) == main(["explain", name]) == 0
    output = capsys.readouterr().out
    assert all(
        part in output for part in (f"{name} ", "\nWhy: ", "\nFix: ", "\nSafety: ", "\nBefore:")
    )


def test_misspelt_rule(capsys):
    assert main(["explain", "frozen-randon"]) == 2
    assert "did you mean 'frozen-random'?" in capsys.readouterr().err


def test_line(capsys):
    with project({"a.py": FAULTY}):
        main(["explain", "a.py:7"])
        traced = capsys.readouterr().out
        main(["explain", "a.py:15"])
    assert "Traced with AutoGraph: Dataset.filter at a.py:15 -> keep -> is_wanted" in traced
    assert "label: symbolic tensor, dtype int64, shape ()" in traced
    assert "WANTED: Python set of 2" in traced
    assert "Not traced" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["tensor-comprehension", "numpy-on-tensor", "tensor-unpacking"])
def test_real_traceback_with_and_without_the_source(name):
    pytest.importorskip("tensorflow")
    program = (ROOT / "fixtures" / name / "example/before.py").read_text()
    with project({"train.py": program + "main()\n"}):
        traceback = subprocess.run(
            [sys.executable, "train.py"], capture_output=True, text=True
        ).stderr
        line = graphsafe.check().findings[0].line
        beside = graphsafe_command("explain", "-", stdin=traceback).stdout
    elsewhere = graphsafe_command("explain", "-", stdin=traceback).stdout
    for output in (beside, elsewhere):
        assert f"train.py:{line}" in output and output.endswith(f"graphsafe explain {name}\n")


OLD_FRAMES = {
    "autograph": "in user code:\n\n    <ipython-input-7-0a1b>:4 rows  *\n        @\n"
    "    /usr/lib/python3.7/site-packages/tensorflow/ops.py:505 __iter__\n        self._no()\n",
    "ipython 7": "<ipython-input-7-0a1b> in rows(x)\n      3     n = 1\n----> 4     @\n      5 \n",
    "ipython 8": "Cell In[7], line 4, in rows(x)\n      3     n = 1\n----> 4     @\n",
}


@pytest.mark.parametrize("frames", OLD_FRAMES)
@pytest.mark.parametrize(
    ("code", "error", "rule"),
    [
        ("[f(r) for r in x]", "iterating over tf.Tensor is not allowed", "tensor-comprehension"),
        ("h, w = x", "iterating over `tf.Tensor` is not allowed: AutoGraph", "tensor-unpacking"),
        ("h, w = x", "Tensor objects are only iterable when eager", "tensor-unpacking"),
        ("x in [1]", "using a `tf.Tensor` as a Python `bool` is not allowed", "tensor-lookup"),
        ("x in {1}", "Tensor is unhashable if Tensor equality is enabled", "tensor-lookup"),
        (
            "f(x)",
            "Failed to convert object of type <class 'tensorflow.python.data.ops."
            "dataset_ops._VariantDataset'> to Tensor. Contents: <_VariantDataset shapes: (None,)>",
            "dataset-as-bytes",
        ),
        (
            "f(x)",
            "Failed to convert object of type <class 'list'> to Tensor. Contents: [None, 4].",
            "none-dimension",
        ),
        ("f(x)", "Cannot convert a symbolic Tensor (x:0) to a numpy array.", "numpy-on-tensor"),
        (
            "if x:",
            '"y" has dtype int32 in the TRUE branch, but dtype=int64 in the FALSE branch.',
            "branch-mismatch",
        ),
    ],
)
def test_older_wordings(frames, code, error, rule):
    pasted = f"{OLD_FRAMES[frames].replace('@', code)}\nTypeError: {error}"
    output = explain("-", graphsafe.load_settings, lambda: pasted)
    assert f":4\n    {code}\n" in output and output.endswith(f"graphsafe explain {rule}\n")


@pytest.mark.parametrize(
    ("error", "rules_named"),
    [
        ("iterating over tf.Tensor is not allowed", ["tensor-comprehension", "tensor-unpacking"]),
        ("Failed to convert object of type to Tensor. Contents: <MapDataset (None,)>", ["dataset-as-bytes"]),
    ],
)  # fmt: skip
def test_an_older_error_alone(error, rules_named):
    output = explain("-", graphsafe.load_settings, lambda: error)
    assert output.startswith(f"A guess, from the message alone:\n{rules_named[0]}") and all(
        name in output for name in rules_named
    )
    assert "keras3" not in output and "none-dimension" not in output
