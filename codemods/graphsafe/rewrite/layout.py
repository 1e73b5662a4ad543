"""Wrap generated lines that came out too long, with black."""

from __future__ import annotations

import ast
import re

from graphsafe.inputs.magics import MARKED
from graphsafe.inputs.source import Source
from graphsafe.rewrite.code import Code
from graphsafe.rewrite.removal import with_cuts
from graphsafe.rewrite.style import Style

_HEADERS = (ast.If, ast.For, ast.While)


def wrap(statement: str, indent: str, step: str, width: int) -> str:
    """Format one statement alone at column 0, then map black's indentation onto the file's."""
    import black

    room = max(width - len(indent.expandtabs(4)), 40)
    mode = black.Mode(line_length=room, string_normalization=False)
    try:
        lines = black.format_str(statement + "\n", mode=mode).rstrip("\n").split("\n")
    except (ValueError, RecursionError):
        return statement
    mapped = (
        re.sub(r"^(    )*", lambda spaces: step * (len(spaces[0]) // 4), line) for line in lines
    )
    return f"\n{indent}".join(mapped)


def wrap_changed_lines(old: Source, new: Source, tree: ast.Module, width: int) -> str:
    """Return the text of `new`, with the long statements that `old` lacks wrapped."""
    kept = set(old.lines)
    long_lines = {n for n, s in enumerate(new.lines, 1) if len(s) > width and s not in kept}
    long_lines -= {n for n in long_lines if MARKED.match(new.lines[n - 1])}  # `%time` takes one
    if not long_lines:
        return new.text
    style = Style(new, tree)
    edits = []
    for node in ast.walk(tree):
        is_block = hasattr(node, "body") and not isinstance(node, _HEADERS)
        if is_block or not isinstance(node, ast.stmt):
            continue
        start, end = new.span(node)
        suffix = ""
        if isinstance(node, _HEADERS):
            if not style.starts_line(node.body[0]):
                continue
            header_end = new.span(node.iter if isinstance(node, ast.For) else node.test)[1]
            end, suffix = new.text.index(":", header_end) + 1, " pass"
        text = new.text[start:end]
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
            if not Code(items := text[6:].lstrip()).is_enclosed:
                text = f"return ({items})"  # or black would split inside the last item
        ends_line = new.text[end:].partition("\n")[0].strip()[:1] in ("", "#")
        lines = range(node.lineno, new.line_at(end) + 1)
        too_long = any(n in long_lines for n in lines) and _code_width(new, lines, end) > width
        has_long_string = '"""' in text or "'''" in text
        if too_long and style.starts_line(node) and ends_line and not has_long_string:
            wrapped = _wrapped(text, suffix, style.indent_of(node), style.step, width)
            edits.append((start, end, wrapped))
    return with_cuts(new.text, edits)


def _code_width(source: Source, lines: range, end: int) -> int:
    """The widest line of a statement, without the comment after it."""
    last = end - source.line_starts[lines[-1] - 1]
    return max([last, *(len(source.lines[n - 1]) for n in lines[:-1])])


def _wrapped(text: str, suffix: str, indent: str, step: str, width: int) -> str:
    if not suffix:
        return wrap(text, indent, step, width)
    is_elif = text.startswith("elif")
    wrapped = wrap(text.removeprefix("el") + suffix, indent, step, width - 2 * is_elif)
    return "el" * is_elif + re.sub(r"\s+pass$", "", wrapped)
