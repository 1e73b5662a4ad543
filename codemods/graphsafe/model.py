"""The results that graphsafe hands to its callers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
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
    """A call and its place, such as a link in the chain that makes a line traced."""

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
    causes: tuple[str, ...] = ()  # the codes of what `fix_note` says


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file, or one function of it, that was not checked, not finished or not written."""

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
    # The paths of the files that its fixes change, repair or rest on. Changes with the same
    # ones are written together or not at all, and a change with none is written alone.
    tied: frozenset[str] = field(default=frozenset(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class FixPlan:
    """What `fix` would write, and what would remain."""

    changes: tuple[FileChange, ...]
    fixed: tuple[Finding, ...]
    remaining: Report
    unjudged: tuple[Step, ...] = ()  # calls in the fixed graphs that may still stop them


@dataclass(frozen=True, slots=True)
class Proposal:
    """One whole change, with the imports and helpers that it needs. It is taken or left whole."""

    path: str
    line: int
    title: str  # the rule, or the kind of escape
    reason: str
    doubt: str  # why it is unsafe
    changes: tuple[FileChange, ...]  # from the files as they stand when it is offered
    cell: int | None = None
    causes: tuple[str, ...] = ()  # the codes of what `doubt` says


# Says whether to take a proposal. One that was left is not offered again.
Review = Callable[[Proposal], bool]


@dataclass(frozen=True, slots=True)
class GraphFunction:
    """A function that a migration puts in a graph, whether or not its text changes."""

    path: str
    name: str  # qualified, as in `Model.call` or `outer.inner`
    autograph: bool


@dataclass(frozen=True, slots=True)
class Obstacle:
    """What holds an escape in place."""

    path: str
    line: int
    call: str  # the code there, such as `np.load`
    reason: str
    cell: int | None = None
    advice: str = ""  # what the owner could do about it


@dataclass(frozen=True, slots=True)
class Escape:
    """A place where code runs eagerly, and what `migrate` does about it."""

    kind: str
    path: str
    line: int
    target: str  # what runs eagerly
    status: Literal["removed", "kept"]
    safety: Safety | None  # of its removal; a kept one that is "unsafe" goes with --unsafe
    note: str  # why its removal is unsafe
    held_by: Obstacle | None
    functions: tuple[GraphFunction, ...] = ()
    cell: int | None = None
    causes: tuple[str, ...] = ()  # the codes of what holds it, or makes its removal unsafe
    obstacles: tuple[Obstacle, ...] = ()  # all that holds it; `held_by` is the first

    @property
    def key(self) -> tuple[str, int | None, int, str]:
        return self.path, self.cell, self.line, self.kind


@dataclass(frozen=True, slots=True)
class Migration:
    """What `migrate` would write, and the fate of each escape."""

    changes: tuple[FileChange, ...]
    escapes: tuple[Escape, ...]
    skipped: tuple[Skipped, ...]
    files_checked: int
    # The files with each new step moved out and still eager, so that it has an original.
    outlines: tuple[FileChange, ...] = ()


def display_path(path: Path) -> str:
    """Spell a path relative to the working directory, with forward slashes."""
    try:
        return Path(relpath(path)).as_posix()
    except ValueError:  # another drive
        return path.as_posix()
