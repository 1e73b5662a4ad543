"""A rule's page, from its docstring and its example."""

from __future__ import annotations

import json
import re
import textwrap
from dataclasses import dataclass
from importlib.resources import files

from graphsafe import rules


@dataclass(frozen=True)
class Page:
    name: str
    summary: str
    paragraphs: tuple[str, ...]
    errors: tuple[str, ...]  # regular expressions for the messages that people see
    before: str
    after: str

    def shown_errors(self) -> list[str]:
        return [
            re.sub(r"\.\*", "...", error).replace("\\d+", "N").replace("s?", "s")
            for error in self.errors
        ]

    def as_text(self) -> str:
        parts = [f"{self.name}: {self.summary}", *self.paragraphs]
        if self.errors:
            parts.insert(
                1,
                "The error that you see:\n"
                + "\n".join(f"    {error}" for error in self.shown_errors()),
            )
        for title, code in (("Before:", self.before), ("After:", self.after)):
            parts += [f"{title}\n\n{textwrap.indent(code.rstrip(), '    ')}"] if code else []
        return "\n\n".join(parts) + "\n"

    def as_markdown(self) -> str:
        parts = [f"## {self.name}", self.summary]
        parts += [
            re.sub(r"^(Why|Fix|Safety):", r"**\1.**", paragraph) for paragraph in self.paragraphs
        ]
        if self.errors:
            parts.append(
                "The error that you see:\n\n```text\n" + "\n".join(self.shown_errors()) + "\n```"
            )
        for title, code in (("Before:", self.before), ("After:", self.after)):
            parts += [f"{title}\n\n```python\n{code.rstrip()}\n```"] if code else []
        return "\n\n".join(parts) + "\n"


def page(name: str) -> Page:
    summary, *paragraphs = (rules.load(name).__doc__ or "").strip().split("\n\n")
    errors = [
        line.removeprefix("Error: ")
        for text in paragraphs
        if text.startswith("Error: ")
        for line in text.split("\n")
    ]
    example = json.loads(files(__package__).joinpath("examples.json").read_text("utf-8")).get(
        name, {}
    )
    prose = tuple(text for text in paragraphs if not text.startswith("Error: "))
    return Page(
        name,
        " ".join(summary.split()),
        prose,
        tuple(errors),
        example.get("before", ""),
        example.get("after", ""),
    )


def rule_list() -> str:
    return "".join(f"{name:22} {page(name).summary}\n" for name in rules.names())
