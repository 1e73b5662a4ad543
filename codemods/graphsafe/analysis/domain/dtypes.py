"""Dtypes. One that is known is its name, and any other is a `Token`."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Literal, NamedTuple, TypeGuard

Kind = Literal["b", "i", "f", "s", "?"]  # as in NumPy, with unsigned under i
MAX_OPTIONS = 5


class Token(NamedTuple):
    """A dtype that is out of sight. Equal tokens are one dtype only if they have an identity."""

    kind: Kind = "?"
    identity: Hashable = None
    options: tuple[DType, ...] = ()  # it is one of these
    is_quotient: bool = False  # it is what that dtype divides to


DType = str | Token
UNKNOWN, SOME_FLOAT = Token(), Token("f")
SOME_COLUMN = Token(identity="column")  # each column of a table has its own, so it equals no other
_KINDS: dict[str, Kind] = {
    "bool": "b", "string": "s", "int": "i", "uint": "i", "float": "f", "bfloat": "f",
}  # fmt: skip
NAMES = {
    **{f"{stem}{bits}": f"{stem}{bits}" for stem in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{name: name for name in ("float16", "float32", "float64", "bfloat16", "bool", "string")},
    "complex64": "complex64", "complex128": "complex128", "double": "float64", "half": "float16",
    "single": "float32", "bool_": "bool", "intp": "int64", "int_": "int64", "float_": "float64",
}  # fmt: skip
# What TensorFlow, and what NumPy, makes of a Python value.
TF_DEFAULT = {
    "int": "int32", "float": "float32", "bool": "bool", "str": "string", "bytes": "string",
}  # fmt: skip
NUMPY_DEFAULT = {**TF_DEFAULT, "int": "int64", "float": "float64"}
PYTHON_TYPE = {"i": "int", "f": "float", "b": "bool", "s": "str"}
_KIND_OF = {name: _KINDS.get(name.rstrip("0123456789"), "?") for name in NAMES.values()}


def token(source: object, of_kind: Kind = "?", part: Hashable = None) -> Token:
    """The dtype of `source`, or of one `part` of it."""
    return Token(of_kind, (id(source), part))


def is_known(dtype: DType) -> TypeGuard[str]:
    return isinstance(dtype, str)


def is_opaque(dtype: DType) -> bool:
    """Not even its kind is known."""
    return isinstance(dtype, Token) and dtype.kind == "?"


def has_identity(dtype: DType) -> bool:
    return isinstance(dtype, str) or dtype.identity is not None


def is_unsigned(dtype: DType) -> bool:
    return is_known(dtype) and dtype.startswith("uint")


def is_mixed(dtype: DType) -> bool:
    return isinstance(dtype, Token) and bool(dtype.options)


def same(first: DType, second: DType) -> bool:
    return first == second and has_identity(first) and first != SOME_COLUMN


def kind(dtype: DType) -> Kind:
    return _KIND_OF[dtype] if isinstance(dtype, str) else dtype.kind


def bits(dtype: DType) -> int:
    digits = re.search(r"\d+$", dtype) if is_known(dtype) else None
    return int(digits[0]) if digits else 0


def either(first: DType, second: DType) -> DType:
    """A dtype that is one or the other. The same pair gives the same token."""
    if first == second:
        return first
    common = kind(first) if kind(first) == kind(second) else "?"
    options = (*getattr(first, "options", ()), first, *getattr(second, "options", ()), second)
    if not (has_identity(first) and has_identity(second)) or len(options) > 2 * MAX_OPTIONS:
        return Token(common)
    return Token(common, "either", options)


def promote(first: DType, second: DType) -> DType:
    """NumPy's result type for two arrays."""
    if first == second or second == "bool":
        return first
    if first == "bool":
        return second
    if "float64" in (first, second):
        return "float64"
    if not (is_known(first) and is_known(second)):
        return max(first, second, key=lambda dtype: "is?f".find(kind(dtype)))
    if kind(first) != kind(second):
        number, floating = sorted((first, second), key=lambda dtype: kind(dtype) == "f")
        return max(as_float(number), floating, key=bits)
    if kind(first) == "i" and is_unsigned(first) != is_unsigned(second):
        signed, unsigned = sorted((first, second), key=is_unsigned)
        width = max(bits(signed), 2 * bits(unsigned))
        return f"int{width}" if width <= 64 else "float64"
    return max(first, second, key=bits)


def with_python(dtype: DType, python_type: str) -> DType:
    """NumPy's result type for an array and a Python number."""
    if python_type == "float" and kind(dtype) in "bi":
        return "float64"
    return "int64" if python_type == "int" and dtype == "bool" else dtype


def as_float(dtype: DType) -> DType:
    """The float that NumPy's sqrt, exp and their kin compute in."""
    if kind(dtype) not in "bi":
        return dtype
    return "float16" if dtype == "bool" else f"float{min(2 * (bits(dtype) or 64), 64)}"


def under_rule(rule: str, dtype: DType) -> DType:
    """Apply an operand rule of knowledge/numpy.py."""
    whole = kind(dtype) in "bi"
    match rule:
        case "float":
            return as_float(dtype)
        case "mean":
            return "float64" if whole else dtype
        case "sum":
            return dtype if not whole else "uint64" if is_unsigned(dtype) else "int64"
        case "wide":
            return "float64" if kind(dtype) == "f" else promote("int64", dtype)
        case "same" | "number":
            return dtype
    return rule


def of_op(rule: str, dtype: DType, source: object) -> DType:
    """What an op makes of its operands' dtype. Keras's widths vary by version and by setting."""
    is_float = kind(dtype) == "f"
    match rule:
        case "same":
            return dtype
        case "quotient":
            return tf_quotient(dtype)
        case "floating":  # integers and booleans become floats
            return dtype if is_float else token(source, "f")
        case "fractional":  # integers become floats under some options
            return dtype if is_float else token(source)
        case "numeric":  # booleans become numbers
            return dtype if kind(dtype) in "if" else token(source)
        case "widened":  # booleans and short integers become longer ones
            is_long = is_float or bits(dtype) >= 32
            return dtype if is_long else token(source, "i" if kind(dtype) == "i" else "?")
    return rule or UNKNOWN


def holds_indices(dtype: DType) -> bool:
    """Does a small number that is not negative stay so in this dtype?"""
    return dtype == "bool" or is_unsigned(dtype) or bits(dtype) >= 32


def tf_quotient(dtype: DType) -> DType:
    if kind(dtype) == "i":
        return SOME_FLOAT if not is_known(dtype) else "float32" if bits(dtype) < 32 else "float64"
    if isinstance(dtype, Token) and is_opaque(dtype) and has_identity(dtype):
        return dtype._replace(is_quotient=True)
    return dtype


def fits(number: int, dtype: DType) -> bool:
    low = 0 if is_unsigned(dtype) else -(2 ** (bits(dtype) - 1))
    return bool(low <= number < low + 2 ** bits(dtype))
