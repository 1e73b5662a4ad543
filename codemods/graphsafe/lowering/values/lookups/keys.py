"""The key of a lookup, and the container that it is sought in."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import element_of, key_of, without_none
from graphsafe.analysis.domain.values import (
    Dict,
    Either,
    Instance,
    Role,
    Scalar,
    Seq,
    Tensor,
    Unknown,
    Value,
    constant,
    is_real,
    known,
    parts,
    text_kind,
)
from graphsafe.analysis.python.lookups import UNSEEN_MAPPING
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.casts import cast, sure_tensor
from graphsafe.lowering.core.syntax import sole_argument
from graphsafe.lowering.core.writer import Writer


class Key:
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
        node, is_one_number = unwrapped(w, node)
        if (number := sole_argument(w, node, "builtins.int")) and _is_numeric(w, number):
            # AutoGraph's own int() gives an int32, in which a large id wraps around.
            node, is_one_number = number, True
            self.text, self.dtype = cast(w, w.code(node), w.dtype_of(node), "int64"), "int64"
        else:
            self.text, self.dtype = sure_tensor(w, node), w.dtype_of(node)
            if is_variable(w, node):
                self.text = w.call("tf.convert_to_tensor", self.text)
        is_hashed = isinstance(held, Dict) or getattr(held, "kind", "") == "set"
        is_one_number = is_one_number or (not is_hashed and _is_sought_whole(w, node, held))
        if is_one_number:
            self.text = as_scalar(w, node, self.text)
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
        self.may_be_hashable = self.is_hashable or dtypes.kind(self.dtype) == "?"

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


def is_variable(w: Writer, node: ast.expr) -> bool:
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


def as_scalar(w: Writer, node: ast.expr, text: str) -> str:
    """Code for a node that has one item, whatever its rank."""
    if w.rank(node) == 0:
        return text
    if w.batched:
        raise w.refuse_use(w.parent(node))
    return w.fill("tf.reshape($x, [])", x=text)


def unwrapped(w: Writer, node: ast.expr) -> tuple[ast.expr, bool]:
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


def check_container(w: Writer, container: ast.expr, node: ast.AST) -> Value:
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


def table_works(w: Writer, node: ast.AST, held: Value, key: Key) -> bool:
    """A table that no object tracks cannot be exported, and XLA has none.

    One that can be serialized is never freed, so it does not suit code that also runs eagerly.
    """
    is_hashed = isinstance(held, Dict) or getattr(held, "kind", "") == "set"
    modes = [frame.mode for frame in w.traced_frames(node)]
    project = w.analysis.world.targets
    may_be_exported = project.exported and any(not mode.data for mode in modes)
    leaks = project.serialized and not all(frame.traced for frame in w.all_frames(node))
    is_barred = may_be_exported or leaks or w.under_xla(node) or any(mode.keras for mode in modes)
    return is_hashed and key.may_be_hashable and not is_barred
