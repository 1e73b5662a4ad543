"""What each pass picks from an array, as one tensor of values and the segment that each is in."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import Tensor
from graphsafe.analysis.program.flow import last_word
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.lowering.control.segments import lengths
from graphsafe.lowering.control.segments.passes import Passes
from graphsafe.lowering.control.vectorize import NotVectorizable
from graphsafe.lowering.core.casts import cast
from graphsafe.lowering.core.syntax import sole_argument
from graphsafe.lowering.values import conditions

_TOTAL_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor)
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass(frozen=True)
class Selection:
    array: ast.expr
    values: str
    ids: str  # negative for a value that no pass picks
    id_dtype: DType
    id_rank: int
    rank: int  # of what one pass picks
    rows: object  # equal for selections whose values line up in each pass


class Selections:
    def __init__(self, passes: Passes) -> None:
        self.w, self.body, self.passes = passes.w, passes.body, passes
        self._found: dict[object, Selection] = {}
        self._tested: dict[object, list[ast.expr]] = {}  # the arrays that each mask is made of

    def of(self, node: ast.expr) -> Selection:
        key = self.body.key(node)
        if key not in self._found:
            self._found[key] = self._read(self.body.meaning(node))
        return self._found[key]

    def _read(self, node: ast.expr) -> Selection:
        w = self.w
        match node:
            case ast.Subscript(owner, ast.Slice() as index):
                return self._sliced(owner, index)
            case ast.Subscript(
                owner, ast.Tuple([ast.Slice() as index, ast.Slice(None, None, None)])
            ):
                return self._sliced(owner, index)
            case ast.Subscript(owner, index):
                mask, is_by_row = self._mask_in(index)
                picked = self._masked(owner, mask, is_by_row)
                if mask is not self.body.meaning(index):
                    self._check_same_length(picked, mask)
                return picked
            case ast.Call(args=[owner, mask], keywords=[]) if w.callee(node) == "tf.boolean_mask":
                return self._masked(owner, *self._mask_in(mask))
        raise NotVectorizable

    def _mask_in(self, index: ast.expr) -> tuple[ast.expr, bool]:
        """The mask behind an index, and whether that holds only the rows of its true items."""
        w, index = self.w, self.body.meaning(index)
        call = index
        if isinstance(index, ast.Subscript) and lengths.literal(index.slice) == 0:
            call = self.body.meaning(index.value)
        if mask := sole_argument(w, call, "np.where", "np.nonzero"):
            return mask, call is not index
        if mask := sole_argument(w, index, "np.flatnonzero"):
            return mask, True
        if w.dtype_of(index) != "bool":
            raise NotVectorizable
        return index, False

    def _check_same_length(self, picked: Selection, mask: ast.expr) -> None:
        """Unlike a mask, its indices also suit a longer array."""
        w, own = self.w, lengths.of_array(self.w, picked.array)
        if any(lengths.of_array(w, array) != own for array in self._tested[self.body.key(mask)]):
            reason = f"{w.quoted(mask)} is taken to be as long as what it picks from"
            w.doubt(Cause.ERROR_DIFFERS, reason)

    def _data(self, node: ast.expr) -> tuple[ast.expr, str, int]:
        """An array with its code and its rank. A wrong guess at that must fail."""
        w, array = self.w, self.passes.array(node)
        if not w.holds(array, Tensor) or w.rank(array) == 0:
            raise NotVectorizable
        if rank := w.rank(array):
            return array, w.code(array), rank
        return array, lengths.take_for_vector(w, array), 1

    def _sliced(self, owner: ast.expr, index: ast.Slice) -> Selection:
        w, passes = self.w, self.passes
        if index.step or not (index.lower and index.upper) or w.under_xla(index):
            raise NotVectorizable
        array, text, rank = self._data(owner)
        # The gradient of gather is sparse, and the gradient of a slice was not.
        if w.is_real(array) and w.has_gradients(array) and w.analysis.takes_gradients:
            raise NotVectorizable
        starts, ends = passes.integers(index.lower), passes.integers(index.upper)
        if not (starts.is_vector and ends.is_vector):
            raise NotVectorizable
        bounds = [each.text for each in (starts, ends)]
        if not dtypes.same(starts.dtype, ends.dtype):
            bounds = [cast(w, each.text, each.dtype, "int64") for each in (starts, ends)]
        rows, word = self.body.key(index), last_word(array) or "other"
        known = next((each.ids for each in self._found.values() if each.rows == rows), "")
        values = passes.fresh(*(() if self._found else ("values",)), f"{word}_values")
        ids = known or passes.fresh("ids", "segment_ids")
        call = w.call(w.names.helper("_slices"), text, *bounds)
        passes.lines.append(f"{values} = {call}[0]" if known else f"{values}, {ids} = {call}")
        return Selection(array, values, ids, "int64", 1, rank, rows)

    def _masked(self, owner: ast.expr, mask: ast.expr, is_by_row: bool) -> Selection:
        if self.body.varies(self.body.meaning(owner)):
            picked = self._filtered(self.of(owner), mask, is_by_row)
        else:
            picked = self._labelled(owner, mask)
            if is_by_row and picked.id_rank > 1:
                raise NotVectorizable
        return picked

    def where_true(self, mask: ast.expr) -> Selection:
        """The true items of a mask, of which only the number is wanted."""
        found: list[Selection] = []
        if self._labels_in(mask):
            return self._labelled(None, mask)
        self._elementwise(mask, lambda node: self._aligned(node, found))
        return self._filtered(found[0], mask, False)

    def _filtered(self, source: Selection, mask: ast.expr, is_by_row: bool) -> Selection:
        found = [source]
        test = self._elementwise(mask, lambda node: self._aligned(node, found))
        self._tested[self.body.key(mask)] = [each.array for each in found[1:]]
        ranks = {each.rank for each in found[1:]}
        if ranks != {1} and (is_by_row or ranks != {source.rank}):
            raise NotVectorizable
        source = source if ranks == {1} else self.flattened(source)
        ids = self._ids(self.w.fill("tf.where($test, $ids, -1)", test=test, ids=source.ids), "kept")
        return replace(source, ids=ids, rows=(source.rows, self.body.key(mask), is_by_row))

    def _aligned(self, node: ast.expr, found: list[Selection]) -> str:
        found.append(self.of(node))
        if found[-1].rows != found[0].rows:
            raise NotVectorizable
        return found[-1].values

    def _elementwise(self, mask: ast.expr, leaf: Callable[[ast.expr], str]) -> str:
        """The truth of a mask for the values of all passes. No part of it can raise."""
        w = self.w
        if not self.body.varies(mask):
            raise NotVectorizable

        def visit(written: ast.expr) -> None:
            node = self.body.meaning(written)
            if self.passes.is_setting(node):
                w.plan.overrides[written] = w.code(node)
            elif operands := self._operands(node):
                for operand in operands:
                    visit(operand)
                w.plan.overrides[written] = w.code(node)
            else:
                w.plan.overrides[written] = leaf(node)

        visit(mask)
        if not w.is_tensor(mask):
            raise NotVectorizable
        return conditions.truth(w, mask)

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        match node:
            case ast.Compare(left, [op], [right]) if isinstance(op, _COMPARISONS):
                return [left, right]
            case ast.BinOp(left, op, right) if isinstance(op, _TOTAL_OPERATORS):
                return [left, right] if hasattr(node, "lineno") else []  # not made of a `+=`
            case ast.UnaryOp(ast.Invert() | ast.USub(), operand):
                return [operand]
            case ast.Call(args=[operand], keywords=[]):
                name = self.w.callee(node)
                if name == "builtins.abs" or registry.find(name).shape == "elementwise":
                    return [operand]
        return []

    def _labels_in(self, mask: ast.expr) -> tuple[ast.expr, int, list[ast.expr]] | None:
        """For `(labels == k) & valid`, the labels, the first `k` and the other masks."""
        meaning = self.body.meaning
        match meaning(mask):
            case ast.Compare(left, [ast.Eq()], [right]):
                for labels, counter in ((left, right), (right, left)):
                    first = self.passes.first_of(counter)
                    if first is not None and not self.body.varies(meaning(labels)):
                        return labels, first, []
            case ast.BinOp(left, ast.BitAnd(), right):
                for one, other in ((left, right), (right, left)):
                    if found := self._labels_in(one):
                        return found[0], found[1], [*found[2], other]
        return None

    def _labelled(self, owner: ast.expr | None, mask: ast.expr) -> Selection:
        w, passes, found = self.w, self.passes, self._labels_in(mask)
        if found is None:
            raise NotVectorizable
        labels, ids, id_rank = self._data(found[0])
        array, values, rank = self._data(owner or labels)
        self._tested[self.body.key(mask)] = [labels]
        if w.kind(labels) not in "i?" or rank < id_rank:
            raise NotVectorizable
        if w.under_xla(labels) and any(
            not each.is_array and w.is_tensor(each.node) for each in passes.limits
        ):
            raise NotVectorizable  # XLA needs the number of segments as a constant
        if w.kind(labels) == "?":
            reason = f"the dtype of {w.quoted(labels)} is not in sight, and is taken for an integer"
            w.doubt(Cause.DTYPE_UNSEEN, reason)
        dtype = "int32" if w.dtype_of(labels) == "int32" else "int64"
        ids = cast(w, ids, w.dtype_of(labels), dtype)
        ids = passes.named(w.fill(f"$x - {found[1]}", x=ids) if found[1] else ids, "ids", "all_ids")
        is_python = not any(each.is_array or w.is_tensor(each.node) for each in passes.limits)
        count = passes.count
        count = count if is_python and not passes.limits[1:] else cast(w, count, "int32", dtype)
        test = w.fill("$ids < $count", ids=ids, count=count)
        for other in map(passes.array, found[2]):
            if w.dtype_of(other) != "bool" or w.rank(other) != id_rank:
                raise NotVectorizable
            test = w.fill("$x & $y", x=test, y=w.code(other))
        ids = self._ids(w.fill("tf.where($test, $ids, -1)", test=test, ids=ids), "segment")
        values = passes.named(values, "values", "all_values") if owner else values
        return Selection(
            array, values, ids, dtype, id_rank, rank - id_rank + 1, self.body.key(mask)
        )

    def flattened(self, picked: Selection) -> Selection:
        """With an id for each number, and not for each row."""
        if picked.rank == 1:
            return picked
        ids = self.w.subscript(picked.ids, ", ".join(["...", *["None"] * (picked.rank - 1)]))
        text = self.w.fill("tf.broadcast_to($ids, tf.shape($x))", ids=ids, x=picked.values)
        id_rank = picked.id_rank + picked.rank - 1
        return replace(picked, ids=self._ids(text, "item"), id_rank=id_rank, rank=1)

    def sizes(self, picked: Selection) -> str:
        pattern = "tf.math.unsorted_segment_sum(tf.ones_like($ids), $ids, $count)"
        text = self.w.fill(pattern, ids=picked.ids, count=self.passes.count)
        return self.passes.named(text, "sizes", "segment_sizes")

    def _ids(self, text: str, word: str) -> str:
        return self.passes.named(text, f"{word}_ids")
