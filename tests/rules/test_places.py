"""A rule names the modules that detect its fault and those that write its fix."""

import ast
import sys
from functools import cache
from pathlib import Path

import pytest

import graphsafe
from graphsafe import rules
from support import fixed, fixtures

PACKAGE = Path(graphsafe.__file__).parent
EXAMPLES = {each.rule: each for each in fixtures() if each.folder.name.startswith("example")}


@cache
def hazards_reported_by(file):
    """Those that its functions name other than to compare with them."""
    tree = ast.parse(file.read_text("utf-8"))
    nodes = [n for top in tree.body if not isinstance(top, ast.Assign) for n in ast.walk(top)]
    compared = {inner for n in nodes if isinstance(n, ast.Compare) for inner in ast.walk(n)}
    return {
        node.attr
        for node in set(nodes) - compared
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "Hazard"
    }


def files_that_run(work):
    files, earlier = set(), sys.getprofile()

    def note(frame, event, _):
        if frame.f_code.co_name != "<module>":
            files.add(frame.f_code.co_filename)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(earlier)
    return set(map(Path, files))


@pytest.mark.parametrize("name", rules.names())
def test_detecting_modules_are_those_that_report_the_hazard(name):
    rule, folder = rules.load(name).check, PACKAGE / "analysis"
    hazards = {hazard.name for hazard in rule.hazards}
    reporting = {file for file in folder.rglob("*.py") if hazards & hazards_reported_by(file)}
    assert {folder / f"{module}.py" for module in rule.detected_in} == reporting


@pytest.mark.parametrize("name", rules.names())
def test_fixing_modules_run_when_the_example_is_fixed(name):
    rule, before = rules.load(name).check, EXAMPLES[name].files("before")
    # This first run also does the imports, whose calls are no part of a fix.
    assert bool(rule.fixed_in) == (fixed(before, unsafe=True) != before)
    named = {PACKAGE / "lowering" / f"{module}.py" for module in rule.fixed_in}
    assert named <= files_that_run(lambda: fixed(before, unsafe=True))
