"""The adapter for Bowler scripts, starting from the example in docs/review.md."""

import re
import subprocess
import sys
from pathlib import Path

import bowler
import pytest

import graphsafe
from graphsafe.bowler import Query
from reviewing import IMPORT, SHOP, notebook, traced
from support import ROOT, fixed, project

[EXAMPLE] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/review.md").read_text("utf-8"), re.S)
SOURCES = {f"src/{name}": text for name, text in SHOP.items()}
# `_contains` exists only once graphsafe has run.
BOTH = {name: text.replace("_contains", "is_among") for name, text in fixed(SOURCES).items()}


def script(text, stdin=""):
    done = subprocess.run([sys.executable, "-c", text], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, {name: Path(name).read_text() for name in SOURCES}


def test_the_example_transforms_what_graphsafe_has_written():
    with project(SOURCES):
        shown, files = script(EXAMPLE)
    assert files == BOTH and "is_among(BLOCKED" in files["src/helpers.py"]
    assert shown == "3 fixed, 0 left\n"


def test_a_diff_shows_both_steps_and_writes_nothing():
    with project(SOURCES):
        shown, files = script(EXAMPLE.replace(".write()", ".diff()"))
    assert files == SOURCES
    steps = ["+    return _contains(", "-    return _contains(", "+    return is_among("]
    assert sorted(steps, key=shown.index) == steps


@pytest.mark.parametrize(
    ("answers", "expected"),
    [("a\na\n", BOTH), ("a\nq\n", fixed(SOURCES)), ("n\nn\nn\n", SOURCES), ("q\n", SOURCES)],
)
def test_an_interactive_run_asks_about_whole_fixes_and_then_about_hunks(answers, expected):
    with project(SOURCES):
        _, files = script(EXAMPLE.replace(".write()", ".idiff()"), answers)
    assert files == expected


def test_it_keeps_to_the_files_that_both_tools_would_choose():
    code = IMPORT + traced("f")
    files = dict.fromkeys(["a.py", "unmatched.py", "ignored.py", ".hidden/a.py"], code)
    with project({**files, "a.ipynb": notebook(code), ".gitignore": "ignored.py\n"}):
        assert [c.path for c in Query().silent().plan.changes] == ["a.py", "unmatched.py"]
        query = Query(filename_matcher=lambda name: name.endswith("/a.py")).write()
        assert [name for name in files if Path(name).read_text() != code] == ["a.py"]
    assert query.retcode == 0
    assert bowler.query.BowlerTool is bowler.BowlerTool


def test_settings_and_unsafe_fixes():
    code = f"import random\n{IMPORT}" + traced("f", "return x + random.random()")
    ignoring = graphsafe.Settings(ignore=("frozen-random",))
    with project({"a.py": code}):
        queries = Query(), Query(unsafe=True), Query(unsafe=True, settings=ignoring)
        assert [len(query.silent().plan.fixed) for query in queries] == [0, 1, 0]


def test_a_file_that_bowler_cannot_parse_is_still_fixed_in_its_own_line_endings():
    code = IMPORT + traced("f") + "match 1:\n    case 1: pass\n"
    data = code.replace("\n", "\r\n").encode()
    with project({"a.py": data}):
        Query().write()
        assert Path("a.py").read_bytes() == data.replace(b"x.numpy()", b"tf.stop_gradient(x)")


def test_a_skipped_file_is_logged_and_fails_the_run(caplog):
    with project({"a.py": IMPORT + traced("f")}):
        Path("a.py").chmod(0o444)
        assert Query().write().retcode == 1
    assert "graphsafe skipped a.py: read-only" in caplog.text
