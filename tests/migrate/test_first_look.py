"""A trial reads further files only as far as its verdict needs them."""

import pytest

from support import migrated

PIPELINE = """\
import numpy as np
import tensorflow as tf


class Options:
    def __init__(self):
        self.rate = 2.0


OPTIONS = Options()


def scale(x):
    {body}


@tf.function
def broken(x):
    return tf.ones(2).numpy()


def load():
    data = tf.data.Dataset.from_tensor_slices([[1.0, 2.0]])
    return data.map(lambda v: tf.numpy_function(scale, [v], tf.float32))
"""
# It is read only since it names a faulty function.
FAR = "def tune(target, broken):\n    target.{} = 3.0\n"
CALLER = "import numpy as np\nfrom pipeline import scale\n\nprint(scale(np.ones(2)).tolist())\n"


@pytest.fixture
def looked_at(monkeypatch, analyses):
    """Migrate with no first look, then with one that may read no further file."""

    def run(files):
        monkeypatch.setattr("graphsafe.migrate.trying.attempts.FIRST_LOOK", None)
        in_full = migrated(files, unsafe=True)
        analyses.clear()
        monkeypatch.setattr("graphsafe.migrate.trying.attempts.FIRST_LOOK", 0)
        after, (escape,) = migrated(files, unsafe=True)
        assert (after, (escape,)) == in_full
        return after["pipeline.py"], escape

    return run


def reads_of(analyses, name):
    return sum(any(m.path.name == name for m in w.started) for w in analyses if w.what_if)


def files_with(body, **others):
    return {"pipeline.py": PIPELINE.format(body=body)} | {f"{k}.py": v for k, v in others.items()}


def test_an_escape_that_its_own_code_holds_needs_no_further_file(looked_at, analyses):
    body = "try:\n        return x * x\n    except ValueError:\n        return x"
    assert looked_at(files_with(body, far=FAR.format("other")))[1].status == "kept"
    assert reads_of(analyses, "pipeline.py") > 0 == reads_of(analyses, "far.py")


def test_only_the_gate_reads_the_files_that_do_not_call_the_code(looked_at, analyses):
    body = "return np.square(x) * OPTIONS.rate"
    assert looked_at(files_with(body, far=FAR.format("other")))[1].status == "removed"
    assert reads_of(analyses, "far.py") == 1


def test_a_store_in_a_further_file_holds_the_escape(looked_at):
    body = "return np.square(x) * OPTIONS.rate"
    assert looked_at(files_with(body, far=FAR.format("rate")))[1].held_by.path == "far.py"


@pytest.mark.parametrize("name", ["report", "test_scale"])
def test_a_caller_in_a_further_file_keeps_its_numpy(looked_at, name):
    text, escape = looked_at(files_with("return np.square(x)", **{name: CALLER}))
    assert escape.status == "removed"
    assert "tf.square(x)" in text and "np.square(x)" in text
