"""Write what a review accepted. Files may have been edited while it waited for answers."""

from collections.abc import Iterable, Sequence

from graphsafe.api import apply_fixes
from graphsafe.model import FileChange, FixPlan, Proposal, Report, Skipped


def apply_reviewed(
    changes: Sequence[FileChange], accepted: Sequence[Proposal]
) -> tuple[Skipped, ...]:
    """Like `apply_fixes`, but an edit to one file of a fix holds back its other files too."""
    held = _held_back(changes, accepted) if accepted else []
    paths = {each.path for each in held}
    rest = tuple(change for change in changes if change.path not in paths)
    return (*held, *apply_fixes(FixPlan(rest, (), Report((), (), 0))))


def _held_back(changes: Sequence[FileChange], accepted: Iterable[Proposal]) -> list[Skipped]:
    """Files that share a fix with one that was edited during the review. They get none of it."""
    edited = {change.path for change in changes if not _is_still(change)}
    ties = [{change.path for change in each.changes} for each in accepted]
    held = set(edited)
    while more := {path for tie in ties if tie & held for path in tie} - held:
        held |= more
    reason = "shares a fix with a file that changed during the review, so it was not fixed"
    return [Skipped(path, reason) for path in sorted(held - edited)]


def _is_still(change: FileChange) -> bool:
    try:
        return change.location.read_bytes() == change.before
    except OSError:
        return False
