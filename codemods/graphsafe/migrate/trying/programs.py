"""Tell the separate programs of one repository apart, as in a gallery of examples."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.run.results import Analysis, closure


def apart_from(base: Analysis, paths: frozenset[Path]) -> frozenset[Path]:
    """The files that share neither a program nor a folder with these. They only share names."""
    own = base.imported_by({base.project.modules[path] for path in paths})
    importers = base.remembering(_importers)()
    related = base.imported_by(set(closure(own, lambda module: importers.get(module, ()))))
    homes = {_home(base.project, module) for module in related}
    above = {folder for home in homes for folder in home.parents}
    names = {module.path.stem for module in related} | {home.name for home in homes}

    def is_apart(module: Module) -> bool:
        home = _home(base.project, module)
        is_near = home in above or not homes.isdisjoint((home, *home.parents))
        return not is_near and names.isdisjoint(_not_found(base, module))

    return frozenset(module.path for module in base.imports.keys() - related if is_apart(module))


def _importers(base: Analysis) -> dict[Module, list[Module]]:
    importers = defaultdict(list)
    for module, used in base.imports.items():
        for each in used:
            importers[each].append(module)
    return importers


def _home(project: Project, module: Module) -> Path:
    """Its outermost package, or else its folder."""
    folder = module.folder
    while folder.parent / "__init__.py" in project.modules:
        folder = folder.parent
    return folder


def _not_found(base: Analysis, module: Module) -> set[str]:
    """The first words of its imports that may rest on a changed `sys.path`."""
    written = base.world.contexts.imports.get(module, ())
    firsts = {path.partition(".")[0] for path, level in written if path and not level}
    return {word for word in firsts if not base.project.find(module, word)}
