"""Share a plan out between one-click suggestions and a patch for the rest."""

from codecs import BOM_UTF8
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from graphsafe.bot import lines
from graphsafe.bot.units import Unit, units
from graphsafe.inputs.source import Source
from graphsafe.model import FileChange, FixPlan, Proposal, UnusableFile
from graphsafe.report.diff import patch, split_lines

MAX_SUGGESTIONS = 30  # GitHub answers 403 or 502 to large reviews
MAX_SUGGESTION_BYTES = 50_000
MAX_GAP = 100  # lines between a fix and its import or helper; more would bury the change


@dataclass(frozen=True, slots=True)
class Suggestion:
    path: str
    first_line: int  # from 1
    last_line: int
    text: str
    proposals: tuple[Proposal, ...]


def divide(
    plan: FixPlan,
    taken: Sequence[Proposal],
    on_disk: Collection[Proposal],
    hunks: Mapping[str, Sequence[range]],
) -> tuple[list[Suggestion], bytes]:
    """The patch applies before or after any of the suggestions. Together they make the plan."""
    plain = {change.path for change in plan.changes if hunks.get(change.path) and _is_plain(change)}
    found = units(plan, taken, on_disk, plain)
    suggestions: list[Suggestion] = []
    rest = b""
    for change in plan.changes:
        old = split_lines(change.before)
        fitting = [u for u in found.get(change.path, ()) if _fits(u, old, hunks[change.path])]
        chosen = [unit for unit in _merged(fitting) if _can_be_posted(unit, old, change)]
        chosen, remainder = _with_patch(chosen[: MAX_SUGGESTIONS - len(suggestions)], old, change)
        rest += remainder
        for unit in chosen:
            span = unit.span
            text = lines.applied(old, unit.edits, span).decode()
            suggestions.append(
                Suggestion(change.path, span.start + 1, span.stop, text, tuple(unit.proposals))
            )
    return suggestions, rest


def _is_plain(change: FileChange) -> bool:
    """GitHub does not say what a suggestion does to other encodings and line endings."""
    try:
        change.after.decode()
    except UnicodeError:
        return False
    return not change.path.endswith(".ipynb") and b"\r" not in change.before


def _fits(unit: Unit, old: Sequence[bytes], hunks: Sequence[range]) -> bool:
    span = unit.span
    return (
        any(hunk.start <= span.start and span.stop <= hunk.stop for hunk in hunks)
        and span.stop <= len(old)
        and all(lower.start - upper.stop <= MAX_GAP for upper, lower in pairwise(unit.edits))
        and old[span.stop - 1].endswith(b"\n")
        and not old[span.start].startswith(BOM_UTF8)
    )


def _merged(fitting: Sequence[Unit]) -> list[Unit]:
    """A line takes one suggestion, so a unit swallows those between its edits."""
    merged: list[Unit] = []
    for unit in sorted(fitting, key=lambda unit: unit.span.start):
        if merged and lines.overlap(merged[-1].span, unit.span):
            last = merged.pop()
            unit = Unit(last.edits + unit.edits, last.proposals + unit.proposals)
        merged.append(unit)
    return merged


def _can_be_posted(unit: Unit, old: Sequence[bytes], change: FileChange) -> bool:
    try:
        Source(change.location, lines.applied(old, unit.edits)).parse()
    except UnusableFile:
        return False
    return len(lines.applied(old, unit.edits, unit.span)) <= MAX_SUGGESTION_BYTES


def _with_patch(
    chosen: list[Unit], old: Sequence[bytes], change: FileChange
) -> tuple[list[Unit], bytes]:
    """Keep the patch's context clear of the suggestions, or else give those up to the patch."""
    edits = lines.edits(change.before, change.after) if chosen else []
    while chosen:
        suggested = {edit for unit in chosen for edit in unit.edits}
        rest = replace(change, after=lines.applied(old, set(edits) - suggested))
        in_the_way: list[Unit] = []
        for context in (3, 2, 1):
            text = patch(rest, context=context)
            spans = lines.hunks(text.decode(errors="replace"), old_side=True)
            anchors = [b"".join(old[span.start : span.stop]) for span in spans]
            if context < 3 and any(change.before.count(anchor) > 1 for anchor in anchors):
                break  # once lines have moved, it could apply in the wrong place
            in_the_way = [u for u in chosen if any(lines.overlap(u.span, s) for s in spans)]
            if not in_the_way:
                return chosen, text
        chosen = [unit for unit in chosen if unit not in in_the_way]
    return [], patch(change)
