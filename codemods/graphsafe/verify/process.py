"""Run the user's command, and leave none of its processes behind."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from graphsafe.model import GraphsafeError
from graphsafe.verify.change.versions import notebook_of
from graphsafe.verify.results import CommandResult

SECONDS_TO_END = 2.0
_SET_CHILD_SUBREAPER = 36
_RUN_NOTEBOOK = "import sys, _graphsafe_probe.notebook as n; n.run(sys.argv[1])"


def run(
    command: Sequence[str],
    scratch: Path,
    timeout: float,
    has_enough: Callable[[], bool],
    output: int | None,
    errors: int | None = None,
) -> CommandResult:
    """`output` and `errors` are the descriptors that take the command's streams."""
    if notebook := notebook_of(command):
        python = shutil.which("python") or shutil.which("python3") or sys.executable
        command = [python, "-c", _RUN_NOTEBOOK, str(notebook)]
    added = {
        "PYTHONPATH": _in_front(scratch, os.environ.get("PYTHONPATH")),
        "PATH": _in_front(_launchers(scratch), os.environ.get("PATH", os.defpath)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
    }
    if Path(command[0]).name == "env":
        with_probe = f"PYTHONPATH={scratch}{os.pathsep}"
        command = [re.sub("^PYTHONPATH=", lambda _: with_probe, word) for word in command]
    others = set(_descendants())
    with _adopting_orphans():
        try:
            process = subprocess.Popen(
                command,
                env={**os.environ, **added},
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise GraphsafeError(f"{command[0]}: cannot be run: {error.strerror}") from error
        try:
            return _wait(process, timeout, has_enough)
        finally:
            _end(process, others)


def _in_front(folder: Path, search_path: str | None) -> str:
    return os.pathsep.join(filter(None, (str(folder), search_path)))


def _launchers(scratch: Path) -> Path:
    """A script often says `PYTHONPATH=. python ...`, so these put the probe back on the path."""
    folder, probe = scratch / "bin", shlex.quote(str(scratch))
    folder.mkdir()
    for name in ("python", "python3", "pytest") if sys.platform != "win32" else ():
        if real := shutil.which(name):
            (folder / name).write_text(
                "#!/bin/sh\n"
                f'case "$PYTHONPATH" in {probe}*) ;; *) PYTHONPATH={probe}${{PYTHONPATH:+:$PYTHONPATH}} ;; esac\n'
                f'export PYTHONPATH\nexec {shlex.quote(os.path.abspath(real))} "$@"\n'
            )
            (folder / name).chmod(0o700)
    return folder


def _wait(
    process: subprocess.Popen[bytes], timeout: float, has_enough: Callable[[], bool]
) -> CommandResult:
    deadline = time.monotonic() + timeout
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            code = process.wait(min(0.5, max(deadline - time.monotonic(), 0)))
            if code < 0:
                return CommandResult("failed", code, f"was killed by signal {-code}")
            return CommandResult("failed" if code else "finished", code, f"exited with code {code}")
        if time.monotonic() >= deadline:
            return CommandResult("timed-out", None, f"timed out after {timeout:g} seconds")
        if has_enough():
            return CommandResult("stopped", None, "was stopped once every function had its sample")


def _end(process: subprocess.Popen[bytes], others: set[int]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        process.wait()
        return
    try:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(SECONDS_TO_END)
    finally:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        deadline = time.monotonic() + SECONDS_TO_END
        while (left := _descendants(others)) and time.monotonic() < deadline:
            for pid in left:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, os.WNOHANG)
            time.sleep(0.02)


def _descendants(passed_over: Collection[int] = ()) -> list[int]:
    """On Linux, every process below this one, whatever session it has moved to."""
    children: dict[int, list[int]] = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError, IndexError):
            parent = int(status.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(status.parent.name))
    found = [os.getpid()]
    for pid in found:  # it grows
        found += [child for child in children.get(pid, ()) if child not in passed_over]
    return found[1:]


@contextlib.contextmanager
def _adopting_orphans() -> Iterator[None]:
    """Without this, a daemon that the command starts would pass to init and out of sight."""
    if sys.platform != "linux":
        yield
        return
    import ctypes

    libc = ctypes.CDLL(None)
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        libc.prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@contextlib.contextmanager
def ending_as_interrupt() -> Iterator[None]:
    """Have a request to end unwind the stack as Ctrl-C does, so that everything is cleaned up."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [vars(signal)[n] for n in ("SIGTERM", "SIGHUP") if is_main and n in vars(signal)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
