"""Write changes whole or not at all: stage each file, rename, and put back on a failure."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from graphsafe.model import FileChange, Skipped, UnusableFile, display_path

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


def check_writable(path: Path) -> None:
    # Root may write anywhere, but a file marked read-only was marked for a reason.
    if not os.access(path, os.W_OK) or not path.stat().st_mode & 0o222:
        raise UnusableFile("read-only, so it was not fixed")


def replace_file(path: Path, content: bytes) -> None:
    """Write one file atomically, whatever it holds now."""
    path = path.resolve()
    with _as_unusable(), contextlib.ExitStack() as cleanup:
        os.replace(_staged(path, content, cleanup), path)


def write_changes(changes: Iterable[FileChange]) -> tuple[Skipped, ...]:
    """Return the files that were not written.

    A failure costs the files that are tied to the one that failed. An interrupt costs all.
    """
    with _signals_held() as signals, contextlib.ExitStack() as cleanup:
        files = [_Replacement(change, cleanup) for change in changes]
        try:
            for group in _groups(files):
                _write_group(group, signals)
                if signals:
                    raise _Signalled
        except BaseException as error:
            _put_back(files, "the run was interrupted, so it was not fixed")
            if stranded := [f"{f.change.path} {f.problem}" for f in files if f.is_stranded]:
                signals.clear()  # one might end the process before this is told
                is_fault = isinstance(error, Exception) and not isinstance(error, _Signalled)
                raise (OSError if is_fault else KeyboardInterrupt)("; ".join(stranded)) from error
            if not isinstance(error, _Signalled):
                raise
    return tuple(Skipped(file.change.path, file.problem) for file in files if file.problem)


class _Signalled(Exception):
    """A signal to end the run is waiting."""


def _groups(files: list[_Replacement]) -> Iterable[list[_Replacement]]:
    """A caller's plan may change a file twice, and the second change then waits for the first."""
    groups: dict[object, list[_Replacement]] = {}
    turns: Counter[Path] = Counter()
    for file in files:
        turns[file.change.location] += 1
        key = file.change.tied or file, turns[file.change.location]
        groups.setdefault(key, []).append(file)
    return groups.values()


def _write_group(group: list[_Replacement], signals: list[int]) -> None:
    for step in (_Replacement.stage, _Replacement.rename):
        for file in group:
            try:
                with _as_unusable():
                    step(file)
            except UnusableFile as error:
                file.problem = str(error)
                _put_back(group, f"shares a fix with {file.change.path}, so it was not fixed")
                return
            if signals:
                return


def _put_back(files: list[_Replacement], reason: str) -> None:
    for file in reversed(files):
        file.problem = file.problem or reason
        file.put_back()


class _Replacement:
    """One file on its way from its old bytes to its new ones. `cleanup` removes its copies."""

    def __init__(self, change: FileChange, cleanup: contextlib.ExitStack) -> None:
        self.change = change
        self.problem = ""
        self.is_stranded = False  # it is renamed, and could not be put back
        self._path = change.location.resolve()
        self._cleanup = cleanup
        self._old_cleanup = cleanup.enter_context(contextlib.ExitStack())
        self._may_be_renamed = False

    def stage(self) -> None:
        check_writable(self._path)
        self._check_unchanged()
        self._new = _staged(self._path, self.change.after, self._cleanup)
        self._old = self._linked() or _staged(self._path, self.change.before, self._old_cleanup)

    def _linked(self) -> str | None:
        """A link needs no room, and brings back the file's times and its other links too."""
        link = f"{self._new}.old"
        with contextlib.suppress(OSError):
            # In a sticky folder, a link to another user's file could not be removed.
            if self._path.stat().st_uid == os.stat(self._new).st_uid:
                os.link(self._path, link)
                self._old_cleanup.callback(_remove, link)
                return link
        return None

    def rename(self) -> None:
        self._check_unchanged()
        self._may_be_renamed = True
        os.replace(self._new, self._path)

    def put_back(self) -> None:
        if not self._may_be_renamed:
            return
        self._may_be_renamed = False
        try:
            current = self._path.read_bytes()
            if current == self.change.after:
                os.replace(self._old, self._path)
            elif current != self.change.before:
                self._strand("it has been edited since")
        except OSError as error:
            self._strand(error.strerror or str(error))

    def _strand(self, why: str) -> None:
        self._old_cleanup.pop_all()
        self.is_stranded = True
        self.problem = (
            f"holds part of an unfinished change, and could not be put back ({why}); "
            f"its old bytes are in {display_path(Path(self._old))}"
        )

    def _check_unchanged(self) -> None:
        if self._path.read_bytes() != self.change.before:
            raise UnusableFile("changed since it was read, so it was not fixed")


@contextlib.contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Deliver the signals that end a run afterwards, so that none can cut a rollback short."""
    arrived: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (getattr(signal, name, None) for name in _ENDING_SIGNALS):
            if number and signal.getsignal(number) not in (None, signal.SIG_IGN):
                handlers[number] = signal.signal(number, lambda sent, _: arrived.append(sent))
    try:
        yield arrived
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for sent in dict.fromkeys(arrived):
            signal.raise_signal(sent)


@contextlib.contextmanager
def _as_unusable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnusableFile(f"cannot be written: {error.strerror or error}") from error


def _staged(path: Path, content: bytes, cleanup: contextlib.ExitStack) -> str:
    """A file beside `path`, with its permissions and this content."""
    import tempfile

    descriptor, scratch = tempfile.mkstemp(prefix=".graphsafe-", dir=path.parent)
    cleanup.callback(_remove, scratch)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)
    _copy_permissions(path, scratch)
    return scratch


def _remove(scratch: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(scratch)


def _copy_permissions(path: Path, scratch: str) -> None:
    if not path.exists():
        os.chmod(scratch, 0o644)
        return
    status = path.stat()
    with contextlib.suppress(OSError, AttributeError):
        os.chown(scratch, status.st_uid, status.st_gid)
    os.chmod(scratch, stat.S_IMODE(status.st_mode))
