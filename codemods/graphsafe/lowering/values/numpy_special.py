"""The NumPy functions whose graph form depends on their arguments or on a rank."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import Seq, Stack, Value, known
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge.records import Record
from graphsafe.lowering.core.casts import as_dtype, spell
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import arithmetic, conditions, indexing, stacks
from graphsafe.lowering.values.draws import shape_argument
from graphsafe.rewrite.code import Code

_PAD_MODES = {"constant": "", "reflect": "REFLECT", "symmetric": "SYMMETRIC"}


@dataclass
class NumpyCall:
    w: Writer
    call: ast.Call
    op: Record
    given: dict[str, ast.expr]
    dtype: DType  # of the operands
    result: DType

    def operand(self, key: str, dtype: DType = "") -> str:
        """An op takes its dtype from its first operand, so that one must not be a bare number."""
        w, node, dtype = self.w, self.given[key], dtype or self.dtype
        if w.dtype_of(node) == dtype and w.is_tensor(node):
            return w.code(node)
        operands = [self.given[name] for name in self.op.operands if name in self.given]
        peer = next((n for n in operands if w.is_tensor(n) and w.dtype_of(n) == dtype), None)
        if dtype == "bool" and w.is_tensor(node):
            is_stack = w.holds(node, Stack)
            return as_dtype(w, node, dtype) if is_stack else conditions.truth(w, node)
        strong = node is operands[0] or not any(map(w.is_tensor, operands))
        text = as_dtype(w, node, dtype, peer, strong)
        indexed = f"${key}[" in self.op.template or self.op.template.startswith(("$", "-$"))
        if indexed and w.holds(node, Seq):
            return w.call("tf.convert_to_tensor", text)
        return text

    def strong(self, key: str) -> str:
        """An argument in the operands' dtype, even where it is a bare number."""
        return as_dtype(self.w, self.given[key], self.dtype, strong=True)

    def code(self, key: str, default: str = "") -> str:
        return self.w.code(self.given[key]) if key in self.given else default

    def constant(self, key: str, default: object) -> object:
        return self.w.constant(self.given[key]) if key in self.given else default

    def rank(self, key: str) -> int | None:
        return self.w.rank(self.given[key])

    def need_rank(self, key: str) -> int:
        rank = self.rank(key)
        if rank is None:
            raise self.w.refusal(
                Cause.RANK_UNSEEN, f"the rank in {self.w.quoted(self.call)} is not in sight"
            )
        return rank

    def rest(self) -> str:
        return ", ".join(
            f"{key}={self.code(key)}" for key in ("axis", "keepdims") if key in self.given
        )

    def flat(self, text: str, key: str = "x") -> str:
        return text if self.rank(key) == 1 else self.w.fill("tf.reshape($x, [-1])", x=text)


def write(c: NumpyCall) -> tuple[str, DType]:
    """Return the code, and the dtype that it gives."""
    for family in (_rounding, _creation, _selection, _algebra, _axes, _arrangement, _joining):
        if written := family(c):
            return written if isinstance(written, tuple) else (written, c.dtype)
    raise c.w.refuse_use(c.call)


def with_ddof(c: NumpyCall, x: str) -> str:
    count = c.w.fill("tf.reduce_sum(tf.ones_like($x), $rest)", x=x, rest=c.rest())
    divisor = "($count - $ddof)" if c.constant("ddof", 0) == 1 else "tf.maximum($count - $ddof, 0)"
    variance = c.w.fill(
        f"tf.math.reduce_variance($x, $rest) * $count / {divisor}",
        x=x, rest=c.rest(), count=c.w.reusable(count, "count"), ddof=c.code("ddof"),
    )  # fmt: skip
    return c.w.call("tf.sqrt", variance) if c.op.name == "std" else variance


