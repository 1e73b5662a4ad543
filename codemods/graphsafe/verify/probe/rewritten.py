"""Run a piece of the rewritten file as if it stood in the original's scope."""

from __future__ import annotations
import __future__

import ast
import copy
import warnings
from functools import cache
from types import CodeType, FunctionType
from typing import Any

Position = tuple[Any, ...]
_RENAMED = "__rewritten__"  # so that a function's own name still means what it does outside it


def position(node: Any) -> Position:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset, type(node).__name__


def parsed(path: str) -> ast.Module:
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(file.read(), path)


@cache
def nodes_of(path: str) -> dict[Position, Any]:
    nodes = ast.walk(parsed(path))
    return {position(node): node for node in nodes if isinstance(node, (ast.stmt, ast.expr))}


class Scope:
    """The globals and the very cells of a place in the running original."""

    def __init__(self, marker: FunctionType, path: str, class_name: str) -> None:
        self.globals = marker.__globals__
        self.cells = dict(zip(marker.__code__.co_freevars, marker.__closure__ or ()))
        self._path = path
        self._class_name = class_name or "_"  # private names are mangled with it

    def holder_of(self, name: str) -> Any:
        return self.cells.get(name, self.globals)

    def value(self, expression: ast.expr) -> Any:
        return self._function([ast.copy_location(ast.Return(expression), expression)], [])()

    def execute(self, statement: ast.stmt, names: list[str]) -> None:
        if self.cells:
            self._function([statement], names)()
        else:
            exec(self._compiled(ast.Module([statement], [])), self.globals)

    def execute_in_class(self, statement: ast.stmt, namespace: dict[str, Any]) -> None:
        exec(self._compiled(ast.Module([statement], [])), self.globals, namespace)

    def definition(self, node: ast.FunctionDef, skipped_decorators: int = 0) -> Any:
        bare = copy.copy(node)
        bare.name, bare.decorator_list = _RENAMED, []
        returned = ast.copy_location(ast.Return(ast.Name(_RENAMED, ast.Load())), node)
        function = self._function([bare, returned], [])()
        function.__name__ = function.__qualname__ = node.name
        for decorator in reversed(node.decorator_list[skipped_decorators:]):
            function = self.value(decorator)(function)
        return function

    def _function(self, body: list[ast.stmt], names: list[str]) -> FunctionType:
        lines = [
            f"def cells({', '.join(self.cells)}):",
            f" class {self._class_name}:",
            "  def __run__():",
            *(f"   {'nonlocal' if name in self.cells else 'global'} {name}" for name in names),
            "   pass",
        ]
        tree: Any = ast.parse("\n".join(lines))
        holder = tree.body[0].body[0]
        holder.body[0].body += body
        if holder.name not in self.cells:  # the stand-in must not hide the real class
            tree.body[0].body.insert(0, ast.Global([holder.name]))
        code = self._compiled(tree)
        for _ in range(3):
            code = next(const for const in code.co_consts if isinstance(const, CodeType))
        closure = tuple(self.cells[name] for name in code.co_freevars)
        return FunctionType(code, self.globals, closure=closure)

    def _compiled(self, tree: ast.Module) -> CodeType:
        flags = __future__.annotations.compiler_flag
        code: CodeType = compile(
            ast.fix_missing_locations(tree), self._path, "exec", flags, dont_inherit=True
        )
        return code
