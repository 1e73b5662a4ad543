"""The two sides of a function that the change touches."""

from __future__ import annotations

import ast
import contextlib
from types import FunctionType
from typing import Any

from . import session, slots
from .rewritten import Scope, nodes_of

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Hook:
    """One function object of the original, and its rewritten form."""

    def __init__(self, number: int, marker: FunctionType, original: Any) -> None:
        self.number = number
        self.entry: dict[str, Any] = session.plan()["hooks"][number]
        self.original = original
        self._marker = marker
        self._scope = Scope(marker, self.entry["file"], self.entry["class"])
        self._rewritten: Any = None

    def rewritten(self) -> Any:
        """Call this with the overrides in force, since defaults and decorators may need them."""
        if self._rewritten is None:
            node = nodes_of(self.entry["file"])[tuple(self.entry["new"])]
            if isinstance(node, ast.FunctionDef):
                self._rewritten = self._scope.definition(node, self.entry["shared_decorators"])
            else:
                self._rewritten = self._scope.value(node)
        return self._rewritten

    def both_sides(self) -> list[Any]:
        """What leads to the state that either side reads."""
        overrides = [*slots.everywhere.values()]
        for cell in self._scope.cells.values():
            overrides += slots.by_holder.get(id(cell), {}).values()
        # A failure shows again when the rewritten side is run.
        with contextlib.suppress(Exception), slots.applied(() if self._rewritten else overrides):
            self.rewritten()
        return [self.original, self._rewritten, self._marker]
