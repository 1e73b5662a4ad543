"""Changes to whole lines, and the hunks of a diff. Lines count from 0 and ranges are half open."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from graphsafe.report.diff import split_lines

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Edit:
    start: int
    stop: int
    lines: tuple[bytes, ...]

    def meets(self, span: range) -> bool:
        """An insertion also meets what lies on either side of it."""
        if self.start == self.stop or not span:
            return self.start <= span.stop and span.start <= self.stop
        return overlap(range(self.start, self.stop), span)


def overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def edits(before: bytes, after: bytes) -> list[Edit]:
    old, new = split_lines(before), split_lines(after)
    shorter = min(len(old), len(new))
    top = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    end = next((i for i in range(shorter - top) if old[~i] != new[~i]), shorter - top)
    matcher = SequenceMatcher(None, old[top : len(old) - end], new[top : len(new) - end])
    found: list[Edit] = []
    for tag, start, stop, first, last in reversed(matcher.get_opcodes()):
        if tag != "equal":
            edit = Edit(top + start, top + stop, tuple(new[top + first : top + last]))
            found.append(_lowered(edit, old, found[-1].start - 1 if found else len(old)))
    return found[::-1]


def _lowered(edit: Edit, old: Sequence[bytes], floor: int) -> Edit:
    """An insertion among blank lines fits in several places. Every diff should pick the same."""
    while edit.start == edit.stop < floor and old[edit.start] == edit.lines[0]:
        edit = Edit(edit.start + 1, edit.stop + 1, (*edit.lines[1:], edit.lines[0]))
    return edit


def applied(lines: Sequence[bytes], changes: Iterable[Edit], span: range | None = None) -> bytes:
    """The new text of the span, or of the whole file."""
    at, stop = (0, len(lines)) if span is None else (span.start, span.stop)
    parts: list[bytes] = []
    for edit in sorted(changes, key=lambda edit: edit.start):
        parts += [*lines[at : edit.start], *edit.lines]
        at = edit.stop
    return b"".join([*parts, *lines[at:stop]])


def traced_back(span: range, earlier: Sequence[Edit]) -> range:
    """The lines that became `span` through the earlier edits."""

    def origin(position: int, is_stop: bool) -> int:
        shift = 0
        for edit in earlier:
            if position <= edit.start + shift:
                break
            if position < edit.start + shift + len(edit.lines):
                return edit.stop if is_stop else edit.start
            shift += len(edit.lines) - (edit.stop - edit.start)
        return position - shift

    return range(origin(span.start, False), origin(span.stop, True))


def hunks(diff: str, old_side: bool = False) -> list[range]:
    found = (header[:2] if old_side else header[2:] for header in _HUNK.findall(diff))
    return [range(int(first) - 1, int(first) - 1 + int(count or 1)) for first, count in found]
