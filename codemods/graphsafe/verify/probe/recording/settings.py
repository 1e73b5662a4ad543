"""Notice the first change of each Python value that a function can reach, however late it comes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import slots
from .snapshot import contents, is_unchanged
from .state import State

MAX_ITEMS = 1000
_PLAIN = (int, float, bool, str, bytes, type(None))


class Settings:
    """A graph keeps what it read when it was traced, so the call after a change is worth a replay."""

    def __init__(self, state: State) -> None:
        self._checks: list[Callable[[], bool]] = []
        for _, holder, key in state.slots:
            self._watch(holder, key)
        for name, container, is_owned in state.containers:
            if name.endswith("."):  # the attributes of an object, which may be a layer
                for key, value in list(container.items()):
                    if type(value) in _PLAIN or (is_owned and key in state.names):
                        self._watch(container, key)
            elif is_owned:
                size = container.size if hasattr(container, "size") else len(container)
                if size <= MAX_ITEMS:
                    self._checks.append(partial(is_unchanged, container, contents(container)))

    def _watch(self, holder: Any, key: str) -> None:
        first = slots.read(holder, key)

        def is_as_first() -> bool:
            now = slots.read(holder, key)
            return now is first or (type(now) is type(first) in _PLAIN and bool(now == first))

        self._checks.append(is_as_first)

    def have_changed(self) -> bool:
        """Each value is told of once, so that a counter does not hide a setting."""
        count = len(self._checks)
        self._checks = [check for check in self._checks if check()]
        return len(self._checks) < count
