"""Findings as a GitLab Code Quality report."""

from graphsafe.model import Report
from graphsafe.report.fingerprints import digest, fingerprints
from graphsafe.report.json import as_json
from graphsafe.report.places import Locator, repository_path
from graphsafe.report.wording import SKIPPED, headline, skipped_message


def _issue(rule: str, message: str, key: str, path: str, first: int, last: int) -> object:
    return {
        "description": message,
        "check_name": rule,
        "fingerprint": key,
        "severity": "info" if rule == SKIPPED else "major",
        "location": {"path": repository_path(path), "lines": {"begin": first, "end": last}},
    }


def code_quality(report: Report) -> str:
    locator, named, issues = Locator(), fingerprints(report.findings), []
    for finding in report.findings:
        lines = (point.line for point in locator.span(finding))
        issues.append(_issue(finding.rule, headline(finding), named[finding], finding.path, *lines))
    for skipped in report.skipped:
        key = digest(repository_path(skipped.path), skipped.reason)
        issues.append(_issue(SKIPPED, skipped_message(skipped), key, skipped.path, 1, 1))
    return as_json(issues)
