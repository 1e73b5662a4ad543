"""Check a project once, or fix it again and again until nothing more can be fixed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from graphsafe.analysis.results import Analysis
from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.model import FileChange, Finding, Skipped, UnusableFile
from graphsafe.source import Source, check_writable

if TYPE_CHECKING:
    from graphsafe.rewrite.fix import Fix

MAX_PASSES = 12
Filter = Callable[[Finding], bool]


@dataclass
class Outcome:
    findings: dict[Finding, Fix | None] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)


def inspect(space: Workspace, analysis: Analysis) -> Outcome:
    outcome = Outcome()
    modules = analysis.project.modules
    failures = list(analysis.world.failures)
    if analysis.events:
        from graphsafe.engine.diagnosis import Diagnoser

        diagnoser = Diagnoser(analysis, space.settings)
        for diagnosis in diagnoser.diagnose():
            if diagnosis.module.path in space.targets:
                outcome.findings[diagnoser.finding(diagnosis)] = diagnosis.fix
        failures += diagnoser.failures
    for module, node, error in failures:
        if module.path in space.targets:
            what = (
                "is nested too deeply"
                if isinstance(error, RecursionError)
                else f"made graphsafe fail ({type(error).__name__}: {error})"
            )
            reason = f"`{module.qualified_name(node)}` {what}, so its findings may be missing"
            outcome.skipped.append(Skipped(module.source.name, reason))
    for path in space.targets & set(modules):
        if problem := modules[path].syntax_problem():
            outcome.skipped.append(Skipped(modules[path].source.name, problem))
    return outcome


def fix_project(
    space: Workspace, unsafe: bool, new_filter: Callable[[], Filter], progress: Progress
) -> tuple[list[FileChange], list[Finding], Outcome]:
    """Return the changes, the findings that they fix, and what remains."""
    original = space.read()
    sources = dict(original)
    fixed: list[Finding] = []
    unwritable: dict[Path, Skipped] = {}
    for passes_left in reversed(range(MAX_PASSES + 1)):
        analysis = space.analyse(sources, progress)
        outcome = inspect(space, analysis)
        is_new = new_filter()
        chosen: list[Fix] = []
        for finding, fix in list(outcome.findings.items()):
            if not is_new(finding):
                del outcome.findings[finding]
            elif fix and (unsafe or not fix.doubt) and passes_left:
                if obstacle := write_obstacle(space, fix, sources, unwritable):
                    del outcome.findings[finding]
                    outcome.findings[replace(finding, fix=None, fix_note=obstacle)] = None
                elif any(fix.edits == other.edits for other in chosen):
                    fixed.append(finding)
                elif not any(map(fix.overlaps, chosen)):
                    chosen.append(fix)
                    fixed.append(finding)
        if not chosen:
            break
        sources |= applied(analysis, chosen, space.settings.line_length)
    outcome.skipped += unwritable.values()
    changes = [
        FileChange(s.name, path, s.data, s.encoded())
        for path, s in sources.items()
        if s.text != original[path].text
    ]
    return changes, fixed, outcome


def write_obstacle(
    space: Workspace, fix: Fix, sources: dict[Path, Source], unwritable: dict[Path, Skipped]
) -> str:
    for path in sorted({edit.path for edit in fix.edits}):
        name = sources[path].name
        if path not in space.targets:
            return f"its fix also changes {name}, which is not among the paths given"
        try:
            check_writable(path)
        except (UnusableFile, OSError) as error:
            unwritable[path] = Skipped(name, str(error))
            return f"{name} cannot be written"
    return ""


def applied(analysis: Analysis, fixes: list[Fix], width: int) -> dict[Path, Source]:
    from graphsafe.rewrite.apply import apply_edits

    changed = {}
    for path in {edit.path for fix in fixes for edit in fix.edits}:
        module = analysis.project.modules[path]
        parts = [fix.in_file(path) for fix in fixes]
        edits = [edit for each, _ in parts for edit in each]
        additions = [addition for _, each in parts for addition in each]
        changed[path] = apply_edits(module.source, module.tree, edits, additions, width)
    return changed
