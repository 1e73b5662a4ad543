"""What the formats say about a finding, and about its rule."""

import re
from dataclasses import dataclass, replace
from textwrap import indent

from graphsafe.model import Finding, Skipped
from graphsafe.report import text
from graphsafe.report.places import repository_path

SKIPPED = "skipped"  # takes the place of a rule's name


@dataclass(frozen=True)
class RulePage:
    """What `graphsafe explain RULE` says."""

    name: str
    summary: str
    paragraphs: tuple[str, ...]
    errors: tuple[str, ...]  # regular expressions for the messages that people see
    before: str = ""
    after: str = ""

    def _shown_errors(self) -> str:
        return "\n".join(self.errors).replace(".*", "...").replace("\\d+", "N").replace("s?", "s")

    def _examples(self) -> list[tuple[str, str]]:
        titled = ("Before:", self.before), ("After:", self.after)
        return [(title, code.rstrip()) for title, code in titled if code]

    def as_text(self) -> str:
        parts = [f"{self.name}: {self.summary}", *self.paragraphs]
        if self.errors:
            parts.insert(1, f"The error that you see:\n{indent(self._shown_errors(), '    ')}")
        parts += [f"{title}\n\n{indent(code, '    ')}" for title, code in self._examples()]
        return "\n\n".join(parts) + "\n"

    def as_markdown(self) -> str:
        parts = [f"## {self.name}", self.summary]
        parts += [re.sub(r"^(Why|Fix|Safety):", r"**\1.**", each) for each in self.paragraphs]
        if self.errors:
            parts.append(f"The error that you see:\n\n```text\n{self._shown_errors()}\n```")
        parts += [f"{title}\n\n```python\n{code}\n```" for title, code in self._examples()]
        return "\n\n".join(parts) + "\n"


def headline(finding: Finding) -> str:
    """A host shows a notebook's JSON, so the message has to name the cell."""
    cell = f"In cell {finding.cell}, line {finding.line}: " if finding.cell else ""
    return cell + finding.message


def description(finding: Finding) -> str:
    steps = [replace(step, path=repository_path(step.path)) for step in finding.chain]
    traced = [f"Traced: {text.chain(steps)}"] if steps else []
    note = f"{finding.fix or 'none'}: {finding.fix_note}"
    fix = "safe; `graphsafe fix` applies it" if finding.fix == "safe" else note
    return "\n".join([headline(finding), *traced, f"Fix: {fix}"])


def skipped_message(skipped: Skipped) -> str:
    return f"Skipped: {skipped.reason}"
