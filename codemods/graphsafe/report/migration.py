"""The fate of each escape, for a person and for a program."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict

from graphsafe.model import Escape, Migration
from graphsafe.report.json import without_absent_cell
from graphsafe.report.text import Paint, place, plural, printable

_HEADINGS = ("Escape", "Kind", "Of", "Result")


def migration_json(migration: Migration) -> str:
    def fields(value: object) -> dict[str, object]:
        return asdict(value, dict_factory=without_absent_cell)  # type: ignore[call-overload, no-any-return]

    content = {
        "escapes": [
            {k: v for k, v in fields(escape).items() if k != "functions"}
            for escape in migration.escapes
        ],
        "changed": [change.path for change in migration.changes],
        "skipped": [fields(problem) for problem in migration.skipped],
        "files_checked": migration.files_checked,
    }
    return json.dumps(content, indent=2) + "\n"


def table(migration: Migration, paint: Paint) -> str:
    if not migration.escapes:
        return ""
    rows = [(place(e.path, e.cell, e.line), e.kind, printable(e.target)) for e in migration.escapes]
    widths = [max(map(len, column)) for column in zip(_HEADINGS[:3], *rows, strict=True)]

    def cells(row: Sequence[str]) -> str:
        return "".join(cell.ljust(width + 2) for cell, width in zip(row, widths, strict=False))

    lines = [paint("bold", cells(_HEADINGS) + _HEADINGS[-1])]
    for row, escape in zip(rows, migration.escapes, strict=True):
        lines += [cells(row) + _result(escape, paint), *_details(escape, paint)]
    return "\n".join(lines) + "\n\n"


def _result(escape: Escape, paint: Paint) -> str:
    if escape.status == "removed":
        added = ", by @tf.function" if escape.kind in ("eager_step", "entry") else ""
        return (
            paint("green", "removed")
            + added
            + (paint("yellow", " (unsafe)") if escape.note else "")
        )
    return paint("yellow", "kept") + (" (goes with --unsafe)" if _needs_unsafe(escape) else "")


def _needs_unsafe(escape: Escape) -> bool:
    return escape.held_by is not None and bool(escape.note) and escape.held_by.reason == escape.note


def _details(escape: Escape, paint: Paint) -> list[str]:
    if held := escape.held_by:
        return [
            f"    {paint('dim', 'held by')} {printable(held.call)} at {place(held.path, held.cell, held.line)}: {printable(held.reason)}"
        ]
    return [f"    {printable(escape.note)}"] if escape.note else []


def summary(migration: Migration, arguments: Sequence[str], dry_run: bool, unsafe: bool) -> str:
    total, removed = len(migration.escapes), sum(e.status == "removed" for e in migration.escapes)
    if not total:
        return f"No escapes in {plural(migration.files_checked, 'file')}.\n"
    text = f"{'Would remove' if dry_run else 'Removed'} {removed} of {plural(total, 'escape')}"
    text += f", changing {plural(len(migration.changes), 'file')}.\n" if removed else ".\n"
    flags = ["--unsafe"] * unsafe
    if dry_run and removed:
        return f"{text}Next: {shlex.join(['graphsafe', 'verify', '--migrate', *flags, *arguments])} -- YOUR COMMAND\n"
    if any(map(_needs_unsafe, migration.escapes)):
        return f"{text}Next: {shlex.join(['graphsafe', 'migrate', '--unsafe', '--diff', *arguments])}\n"
    return text
