"""Files as people save them, and files that cannot be used."""

import dataclasses
import errno
import json
import os
import subprocess
from pathlib import Path

import pytest

import graphsafe
from graphsafe import rules
from support import FAULTY, findings, fixed, project, write

FIXED = fixed({"a.py": FAULTY})["a.py"]
SAVINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: ("# -*- coding: latin-1 -*-\n# café\n" + text).encode("latin-1"),
    "shift-jis": lambda text: ("# coding: shift_jis\n# 表\n" + text).encode("shift_jis"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two-spaces": lambda text: text.replace("    ", "  ").encode(),
    "form-feed": lambda text: text.replace("WANTED = ", "\f\nWANTED = ").encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "non-ascii": lambda text: (
        text.replace("    return label in", "    é = '✓'; return label in")
        .replace("    return _c", "    é = '✓'; return _c")
        .encode()
    ),
    "backslash": lambda text: (
        text.replace("return label in", "return \\\n        label in")
        .replace("return _c", "return \\\n        _c")
        .encode()
    ),
}


def fix_in_place(unsafe=False):
    plan = graphsafe.plan_fixes(unsafe=unsafe)
    return plan, graphsafe.apply_fixes(plan)


@pytest.mark.parametrize("saving", SAVINGS)
def test_each_saving_gets_the_same_fix_and_keeps_its_ways(saving):
    save = SAVINGS[saving]
    with project({"mes données/a b.py": save(FAULTY)}):
        path = Path("mes données/a b.py")
        path.chmod(0o750)
        fix_in_place()
        assert path.read_bytes() == save(FIXED)
        assert path.stat().st_mode & 0o777 == 0o750
        assert not graphsafe.plan_fixes().changes


def test_mixed_endings_stay_as_they_are():
    def mixed(text):
        return text.replace("as tf\n", "as tf\r\n").replace("(label)\n", "(label)\r\n").encode()

    with project({"a.py": mixed(FAULTY)}):
        fix_in_place()
        assert Path("a.py").read_bytes() == mixed(FIXED)


def notebook(cells, **layout):
    content = {
        "cells": [{"cell_type": "markdown", "metadata": {}, "source": ["# Café"]}]
        + [
            {
                "cell_type": "code",
                "metadata": {"z": 1.0},
                "outputs": [{"text": ["é"]}],
                "source": cell.splitlines(True),
            }
            for cell in cells
        ],
        "metadata": {},
        "nbformat": 4,
    }
    return json.dumps(content, **layout)


CELLS = [
    "%matplotlib inline\n!pip install \\\n  pandas\nimport tensorflow as tf\nfiles = !ls",
    "%%bash\necho label in WANTED (",
    "WANTED = {1, 3}\nrest = (7\n% 2)\ntf.data?",
    "%%time\ndef keep(label):\n    %env A=1\n    return label in WANTED",
    "tf.data.Dataset.range(5).filter(keep)",
]


