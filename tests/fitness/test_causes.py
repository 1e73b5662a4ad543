"""Each code of a refusal, a doubt or a hold reaches the public result.

A table in causes/*.toml is one case. No case is run, and no file named `elsewhere` exists.

    program   follows the imports of `np` and `tf`
    beside    other files, by name
    migrate   true if `migrate` gives the code, and not `check`
    code      the cause
    says      a few words of the reason
    twin      a piece of text, and what to put in its place to make the change safe
"""

import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from graphsafe.fitness.objections import Cause
from graphsafe.rewrite.blocks import MAX_BRACKETS
from support import findings, migrated

IMPORTS = "import numpy as np\nimport tensorflow as tf\n"
CASES = {
    f"{path.stem}/{name}": case
    for path in sorted(Path(__file__).with_name("causes").glob("*.toml"))
    for name, case in tomllib.loads(path.read_text("utf-8")).items()
}
CASES["too-deep-to-rewrite"] = {
    "code": "internal",
    "says": "nested too deeply",
    "program": f"""\
@tf.function(autograph=False)
def f(x):
    if x > 0:
        x = tf.add_n(
            [{"tf.sin(x), " * MAX_BRACKETS}]
        )
        x = x * 2
    return x
f(tf.constant(1.0))
""",
}


class Answer(NamedTuple):
    safety: str | None
    codes: tuple[str, ...]
    reason: str


def files_of(case):
    return {"program.py": IMPORTS + case["program"], **case.get("beside", {})}


def answers(case, files):
    if not case.get("migrate"):
        return [Answer(each.fix, each.causes, each.fix_note) for each in findings(files)]
    return [
        Answer(each.safety, each.causes, each.note or (each.held_by.reason if each.held_by else ""))
        for each in migrated(files)[1]
    ]


def test_every_cause_has_a_program():
    assert {case["code"] for case in CASES.values()} == {cause.code for cause in Cause} - {
        Cause.DISPROVED.code
    }  # it takes a run


@pytest.mark.parametrize("name", CASES)
def test_a_program_gets_its_code_and_no_safe_change(name):
    case = CASES[name]
    given = answers(case, files_of(case))
    with_code = [each for each in given if case["code"] in each.codes]
    assert any(case["says"] in each.reason for each in with_code), given
    assert all(each.safety != "safe" for each in with_code)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "twin" in case])
def test_its_twin_is_safe(name):
    case = CASES[name]
    files = {path: text.replace(*case["twin"]) for path, text in files_of(case).items()}
    assert set(answers(case, files)) == {Answer("safe", (), "")}
