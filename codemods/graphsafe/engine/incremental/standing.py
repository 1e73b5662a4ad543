"""The findings of the last whole analysis that need not be found again, unless an edit reaches them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from graphsafe.engine.recognition import Version, kept_lines
from graphsafe.fitness.objections import Cause
from graphsafe.inputs.source import Source
from graphsafe.model import Finding


def standing(whole: Version, sources: Mapping[Path, Source]) -> dict[Path, list[Finding]]:
    """By file, with the lines of their chains as they are now. A file has all of its own, or none."""
    edited = [
        (old, sources.get(p)) for p, old in whole.sources.items() if sources.get(p) is not old
    ]
    moves = {
        old.name: kept_lines(old, new) if new and not old.notebook else {} for old, new in edited
    }

    def moved(finding: Finding) -> Finding | None:
        # Whether there is a fix, and whether a read goes stale, can turn on a store in any file.
        if finding.path in moves or finding.fix or Cause.STALE_READ.code in finding.causes:
            return None
        if any(f"{old.path.name}:" in finding.message + finding.fix_note for old, _ in edited):
            return None
        chain = tuple(
            replace(step, line=moves[step.path].get(step.line, 0)) if step.path in moves else step
            for step in finding.chain
        )
        return replace(finding, chain=chain) if all(step.line for step in chain) else None

    by_file: dict[str, list[Finding | None]] = defaultdict(list)
    for finding in whole.findings:
        by_file[finding.path].append(moved(finding))
    return {
        path: list(filter(None, by_file[source.name]))
        for path, source in whole.sources.items()
        if source.name in by_file and all(by_file[source.name])
    }
