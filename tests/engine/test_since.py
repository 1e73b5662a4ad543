"""`--since`, against real repositories."""

import contextlib
import json
import textwrap
from pathlib import Path

import pytest

import graphsafe
from graphsafe.engine import run
from graphsafe.engine.since import since
from reviewing import IMPORT, SHOP, commit, git, notebook, traced
from support import graphsafe_command, project, write

OLD = IMPORT + traced("f")
LONG = IMPORT + traced("f", "return tf.add(x, tf.constant(1, name='one')).numpy()")
LAYER = """\
import keras
import tensorflow as tf


class Clip(keras.layers.Layer):
    def call(self, x):
        if tf.reduce_sum(x) > 0:
            x = x * 2
        return x
"""


def introduced(*paths, revision="HEAD"):
    report = run.check(paths or ["."], since(revision, graphsafe.load_settings))
    assert not report.skipped
    return [(finding.path, finding.function) for finding in report.findings]


@contextlib.contextmanager
def changed(before, after):
    """A repository with one commit, and a change on disk. None deletes a file."""
    with project(before):
        commit()
        write({name: text for name, text in after.items() if text is not None})
        for name in (name for name, text in after.items() if text is None):
            Path(name).unlink()
        yield


NOTHING_NEW = {
    "no change": ({"a.py": OLD}, {}),
    "lines above": ({"a.py": OLD}, {"a.py": "# One.\n# Two.\n" + OLD}),
    "a comment": ({"a.py": OLD}, {"a.py": OLD.replace("()\n", "()  # Slow.\n")}),
    "line endings": ({"a.py": OLD}, {"a.py": OLD.replace("\n", "\r\n")}),
    "indented": ({"a.py": OLD}, {"a.py": "if True:\n" + textwrap.indent(OLD, "  ")}),
    "formatted": (
        {"a.py": LONG},
        {"a.py": LONG.replace("(x, ", "(\n        x,\n        ").replace("'one'))", '"one"),\n)')},
    ),
    "header wrapped": (
        {"a.py": LAYER},
        {
            "a.py": LAYER.replace(
                "if tf.reduce_sum(x) > 0:", "if (  # :(\n tf.reduce_sum(x) > 0\n):"
            )
        },
    ),
    "reordered": (
        {"a.py": OLD + traced("g", "return abs(x).numpy()")},
        {"a.py": IMPORT + traced("g", "return abs(x).numpy()") + traced("f")},
    ),
    "function renamed": ({"a.py": OLD}, {"a.py": IMPORT + traced("g")}),
    "file renamed": ({"a.py": OLD}, {"a.py": None, "lib/b c.py": OLD}),
    "moved to another file": ({"a.py": OLD, "b.py": IMPORT}, {"a.py": IMPORT, "b.py": OLD}),
    "project renamed": (
        {"one/setup.py": "", "one/a.py": OLD},
        {"one/setup.py": None, "one/a.py": None, "two/setup.py": "", "two/a.py": OLD},
    ),
    "project marked": ({"one/a.py": OLD}, {"one/setup.py": ""}),
    "traced once more": (SHOP, {"more.py": SHOP["main.py"].replace("@tf.function\n", "")}),
    "cell added": ({"a.ipynb": notebook(OLD)}, {"a.ipynb": notebook("!ls", OLD)}),
    "notebook to module": ({"a.ipynb": notebook(OLD)}, {"a.ipynb": None, "a.py": OLD}),
}
SOMETHING_NEW = {
    "twin above": ({"a.py": OLD}, {"a.py": IMPORT + traced("g") + traced("f")}, "a.py", "g"),
    "twin below": ({"a.py": OLD}, {"a.py": OLD + traced("g")}, "a.py", "g"),
    "copied": ({"b.py": OLD}, {"a.py": OLD}, "a.py", "f"),
    "copied from another project": (
        {"one/setup.py": "", "one/a.py": OLD},
        {"one/setup.py": "# Changed.\n", "two/setup.py": "", "two/a.py": OLD},
        "two/a.py",
        "f",
    ),
    "no longer ignored": (
        {"a.py": OLD[:-1] + "  # graphsafe: ignore\n"},
        {"a.py": OLD},
        "a.py",
        "f",
    ),
    "replaced": ({"a.py": OLD}, {"a.py": LONG}, "a.py", "f"),
    "decorated": ({"a.py": OLD.replace("@tf.function\n", "")}, {"a.py": OLD}, "a.py", "f"),
    "was broken": (
        {"a.py": "def (\n", "b.py": b"\xff\xfe"},
        {"a.py": OLD, "b.py": ""},
        "a.py",
        "f",
    ),
    "helper traced": (
        {**SHOP, "main.py": SHOP["main.py"].replace(".map(total)", "")},
        SHOP,
        "helpers.py",
        "total",
    ),
    "twin helper traced instead": (
        {**SHOP, "twin.py": SHOP["helpers.py"]},
        {"main.py": SHOP["main.py"].replace(", total\n", "\nfrom twin import total\n")},
        "twin.py",
        "total",
    ),
    "moved to Keras 3": (
        {"a.py": LAYER, "requirements.txt": "tensorflow==2.15.1\n"},
        {"requirements.txt": "tensorflow==2.18.0\n"},
        "a.py",
        "Clip.call",
    ),
    "entry point added": (
        {"a.py": OLD},
        {
            "a.py": OLD + "\n\ndef serve(x: tf.Tensor):\n    return x.numpy()\n",
            "pyproject.toml": "[tool.graphsafe]\nentry-points = ['a:serve']\n",
        },
        "a.py",
        "serve",
    ),
}


