"""Pair the statements and the functions of two versions of a file."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from graphsafe.knowledge.tracers import DATASET_TRACERS
from graphsafe.verify.change.conversions import without_conversions

Definition = ast.FunctionDef | ast.AsyncFunctionDef
Named = Definition | ast.ClassDef
_SWITCHES = ("run_functions_eagerly", "experimental_run_functions_eagerly", "enable_debug_mode")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_UNREAD = ("annotation", "returns", "type_comment", "kind")


def called_name(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _unwrapped(node: Any) -> Any:
    """`tf.function(step)` is `step`: whether that is traced is the analysis's business."""
    is_wrapper = called_name(node) == "function" and len(node.args) == 1
    return node.args[0] if is_wrapper else node


def is_noise(statement: ast.AST) -> bool:
    """A statement that computes nothing: a docstring, or a switch between eager and graph."""
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.ImportFrom("__future__"):
            return True
        case ast.Expr(call):
            return called_name(call) in _SWITCHES
        case ast.Assign([ast.Attribute(attr="run_eagerly")]):
            return True
        case ast.Assign([target], value):
            wrapped = _unwrapped(value)
            return wrapped is not value and ast.unparse(target) == ast.unparse(wrapped)
        case ast.If(body=body, orelse=orelse):
            return all(map(is_noise, (*body, *orelse)))
    return False


def _fields(node: ast.AST) -> Iterator[tuple[str, Any]]:
    for name, value in ast.iter_fields(node):
        if name in _BLOCKS and isinstance(value, list):
            yield name, [statement for statement in value if not is_noise(statement)]
        elif name == "keywords":
            yield name, [keyword for keyword in value if keyword.arg != "run_eagerly"]
        elif name not in _UNREAD:
            yield name, value


def meaning(node: Any) -> Any:
    """A value that is equal for two pieces of code that differ only in noise."""
    if isinstance(node, list):
        return tuple(map(meaning, node))
    if not isinstance(node, ast.AST):
        return repr(node)
    return type(node).__name__, *(meaning(value) for _, value in _fields(node))


def switches_on(tree: ast.AST) -> int:
    """Count the places that may turn eager execution on."""
    values = []
    for node in ast.walk(tree):
        match node:
            case ast.keyword("run_eagerly", value):
                values.append(value)
            case ast.Assign([ast.Attribute(attr="run_eagerly")], value):
                values.append(value)
            case ast.Call(args=[value]) if called_name(node) in _SWITCHES:
                values.append(value)
    return sum(bool(getattr(value, "value", True)) for value in values)


def header(statement: ast.AST) -> ast.AST:
    """A compound statement without its blocks."""
    bare = copy.copy(statement)
    vars(bare).update({name: [] for name in _BLOCKS if name in vars(bare)})
    return bare


def _identity(statement: ast.AST) -> Any:
    if isinstance(statement, Named):
        return type(statement), statement.name
    if isinstance(statement, ast.Assign):
        return meaning(statement.targets)
    if isinstance(statement, ast.Expr):
        return type(statement), called_name(statement.value)
    if isinstance(statement, ast.For | ast.Return):
        return type(statement)
    return meaning(without_conversions(header(statement)))


@dataclass(eq=False)
class Pair:
    """One statement of either version, or of both."""

    old: Any
    new: Any
    anchor: ast.stmt | None  # the statement of the original at which the new one takes effect
    follows: bool = False  # after it, and not before it


def paired(old_block: list[Any], new_block: list[Any]) -> Iterator[Pair]:
    """The statements of one scope in order, with those inside its loops and branches."""
    old, new = ([s for s in block if not is_noise(s)] for block in (old_block, new_block))
    partner: dict[int, int] = {}
    for spelled in (meaning, _identity):  # what is the same first, so that it cannot be misplaced
        olds = [i for i in range(len(old)) if i not in partner.values()]
        news = [i for i in range(len(new)) if i not in partner]
        matcher = SequenceMatcher(
            None, [spelled(old[i]) for i in olds], [spelled(new[i]) for i in news], autojunk=False
        )
        for first, second, size in matcher.get_matching_blocks():
            partner.update({news[second + i]: olds[first + i] for i in range(size)})
    moved = {_identity(old[i]): i for i in range(len(old)) if i not in partner.values()}
    for index, statement in enumerate(new):
        if index not in partner and isinstance(statement, Named):
            if _identity(statement) in moved:
                partner[index] = moved.pop(_identity(statement))
    for index in sorted(set(range(len(old))) - set(partner.values())):
        yield Pair(old[index], None, old[index])
    anchor, follows = (old[0], False) if old else (old_block[-1] if old_block else None, True)
    for index, statement in enumerate(new):
        if index in partner:
            anchor, follows = old[partner[index]], True
            yield Pair(anchor, statement, anchor)
        else:
            yield Pair(None, statement, anchor, follows)


def blocks(old: ast.AST, new: ast.AST) -> list[tuple[list[Any], list[Any]]] | None:
    """The blocks of two compound statements, side by side; None if they do not match up."""
    found = []
    for name in _BLOCKS:
        ours, theirs = vars(old).get(name, []), vars(new).get(name, [])
        if name in ("handlers", "cases"):
            if meaning([header(c) for c in ours]) != meaning([header(c) for c in theirs]):
                return None
            found += [(a.body, b.body) for a, b in zip(ours, theirs, strict=True)]
        elif ours:
            found.append((ours, theirs))
        elif not all(map(is_noise, theirs)):
            return None
    return found


def functions_in(old: Any, new: Any, found: list[tuple[ast.expr, ast.expr]]) -> bool:
    """Collect the pairs of function values, and say whether all around them is the same."""
    if isinstance(old, list) and isinstance(new, list):
        same = [functions_in(a, b, found) for a, b in zip(old, new, strict=False)]
        return len(old) == len(new) and all(same)
    if not isinstance(old, ast.AST) or not isinstance(new, ast.AST):
        return bool(meaning(old) == meaning(new))
    old, new = _unwrapped(old), _unwrapped(new)
    if isinstance(old, ast.Lambda) or isinstance(new, ast.Lambda):
        is_pair = all(isinstance(side, ast.expr) for side in (old, new))
        is_pair = is_pair and not any(isinstance(s, ast.Constant | ast.Starred) for s in (old, new))
        found += [(old, new)] if is_pair else []
        return is_pair
    if type(old) is not type(new):
        return False
    ours, theirs = dict(_fields(old)), dict(_fields(new))
    if called_name(old) == called_name(new) and called_name(old) in DATASET_TRACERS:
        first = [side["args"][:1] for side in (ours, theirs)]
        if all(first) and meaning(first[0]) != meaning(first[1]) and called_name(old) != "reduce":
            if isinstance(old.func, ast.Attribute):
                found.append((first[0][0], first[1][0]))
                ours["args"], theirs["args"] = ours["args"][1:], theirs["args"][1:]
    return all([functions_in(ours[name], theirs[name], found) for name in ours])  # noqa: C419
