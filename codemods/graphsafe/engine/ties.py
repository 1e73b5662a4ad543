"""Which files of a plan are right only together."""

from collections.abc import Iterable
from dataclasses import replace

from graphsafe.analysis.run.results import Analysis
from graphsafe.model import FileChange, Skipped


class Ties:
    """Groups of files, by their displayed paths. Groups that meet become one."""

    def __init__(self) -> None:
        self._groups: dict[str, frozenset[str]] = {}

    def of(self, path: str) -> frozenset[str]:
        return self._groups.get(path) or frozenset([path])

    def join(self, paths: Iterable[str]) -> None:
        group = frozenset[str]().union(*{self.of(path) for path in paths})
        self._groups |= dict.fromkeys(group, group)

    def marked(self, changes: Iterable[FileChange]) -> list[FileChange]:
        return [replace(change, tied=self.of(change.path)) for change in changes]


def joined_by_calls(analysis: Analysis) -> Ties:
    """The files between which a value may pass."""
    ties, contexts = Ties(), analysis.world.contexts
    frames = (*contexts.module_frames.values(), *contexts.frames.values())
    for pair in {(frame.module, callee.module) for frame in frames for _, callee in frame.callees}:
        ties.join(module.source.name for module in pair)
    return ties


def lost_with(failed: Iterable[Skipped], changes: Iterable[FileChange]) -> dict[str, str]:
    """For each file whose fixes or removals were lost with these failures, the reason."""
    reasons = {problem.path: problem.reason for problem in failed}
    lost = (change for change in changes if change.path in reasons)
    unedited = {
        path: f"its fix is in {c.path}, which was not fixed" for c in lost for path in c.tied
    }
    return unedited | reasons