def _rounding(c: NumpyCall) -> str | None:
    w, name = c.w, c.op.name
    if name not in ("floor", "ceil", "trunc", "round", "nan_to_num"):
        return None
    x = c.operand("x")
    if dtypes.kind(c.dtype) in "bi":
        return x if c.constant("decimals", 0) == 0 else None
    if dtypes.kind(c.dtype) == "?":
        arithmetic.take_for_float(w, c.call)
    if name == "round" and isinstance(digits := c.constant("decimals", 0), int) and digits < 0:
        return w.fill(f"tf.round($x / {10.0**-digits}) * {10.0**-digits}", x=x)  # 0.01 is not exact
    if name == "round" and "decimals" in c.given:
        return w.fill("tf.round($x * 10.0**$n) / 10.0**$n", x=x, n=c.code("decimals"))
    if name == "trunc":
        return w.fill("tf.sign($x) * tf.floor(tf.abs($x))", x=w.reusable(x, "values"))
    if name == "nan_to_num":
        x = w.reusable(x, "values")
        # A step that is run eagerly gets arrays, whose dtypes have no limits.
        of = f"tf.{c.dtype}" if dtypes.is_known(c.dtype) else "tf.as_dtype($x.dtype)"
        finite = "tf.where(tf.math.is_nan($x), tf.zeros_like($x), $x)"
        return w.fill(f"tf.clip_by_value({finite}, {of}.min, {of}.max)", x=x)
    return w.call("tf.math.ceil" if name == "ceil" else f"tf.{name}", x)


def _creation(c: NumpyCall) -> tuple[str, DType] | None:
    w, name = c.w, c.op.name
    source = c.given.get("x")

    def dtype_option() -> str:
        return "" if source and w.dtype_of(source) == c.result else spell(w, c.result)

    match name:
        case "array" | "astype" if source:
            text = c.operand("x", c.result)
            if text[0] in "[(" or (w.holds(source, Seq) and text == w.code(source)):
                text = w.call("tf.convert_to_tensor", text)
            return text, c.result
        case "zeros_like" | "ones_like":
            return w.call(f"tf.{name}", c.code("x"), dtype_option()), c.result
        case "full_like" | "full" if "fill_value" in c.given:
            shape = (
                w.call("tf.shape", c.code("x")) if source else shape_argument(w, c.given["shape"])
            )
            peer = source if dtype_option() == "" else None
            value = as_dtype(w, c.given["fill_value"], c.result, peer, strong=True)
            return w.call("tf.fill", shape, value), c.result
        case "zeros" | "ones":
            option = "" if c.result == "float32" else spell(w, c.result)
            return w.call(f"tf.{name}", shape_argument(w, c.given["shape"]), option), c.result
        case "arange":
            return w.call("tf.range", *_range_bounds(c), f"dtype={spell(w, c.dtype)}"), c.dtype
        case "linspace":
            ends = c.strong("start"), c.strong("stop")
            return w.call("tf.linspace", *ends, c.code("num", "50")), c.dtype
    return None


def _range_bounds(c: NumpyCall) -> list[str]:
    """tf.range fails where NumPy's is empty."""
    w = c.w
    nodes = [c.given[key] for key in c.op.operands if key in c.given]
    bounds = [as_dtype(w, node, c.dtype) for node in nodes]
    step = c.constant("delta", 1)
    if len(nodes) == 1:
        return bounds if w.is_index(nodes[0]) else [w.call("tf.maximum", bounds[0], "0")]
    if not {"start", "limit"} <= c.given.keys():
        raise w.refuse_use(c.call)
    if not isinstance(step, int | float):
        reason = f"{w.quoted(c.call)} is empty if its step leads away, where tf.range fails"
        w.doubt(Cause.ERROR_DIFFERS, reason, may_fail=True)
        return bounds
    start = w.reusable(bounds[0], "start")
    limit = w.call("tf.maximum" if step > 0 else "tf.minimum", c.strong("limit"), start)
    return [start, limit, *bounds[2:]]


