"""Which frameworks a module can count on, going by the imports of the programs that load it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache

from graphsafe.analysis.program.project import Module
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
        self._packages = cache(self._packages_of)

    def _lacks_tensorflow(self, module: Module) -> bool:
        """Does a program load it that is written for Keras alone, or imports TensorFlow at will?"""
        if self._requires_tensorflow(module):
            return False
        above = closure([module], lambda each: self._importers.get(each, ()))
        programs = [each for each in above if not self._importers.get(each)] or [module]
        return any(
            not self._requires_tensorflow(program)
            and not {"keras", "tensorflow"}.isdisjoint(self._packages(program, False))
            for program in programs
        )

    def imports_keras(self, module: Module) -> bool:
        """Is standalone Keras imported by it, or by a program that loads it?"""
        above = closure([module], lambda each: self._importers.get(each, ()))
        return any("keras" in self._packages(each, False) for each in above)

    def _requires_tensorflow(self, module: Module) -> bool:
        return any(name.startswith(_WITH_TENSORFLOW) for name in self._packages(module, True))

    def _packages_of(self, module: Module, always: bool) -> set[str]:
        """The packages that loading a module always imports, or that it may import."""
        packages: set[str] = set()

        def loaded(importer: Module) -> Iterator[Module]:
            for path, level in _imports(importer.tree.body if always else ast.walk(importer.tree)):
                if (path or level) and (found := self._project.find(importer, path, level)):
                    yield found
                elif not level:
                    packages.add(path.partition(".")[0])

        closure([module], loaded)
        return packages


def _imports(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, int]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            path = node.module or ""
            yield path, node.level
            yield from ((f"{path}.{alias.name}".lstrip("."), node.level) for alias in node.names)
