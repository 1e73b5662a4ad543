"""Drop the assignments that a change left without a purpose, and split those that it made long."""

from __future__ import annotations

import ast

import libcst as cst

from graphsafe.rewrite.tidy.places import Place, pairs, reads, writes
from graphsafe.rewrite.tidy.trees import Line, assignment, code, meaning, renamed, sole, without

_ONLY_LOOK = frozenset(
    {"isinstance", "hasattr", "len", "list", "tuple", "is_tensor", "executing_eagerly", "shape",
     "int_shape", "get_shape", "as_list", "stop_gradient"}
)  # fmt: skip


def _is_idle(place: Place, statement: ast.AST) -> bool:
    """`a = a`, which is what is left of `a = a.numpy()`."""
    found = pairs(statement)
    return bool(found) and all(_is_idle_pair(place, *pair) for pair in found)


def _is_idle_pair(place: Place, target: ast.expr, value: ast.expr) -> bool:
    is_same = isinstance(target, ast.Name) and target.id == getattr(value, "id", None)
    return is_same and not place.original.assigns(target, value)


def _only_looks(node: ast.AST) -> bool:
    """Does it do no more than read names, types and sizes?"""
    return not any(
        isinstance(part, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom)
        or (isinstance(part, ast.Call) and _last_name(part.func) not in _ONLY_LOOK)
        for part in ast.walk(node)
    )


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def drop_idle(place: Place) -> list[Line] | None:
    line = place.line
    if not isinstance(line, cst.SimpleStatementLine):
        return None
    kept = [each for each in line.body if not _is_idle(place, meaning(each))]
    if not kept:
        return without(line, place.rest, place.is_first)
    if len(kept) == len(line.body):
        return None
    kept[-1] = kept[-1].with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
    return [line.with_changes(body=kept), *place.rest]


def drop_idle_branch(place: Place) -> list[Line] | None:
    """`if tf.is_tensor(a): a = a`."""
    match place.statement:
        case ast.If(test=test, body=body, orelse=[]) if _only_looks(test):
            is_idle = all(_is_idle(place, statement) for statement in body)
            if is_idle and "#" not in code(place.line.with_changes(leading_lines=[])):
                return without(place.line, place.rest, place.is_first)
    return None


def split_pairs(place: Place) -> list[Line] | None:
    """One statement for each name, if the line is too long or a name only gets another's value."""
    line, found = sole(place.line), pairs(place.statement)
    if not (isinstance(line, cst.Assign) and isinstance(line.value, cst.Tuple) and found[1:]):
        return None
    new = [pair for pair in found if not place.original.assigns(*pair)]
    if not new or not (place.is_too_long or any(isinstance(v, ast.Name) for _, v in new)):
        return None
    if "#" in code(line) or place.scope.has_handlers:
        return None
    lines: list[Line] = []
    bound: set[str] = set()
    for (target, value), element in zip(found, line.value.elements, strict=True):
        if not isinstance(target, ast.Name) or not bound.isdisjoint(reads([value])):
            return None
        if bound and (place.scope.has_outer_names or place.scope.closures & reads([value]).keys()):
            return None  # a function that the value calls could read the name
        bound |= set() if _is_idle_pair(place, target, value) else {target.id}
        lines.append(assignment(target.id, _standing_alone(element.value)))
    assert isinstance(place.line, cst.SimpleStatementLine)
    return [place.line.with_changes(body=lines[0].body), *lines[1:], *place.rest]


def _standing_alone(value: cst.BaseExpression) -> cst.BaseExpression:
    """The brackets of a tuple may have been all that joined its item's lines."""
    if "\n" in code(value) and not value.lpar and not isinstance(value, cst.Call):
        return value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return value


def drop_alias(place: Place) -> list[Line] | None:
    """`pixels = image`, which is what is left of `pixels = image.numpy()`."""
    match place.statement:
        case ast.Assign(targets=[ast.Name(id=alias) as target], value=ast.Name(id=name) as value):
            scope = place.scope
            is_ours = sole(place.line) and not place.original.assigns(target, value)
            if is_ours and alias != name and scope.is_plain(alias) and scope.is_plain(name):
                rest = _under_one_name(place, alias, name) or _until_rebound(place, alias, name)
                return without(place.line, rest, place.is_first) if rest else None
    return None


def _under_one_name(place: Place, alias: str, name: str) -> list[Line] | None:
    scope = place.scope
    is_whole_life = scope.writes[alias] == 1 and reads(place.later)[alias] == scope.reads[alias]
    may_change = name in writes(place.later) or (alias in scope.captured and scope.writes[name] > 1)
    if not is_whole_life or may_change:
        return None
    return [renamed(line, alias, name) for line in place.rest]


def _until_rebound(place: Place, alias: str, name: str) -> list[Line] | None:
    """`pixels = image`, and then `pixels = f(pixels)`."""
    scope = place.scope
    for index, (line, statement) in enumerate(zip(place.rest, place.later, strict=True)):
        small = sole(line)
        if not isinstance(small, cst.Assign | cst.Expr) or alias in scope.captured:
            return None
        match statement:
            case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == alias:
                if scope.has_handlers or writes([value]):
                    return None
                earlier = [renamed(each, alias, name) for each in place.rest[:index]]
                changed = small.with_changes(value=renamed(small.value, alias, name))
                return [*earlier, line.with_changes(body=[changed]), *place.rest[index + 1 :]]
        if {alias, name} & writes([statement]).keys():
            return None
    return None


def drop_unread(place: Place) -> list[Line] | None:
    """`shape = x.shape.as_list()`, once the change has taken its last use."""
    match place.statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if sole(place.line):
            is_orphan = name in place.original.reads and name not in place.scope.reads
            if is_orphan and place.scope.is_plain(name) and _only_looks(value):
                return without(place.line, place.rest, place.is_first)
    return None


def fold_into_return(place: Place) -> list[Line] | None:
    """`rows = rows.stack()` and `return rows`, where the owner had `return tf.stack(rows)`."""
    first, second = sole(place.line), sole(place.rest[0]) if place.rest else None
    if not (isinstance(first, cst.Assign) and isinstance(second, cst.Return)):
        return None
    match place.statement, place.later[0]:
        case ast.Assign(targets=[ast.Name(id=name)]), ast.Return(value=ast.Name(id=returned)):
            scope, original = place.scope, place.original
            is_ours = not (original.has(place.statement) or original.has(place.later[0]))
            is_seen_later = name in scope.captured or scope.has_handlers
            last = cst.ensure_type(place.rest[0], cst.SimpleStatementLine)
            is_bare = "#" not in code(
                last.with_changes(trailing_whitespace=cst.TrailingWhitespace())
            )
            if last.trailing_whitespace.comment:
                is_bare &= "#" not in code(place.line.with_changes(leading_lines=[]))
            if name == returned and is_ours and is_bare and not is_seen_later:
                folded = place.line.with_changes(body=[second.with_changes(value=first.value)])
                if last.trailing_whitespace.comment:
                    folded = folded.with_changes(trailing_whitespace=last.trailing_whitespace)
                return [folded, *place.rest[1:]] if scope.is_plain(name) else None
    return None