def _selection(c: NumpyCall) -> tuple[str, DType] | str | None:
    w = c.w
    match c.op.name:
        case "where" if {"x", "y"} <= set(c.given):
            condition = conditions.truth(w, c.given["condition"])
            x, y = (
                c.strong("x"),
                as_dtype(w, c.given["y"], c.dtype, strong=not w.is_tensor(c.given["x"])),
            )
            return w.call("tf.where", condition, x, y)
        case "clip":
            x = c.operand("x")
            bounds = [key for key in ("a_min", "a_max") if key in c.given]
            low, high = (c.constant(key, None) for key in ("a_min", "a_max"))
            if isinstance(low, int | float) and isinstance(high, int | float) and low <= high:
                return w.call("tf.clip_by_value", x, c.operand("a_min"), c.operand("a_max"))
            for key in bounds:  # in this order, NumPy's upper bound wins over a higher lower one
                x = w.call("tf.maximum" if key == "a_min" else "tf.minimum", x, c.operand(key))
            return x
        case "take" if "indices" in c.given:
            x = c.operand("x")
            x = x if "axis" in c.given else c.flat(x)
            return indexing.taken(w, x, c.given["indices"], c.rest())
        case "bincount":
            minimum = ""
            if "minlength" in c.given:
                minimum = "minlength=" + as_dtype(w, c.given["minlength"], "int32")
            return w.fill(
                "tf.math.bincount($x, $minimum, dtype=tf.int64)", x=c.operand("x"), minimum=minimum
            ), "int64"
        case "searchsorted":
            values = w.reusable(c.strong("v"), "values")
            side = "side=" + c.code("side") if "side" in c.given else ""
            found = "tf.searchsorted($a, tf.reshape($v, [-1]), $side, out_type=tf.int64)"
            return w.fill(
                f"tf.reshape({found}, tf.shape($v))", a=c.operand("a"), v=values, side=side
            ), "int64"
        case "median" | "percentile" | "quantile" if "q" not in c.given or c.rank("q") == 0:
            x = c.operand("x")
            fraction = as_dtype(w, c.given["q"], c.dtype) if "q" in c.given else "0.5"
            if w.holds(c.given.get("axis", c.call), Seq):
                return None
            return w.fill(
                f"{w.names.helper('_quantile')}($x, $fraction{' / 100' * (c.op.name == 'percentile')}, $axis)",
                x=x if "axis" in c.given else c.flat(x), fraction=fraction, axis=c.code("axis", "0"),
            )  # fmt: skip
        case "isclose" | "allclose":
            tolerances = [f"{key}={c.code(key)}" for key in ("rtol", "atol") if key in c.given]
            close = w.call(w.names.helper("_isclose"), c.strong("x"), c.strong("y"), *tolerances)
            return close if c.op.name == "isclose" else w.call("tf.reduce_all", close), "bool"
        case "array_equal":
            first, second = (w.tensor(c.given[key]).shape for key in "xy")
            if first != second or not all(size >= 0 or size == shapes.BATCH for size in first):
                w.doubt(
                    Cause.SHAPE_UNSEEN,
                    "np.array_equal is False for different shapes, where TensorFlow broadcasts",
                )
            return w.fill(
                "tf.reduce_all(tf.equal($x, $y))", x=c.operand("x"), y=c.operand("y")
            ), "bool"
    return None


def _algebra(c: NumpyCall) -> str | None:
    w = c.w
    match c.op.name:
        case "dot" | "matmul":
            a, b = c.operand("a"), c.operand("b")
            left, right = c.rank("a"), c.rank("b")
            if 0 in (left, right):
                return w.fill("$a * $b", a=a, b=b)
            if (left or 0) >= 2 and (right == 2 or (c.op.name == "matmul" and (right or 0) > 2)):
                return w.call("tf.matmul", a, b)
            if right in (1, 2):
                return w.fill("tf.tensordot($a, $b, 1)", a=a, b=b)
            if right is None:
                return w.call(w.names.helper(f"_{c.op.name}"), a, b)
            return w.fill("tf.tensordot($a, $b, [[-1], [-2]])", a=a, b=b)
        case "einsum" if isinstance(c.constant("subscripts", None), str) and c.result != "bool":
            second = c.operand("b") if "b" in c.given else ""
            return w.call("tf.einsum", c.code("subscripts"), c.operand("a"), second)
        case "corrcoef" if "y" in c.given and c.rank("x") == c.rank("y") == 1:
            return w.call(w.names.helper("_corrcoef"), c.operand("x"), c.operand("y"))
        case "tril" | "triu" if "k" not in c.given or isinstance(
            c.given["k"], ast.Constant | ast.UnaryOp
        ):
            k = c.constant("k", 0)
            if not isinstance(k, int):
                return None
            return _triangle(c, k if c.op.name == "tril" else -k)
        case "nansum" | "nanmean":
            return _without_nans(c)
        case "trace" if c.need_rank("x") == 2:
            return w.fill("tf.reduce_sum(tf.linalg.diag_part($x))", x=c.operand("x"))
        case "linalg.norm":
            is_vector = c.rank("x") == 1 or type(c.constant("axis", None)) is int
            if "ord" in c.given and not (is_vector and c.constant("ord", None) != 0):
                return None
            return w.fill(
                "tf.norm($x, $order, $rest)", x=c.operand("x"), order=c.code("ord"), rest=c.rest()
            )
        case "diff" if type(axis := c.constant("axis", -1)) is int:
            x = w.reusable(c.operand("x"), "values")
            before = ":, " * axis if axis >= 0 else "" if c.rank("x") == 1 else "..., "
            after = ", :" * (-1 - axis)
            return w.fill(f"$x[{before}1:{after}] - $x[{before}:-1{after}]", x=x)
    return None


