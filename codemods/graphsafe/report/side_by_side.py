"""Old and new code in two columns of an HTML table."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from html import escape
from itertools import zip_longest

from graphsafe.report.proposal import Comparison, printable_code

_WORD = re.compile(r"\w+|\s+|.", re.S)
_LONGEST_MARKED_LINE = 1000


def escaped(text: str) -> str:
    return escape(printable_code(text))


def table(comparison: Comparison) -> str:
    name = escaped(comparison.name)
    groups = SequenceMatcher(None, comparison.before, comparison.after).get_grouped_opcodes(3)
    bodies = (
        f"<tbody>{''.join(row for run in group for row in _rows(comparison, *run))}</tbody>"
        for group in groups
    )
    return (
        '<table class="diff"><colgroup><col class="number"><col><col class="number"><col></colgroup>'
        f'<thead><tr><th colspan="2">{name}, before</th><th colspan="2">after</th></tr></thead>'
        f"{''.join(bodies)}</table>"
    )


def _rows(comparison: Comparison, tag: str, i: int, j: int, k: int, m: int) -> Iterator[str]:
    kinds = ("same", "same") if tag == "equal" else ("old", "new")
    for left, right in zip_longest(range(i, j), range(k, m)):
        old = "" if left is None else comparison.before[left]
        new = "" if right is None else comparison.after[right]
        yield f"<tr>{''.join(map(_cells, (left, right), kinds, _marked(old, new)))}</tr>\n"


def _cells(index: int | None, kind: str, code: str) -> str:
    if index is None:
        return '<td class="number absent"></td><td class="absent"></td>'
    return f'<td class="number {kind}">{index + 1}</td><td class="code {kind}">{code}</td>'


def _marked(old: str, new: str) -> tuple[str, str]:
    """Point out the words that differ, where the two lines have enough in common."""
    if old == new or len(old + new) > _LONGEST_MARKED_LINE:
        return escaped(old), escaped(new)
    before, after = _WORD.findall(old), _WORD.findall(new)
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    if matcher.ratio() < 0.5:
        return escaped(old), escaped(new)
    left = right = ""
    for tag, i, j, k, m in matcher.get_opcodes():
        removed, added = escaped("".join(before[i:j])), escaped("".join(after[k:m]))
        left += f"<del>{removed}</del>" if removed and tag != "equal" else removed
        right += f"<ins>{added}</ins>" if added and tag != "equal" else added
    return left, right
