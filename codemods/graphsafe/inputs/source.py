"""Read a file as its owner saved it, and encode its new text the same way."""

from __future__ import annotations

import ast
import io
import re
import stat
import sys
import tokenize
import warnings
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from graphsafe.inputs.notebook import CELL_MARK, Notebook
from graphsafe.model import UnusableFile, display_path

MAX_CODE_BYTES = 5_000_000
MAX_NOTEBOOK_BYTES = 200_000_000
MAX_NESTING = 1000
NEWLINE = re.compile(r"\r\n|\r|\n")
_PYTHON_2 = re.compile(r"^\s*(print +[\"'\w]|except \w[\w.]*, *\w+:|exec +[\"'\w])", re.M)


class Source:
    """One file. `text` is its Python code with plain newlines, whatever the file uses."""

    def __init__(self, path: Path, data: bytes, text: str | None = None) -> None:
        self.path = path
        self.data = data
        # The file as it was read, with its own line endings. For a notebook, the JSON.
        self._encoding, self.document = _decode(data, path.suffix == ".ipynb")
        self.notebook = Notebook(self.document) if path.suffix == ".ipynb" else None
        if text is not None:
            self.text = text
        elif self.notebook:
            self.text = self.notebook.module_text
        else:
            self.text = NEWLINE.sub("\n", self.document) if b"\r" in data else self.document

    @classmethod
    def read(cls, path: Path) -> Source:
        limit = MAX_NOTEBOOK_BYTES if path.suffix == ".ipynb" else MAX_CODE_BYTES
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise UnusableFile("not a regular file")
            if status.st_size > limit:
                raise UnusableFile(f"larger than the limit of {limit // 1_000_000} MB")
            return cls(path, path.read_bytes())
        except OSError as error:
            raise UnusableFile(f"cannot be read: {error.strerror}") from error

    def with_text(self, text: str) -> Source:
        return Source(self.path, self.data, text)

    @cached_property
    def name(self) -> str:
        return display_path(self.path)

    def parse(self) -> ast.Module:
        if "\0" in self.text:
            raise UnusableFile("contains NUL bytes (is it binary, or saved as UTF-16?)")
        # Up to Python 3.11 the parser's depth check follows the recursion limit, at three levels
        # per frame. Later ones ignore that limit, so the tree has to be measured.
        limit = sys.getrecursionlimit()
        try:
            sys.setrecursionlimit(_stack_depth() + MAX_NESTING // 3)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(self.text)
            if sys.version_info >= (3, 12) and _is_too_deep(tree):
                raise RecursionError
            return tree
        except SyntaxError as error:
            sys.setrecursionlimit(limit)
            raise UnusableFile(self._describe(error)) from error
        except (RecursionError, MemoryError) as error:
            raise UnusableFile(f"nested deeper than the limit of {MAX_NESTING} levels") from error
        except ValueError as error:
            raise UnusableFile(f"cannot be parsed: {error}") from error
        finally:
            sys.setrecursionlimit(limit)

    def _describe(self, error: SyntaxError) -> str:
        cell, line = self.locate(error.lineno or 1)
        place = f"cell {cell}, line {line}" if cell else f"line {line}"
        if _PYTHON_2.match(error.text or ""):
            return f"syntax error at {place}: this looks like Python 2 ({error.msg})"
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return f"syntax error at {place}: {error.msg} (read as Python {version})"

    def locate(self, line: int) -> tuple[int | None, int]:
        """Turn a line of `text` into a notebook's cell and the line within it."""
        earlier = [mark for mark in self._cell_marks if mark[0] < line]
        return (earlier[-1][1], line - earlier[-1][0]) if earlier else (None, line)

    def line_of_cell(self, cell: int, line: int) -> int:
        return next((start for start, number in self._cell_marks if number == cell), 0) + line

    @cached_property
    def _cell_marks(self) -> list[tuple[int, int]]:
        marks = CELL_MARK.finditer(self.text) if self.notebook else ()
        return [(self.line_at(mark.start()), int(mark[1])) for mark in marks]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines)]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def column(self, line: int, byte_column: int) -> int:
        """Count characters, where the parser counts UTF-8 bytes."""
        text = self.lines[line - 1]
        if text.isascii():
            return byte_column
        return len(text.encode()[:byte_column].decode(errors="ignore"))

    def span(self, node: ast.AST) -> tuple[int, int]:
        first, start, last, end = position(node)
        return (
            self.line_starts[first - 1] + self.column(first, start),
            self.line_starts[last - 1] + self.column(last, end),
        )

    def segment(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def encoded(self) -> bytes:
        """Return `text` in the file's own encoding, line endings and notebook layout."""
        if self.notebook:
            document = self.notebook.with_module_text(self.text)
        else:
            document = _restore_endings(self.document, self.text)
        try:
            return document.encode(self._encoding)
        except UnicodeEncodeError as error:
            raise UnusableFile(f"the fix cannot be saved as {self._encoding}") from error


def position(node: ast.AST) -> tuple[int, int, int, int]:
    """Return a node's first line, start column, last line and end column."""
    fields = vars(node)
    return fields["lineno"], fields["col_offset"], fields["end_lineno"], fields["end_col_offset"]


def _is_too_deep(tree: ast.AST) -> bool:
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            return True
        # Each level takes a character, so a short statement need not be entered.
        is_short = (
            isinstance(node, ast.stmt)
            and node.lineno == node.end_lineno
            and depth + (node.end_col_offset or 0) < MAX_NESTING
        )
        if not is_short:
            pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]
    return False


def _stack_depth() -> int:
    frame, depth = sys._getframe(), 1
    while frame.f_back:
        frame, depth = frame.f_back, depth + 1
    return depth


def _decode(data: bytes, is_notebook: bool) -> tuple[str, str]:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnusableFile("saved as UTF-16, which Python does not read; save it as UTF-8")
    try:
        if is_notebook:
            encoding = "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-8"
        else:
            head = data[:4096].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            lines = head.split(b"\n")[:2] if b"\n" in head else [b""]
            encoding = tokenize.detect_encoding(io.BytesIO(b"\n".join(lines)).readline)[0]
        return encoding, data.decode(encoding)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise UnusableFile(f"cannot be decoded: {error}") from error


def _restore_endings(old: str, new: str) -> str:
    endings = NEWLINE.findall(old)
    if len(set(endings)) <= 1:
        return new.replace("\n", endings[0]) if endings else new
    from difflib import SequenceMatcher

    old_lines, new_lines = NEWLINE.split(old), new.split("\n")
    written = []
    matcher = SequenceMatcher(None, old_lines, new_lines, autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for step, line in enumerate(new_lines[new_start:new_end]):
            index = min(old_start + step, max(old_end - 1, old_start), len(endings) - 1)
            written += [line, endings[index]]
    return "".join(written[:-1])
