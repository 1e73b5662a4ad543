"""Run git, and read the files of a revision."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from graphsafe.model import GraphsafeError, display_path


def git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    """Return what git prints. File names among the arguments are never read as patterns."""
    try:
        done = subprocess.run(
            ["git", "--literal-pathspecs", *arguments], cwd=folder, input=given, capture_output=True
        )
    except OSError as error:
        raise GraphsafeError(f"git cannot be run: {error}") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise GraphsafeError(f"git {arguments[0]} failed in {display_path(folder)}: {said}")
    return done.stdout


def top_of(folder: Path) -> Path:
    return Path(os.fsdecode(git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n")))


def commit_of(folder: Path, revision: str) -> str:
    top = top_of(folder)
    try:
        found = git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GraphsafeError:
        raise GraphsafeError(
            f"'{revision}' is no commit of this repository; a shallow clone may lack it"
        ) from None
    return found.decode().strip()


def files_at(top: Path, commit: str, suffixes: tuple[str, ...]) -> dict[Path, bytes]:
    """The regular files of a commit whose names end so, under the paths that they would have."""
    blobs = {}
    for entry in filter(None, git(top, "ls-tree", "-r", "-z", commit).split(b"\0")):
        about, _, name = entry.partition(b"\t")
        mode, _, blob = about.split()
        if mode.startswith(b"100") and os.fsdecode(name).endswith(suffixes):
            blobs[top / os.fsdecode(name)] = blob
    stream = git(top, "cat-file", "--batch", given=b"".join(b + b"\n" for b in blobs.values()))
    files, offset = {}, 0
    for path in blobs:
        start = stream.index(b"\n", offset) + 1
        size = int(stream[offset:start].split()[2])
        files[path], offset = stream[start : start + size], start + size + 1
    return files
