"""A run that follows an edit says what a cold run of the whole project says."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from editing import edited
from graphsafe import load_settings
from graphsafe.engine import run
from graphsafe.engine.incremental import checker
from graphsafe.engine.workspace import Workspace
from support import COMMAND, fixtures, graphsafe_command, project, write

LIBRARY = """\
import tensorflow as tf

LABELS = [1, 2]


def scale(x):
    return x * 2


def known(label):
    return label in LABELS


class Block(tf.keras.layers.Layer):
    def call(self, x):
        return self.inner(x)

    def inner(self, x):
        return scale(x)
"""
USER = """\
import tensorflow as tf

from lib import {names}
import lib.core

RATE = 2


def prepare(x):
    return {use}


@tf.function
def step(x):
    return prepare(x) * RATE


def eager(x):
    return known(1), step(x)


def main():
    return eager(tf.ones([{size}]))
"""
USES = ("scale(x)", "lib.core.scale(x)", "Block()(x)", "x + lib.core.LABELS[0]", "x")


def package():
    files = {
        "lib/__init__.py": "from lib.core import Block, known, scale\n",
        "lib/core.py": LIBRARY,
    }
    for size, use in enumerate(USES, 1):
        files[f"user{size}.py"] = USER.format(names="Block, known, scale", use=use, size=size)
    working = [each for each in fixtures() if each.is_fixed and len(each.files("after")) == 1]
    return files | {f"other{n}.py": each.text("after.py") for n, each in enumerate(working[::14])}


@pytest.fixture
def analyses(monkeypatch):
    """Whether each analysis was of a part."""
    monkeypatch.setattr(checker, "SMALLEST_PROJECT", 0)
    were_parts, analyse = [], Workspace.analyse

    def noting(space, sources, progress, part=None):
        were_parts.append(part is not None)
        return analyse(space, sources, progress, part)

    monkeypatch.setattr(Workspace, "analyse", noting)
    return were_parts


@pytest.fixture
def started(monkeypatch):
    """The files from which each analysis started."""
    files, inspect = [], checker.inspect

    def noting(space, analysis, *rest):
        files.append({module.source.name for module in analysis.world.started})
        return inspect(space, analysis, *rest)

    monkeypatch.setattr(checker, "inspect", noting)
    return files


def checked(path=".", uses_cache=True):
    return run.check([path], load_settings, uses_cache=uses_cache)


@pytest.mark.parametrize("seed", range(4))
def test_random_edits(analyses, seed):
    rng, files, parts, reports = random.Random(seed), package(), 0, set()
    with project(files):
        checked()
        for _ in range(25):
            name = rng.choice([*files][:7] if rng.random() < 0.7 else [*files])
            text = Path(name).read_text() if rng.random() < 0.3 else files[name]
            write({name: edited(rng, edited(rng, edited(rng, text)))})
            if rng.random() < 0.2:  # the edits above seldom meet traced code
                write({name: Path(name).read_text().replace("return ", "return x.numpy() + ", 1)})
            path = rng.choice([".", ".", name, "lib/core.py"])
            warm = checked(path)
            parts += analyses[-1]
            assert warm == checked(path, uses_cache=False)
            reports.add(warm.findings)
    assert parts >= 8 and len(reports) >= 3


def test_a_new_caller_shows_a_fault_in_a_file_that_did_not_change(analyses):
    files = package()
    with project(files):
        assert not checked().findings
        write({"user5.py": files["user5.py"].replace("    return x\n", "    return known(x)\n")})
        assert [finding.function for finding in checked("lib/core.py").findings] == ["known"]
        write(files)
        assert not checked("lib/core.py").findings and analyses[-1]


def test_files_that_come_and_go(analyses):
    with project(package()):
        checked()
        write({"new.py": "import tensorflow as tf, lib\ntf.data.Dataset.range(3).map(lib.known)\n"})
        assert [finding.function for finding in checked().findings] == ["known"]
        os.remove("new.py")
        assert not checked().findings


def test_a_later_pass_of_fix_analyses_a_part(analyses, monkeypatch):
    files = package()
    files["user5.py"] = files["user5.py"].replace("    return x\n", "    return x.numpy() + 1\n")
    with project(files):
        plan = run.plan(["."], load_settings, unsafe=True)
        assert plan.fixed and analyses == [False, True]
        monkeypatch.setattr(checker, "SMALLEST_PROJECT", 10**9)
        assert plan == run.plan(["."], load_settings, unsafe=True)


STUCK = """\
import tensorflow as tf

