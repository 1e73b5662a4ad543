"""NumPy indexing, which TensorFlow's `[]` covers only in part."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.values import Role, Seq, Span, Unknown, has_role, is_none, known
from graphsafe.analysis.python.subscripts import is_fancy
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.syntax import sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.sizes import extent
from graphsafe.rewrite.code import LAMBDA, Code


def parts_of(index: ast.expr) -> list[ast.expr]:
    return list(index.elts) if isinstance(index, ast.Tuple) else [index]


def is_whole(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) and not (part.lower or part.upper or part.step)


def is_array_index(w: Writer, part: ast.expr) -> bool:
    return not isinstance(part, ast.Slice) and is_fancy(w.value(part))


def is_mask(w: Writer, part: ast.expr) -> bool:
    return is_array_index(w, part) and w.dtype_of(part) == "bool"


def basic_index(w: Writer, index: ast.expr) -> str:
    """Numbers and slices, with their tensors in one dtype that strided_slice takes."""
    bounds = [
        bound
        for part in parts_of(index)
        for bound in (
            (part.lower, part.upper, part.step) if isinstance(part, ast.Slice) else (part,)
        )
        if bound is not None
    ]
    tensors = [bound for bound in bounds if w.is_tensor(bound)]
    for bound in bounds:
        if w.lifted(bound) and (bound not in tensors or w.kind(bound) in "fs"):
            raise w.refuse_use(w.parent(index))
    used = {w.dtype_of(bound) for bound in tensors}
    agree = (
        len(used) == 1 and used <= {"int32", "int64"} and (len(bounds) == 1 or used == {"int32"})
    )
    unchanged = agree or (len(bounds) == 1 and not any(map(dtypes.is_known, used)))
    changes = {
        b: w.code(b) if unchanged or b not in tensors else as_dtype(w, b, "int32") for b in bounds
    }
    return changes[index] if index in changes else w.edit.splice(index, changes)


def is_from_front(w: Writer, part: ast.expr) -> bool:
    """TensorFlow's gathers and scatters refuse negative indices."""
    tensor = w.tensor(part)
    return tensor.span is Span.INDEX or dtypes.is_unsigned(tensor.dtype)


def taken(w: Writer, array: str, index: ast.expr, options: str = "") -> str:
    if not is_from_front(w, index):
        return w.fill(
            f"{w.names.helper('_take')}($x, $i, $options)",
            x=array,
            i=w.code(index),
            options=options,
        )
    dtype = w.dtype_of(index)
    is_usable = dtype in ("int32", "int64") or not dtypes.is_known(dtype)
    places = w.code(index) if is_usable else as_dtype(w, index, "int32")
    return w.fill("tf.gather($x, $i, $options)", x=array, i=places, options=options)


def listed(w: Writer, held: list[ast.expr]) -> str:
    """Numbers and index arrays, one for each axis, as the helpers take them."""
    return f"[{', '.join(Code(w.code(part)).within(LAMBDA) for part in held)}]"


