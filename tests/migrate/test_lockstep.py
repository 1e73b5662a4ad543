"""Escapes that cannot affect each other share analyses, and come out as they would one at a time."""

import random
import re
from pathlib import Path

import pytest

from graphsafe import load_settings, migrate
from graphsafe.analysis.program.project import Project
from graphsafe.inputs.source import Source
from graphsafe.migrate.trying.strands import _strands
from support import migrated, project

HEADER = "import cv2\nimport numpy as np\nimport tensorflow as tf\n\nSCALE = 2.0\n\n\n"
MAPPED = """\
def f{n}(x):
    {body}


d{n} = {data}.map(lambda v: tf.{escape}(f{n}, [v], tf.float32))
"""
STEP = """\
{model} = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
o{n} = tf.keras.optimizers.SGD()


def step{n}(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum({model}(x))
    weights = {model}.trainable_variables
    o{n}.apply_gradients(zip(tape.gradient(loss, weights), weights))
    {body}


for x in tf.data.Dataset.from_tensors(tf.ones([2, 2])):
    print(step{n}(x))
"""
TAPE = """\
def train{n}():
    w = tf.Variable(1.0)
    for x in tf.data.Dataset.from_tensors(1.0):
        with tf.GradientTape() as tape:
            loss = w * x
            {body}
        w.assign_sub(tape.gradient(loss, w))


train{n}()
"""
COMPILED = """\
def loss{n}(y, p):
    {body}


c{n} = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
c{n}.compile("sgd", loss{n}, run_eagerly=True)
c{n}.fit(tf.ones([4, 2]), tf.ones([4, 1]))
"""
DATA = "tf.data.Dataset.from_tensor_slices([[1.0, 2.0]])"
BODIES = (
    "return np.square(x) * SCALE",
    "return x + np.median(x)",  # needs a helper
    "return np.sqrt(np.abs(x)) + np.random.uniform()",
    "return cv2.blur(x, (3, 3))",
    "y = np.abs(x)\n    y[0] = 1.0\n    return y",
    "seen.append(x)\n    return x",
)


def mapped(n, body=BODIES[0], data=DATA, escape="numpy_function"):
    return MAPPED.format(n=n, body=body, data=data, escape=escape)


def step(n, body="return loss", model=None):
    return STEP.format(n=n, body=body, model=model or f"m{n}")


def tape(n, body="loss = loss * loss"):
    return TAPE.format(n=n, body=body)


def compiled(n, body="return tf.reduce_mean(tf.square(y - p))"):
    return COMPILED.format(n=n, body=body)


def program(parts):
    return {"program.py": HEADER + "seen = []\n\n\n" + "\n\n".join(parts)}


def generated(seed):
    dice, parts, datasets = random.Random(seed), [], []
    for n in range(dice.randint(4, 9)):
        match dice.randrange(6):
            case 0 | 1 | 2:
                data = dice.choice([DATA, DATA, *datasets[-1:]])
                parts.append(mapped(n, dice.choice(BODIES), data))
                datasets.append(f"d{n}")
            case 3:
                body = dice.choice(["return loss", "return float(loss)", "cv2.imshow('', x)"])
                parts.append(step(n, body, dice.choice([None, "shared"])))
            case 4:
                parts.append(tape(n, dice.choice(["loss = loss * loss", "cv2.imshow('', x)"])))
            case 5:
                body = dice.choice(["return tf.abs(y - p)", "return cv2.norm(y.numpy())"])
                parts.append(compiled(n, body))
    return program(parts)


def outcome(files, unsafe):
    """A note gives a line of the copy that its trial worked on."""
    after, escapes = migrated(files, unsafe)
    return after, re.sub(r"\.py:\d+\)", ")", repr(escapes))


@pytest.mark.parametrize("seed", range(24))
def test_all_comes_out_as_it_would_one_at_a_time(seed, monkeypatch):
    files, unsafe = generated(seed), seed % 3 > 0
    together = outcome(files, unsafe)
    monkeypatch.setattr("graphsafe.migrate.rounds.lanes", lambda analysis, candidates: ())
    assert outcome(files, unsafe) == together


def some_held(n):
    return mapped(n, BODIES[3 * (n % 2)])


