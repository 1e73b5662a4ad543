"""Lookups by a tensor: a hash table where one can work, and comparison or gather elsewhere."""

from __future__ import annotations

import ast
import struct

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import element_of, key_of, without_none
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Dict,
    Either,
    Instance,
    Role,
    Scalar,
    Seq,
    Span,
    Stack,
    Tensor,
    Unknown,
    Value,
    constant,
    is_graph_valued,
    is_none,
    is_real,
    known,
    parts,
    text_kind,
)
from graphsafe.analysis.python.lookups import UNSEEN_MAPPING
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.checks import effects, errors, targets
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import as_dtype, cast, spell, sure_tensor
from graphsafe.lowering.core.syntax import has_starred, passed_to, sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import indexing
from graphsafe.lowering.values.conditions import negated
from graphsafe.rewrite.code import ATOM, Code

_FLOAT32_MAX = 3.4e38


class _Key:
    """The key of a lookup, as a tensor that has lost nothing to a conversion."""

    dtype: DType

    def __init__(self, w: Writer, node: ast.expr, container: ast.expr) -> None:
        held = without_none(w.value(container))
        self.items: Value = held
        if isinstance(held, Dict | Seq):
            self.items = key_of(held) if isinstance(held, Dict) else element_of(held)
        value = w.value(node)
        if not isinstance(value, Tensor):
            raise w.refuse_use(w.parent(node))
        node, is_one_number = _unwrapped(w, node)
        if (number := sole_argument(w, node, "builtins.int")) and _is_numeric(w, number):
            # AutoGraph's own int() gives an int32, in which a large id wraps around.
            node, is_one_number = number, True
            self.text, self.dtype = cast(w, w.code(node), w.dtype_of(node), "int64"), "int64"
        else:
            self.text, self.dtype = sure_tensor(w, node), w.dtype_of(node)
            if _is_variable(w, node):
                self.text = w.call("tf.convert_to_tensor", self.text)
        is_hashed = isinstance(held, Dict) or getattr(held, "kind", "") == "set"
        is_one_number = is_one_number or (not is_hashed and _is_sought_whole(w, node, held))
        if is_one_number:
            self.text = _as_scalar(w, node, self.text)
        self.is_scalar = (is_one_number or w.rank(node) == 0) and not w.batched
        kind, item_kind = dtypes.kind(self.dtype), dtypes.kind(to_tensor(self.items).dtype)
        wanted = python_type(self.items) or dtypes.PYTHON_TYPE.get(item_kind, "")
        if isinstance(self.items, Seq | Instance | Either) and not (isinstance(held, Instance)):
            raise w.refusal(
                Cause.PYTHON_OBJECT,
                f"the keys of {w.quoted(container)} are not all numbers or all strings",
            )
        if (wanted in ("str", "bytes") and kind in "bif") or (
            wanted in ("int", "float") and kind == "s"
        ):
            raise w.refusal(
                Cause.NEVER_MATCHES,
                f"the key and {w.quoted(container)} hold different types, so it never matches",
            )
        self.mismatch = {text_kind(value), text_kind(self.items)} == {"str", "bytes"}
        _check_keys(w, container, held, kind, text_kind(value) == "bytes")
        if is_real(value) and not is_hashed and isinstance(held, Seq):
            _check_items_fit(w, container, held, self.dtype)
        exact = not is_real(value) and (is_hashed or value.role is Role.NUMBER)
        if (exact and (kind == "f" or (kind == "?" and wanted == "float"))) or (
            kind in "bi" and wanted == "float"
        ):
            self.text, self.dtype = cast(w, self.text, self.dtype, "float64"), "float64"
        elif kind == "b" and wanted == "int":
            self.text, self.dtype = cast(w, self.text, self.dtype, "int64"), "int64"
        self.is_hashable = dtypes.kind(self.dtype) in "is" or wanted in ("str", "bytes")

    def check_types_meet(self, w: Writer, node: ast.AST) -> None:
        if self.mismatch:
            raise w.refusal(
                Cause.NEVER_MATCHES,
                f"{w.quoted(node)} compares bytes with str, so eagerly it never matches; decode the key first",
            )


