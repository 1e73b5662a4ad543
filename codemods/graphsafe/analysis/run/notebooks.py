"""Run a notebook's cells: from the top, but a cell that is needed earlier runs when it is."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from itertools import groupby

from graphsafe.analysis.domain.frames import EAGER, Frame
from graphsafe.analysis.domain.values import Instance, Value
from graphsafe.analysis.domain.world import Cursor
from graphsafe.analysis.program.trees import children
from graphsafe.analysis.run.statements import block
from graphsafe.inputs.cells import SHARED, Namespace


class Session:
    """One kernel's run of a notebook. `new_frame` makes a top level for a cell that has its own."""

    def __init__(self, top: Frame, new_frame: Callable[[], Frame]) -> None:
        self._top, self._new_frame = top, new_frame
        source = top.module.source
        cells = groupby(top.module.tree.body, lambda statement: source.locate(statement.lineno)[0])
        self._cells = [list(statements) for _, statements in cells]
        self._frames: dict[Namespace, Frame] = {SHARED: top}
        self._waiting = dict(enumerate(self._cells))
        self._held_back: dict[int, dict[str, Value]] = {}
        self._binders: dict[str, list[int]] = {}
        for index, cell in enumerate(self._cells):
            for name in _bound_names(cell) if self._namespace(cell) is SHARED else ():
                self._binders.setdefault(name, []).append(index)

    def run(self) -> None:
        for index in range(len(self._cells)):
            if index in self._waiting:
                self._run_cell(self._waiting.pop(index))
            self._top.env.update(self._held_back.pop(index, {}))

    def bound_later(self, name: str) -> Value | None:
        """Run the next cell that binds a name. What it rebinds takes effect in its own place."""
        index = next((i for i in self._binders.get(name, ()) if i in self._waiting), None)
        if index is None:
            return None
        top, world = self._top, self._top.world
        env, earlier = top.env, dict(top.env)
        cursor, world.cursor = world.cursor, Cursor([top])
        try:
            with top.running(EAGER):
                self._run_cell(self._waiting.pop(index))
        finally:
            world.cursor = cursor
        self._held_back[index] = {k: v for k, v in top.env.items() if earlier.get(k) is not v}
        env.update(top.env | earlier)
        top.env = env
        return env.get(name)

    def _namespace(self, cell: list[ast.stmt]) -> Namespace:
        return self._top.module.source.namespace_at(cell[0].lineno)

    def _run_cell(self, cell: list[ast.stmt]) -> None:
        """An error or an exit ends only its own cell."""
        namespace = self._namespace(cell)
        if namespace not in self._frames:
            self._frames[namespace] = self._new_frame()
            self._frames[namespace].outer = self._top if namespace.sees_notebook else None
        frame = self._frames[namespace]
        stack = frame.world.cursor.stack
        stack.append(frame)
        try:
            for is_import, statements in groupby(cell, self._imports_written_file):
                if is_import:
                    for statement in statements:
                        self._import(statement, frame)
                elif not block(list(statements), frame):
                    break
        finally:
            stack.pop()

    def _written(self, module: str | None) -> Frame | None:
        return next((f for n, f in self._frames.items() if module and n.module == module), None)

    def _imports_written_file(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Import):
            return any(self._written(alias.name) for alias in statement.names)
        return isinstance(statement, ast.ImportFrom) and bool(self._written(statement.module))

    def _import(self, statement: ast.stmt, frame: Frame) -> None:
        """A file that a cell has written takes the place of any that lies beside the notebook."""
        block([statement], frame)
        if isinstance(statement, ast.ImportFrom) and (file := self._written(statement.module)):
            for alias in statement.names:
                if alias.name == "*":
                    frame.env.update({k: v for k, v in file.env.items() if not k.startswith("_")})
                elif alias.name in file.env:
                    frame.env[alias.asname or alias.name] = file.env[alias.name]
        for alias in statement.names if isinstance(statement, ast.Import) else ():
            if file := self._written(alias.name):
                module = Instance(None, "types.ModuleType", file, statement, file.env)
                frame.env[alias.asname or alias.name] = module


def _bound_names(nodes: list[ast.stmt]) -> Iterator[str]:
    pending: list[ast.AST] = list(nodes)
    while pending:
        match node := pending.pop():
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.alias(name, asname):
                yield asname or name.partition(".")[0]
            case ast.Lambda() | ast.comprehension():
                pass
            case _:
                pending += children(node)
