"""`rules`, `explain`, and the pages that are generated from the rules."""

import runpy
import subprocess
import sys

import pytest

import graphsafe
from graphsafe import rules
from graphsafe.cli import main
from support import FAULTY, ROOT, graphsafe_command, project


def test_generated_pages_are_current():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generator["EXAMPLES"].read_text("utf-8") == generator["examples"]()
    assert generator["REFERENCE"].read_text("utf-8") == generator["reference"]()


def test_public_api_is_documented():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in graphsafe.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize("name", rules.names())
def test_every_rule_is_listed_and_explained(name, capsys):
    assert main(["rules"]) == main(["explain", name]) == 0
    output = capsys.readouterr().out
    assert all(
        part in output for part in (f"{name} ", "\nWhy: ", "\nFix: ", "\nSafety: ", "\nBefore:")
    )


def test_misspelt_rule(capsys):
    assert main(["explain", "frozen-randon"]) == 2
    assert "did you mean 'frozen-random'?" in capsys.readouterr().err


def test_line(capsys):
    with project({"a.py": FAULTY}):
        main(["explain", "a.py:7"])
        traced = capsys.readouterr().out
        main(["explain", "a.py:15"])
    assert "Traced with AutoGraph: Dataset.filter at a.py:15 -> keep -> is_wanted" in traced
    assert "label: symbolic tensor, dtype int64, shape ()" in traced
    assert "WANTED: Python set of 2" in traced
    assert "Not traced" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["tensor-comprehension", "numpy-on-tensor", "tensor-unpacking"])
def test_real_traceback_with_and_without_the_source(name):
    program = (ROOT / "fixtures" / name / "example/before.py").read_text()
    with project({"train.py": program + "main()\n"}):
        traceback = subprocess.run(
            [sys.executable, "train.py"], capture_output=True, text=True
        ).stderr
        line = graphsafe.check().findings[0].line
        beside = graphsafe_command("explain", "-", stdin=traceback).stdout
    elsewhere = graphsafe_command("explain", "-", stdin=traceback).stdout
    for output in (beside, elsewhere):
        assert f"train.py:{line}" in output and output.endswith(f"graphsafe explain {name}\n")