def _check_keys(
    w: Writer, container: ast.expr, held: Value, kind: dtypes.Kind, is_bytes: bool
) -> None:
    """The keys become one constant in the dtype of the key that is sought, and must lose nothing."""
    if isinstance(held, Dict):
        keys = [key_of(held)] if held.items is None else list(map(constant, held.items))
    else:
        keys = parts(held) if isinstance(held, Seq) else [held] * isinstance(held, Tensor)
    types = {
        python_type(key) or dtypes.PYTHON_TYPE.get(dtypes.kind(to_tensor(key).dtype), "any")
        for key in keys
    }
    if "any" in types:
        # A key of another type stops the trace, which matters only where the code works today.
        works = w.draft.runs_today or not all(frame.traced for frame in w.all_frames(container))
        if (works or is_bytes) and held is not UNSEEN_MAPPING:
            w.doubt(
                Cause.VALUE_UNSEEN,
                f"the keys of {w.quoted(container)} are not in sight, and are taken to be of the type that is sought",
            )
    elif (len(types) > 1 and types != {"int", "float"}) or (types == {"bool"} and kind != "b"):
        raise w.refusal(
            Cause.DTYPES_DIFFER, f"{w.quoted(container)} has keys of another type than is sought"
        )
    limit = 2**53 if "float" in types or kind == "f" else 2**63
    for number in (known(key, None) for key in keys):
        is_compared_as_float = type(number) is int or (type(number) is float and kind == "i")
        if is_compared_as_float and abs(number) != float("inf") and abs(number) >= limit:
            raise w.refusal(
                Cause.TOO_NARROW, f"no tensor tells the key {number} from its neighbours"
            )


def _is_numeric(w: Writer, node: ast.expr) -> bool:
    return w.is_real(node) and w.kind(node) != "s"


def _is_variable(w: Writer, node: ast.expr) -> bool:
    """A Keras 3 variable is no tensor: it cannot be an index, and its dtype is a string."""
    value = w.value(node)
    return isinstance(value, Tensor) and (value.role is Role.VARIABLE or value.site is not None)


def _check_items_fit(w: Writer, container: ast.expr, held: Seq, dtype: DType) -> None:
    """To compare them with a tensor, TensorFlow wraps Python ints into its dtype, or fails."""
    if dtypes.kind(dtype) == "i" and dtypes.is_known(dtype):
        numbers = [number for part in parts(held) if type(number := known(part)) is int]
        if not all(dtypes.fits(number, dtype) for number in numbers):
            w.doubt(
                Cause.ROUNDING, f"{w.quoted(container)} has an item that does not fit in {dtype}"
            )


def _is_sought_whole(w: Writer, node: ast.expr, held: Value) -> bool:
    """Python finds a key in a sequence only if it has one item, and then gives one answer."""
    shape = w.tensor(node).shape
    if w.batched or set(shape) <= {1}:
        return not w.batched
    if isinstance(held, Tensor):
        w.doubt(
            Cause.A_CHOICE if w.rank(node) else Cause.RANK_UNSEEN,
            f"each item of {w.quoted(node)} is sought on its own, where NumPy gives one answer",
        )
        return False
    is_whole = isinstance(held, Seq) and (w.rank(node) is None or w.draft.runs_today)
    if is_whole and (w.rank(node) or any(isinstance(n, ast.Slice) for n in w.derivation(node))):
        w.doubt(Cause.SHAPE_UNSEEN, f"{w.quoted(node)} may be empty, and Python then finds nothing")
    return is_whole


def _as_scalar(w: Writer, node: ast.expr, text: str) -> str:
    """Code for a node that has one item, whatever its rank."""
    if w.rank(node) == 0:
        return text
    if w.batched:
        raise w.refuse_use(w.parent(node))
    return w.fill("tf.reshape($x, [])", x=text)


def _unwrapped(w: Writer, node: ast.expr) -> tuple[ast.expr, bool]:
    """Look through `int()`, `.numpy()` and `.item()`, and say whether they took out one number."""
    is_one_number = False
    while isinstance(node, ast.Call):
        number = sole_argument(w, node, "builtins.int")
        if number and w.kind(number) == "i":
            node, is_one_number = number, True
        elif (
            isinstance(node.func, ast.Attribute)
            and node.func.attr in ("numpy", "item")
            and not node.args
        ):
            is_one_number |= node.func.attr == "item"
            node = node.func.value
        else:
            break
    return node, is_one_number


