"""The tool turns each before.py into its after.py, and TensorFlow agrees with the result."""

import pytest

from execution import KERAS_VERSION, difference, run
from graphsafe import rules
from support import SLOW_RULES, findings, fixed, fixtures

ALL = fixtures()
PAIRS = [fixture for fixture in ALL if fixture.is_fixed]
REPORTED = [fixture for fixture in ALL if fixture.is_reported]
QUIET = [fixture for fixture in ALL if not fixture.is_fixed and not fixture.is_reported]
# test_rewrites.py checks prints, test_traces.py traces, and test_deployment.py another process.
SHOWN_ELSEWHERE = ("tensor-print", *SLOW_RULES, "export-py-function")


def reference(fixture):
    if fixture.rule in ("text-column", "dense-column"):
        pytest.importorskip("datasets", reason="needs the `columns` extra")
    needs_3 = fixture.rule == "keras3-fixed-seed" or "keras.ops." in fixture.text("before.py")
    if needs_3 and KERAS_VERSION == 2:
        pytest.skip("Keras 2 has neither keras.random nor keras.ops")
    if (fixture.folder / "expected.py").exists():
        return run(fixture.files("expected"), eager=False)
    return run(fixture.files("before"), eager=True)


def assert_faulty(fixture, expected):
    assert not expected.error
    if KERAS_VERSION == 3 or "Keras 3" not in fixture.text("before.py"):
        assert fixture.rule in SHOWN_ELSEWHERE or difference(
            expected, run(fixture.files("before"), eager=False)
        )


@pytest.mark.parametrize("fixture", PAIRS, ids=str)
def test_before_becomes_after(fixture):
    before, after = fixture.files("before"), fixture.files("after")
    assert fixture.rule in {finding.rule for finding in findings(before)}
    assert fixed(before, unsafe=fixture.is_unsafe) == after
    assert (fixed(before) != after) == fixture.is_unsafe
    assert not findings(after)


@pytest.mark.parametrize("fixture", PAIRS, ids=str)
def test_after_gives_the_eager_result(fixture):
    expected = reference(fixture)
    assert_faulty(fixture, expected)
    assert not difference(expected, run(fixture.files("after"), eager=True))
    assert not difference(expected, run(fixture.files("after"), eager=False))


@pytest.mark.parametrize("fixture", REPORTED, ids=str)
def test_reported_fault_is_real_and_left_alone(fixture):
    before = fixture.files("before")
    found = [finding for finding in findings(before) if finding.rule == fixture.rule]
    assert found
    assert all(
        finding.fix is None and finding.fix_note and "graphsafe failed" not in finding.fix_note
        for finding in found
    )
    assert fixed(before, unsafe=True) == before
    assert_faulty(fixture, reference(fixture))


@pytest.mark.parametrize("fixture", QUIET, ids=str)
def test_working_code_is_not_reported(fixture):
    assert not findings(fixture.files("before"))
    assert not difference(reference(fixture), run(fixture.files("before"), eager=False))


@pytest.mark.parametrize("rule", rules.names())
def test_every_rule_has_fixtures(rule):
    is_fixed = rules.load(rule).check.fixed_in
    assert any(fixture.rule == rule for fixture in (PAIRS if is_fixed else REPORTED))
    assert any(fixture.rule == rule for fixture in QUIET)


PROGRAM = """\
import tensorflow as tf
X = tf.constant([[1.0, 2.0], [3.0, 5.0]])
@tf.function
def double(x):
    return {}
def main():
    return double(X)
"""


@pytest.mark.parametrize(
    ("wrong", "symptom"),
    [
        ("x[::-1] * 2.0", "expected"),
        ("tf.cast(x, tf.float64) * 2.0", "dtype"),
        ("x[None] * 2.0", "length"),
        ("tf.stop_gradient(x) * 2.0", "gradient"),
        ("{'x': x * 2.0}", "dict"),
        ("x.numpy() * 2.0", "AttributeError"),
    ],
)
def test_harness_rejects_a_wrong_after(wrong, symptom):
    expected = run({"program.py": PROGRAM.format("[row * 2.0 for row in x]")}, eager=True)
    assert not difference(expected, run({"program.py": PROGRAM.format("x * 2.0")}, eager=False))
    assert symptom in difference(expected, run({"program.py": PROGRAM.format(wrong)}, eager=False))
