"""Lay out the statements that a fix wrote, with black."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from graphsafe.analysis.program.flow import first_line
from graphsafe.inputs.magics import MARKED
from graphsafe.inputs.source import Source
from graphsafe.rewrite.changes import changes
from graphsafe.rewrite.code import Code
from graphsafe.rewrite.removal import Cut, with_cuts
from graphsafe.rewrite.style import Style

_HEADERS = (ast.If, ast.For, ast.While)
_Text = tuple[str, str, str]  # of a piece: its indent, its code and its comment


class _Piece(NamedTuple):
    """A simple statement, or the header of a compound one, that has its lines to itself."""

    node: ast.stmt
    start: int
    indent: str
    code: str
    comment: str  # with the space before it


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


def laid_out(old: Source, new: Source, width: int, spared: Collection[str] = ()) -> str:
    """The text of `new`, with its new statements wrapped, unless their long lines are `spared`.

    Where the statements that they replace were as black leaves them, the new ones are too.
    """
    style, kept = Style(new, new.parse()), {*old.lines, *spared}
    cuts: list[Cut] = []
    replaced = cache(lambda statements: _Replaced(old, statements, style.step, width))
    for change in changes(old, new):
        before, after = replaced(change.earlier), list(_pieces(new, [change.node]))
        is_formatted = before.is_formatted(but={piece[2:] for piece in after})
        for piece in (piece for piece in after if piece[2:] not in before.pieces):
            lines = (piece.indent + piece.code).split("\n")
            whole = (piece.indent + piece.code + piece.comment).split("\n")
            is_long = any(
                len(a) > width and b not in kept for a, b in zip(lines, whole, strict=True)
            )
            if is_formatted or is_long:
                comment = piece.comment * is_formatted
                text = _formatted(piece, comment, style.step, width, bracketed=is_long)
                cuts.append((piece.start, piece.start + len(piece.code + comment), text))
        cuts += _gaps(new, change.node, before.names)
    return with_cuts(new.text, list(set(cuts)))


class _Replaced:
    """The owner's statements. All the changes outside any function share theirs."""

    def __init__(self, old: Source, statements: Sequence[ast.stmt], step: str, width: int) -> None:
        self.pieces = {piece[2:]: piece for piece in _pieces(old, statements)}
        self.names = {getattr(node, "name", "") for each in statements for node in ast.walk(each)}
        self._step, self._width = step, width
        self._unknown, self._unformatted = dict(self.pieces), set[_Text]()

    def is_formatted(self, but: set[_Text]) -> bool:
        for text in [text for text in self._unknown if text not in but]:
            if not self._unformatted <= but:
                break
            piece = self._unknown.pop(text)
            formatted = _formatted(piece, piece.comment, self._step, self._width)
            self._unformatted.update([text] * (formatted != piece.code + piece.comment))
        return self._unformatted <= but


def _pieces(source: Source, statements: Iterable[ast.stmt]) -> Iterator[_Piece]:
    text = source.text
    for node in (inner for statement in statements for inner in ast.walk(statement)):
        is_block = hasattr(node, "body") or isinstance(node, ast.Match)
        if not isinstance(node, ast.stmt) or (is_block and not isinstance(node, _HEADERS)):
            continue
        start, end = source.span(node)
        if isinstance(node, _HEADERS):
            header_end = source.span(node.iter if isinstance(node, ast.For) else node.test)[1]
            end = text.index(":", header_end) + 1
        indent = text[source.line_starts[node.lineno - 1] : start]
        code, rest = text[start:end], text[end : source.line_starts[source.line_at(end)] - 1]
        is_verbatim = '"""' in code or "'''" in code or MARKED.search(code + rest)
        if not indent.strip() and rest.strip()[:1] in ("", "#") and not is_verbatim:
            yield _Piece(node, start, indent, code, rest)


def _formatted(piece: _Piece, comment: str, step: str, width: int, bracketed: bool = False) -> str:
    node, code = piece.node, piece.code
    if isinstance(node, _HEADERS):
        is_elif = code.startswith("elif")
        block = f"{code.removeprefix('el')}{comment}\n    pass"
        wrapped = wrap(block, piece.indent, step, width - 2 * is_elif)
        return "el" * is_elif + re.sub(r"\s+pass$", "", wrapped)
    if bracketed and isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
        if not Code(items := code[len("return") :].lstrip()).is_enclosed:
            code = f"return ({items})"  # or black would split inside the last item
    return wrap(code + comment, piece.indent, step, width)


def _gaps(source: Source, statement: ast.stmt, known: set[str]) -> Iterator[Cut]:
    """A blank line on each side of a function that the fix put inside another."""
    for owner in ast.walk(statement):
        for node in ast.iter_child_nodes(owner):
            if isinstance(node, ast.FunctionDef) and node.name not in known:
                above = first_line(node) - 1
                while source.lines[above - 1].lstrip().startswith("#"):
                    above -= 1
                opens_function = isinstance(owner, ast.FunctionDef) and node is owner.body[0]
                for line in [above] * (not opens_function) + [node.end_lineno or 0]:
                    if all(text.strip() for text in source.lines[line - 1 : line + 1]):
                        yield source.line_starts[line], source.line_starts[line], "\n"