def _check_container(w: Writer, container: ast.expr, node: ast.AST) -> Value:
    held = without_none(w.value(container))
    if isinstance(held, Instance):
        if held.external.startswith("pd."):
            raise w.refusal(
                Cause.NEVER_MATCHES,
                "`in` on a pandas object tests its index, not its values; say which, with set(s) or set(s.index)",
            )
        raise w.refuse_use(node)
    if isinstance(held, Scalar):
        raise w.refuse_use(node)
    if isinstance(held, Unknown | Either):
        w.doubt(
            Cause.VALUE_UNSEEN, f"what {w.quoted(container)} holds is not in sight", may_fail=True
        )
    homes = [frame.facts.get(container) for frame in w.frames(container)]
    for event in w.index.by_hazard[Hazard.STATE]:
        if event.values[0] in homes:
            raise w.refusal(
                Cause.RUNS_ONCE,
                f"traced code changes {w.quoted(container)}, so no constant table can stand for it",
            )
    return held


def _table_works(w: Writer, node: ast.AST, held: Value, key: _Key) -> bool:
    """A table that no object tracks cannot be exported, and XLA has none.

    One that can be serialized is never freed, so it does not suit code that also runs eagerly.
    """
    is_hashed = isinstance(held, Dict) or getattr(held, "kind", "") == "set"
    modes = [frame.mode for frame in w.traced_frames(node)]
    project = w.analysis.world.targets
    may_be_exported = project.exported and any(not mode.data for mode in modes)
    leaks = project.serialized and not all(frame.traced for frame in w.all_frames(node))
    is_barred = may_be_exported or leaks or w.under_xla(node) or any(mode.keras for mode in modes)
    return is_hashed and key.is_hashable and not is_barred


def membership(w: Writer, node: ast.Compare) -> str:
    if len(node.ops) > 1:
        raise w.refuse_use(node)
    container = node.comparators[0]
    held = _check_container(w, container, node)
    if w.is_tensor(container) or any(map(is_graph_valued, parts(held))):
        test = _among_tensors(w, node.left, container)
    else:
        key = _Key(w, node.left, container)
        key.check_types_meet(w, node)
        items = w.code(container)
        if (
            isinstance(container, ast.Call)
            and w.callee(container) == "builtins.range"
            and len(container.args) < 3
            and dtypes.kind(key.dtype) == "i"
        ):
            test = _in_range(w, key, container)
        elif _table_works(w, node, held, key):
            test = w.call(w.names.helper("_contains"), items, key.text)
        elif _compares_directly(w, key, container):
            items = f"[{Code(items).items}]" if isinstance(container, ast.Set) else items
            test = w.fill("tf.reduce_any(tf.equal($key, $items))", key=key.text, items=items)
        else:
            if isinstance(held, Tensor) and w.rank(container) != 1:
                items = w.fill("$x.ravel()", x=items)
            matches = w.call(w.names.helper("_matches"), items, key.text)
            test = w.fill("tf.reduce_any($x, axis=-1)", x=matches)
    return negated(w, node, test) if isinstance(node.ops[0], ast.NotIn) else test


def _compares_directly(w: Writer, key: _Key, container: ast.expr) -> bool:
    """Can written-out constants take the key's dtype without loss?"""
    if not (
        key.is_scalar and isinstance(container, ast.List | ast.Tuple | ast.Set) and container.elts
    ):
        return False
    values = [w.constant(item) for item in container.elts]
    if key.dtype in ("int32", "int64"):
        return all(type(value) is int and abs(value) < 2**31 for value in values)
    is_enclosed = w.text(container)[0] in "([{"
    return (
        is_enclosed
        and key.dtype == "string"
        and all(isinstance(value, str | bytes) for value in values)
    )


