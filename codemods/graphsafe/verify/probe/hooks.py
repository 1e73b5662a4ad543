"""Stand in for a function, and send each call to the side of the change that is running."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from . import session, slots
from .rewritten import Scope, nodes_of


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


@functools.cache
def _dump_originals(module: Any) -> None:
    """Keras saves a lambda's bytecode with the model, and that must not be the hook's."""
    dump = module.func_dump

    def dump_original(function: Any) -> Any:
        hook = getattr(function, "__graphsafe__", None)
        return dump(hook.original if hook else function)

    module.func_dump = dump_original


def hook_maker(number: int, marker: FunctionType) -> Callable[[Any], Any]:
    def make(original: Any) -> Any:
        if not callable(original):
            return original
        hook = Hook(number, marker, original)
        for name in ("keras.src.utils.python_utils", "keras.src.utils.generic_utils"):
            if hasattr(sys.modules.get(name), "func_dump"):
                _dump_originals(sys.modules[name])

        def hooked(*args: Any, **kwargs: Any) -> Any:
            from .calls import dispatch

            return dispatch(hook, args, kwargs, sys._getframe(1))

        # AutoGraph leaves code without a source file alone.
        hooked.__code__ = hooked.__code__.replace(co_filename="<string>")
        is_function = isinstance(original, FunctionType)
        functools.update_wrapper(hooked, original, updated=("__dict__",) if is_function else ())
        with contextlib.suppress(TypeError, ValueError):
            vars(hooked)["__signature__"] = inspect.signature(original)
        if hasattr(original, "get_concrete_function"):
            vars(hooked)["get_concrete_function"] = original.get_concrete_function
        vars(hooked)["__graphsafe__"] = hook
        return hooked

    return make
