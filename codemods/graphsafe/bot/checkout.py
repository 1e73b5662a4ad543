"""The clone that the bot works in. Commits are built aside, so a failure leaves it as it was."""

import os
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from graphsafe.inputs.git import commit_of, git, regular_files, run_git, top_of
from graphsafe.model import FileChange, GraphsafeError

_IDENTITY = {"user.name": "graphsafe", "user.email": "graphsafe@noreply.invalid"}
_SETTINGS = {
    "core.alternateRefsCommand": "true",
    "core.safecrlf": "false",
    "i18n.commitEncoding": "UTF-8",
    "remote.origin.mirror": "false",
}
# These have to be turned off one by one. Even `git status` starts the filter of a file.
_PROGRAMS_OFF = {
    "filter": {"clean": "", "smudge": "", "process": "", "required": "false"},
    "hook": {"enabled": "false"},
}


class Checkout:
    def __init__(self, folder: Path) -> None:
        self.top = top_of(folder)
        self.head = commit_of(self.top, "HEAD")
        names = os.fsdecode(git(self.top, "config", "--list", "--name-only", "-z")).split("\0")
        self._settings = _SETTINGS | {k: v for k, v in _IDENTITY.items() if k not in names}
        for name in names:
            if name.count(".") > 1:
                for key, value in _PROGRAMS_OFF.get(name.partition(".")[0], {}).items():
                    self._settings[f"{name.rpartition('.')[0]}.{key}"] = value

    @cached_property
    def variables(self) -> dict[str, str]:
        """The bot's settings for git. Unlike `-c`, these can carry a name that has a `=` in it."""
        given = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(given + len(self._settings))}
        for index, (key, value) in enumerate(self._settings.items(), given):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables | {"GIT_OPTIONAL_LOCKS": "0"}

    def git(
        self, *arguments: str, given: bytes = b"", variables: dict[str, str] | None = None
    ) -> str:
        variables = self.variables | (variables or {})
        output = git(self.top, *arguments, given=given, variables=variables)
        return os.fsdecode(output).removesuffix("\n")

    def asked(self, *arguments: str) -> str | None:
        """For a command whose failure is an answer."""
        done = run_git(self.top, *arguments, variables=self.variables)
        return None if done.returncode else os.fsdecode(done.stdout).strip()

    @cached_property
    def attached_branch(self) -> str:
        return (self.asked("symbolic-ref", "-q", "HEAD") or "").removeprefix("refs/heads/")

    def branch(self, named_by_ci: str) -> str:
        name = self.attached_branch or named_by_ci
        if not name:
            raise GraphsafeError("HEAD is detached and no CI variable names its branch")
        if self.asked("check-ref-format", f"refs/heads/{name}") is None:
            raise GraphsafeError(f"'{name}' is not the name of a branch")
        return name

    def contains(self, commit: str) -> bool:
        return self.asked("merge-base", "--is-ancestor", commit, self.head) is not None

    def require_clean(self) -> None:
        """Untracked files are no obstacle, since they are never fixed or committed."""
        flags = ("--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=dirty")
        entries = list(filter(None, self.git("status", *flags).split("\0")))
        # With its filter off, a file such as one of Git LFS can only look modified.
        edited = b"".join(os.fsencode(e[3:]) + b"\0" for e in entries if e.startswith(" M"))
        words = self.git("check-attr", "-z", "--stdin", "filter", given=edited).split("\0")
        filtered = {
            f" M {name}"
            for name, driver in zip(words[::3], words[2::3], strict=False)
            if f"filter.{driver}.clean" in self._settings
        }
        if dirty := [entry[3:] for entry in entries if entry not in filtered]:
            more = f" and {len(dirty) - 3} more" if len(dirty) > 3 else ""
            raise GraphsafeError(
                f"the working tree is dirty, with uncommitted changes in {', '.join(dirty[:3])}"
                f"{more}; commit or stash them first"
            )

    @cached_property
    def files(self) -> dict[str, tuple[str, str]]:
        """The mode and the blob of each regular file in HEAD."""
        return regular_files(self.git("ls-tree", "-r", "-z", "--full-tree", self.head))

    def read_commit(self, commit: str) -> tuple[str, list[str], str]:
        """The tree, the parents and the message, which a shallow clone does not hide."""
        headers, _, message = self.git("cat-file", "commit", commit).partition("\n\n")
        tree, *others = (line.partition(" ") for line in headers.split("\n"))
        return tree[2], [value for name, _, value in others if name == "parent"], message

    def conversion(self, name: str, content: bytes) -> str | None:
        """The flag with which git turns `content` into the file's blob in HEAD, if any does."""
        for flag in ("--no-filters", f"--path={name}") if name in self.files else ():
            if self.git("hash-object", "--stdin", flag, given=content) == self.files[name][1]:
                return flag
        return None

    def tree_with(self, changes: Sequence[FileChange]) -> str:
        """HEAD's tree with these files changed, and no others."""
        entries = b""
        for change in changes:
            flag = self.conversion(change.path, change.before)
            if flag is None:
                raise GraphsafeError(f"{change.path} is not as it was committed")
            blob = self.git("hash-object", "-w", "--stdin", flag, given=change.after)
            entries += os.fsencode(f"{self.files[change.path][0]} {blob}\t{change.path}\0")
        with tempfile.TemporaryDirectory(prefix="graphsafe-") as folder:
            index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            self.git("read-tree", self.head, variables=index)
            self.git("update-index", "-z", "--index-info", given=entries, variables=index)
            return self.git("write-tree", variables=index)

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        flags = [word for parent in parents for word in ("-p", parent)]
        return self.git("commit-tree", "--no-gpg-sign", *flags, tree, given=message.encode())

    def advance(self, commit: str) -> None:
        """Bring the files, the index and HEAD to a child of HEAD."""
        self.asked("update-index", "-q", "--ignore-submodules", "--refresh")
        self.git("read-tree", "-m", "-u", "--no-recurse-submodules", self.head, commit)
        self.git("update-ref", "-m", "graphsafe bot", "HEAD", commit, self.head)
