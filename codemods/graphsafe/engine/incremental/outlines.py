"""Cut a file into units: the parts that can change without changing the rest of it."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from graphsafe.analysis.program.project import Module

TOP = ""  # the name of all that is in no other unit


class Unit(NamedTuple):
    """A function or a method, a constant, or an import, whose name is its text."""

    name: str
    first: int
    last: int
    digest: str
    binds: list[str]  # at the top level. Empty where its coming and going changes TOP
    is_function: bool


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def outline(module: Module) -> list[Unit]:
    """TOP, then the others in their order."""
    lines = module.source.lines
    units: dict[str, Unit] = {}
    rest: list[str] = []
    end = 0
    for name, node, binds in _parts(module.tree.body, ""):
        first, last = node.lineno, node.end_lineno or node.lineno
        if first <= end or (binds and node.col_offset) or name in units:
            continue
        rest += lines[end : first - 1] + ([] if binds else [name])
        is_function = isinstance(node, ast.FunctionDef)
        units[name] = Unit(
            name, first, last, _digest_of(lines[first - 1 : last]), binds, is_function
        )
        end = last
    return [Unit(TOP, 0, 0, _digest_of(rest + lines[end:]), [], False), *units.values()]


def unit_at(units: list[Unit], line: int) -> Unit:
    unit = units[bisect_right(units, line, key=lambda each: each.first) - 1]
    return unit if line <= unit.last else units[0]


def _digest_of(lines: list[str]) -> str:
    return digest("\n".join(filter(None, lines)).encode(errors="replace"))


def _parts(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, ast.stmt, list[str]]]:
    for node in body:
        match node:
            case ast.FunctionDef(name=name):
                yield prefix + name, node, [] if prefix or node.decorator_list else [name]
            case ast.ClassDef(name=name):
                yield from _parts(node.body, f"{prefix}{name}.")
            case ast.Import(names=names) | ast.ImportFrom(names=names) if not prefix:
                bound = [alias.asname or alias.name.partition(".")[0] for alias in names]
                if bound != ["*"]:
                    yield ast.unparse(node), node, bound
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if not prefix:
                if not any(isinstance(part, ast.Call | ast.Lambda) for part in ast.walk(value)):
                    yield name, node, [name]
