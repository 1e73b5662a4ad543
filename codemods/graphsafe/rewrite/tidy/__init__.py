"""The last pass of `fix` and `migrate`: libcst transformers over each function that they changed.

They touch only what the change wrote or made dead, and keep its meaning whatever the values are.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from functools import cache, partial

from graphsafe.inputs.magics import MARKED
from graphsafe.inputs.source import Source
from graphsafe.rewrite import blocks
from graphsafe.rewrite.changes import Change, changes, whole_lines
from graphsafe.rewrite.layout import laid_out
from graphsafe.rewrite.removal import with_cuts
from graphsafe.rewrite.style import Style
from graphsafe.rewrite.tidy import assignments, conversions
from graphsafe.rewrite.tidy.dialects import Dialects
from graphsafe.rewrite.tidy.expressions import Expressions
from graphsafe.rewrite.tidy.imports import without_orphans
from graphsafe.rewrite.tidy.places import Original, settled

_STEPS = (
    assignments.drop_idle,
    assignments.drop_idle_branch,
    assignments.split_pairs,
    assignments.drop_alias,
    assignments.drop_unread,
    assignments.fold_into_return,
    conversions.convert_once,
)


def tidied(
    old: Source, new: Source, project: Iterable[Source], width: int, spared: Collection[str] = ()
) -> Source:
    """`new`, as it is to be read. `old` is the file as its owner left it."""
    style = Style(new, new.parse())
    dialects = Dialects(new, style)
    original = cache(partial(Original, old))  # the statements outside any function share one
    cuts = []
    changed = changes(old, new)
    replaced = tuple(dict.fromkeys(each for change in changed for each in change.earlier))
    for change in changed:
        start, end = whole_lines(new, change.node)
        has_magic = MARKED.search(new.text[start:end])  # which may read any name
        is_moved_step = not change.earlier and "GradientTape" in new.text[start:end]
        earlier = replaced if is_moved_step else change.earlier
        if earlier and style.has_line_alone(change.node) and not has_magic:
            text = _tidy(new.text[start:end], original(earlier), change, style, dialects, width)
            cuts.append((start, end, text))
    new = without_orphans(old, new.with_text(with_cuts(new.text, cuts)), project)
    return new.with_text(laid_out(old, new, width, spared))


def _tidy(
    text: str, original: Original, change: Change, style: Style, dialects: Dialects, width: int
) -> str:
    indent = style.indent_of(change.node)
    try:
        suite = blocks.parsed(text, indent)
    except blocks.TooComplex:
        return text
    if blocks.printed(suite, indent) != text:
        return text  # libcst does not keep every spelling, such as `except E :`
    suite = Expressions(original).applied_to(suite)
    if any(isinstance(node, ast.FunctionDef) for node in ast.walk(change.node)):
        # A step that has moved has lost its readers, and yet its lines are the owner's.
        steps = [s for s in _STEPS if change.earlier or s is not assignments.drop_unread]
        suite = settled(suite, steps, original, width - len(indent.expandtabs(4)))
    return blocks.printed(dialects.respelt(suite, original), indent)
