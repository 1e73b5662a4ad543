"""Findings as GitHub Actions workflow commands."""

import re

from graphsafe.model import Report
from graphsafe.report.places import Locator, repository_path
from graphsafe.report.wording import SKIPPED, description, skipped_message


def _escaped(value: object, special: str = "") -> str:
    """The runner decodes only these, so other control characters are replaced."""
    quoted = re.sub(f"[%\r\n{special}]", lambda found: f"%{ord(found[0]):02X}", str(value))
    return re.sub("[\x00-\x08\x0b-\x1f\x7f\x85\u2028\u2029]", "?", quoted)


def _warning(message: str, **properties: object) -> str:
    listed = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::warning {listed}::{_escaped(message)}\n"


def annotations(report: Report) -> str:
    """A command for each finding and each skipped file. Paths start at the top of the checkout."""
    locator, commands = Locator(), []
    for finding in report.findings:
        start, end = locator.span(finding)
        # GitHub takes columns only within one line.
        columns = {"col": start.character, "endColumn": end.character}
        commands.append(
            _warning(
                description(finding),
                file=repository_path(finding.path),
                line=start.line,
                endLine=end.line,
                **(columns if start.line == end.line else {}),
                title=f"graphsafe ({finding.rule})",
            )
        )
    commands += [
        _warning(skipped_message(s), file=repository_path(s.path), title=f"graphsafe ({SKIPPED})")
        for s in report.skipped
    ]
    return "".join(commands)
