"""Indexing and slicing."""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import reduce

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_size, to_tensor
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import element_of, join_all, without_none
from graphsafe.analysis.domain.shapes import Shape
from graphsafe.analysis.domain.values import (
    ANY_SCALAR,
    BATCHES,
    INT,
    STRING_ROLES,
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    Either,
    Hint,
    Instance,
    Role,
    Scalar,
    Seq,
    Slice,
    Span,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    constant,
    holds_symbolic,
    is_graph_valued,
    is_none,
    is_real,
    is_symbolic,
    known,
    origins_of,
    sequence,
    unknown_from,
)
from graphsafe.analysis.python import lookups
from graphsafe.analysis.python.scopes import class_member, note_read

MAX_UNROLLED = 16


def subscript(owner: Value, index: Value, node: ast.AST, frame: Frame) -> Value:
    owner = without_none(owner)
    if isinstance(owner, Unknown):
        if owner.hint is Hint.TENSORS and isinstance(index, Seq):
            return _of_tensor(to_tensor(as_tensor(owner, True)), index, node, frame)
        if owner.hint is Hint.NONE and getattr(index, "dtype", "") == "string":
            if key := lookups.tensor_key(index, frame):
                return lookups.pick(lookups.UNSEEN_MAPPING, key, node, frame)
        if isinstance(index, Tensor) and index.origins and index.role is not Role.DIM:
            return unknown_from(owner, index)
        # Only a constant picks one input of several. Any other index may take rows of a batch.
        return TENSORS if owner is BATCHES and not isinstance(known(index), (int, str)) else owner
    if isinstance(owner, Tensor):
        return _of_tensor(owner, index, node, frame)
    if isinstance(owner, Seq):
        return _of_sequence(owner, index, node, frame)
    if isinstance(owner, Dict):
        if key := lookups.tensor_key(index, frame):
            return lookups.pick(owner, key, node, frame)
        item = (owner.items or {}).get(known(index))
        if isinstance(item, Scalar) and frame.outlives_trace(owner.home):
            note_read(owner, str(known(index)), node, frame)
        if isinstance(index, Seq) and holds_symbolic(index):
            frame.report(Hazard.LOOKUP, node, owner, index)
        item = item or join_all(filter(None, [element_of(owner), owner.missing]))
        name = known(index)
        if isinstance(item, Tensor) and item.dtype == dtypes.SOME_COLUMN and isinstance(name, str):
            return replace(item, dtype=dtypes.token(owner, part=name))
        return item
    if isinstance(owner, StaticShape):
        return _of_shape(owner, index, node, frame)
    if isinstance(owner, Stack):
        if isinstance(index, Slice):
            length = sliced_length(owner.length, index)
            return Stack(owner.item, length, owner.symbolic, origins=origins_of(owner, index))
        return item_of(owner)
    if isinstance(owner, Instance):
        return _of_instance(owner, index, node, frame)
    if isinstance(owner, Scalar) and owner.type == "str" and not index.origins:
        return Scalar("str")
    if isinstance(owner, Either):
        is_mixed = len({type(option) for option in owner.options}) > 1
        with frame.shielding(is_mixed):
            return join_all([subscript(option, index, node, frame) for option in owner.options])
    if isinstance(owner, Dataset) and not isinstance(owner.element, Tensor):
        return owner  # what tfds.load returns, by split
    return unknown_from(owner, index)


def item_of(stack: Stack) -> Value:
    item = stack.item
    if isinstance(item, Scalar) or (isinstance(item, Tensor) and not is_real(item)):
        key = Tensor("int32", (), symbolic=stack.symbolic)
        return lookups.found(item, key, origins_of(stack, item))
    return item


def _of_instance(owner: Instance, index: Value, node: ast.AST, frame: Frame) -> Value:
    if owner.cls and class_member(owner.cls, "__getitem__"):
        method = frame.world.attribute(owner, "__getitem__", node, frame)
        return frame.world.call(method, Call(node, frame, [index]))
    if owner.external == "pd.iloc":
        takes_rows = isinstance(index, Slice) or (
            isinstance(index, Tensor) and bool(shapes.rank(index.shape))
        )
        return owner.state["table"] if takes_rows else UNKNOWN
    if owner.external == "pd.DataFrame":
        return Instance(None, "pd.Series", frame, node) if isinstance(index, Scalar) else owner
    if owner.external == "pd.Series":
        return ANY_SCALAR if isinstance(index, Scalar) else unknown_from(index)
    if owner.external == "datasets.Table" and "splits" in owner.state:
        return replace(owner, state={k: v for k, v in owner.state.items() if k != "splits"})
    if owner.external == "datasets.Table" and "columns" in owner.state and "tensors" in owner.state:
        if isinstance(index, Slice):
            return owner
        if getattr(index, "type", "") == "str":
            return replace(owner, state={**owner.state, "column": index})
    return unknown_from(index)


