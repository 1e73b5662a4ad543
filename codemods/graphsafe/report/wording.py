"""What the formats for CI say about a finding."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from graphsafe.model import Finding, Skipped
from graphsafe.report import text
from graphsafe.report.places import repository_path

SKIPPED = "skipped"  # takes the place of a rule's name


class RulePage(Protocol):
    """What `graphsafe explain RULE` says."""

    @property
    def summary(self) -> str: ...
    @property
    def paragraphs(self) -> tuple[str, ...]: ...
    def as_text(self) -> str: ...
    def as_markdown(self) -> str: ...


def headline(finding: Finding) -> str:
    """A host shows a notebook's JSON, so the message has to name the cell."""
    cell = f"In cell {finding.cell}, line {finding.line}: " if finding.cell else ""
    return cell + finding.message


def fix_line(finding: Finding) -> str:
    if finding.fix == "safe":
        return "Fix: safe; `graphsafe fix` applies it"
    return f"Fix: {finding.fix or 'none'}: {finding.fix_note}"


def description(finding: Finding) -> str:
    steps = [replace(step, path=repository_path(step.path)) for step in finding.chain]
    traced = [f"Traced: {text.chain(steps)}"] if steps else []
    return "\n".join([headline(finding), *traced, fix_line(finding)])


def skipped_message(skipped: Skipped) -> str:
    return f"Skipped: {skipped.reason}"
