"""Findings as GitHub Actions workflow commands."""

import re

from graphsafe.model import Report
from graphsafe.report.places import Locator, repository_path
from graphsafe.report.wording import SKIPPED, description, skipped_message


def _escaped(value: object, special: str = "") -> str:
    """The runner decodes only these, so other control characters are replaced."""
    quoted = re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", str(value))
    return re.sub("[\x00-\x08\x0b-\x1f\x7f\x85\u2028\u2029]", "?", quoted)


def _warning(rule: str, message: str, **properties: object) -> str:
    properties["title"] = f"graphsafe ({rule})"
    listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::warning {listed}::{_escaped(message)}\n"


def annotations(report: Report) -> str:
    """A command for each finding and each skipped file. Paths start at the top of the checkout."""
    locator, commands = Locator(), []
    for finding in report.findings:
        start, end = locator.span(finding)
        where = {"file": repository_path(finding.path), "line": start.line, "endLine": end.line}
        if start.line == end.line:  # GitHub takes columns only within one line
            where |= {"col": start.character, "endColumn": end.character}
        commands.append(_warning(finding.rule, description(finding), **where))
    for each in report.skipped:
        commands.append(_warning(SKIPPED, skipped_message(each), file=repository_path(each.path)))
    return "".join(commands)
