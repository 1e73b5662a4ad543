"""Findings for a person to read."""

import shlex
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from graphsafe.model import Finding, FixPlan, Report, Safety, Skipped, Step

_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


class Paint:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def __call__(self, style: str, text: str) -> str:
        return f"\033[{_CODES[style]}m{text}\033[0m" if self.enabled and text else text


def printable(text: str) -> str:
    """Keep a file's contents from steering the terminal."""
    return "".join(c if c.isprintable() else " " if c in "\t\f" else "?" for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


class Located(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def cell(self) -> int | None: ...
    @property
    def line(self) -> int: ...


def location(at: Located) -> str:
    """Not yet escaped, since each format does that its own way."""
    return f"{at.path}:{f'cell {at.cell}:' if at.cell else ''}{at.line}"


def place(at: Located) -> str:
    return printable(location(at))


def chain(steps: Sequence[Step]) -> str:
    start, *calls = steps
    origin = f"{start.name} at {place(start)}"
    return printable(" -> ".join([origin, *(call.name for call in calls)]))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]


def next_command(*arguments: str) -> str:
    return f"Next: graphsafe {printable(shlex.join(arguments))}"


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def finding_text(finding: Finding, paint: Paint) -> str:
    line = printable(finding.source).rstrip()
    end = finding.end_column - 1 if finding.end_line == finding.line else len(line)
    indent, start = len(line) - len(line.lstrip()), finding.column - 1
    caret = " " * _width(line[indent:start]) + "^" * max(_width(line[start:end]), 1)
    where = f"{place(finding)}:{finding.column}"
    note = printable(finding.fix_note)
    fix = {
        "safe": paint("green", "safe"),
        "unsafe": f"{paint('yellow', 'unsafe')}: {note}",
        None: f"none: {note}",
    }
    lines = [
        f"{paint('bold', where)}: {paint('red', finding.rule)}: {printable(finding.message)}",
        f"    {line.lstrip()}",
        f"    {paint('red', caret)}",
        *([f"  {paint('dim', 'traced:')} {chain(finding.chain)}"] if finding.chain else []),
        f"  {paint('dim', 'fix:')} {fix[finding.fix]}",
    ]
    return "\n".join(lines) + "\n"


def skipped_text(skipped: Sequence[Skipped], paint: Paint) -> str:
    return "".join(
        f"{paint('bold', printable(s.path))}: {paint('yellow', 'skipped')}: {printable(s.reason)}\n"
        for s in skipped
    )


def unjudged_text(calls: Sequence[Step], paint: Paint) -> str:
    lines = [
        f"{paint('bold', place(call))}: {paint('yellow', 'not judged')}: `{printable(call.name)}`\n"
        for call in calls
    ]
    return "".join(lines) + "\n" * bool(lines)


def listing(report: Report, paint: Paint, as_statistics: bool) -> str:
    skipped = skipped_text(report.skipped, paint)
    if as_statistics:
        return _statistics(report) + skipped
    parts = [finding_text(finding, paint) for finding in report.findings]
    return "".join(part + "\n" for part in [*parts, skipped] if part)


def _statistics(report: Report) -> str:
    counts = Counter(finding.rule for finding in report.findings)
    fixes = Counter((finding.rule, finding.fix) for finding in report.findings)
    rows = [
        f"{count:5}  {rule:24} {fixes[rule, 'safe']} safe, {fixes[rule, 'unsafe']} unsafe, {fixes[rule, None]} with no fix\n"
        for rule, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]
    return "".join(rows) + "\n" * bool(rows)


def _tally(report: Report) -> str:
    fixes = Counter(finding.fix for finding in report.findings)
    kinds: dict[Safety | None, str] = {
        "safe": "with a safe fix",
        "unsafe": "with an unsafe fix",
        None: "with no fix",
    }
    return ", ".join(f"{fixes[kind]} {words}" for kind, words in kinds.items() if fixes[kind])


def _next_step(report: Report, arguments: Sequence[str], safe_done: bool) -> str:
    fixes = {finding.fix for finding in report.findings}
    if "safe" in fixes and not safe_done:
        return next_command("fix", "--diff", *arguments) + "\n"
    if "unsafe" in fixes:
        return next_command("fix", "--unsafe", "--diff", *arguments) + "\n"
    return f"Next: graphsafe explain {report.findings[0].rule}\n" if report.findings else ""


def _skips(report: Report) -> str:
    paths = {problem.path for problem in report.skipped}
    return f" {plural(len(paths), 'file')} skipped." if paths else ""


def check_summary(report: Report, arguments: Sequence[str]) -> str:
    files = plural(report.files_checked, "file")
    if not report.findings:
        return f"No findings in {files}.{_skips(report)}\n"
    found = f"{plural(len(report.findings), 'finding')} in {files}: {_tally(report)}."
    return f"{found}{_skips(report)}\n{_next_step(report, arguments, False)}"


def fix_summary(plan: FixPlan, arguments: Sequence[str], dry_run: bool, unsafe: bool) -> str:
    left = plan.remaining
    done = f"{plural(len(plan.fixed), 'finding')} in {plural(len(plan.changes), 'file')}"
    text = f"{'Would fix' if dry_run else 'Fixed'} {done}." if plan.changes else "Nothing to fix."
    if left.findings:
        text += f" {len(left.findings)} left: {_tally(left)}."
    if plan.unjudged:
        text += f" The fixed code may still not trace: it has {plural(len(plan.unjudged), 'call')} that graphsafe cannot judge."
    if dry_run and plan.changes:
        return f"{text}{_skips(left)}\n{next_command('fix', *['--unsafe'] * unsafe, *arguments)}\n"
    return f"{text}{_skips(left)}\n{_next_step(left, arguments, True)}"
