"""`graphsafe bot`."""

import argparse
import contextlib
import sys
from importlib import import_module
from pathlib import Path

from graphsafe.cli.check import add_since_option, settings_since
from graphsafe.cli.options import add_run_options
from graphsafe.cli.terminal import CLEAN, FINDINGS, write
from graphsafe.model import GraphsafeError

SUMMARY = "in CI: suggest the safe fixes, commit them, or keep a pull request of them"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--mode",
        required=True,
        choices=("suggest", "commit", "pull-request"),
        help="review the pull request, push to the checked-out branch, or keep a branch of fixes",
    )
    add_since_option(parser)
    add("--dry-run", action="store_true", help="write, push and post nothing; show what would be")
    add(
        "--patch-file",
        type=Path,
        metavar="FILE",
        help="where to save fixes that cannot be delivered (default: $RUNNER_TEMP/graphsafe.patch)",
    )
    add_run_options(parser)


def execute(options: argparse.Namespace) -> int:
    from graphsafe.bot.task import for_log

    try:
        return CLEAN if _run(options) else FINDINGS
    except GraphsafeError as error:
        raise GraphsafeError(for_log(str(error))) from None


def _run(options: argparse.Namespace) -> bool:
    from graphsafe.bot.checkout import Checkout
    from graphsafe.bot.job import Job
    from graphsafe.bot.task import Task

    job, checkout = Job.from_environment(options.patch_file), Checkout(Path.cwd())
    checkout.require_clean()
    paths = [Path(path).absolute() for path in options.paths or ["."]]
    for path in paths:
        if not path.resolve().is_relative_to(checkout.top):
            raise GraphsafeError(f"{path} is outside the repository")
    options.baseline = options.baseline and options.baseline.absolute()
    task = Task(
        job,
        checkout,
        paths,
        settings_since(options),
        since=options.since,
        dry_run=options.dry_run,
        statistics=options.statistics,
        write=lambda text: write(sys.stdout, text),
    )
    mode = import_module(f"graphsafe.bot.{options.mode.replace('-', '_')}")
    with contextlib.chdir(checkout.top):
        return bool(mode.run(task))
