"""Findings as a GitLab Code Quality report."""

from __future__ import annotations

import json
from hashlib import sha256

from graphsafe.model import Report
from graphsafe.report.fingerprints import fingerprints
from graphsafe.report.places import Locator, repository_path
from graphsafe.report.wording import SKIPPED, headline, skipped_message


def _issue(
    rule: str, description: str, fingerprint: str, path: str, first: int, last: int
) -> dict[str, object]:
    return {
        "description": description,
        "check_name": rule,
        "fingerprint": fingerprint,
        "severity": "info" if rule == SKIPPED else "major",
        "location": {"path": path, "lines": {"begin": first, "end": last}},
    }


def code_quality(report: Report) -> str:
    locator, named, issues = Locator(), fingerprints(report.findings), []
    for finding in report.findings:
        start, end = locator.span(finding)
        path = repository_path(finding.path)
        issues.append(
            _issue(finding.rule, headline(finding), named[finding], path, start.line, end.line)
        )
    for skipped in report.skipped:
        path = repository_path(skipped.path)
        name = sha256(json.dumps([path, skipped.reason]).encode()).hexdigest()[:32]
        issues.append(_issue(SKIPPED, skipped_message(skipped), name, path, 1, 1))
    return json.dumps(issues, indent=2) + "\n"
