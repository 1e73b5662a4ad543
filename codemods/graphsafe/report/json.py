"""Findings for a program to read."""

from __future__ import annotations

import json
from dataclasses import asdict

from graphsafe.model import Report


def without_absent_cell(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if name != "cell" or value is not None}


def report_json(report: Report) -> str:
    return json.dumps(asdict(report, dict_factory=without_absent_cell), indent=2) + "\n"
