"""Settings, suppression comments and baselines."""

import json
from pathlib import Path

import pytest

import graphsafe
from graphsafe.cli import main
from support import FAULTY, ROOT, findings, fixed, graphsafe_command, project, write


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ('select = ["frozen-random"]', ["--select", "frozen-random"]),
        ('ignore = ["tensor-lookup"]', ["--ignore", "tensor-print,tensor-lookup"]),
        ('exclude = ["old/"]', ["--exclude", "old"]),
        (
            'per-file-ignores = {"old/*.py" = ["tensor-lookup"]}',
            ["--per-file-ignores", "old/*.py:tensor-lookup"],
        ),
    ],
)
def test_setting_and_its_flag(table, flags):
    with project({"old/a.py": FAULTY}):
        assert main(["check"]) == 1
        assert main(["check", *flags]) == 0
        write({"pyproject.toml": f"[tool.graphsafe]\n{table}\n"})
        assert main(["check"]) == main(["check", "old/a.py"]) == main(["fix", "--diff"]) == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("selct = []", "did you mean 'select'?"),
        ('ignore = ["tensor-lokup"]', "did you mean 'tensor-lookup'?"),
        ('ignore = "tensor-lookup"', "must be a list"),
        ("keras = 4", "must be 2 or 3"),
        ("line-length = true", "whole number"),
        ("= =", "pyproject.toml"),
    ],
)
def test_bad_setting(table, message, capsys):
    with project({"a.py": FAULTY, "pyproject.toml": f"[tool.graphsafe]\n{table}\n"}):
        assert main(["check"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("table", ["graphsafe", "black", "ruff"])
def test_line_length(table):
    program = (ROOT / "fixtures/keras3-no-autograph/example/before.py").read_text()
    assert "tf.cond(\n" not in fixed({"a.py": program})["a.py"]
    assert (
        "tf.cond(\n"
        in fixed({"a.py": program, "pyproject.toml": f"[tool.{table}]\nline-length = 60\n"})["a.py"]
    )


@pytest.mark.parametrize(
    ("line", "silenced"),
    [
        ("return label in WANTED  # graphsafe: ignore[tensor-lookup]", True),
        ("return label in WANTED  # noqa  # graphsafe: ignore", True),
        ("# graphsafe: ignore[tensor-print, tensor-lookup]\n    return label in WANTED", True),
        ("return (\n        label in WANTED\n    )  # graphsafe: ignore[tensor-lookup]", True),
        ("return label in WANTED\n# graphsafe: ignore-file[tensor-lookup]", True),
        ("return label in WANTED  # graphsafe: ignore[tensor-print]", False),
        ("return '# graphsafe: ignore' and label in WANTED", False),
    ],
)
def test_comment_stops_the_finding_and_the_fix(line, silenced):
    files = {"a.py": FAULTY.replace("return label in WANTED", line)}
    assert (not findings(files)) == (fixed(files) == files) == silenced


def test_ignored_line_is_not_changed_by_the_fix_of_another():
    files = {
        "a.py": "import tensorflow as tf\n@tf.function\ndef f(x):\n    a = x.numpy()  # graphsafe: ignore\n    return a + x.numpy()\nf(tf.ones(1))\n"
    }
    [finding] = findings(files)
    assert finding.line == 5 and "switched off" in finding.fix_note
    assert fixed(files, unsafe=True) == files


def test_baseline_survives_moved_lines_and_shows_new_findings(capsys):
    with project({"a.py": FAULTY, "b.py": FAULTY}):
        assert main(["check", "--write-baseline", "known.json"]) == 0
        assert main(["check", "a.py", "--write-baseline", "known.json"]) == 0
        write({"a.py": "# moved\n\n" + FAULTY})
        assert (
            main(["check", "--baseline", "known.json"])
            == main(["fix", "--diff", "--baseline", "known.json"])
            == 0
        )
        write(
            {
                "a.py": FAULTY.replace(
                    "    return is_wanted", "    label in WANTED\n    return is_wanted"
                )
            }
        )
        capsys.readouterr()
        assert main(["check", "--baseline", "known.json", "--format", "json"]) == 1
        assert [f["function"] for f in json.loads(capsys.readouterr().out)["findings"]] == ["keep"]


def test_baseline_format_1_opens_and_a_newer_one_is_refused(capsys):
    entry = {
        "path": "a.py",
        "function": "is_wanted",
        "rule": "tensor-lookup",
        "code": "return label in WANTED",
    }
    with project({"a.py": FAULTY, "known.json": json.dumps({"version": 1, "findings": [entry]})}):
        assert main(["check", "--baseline", "known.json"]) == 0
        Path("known.json").write_text('{"version": 99}')
        assert main(["check", "--baseline", "known.json"]) == 2
    assert "upgrade graphsafe" in capsys.readouterr().err


def test_a_program_may_name_its_baseline_with_a_string():
    with project({"a.py": FAULTY}):
        graphsafe_command("check", "--write-baseline", "known.json")
        assert not graphsafe.check(settings=graphsafe.Settings(baseline="known.json")).findings


def test_a_string_in_the_place_of_a_tuple_is_named():
    with project({"a.py": FAULTY}), pytest.raises(graphsafe.GraphsafeError, match="ignore must be"):
        graphsafe.check(settings=graphsafe.Settings(ignore="tensor-lookup"))


def test_a_baseline_in_the_settings_is_sent_to_its_flag():
    with project({"a.py": FAULTY, "pyproject.toml": '[tool.graphsafe]\nbaseline = "b.json"\n'}):
        assert "pass --baseline FILE" in graphsafe_command("check").stderr
