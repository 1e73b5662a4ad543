"""What TensorFlow and NumPy make of the values that they are given."""

from __future__ import annotations

from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.joins import element_of, map_leaves, without_none
from graphsafe.analysis.domain.shapes import Shape
from graphsafe.analysis.domain.values import (
    BATCHES,
    TENSORS,
    UNKNOWN,
    Dataset,
    DTypeValue,
    External,
    Hint,
    Instance,
    Role,
    Scalar,
    Seq,
    Span,
    Spec,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    Value,
    has_role,
    is_none,
    known,
    parts,
    tensors_like,
)

_SHORT = [(rank,) for rank in range(1, 9)]  # the shapes of a tensor that holds a shape


def to_tensor(value: Value, numpy: bool = False, depth: int = 6) -> Tensor:
    """Convert as tf.convert_to_tensor would, or as np.asarray would."""
    defaults = dtypes.NUMPY_DEFAULT if numpy else dtypes.TF_DEFAULT
    value = without_none(value)
    if isinstance(value, Tensor):
        if value.role in (Role.NUMBER, Role.DIM) and dtypes.kind(value.dtype) != "?":
            return replace(value, dtype=defaults[dtypes.PYTHON_TYPE[dtypes.kind(value.dtype)]])
        return value
    if isinstance(value, Scalar):
        number = known(value, None)
        if type(number) is int and abs(number) >= 2**31:
            return Tensor("int64", (), span=Span.WIDE)
        span = Span.INDEX if type(number) is int and number >= 0 else Span.ANY
        return Tensor(defaults.get(value.type, dtypes.UNKNOWN), (), span=span)
    if isinstance(value, Stack):
        item = to_tensor(value.item, numpy)
        return Tensor(item.dtype, (value.length, *item.shape), span=item.span)
    if isinstance(value, StaticShape):
        return Tensor(defaults["int"], (shapes.rank(value.sizes) or shapes.STATIC,))
    if isinstance(value, Seq) and depth and parts(value):
        return _sequence_to_tensor(value, numpy, depth)
    if isinstance(value, Instance) and value.external in ("pd.Series", "pd.DataFrame"):
        return Tensor(dtypes.token(value), (shapes.STATIC,) * (1 + (value.external != "pd.Series")))
    shape = value.shape if isinstance(value, Unknown) else shapes.ANY
    return Tensor(dtypes.UNKNOWN, shape, is_fed=value is BATCHES)


def _sequence_to_tensor(value: Seq, numpy: bool, depth: int) -> Tensor:
    held = parts(value)
    held = held if len(held) <= 64 else [element_of(value)]
    items = [to_tensor(item, numpy, depth - 1) for item in held]
    typed = [item for item, old in zip(items, held, strict=True) if _has_own_dtype(old)]
    dtype, shape = (items if numpy else typed or items)[0].dtype, items[0].shape
    for item in items[1:]:
        if numpy:
            dtype = dtypes.promote(dtype, item.dtype)
        elif not typed and item.dtype != dtype:
            dtype = max(dtype, item.dtype, key=_width)
        shape = shapes.either(shape, item.shape)
    spans = {item.span for item in items}
    span = Span.WIDE if Span.WIDE in spans else Span.INDEX if spans == {Span.INDEX} else Span.ANY
    length = shapes.STATIC if value.items is None else len(value.items)
    return Tensor(dtype, (length, *shape), span=span, is_fed=all(item.is_fed for item in items))


def _width(dtype: DType) -> tuple[bool, str]:
    return dtypes.kind(dtype) in "f?", dtype if dtypes.is_known(dtype) else ""


def _has_own_dtype(value: Value) -> bool:
    return isinstance(value, Tensor) and value.role not in (Role.NUMBER, Role.DIM)


def to_dtype(value: Value | None, numpy: bool = False) -> DType | None:
    if isinstance(value, DTypeValue):
        return value.name
    if isinstance(value, External):
        library, _, name = value.name.rpartition(".")
        if library == "builtins" or (numpy and name in ("int", "float")):
            return dtypes.NUMPY_DEFAULT.get(name) if numpy else dtypes.TF_DEFAULT.get(name)
        return dtypes.NAMES.get(name) if library in ("tf", "np") else None
    name = known(value, None)
    if not isinstance(name, str):
        return None
    return dtypes.NAMES.get(name) or (dtypes.NUMPY_DEFAULT.get(name) if numpy else None)


