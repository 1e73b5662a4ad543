"""Run the changed statements of a module, a class or an `__init__`, each at its own moment.

What they bind is kept aside as overrides, which are in force only while the rewritten side runs.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CellType, FunctionType
from typing import Any

from .. import session, slots
from ..rewritten import Scope, nodes_of
from ..slots import MISSING, Override

# Each waits for the original's statement, and says whether its own drew random numbers.
_unsettled: list[tuple[Override, Any, bool]] = []


def bind(number: int, marker: FunctionType, owner: type | None = None) -> None:
    entry = session.plan()["bindings"][number]
    scope = Scope(marker, entry["file"], entry["class"])
    statement = nodes_of(entry["file"])[tuple(entry["new"])] if entry["new"] else None
    run = session.Run(session.REWRITTEN)
    try:
        places = [(owner or scope.holder_of(name), name) for name in entry["names"]]
        for base, attribute in entry["attributes"]:
            instance = slots.read(scope.holder_of(base), base)
            places.append((vars(instance), attribute))
        saved = [slots.read(*place) for place in places]
        try:
            with _undone(marker, statement), session.setting(run=run):
                _execute(statement, entry["names"], scope, owner)
                values = [slots.read(*place) if statement else MISSING for place in places]
        finally:
            for place, value in zip(places, saved):
                slots.write(*place, value)
    except Exception as error:
        session.log("unbound", binding=number, detail=session.describe(error))
        return
    for (holder, key), value in zip(places, values):
        override = Override(holder, key, value, entry["scope"] != "function")
        slots.register(override)
        _unsettled.append((override, sys._getframe(1), run.drew))


def _execute(statement: Any, names: list[str], scope: Scope, owner: type | None) -> None:
    if statement is None:
        return
    if owner is None:
        scope.execute(statement, names)
        return
    namespace = dict(vars(owner))
    if isinstance(statement, ast.FunctionDef):
        scope.cells["__class__"] = CellType(owner)
        namespace[statement.name] = scope.definition(statement)
    else:
        scope.execute_in_class(statement, namespace)
    for name in names:
        slots.write(owner, name, namespace.get(name, MISSING))


@contextmanager
def _undone(marker: FunctionType, statement: Any) -> Iterator[None]:
    """Put the overrides in force, and take back whatever else the statement does."""
    is_import = isinstance(statement, (ast.Import, ast.ImportFrom))
    if is_import:  # a module that it loads first is loaded for the program too, as the original
        with session.setting(run=None):
            _import_modules(statement, marker.__globals__)
    if is_import or "tensorflow" not in sys.modules:
        with slots.applied(list(slots.everywhere.values())):
            yield
        return
    from ..recording.sandbox import undone
    from ..recording.state import State

    state = State({"": marker})
    del state.containers[state.shared_containers :]  # it may be filling one of its own
    with undone(state), slots.applied(state.overrides):
        yield


def _import_modules(statement: Any, namespace: dict[str, Any]) -> None:
    if isinstance(statement, ast.ImportFrom):
        names = [alias.name for alias in statement.names]
        __import__(statement.module or "", namespace, None, names, statement.level)
    else:
        for alias in statement.names:
            __import__(alias.name)


def settle() -> None:
    """Note what the original's statement has put in the same places."""
    frame = sys._getframe(1)
    for waiting in [each for each in _unsettled if each[1] is frame]:
        _unsettled.remove(waiting)
        override, _, drew = waiting
        override.initial = slots.read(override.holder, override.key)
        if "tensorflow" in sys.modules and override.initial is not MISSING:
            from ..replaying.counterparts import starts_alike

            override.follows_original = starts_alike(override.initial, override.value, drew)
