"""Convert a value once, where a change has cast it or cut its gradient in several places."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

import libcst as cst

from graphsafe.analysis.program.flow import last_word, walk_scope
from graphsafe.rewrite.tidy.places import Place, reads, writes
from graphsafe.rewrite.tidy.trees import Line, assignment, replaced, spelling

_LAZY = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)  # fmt: skip
# A tf.Variable has to be read where it was, unless nothing in between can assign to it.
_CHANGES_NOTHING = re.compile(
    r"(tf|np|math|keras)\.(?!.*(assign|update|py_func|numpy_function|set_value)).*"
    r"|abs|len|int|float|range|min|max|sum"
)


def convert_once(place: Place) -> list[Line] | None:
    """Before the first statement that is sure to need it: `step = tf.cast(step, tf.float32)`."""
    header = _always_run(place.statement)
    if not any(
        isinstance(n, ast.Compare) or (isinstance(n, ast.Call) and _subject(n)) for n in header
    ):
        return None
    block = [place.statement, *place.later]
    found: dict[str, list[ast.Call]] = {}
    for node in _run_here(place, block):
        if isinstance(node, ast.Call) and _subject(node):
            found.setdefault(ast.unparse(node), []).append(node)
    for text, calls in found.items():
        call, name = calls[0], _subject(calls[0])
        is_needed = call in header or any(_orders(node, name) for node in header)
        breaks_line = call in header and _is_operand(call, header) and place.is_too_long
        if not (is_needed and (calls[1:] or breaks_line)) or place.original.has(call):
            continue
        if _stays_the_same(place, block, calls) and (new := _name_for(place, block, calls)):
            return _with_name(place, text, new)
    return None


def _subject(call: ast.Call) -> str:
    """The local that a call converts, or whose length it converts."""
    match call:
        case ast.Call(ast.Attribute(attr="stop_gradient"), [ast.Name(id=name)], []):
            return name
        case ast.Call(ast.Attribute(attr="cast"), [operand, ast.Attribute() | ast.Constant()], []):
            match operand:
                case ast.Name(id=name):
                    return name
                case ast.Subscript(ast.Call(ast.Attribute(attr="shape"), [ast.Name(id=name)])):
                    return name if ast.unparse(operand.slice) == "0" else ""
    return ""


def _always_run(statement: ast.AST) -> list[ast.AST]:
    """The parts of a statement that are evaluated whenever it is reached, and only once."""
    if isinstance(statement, ast.If | ast.For):
        statement = statement.test if isinstance(statement, ast.If) else statement.iter
    elif not isinstance(statement, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
        return []
    return list(walk_scope([statement], _LAZY))


def _run_here(place: Place, nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """All but the inside of closures that may run later. Those of an op run within its call."""
    for node in nodes:
        yield node
        if isinstance(node, ast.FunctionDef) and node.name in place.original.functions:
            continue
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call) and last_word(node.func) in ("cond", "map_fn", "while_loop"):
            children = [each.body if isinstance(each, ast.Lambda) else each for each in children]
        if not isinstance(node, ast.Lambda | ast.GeneratorExp | ast.ClassDef):
            yield from _run_here(place, children)


def _orders(node: ast.AST, name: str) -> bool:
    """`step < warmup` shows that there is a number to convert."""
    match node:
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
            return name in (getattr(left, "id", ""), getattr(right, "id", ""))
    return False


def _is_operand(call: ast.Call, header: list[ast.AST]) -> bool:
    """Is it in the outermost arithmetic? A formatter would break the line inside the call."""
    value = getattr(header[0], "value", header[0])
    operands = walk_scope([value], (ast.Call, ast.Subscript, ast.Tuple, ast.List, ast.Dict))
    return call is not value and call in operands


def _stays_the_same(place: Place, block: list[ast.AST], calls: list[ast.Call]) -> bool:
    last = max(index for index, each in enumerate(block) if calls[-1] in ast.walk(each))
    used = reads([calls[0]]).keys()
    for statement in block[: last + 1]:
        # An assignment binds its names after it has read all the values.
        is_last = statement is block[last] and isinstance(statement, ast.Assign | ast.AugAssign)
        for node in ast.walk(vars(statement)["value"] if is_last else statement):
            if isinstance(node, ast.Call) and _may_assign(place, ast.unparse(node.func)):
                return False
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                if not isinstance(node, ast.Name | ast.Tuple) or last_word(node) in used:
                    return False
    everywhere = sum(isinstance(n, ast.Call) and ast.dump(n) == ast.dump(calls[0]) for n in walk_scope(block, ()))  # fmt: skip
    locals_ = (name for name in used if name in place.scope.writes)
    is_local = place.scope.is_plain(_subject(calls[0])) and all(map(place.scope.is_plain, locals_))
    return is_local and everywhere == len(calls)


def _may_assign(place: Place, function: str) -> bool:
    is_helper = function.startswith("_") and function.partition(".")[0] not in place.original.reads
    return not (is_helper or _CHANGES_NOTHING.fullmatch(place.original.canonical(function)))


def _name_for(place: Place, block: list[ast.AST], calls: list[ast.Call]) -> str:
    """The value's own name, if nothing reads it unconverted from here on."""
    call, name, scope = calls[0], _subject(calls[0]), place.scope
    if not isinstance(call.args[0], ast.Name):
        wish = f"num_{name}"
    elif place.is_top and reads(block)[name] == len(calls) and not _is_held(place, block, name):
        return name
    elif call.args[1:]:
        kind = re.search(r"float|int|bool", last_word(call.args[1]) or ast.unparse(call.args[1]))
        wish = f"{name}_{kind[0] if kind else 'cast'}"
    else:
        wish = f"fixed_{name}"
    return wish if scope.is_free(wish) else ""


def _is_held(place: Place, block: list[ast.AST], name: str) -> bool:
    """Could an earlier closure read it, or a later branch merge it with a value of the old dtype?"""
    has_earlier_reader = place.scope.reads[name] > reads(block)[name]
    return name in writes(block) or (name in place.scope.captured and has_earlier_reader)


def _with_name(place: Place, text: str, name: str) -> list[Line]:
    calls = []

    def named(node: cst.BaseExpression) -> cst.Name | None:
        if not isinstance(node, cst.Call) or spelling(node) != text:
            return None
        calls.append(node.with_changes(lpar=[], rpar=[]))
        return cst.Name(name)

    first, *rest = (replaced(line, named) for line in (place.line, *place.rest))
    conversion = assignment(name, calls[0]).with_changes(leading_lines=first.leading_lines)
    return [conversion, first.with_changes(leading_lines=[]), *rest]
