"""What a later round tries again, and how much it analyses for that."""

import pytest

from support import migrated

IMPORTS = "import cv2\nimport numpy as np\nimport tensorflow as tf\n\n"
DATA = "tf.data.Dataset.from_tensor_slices([[1.0, 2.0]])"


def escape(name, body):
    use = f"{DATA}.map(lambda v: tf.numpy_function({name}, [v], tf.float32))"
    return f"\ndef {name}(x):\n    {body}\n\n\ndef load_{name}():\n    return {use}\n\n"


HELD = escape("held", "return np.array([v for v in x.tolist() if hash(str(v))], np.float32)")
FREE = escape("free", "return np.square(x)")
# Code that no escape concerns, so that a part is worth analysing.
BULK = {
    f"bulk{n}.py": IMPORTS + "".join(f"def f{k}(x):\n    return tf.abs(x)\n" for k in range(20))
    for n in range(3)
}
CLEARS = f"""
def total(x):
    first, second = x
    return first + second


def load():
    return squares().map(lambda v: tf.numpy_function(total, [v], tf.float32))


def squares():
    return {DATA}.map(lambda v: tf.numpy_function(lambda a: np.square(a), [v], tf.float32))
"""


def trials_in(analyses, name):
    return sum(
        any(module.path.name == name for module in world.what_if.modules)
        for world in analyses
        if world.what_if
    )


def wholes(analyses):
    return sum(not (world.what_if or world.part) for world in analyses)


@pytest.fixture
def always_whole(monkeypatch):
    return lambda: monkeypatch.setattr("graphsafe.migrate.project.would_repeat", lambda *_: False)


def test_a_verdict_is_kept_while_its_files_stay_as_they_were(analyses, always_whole):
    always_whole()
    (alone,) = migrated({"apart.py": IMPORTS + HELD}, unsafe=True)[1]
    once = trials_in(analyses, "apart.py")
    analyses.clear()
    files = {"apart.py": IMPORTS + HELD, "edited.py": IMPORTS + HELD + FREE}
    escapes = migrated(files, unsafe=True)[1]
    assert [each.status for each in escapes] == ["kept", "kept", "removed"]
    assert wholes(analyses) == 2
    assert trials_in(analyses, "apart.py") == once > 0
    assert escapes[0] == alone


def test_a_verdict_is_not_kept_once_a_file_that_leads_to_it_has_changed(analyses, always_whole):
    always_whole()
    files = {"apart.py": IMPORTS + HELD, "user.py": IMPORTS + "import apart\napart.load_held()\n"}
    migrated(files, unsafe=True)
    once = trials_in(analyses, "apart.py")
    analyses.clear()
    migrated(files | {"user.py": files["user.py"] + FREE}, unsafe=True)
    assert trials_in(analyses, "apart.py") == 2 * once > 0


def test_a_round_that_would_repeat_the_last_takes_no_whole_analysis(analyses, always_whole):
    files = BULK | {"edited.py": IMPORTS + HELD + FREE}
    result = migrated(files, unsafe=True)
    assert wholes(analyses) == 1 and any(world.part for world in analyses)
    always_whole()
    assert migrated(files, unsafe=True) == result


def test_a_removal_that_clears_the_way_gets_a_whole_round(analyses, always_whole):
    files = BULK | {"edited.py": IMPORTS + CLEARS}
    after, escapes = migrated(files, unsafe=True)
    assert [each.status for each in escapes] == ["removed", "removed"]
    assert wholes(analyses) == 2 and any(world.part for world in analyses)
    always_whole()
    assert migrated(files, unsafe=True) == (after, escapes)
