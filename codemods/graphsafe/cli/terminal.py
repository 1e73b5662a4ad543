"""Exit codes, and writing to the terminal."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from graphsafe.engine import run
from graphsafe.engine.workspace import Progress
from graphsafe.report import text
from graphsafe.report.progress import ProgressBar

CLEAN, FINDINGS, FAILED, INTERRUPTED = 0, 1, 2, 130


def paint_for(stream: TextIO) -> text.Paint:
    return text.Paint(
        stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def write(stream: TextIO, content: str | bytes) -> None:
    """A reader that has gone away, as `head` does, is no error."""
    try:
        if isinstance(content, bytes):
            stream.buffer.write(content)
        else:
            stream.write(
                content.encode(stream.encoding, "backslashreplace").decode(stream.encoding)
            )
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    bar = ProgressBar(lambda line: write(sys.stderr, line))
    try:
        yield bar if sys.stderr.isatty() else run.no_progress
    finally:
        bar.clear()
