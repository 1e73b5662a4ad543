"""Names in a namespace, and the values that the rewritten code gives some of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CellType
from typing import Any

MISSING: Any = object()


def read(holder: Any, key: Any) -> Any:
    """A holder is a dict, a class or a cell."""
    if isinstance(holder, CellType):
        try:
            return holder.cell_contents
        except ValueError:
            return MISSING
    return (vars(holder) if isinstance(holder, type) else holder).get(key, MISSING)


def write(holder: Any, key: Any, value: Any) -> None:
    if read(holder, key) is value:
        return
    if isinstance(holder, CellType):
        if value is MISSING:
            del holder.cell_contents
        else:
            holder.cell_contents = value
    elif isinstance(holder, type):
        delattr(holder, key) if value is MISSING else setattr(holder, key, value)
    elif value is MISSING:
        del holder[key]
    else:
        holder[key] = value


@dataclass(eq=False)
class Override:
    """What a global, a class attribute, an instance attribute or a local is after the change."""

    holder: Any
    key: str
    value: Any
    everywhere: bool  # of a module or a class, so any code may read it
    initial: Any = MISSING  # what the original put there
    follows_original: bool = False  # a variable that starts as the original's value does

    def is_current(self) -> bool:
        """Not so once the program has put something else there, as it would on both sides."""
        return (
            self.follows_original
            or self.initial is MISSING
            or read(self.holder, self.key) is self.initial
        )


by_holder: dict[int, dict[str, Override]] = {}
everywhere: dict[tuple[int, str], Override] = {}


def register(override: Override) -> None:
    by_holder.setdefault(id(override.holder), {})[override.key] = override
    if override.everywhere:
        everywhere[id(override.holder), override.key] = override


@contextmanager
def applied(overrides: Iterable[Override]) -> Iterator[None]:
    saved = [(o, read(o.holder, o.key)) for o in overrides if o.is_current()]
    for override, _ in saved:
        write(override.holder, override.key, override.value)
    try:
        yield
    finally:
        for override, value in saved:
            write(override.holder, override.key, value)
