"""A file's own conventions: indentation, quotes and the names of its imports."""

from __future__ import annotations

import ast
import re
from collections import Counter
from functools import cached_property

from graphsafe.inputs.source import Source
from graphsafe.knowledge.names import canonical

_STRING_OR_COMMENT = re.compile(r"""(?s)\"\"\".*?\"\"\"|'''.*?'''|#[^\n]*|("[^"\n]*"|'[^'\n]*')""")
_IMPORTS = {
    "tf": "import tensorflow as {}", "np": "import numpy as {}", "math": "import math as {}",
    "sys": "import sys as {}", "re": "import re as {}", "datasets": "import datasets as {}",
    "keras": "import keras as {}", "weakref": "import weakref as {}",
}  # fmt: skip


class Style:
    def __init__(self, source: Source, tree: ast.Module) -> None:
        self._source = source
        self._tree = tree

    def indent_of(self, node: ast.AST) -> str:
        line: str = self._source.lines[vars(node)["lineno"] - 1].lstrip("\f")
        return line[: len(line) - len(line.lstrip(" \t"))]

    def has_line_alone(self, node: ast.AST) -> bool:
        rest = self._source.text[self._source.span(node)[1] :].partition("\n")[0]
        return self.starts_line(node) and not rest.partition("#")[0].strip(" \t\r;")

    def starts_line(self, node: ast.AST) -> bool:
        start = self._source.span(node)[0]
        return not self._source.text[self._source.text.rfind("\n", 0, start) + 1 : start].strip()

    @cached_property
    def step(self) -> str:
        """One level of indentation."""
        steps = Counter(
            self.indent_of(node.body[0])
            for node in self._tree.body
            if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.If | ast.For | ast.With)
        )
        return next((step for step, _ in steps.most_common() if step), "    ")

    @cached_property
    def quote(self) -> str:
        quotes = Counter(found[:1] for found in _STRING_OR_COMMENT.findall(self._source.text))
        return "'" if quotes["'"] > quotes['"'] else '"'

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[^\W\d]\w*", self._source.text))

    @cached_property
    def _bindings(self) -> set[str]:
        """The names that are bound other than by an import, anywhere in the file."""
        names = set()
        for node in ast.walk(self._tree):
            match node:
                case (
                    ast.Name(name, ast.Store())
                    | ast.arg(name)
                    | ast.FunctionDef(name)
                    | ast.ClassDef(name)
                ):
                    names.add(name)
        return names

    def rebinds(self, name: str) -> bool:
        return name in self._bindings

    @cached_property
    def _importing(self) -> list[ast.stmt]:
        return [s for s in self._tree.body if isinstance(s, ast.Import | ast.ImportFrom | ast.Try)]

    @cached_property
    def functions(self) -> dict[str, ast.FunctionDef]:
        return {node.name: node for node in self._tree.body if isinstance(node, ast.FunctionDef)}

    @cached_property
    def keras_ops(self) -> str:
        """The name under which the file imports keras.ops itself, if it does."""
        for node in self._tree.body:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                is_from = isinstance(node, ast.ImportFrom)
                path = f"{getattr(node, 'module', '')}.{alias.name}" if is_from else alias.name
                name = alias.asname or alias.name
                if path == "keras.ops" and name not in self._bindings:
                    return name
        return ""

    def from_imports(self, before_line: int) -> list[ast.ImportFrom]:
        """Those that have surely run there."""
        return [
            node
            for node in self._tree.body
            if isinstance(node, ast.ImportFrom)
            and node.lineno <= before_line
            and self._source.sees(before_line, node.lineno)
        ]

    def imported_as(self, node: ast.ImportFrom, theirs: str, is_public: bool) -> str:
        """The name that only this import binds to `theirs`. Of a `*`, it must be in use already."""
        for alias in node.names:
            name = alias.asname or theirs
            others = (
                each.asname or each.name
                for each in ast.walk(self._tree)
                if isinstance(each, ast.alias) and each is not alias
            )
            is_given = alias.name == theirs or (
                alias.name == "*" and is_public and name in self.words
            )
            if is_given and not self.rebinds(name) and name not in others:
                return name
        return ""

    def module_name(self, library: str, before_line: int) -> tuple[str, str]:
        """The name under which `library` can be used, and the import to add for that, if any."""
        taken = set()
        for statement in self._importing:
            if not self._source.sees(before_line, statement.lineno):
                continue
            guarded = statement.body if isinstance(statement, ast.Try) else []
            for node in (statement, *guarded):
                for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                    name = alias.asname or alias.name.partition(".")[0]
                    path = alias.name if alias.asname else name
                    usable = isinstance(node, ast.Import) and "compat.v1" not in path
                    if usable and canonical(path) == library and name not in self._bindings:
                        if node.lineno < before_line or not self._source.notebook:
                            return name, ""
                    else:
                        taken.add(name)
        statement_text = _IMPORTS[library]
        full = statement_text.split()[1]
        wishes = library, full, f"_{library}", f"_{library}_2"
        name = next(each for each in wishes if each not in taken and each not in self._bindings)
        return name, statement_text.format(name).removesuffix(f" as {full}")