def array_subscript(w: Writer, node: ast.Subscript, array: str) -> str:
    """Index the tensor `array` as NumPy indexes an array."""
    held = parts_of(node.slice)
    for part in held:
        value = w.value(part)
        if isinstance(value, Unknown) or (isinstance(value, Seq) and value.kind == "tuple"):
            if w.lifted(part) or isinstance(value, Seq):
                return _by_nonzero(w, node, array)
            w.doubt(
                Cause.VALUE_UNSEEN,
                f"the index in {w.quoted(node)} is not in sight, and is taken for a number",
            )
    arrays = [part for part in held if is_array_index(w, part)]
    if not arrays:
        return w.subscript(array, basic_index(w, node.slice))
    if w.under_xla(node):
        w.doubt(Cause.XLA_DIFFERS, "XLA clamps an index that is out of range, where NumPy fails")
    first = held.index(arrays[0])
    leading, trailing = held[:first], held[held.index(arrays[-1]) + 1 :]
    if len(arrays) == 1 and all(
        isinstance(part, ast.Slice) or known(w.value(part)) is ... for part in leading + trailing
    ):
        if not all(
            is_whole(part) or not isinstance(part, ast.Slice) for part in leading + trailing
        ):
            if is_mask(w, arrays[0]) and w.rank(arrays[0]) != 1:
                raise w.refuse_use(node)
            sliced = ", ".join(":" if part is arrays[0] else basic_index(w, part) for part in held)
            array = w.subscript(array, sliced)
        from_end = any(not isinstance(part, ast.Slice) for part in leading)
        return _along_axis(w, node, array, arrays[0], -1 - len(trailing) if from_end else first)
    while held and is_whole(held[-1]):
        held.pop()
    if any(
        isinstance(part, ast.Slice) or is_none(w.value(part)) or known(w.value(part)) is ...
        for part in held
    ):
        raise w.refuse_use(node)
    if is_mask(w, held[0]) and len(arrays) == 1 and w.rank(held[0]) == 1:
        index = ", ".join([":", *(basic_index(w, part) for part in held[1:])])
        return w.fill(
            "tf.boolean_mask($x, $mask)[$index]", x=array, mask=w.code(held[0]), index=index
        )
    if any(is_mask(w, part) for part in held):
        raise w.refuse_use(node)
    if (
        len(held) == 2
        and _counts_rows(w, held[0], node.value)
        and w.rank(held[0]) in (1, 2)
        and w.rank(held[1]) == w.rank(held[0])
    ):
        return taken(w, array, held[1], "axis=1, batch_dims=1")
    return w.call(w.names.helper("_items_at"), array, listed(w, held))


def _along_axis(w: Writer, node: ast.Subscript, array: str, index: ast.expr, axis: int) -> str:
    keyword = f"axis={axis}" if axis else ""
    if is_mask(w, index):
        if axis < 0:
            raise w.refuse_use(node)
        if w.rank(index) is None:
            w.doubt(
                Cause.RANK_UNSEEN,
                f"the rank of the mask in {w.quoted(node)} is not in sight",
                may_fail=True,
            )
        return w.call("tf.boolean_mask", array, w.code(index), keyword)
    if w.kind(index) == "?":
        w.doubt(
            Cause.VALUE_UNSEEN,
            f"the index in {w.quoted(node)} is taken to hold integers, and not a mask",
        )
    return taken(w, array, index, keyword)


def _counts_rows(w: Writer, index: ast.expr, array: ast.expr) -> bool:
    """Is the index `range(len(array))`, perhaps as a column?"""
    while isinstance(index, ast.Name) and (definition := w.definition(index)):
        index = definition
    if isinstance(index, ast.Subscript) and ast.unparse(index.slice) in ("(:, None)", ":, None"):
        index = index.value
    if not (count := sole_argument(w, index, "tf.range", "np.arange")):
        return False
    size = extent(w, count, array)
    owner = w.text(array).removesuffix(".numpy()")
    return (
        size is not None
        and size[1:] == (0, 0)
        and w.text(size.tensor).removesuffix(".numpy()") == owner
    )


def _by_nonzero(w: Writer, node: ast.Subscript, array: str) -> str:
    """`array[np.where(mask)]`."""
    if mask := sole_argument(w, node.slice, "np.where", "np.nonzero"):
        return w.fill("tf.gather_nd($x, tf.where($mask))", x=array, mask=w.code(mask))
    raise w.refusal(Cause.VALUE_UNSEEN, f"the kind of index in {w.quoted(node)} is not in sight")


def tensor_subscript(w: Writer, node: ast.Subscript) -> str:
    """A tensor keeps its own meaning of `[]`, under which a lifted index must be a number."""
    value = w.value(node.slice)
    if has_role(value, Role.ARRAY) and value.dtype == "bool":
        return w.with_code(node, [node.value, node.slice])
    if any(is_array_index(w, part) for part in parts_of(node.slice)):
        # It failed, and NumPy's is its one meaning.
        return array_subscript(w, node, w.code(node.value))
    return w.edit.splice(
        node, {node.value: w.code(node.value), node.slice: basic_index(w, node.slice)}
    )
