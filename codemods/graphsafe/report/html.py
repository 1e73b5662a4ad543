"""Findings as one page for a reviewer. It has no script, and loads nothing."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import groupby

from graphsafe.model import Finding, Proposal, Report
from graphsafe.report.proposal import comparisons
from graphsafe.report.side_by_side import escaped, table
from graphsafe.report.text import location, plural
from graphsafe.report.wording import RulePage
from graphsafe.version import __version__

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>graphsafe: {title}</title>
<style>
{style}</style>
</head>
<body>
<h1>{title}</h1>
<p class="quiet">TensorFlow code that fails, or is silently wrong, as a graph. Checked by graphsafe {version}.</p>
{body}
</body>
</html>
"""


def report_page(
    report: Report, proposals: Mapping[Finding, Proposal], pages: Mapping[str, RulePage]
) -> str:
    counts = Counter(finding.rule for finding in report.findings)
    rules = sorted(counts, key=lambda rule: (-counts[rule], rule))
    sharing = Counter(map(id, proposals.values()))
    parts = [_totals(report.findings, rules, pages) if rules else "", _skipped(report)]
    number = 0
    for path, findings in groupby(report.findings, lambda finding: finding.path):
        parts.append(f'<section class="file"><h2>{escaped(path)}</h2>')
        for finding in findings:
            number, proposal = number + 1, proposals.get(finding)
            parts.append(_finding(number, finding, proposal, sharing[id(proposal)] - 1))
        parts.append("</section>")
    filters = (
        f"body:has(#only-{rule}:checked) :is(.finding:not(.{rule}), .file:not(:has(.{rule})))"
        " { display: none }\n"
        for rule in rules
    )
    found = plural(len(report.findings), "finding") if rules else "No findings"
    return _PAGE.format(
        title=f"{found} in {plural(report.files_checked, 'file')}",
        style=files(__package__).joinpath("page.css").read_text("utf-8") + "".join(filters),
        version=__version__,
        body="\n".join(filter(None, parts)),
    )


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped(text))


def _totals(findings: Sequence[Finding], rules: list[str], pages: Mapping[str, RulePage]) -> str:
    def row(name: str, about: str, counted: Sequence[Finding], chosen: str = "") -> str:
        fixes = Counter(finding.fix for finding in counted)
        numbers = len(counted), fixes["safe"], fixes["unsafe"], fixes[None]
        return (
            f'<tr><th scope="row"><label><input type="radio" name="rule" id="only-{name}"{chosen}>'
            f' {name}</label></th><td class="about">{_prose(about)}</td>'
            f"{''.join(f'<td>{number}</td>' for number in numbers)}</tr>\n"
        )

    rows = (row(r, pages[r].summary, [f for f in findings if f.rule == r]) for r in rules)
    return (
        '<table id="totals"><thead><tr><th>Rule</th><th class="about">What it finds</th>'
        "<th>Findings</th><th>Safe fix</th><th>Unsafe fix</th><th>No fix</th></tr></thead>\n"
        f"<tbody>{''.join(rows)}</tbody><tfoot>{row('all', '', findings, ' checked')}</tfoot></table>"
    )


def _skipped(report: Report) -> str:
    items = "".join(
        f"<li><code>{escaped(each.path)}</code>: {_prose(each.reason)}</li>"
        for each in report.skipped
    )
    return f'<section id="skipped"><h2>Skipped</h2><ul>{items}</ul></section>' if items else ""


def _excerpt(finding: Finding) -> str:
    line, start = finding.source, finding.column - 1
    end = finding.end_column - 1 if finding.end_line == finding.line else len(line)
    before, fault, after = map(escaped, (line[:start].lstrip(), line[start:end], line[end:]))
    return f"<pre>{before}<mark>{fault}</mark>{after}</pre>"


def _finding(number: int, finding: Finding, proposal: Proposal | None, others: int) -> str:
    steps = "".join(
        f'<li><code>{escaped(step.name)}</code> <span class="quiet">{escaped(location(step))}</span></li>'
        for step in finding.chain
    )
    note = _prose(finding.fix_note)
    shared = f" It also repairs {plural(others, 'other finding')}." if others > 0 else ""
    fix = {
        "safe": f"<b>Safe fix.</b> <code>graphsafe fix</code> applies it.{shared}",
        "unsafe": f"<b>Unsafe fix:</b> {note}. <code>graphsafe fix --unsafe</code> applies it.{shared}",
        None: f"<b>No fix:</b> {note}.",
    }
    parts = [
        f'<article class="finding {finding.rule}" id="finding-{number}">',
        f'<h3><a href="#finding-{number}">{escaped(location(finding))}:{finding.column}</a> '
        f'<span class="rule">{finding.rule}</span> '
        f'<span class="badge {finding.fix or "none"}">{finding.fix or "no"} fix</span></h3>',
        f'<p class="message">{_prose(finding.message)}</p>',
        _excerpt(finding),
        f'<div class="chain"><b>Traced:</b> <ol>{steps}</ol></div>' if steps else "",
        f'<p class="fix">{fix[finding.fix]}</p>',
        *map(table, comparisons(proposal) if proposal else ()),
        "</article>",
    ]
    return "\n".join(filter(None, parts))
