"""Tell which lengths are equal, as those of `sizes` and `np.cumsum(sizes)` are."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace

from graphsafe.analysis.domain.values import Tensor
from graphsafe.analysis.program.flow import block_of, contains, names_in
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.writer import Writer
from graphsafe.rewrite.code import Code


@dataclass(frozen=True)
class Length:
    """The length of an array, or another number, plus a constant. It is never less than 0."""

    key: str  # empty for a constant
    offset: int
    node: ast.expr = field(compare=False)
    is_array: bool = False

    def plus(self, number: int) -> Length:
        return replace(self, offset=self.offset + number)

    def room_in(self, other: Length) -> int:
        """By how much the other is longer. It is negative unless that is sure."""
        is_alike = (self.key, self.is_array) == (other.key, other.is_array)
        return other.offset - self.offset if is_alike else -1

    def code(self, w: Writer, may_be_negative: bool = False) -> str:
        if not self.key:
            return str(self.offset if may_be_negative else max(self.offset, 0))
        if self.is_array and self.offset < 0 and not may_be_negative and w.rank(self.node) == 1:
            return w.call("tf.size", w.subscript(w.code(self.node), f"{-self.offset}:"))
        text = w.length(w.code(self.node)) if self.is_array else as_dtype(w, self.node, "int32")
        if self.offset:
            text = w.fill(f"$x {'-+'[self.offset > 0]} {abs(self.offset)}", x=text)
        is_sure = self.is_array or w.is_index(self.node) or (w.constant(self.node) or -1) > 0
        if may_be_negative or (is_sure and self.offset >= 0):
            return text
        is_tensor = self.is_array or w.is_tensor(self.node)
        return w.call("tf.maximum" if is_tensor else "max", text, "0")


def literal(node: ast.AST | None) -> int | None:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
    return None


def shifted(node: ast.expr) -> tuple[ast.expr, int]:
    """`n` and -1, for `n - 1`."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right) if number := literal(right):
            return left, number if isinstance(op, ast.Add) else -number
    return node, 0


def trimmed(node: ast.expr) -> tuple[ast.expr, int, int]:
    """The array, and how many items a slice such as `[1:-1]` takes off each of its ends."""
    match node:
        case ast.Subscript(array, ast.Slice(lower, upper, None)):
            front, back = literal(lower) if lower else 0, literal(upper) if upper else 0
            if front is not None and back is not None and front >= 0 and (back < 0 or not upper):
                return array, front, -back
    return node, 0, 0


def measured(w: Writer, node: ast.expr) -> ast.expr | None:
    """The array, where the node is its length."""
    match node:
        case ast.Call(args=[array]) if w.callee(node) == "builtins.len":
            return array
        case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant(0)):
            return array
        case ast.Subscript(ast.Call(args=[array]) as shape, ast.Constant(0)):
            return array if w.callee(shape) == "tf.shape" else None
    return None


def of_number(w: Writer, node: ast.expr) -> Length:
    inner, shift = shifted(node)
    if (number := literal(inner)) is not None:
        return Length("", number + shift, node)
    if isinstance(inner, ast.Attribute) and inner.attr == "size" and w.rank(inner.value) == 1:
        array: ast.expr | None = inner.value
    else:
        array = measured(w, inner)
    is_tensor = array and (w.holds(array, Tensor) or w.is_tensor(array))
    found = of_array(w, array) if array and is_tensor else None
    if definition := _definition(w, inner):
        found = defined if _is_at_hand(w, defined := of_number(w, definition)) else None
    if found and (found.offset >= 0 or shift <= 0):
        return found.plus(shift)
    return Length(ast.dump(inner), shift, inner)


def of_array(w: Writer, node: ast.expr) -> Length:
    array, front, back = trimmed(node)
    if array is not node:
        return of_array(w, array).plus(-front - back)
    grown = _grown_from(w, _definition(w, node) or node) if w.holds(node, Tensor) else None
    if grown and (inner := of_array(w, grown[0])).offset >= 0 and _is_at_hand(w, inner):
        return inner.plus(grown[1])
    return Length(ast.dump(node), 0, node, True)


def _is_at_hand(w: Writer, length: Length) -> bool:
    """Can the loop's code measure it, and compute nothing again?"""
    return length.is_array and w.holds(length.node, Tensor) and Code(w.text(length.node)).is_simple


def _grown_from(w: Writer, node: ast.expr) -> tuple[ast.expr, int] | None:
    """The vector that a call is made from, and the number of items that it adds."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    match w.callee(node), node.args:
        case "np.pad", [vector, ast.Tuple(widths) | ast.List(widths)] if len(widths) == 2:
            before, after = map(literal, widths)
            if before is not None and after is not None and _takes_vector(w, node, vector):
                return vector, before + after
        case "np.cumsum" | "tf.cumsum", [vector]:
            return (vector, 0) if _grown_from(w, vector) or w.rank(vector) == 1 else None
        case ("np.concatenate", [ast.Tuple([head, vector]) | ast.List([head, vector])]) | (
            "tf.concat",
            [ast.List([head, vector]), ast.Constant(0)],
        ) if isinstance(head, ast.List) and list(map(literal, head.elts)) == [0]:
            return vector, 1
    return None


def _takes_vector(w: Writer, call: ast.Call, array: ast.expr) -> bool:
    if w.rank(array) is None:
        w.plan.overrides[array] = take_for_vector(w, array)
        w.plan.vectors |= {array, call}
    return w.rank(array) == 1


def take_for_vector(w: Writer, node: ast.expr) -> str:
    """Code that fails if the guess is wrong."""
    reason = f"the rank of {w.quoted(node)} is not in sight, and is taken to be 1"
    w.doubt(Cause.RANK_UNSEEN, reason)
    return as_vector(w, node)


def as_vector(w: Writer, node: ast.expr) -> str:
    """A local name keeps the shape, for all its later uses."""
    text, flow = w.fill("tf.ensure_shape($x, [None])", x=w.code(node)), w.flow(node)
    if not (isinstance(node, ast.Name) and (node.id in flow.parameters or flow.stores(node.id))):
        return text
    statement = w.near if contains(w.near, node) else w.module.statement_of(node)
    line = f"{node.id} = {text}"
    w.plan.before[statement] += (line,) * (line not in w.plan.before[statement])
    return node.id


def _definition(w: Writer, node: ast.expr) -> ast.expr | None:
    """What a name was assigned, if that would still give the same at the loop."""
    definition = w.definition(node) if isinstance(node, ast.Name) else None
    if definition is None:
        return None
    statement, flow = w.module.statement_of(definition), w.flow(definition)
    block = block_of(w.parent(statement), statement)
    has_run = any(each in block for each in w.module.ancestors(node))
    stores = [store for name in names_in([definition]) for store in flow.stores(name.id)]
    return definition if has_run and all(s.lineno < statement.lineno for s in stores) else None
