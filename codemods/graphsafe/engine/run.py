"""One run over any number of projects."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from pathlib import Path

from graphsafe.baseline import Baseline
from graphsafe.engine.passes import Filter, fix_project, inspect
from graphsafe.engine.workspace import (
    Progress,
    SettingsFor,
    Workspace,
    tuned_interpreter,
    workspaces,
)
from graphsafe.model import FileChange, Finding, FixPlan, Report, Skipped


def no_progress(done: int, total: int) -> None:
    return None


def _new_findings(space: Workspace) -> Filter:
    if space.settings.baseline is None:
        return lambda finding: True
    baseline = Baseline(space.settings.baseline)
    return lambda finding: not baseline.absorbs(finding)


def _one_at_a_time(spaces: list[Workspace]) -> Iterator[Workspace]:
    for index, space in enumerate(spaces):
        if index:
            gc.collect()  # the last project's trees and frames refer to each other
        yield space


def _report(findings: list[Finding], skipped: list[Skipped], spaces: list[Workspace]) -> Report:
    findings.sort(key=lambda f: (f.path, f.cell or 0, f.line, f.column, f.rule))
    skipped += [problem for space in spaces for problem in space.skipped]
    ordered = sorted(set(skipped), key=lambda problem: (problem.path, problem.reason))
    return Report(tuple(findings), tuple(ordered), sum(len(space.targets) for space in spaces))


def check(
    paths: Iterable[Path | str], settings_for: SettingsFor, progress: Progress = no_progress
) -> Report:
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    with tuned_interpreter():
        spaces = workspaces(paths, settings_for)
        for space in _one_at_a_time(spaces):
            is_new = _new_findings(space)
            outcome = inspect(space, space.analyse(space.read(), progress))
            findings += filter(is_new, outcome.findings)
            skipped += outcome.skipped
            del outcome
    return _report(findings, skipped, spaces)


def plan(
    paths: Iterable[Path | str],
    settings_for: SettingsFor,
    unsafe: bool,
    progress: Progress = no_progress,
) -> FixPlan:
    changes: list[FileChange] = []
    fixed: list[Finding] = []
    remaining: list[Finding] = []
    skipped: list[Skipped] = []
    with tuned_interpreter():
        spaces = workspaces(paths, settings_for)
        for space in _one_at_a_time(spaces):
            changed, done, outcome = fix_project(
                space, unsafe, lambda: _new_findings(space), progress
            )  # noqa: B023
            changes += changed
            fixed += done
            remaining += outcome.findings
            skipped += outcome.skipped
    changes.sort(key=lambda change: change.path)
    return FixPlan(tuple(changes), tuple(fixed), _report(remaining, skipped, spaces))
