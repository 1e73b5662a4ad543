"""Run git, and read the files of a revision."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from graphsafe.model import GraphsafeError, display_path

# Hooks and the file monitor are programs that the repository chooses.
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", "--literal-pathspecs")


def run_git(
    folder: Path, *arguments: str, given: bytes = b"", variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """File names among the arguments are never read as patterns, and no hook runs."""
    try:
        return subprocess.run(
            ["git", *_QUIET, *arguments],
            cwd=folder,
            input=given,
            capture_output=True,
            env={**os.environ, **(variables or {})},
        )
    except OSError as error:
        raise GraphsafeError(f"git cannot be run: {error}") from error


def git(
    folder: Path, *arguments: str, given: bytes = b"", variables: Mapping[str, str] | None = None
) -> bytes:
    """Return what git prints, or raise its complaint."""
    done = run_git(folder, *arguments, given=given, variables=variables)
    if done.returncode:
        said = complaint(done.stderr)
        raise GraphsafeError(f"git {arguments[0]} failed in {display_path(folder)}: {said}")
    return done.stdout


def complaint(output: bytes) -> str:
    """What git said, on one line and without the credentials of any URL in it."""
    lines = output.decode(errors="replace").splitlines()
    said = " ".join(word for line in lines if not line.startswith("hint:") for word in line.split())
    return re.sub(r"(?<=://)\S*@", "", said)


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


def regular_files(listing: str) -> dict[str, tuple[str, str]]:
    """The mode and the blob of each, from the output of `ls-tree -z`."""
    entries = re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)\0", listing)
    return {name: (mode, blob) for mode, blob, name in entries if mode.startswith("100")}


def files_at(top: Path, commit: str, suffixes: tuple[str, ...]) -> dict[Path, bytes]:
    """The regular files of a commit whose names end so, under the paths that they would have."""
    listed = regular_files(os.fsdecode(git(top, "ls-tree", "-r", "-z", commit)))
    blobs = {top / name: blob for name, (_, blob) in listed.items() if name.endswith(suffixes)}
    stream = git(
        top, "cat-file", "--batch", given="".join(f"{b}\n" for b in blobs.values()).encode()
    )
    files, offset = {}, 0
    for path in blobs:
        start = stream.index(b"\n", offset) + 1
        size = int(stream[offset:start].split()[2])
        files[path], offset = stream[start : start + size], start + size + 1
    return files
