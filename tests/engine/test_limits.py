"""A limit that is reached is told, and a later pass is tied to the earlier ones."""

from pathlib import Path

import graphsafe
from graphsafe.analysis.python.invocation import MAX_CALL_DEPTH
from graphsafe.cli import main
from reviewing import IMPORT, traced
from support import project, write

# The two fixes overlap, so one waits for the second pass.
TWO_PASSES = IMPORT + traced("f", "return min(max(tf.size(x), 2), 5)")
KEPT_THEN_REMOVED = f"""{IMPORT}
data = tf.data.Dataset.from_tensor_slices([1.0])
data = data.map(lambda x: tf.py_function(lambda v: open("log").read(), [x], tf.string))
more = tf.data.Dataset.from_tensor_slices([1.0])
more = more.map(lambda x: tf.py_function(lambda v: v * 2, [x], tf.float32))
"""


def chain_of(length):
    calls = "".join(f"\n\ndef f{n}(x):\n    return f{n + 1}(x)\n" for n in range(length))
    last = f"\n\ndef f{length}(x):\n    return x.numpy()\n"
    return IMPORT + calls + last + traced("start", "return f0(x)")


def test_calls_past_the_limit_on_depth_are_told(capsys):
    with project({"deep.py": chain_of(MAX_CALL_DEPTH + 5), "near.py": chain_of(20)}):
        assert main(["check"]) == 1
    told = [line for line in capsys.readouterr().out.splitlines() if ": skipped: " in line]
    assert told and all(line.startswith("deep.py") and "depth of calls" in line for line in told)


def test_fixes_past_the_limit_on_passes_are_told(monkeypatch, capsys):
    monkeypatch.setattr("graphsafe.engine.passes.MAX_PASSES", 1)
    with project({"a.py": TWO_PASSES}):
        assert main(["fix", "--unsafe"]) == 1
        assert "a.py: skipped: has fixes left after the limit" in capsys.readouterr().out
        assert main(["fix", "--unsafe"]) == 0  # it needs the last pass, and no more


def test_escapes_past_the_limit_on_rounds_are_told(monkeypatch, capsys):
    with project({"a.py": KEPT_THEN_REMOVED}):
        assert main(["migrate", "--diff"]) == 1 and "limit" not in capsys.readouterr().err
        monkeypatch.setattr("graphsafe.migrate.project.MAX_ROUNDS", 1)
        assert main(["migrate"]) == 1
    shown = capsys.readouterr().out
    assert "a.py: skipped: has escapes left after the limit" in shown and "Removed 1 of 2" in shown


def test_a_later_fix_is_not_written_without_the_earlier_ones_that_its_code_calls():
    helper = IMPORT + traced("g")
    caller = f"from helper import g\n{TWO_PASSES}{traced('h', 'return g(x)')}"
    with project({"helper.py": helper, "caller.py": caller, "apart.py": TWO_PASSES}):
        plan = graphsafe.plan_fixes(unsafe=True)
        write({"helper.py": helper + "# Edited.\n"})
        assert [each.path for each in graphsafe.apply_fixes(plan)] == ["caller.py", "helper.py"]
        assert Path("caller.py").read_text() == caller
        assert Path("apart.py").read_text() != TWO_PASSES