def python_slice(index: Slice) -> slice | None:
    bounds = [known(part) for part in index.parts]
    if all(bound is None or type(bound) is int for bound in bounds) and bounds[2] != 0:
        return slice(*bounds)
    return None


def _of_sequence(owner: Seq, index: Value, node: ast.AST, frame: Frame) -> Value:
    if isinstance(index, Slice):
        if owner.items is not None and (bounds := python_slice(index)):
            return sequence(owner.kind, owner.items[bounds], frame)
        origins = origins_of(owner, index)
        return Seq(owner.kind, None, element_of(owner), home=frame, origins=origins)
    if key := lookups.tensor_key(index, frame):
        return lookups.pick(owner, key, node, frame)
    position = known(index)
    if owner.items and type(position) is int and -len(owner.items) <= position < len(owner.items):
        return owner.items[position]
    return element_of(owner)


def size_to_expect(sizes: Shape, axis: int, use: ast.AST, frame: Frame) -> int:
    """Code that runs eagerly today may rely on a size that the analysis cannot tell.

    Nor should its graph repeat a loop's body for each of many rows. A Keras layer needs its
    other sizes to stay static, for the layers after it to be built.
    """
    length = shapes.size(sizes, axis)
    if not (frame.world.what_if and frame.mode.traced and (axis == 0 or not frame.mode.keras)):
        return length
    is_many = length == shapes.STATIC or length > MAX_UNROLLED
    is_bound = any(
        isinstance(above, ast.Call) and getattr(above.func, "id", "") == "range"
        for above in frame.module.ancestors(use)
    )
    return shapes.DYNAMIC if length == shapes.UNSURE or (is_many and is_bound) else length


def static_size(length: int, node: ast.AST, frame: Frame) -> Value:
    """What `x.shape[i]` gives."""
    if shapes.is_dynamic(length) and frame.mode.traced:
        origins = frozenset((node,))
        return Tensor("int32", (), Role.DIM, False, Span.INDEX, (length,), origins=origins)
    return constant(length) if length >= 0 else INT if length == shapes.STATIC else Scalar("any")


def _of_shape(owner: StaticShape, index: Value, node: ast.AST, frame: Frame) -> Value:
    if isinstance(index, Slice):
        return StaticShape(_sliced_sizes(owner.sizes, index), owner.is_list)
    axis = known(index)
    if type(axis) is int:
        return static_size(size_to_expect(owner.sizes, axis, node, frame), node, frame)
    return INT if shapes.is_static(owner.sizes) else UNKNOWN


def _sliced_sizes(sizes: Shape, index: Slice) -> Shape:
    bounds = python_slice(index)
    if bounds and shapes.rank(sizes) is not None:
        return sizes[bounds]
    if bounds and bounds.step is None and (bounds.start or 0) >= 0:
        start = bounds.start or 0
        if bounds.stop is None:
            return shapes.rest(sizes, start)
        if 0 <= bounds.stop <= 8:
            return tuple(shapes.size(sizes, axis) for axis in range(start, bounds.stop))
    return shapes.like([sizes])


def sliced_length(length: int, index: Slice) -> int:
    bounds = python_slice(index)
    if bounds and length >= 0:
        return len(range(length)[bounds])
    if is_none(index.parts[0]) and is_none(index.parts[1]) and known(index.parts[2]) in (None, -1):
        return length
    if all(isinstance(part, Scalar) for part in index.parts):
        return shapes.derived(length)
    is_dynamic = any(
        isinstance(part, Tensor) and to_size(part) == shapes.DYNAMIC for part in index.parts
    )
    return shapes.DYNAMIC if is_dynamic else shapes.UNSURE


def index_parts(index: Value) -> list[Value]:
    if isinstance(index, Seq) and index.kind == "tuple" and index.items is not None:
        return list(index.items)
    return [index]


