"""The item that each pass makes of its segment, for all passes at once."""

from __future__ import annotations

import ast
from typing import NamedTuple

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import Method
from graphsafe.inputs.source import position
from graphsafe.lowering.control.segments import lengths
from graphsafe.lowering.control.segments.body import NOTHING
from graphsafe.lowering.control.segments.passes import Integers, Passes, is_pure
from graphsafe.lowering.control.segments.selections import Selection, Selections
from graphsafe.lowering.control.vectorize import NotVectorizable
from graphsafe.lowering.core.casts import as_dtype, recast
from graphsafe.lowering.core.syntax import sole_argument
from graphsafe.lowering.values import arithmetic

_NAMES = ("sum", "mean", "max", "min", "prod")
_REDUCERS = {
    **{f"{stem}{name}": name for stem in ("np.", "tf.reduce_") for name in _NAMES},
    "np.amax": "max", "np.amin": "min", "np.any": "any", "tf.reduce_any": "any",
    "np.count_nonzero": "count",
}  # fmt: skip
_OF_NOTHING = {"sum": 0, "prod": 1, "count": 0}
_BLANKS = ("np.zeros", "np.ones", "np.full", "tf.zeros", "tf.ones", "tf.constant")
_TESTS_FOR_ITEMS: dict[tuple[type, int | None], bool] = {
    (ast.Gt, 0): True, (ast.NotEq, 0): True, (ast.GtE, 1): True, (ast.Eq, 0): False,
    (ast.Lt, 1): False,
}  # fmt: skip
_OPPOSITES: dict[type, type] = {
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE,
    ast.LtE: ast.Gt,
}  # fmt: skip


class Reduction(NamedTuple):
    name: str  # one of _NAMES, or count
    picked: Selection
    node: ast.expr
    is_numpy: bool = True


class Item(NamedTuple):
    reduction: Reduction
    guard: ast.IfExp | None = None
    is_first: bool = True  # the reduction is the side for which the guard's test holds
    default: ast.expr = NOTHING
    is_converted: bool = False  # to a Python float

    @property
    def rank(self) -> int:
        return 0 if self.reduction.name == "count" else self.reduction.picked.rank - 1

    @property
    def word(self) -> str:
        name = self.reduction.name
        return {"max": "maxima", "min": "minima", "prod": "products"}.get(name, f"{name}s")


