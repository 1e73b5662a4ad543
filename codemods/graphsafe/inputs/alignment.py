"""Align two versions of a file's lines, in time that grows with the size of their differences."""

from collections import Counter
from collections.abc import Iterator, Sequence

Opcode = tuple[str, int, int, int, int]


def opcodes(old: Sequence[str], new: Sequence[str]) -> Iterator[Opcode]:
    """Those of difflib, which is quadratic on a whole file, between lines that occur once in each."""
    from difflib import SequenceMatcher

    at = to = 0
    for end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        before, after = old[at:end], new[to:new_end]
        if before != after:
            for tag, a, b, c, d in SequenceMatcher(None, before, after, False).get_opcodes():
                yield tag, at + a, at + b, to + c, to + d
        elif before:
            yield "equal", at, end, to, new_end
        at, to = end, new_end


def _anchors(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The shared lines that moved past no other, so that any alignment would pair them."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(at, places[line]) for at, line in enumerate(old) if line in places]
    highest = -1
    for pair, in_order in zip(pairs, sorted(places.values()), strict=True):
        if pair[1] == in_order > highest:
            yield pair
        highest = max(highest, pair[1])
