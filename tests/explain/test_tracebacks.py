"""`explain -` on what the installed TensorFlow says of each rule's example."""

import json
import logging
import runpy
import traceback
from pathlib import Path

import pytest

import graphsafe
from graphsafe.explain import explain, pages
from support import fixtures, project

pytest.importorskip("tensorflow")

EXAMPLES = {
    each.rule: each
    for each in fixtures()
    if each.folder.name.startswith("example") and pages.page(each.rule).errors
}
del EXAMPLES["text-column"]  # its example fails in Python's own words, far from the finding
OTHER_ERRORS = ("tensor-assert", "tensor-lookup", "host-call")  # the program's own, or `.numpy()`


def explained(output):
    return explain("-", graphsafe.load_settings, lambda: output)


def error_of(path="program.py"):
    try:
        main = runpy.run_path(str(Path(path).resolve()))["main"]
        for result in (main(), main()):
            list(result) if hasattr(result, "element_spec") else None
    except Exception as error:
        own = error.__traceback__.tb_next
        return "".join(traceback.format_exception(type(error), error, own))
    return ""


@pytest.mark.parametrize("rule", EXAMPLES)
def test_error_of_example_leads_to_its_finding(rule):
    if rule.endswith("-column"):
        pytest.importorskip("datasets", reason="needs the `columns` extra")
    with project(EXAMPLES[rule].files("before")):
        output = error_of()
        if not output:
            pytest.skip("it raises nothing on this version")
        answer = explained(output)
        line = next(each.line for each in graphsafe.check().findings if each.rule == rule)
    if rule in OTHER_ERRORS:
        assert "A guess" in answer and f": {rule}: " in answer, output + answer
        return
    assert answer.startswith(f"program.py:{line}:"), output + answer
    assert answer.endswith(f"graphsafe explain {rule}\n")
    with project({}):
        guess = explained(output)
    assert "A guess" in guess and f"{rule}: " in guess and "program.py:" in guess, output + guess


@pytest.mark.parametrize("rule", ["changing-argument", "function-per-call"])
def test_retracing_warning(rule, caplog, monkeypatch):
    from tensorflow.python.eager.polymorphic_function import polymorphic_function as functions

    # TensorFlow warns only twice in a process.
    fresh = functions._FrequentTracingDetectorManager()
    monkeypatch.setattr(functions, "_frequent_tracing_detector_manager", fresh)
    with project(EXAMPLES[rule].files("before")), caplog.at_level(logging.WARNING, "tensorflow"):
        assert not error_of()
        answer = explained("\n".join(caplog.messages))
    assert answer.startswith("program.py:") and answer.endswith(f"explain {rule}\n")


def test_error_that_the_analysis_does_not_see_is_a_guess():
    program = """\
import tensorflow as tf
kept = eval("[]")
def main():
    tf.function(lambda x: getattr(kept, "append")(x + 1))(tf.ones([]))
    return kept[0] + 1
"""
    with project({"program.py": program}):
        answer = explained(error_of())
    assert "A guess" in answer and "leaked-tensor" in answer and "\n    \n" not in answer


def test_notebook_cell():
    cells = [
        "import tensorflow as tf",
        "@tf.function\ndef f(x):\n    return x.numpy()",
        "f(tf.ones([]))",
    ]
    notebook = {
        "nbformat": 4,
        "metadata": {},
        "cells": [{"cell_type": "code", "source": source, "metadata": {}} for source in cells],
    }
    pasted = """\
Cell In[9], line 1
----> 1 f(tf.ones([]))
AttributeError: in user code:

    File "/tmp/ipykernel_41/2718281828.py", line 3, in f  *
        return x.numpy()

    AttributeError: 'SymbolicTensor' object has no attribute 'numpy'
"""
    with project({"train.ipynb": json.dumps(notebook)}):
        answer = explained(pasted)
    assert answer.startswith("train.ipynb:cell") and answer.endswith("explain numpy-on-tensor\n")
