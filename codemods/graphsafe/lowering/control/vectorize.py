"""Compute a loop's body for all its iterations at once.

Every batched value has one leading axis per loop, of size 1 where it does not depend on that loop.
"""

from __future__ import annotations

import ast
import keyword
from collections import Counter
from dataclasses import dataclass, replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import Dict, Method, Seq, Tensor, is_none, known
from graphsafe.analysis.program.flow import stored_names
from graphsafe.fitness.checks import effects
from graphsafe.knowledge import registry
from graphsafe.lowering.control.columns import Column
from graphsafe.lowering.core.casts import cast
from graphsafe.lowering.core.syntax import has_starred, sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import indexing, numpy_calls, stacks
from graphsafe.lowering.values.sizes import Extent, extent

_SCALAR_BUILTINS = ("builtins.abs", "builtins.int", "builtins.float")


class NotVectorizable(Exception):
    pass


@dataclass(frozen=True)
class Batch:
    text: str
    loops: frozenset[int]
    rank: int | None  # of one item
    like: str = ""  # items of unknown rank have the same rank if they have the same `like`
    kept: Batch | None = None  # for a reduction: the same with its axes kept


class Vectorizer:
    def __init__(self, w: Writer, loops: list[dict[str, Column]], body: ast.expr) -> None:
        self.w = w
        self.is_filtered = False
        self.depth = len(loops)
        self.variables = {
            name: (loop, column)
            for loop, bound in enumerate(loops)
            for name, column in bound.items()
        }
        self.repeats = Counter(
            ast.dump(node) for node in ast.walk(body) if isinstance(node, ast.Name | ast.Subscript)
        )
        self.shared: dict[str, Batch] = {}
        self.cell_helper: str | None = None  # set while `cells` is at work

    def whole(self, body: ast.expr, is_filtered: bool = False) -> Batch:
        self.w.batched, self.is_filtered = True, is_filtered
        batch = self.batch(body)
        if batch is None or len(batch.loops) < self.depth:
            raise NotVectorizable
        return batch

    def cells(self, pick: ast.expr) -> Batch:
        """The values of `grid[y][x]` along one axis, in the order in which two loops visit them."""
        self.cell_helper = "_merge_rows"
        batch = self.whole(pick)
        text = self.w.call(self.w.names.helper(self.cell_helper), batch.text)
        return replace(batch, text=self.w.reusable(text, "cells"), loops=frozenset([0]))

    def batch(self, node: ast.expr) -> Batch | None:
        """None for an expression that is the same in every iteration."""
        w = self.w
        if not w.mentions([node], self.variables):
            # It would run once even for no items, as when a filter rejects them all.
            may_miss = any(w.event(part, Hazard.LOOKUP) for part in ast.walk(node))
            is_total = not (self.is_filtered or may_miss) or effects.cannot_fail(w, node)
            if not (effects.is_pure(w, node) and is_total):
                raise NotVectorizable
            return None
        key = ast.dump(node)
        if key not in self.shared:
            found = self._batch(node)
            if self.repeats[key] > 1:
                found = replace(found, text=w.reusable(found.text, self._name_for(node)))
            self.shared[key] = found
        w.plan.overrides[node] = self.shared[key].text
        return self.shared[key]

    def _name_for(self, node: ast.expr) -> str:
        names = [name.id for name in ast.walk(node) if isinstance(name, ast.Name)]
        if isinstance(node, ast.Name):
            is_plural = node.id.endswith("s") or keyword.iskeyword(node.id + "s")
            return f"{node.id}_values" if is_plural else f"{node.id}s"
        while isinstance(node, ast.Subscript):
            node = node.value
        base = node.id if isinstance(node, ast.Name) else getattr(node, "attr", "items")
        return "_".join(
            [base, "by", *(name for name in self.variables if name in names and name != base)]
        ).removesuffix("_by") + "_values" * (base in self.variables)

    def _batch(self, node: ast.expr) -> Batch:
        w = self.w
        match node:
            case ast.Name(id=name):
                loop, column = self.variables[name]
                return Batch(
                    self._on_axis(column.text, [loop]), frozenset([loop]), w.rank(node), name
                )
            case ast.BinOp(left=left, right=right) if not isinstance(node.op, ast.MatMult):
                return self._elementwise(node, [left, right])
            case ast.UnaryOp(op=ast.Not(), operand=operand) if w.dtype_of(operand) == "bool":
                inner = self._need(operand)
                return replace(inner, text=w.call("tf.logical_not", inner.text), kept=None)
            case ast.UnaryOp(op=ast.USub() | ast.Invert(), operand=operand):
                return self._elementwise(node, [operand])
            case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[container]) if (
                not self.batch(container) and w.lifted(node)
            ):
                return self._elementwise(node, [node.left])
            case ast.Compare(ops=[op], comparators=[right]) if not isinstance(
                op, ast.In | ast.NotIn | ast.Is | ast.IsNot
            ):
                return self._elementwise(node, [node.left, right])
            case ast.BoolOp(values=values) if all(
                w.dtype_of(value) == "bool" and w.is_tensor(value) for value in values
            ):
                return self._logical(node, values)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call() if not has_starred(node.args):
                return self._call(node)
        raise NotVectorizable

    def _need(self, node: ast.expr) -> Batch:
        batch = self.batch(node)
        if batch is None:
            raise NotVectorizable
        return batch

    def _on_axis(self, text: str, loops: list[int]) -> str:
        """Give a tensor whose leading axes are these loops an axis for each of the others."""
        if len(loops) == self.depth:
            return text
        index = ", ".join(":" if loop in loops else "None" for loop in range(self.depth))
        return self.w.subscript(text, index.rstrip(":, "))

    def _elementwise(self, node: ast.expr, operands: list[ast.expr]) -> Batch:
        w = self.w
        batches = {operand: self.batch(operand) for operand in operands}
        varying = [batch for batch in batches.values() if batch]
        if any(
            w.holds(operand, Seq) and not isinstance(node, ast.BinOp | ast.Call)
            for operand in operands
        ):
            raise NotVectorizable
        ranks = [batch.rank if batch else w.rank(operand) for operand, batch in batches.items()]
        rank = None if None in ranks else max(r or 0 for r in ranks)
        like = next((batch.like for batch in varying if batch.rank is None), "")
        for operand, batch in batches.items():
            if batch:
                w.plan.overrides[operand] = self._aligned(batch, rank, like)
            elif rank is None and w.rank(operand) != 0:
                raise NotVectorizable
        return Batch(
            w.code(node), frozenset().union(*(batch.loops for batch in varying)), rank, like
        )

    def _aligned(self, batch: Batch, rank: int | None, like: str) -> str:
        """Broadcasting lines up the last axes, so an item of lower rank needs axes in between."""
        for form in (batch, batch.kept):
            if form and form.rank == rank and (rank is not None or form.like == like):
                return form.text
        if rank is None or batch.rank is None:
            raise NotVectorizable
        index = [":"] * self.depth + ["None"] * (rank - batch.rank)
        return self.w.subscript(batch.text, ", ".join(index))

    def _logical(self, node: ast.BoolOp, values: list[ast.expr]) -> Batch:
        # A later test may be valid only where an earlier one holds.
        w = self.w
        in_range = {part for part in ast.walk(node) if _walks_its_rows(w, part)}
        if not all(effects.cannot_fail(w, later, in_range) for later in values[1:]):
            raise NotVectorizable
        batches = [self.batch(v) or Batch(w.code(v), frozenset(), w.rank(v)) for v in values]
        text = batches[0].text
        for batch in batches[1:]:
            text = w.fill(
                f"$x {'&' if isinstance(node.op, ast.And) else '|'} $y", x=text, y=batch.text
            )
        if any(batch.rank != 0 for batch in batches):
            raise NotVectorizable
        return Batch(text, frozenset().union(*(batch.loops for batch in batches)), 0)

    def _call(self, node: ast.Call) -> Batch:
        w, name = self.w, self.w.callee(node)
        if (
            name in _SCALAR_BUILTINS
            and len(node.args) == 1
            and (name == "builtins.abs" or (w.lifted(node) and w.rank(node.args[0]) == 0))
        ):
            return self._elementwise(node, node.args)
        if name in _SCALAR_BUILTINS and len(node.args) == 1 and not node.keywords:
            return self._converted(node, node.args[0])
        if (
            isinstance(method := w.value(node.func), Method)
            and isinstance(node.func, ast.Attribute)
            and w.lifted(node)
        ):
            if method.name in ("numpy", "decode", "lower", "upper", "strip") and not w.mentions(
                node.args, self.variables
            ):
                return self._elementwise(node, [node.func.value])
            if (
                method.name == "get"
                and isinstance(method.receiver, Dict)
                and not w.mentions([node.func, *node.args[1:]], self.variables)
            ):
                return replace(self._elementwise(node, node.args[:1]), rank=w.rank(node))
        record = registry.find(name.replace("math.", "np.", 1))
        is_numpy = record.library == "np" and record.shape == "elementwise"
        if is_numpy and w.lifted(node) and not node.keywords:
            return self._elementwise(node, node.args)
        op = registry.op(name)
        if op is None:
            raise NotVectorizable
        given = w.arguments(node, op.parameters)
        data = [
            given[key]
            for key in op.parameters
            if key in given and key not in op.static and key != "axis"
        ]
        if w.mentions([value for value in given.values() if value not in data], self.variables):
            self._replace_dtype_reads(given, data)
        if (
            op.shape == "elementwise"
            or op.has("per_item")
            or (op.shape == "where" and len(data) == 3)
        ):
            return self._elementwise(node, data)
        if op.axis:
            return self._along_axis(node, given, data[0], int(op.axis))
        is_norm = op.name.endswith("norm")
        if (
            op.shape == "reduce"
            and not (is_norm and "ord" in given)
            and not op.name.startswith("strings")
        ):
            return self._reduction(node, given, data[0], is_norm)
        raise NotVectorizable

    def _converted(self, node: ast.Call, number: ast.expr) -> Batch:
        """AutoGraph's own int() and float() are casts."""
        w, batch = self.w, self._need(number)
        if batch.rank != 0 or w.kind(number) not in "bif" or not w.is_real(number):
            raise NotVectorizable
        text = batch.text if w.kind(node) == "i" else numpy_calls.detached(w, number, node)
        dtype, user = w.dtype_of(node), w.parent(node)
        while isinstance(user, ast.BinOp | ast.UnaryOp | ast.Compare):
            peers = (
                p for p in ast.iter_child_nodes(user) if isinstance(p, ast.expr) and w.is_real(p)
            )
            if peer := next(peers, None):  # eagerly, the number takes its dtype
                if user is not w.parent(node) or w.kind(peer) != w.kind(node):
                    if not dtypes.same(w.dtype_of(peer), dtype):
                        raise NotVectorizable
                dtype = w.dtype_of(peer)
                break
            user = w.parent(user)
        return replace(batch, text=cast(w, text, w.dtype_of(number), dtype), kept=None)

    def _replace_dtype_reads(self, given: dict[str, ast.expr], data: list[ast.expr]) -> None:
        """`tf.cast(y, row.dtype)` reads a loop variable, but only for its dtype."""
        for value in given.values():
            if value not in data and self.w.mentions([value], self.variables):
                if not (isinstance(value, ast.Attribute) and value.attr == "dtype"):
                    raise NotVectorizable
                self._need(value.value)

    def _axes(self, axis: ast.expr) -> list[int]:
        """Item axes as written, counted as axes of the batch."""
        listed = axis.elts if isinstance(axis, ast.List | ast.Tuple) else [axis]
        numbers = [self.w.constant(part) for part in listed]
        if any(type(number) is not int for number in numbers) or not all(
            isinstance(p, ast.Constant | ast.UnaryOp) for p in listed
        ):
            raise NotVectorizable
        return [number + self.depth if number >= 0 else number for number in numbers]

    def _rebuilt(
        self, node: ast.Call, given: dict[str, ast.expr], operand: Batch, **options: str
    ) -> str:
        others = {key: self.w.code(value) for key, value in list(given.items())[1:]}
        listed = ", ".join(f"{key}={value}" for key, value in {**others, **options}.items())
        return self.w.fill(
            "$f($x, $options)", f=self.w.text(node.func), x=operand.text, options=listed
        )

    def _along_axis(
        self, node: ast.Call, given: dict[str, ast.expr], data: ast.expr, default: int
    ) -> Batch:
        operand = self._need(data)
        if operand.rank == 0 or self.w.lifted(data) or next(iter(given.values())) is not data:
            raise NotVectorizable
        axis = default + self.depth * (default >= 0)
        if "axis" in given:
            axis = self._axes(given["axis"])[0]
        options = {} if axis == default == -1 else {"axis": str(axis)}
        text, name = self._rebuilt(node, given, operand, **options), self.w.callee(node)
        like = f"{operand.like}:{name}" if "argm" in name else operand.like
        return Batch(text, operand.loops, self.w.rank(node), like)

    def _reduction(
        self, node: ast.Call, given: dict[str, ast.expr], data: ast.expr, is_norm: bool
    ) -> Batch:
        w, operand = self.w, self._need(data)
        keeps = w.constant(given["keepdims"]) if "keepdims" in given else False
        if keeps is None or w.lifted(data) or next(iter(given.values())) is not data:
            raise NotVectorizable
        is_whole = "axis" not in given or is_none(w.value(given["axis"]))
        axes = None if is_whole else self._axes(given["axis"])
        if is_whole and operand.rank is not None:
            axes = list(range(self.depth, self.depth + operand.rank))
        if axes == [] or (is_norm and (axes is None or len(axes) > 1)):
            raise NotVectorizable
        if axes is None:
            operand = replace(operand, text=w.reusable(operand.text, "values"))
            axis = w.fill(f"tf.range({self.depth}, tf.rank($x))", x=operand.text)
        else:
            axis = str(axes[0] if len(axes) == 1 else axes)
        kept = replace(
            operand, text=self._rebuilt(node, given, operand, axis=axis, keepdims="True"), kept=None
        )
        if keeps:
            return kept
        rank = 0 if is_whole else None if operand.rank is None else operand.rank - len(axes or ())
        text = self._rebuilt(node, given, operand, axis=axis)
        return Batch(
            text, operand.loops, rank, f"{operand.like}:{axis}", kept if is_whole else None
        )

    def _subscript(self, node: ast.Subscript) -> Batch:
        w = self.w
        base, held = node.value, indexing.parts_of(node.slice)
        while isinstance(base, ast.Subscript) and self._picks_items(base):
            held = indexing.parts_of(base.slice) + held
            base = base.value
        owner = w.value(base)
        if (
            isinstance(owner, Dict | Seq)
            and w.lifted(node)
            and base is node.value
            and not self.batch(base)
        ):
            return replace(self._elementwise(node, [node.slice]), rank=w.rank(node))
        if (
            not isinstance(owner, Tensor)
            or not w.is_tensor(base)
            or any(indexing.is_array_index(w, part) for part in held)
        ):
            raise NotVectorizable
        varying = [part for part in held if w.mentions([part], self.variables)]
        for part in held:
            if part not in varying and not effects.is_pure(w, part):
                raise NotVectorizable
        rank = w.rank(node)
        if batch := self.batch(base):
            if varying:
                raise NotVectorizable
            index = ", ".join([":"] * self.depth + [w.code(part) for part in held])
            return Batch(w.subscript(batch.text, index), batch.loops, rank, ast.dump(node))
        if any(isinstance(part, ast.Slice) for part in varying) or any(
            known(w.value(part), 0) in (..., None) for part in held
        ):
            raise NotVectorizable
        slices = {part: self._as_slice(part, base, held.index(part)) for part in varying}
        loops = [self._counter(part)[0] for part in varying if slices[part] is not None]
        if None not in slices.values() and len(set(loops)) == len(loops):
            return Batch(
                self._sliced(base, held, slices, loops, rank),
                frozenset(loops),
                rank,
                ast.dump(node),
            )
        return self._gathered(node, base, held, varying)

    def _picks_items(self, node: ast.Subscript) -> bool:
        """Is `x[a][b]` the same as `x[a, b]` here?"""
        held = indexing.parts_of(node.slice)
        return self.w.is_tensor(node.value) and all(
            not isinstance(part, ast.Slice)
            and self.w.rank(part) == 0
            and known(self.w.value(part), 0) not in (..., None)
            for part in held
        )

    def _counter(self, part: ast.expr) -> tuple[int, Column, int]:
        """Read `i`, `i + 1` or `i - 1` as a loop, its column and the offset."""
        match part:
            case ast.Name(id=name) if name in self.variables:
                return *self.variables[name], 0
            case ast.BinOp(
                left=ast.Name(id=name),
                op=ast.Add() | ast.Sub(),
                right=ast.Constant(value=int(number)),
            ) if name in self.variables:
                return *self.variables[name], number if isinstance(part.op, ast.Add) else -number
        return 0, Column("", str), 0

    def _as_slice(self, part: ast.expr, base: ast.expr, axis: int) -> str | None:
        """The slice that a counter walks through, if that is sure to lie within the axis."""
        w = self.w
        _, column, offset = self._counter(part)
        if column.first is None or column.stop is None or column.first + offset < 0:
            return None
        measured = Extent(column.stop, 0) if column.counts_rows else extent(w, column.stop, part)
        if measured is None or measured.offset + offset > 0:
            return None
        size = w.size(base, axis)
        other = w.size(measured.tensor, measured.axis)
        is_same_axis = measured.axis in (axis, axis - (w.rank(base) or 0))
        is_same = is_same_axis and w.text(measured.tensor) == w.text(base)
        if not is_same and not size == other == shapes.BATCH:
            return None
        return f"{column.first + offset or ''}:{measured.offset + offset or ''}"

    def _sliced(
        self,
        base: ast.expr,
        held: list[ast.expr],
        slices: dict[ast.expr, str | None],
        loops: list[int],
        rank: int | None,
    ) -> str:
        w = self.w
        text = self._indexed(base, [slices.get(part) or w.code(part) for part in held])
        remaining = [part for part in held if part in slices or isinstance(part, ast.Slice)]
        places = [
            place for _, place in sorted(zip(loops, map(remaining.index, slices), strict=True))
        ]
        if places != list(range(len(places))):
            if rank is not None:
                text = stacks.with_axes_moved(w, text, rank + len(places), dict(enumerate(places)))
            elif self.cell_helper and places == [1, 0]:
                self.cell_helper = "_cells_by_column"
            else:
                axes = list(range(max(places) + 1))
                for front, place in enumerate(places):
                    if (now := axes.index(place)) != front:
                        text = w.call(w.names.helper("_move_axis"), text, str(now), str(front))
                        axes.insert(front, axes.pop(now))
        return self._on_axis(text, sorted(loops))

    def _indexed(self, base: ast.expr, index: list[str]) -> str:
        while index and index[-1] == ":":
            index.pop()
        text = self.w.code(base)
        return self.w.subscript(text, ", ".join(index)) if index else text

    def _gathered(
        self, node: ast.Subscript, base: ast.expr, held: list[ast.expr], varying: list[ast.expr]
    ) -> Batch:
        w = self.w
        part = varying[0]
        _, column, offset = self._counter(part)
        starts_inside = column.first is not None and column.first + offset >= 0
        is_index = starts_inside or (column.is_index and offset >= 0)
        earlier = held[: held.index(part)]
        if (
            len(varying) > 1
            or any(isinstance(other, ast.Slice) for other in earlier)
            or w.under_xla(node)
            or w.rank(part) != 0
        ):
            raise NotVectorizable
        if (
            not (is_index or w.is_index(part))
            or w.dtype_of(part) not in ("int32", "int64")
            or not w.is_real(base)
        ):
            raise NotVectorizable
        batch = self._need(part)
        source = self._indexed(base, [":" if other is part else w.code(other) for other in held])
        # The gradient of gather is sparse, and the gradient of indexing was not.
        if w.has_gradients(node) and w.analysis.takes_gradients and w.kind(base) in "f?":
            raise NotVectorizable
        return Batch(
            w.call("tf.gather", source, batch.text), batch.loops, w.rank(node), ast.dump(node)
        )


def _walks_its_rows(w: Writer, node: ast.AST) -> bool:
    """`x[i]`, inside `for i in range(len(x))`."""
    match node:
        case ast.Subscript(value=ast.Name(id=tensor), slice=ast.Name(id=index)):
            clauses = [
                c for each in w.module.ancestors(node) for c in getattr(each, "generators", ())
            ]
            own = [c for c in clauses if {index, tensor} & set(stored_names([c.target]))]
            if len(own) == 1 and getattr(own[0].target, "id", "") == index:
                count = sole_argument(w, own[0].iter, "tf.range", "builtins.range")
                size = extent(w, count, node) if count else None
                return size is not None and size[1:] == (0, 0) and w.text(size.tensor) == tensor
    return False
