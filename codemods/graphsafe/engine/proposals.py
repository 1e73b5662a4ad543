"""Apply fixes to the text of their files: several together, or one alone as a proposal."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from graphsafe.analysis.run.results import Analysis
from graphsafe.inputs.source import Source
from graphsafe.model import FileChange, Finding, Proposal

if TYPE_CHECKING:
    from graphsafe.rewrite.fix import Fix


def applied(analysis: Analysis, fixes: list[Fix]) -> dict[Path, Source]:
    from graphsafe.rewrite.apply import apply_edits

    changed = {}
    for path in {edit.path for fix in fixes for edit in fix.edits}:
        module = analysis.project.modules[path]
        parts = [fix.in_file(path) for fix in fixes]
        edits = [edit for each, _ in parts for edit in each]
        additions = [addition for _, each in parts for addition in each]
        changed[path] = apply_edits(module.source, module.tree, edits, additions)
    return changed


def finished(analysis: Analysis, fixes: list[Fix], width: int) -> dict[Path, Source]:
    """The files that the fixes change, tidied against what each was before the first pass."""
    from graphsafe.rewrite.tidy import tidied

    project = [module.source for module in analysis.project.modules.values()]
    return {
        path: tidied(Source(path, source.data), source, project, width)
        for path, source in applied(analysis, fixes).items()
    }


def by_fix(findings: Mapping[Finding, Fix | None]) -> list[tuple[Fix, list[Finding]]]:
    """Each distinct fix, with the findings that it repairs."""
    groups: dict[object, tuple[Fix, list[Finding]]] = {}
    for finding, fix in findings.items():
        if fix:
            groups.setdefault(tuple(fix.edits), (fix, []))[1].append(finding)
    return list(groups.values())


def proposal(analysis: Analysis, fix: Fix, findings: list[Finding], width: int) -> Proposal:
    """Where findings share the fix, the title names each rule and the reason has a line for each."""
    modules, first = analysis.project.modules, findings[0]
    changes = tuple(
        FileChange(after.name, path, current_bytes(modules[path].source), after.encoded())
        for path, after in sorted(finished(analysis, [fix], width).items())
    )
    is_safe = any(finding.fix == "safe" for finding in findings)
    return Proposal(
        path=first.path,
        line=first.line,
        title=", ".join(dict.fromkeys(finding.rule for finding in findings)),
        reason="\n".join(dict.fromkeys(finding.message for finding in findings)),
        doubt="" if is_safe else fix.doubt,
        changes=changes,
        cell=first.cell,
        causes=tuple(dict.fromkeys(code for finding in findings for code in finding.causes)),
    )


def current_bytes(source: Source) -> bytes:
    is_as_read = source.text == Source(source.path, source.data).text
    return source.data if is_as_read else source.encoded()
