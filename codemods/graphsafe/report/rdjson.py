"""Findings in reviewdog's format. It resolves paths from the working directory itself."""

from collections.abc import Mapping

from graphsafe.inputs.source import Source
from graphsafe.model import Finding, Proposal, Report
from graphsafe.report.json import as_json
from graphsafe.report.places import Locator, Point, replacements
from graphsafe.report.wording import SKIPPED, description, skipped_message

DIFF_CONTEXT = 3  # the only lines around a changed one that are sure to be in the diff


def _range(start: Point, end: Point) -> dict[str, object]:
    return {
        "start": {"line": start.line, "column": start.utf8_byte},
        "end": {"line": end.line, "column": end.utf8_byte},
    }


def _suggestions(
    finding: Finding, span: tuple[Point, Point], proposal: Proposal | None
) -> list[dict[str, object]]:
    """A click applies one suggestion to one file, so it has to be a whole fix, and a safe one."""
    if not proposal or finding.fix != "safe":
        return []
    change, *others = proposal.changes
    if others or change.path != finding.path:
        return []
    [whole] = replacements(change, as_one=True)
    if (
        whole.start.line < span[0].line - DIFF_CONTEXT
        or whole.end.line > span[1].line + DIFF_CONTEXT
    ):
        return []
    source = Source(change.location, change.before)
    is_utf8 = change.before.endswith(source.document.encode(errors="surrogatepass"))
    if not is_utf8 and not (whole.text + whole.end.before).isascii():
        return []  # it would put UTF-8 into a file of another encoding
    return [{"range": _range(whole.start, whole.end), "text": whole.text}]


def _diagnostic(rule: str, message: str, where: object) -> dict[str, object]:
    severity = "INFO" if rule == SKIPPED else "WARNING"
    return {"message": message, "location": where, "severity": severity, "code": {"value": rule}}


def diagnostics(report: Report, proposals: Mapping[Finding, Proposal]) -> str:
    locator = Locator()
    listed: list[dict[str, object]] = []
    for finding in report.findings:
        span = locator.span(finding)
        where = {"path": finding.path, "range": _range(*span)}
        listed.append(_diagnostic(finding.rule, description(finding), where))
        if suggestions := _suggestions(finding, span, proposals.get(finding)):
            listed[-1]["suggestions"] = suggestions
    listed += [_diagnostic(SKIPPED, skipped_message(s), {"path": s.path}) for s in report.skipped]
    return as_json({"source": {"name": "graphsafe"}, "diagnostics": listed})
