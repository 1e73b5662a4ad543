"""Which frameworks a module can count on, going by the imports of the programs that load it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache

from graphsafe.analysis.program.project import Module
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.run.results import Analysis, closure

_WITH_TENSORFLOW = ("tensorflow", "tf_keras", "tf_agents", "sonnet")


class Frameworks:
    def __init__(self, analysis: Analysis) -> None:
        self._project = analysis.project
        self._importers: dict[Module, set[Module]] = {}
        for importer, modules in analysis.imports.items():
            for module in () if importer.is_test else modules - {importer}:
                self._importers.setdefault(module, set()).add(importer)
        self.lacks_tensorflow = cache(self._lacks_tensorflow)
        self.imports_keras = cache(self._imports_keras)
        self._direct = cache(self._direct_imports)

    def _lacks_tensorflow(self, module: Module) -> bool:
        """Does a program load it that is written for Keras alone, or imports TensorFlow at will?"""
        if self._requires_tensorflow(module):
            return False
        above = closure([module], lambda each: self._importers.get(each, ()))
        programs = [each for each in above if not self._importers.get(each)] or [module]
        return any(
            not self._requires_tensorflow(program)
            and self._loads(program, ("keras", "tensorflow"), always=False)
            for program in programs
        )

    def _imports_keras(self, module: Module) -> bool:
        """Is standalone Keras imported by it, or by a program that loads it?"""
        above = closure([module], lambda each: self._importers.get(each, ()))
        return any(self._loads(each, ("keras",), always=False) for each in above)

    def _requires_tensorflow(self, module: Module) -> bool:
        return self._loads(module, _WITH_TENSORFLOW, always=True)

    def _loads(self, module: Module, packages: tuple[str, ...], always: bool) -> bool:
        """Does loading a module import one of these packages: always, or on some path?"""
        seen, pending = {module}, [module]
        while pending:
            outside, modules = self._direct(pending.pop(), always)
            if any(name.startswith(packages) for name in outside):
                return True
            pending += modules - seen
            seen |= modules
        return False

    def _direct_imports(self, module: Module, always: bool) -> tuple[set[str], set[Module]]:
        outside, modules = set(), set()
        for path, level in _imports(module.tree.body if always else walk(module.tree)):
            if (path or level) and (found := self._project.find(module, path, level)):
                modules.add(found)
            elif not level:
                outside.add(path.partition(".")[0])
        return outside, modules


def _imports(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, int]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            path = node.module or ""
            yield path, node.level
            yield from ((f"{path}.{alias.name}".lstrip("."), node.level) for alias in node.names)