import user5


@tf.function
def step(x):
    open(str(x.numpy()))
    return x
"""


@pytest.mark.parametrize("call, is_started", [("x", False), ("user5.prepare(x)", True)])
def test_a_later_pass_finds_again_only_what_its_edits_reach(
    analyses, started, monkeypatch, call, is_started
):
    files = package() | {"stuck.py": STUCK.replace("return x", f"return {call}")}
    files["user5.py"] = files["user5.py"].replace("    return x\n", "    return x.numpy() + 1\n")
    with project(files):
        plan = run.plan(["."], load_settings, unsafe=True)
        assert plan.fixed and [each.path for each in plan.remaining.findings] == ["stuck.py"]
        assert ("stuck.py" in started[-1]) is is_started
        monkeypatch.setattr(checker, "SMALLEST_PROJECT", 10**9)
        assert plan == run.plan(["."], load_settings, unsafe=True)


def test_a_finding_that_stands_has_the_new_lines_of_its_chain(analyses, started):
    caller = "def apply(f, x):\n    return f(x)\n"
    faulty = "@tf.function\ndef keep(x):\n    return tf.cast(x, tf.int32) in {3, 4}\n"
    stuck = STUCK.replace("user5", "middle").replace("@tf.function\n", "")
    files = package() | {
        "middle.py": f"import tensorflow as tf\n{faulty}{caller}",
        "stuck.py": f"{stuck}\n@tf.function\ndef go(x):\n    return middle.apply(step, x)\n",
    }
    with project(files):
        (before,) = (each for each in checked().findings if each.path == "stuck.py")
        plan = run.plan(["."], load_settings, unsafe=True)
        assert analyses[-1] and plan.fixed and "stuck.py" not in started[-1]
        (change,) = plan.changes
        write({change.path: change.after.decode()})
        assert plan.remaining.findings == checked(uses_cache=False).findings != (before,)


def large():
    filler = "".join(f"def f{n}(x):\n    return tf.abs(x) + {n}\n\n\n" for n in range(200))
    files = {f"m{n}.py": f"import tensorflow as tf\n\n\n{filler}" for n in range(40)}
    return files | {
        "bad.py": "import tensorflow as tf\ntf.data.Dataset.range(3).map(lambda x: x.numpy())\n"
    }


def test_the_cache_may_be_torn_shared_deleted_or_turned_off(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with project(large()):
        cold = graphsafe_command("check", "--no-cache").stdout
        assert "numpy-on-tensor" in cold and not any(tmp_path.iterdir())
        both = [
            subprocess.Popen([COMMAND, "check"], stdout=subprocess.PIPE, text=True) for _ in "ab"
        ]
        assert [each.communicate()[0] for each in both] == [cold, cold]
        (file,) = (tmp_path / "graphsafe").iterdir()
        whole = file.read_bytes()
        for damaged in (whole[: len(whole) // 2], b"", whole.replace(b'[""]', b"[  ]")):
            assert damaged != whole
            file.write_bytes(damaged)
            assert graphsafe_command("check").stdout == cold
            assert file.read_bytes() == whole
        file.unlink()
        assert graphsafe_command("check").stdout == cold


def test_a_cache_inside_the_checkout_is_not_used(monkeypatch):
    with project(large()) as folder:
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        assert "numpy-on-tensor" in graphsafe_command("check").stdout
        assert not (folder / "cache").exists()
