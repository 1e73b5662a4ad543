"""The files of a project, and which of them an import reaches."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from copy import copy
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from string import punctuation
from sys import intern, stdlib_module_names

from graphsafe.analysis.program.flow import Flow, last_word, walk_scope
from graphsafe.analysis.program.trees import children, walk
from graphsafe.inputs.source import Source
from graphsafe.inputs.suppress import Directives, read_directives
from graphsafe.knowledge.names import LIBRARIES
from graphsafe.model import GraphsafeError, UnusableFile

_TO_SPACES = str.maketrans(dict.fromkeys(punctuation.replace("_", ""), " "))
_STORED_ATTRIBUTE = re.compile(r"\.(\w+) *(?:[-+*/|&]|//|\*\*)?=(?!=)")
_UPDATED_ATTRIBUTE = re.compile(r"self\.\w+ *[-+*/]=")
_DECLARED_OUTER = re.compile(r"^[ \t]*(?:global|nonlocal) +([\w, ]+)", re.M)


class Module:
    """A source file, or the folder of a namespace package. Parsed on first use."""

    def __init__(self, path: Path, source: Source | None) -> None:
        self.path = path
        self.is_package = source is None or path.name == "__init__.py"
        self.folder = path if source is None else path.parent
        self.source = source or Source(path / "__init__.py", b"")
        self.problem = ""
        self._parents: dict[ast.AST, ast.AST] = {}
        self._is_walked = False
        self.flow_of = cache(Flow)
        self.mentions = cache(self.source.text.__contains__)

    @cached_property
    def tree(self) -> ast.Module:
        try:
            return self.source.parse()
        except UnusableFile as error:
            self.problem = str(error)
            return ast.Module([], [])

    @property
    def is_parsed(self) -> bool:
        return "tree" in vars(self)

    def syntax_problem(self) -> str:
        """Say why the file cannot be parsed. One that nothing has needed is not kept in memory."""
        if not self.is_parsed:
            try:
                self.source.parse()
            except UnusableFile as error:
                return str(error)
        return self.problem

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(map(intern, set(self.source.text.translate(_TO_SPACES).split())))

    @cached_property
    def directives(self) -> Directives:
        return read_directives(self.source.text)

    @cached_property
    def restored_attributes(self) -> frozenset[str]:
        """Attribute names that more than one statement stores."""
        counts = Counter(_STORED_ATTRIBUTE.findall(self.source.text))
        return frozenset(name for name, count in counts.items() if count > 1)

    @cached_property
    def stored_after_construction(self) -> frozenset[str]:
        """Attribute names that anything stores but a constructor, on the object that it makes."""
        names, initial = set(), set[ast.AST]()
        for node in walk(self.tree):
            if isinstance(node, ast.FunctionDef) and node.name == "__init__" and node.args.args:
                made = node.args.args[0].arg
                initial.update(n for n in walk_scope(node.body) if getattr(n, "id", "") == made)
            elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                if node.value not in initial:
                    names.add(node.attr)
        return frozenset(names)

    @cached_property
    def updated_attributes(self) -> dict[str, list[ast.Attribute]]:
        """The targets of `self.name += ...` and its kin."""
        targets = defaultdict(list)
        if _UPDATED_ATTRIBUTE.search(self.source.text):
            for node in walk(self.tree):
                match node:
                    case ast.AugAssign(target=ast.Attribute(value=ast.Name(id="self")) as target):
                        targets[target.attr].append(target)
        return targets

    @cached_property
    def spelt(self) -> dict[str, list[ast.Name | ast.Attribute]]:
        """Its names and attributes, by their last word."""
        nodes = defaultdict(list)
        for node in walk(self.tree):
            if isinstance(node, (ast.Name, ast.Attribute)):
                nodes[last_word(node)].append(node)
        return nodes

    @cached_property
    def rebound_names(self) -> frozenset[str]:
        """Names that an inner scope declares global or nonlocal."""
        text = self.source.text
        declared = _DECLARED_OUTER.findall(text) if "global " in text or "nonlocal " in text else []
        return frozenset(re.findall(r"\w+", " ".join(declared)))

    @cached_property
    def is_test(self) -> bool:
        return bool(re.match(r"test_.*|.*_tests?$|conftest$", self.path.stem))

    def is_nested_choice(self, node: ast.AST) -> bool:
        """AutoGraph does not convert a conditional expression inside another."""
        return isinstance(node, ast.IfExp) and any(
            isinstance(above, ast.IfExp) for above in self.ancestors(node)
        )

    def parent(self, node: ast.AST) -> ast.AST | None:
        """Looked up only in the statement of the top level that holds the node, if it has a line."""
        if node not in self._parents and node is not self.tree:
            line, body = getattr(node, "lineno", 0), self.tree.body
            at = bisect_left(body, line, key=lambda statement: statement.end_lineno or 0)
            for statement in chain(body[at : at + 1], body if not self._is_walked else ()):
                if statement not in self._parents:
                    _note_parents(statement, self.tree, self._parents)
                if node in self._parents:
                    break
            else:
                self._is_walked = True
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while above := self.parent(node):
            yield above
            node = above

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def function_named(self, name: str) -> ast.FunctionDef | None:
        defined = (node for node in walk(self.tree) if isinstance(node, ast.FunctionDef))
        return next((node for node in defined if self.qualified_name(node) == name), None)

    def qualified_name(self, node: ast.AST) -> str:
        scopes = [node, *self.ancestors(node)][::-1]
        named = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        return ".".join(scope.name for scope in scopes if isinstance(scope, named)) or "<module>"


class Project:
    def __init__(
        self, root: Path, sources: Mapping[Path, Source], earlier: Project | None = None
    ) -> None:
        """A file that is as it was in `earlier` is not parsed again."""
        self.root = root
        parsed = {m.source: m for m in earlier.modules.values()} if earlier else {}
        self.modules: dict[Path, Module] = {
            path: parsed.get(source) or Module(path, source)
            for path, source in sorted(sources.items(), key=lambda item: item[0].parts)
        }
        self._importable: dict[Path, Module] = {}
        for path, module in self.modules.items():
            if path.suffix == ".py":
                location = path.parent if module.is_package else path.with_suffix("")
                self._importable[location] = module
        for location in list(self._importable):
            for folder in location.parents:
                if folder in self._importable or not folder.is_relative_to(root):
                    break
                self._importable[folder] = Module(folder, None)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for location in self._importable:
            self._by_name[location.name].append(location)
        self._found: dict[tuple[Path, str, int], Module | None] = {}

    def with_changes(self, changed: Mapping[Path, Source]) -> Project:
        """The same files, some with a new text."""
        project = copy(self)
        project.modules, project._importable = self.modules.copy(), self._importable.copy()
        project._found = {}
        for path, source in changed.items():
            module = project.modules[path] = Module(path, source)
            location = path.parent if module.is_package else path.with_suffix("")
            if self._importable.get(location) is self.modules[path]:
                project._importable[location] = module
        return project

    def submodule(self, package: Module, name: str) -> Module | None:
        return self._importable.get(package.folder / name) if package.is_package else None

    def find(self, importer: Module, dotted: str, level: int = 0) -> Module | None:
        key = importer.folder, dotted, level
        if key not in self._found:
            words = dotted.split(".") if dotted else []
            upwards = [importer.folder, *importer.folder.parents]
            folders = upwards[level - 1 : level] if level else self._search_path(importer, words[0])
            found = (self._importable.get(folder.joinpath(*words)) for folder in folders)
            self._found[key] = next(filter(None, found), None)
        return self._found[key]

    def _search_path(self, importer: Module, first: str) -> list[Path]:
        """The folders that could be on sys.path, nearest to the importer first."""
        if first in LIBRARIES or first in stdlib_module_names:
            return []
        folders = [location.parent for location in self._by_name.get(first, ())]
        nearby = [f for f in folders if importer.folder.is_relative_to(f)]
        nearby.sort(key=lambda folder: (self._is_package(folder), -len(folder.parts)))
        # A sibling inside a package is importable only by a script, and never by itself.
        nearby = [
            f for f in nearby if self._importable[f / first] is not importer or importer.is_package
        ]
        others = [
            folder
            for folder in folders
            if folder not in nearby
            and not self._is_package(folder)
            and self._importable[folder / first] is not importer
            and (folder.name in ("src", "lib") or self._is_package(folder / first))
        ]
        others.sort(key=lambda folder: -_shared_depth(folder, importer.folder))
        return nearby + others

    def _is_package(self, folder: Path) -> bool:
        return folder / "__init__.py" in self.modules

    def named(self, dotted: str) -> list[Module]:
        """The modules that a name on the command line could mean."""
        words = tuple(dotted.removesuffix(".py").replace("/", ".").split("."))
        locations = self._by_name.get(words[-1], ())
        return [self._importable[at] for at in locations if at.parts[-len(words) :] == words]

    def functions_at(self, entry: str) -> list[tuple[Module, ast.FunctionDef]]:
        """The definitions that `module:function` could mean."""
        dotted, _, name = entry.rpartition(":")
        return [(m, node) for m in self.named(dotted) if (node := m.function_named(name))]


def _note_parents(top: ast.AST, above: ast.AST, parents: dict[ast.AST, ast.AST]) -> None:
    parents[top], pending = above, [top]
    while pending:
        node = pending.pop()
        for child in children(node):
            parents[child] = node
            pending.append(child)


def no_such_function(entry: str) -> GraphsafeError:
    module, _, function = entry.rpartition(":")
    return GraphsafeError(f"entry point '{entry}': '{module}' defines no '{function}'")


def _shared_depth(first: Path, second: Path) -> int:
    return sum(1 for a, b in zip(first.parents[::-1], second.parents[::-1], strict=False) if a == b)
