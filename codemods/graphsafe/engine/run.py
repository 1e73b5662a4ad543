"""One run over any number of projects."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from graphsafe.baseline import Baseline
from graphsafe.engine.passes import Filter, fix_project, inspect
from graphsafe.engine.workspace import (
    Progress,
    SettingsFor,
    Workspace,
    tuned_interpreter,
    workspaces,
)
from graphsafe.model import Finding, FixPlan, Report

FILES_PER_PROCESS = 50
Result = TypeVar("Result")
_shared: list[Callable[[], Any]] = []


def no_progress(done: int, total: int) -> None:
    return None


def _new_findings(space: Workspace) -> Filter:
    if space.settings.baseline is None:
        return lambda finding: True
    baseline = Baseline(space.settings.baseline)
    return lambda finding: not baseline.absorbs(finding)


def _each(
    work: Callable[[Workspace, Progress], Result], spaces: list[Workspace], progress: Progress
) -> list[Result]:
    """Work on the projects, two at a time where each has enough files to repay a process."""
    large = sum(len(space.files) >= FILES_PER_PROCESS for space in spaces)
    if large < 2 or sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        return [_collected(work, progress, index > 0, space) for index, space in enumerate(spaces)]
    import multiprocessing

    global _shared  # forked workers inherit it, so nothing but results is pickled
    _shared = [partial(work, space, no_progress) for space in spaces]
    largest_first = sorted(range(len(spaces)), key=lambda index: -len(spaces[index].files))
    results: list[Result] = []
    context = multiprocessing.get_context("fork")
    with context.Pool(
        2, signal.signal, (signal.SIGINT, signal.SIG_IGN), maxtasksperchild=1
    ) as pool:
        for result in pool.imap_unordered(_run_shared, largest_first):
            results.append(result)
            progress(len(results), len(spaces))
    return results


def _run_shared(index: int) -> Any:
    return _shared[index]()


def _collected(
    work: Callable[[Workspace, Progress], Result],
    progress: Progress,
    collect: bool,
    space: Workspace,
) -> Result:
    if collect:
        gc.collect()  # the last project's trees and frames refer to each other
    return work(space, progress)


def _merged(reports: list[Report]) -> Report:
    findings = sorted((f for report in reports for f in report.findings), key=_place)
    skipped = sorted(
        {s for report in reports for s in report.skipped}, key=lambda s: (s.path, s.reason)
    )
    return Report(tuple(findings), tuple(skipped), sum(report.files_checked for report in reports))


def _place(finding: Finding) -> tuple[str, int, int, int, str]:
    return finding.path, finding.cell or 0, finding.line, finding.column, finding.rule


def _check_one(space: Workspace, progress: Progress) -> Report:
    is_new = _new_findings(space)
    outcome = inspect(space, space.analyse(space.read(), progress))
    return Report(
        tuple(filter(is_new, outcome.findings)),
        (*space.skipped, *outcome.skipped),
        len(space.targets),
    )


def _plan_one(unsafe: bool, space: Workspace, progress: Progress) -> FixPlan:
    changes, fixed, outcome = fix_project(space, unsafe, lambda: _new_findings(space), progress)
    left = Report(tuple(outcome.findings), (*space.skipped, *outcome.skipped), len(space.targets))
    return FixPlan(tuple(changes), tuple(fixed), left)


def check(
    paths: Iterable[Path | str], settings_for: SettingsFor, progress: Progress = no_progress
) -> Report:
    with tuned_interpreter():
        return _merged(_each(_check_one, workspaces(paths, settings_for), progress))


def plan(
    paths: Iterable[Path | str],
    settings_for: SettingsFor,
    unsafe: bool,
    progress: Progress = no_progress,
) -> FixPlan:
    with tuned_interpreter():
        plans = _each(partial(_plan_one, unsafe), workspaces(paths, settings_for), progress)
    changes = sorted((change for each in plans for change in each.changes), key=lambda c: c.path)
    fixed = sorted((finding for each in plans for finding in each.fixed), key=_place)
    return FixPlan(tuple(changes), tuple(fixed), _merged([each.remaining for each in plans]))