def _in_range(w: Writer, key: _Key, call: ast.Call) -> str:
    is_usable = key.dtype in ("int32", "int64")
    text = w.reusable(key.text if is_usable else cast(w, key.text, key.dtype, "int64"), "key")
    start, stop = ["0", *map(w.code, call.args)][-2:]
    return w.fill("tf.logical_and($key >= $start, $key < $stop)", key=text, start=start, stop=stop)


def _among_tensors(w: Writer, needle: ast.expr, container: ast.expr) -> str:
    dtype = w.dtype_of(container)
    if (
        w.is_tensor(needle)
        and not w.is_real(container)
        and not any(map(is_real, parts(w.value(container))))
    ):
        dtype = dtypes.promote(dtype, w.dtype_of(needle))
    if w.batched:
        key, items = as_dtype(w, needle, dtype), as_dtype(w, container, dtype)
        return w.fill("tf.reduce_any(tf.equal($x[..., None], $y), axis=-1)", x=key, y=items)
    if getattr(w.value(container), "kind", "") == "set":
        raise w.refuse_use(container)
    peer = container if w.is_tensor(container) else None
    items = w.code(container) if dtype == w.dtype_of(container) else as_dtype(w, container, dtype)
    return w.fill(
        "tf.reduce_any(tf.equal($items, $x))", items=items, x=as_dtype(w, needle, dtype, peer)
    )


def _value_dtype(w: Writer, node: ast.AST, values: list[Value], may_be_empty: bool = False) -> str:
    """The dtype argument for the container's values; empty where TensorFlow's guess is right."""
    result = w.value(node)
    if not isinstance(result, Tensor | Stack):
        raise w.refusal(
            Cause.PYTHON_OBJECT,
            f"{w.quoted(node)} picks a Python object, which a graph cannot hold",
        )
    leaves = [leaf for value in values for leaf in parts(value) or [value]]
    if any(to_tensor(leaf).span is Span.WIDE for leaf in leaves if isinstance(leaf, Scalar)):
        w.need_int64()
    numbers = [known(leaf, None) for leaf in leaves]
    if any(type(number) is int and not -(2**63) <= number < 2**63 for number in numbers):
        raise w.refusal(Cause.TOO_NARROW, f"a value of {w.quoted(node)} does not fit in int64")
    is_float = dtypes.kind(w.dtype(result)) == "f" and all(isinstance(v, Scalar) for v in leaves)
    sizes = [abs(number) for number in numbers if type(number) is float]
    is_out_of_range = any(0 < size < 1e-37 or 1e38 < size < float("inf") for size in sizes)
    is_rounded = is_float and not all(map(_fits_float32, numbers))
    if is_rounded and (is_out_of_range or not _ends_as_float32(w, node)):
        w.need_float64()
    if (
        len({len(parts(value)) for value in values if isinstance(value, Seq)}) > 1
        or len({to_tensor(v).shape for v in values if shapes.is_known(to_tensor(v).shape)}) > 1
    ):
        raise w.refusal(
            Cause.SHAPES_DIFFER, f"the values that {w.quoted(node)} picks from differ in shape"
        )
    types = {python_type(leaf) for leaf in leaves}
    if any(isinstance(leaf, Scalar) and leaf.type == "any" for leaf in leaves):
        w.doubt(
            Cause.DTYPE_UNSEEN, f"the values that {w.quoted(node)} picks from may differ in type"
        )
    elif len(types - {""}) > 1 and types - {""} != {"int", "float"}:
        raise w.refusal(
            Cause.DTYPES_DIFFER, f"the values that {w.quoted(node)} picks from differ in type"
        )
    dtype = w.dtype(result)
    is_needed = dtype in ("int64", "float64") or (may_be_empty and dtype != "int32")
    return spell(w, dtype) if is_needed and dtypes.is_known(dtype) and "" not in types else ""


def _fits_float32(number: float | None) -> bool:
    if number is None or (abs(number) > _FLOAT32_MAX and abs(number) != float("inf")):
        return False
    return number != number or bool(struct.unpack("f", struct.pack("f", number))[0] == number)


