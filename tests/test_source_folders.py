"""A folder of the source is small enough to take in at a glance."""

from collections import Counter

from support import ROOT

SOURCE = ROOT / "codemods/graphsafe"
MAX_MODULES = 16


def test_only_the_rules_fill_a_large_folder():
    sizes = Counter(path.parent.relative_to(SOURCE).as_posix() for path in SOURCE.rglob("*.py"))
    assert {folder for folder, size in sizes.items() if size > MAX_MODULES} == {"rules"}
