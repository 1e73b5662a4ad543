"""The installed command, as a user runs it."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from support import COMMAND, FAULTY, ROOT, graphsafe_command, project, write

UNSAFE = "import random\nimport tensorflow as tf\n\n\n@tf.function\ndef draw():\n    return random.random()\n"


def test_text_shows_place_caret_chain_fix_and_next_command():
    with project({"src/a.py": FAULTY}):
        done = graphsafe_command("check", "src")
    assert done.returncode == 1
    assert done.stdout.splitlines()[1:] == [
        "    return label in WANTED",
        "           ^^^^^^^^^^^^^^^",
        "  traced: Dataset.filter at src/a.py:15 -> keep -> is_wanted",
        "  fix: safe",
        "",
        "1 finding in 1 file: 1 with a safe fix.",
        "Next: graphsafe fix --diff src",
    ]
    assert done.stdout.startswith("src/a.py:7:12: tensor-lookup: ")


def test_json_counts_columns_in_characters():
    with project(
        {"a.py": FAULTY.replace("return label in", "return 'é✓' and label in"), "b.py": "def ("}
    ):
        report = json.loads(graphsafe_command("check", "--format", "json").stdout)
    [finding], [skipped] = report["findings"], report["skipped"]
    assert {key: finding[key] for key in ("rule", "path", "line", "column", "fix")} == {
        "rule": "tensor-lookup", "path": "a.py", "line": 7, "column": 21, "fix": "safe",
    }  # fmt: skip
    assert "cell" not in finding
    assert skipped["path"] == "b.py" and "syntax error at line 1" in skipped["reason"]


@pytest.mark.parametrize(
    ("text", "arguments", "code"),
    [
        ("x = 1\n", ["check"], 0),
        (FAULTY, ["check"], 1),
        (FAULTY, ["fix"], 0),
        (FAULTY, ["fix", "--diff"], 1),
        (UNSAFE, ["fix"], 1),
        (UNSAFE, ["fix", "--unsafe"], 0),
        ("def (", ["fix"], 1),
        ("x = 1\n", ["check", "missing.py"], 2),
        ("x = 1\n", ["check", "--entry", "a:nothing"], 2),
        ("x = 1\n", ["check", "--entry", "nowhere:f"], 2),
        ("x = 1\n", ["check", "--baseline", "missing.json"], 2),
        ("x = 1\n", ["explain", "a.py:9"], 2),
        ("x = 1\n", ["frobnicate"], 2),
    ],
)
def test_exit_codes(text, arguments, code):
    with project({"a.py": text}):
        done = graphsafe_command(*arguments)
    assert done.returncode == code
    assert "Traceback" not in done.stderr and "internal error" not in done.stderr


@pytest.mark.parametrize(
    "data",
    [
        FAULTY.encode(),
        FAULTY.replace("\n", "\r\n").encode(),
        FAULTY.rstrip().encode(),
        b"# coding: latin-1\n"
        + FAULTY.replace("in WANTED", "in WANTED  # caf\xe9").encode("latin-1"),
    ],
    ids=["plain", "crlf", "no-final-newline", "latin-1"],
)
def test_git_applies_the_diff_to_what_fix_writes(data):
    name = "my données/a b.py"
    with project({name: data}):
        subprocess.run(["git", "init", "-q"], check=True)
        patch = subprocess.run([COMMAND, "fix", "--diff"], capture_output=True).stdout
        assert Path(name).read_bytes() == data
        subprocess.run(["git", "apply"], input=patch, check=True, capture_output=True)
        patched = Path(name).read_bytes()
        write({name: data})
        graphsafe_command("fix")
        assert Path(name).read_bytes() == patched != data


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, coloured):
    with project({"a.py": FAULTY}):
        ours, theirs = pty.openpty()
        environment = {**os.environ, "NO_COLOR": no_color, "TERM": "xterm"}
        subprocess.run([COMMAND, "fix", "--diff"], stdout=theirs, env=environment)
        output = os.read(ours, 65536)
        os.close(ours)
        os.close(theirs)
    assert b"_contains" in output
    assert (b"\033[32m" in output) == coloured


def test_closed_pipe_is_no_error():
    with project({"a.py": FAULTY}):
        reading, writing = os.pipe()
        os.close(reading)
        done = subprocess.run([COMMAND, "check"], stdout=writing, stderr=subprocess.PIPE)
        os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_statistics():
    with project({"a.py": FAULTY, "b.py": FAULTY, "c.py": UNSAFE}):
        rows = graphsafe_command("check", "--statistics").stdout.splitlines()
    assert [row.split()[:2] for row in rows[:2]] == [["2", "tensor-lookup"], ["1", "frozen-random"]]


def test_neither_tensorflow_nor_the_users_code_is_imported():
    script = "import sys, graphsafe; assert graphsafe.plan_fixes().changes; assert 'tensorflow' not in sys.modules"
    with project({"a.py": FAULTY + "open('ran', 'w')\n"}):
        subprocess.run([sys.executable, "-I", "-c", script], check=True)
        assert not Path("ran").exists()


def test_output_does_not_depend_on_hashing():
    def diff(seed):
        command = [COMMAND, "fix", "--unsafe", "--diff", str(ROOT / "examples")]
        return subprocess.run(
            command, capture_output=True, env={**os.environ, "PYTHONHASHSEED": seed}
        ).stdout

    assert diff("1") == diff("2") != b""


def test_the_next_command_keeps_the_flags_that_choose_and_shape_its_fixes():
    flags = ["--per-file-ignores=b.py:tensor-lookup", "--line-length=100"]
    with project({"a.py": FAULTY, "b.py": FAULTY}):
        done = graphsafe_command("check", *flags)
    assert done.stdout.splitlines()[-1].split() == ["Next:", "graphsafe", "fix", "--diff", *flags]
