"""docs/causes.md lists every cause."""

import runpy

from graphsafe.fitness.objections import Cause
from support import ROOT


def test_causes_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate.py"))
    assert generator["CAUSES"].read_text("utf-8") == generator["causes"]()


def test_no_cause_is_an_alias_of_another():
    assert [cause.name for cause in Cause] == list(Cause.__members__)
