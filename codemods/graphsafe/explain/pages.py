"""A rule's page, from its docstring and its example."""

import json
from importlib.resources import files

from graphsafe import rules
from graphsafe.report.wording import RulePage


def page(name: str) -> RulePage:
    summary, *paragraphs = (rules.load(name).__doc__ or "").strip().split("\n\n")
    prose = tuple(text for text in paragraphs if not text.startswith("Error: "))
    listed = (line for text in paragraphs if text not in prose for line in text.split("\n"))
    errors = tuple(line.removeprefix("Error: ") for line in listed)
    examples = json.loads(files(__package__).joinpath("examples.json").read_text("utf-8"))
    return RulePage(name, " ".join(summary.split()), prose, errors, **examples.get(name, {}))


def rule_list() -> str:
    return "".join(f"{name:22} {page(name).summary}\n" for name in rules.names())
