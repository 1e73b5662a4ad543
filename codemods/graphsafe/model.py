"""The results that graphsafe hands to its callers."""

from __future__ import annotations

from dataclasses import dataclass
from os.path import relpath
from pathlib import Path
from typing import Literal

Safety = Literal["safe", "unsafe"]


class GraphsafeError(Exception):
    """The run cannot start, for example because of a missing path or a bad setting."""


class UnusableFile(Exception):
    """One file cannot be read, parsed or written. The rest of the run goes on."""


@dataclass(frozen=True, slots=True)
class Step:
    """One link in the chain of calls that makes a line traced."""

    name: str
    path: str
    line: int
    cell: int | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    """A place that fails, or is silently wrong, as a graph."""

    rule: str
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    message: str
    fix: Safety | None
    fix_note: str  # why the fix is unsafe, or why there is none
    function: str
    source: str  # the text of the first line
    chain: tuple[Step, ...] = ()
    cell: int | None = None


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file, or one function of it, that was not checked or not written."""

    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Report:
    """What `check` found."""

    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    files_checked: int


@dataclass(frozen=True, slots=True)
class FileChange:
    """The old and the new bytes of one file."""

    path: str
    location: Path
    before: bytes
    after: bytes


@dataclass(frozen=True, slots=True)
class FixPlan:
    """What `fix` would write, and what would remain."""

    changes: tuple[FileChange, ...]
    fixed: tuple[Finding, ...]
    remaining: Report


def display_path(path: Path) -> str:
    """Spell a path relative to the working directory, with forward slashes."""
    try:
        return Path(relpath(path)).as_posix()
    except ValueError:  # another drive
        return path.as_posix()