def _triangle(c: NumpyCall, extra: int) -> str:
    """`extra` diagonals beyond the main one are kept. band_part cannot drop that one."""
    x, order = c.operand("x"), 1 if c.op.name == "tril" else -1
    if extra == 0:
        return c.w.fill("tf.linalg.band_part($x, {}, {})".format(*(-1, 0)[::order]), x=x)
    x = c.w.reusable(x, "matrix")
    rows, columns = "tf.range(tf.shape($x)[-2])[:, None]", "tf.range(tf.shape($x)[-1])"
    first, second = (columns, rows)[::order]
    return c.w.fill(f"tf.where({first} - {second} <= {extra}, $x, tf.zeros_like($x))", x=x)


def _without_nans(c: NumpyCall) -> str | None:
    w, kind = c.w, c.w.kind(c.given["x"])
    if kind != "f":
        plain = f"tf.reduce_{c.op.name.removeprefix('nan')}($x, $rest)"
        return None if kind == "?" else w.fill(plain, x=c.operand("x"), rest=c.rest())
    x = w.reusable(c.operand("x"), "values")
    total = "tf.reduce_sum(tf.where(tf.math.is_nan($x), tf.zeros_like($x), $x), $rest)"
    count = " / tf.math.count_nonzero(~tf.math.is_nan($x), $rest, dtype=$x.dtype)"
    return w.fill(total + count * (c.op.name == "nanmean"), x=x, rest=c.rest())


def _axes(c: NumpyCall) -> str | None:
    if c.op.name not in ("swapaxes", "moveaxis") or len(c.given) != 3:
        return None
    w, rank, keys = c.w, c.rank("x"), c.op.parameters[1:]
    old, new = (_listed_axes(w.value(c.given[key]), rank) for key in keys)
    if rank and old and new and len(old) == len(new):
        if c.op.name == "swapaxes" and old != new:
            old, new = old + new, new + old
        return stacks.with_axes_moved(w, c.operand("x"), rank, dict(zip(new, old, strict=True)))
    if any(c.rank(key) for key in keys):
        return None
    helper = w.names.helper("_swap_axes" if c.op.name == "swapaxes" else "_move_axis")
    return w.call(helper, c.operand("x"), *map(c.code, keys))


def _listed_axes(value: Value, rank: int | None) -> list[int]:
    """Empty unless they are all known, and in range."""
    axes = [
        known(item, None) for item in (value.items or () if isinstance(value, Seq) else [value])
    ]
    if rank and all(type(axis) is int and -rank <= axis < rank for axis in axes):
        return [axis % rank for axis in axes]
    return []


def _arrangement(c: NumpyCall) -> str | None:
    w, name = c.w, c.op.name
    if name not in ("transpose", "flip", "rot90", "roll", "tile", "pad"):
        return None
    x, rank = c.operand("x"), c.rank("x")
    if rank is None and name in ("flip", "rot90", "tile", "pad", "roll"):
        x = w.reusable(x, "values")
    rank_text = str(rank) if rank is not None else w.fill("$x.shape.rank", x=x)
    match name:
        case "transpose":
            axes = w.value(c.given["perm"]) if "perm" in c.given else None
            if isinstance(axes, Seq) and any(known(axis, 0) < 0 for axis in axes.items or ()):
                order = [known(axis, None) for axis in axes.items or ()]
                if None in order:
                    return None
                return w.call("tf.transpose", x, str([axis % len(order) for axis in order]))
            return w.call("tf.transpose", x, c.code("perm"))
        case "flip":
            if "axis" in c.given:
                is_listed = w.holds(c.given["axis"], Seq)
                return w.call(
                    "tf.reverse", x, c.code("axis") if is_listed else f"[{c.code('axis')}]"
                )
            every_axis = f"list(range({rank_text}))" if rank is None else str(list(range(rank)))
            return w.call("tf.reverse", x, every_axis)
        case "rot90" if rank in (2, 3):
            image = x if rank == 3 else w.fill("$x[..., None]", x=x)
            turns = as_dtype(w, c.given["k"], "int32") if "k" in c.given else ""
            turned = w.call("tf.image.rot90", image, turns)
            return turned if rank == 3 else f"{turned}[..., 0]"
        case "roll" if "axis" in c.given or rank == 1:
            return w.call("tf.roll", x, c.code("shift"), c.code("axis", "0"))
        case "roll":
            return w.fill(
                "tf.reshape(tf.roll(tf.reshape($x, [-1]), $shift, 0), tf.shape($x))",
                x=w.reusable(x, "values"),
                shift=c.code("shift"),
            )
        case "tile":
            counts = c.given["reps"]
            written = counts.elts if isinstance(counts, ast.List | ast.Tuple) else [counts]
            listed = [as_dtype(w, n, "int32") for n in written]
            if rank is None or (written == [counts] and w.rank(counts) != 0):
                return w.call(w.names.helper("_tile"), x, w.code(counts))
            if len(listed) > rank:
                x = w.fill(f"$x[{', '.join(['None'] * (len(listed) - rank))}]", x=x)
            return w.call("tf.tile", x, f"[{', '.join(['1'] * (rank - len(listed)) + listed)}]")
        case "pad" if (mode := c.constant("mode", "constant")) in _PAD_MODES:
            return _pad(c, x, rank_text, _PAD_MODES[str(mode)])
    return None


