"""Dtypes as names. One that is not known is a token: `?`, its kind, and an identity."""

from __future__ import annotations

import re

UNKNOWN = "??"
_KINDS = {"bool": "b", "string": "s", "int": "i", "uint": "i", "float": "f", "bfloat": "f"}
NAMES = {
    **{f"{stem}{bits}": f"{stem}{bits}" for stem in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{name: name for name in ("float16", "float32", "float64", "bfloat16", "bool", "string")},
    "complex64": "complex64", "complex128": "complex128", "double": "float64", "half": "float16",
    "single": "float32", "bool_": "bool", "intp": "int64", "int_": "int64", "float_": "float64",
}  # fmt: skip
# What TensorFlow, and what NumPy, makes of a Python value.
TF_DEFAULT = {
    "int": "int32",
    "float": "float32",
    "bool": "bool",
    "str": "string",
    "bytes": "string",
}
NUMPY_DEFAULT = {**TF_DEFAULT, "int": "int64", "float": "float64"}
PYTHON_TYPE = {"i": "int", "f": "float", "b": "bool", "s": "str"}
_KIND_OF = {name: _KINDS.get(name.rstrip("0123456789"), "?") for name in NAMES.values()}


# The dtype of some column of a table. Each column has its own, so this one equals no other.
SOME_COLUMN = "??column:"


def token(identity: object, of_kind: str = "?") -> str:
    return f"?{of_kind}{id(identity)}"


def is_known(dtype: str) -> bool:
    return dtype[0] != "?"


def same(first: str, second: str) -> bool:
    return first == second and len(first) > 2 and first != SOME_COLUMN


def kind(dtype: str) -> str:
    """Return b, i, f, s, or ? where even that is not known."""
    return dtype[1] if dtype[0] == "?" else _KIND_OF[dtype]


def bits(dtype: str) -> int:
    digits = re.search(r"\d+$", dtype) if is_known(dtype) else None
    return int(digits[0]) if digits else 0


def either(first: str, second: str) -> str:
    """A dtype that is one or the other. The same pair gives the same token."""
    if first == second:
        return first
    common = kind(first) if kind(first) == kind(second) else "?"
    anonymous = min(len(first), len(second)) == 2 or len(first) + len(second) > 80
    return f"?{common}" if anonymous else f"?{common}({first}|{second})"


def promote(first: str, second: str) -> str:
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
    if kind(first) == "i" and first[0] != second[0]:
        signed, unsigned = sorted((first, second))
        width = max(bits(signed), 2 * bits(unsigned))
        return f"int{width}" if width <= 64 else "float64"
    return max(first, second, key=bits)


def with_python(dtype: str, python_type: str) -> str:
    """NumPy's result type for an array and a Python number."""
    if python_type == "float" and kind(dtype) in "bi":
        return "float64"
    return "int64" if python_type == "int" and dtype == "bool" else dtype


def as_float(dtype: str) -> str:
    """The float that NumPy's sqrt, exp and their kin compute in."""
    if kind(dtype) not in "bi":
        return dtype
    return "float16" if dtype == "bool" else f"float{min(2 * (bits(dtype) or 64), 64)}"


def under_rule(rule: str, dtype: str) -> str:
    """Apply an operand rule of knowledge/numpy_ops.py."""
    whole = kind(dtype) in "bi"
    match rule:
        case "float":
            return as_float(dtype)
        case "mean":
            return "float64" if whole else dtype
        case "sum":
            return dtype if not whole else "uint64" if dtype[0] == "u" else "int64"
        case "same" | "number":
            return dtype
    return rule


def tf_quotient(dtype: str) -> str:
    if kind(dtype) != "i":
        return (
            dtype + "/" if dtype.startswith("??") and len(dtype) > 2 and "/" not in dtype else dtype
        )
    return "?f" if not is_known(dtype) else "float32" if bits(dtype) < 32 else "float64"
