"""`graphsafe migrate` as a command: its table, its JSON, its flags and its files."""

import contextlib
import json
import subprocess
from pathlib import Path

import pexpect
import pytest

from support import COMMAND, ROOT, graphsafe_command, migrated, project

PIPELINE = """\
import cv2
import numpy as np
import tensorflow as tf


def read(path):
    return cv2.imread(path.decode())


def scale(x):
    return np.sqrt(x)


def untouched(x):
    return x.numpy()


@tf.function
def broken(x):
    return x.numpy()


def prepare(path, x):
    x = tf.numpy_function(
        scale,
        [x],
        tf.float32,
    )
    return tf.numpy_function(read, [path], tf.uint8), x


def main():
    return tf.data.Dataset.from_tensors(("a.png", 4.0)).map(prepare)
"""
ADVICE = "do this work once, before the graph, and feed it the results"
MODEL = """\
import keras

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
{}
"""


def test_table_gives_each_escape_at_its_first_line():
    with project({"train.py": PIPELINE}):
        done = graphsafe_command("migrate")
        after = Path("train.py").read_text()
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "Escape       Kind            Of     Result",
        "train.py:24  numpy_function  scale  removed",
        "train.py:29  numpy_function  read   kept",
        "    held by cv2.imread at train.py:7: OpenCV runs on the host",
        f"      you could {ADVICE}",
        "",
        "Removed 1 of 2 escapes, changing 1 file.",
    ]
    assert "x = scale(x)" in after
    assert "import numpy" not in after
    assert after.count("return x.numpy()") == 2  # only the fixes that a removal needs


def test_guide_shows_the_real_output():
    guide = (ROOT / "docs/guide.md").read_text("utf-8")
    with contextlib.chdir(ROOT / "examples/shop"):
        done = graphsafe_command("migrate", "--diff")
    assert "removed" in done.stderr
    assert done.stderr in guide
    assert [line for line in done.stdout.splitlines() if line.strip() and line not in guide] == []


def test_json_gives_the_same():
    with project({"train.py": PIPELINE}):
        done = graphsafe_command("migrate", "--diff", "--format", "json")
        assert Path("train.py").read_text() == PIPELINE
    report = json.loads(done.stdout)
    assert report["changed"] == ["train.py"]
    assert [escape["status"] for escape in report["escapes"]] == ["removed", "kept"]
    obstacle = {
        "path": "train.py",
        "line": 7,
        "call": "cv2.imread",
        "reason": "OpenCV runs on the host",
        "advice": ADVICE,
    }
    assert report["escapes"][1] == {
        "causes": ["on-host"],
        "kind": "numpy_function",
        "path": "train.py",
        "line": 29,
        "target": "read",
        "status": "kept",
        "safety": None,
        "note": "",
        "held_by": obstacle,
        "obstacles": [obstacle],
    }


@pytest.mark.parametrize(
    "encode", [str.encode, lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()]
)
def test_diff_is_a_patch_of_what_would_be_written(encode):
    expected = encode(migrated({"train.py": PIPELINE})[0]["train.py"])
    with project({"train.py": encode(PIPELINE)}):
        done = subprocess.run([COMMAND, "migrate", "--diff"], capture_output=True)
        assert done.returncode == 1
        assert b"Would remove 1 of 2" in done.stderr
        subprocess.run(["git", "apply"], input=done.stdout, check=True, capture_output=True)
        assert Path("train.py").read_bytes() == expected


