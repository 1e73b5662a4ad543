"""A progress bar that appears only once a run has taken a while."""

from __future__ import annotations

import time
from collections.abc import Callable

DELAY_SECONDS = 1.0
REDRAW_SECONDS = 0.1
WIDTH = 30


class ProgressBar:
    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._next_draw = time.monotonic() + DELAY_SECONDS
        self._is_shown = False

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() >= self._next_draw:
            self._next_draw, self._is_shown = time.monotonic() + REDRAW_SECONDS, True
            self._write(
                f"\r[{'#' * (WIDTH * done // max(total, 1)):{WIDTH}}] {100 * done // max(total, 1):3}%"
            )

    def clear(self) -> None:
        if self._is_shown:
            self._write("\r" + " " * (WIDTH + 8) + "\r")
            self._is_shown = False
