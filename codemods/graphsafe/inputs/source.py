"""Read a file as its owner saved it, and encode its new text the same way."""

from __future__ import annotations

import ast
import io
import re
import stat
import tokenize
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from graphsafe.inputs.alignment import opcodes
from graphsafe.inputs.cells import SHARED, Namespace, masked_script
from graphsafe.inputs.magics import MARKED, Masks
from graphsafe.inputs.notebook import CELL_MARK, Notebook
from graphsafe.inputs.parsing import parse
from graphsafe.model import UnusableFile, display_path

MAX_CODE_BYTES = 5_000_000
MAX_NOTEBOOK_BYTES = 200_000_000
NEWLINE = re.compile(r"\r\n|\r|\n")
_AS_READ = ("path", "data", "_encoding", "document", "notebook", "_masks")


class Source:
    """One file. `text` is its Python code with plain newlines, whatever the file uses."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        # The file as it was read, with its own line endings. For a notebook, the JSON.
        self._encoding, self.document = _decode(data, path.suffix == ".ipynb")
        self.notebook = Notebook(self.document) if path.suffix == ".ipynb" else None
        self._masks = Masks()
        if self.notebook:
            self.text = self.notebook.module_text
        else:
            text = NEWLINE.sub("\n", self.document) if b"\r" in data else self.document
            self.text = masked_script(text, self._masks)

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

    @classmethod
    def unsaved(cls, path: Path, document: str) -> Source:
        """An editor's text, as it would be saved."""
        encoding = _encoding_of(document[:4096].encode(errors="replace"), path.suffix == ".ipynb")
        try:
            return cls(path, document.removeprefix("\ufeff").encode(encoding))
        except UnicodeEncodeError as error:
            raise UnusableFile(f"cannot be saved as {encoding}") from error

    def with_text(self, text: str) -> Source:
        changed = Source.__new__(Source)
        vars(changed).update({name: vars(self)[name] for name in _AS_READ}, text=text)
        return changed

    @cached_property
    def name(self) -> str:
        return display_path(self.path)

    def parse(self) -> ast.Module:
        return parse(self.text)

    @property
    def unread_cells(self) -> list[str]:
        """Why each cell that does not parse was left out."""
        cells = self.notebook.cells.values() if self.notebook else ()
        return [f"{cell.problem}; the other cells are read" for cell in cells if cell.problem]

    def namespace_at(self, line: int) -> Namespace:
        """A cell under `%%writefile` or `%%timeit` keeps its names to itself."""
        cell = self.locate(line)[0]
        return self.notebook.cells[cell].namespace if self.notebook and cell else SHARED

    def sees(self, line: int, binding_line: int) -> bool:
        """Can code on one line use what the top level binds on another?"""
        here, there = self.namespace_at(line), self.namespace_at(binding_line)
        return here == there or (here.sees_notebook and there is SHARED)

    def saved_line(self, line: int) -> str:
        """A line of `text` as the file has it, with its prompt or its magic."""
        cell, row = self.locate(line)
        if self.notebook and cell:
            return self._saved_cells[cell][row - 1]
        return self._masks.unmasked(self.lines[line - 1])

    def margin(self, line: int) -> int:
        """How much further right the code of a line stands in the file than in `text`."""
        text = self.lines[line - 1]
        return len(self.saved_line(line)) - len(MARKED.sub(r"\1", text))

    @cached_property
    def _saved_cells(self) -> dict[int, list[str]]:
        codes = self.notebook.codes_for(self.text) if self.notebook else {}
        return {number: code.split("\n") for number, code in codes.items()}

    def locate(self, line: int) -> tuple[int | None, int]:
        """Turn a line of `text` into a notebook's cell and the line within it."""
        earlier = bisect_right(self._cell_marks, (line, 0))
        start, cell = self._cell_marks[earlier - 1] if earlier else (0, None)
        return cell, line - start

    def has_line(self, cell: int, line: int) -> bool:
        return 1 <= line <= len(self._saved_cells.get(cell, ()) if self.notebook else self.lines)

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
            document = _restore_endings(self.document, self._masks.unmasked(self.text))
        try:
            return document.encode(self._encoding)
        except UnicodeEncodeError as error:
            raise UnusableFile(f"the fix cannot be saved as {self._encoding}") from error


def position(node: ast.AST) -> tuple[int, int, int, int]:
    """Return a node's first line, start column, last line and end column."""
    fields = vars(node)
    return fields["lineno"], fields["col_offset"], fields["end_lineno"], fields["end_col_offset"]


def _decode(data: bytes, is_notebook: bool) -> tuple[str, str]:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnusableFile("saved as UTF-16, which Python does not read; save it as UTF-8")
    encoding = _encoding_of(data, is_notebook)
    try:
        return encoding, data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise UnusableFile(f"cannot be decoded: {error}") from error


def _encoding_of(data: bytes, is_notebook: bool) -> str:
    if is_notebook:
        return "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else "utf-8"
    # The parser names NUL bytes, whichever Python this is.
    head = data[:4096].replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b"")
    lines = head.split(b"\n")[:2] if b"\n" in head else [b""]
    try:
        return tokenize.detect_encoding(io.BytesIO(b"\n".join(lines)).readline)[0]
    except SyntaxError as error:
        raise UnusableFile(f"cannot be decoded: {error}") from error


def _restore_endings(old: str, new: str) -> str:
    endings = NEWLINE.findall(old)
    if len(set(endings)) <= 1:
        return new.replace("\n", endings[0]) if endings else new
    old_lines, new_lines = NEWLINE.split(old), new.split("\n")
    written = []
    for _, old_start, old_end, new_start, new_end in opcodes(old_lines, new_lines):
        for step, line in enumerate(new_lines[new_start:new_end]):
            index = min(old_start + step, max(old_end - 1, old_start), len(endings) - 1)
            written += [line, endings[index]]
    return "".join(written[:-1])