def test_notebook_reports_cells():
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": part}
        for part in PIPELINE.split("\n\n\n")
    ]
    with project({"train.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4})}):
        report = json.loads(graphsafe_command("migrate", "--format", "json").stdout)
        assert "x = scale(x)" in "".join(
            json.loads(Path("train.ipynb").read_text())["cells"][5]["source"]
        )
    assert [(escape["cell"], escape["line"]) for escape in report["escapes"]] == [(6, 2), (6, 7)]
    assert report["escapes"][1]["held_by"]["cell"] == 2


def test_escape_stays_if_its_helper_is_outside_the_paths():
    helper = "import numpy as np\n\n\ndef scale(x):\n    return np.sqrt(x)\n"
    train = PIPELINE.replace("def scale(x):\n    return np.sqrt(x)", "from helper import scale")
    with project({"train.py": train, "helper.py": helper}):
        done = graphsafe_command("migrate", "train.py")
        assert (Path("train.py").read_text(), Path("helper.py").read_text()) == (train, helper)
    assert "helper.py, which is not among the paths given" in done.stdout


def test_import_stays_where_another_module_takes_it():
    files, _ = migrated({"train.py": PIPELINE, "other.py": "from train import *\n"})
    assert "x = scale(x)" in files["train.py"]
    assert "import numpy as np" in files["train.py"]


def test_finding_that_is_switched_off_holds_the_escape():
    text = PIPELINE.replace("np.sqrt(x)", "np.sqrt(x)  # graphsafe: ignore").replace(
        "numpy_function(\n", "py_function(\n"
    )
    files, escapes = migrated({"train.py": text})
    assert files == {"train.py": text}
    assert escapes[0].held_by.call == "np.sqrt"


def test_string_ops_that_differ_on_rare_characters_are_unsafe():
    text = PIPELINE.replace("cv2.imread(path.decode())", "path.decode().lower()").replace(
        "uint8", "string"
    )
    escape = migrated({"train.py": text})[1][1]
    assert (escape.status, escape.safety) == ("kept", "unsafe")


def test_escape_that_is_never_reached_is_listed_and_a_namesake_is_not():
    text = "import tensorflow as tf\nimport jobs\n\nif False:\n    tf.py_function(abs, [1], tf.int32)\njobs.py_function(abs)\n"
    [escape] = migrated({"train.py": text})[1]
    assert (escape.line, escape.status) == (5, "kept")


def test_callback_in_another_module_holds_the_flag():
    callback = "import keras\n\n\nclass Thaw(keras.callbacks.Callback):\n    def on_epoch_end(self, epoch, logs):\n        self.model.layers[0].trainable = True\n"
    train = MODEL.format(
        "from hooks import Thaw\nmodel.compile(run_eagerly=True)\nmodel.fit(callbacks=[Thaw()])"
    )
    [escape] = migrated({"train.py": train, "hooks.py": callback})[1]
    assert (escape.held_by.path, escape.held_by.line) == ("hooks.py", 6)


def test_comment_keeps_an_escape():
    text = PIPELINE.replace(
        "    x = tf.numpy", "    # graphsafe: ignore[migrate]\n    x = tf.numpy"
    )
    files, escapes = migrated({"train.py": text})
    assert files == {"train.py": text}
    assert escapes[0].held_by.reason == "it is marked to stay"


def test_package_function_that_takes_a_callable_keeps_its_escape():
    library = "import tensorflow as tf\n\n\ndef wrap(f, x):\n    return tf.py_function(f, [x], tf.float32)\n"
    use = "import tensorflow as tf\nfrom kit.ops import wrap\n\nwrap(lambda x: x + 1, tf.ones(1))\n"
    [escape] = migrated({"kit/__init__.py": "", "kit/ops.py": library, "use.py": use})[1]
    assert escape.held_by.reason == "its callers may pass any Python function"
    assert migrated({"kit/ops.py": library, "use.py": use})[1][0].status == "removed"


def test_callers_in_tests_do_not_stand_for_all_callers():
    library = "import tensorflow as tf\n\n\ndef wrap(f, x):\n    return tf.py_function(f, [x], tf.float32)\n"
    test = (
        "import tensorflow as tf\nfrom library import wrap\n\nwrap(lambda x: x + 1, tf.ones(1))\n"
    )
    files = {"library.py": library, "test_library.py": test}
    assert migrated(files, unsafe=True)[0] == files


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("model.compile(run_eagerly=True)", "model.compile()"),
        ("model.compile(run_eagerly=True, loss='mse')", "model.compile(loss='mse')"),
        ("model.compile('sgd', run_eagerly = True,)", "model.compile('sgd',)"),
        ("model.compile('sgd',\n              run_eagerly=True)", "model.compile('sgd')"),
        (
            "model.compile('sgd',  # plain\n    run_eagerly=True)",
            "model.compile('sgd',  # plain\n    )",
        ),
        (
            "model.compile(\n    'sgd', run_eagerly=True,\n    loss='mse')",
            "model.compile(\n    'sgd',\n    loss='mse')",
        ),
        ("model.compile('sgd'); model.run_eagerly = True", "model.compile('sgd')"),
        ("model.compile('sgd')\nif model:\n    model.run_eagerly = True", None),
        ("model.compile('sgd', run_eagerly=True, jit_compile=True)", None),
        ("model.compile('sgd', run_eagerly=True, loss=load_loss())", None),
        ("model.add(hub.KerasLayer('a'))\nmodel.compile('sgd', run_eagerly=True)", None),
        ("keras.models.load_model('a').compile('sgd', run_eagerly=True)", None),
    ],
)
def test_flag_goes_with_its_punctuation(before, after):
    files, [escape] = migrated({"model.py": MODEL.format(before)}, unsafe=True)
    assert files["model.py"] == MODEL.format(after or before)
    assert "graphsafe failed" not in (escape.held_by.reason if escape.held_by else "")


