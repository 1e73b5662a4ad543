"""One run over any number of projects."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from graphsafe.analysis.domain.world import Seen
from graphsafe.engine.incremental.checker import Checker
from graphsafe.engine.passes import Filter, fix_project
from graphsafe.engine.proposals import by_fix, proposal
from graphsafe.engine.recognition import Version, passed_over
from graphsafe.engine.ties import lost_with
from graphsafe.engine.workspace import (
    Progress,
    SettingsFor,
    Workspace,
    tuned_interpreter,
    workspaces,
)
from graphsafe.inputs.baseline import Baseline
from graphsafe.inputs.writing import write_changes
from graphsafe.model import (
    Finding,
    FixPlan,
    GraphsafeError,
    Proposal,
    Report,
    Review,
    UnusableFile,
    display_path,
)

FILES_PER_PROCESS = 50
Result = TypeVar("Result")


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
        return _in_turn(work, spaces, progress)
    from graphsafe.engine.workers import two_at_a_time

    largest_first = sorted(spaces, key=lambda space: -len(space.files))
    jobs = {display_path(space.root): partial(work, space, no_progress) for space in largest_first}
    results: list[Result] = []
    for result in two_at_a_time(jobs):
        results.append(result)
        progress(len(results), len(spaces))
    return results


def _in_turn(
    work: Callable[[Workspace, Progress], Result], spaces: list[Workspace], progress: Progress
) -> list[Result]:
    results: list[Result] = []
    for space in spaces:
        if results:
            gc.collect()  # the last project's trees and frames refer to each other
        results.append(work(space, progress))
    return results


def _merged(reports: list[Report]) -> Report:
    findings = sorted((f for report in reports for f in report.findings), key=_place)
    skipped = sorted(
        {s for each in reports for s in each.skipped}, key=lambda s: (s.path, s.reason)
    )
    return Report(tuple(findings), tuple(skipped), sum(report.files_checked for report in reports))


def _place(finding: Finding) -> tuple[str, int, int, int, str]:
    return finding.path, finding.cell or 0, finding.line, finding.column, finding.rule


def _check_one(
    with_fixes: bool, uses_cache: bool, space: Workspace, progress: Progress
) -> tuple[Report, dict[Finding, Proposal]]:
    is_new, sources = _new_findings(space), space.read()
    analysis, outcome = Checker(space, uses_cache).check(
        sources, progress, _new_findings(space), lambda finding: with_fixes and bool(finding.fix)
    )
    hidden = passed_over(space, Version(sources, outcome.findings))
    shown = {f: fix for f, fix in outcome.findings.items() if is_new(f) and f not in hidden}
    proposals: dict[Finding, Proposal] = {}
    for fix, findings in by_fix(shown) if with_fixes else ():
        with contextlib.suppress(UnusableFile):  # the file's encoding cannot hold the fix
            offer = proposal(analysis, fix, findings, space.settings.line_length)
            proposals |= dict.fromkeys(findings, offer)
    return Report(tuple(shown), (*space.skipped, *outcome.skipped), len(space.targets)), proposals


def _plan_one(
    unsafe: bool, review: Review | None, uses_cache: bool, space: Workspace, progress: Progress
) -> FixPlan:
    new_filter = partial(_new_findings, space)
    changes, fixed, outcome = fix_project(
        space, space.read(), unsafe, new_filter, progress, review, uses_cache
    )
    left = Report(tuple(outcome.findings), (*space.skipped, *outcome.skipped), len(space.targets))
    return FixPlan(tuple(changes), tuple(fixed), left, tuple(outcome.unjudged))


def check(
    paths: Iterable[Path | str],
    settings_for: SettingsFor,
    progress: Progress = no_progress,
    uses_cache: bool = False,
) -> Report:
    with tuned_interpreter():
        results = _each(
            partial(_check_one, False, uses_cache), workspaces(paths, settings_for), progress
        )
    return _merged([report for report, _ in results])


def check_with_fixes(
    paths: Iterable[Path | str],
    settings_for: SettingsFor,
    progress: Progress = no_progress,
    uses_cache: bool = False,
) -> tuple[Report, dict[Finding, Proposal]]:
    """The report of `check`, and each finding's fix alone against the files on disk.

    Findings that share a fix share a proposal. It may also change files outside the paths.
    """
    with tuned_interpreter():
        results = _each(
            partial(_check_one, True, uses_cache), workspaces(paths, settings_for), progress
        )
    proposals = {finding: offer for _, each in results for finding, offer in each.items()}
    return _merged([report for report, _ in results]), proposals


def plan(
    paths: Iterable[Path | str],
    settings_for: SettingsFor,
    unsafe: bool,
    progress: Progress = no_progress,
    review: Review | None = None,
    seen: Mapping[tuple[Path, str], Seen] | None = None,
    uses_cache: bool = False,
) -> FixPlan:
    """With a `review`, only the fixes that it takes are planned, and the others remain."""
    over = _in_turn if review else _each  # a worker process could not ask
    with tuned_interpreter():
        spaces = [replace(space, seen=seen or {}) for space in workspaces(paths, settings_for)]
        plans = over(partial(_plan_one, unsafe, review, uses_cache), spaces, progress)
    changes = sorted((change for each in plans for change in each.changes), key=lambda c: c.path)
    fixed = sorted((finding for each in plans for finding in each.fixed), key=_place)
    unjudged = sorted((call for each in plans for call in each.unjudged), key=lambda c: c.path)
    left = _merged([each.remaining for each in plans])
    return FixPlan(tuple(changes), tuple(fixed), left, tuple(unjudged))


def written(plan: FixPlan, paths: Iterable[Path | str], settings_for: SettingsFor) -> FixPlan:
    """Write the plan for these paths, and return what came of it."""
    if not (failed := write_changes(plan.changes)):
        return plan
    lost, left = lost_with(failed, plan.changes), plan.remaining
    # What the plan has left is about text that is not on disk.
    with contextlib.suppress(GraphsafeError):  # a path is gone, which `failed` tells
        left = check(paths, settings_for)
    return FixPlan(
        tuple(change for change in plan.changes if change.path not in lost),
        tuple(finding for finding in plan.fixed if finding.path not in lost),
        _merged([left, Report((), (*plan.remaining.skipped, *failed), 0)]),
        tuple(call for call in plan.unjudged if call.path not in lost),
    )
