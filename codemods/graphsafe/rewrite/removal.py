"""Cut a statement or an argument out of a file, with the punctuation and the line that it leaves."""

from __future__ import annotations

import ast
import re

from graphsafe.inputs.source import Source

Cut = tuple[int, int, str]


def with_cuts(text: str, cuts: list[Cut]) -> str:
    for start, end, new in sorted(cuts, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def without_statement(source: Source, statement: ast.stmt) -> Cut:
    """A comment on its line is about it, and goes too."""
    text, (start, end) = source.text, source.span(statement)
    line_start = text.rfind("\n", 0, start) + 1
    after = re.compile(r"[ \t]*(;[ \t]*)?(#[^\n]*)?(\n|\Z)?").match(text, end)
    assert after is not None
    if text[line_start:start].strip():
        before = len(text[:start].rstrip(" \t;"))
        return (before, end, "") if ";" in text[before:start] else (start, end, "pass")
    if after[3] is None:
        return start, after.end(), ""
    above = len(text[:line_start]) - len(text[:line_start].rstrip("\n")) - 1
    below = len(text[after.end() :]) - len(text[after.end() :].lstrip("\n"))
    is_first = not text[:line_start].strip() or text[:line_start].rstrip().endswith(":")
    # The wider of the two gaps around it stays.
    return line_start, after.end() + (below if is_first else min(max(above, 0), below)), ""


def without_argument(source: Source, call: ast.Call, argument: ast.keyword) -> Cut:
    text, (start, end) = source.text, source.span(argument)
    line_start = text.rfind("\n", 0, start) + 1
    alone = re.compile(r"[ \t]*,?[ \t]*(#[^\n]*)?\n").match(text, end)
    if alone and not text[line_start:start].strip():
        return line_start, alone.end(), ""
    is_last = all(source.span(other)[0] <= start for other in (*call.args, *call.keywords))
    before = re.search(r",\s*\Z", text[:start])
    if before and (is_last or alone):
        return before.start(), end, ""
    after = re.compile(r"\s*,?\s*").match(text, end)
    return start, after.end() if after else end, ""
