"""Dtypes, shapes and joins."""

import ast

import numpy as np
import pytest

from graphsafe.analysis.domain import dtypes, shapes, values
from graphsafe.analysis.domain.joins import element_of, join, select, without_none
from graphsafe.analysis.domain.shapes import BATCH, DYNAMIC, MORE, STATIC, UNSURE
from graphsafe.analysis.domain.values import (
    NONE,
    UNKNOWN,
    Either,
    Role,
    Tensor,
    Unknown,
    constant,
    known,
    sequence,
)

WHOLE = [f"{stem}{bits}" for stem in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMPY_DTYPES = ["bool", *WHOLE, "float16", "float32", "float64"]


@pytest.mark.parametrize("first", NUMPY_DTYPES)
def test_promotion_is_numpys(first):
    ours = [dtypes.promote(first, second) for second in NUMPY_DTYPES]
    assert ours == [np.promote_types(first, second).name for second in NUMPY_DTYPES]


@pytest.mark.parametrize(
    ("rule", "function"), [("float", np.sqrt), ("mean", np.mean), ("sum", np.sum)]
)
def test_operand_rules_are_numpys(rule, function):
    ours = [dtypes.under_rule(rule, dtype) for dtype in NUMPY_DTYPES]
    assert ours == [function(np.ones(2, dtype)).dtype.name for dtype in NUMPY_DTYPES]


def test_tokens_are_one_dtype_only_with_an_identity():
    one, other = object(), object()
    assert dtypes.same(dtypes.token(one), dtypes.token(one))
    assert not dtypes.same(dtypes.token(one), dtypes.token(other))
    assert not dtypes.same(dtypes.token(one, part=0), dtypes.token(one, part=1))
    assert not dtypes.same(dtypes.UNKNOWN, dtypes.UNKNOWN)
    assert not dtypes.same(dtypes.SOME_COLUMN, dtypes.SOME_COLUMN)


def test_either_dtype_keeps_a_common_kind():
    mixed = dtypes.either("int32", "uint8")
    assert dtypes.is_mixed(mixed) and dtypes.kind(mixed) == "i"
    assert dtypes.same(mixed, dtypes.either("int32", "uint8"))
    assert dtypes.is_opaque(dtypes.either("int32", "float32"))


@pytest.mark.parametrize("pair", [((3, 1), (4,)), ((), (2, 2)), ((5, 1, 2), (7, 1))])
def test_known_shapes_broadcast_as_in_numpy(pair):
    assert shapes.broadcast(*pair) == np.broadcast_shapes(*pair)


def test_sizes_that_are_no_numbers():
    assert shapes.broadcast((BATCH, 1), (1, 3)) == (BATCH, 3)
    assert shapes.broadcast((DYNAMIC,), (STATIC,)) == (UNSURE,)
    assert shapes.either((2, 3, BATCH), (2, 4, 5)) == (2, STATIC, DYNAMIC)
    assert shapes.as_eager((BATCH, 3)) == (STATIC, 3)


def test_a_shape_with_an_open_end():
    shape = (BATCH, 3, STATIC, MORE)
    assert shapes.rank(shape) is None
    assert [shapes.size(shape, axis) for axis in (1, 5, -1)] == [3, UNSURE, UNSURE]
    assert shapes.rest(shape, 9) == shapes.same_rank(shape) == shapes.ANY
    assert shapes.describe(shape) == "(None, 3, ?, ...)"


def test_a_join_is_the_first_value_where_that_covers_the_second():
    rows = Tensor("float32", (DYNAMIC, 3))
    assert join(rows, Tensor("float32", (5, 3))) is rows
    assert join(Tensor("float32", (5, 3)), rows).shape == rows.shape


def test_joined_constants_lose_their_value():
    joined = join(constant(1), constant(2.0))
    assert (joined.type, known(joined, None)) == ("float", None)


def test_none_stays_an_option():
    tensor = Tensor("int32", ())
    joined = join(tensor, NONE)
    assert isinstance(joined, Either) and without_none(joined) is tensor


def test_lists_of_two_lengths_keep_only_their_element():
    joined = join(sequence("list", [constant(1)]), sequence("list", [constant(1), constant(2)]))
    assert joined.items is None and element_of(joined).type == "int"


def test_an_unknown_value_keeps_its_origins():
    origins = frozenset([ast.Pass()])
    joined = join(UNKNOWN, Tensor("int32", (), Role.NUMBER, origins=origins))
    assert isinstance(joined, Unknown) and joined.origins == origins


def test_a_graph_makes_a_tensor_of_the_numbers_that_it_chooses_between():
    chosen = select(constant(1), constant(2), Tensor("bool", (), symbolic=True))
    assert (chosen.dtype, chosen.role, chosen.symbolic) == ("int32", Role.NUMBER, True)


def test_no_value_class_but_scalar_has_a_subclass():
    """The hottest paths test `type(value) is`."""
    kinds = [each for each in vars(values).values() if isinstance(each, type)]
    bases = {base for kind in kinds if issubclass(kind, values.Value) for base in kind.__bases__}
    assert bases == {object, values.Value, values.Scalar}