def _pad(c: NumpyCall, x: str, rank: str, mode: str) -> str | None:
    w, widths = c.w, c.given["pad_width"]
    depth = w.rank(widths)
    text = as_dtype(w, widths, "int32") if w.lifted(widths) else w.code(widths)
    if depth not in (0, 1, 2) or (
        "constant_values" in c.given and w.rank(c.given["constant_values"]) != 0
    ):
        return None
    if depth < 2:
        pair = f"[{text}, {text}]" if depth == 0 else text
        text = (
            f"[{', '.join([pair] * int(rank))}]"
            if rank.isdigit()
            else w.fill("[$pair] * $rank", pair=pair, rank=rank)
        )
    options = [f"mode={w.literal(mode)}"] * bool(mode)
    if "constant_values" in c.given:
        options.append("constant_values=" + as_dtype(w, c.given["constant_values"], c.dtype))
    return w.fill("tf.pad($x, $widths, $options)", x=x, widths=text, options=", ".join(options))


def _joining(c: NumpyCall) -> str | None:
    w, name = c.w, c.op.name
    if name == "append":
        x, values = c.strong("x"), c.strong("values")
        if "axis" not in c.given:
            x, values = c.flat(x), c.flat(values, "values")
        return w.fill(
            "tf.concat([$x, $values], $axis)", x=x, values=values, axis=c.code("axis", "0")
        )
    if name not in ("concatenate", "hstack", "vstack", "stack"):
        return None
    node = c.given["values"]
    axis = c.code("axis", "0")
    if name in ("hstack", "vstack") and isinstance(node, ast.List | ast.Tuple):
        return _stack_listed(c, node.elts, 1 + (name == "vstack"))
    if name in ("hstack", "vstack"):
        item_rank = c.need_rank("values") - 1
        name = "stack" if item_rank == (name == "vstack") else "concatenate"
        axis = "1" if c.op.name == "hstack" and item_rank > 1 else "0"
    values = as_dtype(w, node, c.dtype)
    if not w.holds(node, Seq) or values.startswith(w.names.library("tf") + "."):
        join = stacks.stacked if name == "stack" else stacks.concatenated
        return join(w, c.call, node, values, Code(axis).integer)
    function = "stack" if name == "stack" else "concat"
    return w.fill(f"tf.{function}($values, axis=$axis)", values=values, axis=axis)


def _stack_listed(c: NumpyCall, items: list[ast.expr], least_rank: int) -> str | None:
    """hstack and vstack first give each item the rank that they need."""
    ranks = [c.w.rank(item) for item in items]
    if None in ranks:
        return None
    codes = []
    for item, rank in zip(items, ranks, strict=True):
        code, missing = as_dtype(c.w, item, c.dtype, strong=True), least_rank - (rank or 0)
        if missing > 0 and (rank == 0 or c.w.holds(item, Seq)):
            code = "[" * missing + code + "]" * missing
        elif missing > 0:
            code = c.w.fill("$x[None]", x=code)
        codes.append(code)
    axis = int(least_rank == 1 and (ranks[0] or 0) > 1)
    return c.w.fill(f"tf.concat($values, axis={axis})", values=f"[{', '.join(codes)}]")