def test_entry_without_callers_gets_the_decorator():
    text = "import numpy as np\n\n\ndef unit(x):\n    return x / np.sum(x)\n"
    with project({"ops.py": text}):
        assert graphsafe_command("migrate", "--unsafe", "--entry", "ops:unit").returncode == 0
        assert "@tf.function\ndef unit(x):" in Path("ops.py").read_text()
        assert "No escapes" in graphsafe_command("migrate", "--entry", "ops:unit").stdout


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("train:nothing", "defines no 'nothing'"),
        ("lost:main", "no module 'lost'"),
        ("main", "module:function"),
    ],
)
def test_bad_entry_is_an_error(entry, cause):
    with project({"train.py": PIPELINE}):
        done = graphsafe_command("migrate", "--entry", entry)
        assert Path("train.py").read_text() == PIPELINE
    assert done.returncode == 2
    assert cause in done.stderr


def test_broken_file_is_named_and_the_rest_goes_on():
    with project({"train.py": PIPELINE, "old.py": "print 'a'\n"}):
        done = graphsafe_command("migrate")
    assert done.returncode == 1
    assert "old.py: skipped" in done.stdout
    assert "Removed 1 of 2" in done.stdout


def test_interactive_takes_or_leaves_each_removal_whole():
    first = PIPELINE.replace(
        "return cv2.imread(path.decode())", "return np.uint8(len(path))"
    ).replace("import cv2\n", "")
    with project({"train.py": first}):
        terminal = pexpect.spawn(
            COMMAND, ["migrate", "--interactive"], encoding="utf-8", timeout=60
        )
        for target, answer in (("scale", "n"), ("read", "y")):
            terminal.expect(f"`{target}` can run in a graph")
            terminal.expect(r"\? ")
            terminal.sendline(answer)
        terminal.expect("it was skipped in review")
        terminal.expect(pexpect.EOF)
        after = Path("train.py").read_text()
    assert "np.sqrt(x)" in after
    assert "return read(path), x" in after


def test_a_failure_of_tidying_costs_only_the_layout(monkeypatch):
    monkeypatch.setattr("graphsafe.rewrite.tidy.tidied", lambda *_: 1 / 0)
    files, escapes = migrated({"train.py": PIPELINE})
    assert [escape.status for escape in escapes] == ["removed", "kept"]
    assert files["train.py"] != PIPELINE
    compile(files["train.py"], "train.py", "exec")
