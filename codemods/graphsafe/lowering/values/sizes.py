"""Static dimensions that are None, and telling which axis an expression measures."""

from __future__ import annotations

import ast
from typing import NamedTuple

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.values import StaticShape, known
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.lowering.core.casts import cast
from graphsafe.lowering.core.syntax import has_starred
from graphsafe.lowering.core.writer import Writer
from graphsafe.rewrite.code import Code


class ShapeOf(NamedTuple):
    tensor: ast.expr
    first_axis: int  # where the part that was sliced off starts; negative from the end
    bounds: str  # that slice as it was written


class Extent(NamedTuple):
    """The size of one axis of a tensor, plus a constant."""

    tensor: ast.expr
    axis: int
    offset: int = 0


def shape_of(w: Writer, node: ast.expr, use: ast.AST) -> ShapeOf | None:
    """See through names, slices and conversions to the tensor whose shape this is."""
    found = None
    match node:
        case ast.Attribute(attr="shape") | ast.Call(func=ast.Attribute(attr="get_shape")):
            attribute = node if isinstance(node, ast.Attribute) else node.func
            assert isinstance(attribute, ast.Attribute)
            found = ShapeOf(attribute.value, 0, "")
        case ast.Call(func=ast.Attribute(attr="as_list", value=inner)):
            return shape_of(w, inner, use)
        case ast.Call(args=[inner]) if w.callee(node) in ("builtins.list", "builtins.tuple"):
            return shape_of(w, inner, use)
        case ast.Call(args=[tensor]) if w.callee(node).endswith((".shape", ".int_shape")):
            found = ShapeOf(tensor, 0, "")
        case ast.Subscript(slice=ast.Slice(lower=lower, step=None)):
            whole, start = shape_of(w, node.value, use), w.constant(lower) if lower else 0
            if whole and not whole.bounds and type(start) is int:
                return ShapeOf(whole.tensor, start, w.text(node.slice))
        case ast.Name() if definition := w.definition(node):
            return shape_of(w, definition, use)
    if found and w.module.statement_of(node) is not w.module.statement_of(use):
        if _is_rebound(w, found.tensor, node, node, use):
            return None
    return found


def _is_rebound(w: Writer, tensor: ast.expr, at: ast.expr, start: ast.AST, use: ast.AST) -> bool:
    names = [name.id for name in ast.walk(tensor) if isinstance(name, ast.Name)]
    return any(w.flow(at).is_rebound_between(name, start, use) for name in names)


def extent(w: Writer, node: ast.expr, use: ast.AST) -> Extent | None:
    match node:
        case ast.Call(args=[tensor]) if w.callee(node) == "builtins.len":
            return Extent(tensor, 0)
        case ast.Subscript() if type(axis := known(w.value(node.slice))) is int:
            shape = shape_of(w, node.value, use)
            if shape and (axis >= 0 or not shape.bounds):
                return Extent(shape.tensor, axis + shape.first_axis)
        case ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant(value=int(number))):
            inner = extent(w, node.left, use)
            return inner and inner._replace(
                offset=inner.offset + (number if isinstance(node.op, ast.Add) else -number)
            )
        case ast.Name() if definition := w.definition(node):
            found = extent(w, definition, use)
            if found and not _is_rebound(w, found.tensor, node, definition, use):
                return found
        case ast.Name() if store := w.flow(node).only_definition(node):
            return _unpacked_extent(w, store, use)
    return None


def _unpacked_extent(w: Writer, store: ast.Name, use: ast.AST) -> Extent | None:
    targets = w.parent(store)
    statement = w.parent(targets)
    if not isinstance(targets, ast.Tuple | ast.List) or not isinstance(statement, ast.Assign):
        return None
    index = targets.elts.index(store)
    if isinstance(statement.value, ast.Tuple) and len(statement.value.elts) == len(targets.elts):
        return extent(w, statement.value.elts[index], use)
    shape = shape_of(w, statement.value, use)
    if has_starred(targets.elts[:index]):
        return (
            Extent(shape.tensor, index - len(targets.elts)) if shape and not shape.bounds else None
        )
    return Extent(shape.tensor, shape.first_axis + index) if shape else None


def _dynamic(w: Writer, found: Extent | None, node: ast.AST) -> str:
    if found is None:
        raise _not_at_hand(w, node, "measures")
    return cast(w, w.length(w.code(found.tensor), found.axis), "int32", w.width.int)


def dimension(w: Writer, node: ast.Subscript) -> str:
    """`x.shape[0]`."""
    return _dynamic(w, extent(w, node, node), node)


def unpacked_dimensions(w: Writer, statement: ast.Assign, targets: ast.Tuple | ast.List) -> str:
    """`batch, height = x.shape`: read at run time just the sizes that are None."""
    dynamic = [name for name in targets.elts if name in w.group and isinstance(name, ast.Name)]
    found = [_unpacked_extent(w, name, statement) for name in dynamic]
    if any(
        each and not Code(w.text(each.tensor)).is_simple and isinstance(each.tensor, ast.Call)
        for each in found
    ):
        raise w.refusal(
            Cause.RUNS_TWICE, f"the tensor in {w.quoted(statement)} would be computed twice"
        )
    sizes = [_dynamic(w, each, statement) for each in found]
    line = f"{', '.join(name.id for name in dynamic)} = {', '.join(sizes)}"
    if all(name in dynamic or getattr(name, "id", "") == "_" for name in targets.elts):
        return line
    return w.edit.lines(statement, [w.edit.splice(statement, dict.fromkeys(dynamic, "_")), line])


def whole_shape(w: Writer, node: ast.expr) -> str:
    """A static shape with None in it, as an op's argument."""
    value = w.value(node)
    if not (isinstance(value, StaticShape) and any(map(shapes.is_dynamic, value.sizes))):
        return w.code(node)
    if isinstance(node, ast.BinOp):
        return w.fill(
            "tf.concat([$a, $b], 0)", a=whole_shape(w, node.left), b=whole_shape(w, node.right)
        )
    shape = shape_of(w, node, node)
    if shape is None:
        raise _not_at_hand(w, node)
    text = w.call("tf.shape", w.code(shape.tensor))
    return f"{text}[{shape.bounds}]" if shape.bounds else text


def _not_at_hand(w: Writer, node: ast.AST, verb: str = "describes") -> Refusal:
    return w.refusal(
        Cause.NOT_AT_HAND, f"the tensor that {w.quoted(node)} {verb} is not at hand there"
    )


def listed_sizes(w: Writer, node: ast.expr) -> str:
    """A shape that is spread with `*`, as a list in which the static sizes stay static."""
    shape, value = shape_of(w, node, node), w.value(node)
    if shape is None or not isinstance(value, StaticShape):
        raise _not_at_hand(w, node)
    if w.width.int != "int32":
        raise w.too_narrow(f"the sizes in {w.quoted(node)} would change their dtype")
    listed = [
        w.fill(
            f"{'tf.shape($x)' if shapes.is_dynamic(size) else '$x.shape'}[{axis}]",
            x=w.code(shape.tensor),
        )
        for axis, size in enumerate(value.sizes, shape.first_axis)
    ]
    return f"[{', '.join(listed)}]"