def _ends_as_float32(w: Writer, node: ast.AST, depth: int = 4) -> bool:
    """Does each use round the number to float32 at once, as the eager code does?"""

    def rounds(user: ast.AST) -> bool:
        if isinstance(user, ast.Tuple | ast.Dict | ast.IfExp):
            return _ends_as_float32(w, user, depth - 1)
        if isinstance(user, ast.Return | ast.Lambda):
            helpers = [f for f in w.frames(node) if f not in w.analysis.traces_entering]
            return all(
                caller.module is w.module and _ends_as_float32(w, site, depth - 1)
                for frame in helpers
                for caller, site in w.analysis.callers[frame]
            )
        sides = [side for side in ast.iter_child_nodes(user) if w.is_real(side)]
        is_operator = isinstance(user, ast.BinOp | ast.Compare | ast.AugAssign)
        return is_operator and any(w.dtype_of(side) == "float32" for side in sides)

    is_test = isinstance(parent := w.parent(node), ast.IfExp) and parent.test is node
    return depth > 0 and not is_test and all(map(rounds, w.consumers(node)))


def _is_guarded(w: Writer, node: ast.AST) -> bool:
    """Might a condition on a tensor keep the code from ever running?"""
    tests = (
        getattr(each, "test", each)
        for frame in w.analysis.frames_above(w.traced_frames(node))
        if frame.traced and frame.module is w.module
        for each in ast.walk(frame.node)
        if isinstance(each, ast.If | ast.IfExp | ast.BoolOp)
    )
    return any(map(w.is_tensor, tests))


def picks_callable(w: Writer, node: ast.AST) -> bool:
    """The lookup then gives a position, which only a call can use."""
    picks = w.holds(node, Either) and w.lifted(node)
    if picks and not all(isinstance(user, ast.Call) for user in w.consumers(node)):
        raise w.refusal(Cause.PYTHON_OBJECT, f"a tensor cannot hold what {w.quoted(node)} gives")
    return picks


def mapping_item(
    w: Writer,
    node: ast.Subscript | ast.Call,
    container: ast.expr,
    key_node: ast.expr,
    default: ast.expr | None,
) -> str:
    """`mapping[key]` and `mapping.get(key, default)`."""
    held = _check_container(w, container, node)
    held = held if isinstance(held, Dict) else UNSEEN_MAPPING
    key = _Key(w, key_node, container)
    if held.has_factory and isinstance(node, ast.Subscript):
        return _with_factory(w, node, held, key)
    if isinstance(node, ast.Call):
        key.check_types_meet(w, node)
        if default is None or is_none(w.value(default)):
            raise w.refusal(
                Cause.PYTHON_OBJECT,
                f"{w.quoted(node)} gives None for a missing key, which a graph cannot",
            )
    else:
        w.heed(errors.check_uncaught(w, node, "KeyError LookupError"))
        w.heed(effects.check_assertions_kept(w, node, "a missing key"))
        w.heed(targets.check_converted_assertion(w, node, "a missing key"))
    mapping = w.code(container)
    if picks_callable(w, node) and default is None:
        return w.call(w.names.helper("_index"), mapping, key.text)
    values = [*parts(held), w.value(default)] if default else [*parts(held)] or [UNKNOWN]
    if w.holds(node, Unknown):
        raise w.refusal(Cause.VALUE_UNSEEN, f"the values of {w.quoted(container)} are not in sight")
    may_be_empty = default is None and not held.items and _is_guarded(w, node)
    dtype = _value_dtype(w, node, values, may_be_empty)
    has_tensors = _has_tensors(values)
    if _table_works(w, node, held, key) and all(isinstance(value, Scalar) for value in values):
        if default is None:
            helper = w.names.helper("_lookup_item" if may_be_empty else "_lookup")
            return w.call(helper, mapping, key.text, dtype)
        return w.call(w.names.helper("_lookup_or"), mapping, key.text, w.code(default), dtype)
    if may_be_empty:
        w.doubt(Cause.ERROR_DIFFERS, f"the graph cannot be built if {w.quoted(container)} is empty")
    mapping = w.reusable(mapping, "mapping")
    if default is not None and w.is_tensor(default) and not any(map(is_graph_valued, parts(held))):
        _check_held_by(w, container, parts(held), w.dtype_of(node))
        return _with_tensor_default(w, node, mapping, key, default)
    listed = (
        w.fill("[*$mapping.values(), $default]", mapping=mapping, default=w.code(default))
        if default
        else w.fill("list($mapping.values())", mapping=mapping)
    )
    table = w.fill(
        "tf.stack($x)" if has_tensors else "tf.constant($x, $dtype)", x=listed, dtype=dtype
    )
    finder = w.names.helper("_index_or_end" if default else "_index")
    return w.call("tf.gather", table, w.call(finder, mapping, key.text))


