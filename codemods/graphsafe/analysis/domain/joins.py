"""Combine the values that reach one place along different paths."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.values import (
    BATCHES,
    MISSING,
    REAL_ROLES,
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    DTypeValue,
    Either,
    External,
    Function,
    Hint,
    Instance,
    Method,
    ModuleValue,
    Partial,
    Role,
    Rows,
    Scalar,
    Seq,
    Slice,
    Span,
    Spec,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    constant,
    is_graph_valued,
    is_none,
    is_real,
    is_symbolic,
    origins_of,
    parts,
    role_of,
    sequence,
    tensors_like,
)

MAX_OPTIONS = 8
MAX_DEPTH = 5


def join(first: Value, second: Value, depth: int = MAX_DEPTH) -> Value:
    """Return `first` itself where it already covers `second`."""
    if first is second:
        return first
    if isinstance(first, Unknown) or isinstance(second, Unknown) or not depth:
        return _join_unknown(first, second)
    joined: Value | None = None
    if isinstance(first, Scalar) and isinstance(second, Scalar):
        joined = _join_scalars(first, second)
    elif isinstance(first, Tensor) and isinstance(second, Tensor):
        joined = _join_tensors(first, second)
    elif isinstance(first, Seq) and isinstance(second, Seq):
        joined = _join_sequences(first, second, depth - 1)
    elif isinstance(first, Dict) and isinstance(second, Dict):
        joined = _join_dicts(first, second, depth - 1)
    elif type(first) is type(second):
        joined = _join_alike(first, second, depth - 1)
    else:
        joined = _join_unlike(first, second) or _join_unlike(second, first)
    if isinstance(joined, (Seq, Dict)):
        share_identity(joined, first, second)
    return joined or _either(first, second)


def share_identity(holder: Value, *others: Value) -> None:
    """A change of the first may be a change of any of the others."""
    if (type(holder) is Seq or type(holder) is Dict) and holder.home and not holder.home.traced:
        for other in others:
            if isinstance(other, (Seq, Dict)) and other.identity is not holder.identity:
                holder.identity |= other.identity


def join_all(values: Iterable[Value], depth: int = MAX_DEPTH) -> Value:
    joined = None
    for value in values:
        joined = value if joined is None else join(joined, value, depth)
    return joined or UNKNOWN


def element_of(container: Seq | Dict, depth: int = MAX_DEPTH) -> Value:
    if container.element is None and container.items:
        container.element = join_all(parts(container), depth)
    return container.element or UNKNOWN


def key_of(mapping: Dict) -> Value:
    if mapping.key is None and mapping.items:
        mapping.key = join_all(map(constant, mapping.items))
    return mapping.key or UNKNOWN


def _join_unknown(first: Value, second: Value) -> Value:
    def hint(value: Value) -> Hint:
        if isinstance(value, Unknown):
            return value.hint
        if is_real(value) and is_symbolic(value):
            return Hint.TENSORS
        return Hint.GRAPH if is_none(value) else Hint.NONE

    weakest, origins = Hint(min(hint(first).value, hint(second).value)), origins_of(first, second)
    if weakest is Hint.TENSORS and not origins:
        return BATCHES if BATCHES in map(tensors_like, (first, second)) else TENSORS
    if isinstance(first, Unknown) and first.hint is weakest and first.origins == origins:
        return first
    return Unknown(weakest, origins=origins) if origins or weakest.value else UNKNOWN


def _join_scalars(first: Scalar, second: Scalar) -> Value | None:
    if first.type == second.type:
        covered = first.value is MISSING or first.value == second.value
        return first if covered else Scalar(first.type)
    types = {first.type, second.type}
    if "none" in types:
        return None
    return Scalar("float" if types == {"int", "float"} else "any")


def _join_tensors(first: Tensor, second: Tensor) -> Value | None:
    role, dtype = first.role, dtypes.either(first.dtype, second.dtype)
    if second.role is not role:
        if Role.DIM in (role, second.role):
            return None
        first_is_wider = _ROLE_ORDER.index(role) < _ROLE_ORDER.index(second.role)
        wider = first if first_is_wider else second
        role = Role.TENSOR if wider.role in REAL_ROLES else wider.role
        if Role.NUMBER in (first.role, second.role):
            dtype = wider.dtype
    elif role is Role.NUMBER and first.dtype != second.dtype:
        dtype = max(first.dtype, second.dtype, key=lambda name: "bif".find(dtypes.kind(name)))
    joined = Tensor(
        dtype,
        shapes.either(first.shape, second.shape),
        role,
        first.symbolic or second.symbolic,
        first.span if first.span is second.span else Span.ANY,
        first.sizes if first.sizes == second.sizes else None,
        first.sometimes_python
        or second.sometimes_python
        or is_graph_valued(first) != is_graph_valued(second),
        is_fed=first.is_fed and second.is_fed,
        origins=origins_of(first, second),
    )
    return first if fingerprint(joined) == fingerprint(first) else joined


_ROLE_ORDER = list(Role)


def _join_sequences(first: Seq, second: Seq, depth: int) -> Value:
    kind = first.kind if first.kind == second.kind else "list"
    ours, theirs, origins = first.items, second.items, origins_of(first, second)
    if ours is not None and theirs is not None and len(ours) == len(theirs):
        items = [join(a, b, depth) for a, b in zip(ours, theirs, strict=True)]
        if items == ours and kind == first.kind:
            return first
        return replace(first, kind=kind, items=items, element=None, origins=origins)
    elements = [element_of(side, depth) for side in (first, second) if parts(side)]
    element = join_all(elements, depth) if elements else None
    if ours is None and element is first.element and kind == first.kind:
        return first
    return replace(first, kind=kind, items=None, element=element, origins=origins)


def _join_dicts(first: Dict, second: Dict, depth: int) -> Value:
    if first.missing or second.missing:  # each answers for a missing key in its own way
        return Either((first, second), origins=origins_of(first, second))
    ours, theirs, origins = first.items, second.items, origins_of(first, second)
    factory = first.has_factory or second.has_factory
    if ours is not None and theirs is not None and ours.keys() == theirs.keys():
        items = {key: join(item, theirs[key], depth) for key, item in ours.items()}
        is_reordered = first.is_reordered or second.is_reordered or list(ours) != list(theirs)
        if items == ours and is_reordered == first.is_reordered:
            return first
        return Dict(
            items, home=first.home, has_factory=factory, origins=origins, is_reordered=is_reordered
        )
    filled = [side for side in (first, second) if parts(side)]
    if not filled:
        return Dict(None, home=first.home, has_factory=factory)
    key = join_all(map(key_of, filled), depth)
    element = join_all((element_of(side, depth) for side in filled), depth)
    if first.items is None and key is first.key and element is first.element:
        return first
    return Dict(None, key, element, first.home, factory, origins=origins)


def _join_alike(first: Value, second: Value, depth: int) -> Value | None:
    if fingerprint(first) == fingerprint(second):
        return first
    origins = origins_of(first, second)
    match first, second:
        case (Stack() as a, Stack() as b) | (Rows() as a, Rows() as b):
            item, length = join(a.item, b.item, depth), shapes.either_size(a.length, b.length)
            symbolic = a.symbolic or b.symbolic
            return replace(a, item=item, length=length, symbolic=symbolic, origins=origins)
        case StaticShape() as a_shape, StaticShape() as b_shape:
            return StaticShape(shapes.either(a_shape.sizes, b_shape.sizes), a_shape.is_list)
        case DTypeValue(a_name), DTypeValue(b_name):
            return DTypeValue(dtypes.either(a_name, b_name))
        case Dataset() as a_data, Dataset() as b_data:
            element = join(a_data.element, b_data.element, depth)
            return Dataset(element, a_data.infinite or b_data.infinite)
        case Slice(a_parts), Slice(b_parts):
            start, stop, step = map(join, a_parts, b_parts)
            return Slice((start, stop, step), origins=origins)
        case Method() as a_method, Method() as b_method if a_method.name == b_method.name:
            receiver = join(a_method.receiver, b_method.receiver, depth)
            return Method(receiver, a_method.name, origins=origins)
    return None


def _join_unlike(first: Value, second: Value) -> Value | None:
    if isinstance(first, Tensor) and isinstance(second, Scalar) and not is_none(second):
        if first.role is Role.DIM:
            return first
        dtype = first.dtype
        if first.role is Role.NUMBER and second.type == "float":
            dtype = dtype if dtypes.kind(dtype) == "f" else "float32"
        if first.sometimes_python and dtype == first.dtype:
            return first
        return replace(first, dtype=dtype, sometimes_python=True, sizes=None, span=Span.ANY)
    if isinstance(first, Stack) and isinstance(second, Seq) and second.site in first.origins:
        return first
    return None


def _either(first: Value, second: Value) -> Value:
    options = list(first.options) if isinstance(first, Either) else [first]
    count = len(options)
    for option in second.options if isinstance(second, Either) else (second,):
        mark = fingerprint(option, exact=False)
        if all(fingerprint(other, exact=False) != mark for other in options):
            options.append(option)
    if len(options) == count:
        return first
    origins = origins_of(first, second)
    if len(options) > MAX_OPTIONS:
        return Unknown(origins=origins)
    return Either(tuple(options), origins=origins)


def without_none(value: Value) -> Value:
    """What a value is where its use would fail on None."""
    if type(value) is Either and any(map(is_none, value.options)):
        return join_all(option for option in value.options if not is_none(option))
    return value


def as_alternatives(sides: list[Value], symbolic: bool) -> list[Value]:
    """A graph chooses between like structures, so a side beside a scalar is one tensor."""
    if any(isinstance(side, Scalar) and not is_none(side) for side in sides):
        return [as_tensor(side, symbolic) for side in sides]
    return sides


def select(first: Value, second: Value, test: Value) -> Value:
    """Combine the two sides of a condition on a tensor, as AutoGraph does."""
    if first is second or not isinstance(test, (Tensor, Stack, Rows)):
        return join(first, second)
    if isinstance(first, Scalar) and isinstance(second, Scalar):
        joined = join(first, second)
        unchanged = joined is first and first.value is not MISSING
        if unchanged or not isinstance(joined, Scalar) or joined.type not in dtypes.TF_DEFAULT:
            return joined
        dtype = dtypes.TF_DEFAULT[joined.type]
        return Tensor(dtype, (), role_of(joined.type), test.symbolic, origins=test.origins)
    if isinstance(first, Seq) and isinstance(second, Seq) and first.items and second.items:
        if len(first.items) == len(second.items):
            pairs = zip(first.items, second.items, strict=True)
            return sequence(first.kind, [select(a, b, test) for a, b in pairs], first.home)
    first, second = as_alternatives([first, second], test.symbolic)
    joined = join(first, second)
    if isinstance(joined, Tensor):
        origins = frozenset() if is_real(joined) else origins_of(joined, test)
        symbolic = joined.symbolic or test.symbolic
        return replace(joined, sometimes_python=False, symbolic=symbolic, origins=origins)
    return joined


def map_leaves(value: Value, change: Callable[[Value], Value], depth: int = MAX_DEPTH) -> Value:
    """Rebuild a structure of lists, tuples and dicts with each leaf changed."""
    if not isinstance(value, (Seq, Dict, Either)):
        return change(value)
    if not depth:
        return UNKNOWN
    old = parts(value)
    new = [map_leaves(part, change, depth - 1) for part in old]
    if new == old:
        return value
    origins = origins_of(*new)
    if isinstance(value, Either):
        return Either(tuple(new), origins=origins)
    if value.items is None:
        return replace(value, element=new[0], origins=origins)
    if isinstance(value, Dict):
        items = dict(zip(value.items, new, strict=True))
        return replace(value, items=items, element=None, origins=origins)
    return replace(value, items=new, element=None, origins=origins)


def fingerprint(value: Value, exact: bool = True, depth: int = 3) -> Hashable:
    """Equal for values that a function cannot tell apart; roughly so, unless `exact`."""
    if type(value) is Unknown:
        return value.hint, value.shape, value.origins
    if type(value) is Instance:
        return value if exact else value.cls or value.external
    if type(value) is Tensor:
        details = (value.shape, value.span, value.sizes, value.sometimes_python, value.is_fed)
        if source := shapes.unranked(value.shape):
            return value.role, value.origins, value.dtype, id(source) if exact else source.node
        dtype = value.dtype if exact or dtypes.is_known(value.dtype) else None
        return value.role, value.symbolic, value.origins, dtype, details if exact else None
    if isinstance(value, Scalar):
        return (value.type, value.value) if exact else value.type
    if isinstance(value, (External, DTypeValue)):
        return value.name
    return _of_whole(value, exact, depth) if depth else (type(value).__name__, value.origins)


def _of_whole(value: Value, exact: bool, depth: int) -> Hashable:
    def inner(values: Iterable[Value]) -> Hashable:
        return tuple([fingerprint(part, exact, depth - 1) for part in values])

    match value:
        case Seq() | Dict():
            held = parts(value)
            kind = value.kind if isinstance(value, Seq) else tuple(value.items or ())[:12]
            if isinstance(value, Dict) and value.missing:
                return kind, inner([*held[:12], value.missing])
            if not held:  # a callee may be about to fill it
                return value if exact and kind not in ("tuple", ()) else kind
            outer = value.home is not None and not value.home.traced
            count = len(held) if value.items is not None else None
            return kind, count, outer, inner(held if len(held) <= 12 else [element_of(value)])
        case Stack() | Rows():
            return value.length, value.symbolic, value.origins, inner([value.item])
        case StaticShape():
            return value.is_list, value.sizes if exact else None
        case Spec():
            return value.dtype, value.shape
        case Dataset():
            return value.infinite, inner([value.element])
        case Function():
            return value.node, value.closure if exact else None
        case Partial():
            return tuple(value.kwargs), inner([value.function, *value.args, *value.kwargs.values()])
        case Method():
            return value.name, inner([value.receiver])
        case Either():
            return inner(value.options)
        case Slice():
            return inner(value.parts)
        case ModuleValue():
            return value.module
    return value
