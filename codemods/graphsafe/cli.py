"""The command line. This is the only module that prints."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from graphsafe.api import apply_fixes
from graphsafe.baseline import write_baseline
from graphsafe.config import Settings, load_settings
from graphsafe.engine import run
from graphsafe.engine.workspace import Progress, SettingsFor
from graphsafe.model import GraphsafeError
from graphsafe.report import text
from graphsafe.report.progress import ProgressBar
from graphsafe.version import __version__

CLEAN, FINDINGS, FAILED, INTERRUPTED = 0, 1, 2, 130


def _words(value: str) -> list[str]:
    return [word.strip() for word in value.split(",") if word.strip()]


def _per_file(value: str) -> tuple[str, tuple[str, ...]]:
    pattern, _, names = value.rpartition(":")
    if not pattern or not names:
        raise argparse.ArgumentTypeError("write it as PATTERN:RULE[,RULE...]")
    return pattern, tuple(_words(names))


def _line_length(value: str) -> int:
    if not value.isdigit() or int(value) < 20:
        raise argparse.ArgumentTypeError("must be a whole number, 20 or more")
    return int(value)


def _add_analysis_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--entry",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="a function that is traced out of sight",
    )
    add(
        "--keras",
        type=int,
        choices=(2, 3),
        help="the Keras version (default: from the project's pins)",
    )
    add(
        "--exclude",
        action="extend",
        type=_words,
        default=[],
        metavar="PATTERN",
        help="files to leave out, in gitignore syntax",
    )


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files and folders (default: the current folder)")
    _add_analysis_options(parser)
    add(
        "--select",
        action="extend",
        type=_words,
        default=[],
        metavar="RULES",
        help="run only these rules",
    )
    add(
        "--ignore",
        action="extend",
        type=_words,
        default=[],
        metavar="RULES",
        help="leave these rules out",
    )
    add(
        "--per-file-ignores",
        action="append",
        type=_per_file,
        default=[],
        metavar="PATTERN:RULES",
        help="leave rules out in some files",
    )
    add("--line-length", type=_line_length, metavar="N", help="where to wrap generated lines")
    add("--baseline", type=Path, metavar="FILE", help="pass over the findings that FILE records")
    add(
        "--statistics", action="store_true", help="count the findings by rule, and do not list them"
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphsafe",
        description="Rewrite eager-only TensorFlow idioms into graph-safe code.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"graphsafe {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, handler: Callable[[argparse.Namespace], int], summary: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(handler=handler)
        return added

    check = command("check", _check, "report code that fails, or is silently wrong, as a graph")
    _add_run_options(check)
    check.add_argument("--format", choices=("text", "json"), default="text")
    check.add_argument(
        "--write-baseline", type=Path, metavar="FILE", help="record today's findings in FILE"
    )
    fix = command("fix", _fix, "rewrite that code")
    _add_run_options(fix)
    fix.add_argument(
        "--unsafe", action="store_true", help="also apply fixes that may change a result"
    )
    fix.add_argument("--diff", action="store_true", help="write nothing, and print a patch")
    command("rules", _rules, "list the rules")
    explain = command("explain", _explain, "explain a rule, a line of code or a traceback")
    explain.add_argument(
        "subject",
        metavar="RULE|FILE:LINE|-",
        help="`-` reads a TensorFlow traceback from standard input",
    )
    _add_analysis_options(explain)
    return parser


def _settings_for(options: argparse.Namespace) -> SettingsFor:
    given = vars(options)

    def settings_for(root: Path) -> Settings:
        settings = load_settings(root)
        selected = tuple(given.get("select", ()))
        return replace(
            settings,
            select=selected or settings.select,
            ignore=(
                *(name for name in settings.ignore if name not in selected),
                *given.get("ignore", ()),
            ),
            exclude=(*settings.exclude, *options.exclude),
            per_file_ignores={
                **settings.per_file_ignores,
                **dict(given.get("per_file_ignores", ())),
            },
            entry_points=(*settings.entry_points, *options.entry),
            keras=options.keras or settings.keras,
            line_length=given.get("line_length") or settings.line_length,
            baseline=None if given.get("write_baseline") else given.get("baseline"),
        )

    return settings_for


def _repeated_arguments(options: argparse.Namespace) -> list[str]:
    """What the suggested next command needs in order to see the same findings."""
    flags = [
        f"--{name}={value}"
        for name in ("entry", "select", "ignore", "exclude")
        for value in vars(options)[name]
    ]
    flags += [
        f"--{name}={value}" for name in ("keras", "baseline") if (value := vars(options)[name])
    ]
    return [*flags, *(options.paths if len(options.paths) <= 4 else ["."])]


def _paint(stream: TextIO) -> text.Paint:
    return text.Paint(
        stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def _write(stream: TextIO, content: str | bytes) -> None:
    """A reader that has gone away, as `head` does, is no error."""
    try:
        if isinstance(content, bytes):
            stream.buffer.write(content)
        else:
            stream.write(
                content.encode(stream.encoding, "backslashreplace").decode(stream.encoding)
            )
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _progress() -> Iterator[Progress]:
    bar = ProgressBar(lambda line: _write(sys.stderr, line))
    try:
        yield bar if sys.stderr.isatty() else run.no_progress
    finally:
        bar.clear()


def _check(options: argparse.Namespace) -> int:
    paths = options.paths or ["."]
    with _progress() as progress:
        report = run.check(paths, _settings_for(options), progress)
    paint = _paint(sys.stdout)
    if options.write_baseline:
        write_baseline(options.write_baseline, report.findings, map(Path, paths))
        recorded = f"Recorded {text.plural(len(report.findings), 'finding')} in {options.write_baseline}.\n"
        _write(sys.stdout, text.skipped_text(report, paint) + recorded)
        return FINDINGS if report.skipped else CLEAN
    if options.format == "json":
        from graphsafe.report.json import report_json

        _write(sys.stdout, report_json(report))
    else:
        body = (
            text.statistics(report) + text.skipped_text(report, paint)
            if options.statistics
            else text.findings_text(report, paint)
        )
        _write(sys.stdout, body + text.check_summary(report, _repeated_arguments(options)))
    return FINDINGS if report.findings or report.skipped else CLEAN


def _fix(options: argparse.Namespace) -> int:
    with _progress() as progress:
        plan = run.plan(options.paths or ["."], _settings_for(options), options.unsafe, progress)
    stream = sys.stderr if options.diff else sys.stdout
    if options.diff:
        from graphsafe.report.diff import patch

        _write(
            sys.stdout,
            b"".join(patch(change, _paint(sys.stdout).enabled) for change in plan.changes),
        )
    elif failed := apply_fixes(plan):
        unwritten = {problem.path for problem in failed}
        plan = replace(
            plan,
            changes=tuple(change for change in plan.changes if change.path not in unwritten),
            fixed=tuple(finding for finding in plan.fixed if finding.path not in unwritten),
            remaining=replace(plan.remaining, skipped=(*plan.remaining.skipped, *failed)),
        )
    left, paint = plan.remaining, _paint(stream)
    if options.statistics or options.diff:
        body = (text.statistics(left) if options.statistics else "") + text.skipped_text(
            left, paint
        )
    else:
        body = text.findings_text(left, paint)
    _write(
        stream,
        body + text.fix_summary(plan, _repeated_arguments(options), options.diff, options.unsafe),
    )
    return FINDINGS if left.findings or left.skipped or (options.diff and plan.changes) else CLEAN


def _rules(options: argparse.Namespace) -> int:
    from graphsafe.explain import pages

    _write(sys.stdout, pages.rule_list())
    return CLEAN


def _explain(options: argparse.Namespace) -> int:
    from graphsafe.explain import explain

    _write(
        sys.stdout,
        explain(
            options.subject,
            _settings_for(options),
            lambda: sys.stdin.buffer.read().decode(errors="replace"),
        ),
    )
    return CLEAN


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return int(options.handler(options))
    except KeyboardInterrupt:
        _write(sys.stderr, "graphsafe: interrupted; every file is whole, old or new\n")
        return INTERRUPTED
    except GraphsafeError as error:
        _write(sys.stderr, f"graphsafe: error: {text.printable(str(error))}\n")
    except Exception as error:
        _write(
            sys.stderr,
            f"graphsafe: internal error: {type(error).__name__}: {text.printable(str(error))}\n",
        )
    return FAILED


def console() -> int:
    """The process is about to end, so collecting its syntax trees would only delay that."""
    gc.disable()
    code = main()
    gc.freeze()
    return code
