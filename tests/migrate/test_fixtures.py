"""`migrate` turns each before.py into its after.py or says what holds it, and TensorFlow agrees."""

import ast

import pytest
import tensorflow as tf

from execution import difference, run
from support import findings, fixtures, migrated

ALL = fixtures("fixtures/migrate")
PAIRS = [fixture for fixture in ALL if fixture.rule != "kept"]
KEPT = [fixture for fixture in ALL if fixture.rule == "kept"]
ESCAPES = ("py_function", "numpy_function", "_eagerly")


def as_written(files):
    try:
        return run(files, eager=False)
    finally:
        tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize("fixture", PAIRS, ids=str)
def test_before_becomes_after(fixture):
    before, after = fixture.files("before"), fixture.files("after")
    files, escapes = migrated(before, unsafe=fixture.is_unsafe)
    assert files == after
    assert {escape.status for escape in escapes} == {"removed"}
    assert not any(word in text for word in ESCAPES for text in after.values())
    assert ("@tf.function" in after["program.py"]) or fixture.rule != "step"
    assert fixture.rule == "step" or not findings(before)  # to `check`, Keras always traces
    assert not findings(after)
    assert migrated(after, unsafe=True) == (after, ())


@pytest.mark.parametrize("fixture", [each for each in PAIRS if each.is_unsafe], ids=str)
def test_unsafe_removal_waits_for_the_flag(fixture):
    before = fixture.files("before")
    files, [escape] = migrated(before)
    assert files == before
    assert (escape.status, escape.safety) == ("kept", "unsafe")
    assert escape.causes in [("other-stream",), ("retraces",)]
    assert ("random" in escape.held_by.call) is ("other-stream" in escape.causes)


@pytest.mark.parametrize("fixture", PAIRS, ids=str)
def test_after_gives_the_same_result(fixture):
    assert not difference(as_written(fixture.files("before")), as_written(fixture.files("after")))


@pytest.mark.parametrize("fixture", KEPT, ids=str)
def test_kept_escape_names_what_holds_it(fixture):
    before = fixture.files("before")
    files, [escape] = migrated(before, unsafe=True)
    claim = ast.get_docstring(ast.parse(before["program.py"])).removeprefix("Held by ")
    call, _, reason = claim.removesuffix(".").rpartition(": ")
    assert files == before
    assert (escape.status, escape.held_by.call) == ("kept", call)
    assert reason in escape.held_by.reason
    assert call in before["program.py"].splitlines()[escape.held_by.line - 1]
    assert not findings(before)
    assert not as_written(before).error
