"""Say where things are as a code host sees them: a path in the repository, a line on disk."""

import os
import re
from bisect import bisect_right
from codecs import BOM_UTF8
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from graphsafe.inputs.config import checkout_of
from graphsafe.inputs.source import NEWLINE, Source
from graphsafe.model import FileChange, Finding, Step, UnusableFile

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def repository_path(path: str) -> str:
    """Spell a path from the top of its git checkout. Outside of one, it stays as it is."""
    here, file = Path.cwd(), Path(os.path.abspath(path))
    for start in (here, file.parent):  # from above a submodule, its files belong to the outer one
        if (top := checkout_of(start)) and file.is_relative_to(top):
            return file.relative_to(top).as_posix()
    return path


@dataclass(frozen=True, slots=True)
class Point:
    """A place between two characters. Each format counts its column in a unit of its own."""

    line: int
    before: str  # the line up to here
    follows_bom: bool = False

    @property
    def character(self) -> int:
        return len(self.before) + 1

    @property
    def utf16_unit(self) -> int:
        return len(self.before.encode("utf-16-le", "surrogatepass")) // 2 + 1

    @property
    def utf8_byte(self) -> int:
        return len(self.before.encode("utf-8", "surrogatepass")) + 3 * self.follows_bom + 1


@dataclass(frozen=True, slots=True)
class Replacement:
    start: Point
    end: Point
    text: str


class Document:
    """A file as it is saved. Only a line feed ends a line, and a notebook is its JSON."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.text = source.document
        self.lines: list[str] = _LINE.findall(self.text)
        self._starts = [0, *(found.end() for found in re.finditer("\n", self.text))]

    def point(self, offset: int) -> Point:
        line = bisect_right(self._starts, offset)
        has_bom = line == 1 and self._source.data.startswith(BOM_UTF8)
        return Point(line, self.text[self._starts[line - 1] : offset], has_bom)

    def locate(self, cell: int | None, line: int, column: int) -> Point:
        """Raises LookupError if the file has no such place."""
        if cell and self._source.notebook:
            return self.point(self._source.notebook.offset_of(cell, line, column))
        return self.point(self._python_starts[line - 1] + column - 1)

    @cached_property
    def _python_starts(self) -> list[int]:
        return [0, *(found.end() for found in NEWLINE.finditer(self.text))]


class Locator:
    """Finds places in the files on disk, and reads each file once."""

    def __init__(self) -> None:
        self._documents: dict[str, Document] = {}

    def span(self, finding: Finding) -> tuple[Point, Point]:
        return (
            self._point(finding.path, finding.cell, finding.line, finding.column),
            self._point(finding.path, finding.cell, finding.end_line, finding.end_column),
        )

    def line(self, step: Step) -> int:
        return self._point(step.path, step.cell, step.line, 1).line

    def _point(self, path: str, cell: int | None, line: int, column: int) -> Point:
        try:
            if path not in self._documents:
                self._documents[path] = Document(Source.read(Path(path)))
            return self._documents[path].locate(cell, line, column)
        except (UnusableFile, LookupError):  # it has changed since it was checked
            return Point(line, " " * (column - 1))


def replacements(change: FileChange, as_one: bool = False) -> list[Replacement]:
    """A change as runs of whole lines, or `as_one` run from the first of them to the last."""
    old, new = (Document(Source(change.location, data)) for data in (change.before, change.after))
    opcodes = SequenceMatcher(None, old.lines, new.lines).get_opcodes()
    runs = [(i, j, k, m) for tag, i, j, k, m in opcodes if tag != "equal"]
    if as_one and runs:
        runs = [(runs[0][0], runs[-1][1], runs[0][2], runs[-1][3])]
    offsets = [0, *accumulate(map(len, old.lines))]
    found = []
    for i, j, k, m in runs:
        start, end, text = offsets[i], offsets[j], "".join(new.lines[k:m])
        # With its last line ending, a range would reach into a line that does not change.
        for ending in ("\r\n", "\n"):
            if text.endswith(ending) and old.text.endswith(ending, start, end):
                end, text = end - len(ending), text.removesuffix(ending)
                break
        found.append(Replacement(old.point(start), old.point(end), text))
    return found
