"""Exit codes, and writing to the terminal."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from graphsafe.engine import run
from graphsafe.engine.workspace import Progress
from graphsafe.model import FileChange, GraphsafeError
from graphsafe.report import text

CLEAN, FINDINGS, FAILED, INTERRUPTED = 0, 1, 2, 130
BAR_DELAY_SECONDS = 1.0
BAR_REDRAW_SECONDS = 0.1
BAR_WIDTH = 30


def paint_for(stream: TextIO) -> text.Paint:
    wants_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return text.Paint(stream.isatty() and wants_colour)


def write(stream: TextIO, content: str | bytes) -> None:
    """A reader that has gone away, as `head` does, is no error."""
    try:
        if isinstance(content, bytes):
            stream.buffer.write(content)
        else:
            encodable = content.encode(stream.encoding, "backslashreplace")
            stream.write(encodable.decode(stream.encoding))
        stream.flush()
    except OSError as error:
        # Or else Python would try to write the rest when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise GraphsafeError(f"cannot write to standard output: {error.strerror}") from error


def write_document(document: str) -> None:
    """Whatever the locale, it is UTF-8."""
    from graphsafe.report.diff import inert

    data = document.encode(errors="replace")
    data = inert(data) if sys.stdout.isatty() else data
    write(sys.stdout, data.decode() if data.isascii() else data)


def write_patch(changes: Iterable[FileChange]) -> None:
    from graphsafe.report.diff import patch

    colour = paint_for(sys.stdout).enabled
    write(sys.stdout, patch(*changes, on_terminal=sys.stdout.isatty(), colour=colour))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """It appears only once a run has taken a while."""
    next_draw, is_shown = time.monotonic() + BAR_DELAY_SECONDS, False

    def draw(done: int, total: int) -> None:
        nonlocal next_draw, is_shown
        if time.monotonic() >= next_draw:
            next_draw, is_shown = time.monotonic() + BAR_REDRAW_SECONDS, True
            bar, percent = "#" * (BAR_WIDTH * done // max(total, 1)), 100 * done // max(total, 1)
            write(sys.stderr, f"\r[{bar:{BAR_WIDTH}}] {percent:3}%")

    try:
        yield draw if sys.stderr.isatty() else run.no_progress
    finally:
        if is_shown:
            write(sys.stderr, "\r" + " " * (BAR_WIDTH + 8) + "\r")
