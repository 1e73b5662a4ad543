"""Apply edits to a file's text, with the imports and helpers that they need."""

from __future__ import annotations

import ast
import io
import re
import sys
import tokenize
import warnings
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from difflib import SequenceMatcher

from graphsafe.analysis.program.flow import first_line
from graphsafe.inputs.notebook import CELL_MARK
from graphsafe.inputs.source import Source
from graphsafe.rewrite.fix import Addition, Edit
from graphsafe.rewrite.removal import Cut


def line_edits(source: Source, edits: list[Edit]) -> list[Edit]:
    """The same changes, as one edit for each run of changed lines."""
    runs: list[list[Edit]] = []
    for edit in sorted(edits):
        if runs and source.line_at(edit.start) <= source.line_at(runs[-1][-1].end):
            runs[-1].append(edit)
        else:
            runs.append([edit])
    return [edit for run in runs for edit in _changed_lines(source, run)]


def _changed_lines(source: Source, run: list[Edit]) -> list[Edit]:
    first = source.line_starts[source.line_at(run[0].start) - 1]
    end = source.line_starts[source.line_at(run[-1].end)] - 1
    old = source.text[first:end].split("\n")
    new = spliced(source.text, [edit[1:] for edit in run], first, end).split("\n")
    offsets = [first]
    for line in old:
        offsets.append(offsets[-1] + len(line) + 1)
    edits = []
    for tag, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "replace":
            edits.append(Edit(source.path, offsets[i], offsets[j] - 1, "\n".join(new[k:m])))
        elif tag != "equal" and i > 0:  # tied to the line above, which may be the file's last
            inserted = "".join("\n" + line for line in new[k:m])
            edits.append(Edit(source.path, offsets[i] - 1, offsets[j] - 1, inserted))
        elif tag != "equal":
            inserted = "".join(line + "\n" for line in new[k:m])
            edits.append(Edit(source.path, first, offsets[j], inserted))
    return edits


def comments_in(text: str) -> list[str]:
    if "#" not in text:
        return []
    found = []
    with suppress(tokenize.TokenError, SyntaxError):
        # The brackets spare the tokenizer from indentation that starts mid-block.
        for token in tokenize.generate_tokens(io.StringIO(f"({text}\n)").readline):
            if token.type == tokenize.COMMENT:
                found.append(token.string)
    return found


def lost_comments(old: str, new: str) -> list[str]:
    return list((Counter(comments_in(old)) - Counter(comments_in(new))).elements())


def apply_edits(
    source: Source, tree: ast.Module, edits: Iterable[Edit], additions: Iterable[Addition]
) -> Source:
    spans = [(edit.start, 1, edit.end, edit.text) for edit in edits]
    first_uses: dict[tuple[bool, str, str], int] = {}
    for addition in additions:
        key = not addition.is_import, addition.text, source.namespace_at(addition.first_use).name
        first_uses[key] = min(first_uses.get(key, addition.first_use), addition.first_use)
    for order, ((is_helper, text, _), line) in enumerate(sorted(first_uses.items())):
        earliest = min(use for use in first_uses.values() if source.sees(line, use))
        part = ast.Module([s for s in tree.body if source.sees(line, s.lineno)], [])
        place = _place_helper if is_helper else _place_import
        offset, text = place(source, part, text, line if is_helper else earliest)
        spans.append((offset, order - len(first_uses), offset, text))
    return source.with_text(_assembled(source.text, 0, len(source.text), spans))


def spliced(text: str, cuts: list[Cut], start: int, end: int) -> str:
    return _assembled(text, start, end, [(first, 0, last, new) for first, last, new in cuts])


def _assembled(text: str, start: int, end: int, spans: list[tuple[int, int, int, str]]) -> str:
    """Each span is a start, an order among those at that start, an end and the new text."""
    pieces = []
    for span_start, _, span_end, new in sorted(spans):
        pieces += [text[start:span_start], new]
        start = max(start, span_end)
    return "".join(pieces) + text[start:end]


