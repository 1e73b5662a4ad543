"""Findings as a SARIF 2.1.0 log."""

import os
import re
from collections.abc import Mapping
from urllib.parse import quote

from graphsafe.model import FileChange, Finding, Proposal, Report, Skipped
from graphsafe.report.fingerprints import fingerprints
from graphsafe.report.json import as_json
from graphsafe.report.places import Locator, Point, replacements, repository_path
from graphsafe.report.wording import RulePage, headline, skipped_message
from graphsafe.version import __version__

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_Object = dict[str, object]


def sarif_log(
    report: Report, proposals: Mapping[Finding, Proposal], pages: Mapping[str, RulePage]
) -> str:
    locator, named, rules = Locator(), fingerprints(report.findings), list(pages)
    results = [
        _result(finding, rules.index(finding.rule), named[finding], proposals.get(finding), locator)
        for finding in report.findings
    ]
    notifications = [_notification(skipped) for skipped in report.skipped]
    descriptors = [_rule(name, page) for name, page in pages.items()]
    run = {
        "tool": {"driver": {"name": "graphsafe", "version": __version__, "rules": descriptors}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "columnKind": "utf16CodeUnits",
        "results": results,
    }
    return as_json({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})


def _literal(text: str) -> str:
    """In a message, braces would mark an argument."""
    return text.replace("{", "{{").replace("}", "}}")


def _message(text: str) -> _Object:
    could_be_a_link = "](" in text  # as in `layers[i](x)`
    return {"text": _literal(re.sub(r"[\\\[\]]", r"\\\g<0>", text) if could_be_a_link else text)}


def _rule(name: str, page: RulePage) -> _Object:
    why = [text.removeprefix("Why:") for text in page.paragraphs if text.startswith("Why:")]
    return {
        "id": name,
        "shortDescription": _message(page.summary),
        "fullDescription": _message(" ".join(" ".join([page.summary, *why]).split())),
        "help": {"text": _literal(page.as_text()), "markdown": _literal(page.as_markdown())},
        "defaultConfiguration": {"level": "warning"},
    }


def _artifact(path: str) -> _Object:
    return {"uri": quote(os.fsencode(repository_path(path))), "uriBaseId": "%SRCROOT%"}


def _region(start: Point, end: Point) -> _Object:
    return {
        "startLine": start.line,
        "startColumn": start.utf16_unit,
        "endLine": end.line,
        "endColumn": end.utf16_unit,
    }


def _location(path: str, region: _Object) -> _Object:
    return {"physicalLocation": {"artifactLocation": _artifact(path), "region": region}}


def _result(
    finding: Finding, index: int, fingerprint: str, proposal: Proposal | None, locator: Locator
) -> _Object:
    location = _location(finding.path, _region(*locator.span(finding)))
    result: _Object = {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": "warning",
        "message": _message(headline(finding)),
        "locations": [{**location, "logicalLocations": [{"fullyQualifiedName": finding.function}]}],
        "partialFingerprints": {"graphsafe/v1": fingerprint},
        "properties": {"fix": finding.fix, "fixNote": finding.fix_note},
    }
    if finding.chain:
        steps = [
            {**_location(s.path, {"startLine": locator.line(s)}), "message": _message(s.name)}
            for s in finding.chain
        ]
        steps.append({**location, "message": _message(finding.message)})
        result["codeFlows"] = [{"threadFlows": [{"locations": [{"location": s} for s in steps]}]}]
    if proposal:
        safety = "Safe fix" if finding.fix == "safe" else f"Unsafe fix: {finding.fix_note}"
        changes = [_artifact_change(change) for change in proposal.changes]
        result["fixes"] = [{"description": _message(safety), "artifactChanges": changes}]
    return result


def _artifact_change(change: FileChange) -> _Object:
    """The last comes first, so that a reader who applies them in turn finds each in its place."""
    return {
        "artifactLocation": _artifact(change.path),
        "replacements": [
            {"deletedRegion": _region(each.start, each.end), "insertedContent": {"text": each.text}}
            for each in reversed(replacements(change))
        ],
    }


def _notification(skipped: Skipped) -> _Object:
    return {
        "level": "warning",
        "message": _message(skipped_message(skipped)),
        "locations": [{"physicalLocation": {"artifactLocation": _artifact(skipped.path)}}],
    }