def to_size(value: Value) -> int:
    if isinstance(value, Scalar):
        number = known(value, None)
        if is_none(value):
            return shapes.DYNAMIC
        if type(number) is not int:
            return shapes.STATIC
        return number if number >= 0 else shapes.UNSURE
    if isinstance(value, Tensor) and value.sizes and len(value.sizes) == 1:
        return value.sizes[0]
    return shapes.DYNAMIC if isinstance(value, Tensor) and value.is_fed else shapes.UNSURE


def to_shape(value: Value | None) -> Shape:
    if isinstance(value, StaticShape):
        return value.sizes
    if isinstance(value, Seq) and value.items is not None:
        return tuple(map(to_size, value.items))
    if isinstance(value, Tensor) and value.sizes is not None:
        return value.sizes
    if isinstance(value, Tensor) and value.is_fed:
        return (shapes.DYNAMIC,) * value.shape[0] if value.shape in _SHORT else shapes.ANY_BATCH
    if isinstance(value, Scalar) and value.type == "int":
        return (to_size(value),)
    return shapes.ANY


def from_spec(spec: Value) -> Value:
    """The tensors that a structure of TensorSpecs describes."""

    def tensor(leaf: Value) -> Value:
        if not isinstance(leaf, Spec):
            return TENSORS
        return Tensor(leaf.dtype, leaf.shape, symbolic=True, is_fed=True)

    return map_leaves(spec, tensor)


def specs_of(element: Value) -> Value:
    """A dataset's `element_spec`."""

    def spec(leaf: Value) -> Value:
        return Spec(leaf.dtype, leaf.shape) if isinstance(leaf, Tensor) else UNKNOWN

    return map_leaves(element, spec)


def as_data(span: Span) -> Span:
    """The sample data in sight shows that integers can be large, but not that they cannot."""
    return span if span is Span.WIDE else Span.ANY


def as_input(value: Value) -> Value:
    """What a graph is fed gives no size that is static."""
    if not isinstance(value, Tensor):
        return value
    is_size = value.shape == () and dtypes.kind(value.dtype) == "i"
    return replace(value, sizes=(shapes.DYNAMIC,) if is_size else value.sizes, is_fed=True)


def as_batch(value: Value) -> Value:
    """The same tensor, with a batch size of None."""
    if has_role(value, Role.TENSOR) and value.shape and value.shape != shapes.RANKLESS:
        return replace(value, shape=(shapes.DYNAMIC, *shapes.rest(value.shape)))
    return BATCHES if value is TENSORS else value


def as_argument(value: Value) -> Value:
    """What a tf.function or a layer receives: tensors and arrays turn symbolic, numbers stay."""

    def symbolic(leaf: Value) -> Value:
        if has_role(leaf, Role.TENSOR, Role.ARRAY):
            if leaf.symbolic and leaf.role is Role.TENSOR:
                return leaf
            shape = leaf.shape if leaf.symbolic else shapes.as_eager(leaf.shape)
            span = leaf.span if leaf.symbolic else as_data(leaf.span)
            return as_input(Tensor(leaf.dtype, shape, Role.TENSOR, True, span))
        if isinstance(leaf, Unknown):
            return leaf if leaf.hint is not Hint.NONE else Unknown(Hint.GRAPH, origins=leaf.origins)
        return leaf

    return map_leaves(value, symbolic)


def as_result(value: Value, symbolic: bool) -> Value:
    """What a graph hands back: every leaf is a tensor."""

    def tensor(leaf: Value) -> Value:
        if isinstance(leaf, Unknown):
            return tensors_like(leaf) if symbolic else TENSORS
        if is_none(leaf) or not isinstance(leaf, (Tensor, Scalar, Stack)):
            return leaf if isinstance(leaf, (Dataset, Scalar, Instance)) else TENSORS
        result = to_tensor(leaf)
        shape = result.shape if symbolic else shapes.as_eager(result.shape)
        return Tensor(result.dtype, shape, Role.TENSOR, symbolic, result.span)

    return map_leaves(value, tensor)
