"""Compile an original with hooks on its functions, and marks where the change binds a name."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from .. import session
from ..hooks import Hook
from ..rewritten import Position, nodes_of, parsed, position
from . import bindings

DOOR = "__graphsafe__"
_DUMPERS = (
    "keras.src.utils.python_utils",
    "keras.src.utils.generic_utils",
    "tf_keras.src.utils.generic_utils",
)


def instrumented(path: str) -> CodeType:
    file = session.plan()["files"][path]
    door = SimpleNamespace(hook=_hook_maker, bind=bindings.bind, settle=bindings.settle)
    setattr(builtins, DOOR, door)
    tree = ast.fix_missing_locations(_Instrumenter(file).visit(parsed(file["before"])))
    session.log("loaded", path=path)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 5000))  # compiling a tree recurses, where text does not
    try:
        code: CodeType = compile(tree, file["shown"], "exec", dont_inherit=True)
        return code
    finally:
        sys.setrecursionlimit(limit)


@functools.cache
def _dump_originals(module: Any) -> None:
    """Keras saves a lambda's bytecode with the model, and that must not be the hook's."""
    dump = module.func_dump

    def dump_original(function: Any) -> Any:
        hook = getattr(function, "__graphsafe__", None)
        return dump(hook.original if hook else function)

    module.func_dump = dump_original


def _hook_maker(number: int, marker: FunctionType) -> Callable[[Any], Any]:
    """Stand in for a function, and send each call to the side of the change that is running."""

    def make(original: Any) -> Any:
        if not callable(original):
            return original
        hook = Hook(number, marker, original)
        for name in _DUMPERS:
            if hasattr(sys.modules.get(name), "func_dump"):
                _dump_originals(sys.modules[name])

        def hooked(*args: Any, **kwargs: Any) -> Any:
            from .calls import dispatch  # it imports TensorFlow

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


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, file: dict[str, Any]) -> None:
        self._new = nodes_of(file["after"]) if file["hooks"] or file["bindings"] else {}
        self._hooks = {tuple(session.plan()["hooks"][n]["old"]): n for n in file["hooks"]}
        self._marks: dict[Position, list[int]] = defaultdict(list)
        for number in file["bindings"]:
            self._marks[tuple(session.plan()["bindings"][number]["anchor"])].append(number)

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, (ast.stmt, ast.expr)):
            return self.generic_visit(node)
        place = position(node)
        if isinstance(node, ast.expr) and not any(
            place[0] <= hooked[0] <= place[2] for hooked in self._hooks
        ):
            return node
        self.generic_visit(node)
        if place in self._hooks:
            node = self._hooked(node, self._hooks[place])
        if isinstance(node, ast.stmt) and place in self._marks:
            return self._marked(node, self._marks[place])
        return node

    def _scope(self, entry: dict[str, Any]) -> str:
        """A lambda that is never called. Its closure holds the cells that the new code needs."""
        nodes = ast.walk(self._new[tuple(entry["new"])]) if entry["new"] else ()
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        names |= {"__class__"} if "super" in names else set()
        return f"lambda: [{', '.join(sorted(names.union(entry.get('names', ()))))}]"

    def _hooked(self, node: Any, number: int) -> Any:
        entry = session.plan()["hooks"][number]
        maker = _statements(f"{DOOR}.hook({number}, {self._scope(entry)})", node)[0].value
        if isinstance(node, ast.expr):
            return ast.copy_location(ast.Call(maker, [node], []), node)
        # The first decorator's line is where `inspect` starts reading the function.
        first = [*node.decorator_list, node][0]
        node.decorator_list.insert(entry["shared_decorators"], _placed(maker, first))
        return node

    def _marked(self, node: ast.stmt, numbers: list[int]) -> list[ast.stmt]:
        before: list[str] = []
        after: list[str] = []
        for number in numbers:
            entry = session.plan()["bindings"][number]
            owner = f", {entry['class']}" if entry["scope"] == "class" else ""
            lines = [f"{DOOR}.bind({number}, {self._scope(entry)}{owner})"]
            if entry["scope"] == "function":  # a name that only the change has needs a cell too
                lines += [f"if 0: {name} = 0" for name in entry["names"]]
            (after if entry["follows"] else before).extend(lines)
        settle = f"{DOOR}.settle()"
        marks = "\n".join([settle, *after, settle])
        return [*_statements("\n".join(before), node), node, *_statements(marks, node)]


def _statements(text: str, near: ast.AST) -> list[Any]:
    return [_placed(statement, near) for statement in ast.parse(text).body]


def _placed(tree: ast.AST, near: Any) -> ast.AST:
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            vars(node).update(
                lineno=near.lineno, end_lineno=near.lineno, col_offset=0, end_col_offset=0
            )
    return tree
