"""Work out from two versions of a project what has to be compared."""

import re
from collections.abc import Iterable
from pathlib import Path

from graphsafe.engine.workspace import Progress
from graphsafe.model import GraphFunction
from graphsafe.verify.change.facts import Key
from graphsafe.verify.change.outline import Function, Outline
from graphsafe.verify.change.pairing import switches_on
from graphsafe.verify.change.subjects import Subject, Subjects
from graphsafe.verify.change.versions import Versions

_TEST_FILE = re.compile(r"test_.*|.*_test|conftest")


class Survey:
    """`promised` are the functions that a migration says it puts in a graph."""

    def __init__(
        self, versions: Versions, promised: Iterable[GraphFunction] | None, progress: Progress
    ) -> None:
        self.versions = versions
        self.facts = versions.facts(versions.after, progress)
        promises = {(Path(f.path).resolve(), f.name, ""): f for f in promised or ()}
        self._new_graphs: set[Key] = set(promises)
        if versions.by_hand or promised is not None:
            before = versions.facts(versions.before, progress)
            entries = (key for key, fact in self.facts.items() if fact.is_entry)
            self._new_graphs |= {key for key in entries if not before[key].is_traced}
        for key, promise in promises.items():
            if not self.facts[key].is_traced:
                self.facts[key].is_traced = True
                self.facts[key].autograph = "on" if promise.autograph else "off"
        self.outlines: dict[Path, Outline] = {}
        found = self._widened({*versions.changed(), *(key[0] for key in self._new_graphs)})
        self.statements = found.statements
        self.subjects = found.all
        for subject in self.subjects:
            if self._is_outside(subject.file.path):
                subject.role = "context"
        for (path, name, _), promise in promises.items():
            if not any(s.file.path == path and s.encloses(name) for s in self.subjects):
                file, obstacle = self.outlines[path], "its definition could not be hooked"
                self.subjects.append(Subject(file, promise.name, 1, obstacle=obstacle))

    def _widened(self, paths: set[Path]) -> Subjects:
        """Take in the files that trace a changed function or read a changed value, and so on."""
        before, after = self.versions.before, self.versions.after
        while True:
            for path in sorted(paths & set(after) - set(self.outlines)):
                self.outlines[path] = Outline(before[path], after[path], self.facts)
            found = Subjects(
                [*self.outlines.values()],
                self._is_new_graph,
                self.versions.by_hand,
                self.versions.notebook,
            )
            paths = {key[0] for s in found.all if s.function for key in s.function.fact.entries}
            readers = (p for p in after if found.dependencies.may_be_read_in(after[p]))
            paths |= set(filter(self.versions.parses, readers))
            if paths <= set(self.outlines):
                return found

    @property
    def has_bare_switch(self) -> bool:
        """An eager switch is gone. What Keras then traces of its own has no function to compare."""
        trees = ((each.module.old, each.module.new) for each in self.outlines.values())
        is_gone = any(switches_on(new) < switches_on(old) for old, new in trees)
        return is_gone and not any(
            each.is_new_graph and not each.obstacle for each in self.subjects
        )

    def _is_new_graph(self, function: Function) -> bool:
        return function.key in self._new_graphs

    def _is_outside(self, path: Path) -> bool:
        """There a function still changes with the rest, but gets no verdict."""
        versions = self.versions
        return versions.by_hand and (self.is_the_command(path) or not versions.is_target(path))

    def is_the_command(self, path: Path) -> bool:
        """Tests, and scripts outside the paths, run as they are on disk if they only drive."""
        outline = self.outlines.get(path)
        if not self.versions.by_hand or outline is None:
            return False
        computes = any(
            not f.inner and (f.is_changed or self._is_new_graph(f)) for f in outline.functions
        )
        is_read = any(statement.scope.file is outline for statement in self.statements)
        is_apart = _TEST_FILE.fullmatch(path.stem) or not self.versions.is_target(path)
        return bool(is_apart) and path in self.versions.changed() and not computes and not is_read
