"""Fix a project again and again until nothing more can be fixed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from graphsafe.engine.incremental.checker import Checker
from graphsafe.engine.outcomes import Outcome
from graphsafe.engine.proposals import by_fix, finished, proposal
from graphsafe.engine.recognition import Version, passed_over, recognised
from graphsafe.engine.ties import Ties, joined_by_calls
from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.inputs.source import Source
from graphsafe.inputs.writing import check_writable
from graphsafe.model import FileChange, Finding, Review, Skipped, UnusableFile

if TYPE_CHECKING:
    from graphsafe.rewrite.fix import Fix

MAX_PASSES = 12
Filter = Callable[[Finding], bool]


def fix_project(
    space: Workspace,
    sources: dict[Path, Source],
    unsafe: bool,
    new_filter: Callable[[], Filter],
    progress: Progress,
    review: Review | None = None,
    uses_cache: bool = False,
) -> tuple[list[FileChange], list[Finding], Outcome]:
    """Return the changes, the findings that they fix, and what remains."""
    original = sources
    width = space.settings.line_length
    fixed: list[Finding] = []
    unwritable: dict[Path, Skipped] = {}
    earlier: Version | None = None
    hidden: set[Finding] = set()
    declined: set[Finding] = set()
    ties, checker = Ties(), Checker(space, uses_cache)

    def is_wanted(finding: Finding) -> bool:
        return finding.fix == "safe" or (unsafe and finding.fix is not None)

    for passes_left in reversed(range(MAX_PASSES + 1)):
        analysis, outcome = checker.check(sources, progress, new_filter(), is_wanted)
        now = Version(sources, list(outcome.findings))
        if earlier is None:
            hidden = passed_over(space, now)
        elif hidden or declined:
            same = recognised(earlier, now, rewritten=True)
            hidden = {finding for finding, was in same.items() if was in hidden}
            declined = {finding for finding, was in same.items() if was in declined}
        is_new = new_filter()
        shown = {f: fix for f, fix in outcome.findings.items() if is_new(f) and f not in hidden}
        outcome.findings = shown
        wanted = {f: fix for f, fix in shown.items() if fix and is_wanted(f)}
        chosen: list[Fix] = []
        repaired: set[Finding] = set()
        # A later pass sees the earlier ones' code, so its fixes may be right only with theirs.
        edited = {s.name for path, s in sources.items() if s is not original[path]}
        calls = joined_by_calls(analysis) if edited and wanted else Ties()
        for fix, findings in by_fix(wanted):
            if obstacle := write_obstacle(space, fix, sources, unwritable):
                for finding in findings:
                    del outcome.findings[finding]
                    unfixed = replace(finding, fix=None, fix_note=obstacle, causes=())
                    outcome.findings[unfixed] = None
            elif not declined.isdisjoint(findings):
                declined.update(findings)
            elif not passes_left:
                reason = f"has fixes left after the limit of {MAX_PASSES} passes; run `fix` again"
                outcome.skipped.append(Skipped(findings[0].path, reason))
            elif any(map(fix.overlaps, chosen)):
                continue
            elif review and not review(proposal(analysis, fix, findings, width)):
                declined.update(findings)
            else:
                chosen.append(fix)
                repaired.update(findings)
                fixed += findings
                own = {sources[edit.path].name for edit in fix.edits} | {f.path for f in findings}
                ties.join(own.union(*(edited & calls.of(path) for path in own)))
        if not chosen:
            break
        earlier = Version(sources, [each for each in now.findings if each not in repaired])
        sources = sources | finished(analysis, chosen, width)
        checker.stop_saving()
        if checker.chart():  # a large project, which memory should not hold twice
            analysis.release()
    outcome.skipped += unwritable.values()
    if fixed:
        from graphsafe.engine.unjudged import unjudged

        outcome.unjudged = unjudged(analysis, fixed, outcome.findings)
    changes = [
        FileChange(s.name, path, s.data, s.encoded())
        for path, s in sources.items()
        if s.text != original[path].text
    ]
    return ties.marked(changes), fixed, outcome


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
