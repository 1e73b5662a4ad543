"""Read one pass of a loop as the items that it puts out, with its temporaries seen through."""

from __future__ import annotations

import ast
from typing import NamedTuple

from graphsafe.analysis.program.flow import names_in, stored_names, walk_scope
from graphsafe.lowering.control.vectorize import NotVectorizable

NOTHING = ast.Name("")  # the item, or the value of a name, on a path that gives none
_Names = dict[str, ast.expr]


class Output(NamedTuple):
    item: ast.expr
    place: ast.expr | None = None  # where it is stored, unless it is appended


class Body:
    def __init__(self, loop: ast.For | ast.ListComp) -> None:
        self._meanings: dict[ast.AST, ast.expr] = {}
        self._assigned: list[ast.expr] = []
        self._seen: set[ast.AST] = set()
        self._loop, self._guarded = loop, set[ast.AST]()
        for part in ast.walk(loop):
            if isinstance(part, ast.IfExp):
                self._guarded.update(walk_scope([part.body, part.orelse]))
        self.at_end: _Names = {}  # what a pass leaves in each name that it assigns
        if isinstance(loop, ast.For) and not loop.orelse:
            self.target, self.source = loop.target, loop.iter
            self.outputs = self._read(loop.body, self.at_end, is_last=True)
        elif isinstance(loop, ast.ListComp) and len(loop.generators) == 1:
            [clause] = loop.generators
            if clause.ifs:
                raise NotVectorizable
            self.target, self.source = clause.target, clause.iter
            self.outputs = {"": Output(loop.elt)}
        else:
            raise NotVectorizable
        self.own_names = [*stored_names([self.target]), *self.at_end]

    def _read(self, block: list[ast.stmt], names: _Names, is_last: bool) -> dict[str, Output]:
        outputs: dict[str, Output] = {}
        for count, statement in enumerate(block, 1):
            found, rest = {}, block[count:]
            match statement:
                case ast.Assign([ast.Name(id=name)], value):
                    self._assigned.append(self._bound(value, names))
                    names[name] = value
                case ast.AugAssign(ast.Name(id=name), op, value):
                    total = ast.BinOp(ast.Name(name, ast.Load()), op, value)
                    self._assigned.append(self._bound(total, names))
                    names[name] = total
                case ast.Assign([ast.Subscript(ast.Name(id=name), index)], item):
                    found = {name: Output(self._bound(item, names), self._bound(index, names))}
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(id=name), "append"), [item], [])):
                    found = {name: Output(self._bound(item, names))}
                case ast.If(body=[*first, ast.Continue()], orelse=[]) if is_last:
                    return _apart(outputs, self._choice(statement, first, rest, names))
                case ast.If(body=first, orelse=second):
                    found = self._choice(statement, first, second, names)
                case _:
                    raise NotVectorizable
            outputs = _apart(outputs, found)
        return outputs

    def _choice(
        self, branch: ast.If, first: list[ast.stmt], second: list[ast.stmt], names: _Names
    ) -> dict[str, Output]:
        test = self._bound(branch.test, names)
        self._assigned.append(test)
        self._guarded.update(walk_scope([*first, *second]))

        def either(one: ast.expr, other: ast.expr) -> ast.expr:
            return one if one is other else ast.copy_location(ast.IfExp(test, one, other), branch)

        yes, no = dict(names), dict(names)
        if_yes, if_no = self._read(first, yes, False), self._read(second, no, False)
        names |= {name: either(yes.get(name, NOTHING), no.get(name, NOTHING)) for name in yes | no}
        outputs = {}
        for name, output in (if_yes | if_no).items():
            one, other = (each.get(name, output._replace(item=NOTHING)) for each in (if_yes, if_no))
            if self.key(one.place) != self.key(other.place):
                raise NotVectorizable
            outputs[name] = Output(either(one.item, other.item), one.place)
        return outputs

    def _bound(self, node: ast.expr, names: _Names) -> ast.expr:
        self._meanings |= {use: names[use.id] for use in names_in([node]) if use.id in names}
        return node

    def meaning(self, node: ast.expr) -> ast.expr:
        """The expression that a temporary stands for. Any other node means itself."""
        self._seen.add(node)
        return self.meaning(self._meanings[node]) if node in self._meanings else node

    def key(self, node: object) -> object:
        """Equal for two expressions that have one value in a pass."""
        if isinstance(node, list):
            return tuple(map(self.key, node))
        if not isinstance(node, ast.AST):
            return repr(node)
        node = self.meaning(node) if isinstance(node, ast.expr) else node
        return type(node), *(self.key(value) for _, value in ast.iter_fields(node))

    def varies(self, node: ast.AST) -> bool:
        return any(use.id in (*self.own_names, *self.outputs) for use in names_in([node]))

    def always_reads(self, node: ast.expr) -> bool:
        """Does each pass compute this, whatever its tests say?"""
        parts = (part for part in ast.walk(self._loop) if part not in self._guarded)
        return any(type(part) is type(node) and ast.dump(part) == ast.dump(node) for part in parts)

    def check_all_read(self) -> None:
        """What no item needs may be there for its effect."""
        if not self._seen.issuperset(self._assigned):
            raise NotVectorizable


def _apart(first: dict[str, Output], second: dict[str, Output]) -> dict[str, Output]:
    if first.keys() & second.keys():
        raise NotVectorizable
    return first | second
