"""Write what a review accepted. Files may have been edited while it waited for answers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from graphsafe.api import apply_fixes
from graphsafe.model import FileChange, FixPlan, Proposal, Review, Skipped


def recording(review: Review, accepted: list[Proposal]) -> Review:
    """The same review, which adds what it takes to `accepted`."""

    def record(proposal: Proposal) -> bool:
        if is_taken := review(proposal):
            accepted.append(proposal)
        return is_taken

    return record


def apply_reviewed(plan: FixPlan, accepted: Sequence[Proposal]) -> tuple[Skipped, ...]:
    """Like `apply_fixes`, but an edit to one file of a fix holds back its other files too."""
    held = _held_back(plan.changes, accepted) if accepted else []
    paths = {each.path for each in held}
    changes = tuple(change for change in plan.changes if change.path not in paths)
    return (*held, *apply_fixes(replace(plan, changes=changes)))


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