def _has_tensors(values: list[Value]) -> bool:
    return any(isinstance(v, Tensor) and (is_graph_valued(v) or v.shape) for v in values)


def _with_factory(w: Writer, node: ast.Subscript, held: Dict, key: _Key) -> str:
    """A defaultdict or a Counter makes up the value of a missing key."""
    key.check_types_meet(w, node)
    if not (_table_works(w, node, held, key) and isinstance(held.element, Scalar)):
        raise w.refusal(
            Cause.RUNS_ONCE, f"{w.quoted(node.value)} makes up a value for a missing key"
        )
    w.doubt(
        Cause.TYPE_CHANGES, f"{w.quoted(node.value)} no longer gains the keys that it is asked for"
    )
    mapping = w.reusable(w.code(node.value), "mapping")
    return w.fill(
        f"{w.names.helper('_lookup_or')}($mapping, $key, $mapping.copy()[None], $dtype)",
        mapping=mapping, key=key.text, dtype=_value_dtype(w, node, [held.element]),
    )  # fmt: skip


def _check_held_by(w: Writer, container: ast.expr, values: list[Value], dtype: DType) -> None:
    """The values take the dtype of a default that is a tensor, in which they could wrap around."""
    if dtypes.kind(dtype) != "i" or not dtypes.is_known(dtype):
        return
    low = 0 if dtypes.is_unsigned(dtype) else -(2 ** (dtypes.bits(dtype) - 1))
    fitting = range(low, low + 2 ** dtypes.bits(dtype))
    for value in values:
        number = known(value, None)
        if python_type(value) == "float" or (type(number) is int and number not in fitting):
            raise w.refusal(Cause.TOO_NARROW, f"a value of {w.quoted(container)} is no {dtype}")
        if number is None and dtype != "int64":
            w.doubt(
                Cause.VALUE_UNSEEN, f"the values of {w.quoted(container)} may not fit in {dtype}"
            )


def _with_tensor_default(
    w: Writer, node: ast.AST, mapping: str, key: _Key, default: ast.expr
) -> str:
    """`remap.get(label, label)`."""
    dtype = w.dtype_of(node)
    fallback = w.reusable(as_dtype(w, default, dtype), "default")
    index = w.reusable(w.call(w.names.helper("_index_or_end"), mapping, key.text), "index")
    padding = '""' if dtype == "string" else "0"
    return w.fill(
        f"tf.where($index < len($mapping), tf.gather(tf.constant([*$mapping.values(), {padding}], $default.dtype), $index), $default)",
        index=index, mapping=mapping, default=fallback,
    )  # fmt: skip


def sequence_item(w: Writer, node: ast.Subscript) -> str:
    """`items[index]`, for a list, a tuple or a NumPy constant."""
    held = _check_container(w, node.value, node)
    w.heed(errors.check_uncaught(w, node, "IndexError LookupError"))
    if w.under_xla(node):
        w.doubt(Cause.XLA_DIFFERS, "XLA clamps an index that is out of range, where Python fails")
    items = w.code(node.value)
    index, is_one_number = _unwrapped(w, node.slice)
    if isinstance(held, Tensor):
        if _is_variable(w, index) and w.kind(index) == "i" and w.rank(index) == 0:
            return w.call("tf.gather", items, indexing.positions(w, index, w.call("len", items)))
        if is_one_number and w.rank(index) != 0:
            return w.subscript(w.call("tf.constant", items), _list_index(w, index, is_one_number))
        return indexing.array_subscript(w, node, w.call("tf.constant", items))
    if picks_callable(w, node):
        # Unlike switch_case, indexing counts from the end and fails out of range.
        return w.fill(
            "tf.range(len($items))[$index]", items=items, index=_list_index(w, index, is_one_number)
        )
    if w.holds(node, Unknown):
        raise w.refusal(Cause.VALUE_UNSEEN, f"the items of {w.quoted(node.value)} are not in sight")
    dtype = _value_dtype(w, node, parts(held))
    if _has_tensors(parts(held)):
        if not shapes.is_known(to_tensor(element_of(held)).shape if isinstance(held, Seq) else ()):
            w.doubt(
                Cause.SHAPE_UNSEEN,
                f"the tensors in {w.quoted(node.value)} are stacked, so they must have one shape",
                may_fail=True,
            )
        table = w.call("tf.stack", as_dtype(w, node.value, w.dtype_of(node)))
    else:
        listed = items if getattr(held, "kind", "") in ("list", "tuple") else w.call("list", items)
        table = w.call("tf.constant", listed, dtype)
    if (w.rank(index) and not is_one_number) or w.batched:
        return w.call("tf.gather", table, indexing.positions(w, index, w.call("len", items)))
    return w.subscript(table, _list_index(w, index, is_one_number))


