"""Find a project's Python files and notebooks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from graphsafe.inputs.config import checkout_of
from graphsafe.model import Skipped, display_path

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".ipynb")
_NEVER_ENTERED = frozenset({
    ".git", ".hg", ".svn", ".ipynb_checkpoints", "__pycache__", "node_modules", "site-packages",
    ".tox", ".nox", ".eggs", ".venv", ".mypy_cache", ".pytest_cache", ".ruff_cache",
})  # fmt: skip

_Ignores = tuple[tuple[Path, "GitIgnoreSpec"], ...]


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    problems: dict[Path, Skipped] = field(default_factory=dict)

    def skip(self, path: Path, reason: str) -> None:
        self.problems[path] = Skipped(display_path(path), reason)


def _spec(patterns: Iterable[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    valid = []
    for pattern in patterns:
        try:
            GitIgnoreSpec.from_lines([pattern])
        except ValueError:  # git passes over a malformed pattern too
            continue
        valid.append(pattern)
    return GitIgnoreSpec.from_lines(valid)


def matcher(patterns: tuple[str, ...], root: Path) -> Callable[[Path], bool]:
    """Test paths against gitignore-style patterns that are relative to `root`."""
    if not patterns:
        return lambda _: False
    spec = _spec(pattern.removeprefix("./") for pattern in patterns)

    def matches(path: Path) -> bool:
        relative = path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
        return spec.match_file(relative.as_posix() + ("/" if path.is_dir() else ""))

    return matches


def list_files(top: Path, excluded: Callable[[Path], bool]) -> Listing:
    """Walk `top` in sorted order, without following links to folders."""
    listing = Listing()
    ignores: _Ignores = ()
    checkout = checkout_of(top) or top
    in_checkout = (checkout / ".git").exists()
    for above in reversed(top.parents):
        if above.is_relative_to(checkout):
            ignores = _with_ignore_file(above, ignores)
    if _is_ignored(top, True, ignores):  # named on purpose
        ignores = ()
    pending = [(top, ignores)]
    while pending:
        folder, ignores = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            listing.skip(folder, f"cannot be read: {error.strerror}")
            continue
        names = {entry.name for entry in entries}
        is_copy = ".git" in names and _is_worktree(folder)
        if folder != top and (names & {"pyvenv.cfg", "conda-meta"} or (is_copy and in_checkout)):
            continue
        if ".gitignore" in names:
            ignores = _with_ignore_file(folder, ignores)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name in _NEVER_ENTERED or not (is_folder or entry.name.endswith(SUFFIXES)):
                continue
            path = folder / entry.name
            if excluded(path) or _is_ignored(path, is_folder, ignores):
                continue
            if is_folder:
                pending.append((path, ignores))
            elif not entry.is_symlink():
                listing.files.append(path)
            elif problem := link_problem(path, top):
                listing.skip(path, problem)
    listing.files.sort()
    return listing


def _is_worktree(folder: Path) -> bool:
    """A submodule has a `.git` file too, but it points into `modules`."""
    try:
        link = (folder / ".git").read_text("utf-8", "replace")
    except OSError:
        return False
    return link.replace("\\", "/").rstrip().split("/")[-2:-1] == ["worktrees"]


def link_problem(path: Path, top: Path) -> str:
    """Say why a link is not followed. One that stays in the tree is checked at its target."""
    try:
        target = Path(os.path.realpath(path, strict=True))
    except OSError as error:
        return f"a link that cannot be followed: {error.strerror}"
    return "" if target.is_relative_to(top.resolve()) else "a link to outside the project"


def _with_ignore_file(folder: Path, ignores: _Ignores) -> _Ignores:
    try:
        lines = (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines()
    except OSError:
        return ignores
    return (*ignores, (folder, _spec(lines)))


def _is_ignored(path: Path, is_folder: bool, ignores: _Ignores) -> bool:
    for folder, spec in reversed(ignores):
        relative = path.relative_to(folder).as_posix() + ("/" if is_folder else "")
        verdict = spec.check_file(relative).include
        if verdict is not None:
            return verdict
    return False
