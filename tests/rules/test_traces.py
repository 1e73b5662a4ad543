"""The retracing rules' faults are real and their fixes help, by the graphs that TensorFlow builds."""

import pytest
from tensorflow.python.framework import func_graph

from execution import run
from support import SLOW_RULES, findings, fixtures

CASES = [fixture for fixture in fixtures() if fixture.rule in SLOW_RULES]


@pytest.fixture
def built(monkeypatch):
    """Runs a program, and gives the number of ops in each graph that a tf.function builds."""
    build, graphs = func_graph.func_graph_from_py_func, []

    def watched(*args, **kwargs):
        graphs.append(build(*args, **kwargs))
        return graphs[-1]

    def sizes(files):
        graphs.clear()
        assert not run(files, eager=False).error
        return [
            len(graph.get_operations()) for graph in graphs if type(graph) is func_graph.FuncGraph
        ]

    monkeypatch.setattr(func_graph, "func_graph_from_py_func", watched)
    return sizes


@pytest.mark.parametrize("fixture", [f for f in CASES if f.is_fixed or f.is_reported], ids=str)
def test_fault_builds_much_and_fix_builds_little(fixture, built):
    before = built(fixture.files("before"))
    after = built(fixture.files("after")) if fixture.is_fixed else [0]
    if fixture.rule == "unrolled-data":
        assert max(before) > 100 > max(after)
    else:  # main() runs twice, and may make its objects anew
        assert len(before) >= 5 > len(after)


def test_a_function_that_draws_from_a_seed_is_not_safe_to_make_once():
    text = (
        "import tensorflow as tf\n\n"
        "for level in range(9):\n"
        "    tf.function(lambda v: v + tf.random.normal([]{}))(tf.ones(2))\n"
    )
    (plain,), (seeded,) = (findings({"a.py": text.format(seed)}) for seed in ("", ", seed=4"))
    assert (plain.fix, seeded.fix, seeded.causes) == ("safe", "unsafe", ("other-stream",))
