"""`graphsafe check`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from graphsafe.baseline import write_baseline
from graphsafe.cli.options import add_run_options, repeated_arguments, settings_from
from graphsafe.cli.terminal import CLEAN, FINDINGS, paint_for, progress_bar, write
from graphsafe.engine import run
from graphsafe.engine.workspace import SettingsFor
from graphsafe.model import GraphsafeError
from graphsafe.report import text

SUMMARY = "report code that fails, or is silently wrong, as a graph"


def add_since_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--since", metavar="REV", help="keep to the findings that were introduced since REV"
    )


def settings_since(options: argparse.Namespace) -> SettingsFor:
    if options.since is None:
        return settings_from(options)
    from graphsafe.since import since

    return since(options.since, settings_from(options))


def arguments_since(options: argparse.Namespace) -> list[str]:
    return [f"--since={options.since}"] * bool(options.since) + repeated_arguments(options)


def add_options(parser: argparse.ArgumentParser) -> None:
    add_run_options(parser)
    add_since_option(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument(
        "--write-baseline", type=Path, metavar="FILE", help="record today's findings in FILE"
    )


def execute(options: argparse.Namespace) -> int:
    paths = options.paths or ["."]
    if options.write_baseline and options.since is not None:
        raise GraphsafeError("a baseline records every finding, so leave out --since")
    with progress_bar() as progress:
        report = run.check(paths, settings_since(options), progress)
    paint = paint_for(sys.stdout)
    if options.write_baseline:
        write_baseline(options.write_baseline, report.findings, map(Path, paths))
        recorded = f"Recorded {text.plural(len(report.findings), 'finding')} in {options.write_baseline}.\n"
        write(sys.stdout, text.skipped_text(report, paint) + recorded)
        return FINDINGS if report.skipped else CLEAN
    if options.format == "json":
        from graphsafe.report.json import report_json

        write(sys.stdout, report_json(report))
    else:
        body = (
            text.statistics(report) + text.skipped_text(report, paint)
            if options.statistics
            else text.findings_text(report, paint)
        )
        write(sys.stdout, body + text.check_summary(report, arguments_since(options)))
    return FINDINGS if report.findings or report.skipped else CLEAN