def _list_index(w: Writer, index: ast.expr, is_one_number: bool) -> str:
    dtype = w.dtype_of(index)
    if dtypes.kind(dtype) in "fs":
        raise w.refusal(Cause.DTYPES_DIFFER, f"the index {w.quoted(index)} is not an integer")
    text = w.code(index) if dtype in ("int32", "int64") else as_dtype(w, index, "int64")
    text = w.call("tf.convert_to_tensor", text) if _is_variable(w, index) else text
    return _as_scalar(w, index, text) if is_one_number else text


def position(w: Writer, call: ast.Call, container: ast.expr) -> str:
    """`items.index(key)`."""
    held = _check_container(w, container, call)
    if len(call.args) != 1 or any(map(is_graph_valued, parts(held))):
        raise w.refuse_use(call)
    w.heed(errors.check_uncaught(w, call, "ValueError"))
    w.heed(effects.check_assertions_kept(w, call, "a missing item"))
    w.heed(targets.check_converted_assertion(w, call, "a missing item"))
    key = _Key(w, call.args[0], container)
    text = w.call(w.names.helper("_index"), w.code(container), key.text)
    return cast(w, text, "int32", w.dtype_of(call))


def switch(w: Writer, call: ast.Call) -> str:
    """Call the function or layer that a tensor picks. Its lookup gives the position."""
    picker = w.definition(call.func) if isinstance(call.func, ast.Name) else call.func
    if isinstance(picker, ast.Subscript) and w.is_tensor(picker.slice):
        container = picker.value
    elif isinstance(picker, ast.Call) and w.event(picker, Hazard.RANDOM) and picker.args:
        container = picker.args[0]
    else:
        raise w.refusal(
            Cause.PYTHON_OBJECT,
            f"{w.quoted(call.func)} is a Python object that a graph cannot pick",
        )
    if w.lifted(call) or not w.holds(call, Tensor | Seq | Unknown):
        raise w.refuse_use(call)
    if w.holds(call, Tensor) and dtypes.is_mixed(w.dtype_of(call)):
        raise w.refusal(
            Cause.DTYPES_DIFFER, f"the functions in {w.quoted(container)} return different dtypes"
        )
    w.check_traceable_once(call, [call])
    index = w.code(call.func)
    with w.inside_lambda():
        if isinstance(container, ast.List | ast.Tuple) and not has_starred(container.elts):
            calls = [
                w.fill("lambda: $call", call=_called(w, call, Code(w.code(item)).within(ATOM)))
                for item in container.elts
            ]
            branches = f"[{', '.join(calls)}]"
        else:
            name = w.names.fresh("branch")
            listed = w.code(container) + ".values()" * w.holds(container, Dict)
            branches = w.fill(
                f"[lambda {name}={name}: $call for {name} in $items]",
                call=_called(w, call, name),
                items=listed,
            )
    return w.call("tf.switch_case", index, branches)


def _called(w: Writer, call: ast.Call, function: str) -> str:
    changes = {argument: w.code(argument) for argument in passed_to(call)}
    return w.edit.splice(call, {call.func: function, **changes})