def in_pairs(n):
    return step(n, model=f"m{n // 2}")


def with_helper(n):
    return mapped(n, BODIES[1])


@pytest.mark.parametrize("part", [mapped, step, tape, compiled, some_held, in_pairs, with_helper])
def test_more_escapes_take_no_more_analyses(part, analyses):
    counts = []
    for size in (4, 12):
        analyses.clear()
        escapes = migrated(program(map(part, range(size))), unsafe=True)[1]
        removed = sum(escape.status == "removed" for escape in escapes)
        assert removed == (size // 2 if part is some_held else size)
        counts.append(len(analyses))
    assert counts[0] == counts[1]


def supposed_at_once(analyses):
    return max(len(world.what_if.sites) for world in analyses if world.what_if)


def test_escapes_that_feed_each_other_are_never_supposed_gone_at_once(analyses):
    escapes = migrated(program([mapped(0), mapped(1, data="d0")]), unsafe=True)[1]
    assert [escape.status for escape in escapes] == ["removed", "removed"]
    assert supposed_at_once(analyses) == 1


def test_an_escape_whose_fix_takes_a_store_away_goes_alone(analyses):
    escapes = migrated(program([mapped(0), mapped(1, BODIES[4])]), unsafe=True)[1]
    assert [escape.status for escape in escapes] == ["removed", "removed"]
    assert supposed_at_once(analyses) == 1


def test_a_review_is_offered_each_escape_alone():
    offers = []

    def review(offer):
        offers.append(offer)
        return len(offers) != 2

    with project(program(map(mapped, range(3)))):
        plan = migrate.plan(["."], load_settings, True, review=review)
    counts = [
        [c.before.count(b"numpy_f") - c.after.count(b"numpy_f") for c in o.changes] for o in offers
    ]
    assert counts == [[1], [1], [1]]
    assert [escape.status for escape in plan.escapes] == ["removed", "kept", "removed"]


def test_only_the_escape_that_reaches_another_file_ties_it():
    files = program([mapped(0), mapped(1, "return lib.twice(x)")])
    files["program.py"] = "import lib\n" + files["program.py"]
    files["lib.py"] = "import numpy as np\n\n\ndef twice(x):\n    return np.square(x)\n"
    files["other.py"] = HEADER + mapped(2) + mapped(3)
    with project(files):
        plan = migrate.plan(["."], load_settings, True)
    assert {change.path: sorted(change.tied) for change in plan.changes} == {
        "lib.py": ["lib.py", "program.py"],
        "other.py": ["other.py"],
        "program.py": ["lib.py", "program.py"],
    }


@pytest.mark.parametrize(
    ("text", "meet"),
    [
        ("def a(): return np.e\ndef b(): return np.e", False),
        ("N = 3\ndef a(): return N\ndef b(): return N", False),
        ("for x in a(): print(x)\nfor x in b(): print(x)", False),
        ("def a(x): return x\ndef b(x): return x", False),
        ("N = 3\nN = 4\ndef a(): return N\ndef b(): return N", True),
        ("N = [3]\ndef a(): return N\ndef b(): return N", True),
        ("N = 3\ndef a():\n global N\n N = 4\ndef b(): return N", True),
        ("for x in a(): pass\nprint(x)", True),
        ("for x in a(): keep(lambda: x)\nfor x in b(): pass", True),
        ("def a(): return b()\ndef b(): pass", True),
        ("class A: pass\nclass B(A): pass", True),
        ("import lib\nfrom lib import f\ndef a(): lib.f()\ndef b(): f()", True),
        ("def a():\n import lib\ndef b():\n import lib", True),
        ("from lib import *\ndef a(): f()\ndef b(): g()", True),
        ("def a(): globals()\ndef b(): pass", True),
        ("a(); b()", True),
    ],
)
def test_which_statements_meet(text, meet):
    with project({"a.py": f"import numpy as np\n{text}\n", "lib.py": ""}):
        found = Project(Path.cwd(), {path: Source.read(path) for path in Path.cwd().glob("*.py")})
    *_, first, second = _strands(found, found.modules[found.root / "a.py"])
    assert (first == second) == meet