@pytest.mark.parametrize(
    "layout", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"separators": (",", ":")}]
)
def test_notebook_is_fixed_across_cells_and_keeps_its_layout(layout):
    files = {"n.ipynb": notebook(CELLS, **layout)}
    [finding] = findings(files)
    assert (finding.cell, finding.line, finding.column, finding.chain[0].cell) == (5, 4, 12, 6)
    helper = FIXED[FIXED.index("def _contains") : FIXED.index("def is_wanted")]
    cell = (
        CELLS[3]
        .replace("def keep", "\n\n" + helper + "def keep")
        .replace("label in WANTED", "_contains(WANTED, label)")
    )
    assert fixed(files) == {"n.ipynb": notebook([*CELLS[:3], cell, CELLS[4]], **layout)}


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("old.py", b"import tensorflow\nprint 'hello'\n", "Python 2"),
        ("new.py", b"x = $y\n", "syntax error at line 1"),
        ("nul.py", b"import tensorflow\0\n", "NUL"),
        ("wide.py", "x = 1\n".encode("utf-16"), "UTF-16"),
        ("latin.py", b"x = 1\n\n# caf\xe9\n", "cannot be decoded"),
        ("coding.py", b"# coding: klingon\n", "cannot be decoded"),
        ("cut.ipynb", notebook(CELLS)[:90].encode(), "not a valid notebook"),
        ("list.ipynb", b"[]", "not a valid notebook"),
        ("cell.ipynb", notebook(["x = 1", "def ("]).encode(), "cell 3, line 1"),
        ("huge.py", b"#" * 5_000_001, "larger than"),
        ("chain.py", b"import tensorflow as tf\nx = tf" + b".f()" * 4000, "nested deeper"),
        ("sum.py", b"x = 1" + b" + 1" * 100_000, "nested deeper"),
        ("brackets.py", b"x = " + b"[" * 5000 + b"]" * 5000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_named_and_the_rest_go_on(name, data, cause):
    with project({name: data, "good.py": FAULTY}):
        plan, _ = fix_in_place()
        [skipped] = plan.remaining.skipped
        assert skipped.path == name and cause in skipped.reason
        assert Path(name).read_bytes() == data
        assert Path("good.py").read_text() == FIXED


def test_read_only_file_is_named_and_left():
    with project({"a.py": FAULTY}):
        Path("a.py").chmod(0o444)
        plan, _ = fix_in_place()
        assert "read-only" in plan.remaining.skipped[0].reason
        assert Path("a.py").read_text() == FAULTY


def test_links(tmp_path):
    (tmp_path / "outside.py").write_text(FAULTY)
    with project({"real.py": FAULTY}):
        for link, target in [
            ("out.py", tmp_path / "outside.py"),
            ("folder", tmp_path),
            ("loop.py", "loop.py"),
            ("self", "."),
            ("alias.py", "real.py"),
        ]:
            Path(link).symlink_to(target)
        plan, _ = fix_in_place()
        assert [problem.path for problem in plan.remaining.skipped] == ["loop.py", "out.py"]
        assert Path("alias.py").is_symlink() and Path("real.py").read_text() == FIXED
        assert not graphsafe.plan_fixes("out.py").changes
        assert not graphsafe.plan_fixes("folder/outside.py").changes
    assert (tmp_path / "outside.py").read_text() == FAULTY


def test_file_that_changed_since_it_was_read_is_left():
    with project({"a.py": FAULTY}):
        plan = graphsafe.plan_fixes()
        write({"a.py": FAULTY + "# edited\n"})
        [skipped] = graphsafe.apply_fixes(plan)
        assert "changed since" in skipped.reason
        assert Path("a.py").read_text().endswith("# edited\n")


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr
)
def test_interrupted_write_leaves_the_file_whole(monkeypatch, error):
    def fail(descriptor):
        raise error

    with project({"a.py": FAULTY}):
        plan = graphsafe.plan_fixes()
        monkeypatch.setattr(os, "fsync", fail)
        if isinstance(error, OSError):
            assert "No space" in graphsafe.apply_fixes(plan)[0].reason
        else:
            with pytest.raises(KeyboardInterrupt):
                graphsafe.apply_fixes(plan)
        assert os.listdir() == ["a.py"] and Path("a.py").read_text() == FAULTY


def test_rule_that_raises_costs_only_that_function(monkeypatch):
    module = rules.load("tensor-lookup")
    original = module.check

    def check(cx):
        return 1 / 0 if cx.module.path.name == "a.py" else original.check(cx)

    monkeypatch.setattr(module, "check", dataclasses.replace(original, check=check))
    with project({"a.py": FAULTY, "b.py": FAULTY}):
        report = graphsafe.check()
    assert [finding.path for finding in report.findings] == ["b.py"]
    assert "`is_wanted` made graphsafe fail (ZeroDivisionError" in report.skipped[0].reason


def test_nested_worktree_is_not_entered_but_a_submodule_is():
    def git(*arguments):
        settings = ["user.name=a", "user.email=a@b.c", "protocol.file.allow=always"]
        options = [word for setting in settings for word in ("-c", setting)]
        subprocess.run(["git", *options, *arguments], check=True, capture_output=True)

    with project({"a.py": FAULTY}) as folder:
        git("init")
        git("add", ".")
        git("commit", "-m", "a")
        git("worktree", "add", "trees/other")
        git("submodule", "add", str(folder), "vendored")
        assert [finding.path for finding in graphsafe.check().findings] == ["a.py", "vendored/a.py"]
        assert [f.path for f in graphsafe.check("trees/other").findings] == ["trees/other/a.py"]