class Reducer:
    def __init__(self, passes: Passes) -> None:
        self.w, self.body, self.passes = passes.w, passes.body, passes
        self.selections = Selections(passes)

    def read(self, node: ast.expr, blank: ast.expr = NOTHING) -> Item:
        """`blank` is the item of a pass that puts out none."""
        body, node = self.body, self.body.meaning(node)
        if isinstance(node, ast.IfExp):
            sides = [body.meaning(side) for side in (node.body, node.orelse)]
            is_first = body.varies(sides[0]) and sides[0] is not NOTHING
            item, default = self.read(sides[not is_first]), sides[is_first]
            default = blank if default is NOTHING else default
            if item.guard or default is NOTHING or not self._is_constant(default):
                raise NotVectorizable
            return item._replace(guard=node, is_first=is_first, default=default)
        if inner := sole_argument(self.w, node, "builtins.float"):
            item = self.read(inner)
            if item.rank:
                raise NotVectorizable
            self.check_no_gradient(item.reduction.picked)
            return item._replace(is_converted=True)
        if (reduction := self._reduction(node)) is None or reduction.name == "any":
            raise NotVectorizable
        return Item(reduction)

    def _is_constant(self, node: ast.expr) -> bool:
        w = self.w
        if isinstance(node, ast.Constant):
            return type(node.value) in (int, float)
        if self.passes.is_setting(node):
            return w.kind(node) in "if"
        is_made = (
            w.callee(node) in (*_BLANKS, "builtins.float") or w.callee(node)[3:] in dtypes.NAMES
        )
        return is_made and not self.body.varies(node) and is_pure(w, node)

    def _reduction(self, node: ast.expr) -> Reduction | None:
        w, selections = self.w, self.selections
        if owner := lengths.measured(w, node):
            return Reduction("count", selections.of(owner), node)
        owner = sole_argument(w, node, "np.size", "tf.size")
        if isinstance(node, ast.Attribute) and node.attr == "size":
            owner = node.value
        if owner:
            return Reduction("count", selections.flattened(selections.of(owner)), node)
        if not isinstance(node, ast.Call):
            return None
        callee, given = w.callee(node), w.arguments(node, ["x", "axis"])
        if isinstance(node.func, ast.Attribute) and w.holds(node.func, Method):
            callee = f"np.{node.func.attr}"
            given = {"x": node.func.value, **w.arguments(node, ["axis"])}
        name, axis = _REDUCERS.get(callee), given.get("axis")
        if name is None:
            return None
        if not {"x"} <= given.keys() <= {"x", "axis"} or (axis and lengths.literal(axis) != 0):
            raise NotVectorizable
        if name in ("any", "count") or (name == "sum" and w.dtype_of(given["x"]) == "bool"):
            if axis:
                raise NotVectorizable
            picked = selections.where_true(given["x"])
            if picked.rank > 1:
                raise NotVectorizable
            return Reduction("any" if name == "any" else "count", picked, node)
        picked = selections.of(given["x"])
        is_numpy = callee.startswith("np.")
        if is_numpy:
            self.check_no_gradient(picked)
        return Reduction(name, picked if axis else selections.flattened(picked), node, is_numpy)

    def check_no_gradient(self, picked: Selection) -> None:
        """NumPy and `float` cut the gradient that a segment op would pass."""
        if self.w.is_real(picked.array) and self.w.has_gradients(picked.array):
            raise NotVectorizable

    def dtype(self, item: Item) -> DType:
        """The dtype that the reduction has today."""
        w, (name, picked, node, is_numpy) = self.w, item.reduction
        dtype = w.dtype_of(picked.array)
        if name == "count":
            return "int32"
        if not dtypes.is_known(dtype):
            arithmetic.take_for_float(w, node)
        elif dtype not in ("float32", "float64", "int32", "int64", "int16", "int8", "uint8"):
            raise NotVectorizable
        if not is_numpy and name == "mean" and dtypes.kind(dtype) == "i":
            raise NotVectorizable
        if not is_numpy or name in ("max", "min"):
            return dtype
        return dtypes.under_rule("mean" if name == "mean" else "sum", dtype)

    def of_nothing(self, item: Item) -> float | None:
        """What the segment op alone gives for an empty segment, where the item is just that."""
        name = item.reduction.name
        if item.guard is None:
            return _OF_NOTHING.get(name)
        if not self._is_other(item):
            given = _OF_NOTHING.get(name, 0 if name == "mean" else None)
            is_zeros = self.w.callee(item.default) in ("np.zeros", "tf.zeros")
            return given if given == (0 if is_zeros else self.w.constant(item.default)) else None
        return None

    def write(self, item: Item, dtype: DType, count: str) -> str:
        w, passes, reduction = self.w, self.passes, item.reduction
        is_plain = self.of_nothing(item) is not None
        test = "" if is_plain or not item.guard else self._test(item.guard.test, item.is_first)
        if reduction.name in ("max", "min") and reduction.is_numpy:
            self._require_items(item, test)
        text, made = self._reduced(reduction, self.dtype(item), count, is_plain)
        if made != dtype or test:
            text = recast(w, passes.named(text, item.word, f"segment_{item.word}"), made, dtype)
        if not test:
            return text
        if item.rank:
            test = w.subscript(test, ", ".join([":", *["None"] * item.rank]))
        return w.call("tf.where", test, text, self.constant(item.default, dtype))

    def constant(self, node: ast.expr, dtype: DType) -> str:
        """Code for a default or a fill. The 0 of `np.zeros` is written nowhere."""
        if not self._is_constant(node):
            raise NotVectorizable
        return as_dtype(self.w, node, dtype) if hasattr(node, "lineno") else ast.unparse(node)

    def _is_other(self, item: Item) -> bool:
        """Does its guard test something else than that its own segment has items?"""
        tested = self._tested_for_items(item.guard.test) if item.guard else None
        own = item.reduction.picked.rows, item.is_first
        return not tested or (tested[0].rows, tested[1]) != own

    def _reduced(
        self, reduction: Reduction, dtype: DType, count: str, is_plain: bool
    ) -> tuple[str, DType]:
        w, (name, picked, _, _) = self.w, reduction
        function, values = f"tf.math.unsorted_segment_{name}", picked.values
        is_float, current = dtypes.kind(dtype) != "i", w.dtype_of(picked.array)
        if name == "count":
            ones = w.call("tf.ones_like", picked.ids)
            return w.call("tf.math.unsorted_segment_sum", ones, picked.ids, count), picked.id_dtype
        if name == "mean" and not is_plain:
            return w.call(w.names.helper("_segment_mean"), values, picked.ids, count), "float64"
        if name in ("max", "min") and is_float:
            function = w.names.helper(f"_segment_{name}")
        if name in ("sum", "mean") and is_float:
            dtype = "float64"  # the op adds one by one, which drifts in float32
        dtype = "int64" if dtype == "uint64" else dtype
        return w.call(function, recast(w, values, current, dtype), picked.ids, count), dtype

    def _require_items(self, item: Item, test: str) -> None:
        """NumPy has no extreme of nothing."""
        w, guard, reduction = self.w, item.guard, item.reduction
        is_guarded = guard and position(guard)[:2] <= position(reduction.node)[:2]
        if is_guarded and not self._is_other(item):
            return
        if w.under_xla(reduction.node):
            raise NotVectorizable
        sizes = self.selections.sizes(reduction.picked)
        sizes = w.call("tf.boolean_mask", sizes, test) if is_guarded else sizes
        line = w.fill('tf.debugging.assert_positive($x, "a segment is empty")', x=sizes)
        self.passes.lines.append(line)

    def _tested_for_items(self, test: ast.expr) -> tuple[Selection, bool] | None:
        """The selection that a test is about, and whether it holds if that has items."""
        counted, has_items = self.body.meaning(test), True
        match counted:
            case ast.UnaryOp(ast.Not(), operand):
                found = self._tested_for_items(operand)
                return found and (found[0], not found[1])
            case ast.Compare(left, [op], [right]):
                if (key := (type(op), lengths.literal(right))) not in _TESTS_FOR_ITEMS:
                    return None
                counted, has_items = self.body.meaning(left), _TESTS_FOR_ITEMS[key]
        reduction = self._reduction(counted)
        is_count = reduction and reduction.name in ("count", "any")
        return (reduction.picked, has_items) if reduction and is_count else None

    def _test(self, test: ast.expr, wanted: bool) -> str:
        """For each pass, whether the test comes out as wanted."""
        w, test = self.w, self.body.meaning(test)
        if tested := self._tested_for_items(test):
            pattern = "$x > 0" if tested[1] == wanted else "$x == 0"
            return w.fill(pattern, x=self.selections.sizes(tested[0]))
        op: type
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self._test(operand, not wanted)
            case ast.Compare(one, [written], [other]) if type(written) in _OPPOSITES:
                left, op, right = self._number(one), type(written), self._number(other)
            case _:
                left, op, right = self._number(test), ast.NotEq, Integers("0", is_vector=False)
        found = self.passes.combined(left, (op if wanted else _OPPOSITES[op])(), right)
        if not found.is_vector:
            raise NotVectorizable
        return found.text

    def _number(self, node: ast.expr) -> Integers:
        reduction = self._reduction(self.body.meaning(node))
        if reduction and reduction.name == "count":
            return Integers(self.selections.sizes(reduction.picked), reduction.picked.id_dtype)
        return self.passes.integers(node)
