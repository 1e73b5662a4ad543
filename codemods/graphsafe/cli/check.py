"""`graphsafe check`."""

import argparse
import sys
from pathlib import Path

from graphsafe.cli.options import (
    add_cache_option,
    add_local_options,
    add_run_options,
    repeated_arguments,
    settings_from,
)
from graphsafe.cli.terminal import CLEAN, FINDINGS, paint_for, progress_bar, write, write_document
from graphsafe.engine import run
from graphsafe.engine.workspace import SettingsFor
from graphsafe.inputs.baseline import write_baseline
from graphsafe.model import Finding, GraphsafeError, Proposal, Report
from graphsafe.report import text

SUMMARY = "report code that fails, or is silently wrong, as a graph"
FORMATS = ("text", "json", "html", "sarif", "github", "gitlab", "rdjson")
_WITH_FIXES = ("html", "sarif", "rdjson")


def add_since_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since", metavar="REV", help="keep to the findings that were introduced since REV"
    )


def settings_since(options: argparse.Namespace) -> SettingsFor:
    if options.since is None:
        return settings_from(options)
    from graphsafe.engine.since import since

    return since(options.since, settings_from(options))


def arguments_since(options: argparse.Namespace) -> list[str]:
    return [f"--since={options.since}"] * bool(options.since) + repeated_arguments(options)


def add_options(parser: argparse.ArgumentParser) -> None:
    add_run_options(parser)
    add_local_options(parser)
    add_since_option(parser)
    add_cache_option(parser)
    add = parser.add_argument
    add("--format", choices=FORMATS, default="text", help="how to report (default: text)")
    add("--write-baseline", type=Path, metavar="FILE", help="record today's findings in FILE")


def execute(options: argparse.Namespace) -> int:
    paths = options.paths or ["."]
    if options.write_baseline and options.since is not None:
        raise GraphsafeError("a baseline records every finding, so leave out --since")
    with progress_bar() as progress:
        if options.format in _WITH_FIXES:
            report, proposals = run.check_with_fixes(
                paths, settings_since(options), progress, options.cache
            )
        else:
            report, proposals = (
                run.check(paths, settings_since(options), progress, options.cache),
                {},
            )
    paint = paint_for(sys.stdout)
    if options.write_baseline:
        write_baseline(options.write_baseline, report.findings, map(Path, paths))
        recorded = f"Recorded {text.plural(len(report.findings), 'finding')} in {text.printable(str(options.write_baseline))}.\n"
        write(sys.stdout, text.skipped_text(report.skipped, paint) + recorded)
        return FINDINGS if report.skipped else CLEAN
    if options.format != "text":
        write_document(_document(options.format, report, proposals))
    else:
        body = text.listing(report, paint, options.statistics)
        write(sys.stdout, body + text.check_summary(report, arguments_since(options)))
    return FINDINGS if report.findings or report.skipped else CLEAN


def _document(form: str, report: Report, proposals: dict[Finding, Proposal]) -> str:
    if form == "json":
        from graphsafe.report.json import as_json

        return as_json(report)
    from graphsafe import rules
    from graphsafe.explain.pages import page
    from graphsafe.report import github, gitlab, html, rdjson, sarif

    if form == "github":
        return github.annotations(report)
    if form == "gitlab":
        return gitlab.code_quality(report)
    if form == "rdjson":
        return rdjson.diagnostics(report, proposals)
    pages = {name: page(name) for name in rules.names()}
    return (sarif.sarif_log if form == "sarif" else html.report_page)(report, proposals, pages)