def index_bounds(index: Value) -> list[Value]:
    """The parts of an index, with each slice taken apart."""
    held = index_parts(index)
    return [each for part in held for each in (part.parts if isinstance(part, Slice) else [part])]


def is_fancy(part: Value) -> bool:
    """Is this part of an index an array, and not a number or a slice?"""
    if isinstance(part, Tensor):
        return part.shape != ()
    return isinstance(part, (Seq, Stack))


def _of_tensor(owner: Tensor, index: Value, node: ast.AST, frame: Frame) -> Value:
    if owner.role in STRING_ROLES:
        return replace(owner, origins=origins_of(owner, index))
    held = index_parts(index)
    if owner.role in (Role.NUMBER, Role.DIM) or any(isinstance(known(part), str) for part in held):
        return unknown_from(owner, index)
    if is_real(owner):
        if isinstance(index, Seq) and index.kind == "list":  # TensorFlow takes it for a tuple
            held = index.items or [UNKNOWN]
        shape = indexed_shape(owner.shape, held)
        symbolic = owner.symbolic or frame.mode.traced
        result = Tensor(owner.dtype, shape, Role.TENSOR, symbolic, owner.span, is_fed=owner.is_fed)
        if owner.sizes is not None and isinstance(index, Slice):
            result.sizes = _sliced_sizes(owner.sizes, index)
        elif owner.sizes is not None:
            axis = known(index)
            result.sizes = (shapes.size(owner.sizes, axis) if type(axis) is int else shapes.UNSURE,)
        return result
    keys = [key for bound in index_bounds(index) if (key := lookups.tensor_key(bound, frame))]
    symbolic = owner.symbolic or any(map(is_symbolic, keys))
    origins = origins_of(owner, index)
    if keys and not is_graph_valued(owner):
        origins |= {node}
        if symbolic:
            frame.report(Hazard.LOOKUP, node, owner, keys[0])
    shape = indexed_shape(owner.shape, held)
    return Tensor(
        owner.dtype, shape, Role.ARRAY, symbolic, owner.span, is_fed=owner.is_fed, origins=origins
    )


def indexed_shape(shape: Shape, held: list[Value]) -> Shape:
    rank = shapes.rank(shape)
    if any(isinstance(part, (Unknown, Either)) for part in held):
        return shapes.ANY
    if fancy := [to_tensor(part) for part in held if is_fancy(part)]:
        return _fancy_shape(shape, held, fancy)
    consumed = sum(not is_none(part) and known(part) is not ... for part in held)
    result: list[int] = []
    axis = 0
    for part in held:
        if known(part) is ...:
            if rank is None:
                return shapes.like([shape]) if axis or result else shapes.past_first(shape)
            result += shape[axis : axis + rank - consumed]
            axis += max(rank - consumed, 0)
        elif is_none(part):
            result.append(1)
        else:
            if isinstance(part, Slice):
                result.append(sliced_length(shapes.size(shape, axis), part))
            axis += 1
    return *result, *shapes.rest(shape, axis)


def _fancy_shape(shape: Shape, held: list[Value], fancy: list[Tensor]) -> Shape:
    ranks = [shapes.rank(part.shape) for part in fancy]
    if None in ranks:
        return shapes.ANY
    if len(held) == 1 and fancy[0].dtype == "bool":
        return shapes.DYNAMIC, *shapes.rest(shape, ranks[0] or 0)
    if any(dtypes.kind(part.dtype) == "b" for part in fancy):
        return shapes.same_rank(shape)
    picked = reduce(shapes.broadcast, (part.shape for part in fancy))
    slices = [part for part in held if isinstance(part, Slice)]
    if not slices and not any(known(part) in (..., None) for part in held):
        return *picked, *shapes.rest(shape, len(held))
    if is_fancy(held[-1]) and len(slices) == len(held) - 1:
        leading = [sliced_length(shapes.size(shape, i), part) for i, part in enumerate(slices)]
        return *leading, *picked, *shapes.rest(shape, len(held))
    return shapes.ANY


def length_of(value: Value) -> int:
    """The static length of a sized value."""
    if isinstance(value, Tensor):
        return shapes.size(value.shape, 0)
    if isinstance(value, Stack):
        return value.length
    if isinstance(value, (Seq, Dict)) and value.items:
        return len(value.items)
    return shapes.STATIC