@pytest.mark.parametrize("case", NOTHING_NEW)
def test_these_introduce_nothing(case):
    with changed(*NOTHING_NEW[case]):
        [finding, *_] = graphsafe.check().findings
        assert introduced() == introduced(finding.path) == []


@pytest.mark.parametrize("case", SOMETHING_NEW)
def test_these_introduce_one_finding(case):
    before, after, path, function = SOMETHING_NEW[case]
    with changed(before, after):
        assert introduced() == introduced(path) == [(path, function)]


def test_of_equal_lines_the_added_one_is_new():
    body = ["x = x + 1", "a = x.numpy()", "return a"]
    with changed({"a.py": IMPORT + traced("f", *body)}, {}):
        write({"a.py": IMPORT + traced("f", "a = x.numpy()", *body)})
        report = run.check(["."], since("HEAD", graphsafe.load_settings))
    assert [finding.line for finding in report.findings] == [6]


def test_it_compares_with_the_merge_base_and_leaves_the_repository_alone():
    with changed({"src/a.py": OLD}, {}):
        git("branch", "topic")
        write({"src/a.py": IMPORT})  # main has fixed it since
        commit()
        git("switch", "-q", "topic")
        write({"src/b.py": OLD})
        commit()
        write({"src/c.py": OLD})
        state = git("status", "--porcelain"), git("reflog")
        with contextlib.chdir("src"):
            done = graphsafe_command("check", "--since", "main", "--format", "json")
        assert (git("status", "--porcelain"), git("reflog")) == state
    assert done.returncode == 1
    assert [finding["path"] for finding in json.loads(done.stdout)["findings"]] == ["b.py", "c.py"]


def test_a_submodule_is_compared_with_its_own_past():
    with project({"lib/setup.py": "", "lib/a.py": OLD}):
        with contextlib.chdir("lib"):
            commit()
        commit()
        git("tag", "outer")
        write({"lib/a.py": OLD + traced("g")})
        assert introduced(revision="outer") == [("lib/a.py", "g")]


def test_fix_leaves_an_old_finding_even_on_the_same_line():
    old = IMPORT + traced("f", "a = x.numpy()")
    with changed({"a.py": old}, {"a.py": old.replace("()\n", "(); b = x.numpy()\n")}):
        _, proposals = run.check_with_fixes(["."], since("HEAD", graphsafe.load_settings))
        done = graphsafe_command("fix", "--since", "HEAD")
        assert Path("a.py").read_text() == old.replace("()\n", "(); b = x\n")
    assert (done.returncode, done.stdout) == (0, "Fixed 1 finding in 1 file.\n")
    assert [finding.column for finding in proposals] == [24]


def test_the_next_command_keeps_to_the_change():
    with changed({}, {"a.py": OLD}):
        done = graphsafe_command("check", "--since", "HEAD")
    assert done.stdout.endswith("Next: graphsafe fix --diff --since=HEAD\n")


def refusal(*arguments):
    done = graphsafe_command("check", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def test_bad_input_is_named():
    with project({"a.py": ""}):
        assert "--since needs a git repository" in refusal("--since", "HEAD")
        commit()
        assert "'nowhere' is no commit" in refusal("--since", "nowhere")
        assert "'--all' is no commit" in refusal("--since=--all")
        assert "'' is no commit" in refusal("--since=")
        assert "leave out --since" in refusal("--since=HEAD", "--write-baseline=b.json")
        git("switch", "-q", "--orphan", "other")
        write({"b.py": ""})
        commit()
        assert "no common history" in refusal("--since", "main")


def test_before_the_first_commit_everything_is_new():
    with project({"a.py": OLD}):
        git("init", "-q")
        assert introduced() == [("a.py", "f")]
