"""Write docs/rules.md, docs/causes.md and the examples that `graphsafe explain` shows."""

import ast
import json
from pathlib import Path

from graphsafe import rules
from graphsafe.explain import pages
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.helpers import HELPERS

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "codemods/graphsafe/explain/examples.json"
REFERENCE = ROOT / "docs/rules.md"
CAUSES = ROOT / "docs/causes.md"
HEADER = """\
# Rules

`python docs/generate.py` writes this page from the rules' docstrings and fixtures.
`graphsafe explain RULE` prints one section. The bodies of generated helpers are left out.
"""
CAUSES_HEADER = """\
# Causes

Each refusal and each doubt has one of these causes. Code is *unfit* where a difference between the
graph and the eager code can be seen, and *unknown* where one cannot be ruled out.
`python docs/generate.py` writes this page from `Cause` in `fitness/objections.py`.

| Code | Fitness | Meaning |
| --- | --- | --- |
"""


def excerpt(file: Path) -> str:
    """A fixture without its imports and the bodies of its helpers."""
    if not file.exists():
        return ""
    text = file.read_text("utf-8")
    lines = text.split("\n")
    for node in reversed(ast.parse(text).body):
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Expr):
            del lines[node.lineno - 1 : node.end_lineno]
        elif isinstance(node, ast.FunctionDef) and node.name in HELPERS:
            lines[node.body[1].lineno - 1 : node.end_lineno] = ["    ..."]
    return "\n".join(lines).strip().replace("\n\n\n", "\n\n") + "\n"


def examples() -> str:
    found = {}
    for name in rules.names():
        folder = next((ROOT / "fixtures" / name).glob("example*"))
        found[name] = {role: excerpt(folder / f"{role}.py") for role in ("before", "after")}
    return json.dumps(found, indent=1) + "\n"


def reference() -> str:
    listed = [pages.page(name) for name in rules.names()]
    rows = "".join(f"| [{page.name}](#{page.name}) | {page.summary} |\n" for page in listed)
    table = "| Rule | Finds |\n| --- | --- |\n" + rows
    return "\n".join([HEADER, table, *(page.as_markdown() for page in listed)])


def causes() -> str:
    rows = (f"| `{each.code}` | {each.fitness.name.lower()} | {each.meaning} |\n" for each in Cause)
    return CAUSES_HEADER + "".join(rows)


if __name__ == "__main__":
    EXAMPLES.write_text(examples(), "utf-8")
    REFERENCE.write_text(reference(), "utf-8")
    CAUSES.write_text(causes(), "utf-8")