def syntax_problem(source: Source, tree: ast.Module, edits: list[Edit]) -> str:
    """Compile the top-level statements that the edits touch, and say what they broke."""
    first = source.line_at(min(edit.start for edit in edits))
    last = source.line_at(max(edit.end for edit in edits))
    low = bisect_left(tree.body, first, key=lambda statement: statement.end_lineno or 0)
    touched = tree.body[low : bisect_right(tree.body, last, key=first_line)]
    first = min([first, *map(first_line, touched[:1])])
    last = max([last, *(statement.end_lineno or 0 for statement in touched[-1:])])
    start, end = source.line_starts[first - 1], source.line_starts[last] - 1
    problem = _compile_error(spliced(source.text, [edit[1:] for edit in edits], start, end))
    return problem if problem and not _compile_error(source.text[start:end]) else ""


def _compile_error(text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        return error.msg
    return ""


def _above_comments(source: Source, statement: ast.stmt) -> int:
    """The offset of a top-level statement, or of the comments that belong to it."""
    line = first_line(statement)
    while line > 1 and source.lines[line - 2].startswith("#"):
        above = source.lines[line - 2]
        if CELL_MARK.match(above + "\n") or (line <= 3 and re.match(r"#!|.*coding[:=]", above)):
            break
        line -= 1
    is_file_header = line == 1 and line != first_line(statement)
    return source.line_starts[(first_line(statement) if is_file_header else line) - 1]


def _place_helper(source: Source, tree: ast.Module, text: str, first_use: int) -> tuple[int, str]:
    """Just above the top-level statement that first uses it."""
    user = next(s for s in tree.body if (s.end_lineno or 0) >= first_use)
    offset = _above_comments(source, user)
    before = source.text[:offset]
    blank_lines = len(before) - len(before.rstrip("\n")) - 1
    line_above = source.lines[source.line_at(offset) - 2]
    starts_cell = not before.strip() or CELL_MARK.match(line_above + "\n")
    gap = "\n" * (min(blank_lines, 2) if blank_lines > 0 else 2)
    return offset, ("" if blank_lines > 0 or starts_cell else gap) + text + "\n" + gap


def _place_import(source: Source, tree: ast.Module, text: str, first_use: int) -> tuple[int, str]:
    """Among the leading imports, where a sorter would put it if that is plain to see."""
    has_docstring = ast.get_docstring(tree, clean=False) is not None
    earlier = [s for s in tree.body[has_docstring:] if (s.end_lineno or 0) < first_use]
    imports = []
    for statement in earlier:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imports.append(statement)
        elif imports and isinstance(statement, ast.FunctionDef | ast.ClassDef):
            break
    if not imports:
        first = tree.body[has_docstring]
        is_definition = isinstance(first, ast.FunctionDef | ast.ClassDef)
        return _above_comments(source, first), text + "\n" * (3 if is_definition else 2)
    name = text.split()[1]
    is_standard = name in sys.stdlib_module_names
    peers = [
        s
        for s in imports
        if (_package(s) in sys.stdlib_module_names) == is_standard and _package(s) != "__future__"
    ]
    # Importing TensorFlow early would get ahead of the os.environ lines that configure it.
    settled = peers and all(
        isinstance(s, ast.Import | ast.ImportFrom)
        for s in earlier
        if peers[0].lineno < s.lineno < peers[-1].lineno
    )
    if peers and (settled or is_standard):
        smaller = [s for s in peers if isinstance(s, ast.Import) and _package(s) < name]
        if not smaller and _package(peers[0]):
            return source.line_starts[peers[0].lineno - 1], text + "\n"
        return source.line_starts[(smaller or peers)[-1].end_lineno or 0], text + "\n"
    if is_standard and _package(imports[0]) != "__future__":
        return source.line_starts[imports[0].lineno - 1], text + "\n\n"
    return source.line_starts[imports[-1].end_lineno or 0], "\n" * (not peers) + text + "\n"


def _package(statement: ast.Import | ast.ImportFrom) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name.partition(".")[0]
    return "" if statement.level else (statement.module or "").partition(".")[0]
