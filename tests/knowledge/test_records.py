"""Every record is complete, and every rule that it names exists."""

import ast
import inspect
import re
from collections import Counter

import pytest

from graphsafe.analysis.domain import dtypes, shape_rules
from graphsafe.knowledge import keras, methods, numpy, python, registry, tensorflow
from graphsafe.knowledge.records import TRAITS, read
from graphsafe.lowering.values import draws, numpy_special

RECORDS = tensorflow.RECORDS + keras.RECORDS + numpy.RECORDS + python.RECORDS + methods.RECORDS
OPS = {name: record for name, record in RECORDS if record.has("op") and record.parameters}
NUMPY = {name: record for name, record in numpy.RECORDS if record.parameters}
DTYPES = {str(name) for name in dtypes.NAMES.values()}


def cases_of(code):
    """The strings that a function or a module compares with."""
    tests = (
        node
        for node in ast.walk(ast.parse(inspect.getsource(code)))
        if isinstance(node, ast.MatchValue | ast.Compare)
    )
    return {n.value for test in tests for n in ast.walk(test) if isinstance(n, ast.Constant)}


@pytest.mark.parametrize(
    "row",
    [
        "f | =x |",
        "f | =x | indices",
        "f | =x | pure indexes",
        "f | =x | pure colour=red",
        "f | pure",
        "f | =x | same | pure",
    ],
)
def test_a_faulty_row_is_rejected(row):
    with pytest.raises((ValueError, TypeError)):
        read("names | parameters | traits\n" + row)


def test_a_row_gives_each_name_a_record():
    table = (
        "names | parameters | shape | traits\nf g | =x axis !exact | first | random indices axis=0"
    )
    (first, f), (second, g) = read(table, "tf.", "op")
    assert (first, second, f.name, g.name) == ("tf.f", "tf.g", "f", "g")
    assert (g.parameters, g.operands, g.static) == (("x", "axis", "exact"), ("x",), {"exact"})
    assert (g.effect, g.traits, g.shape, g.axis) == ("random", {"op", "indices"}, "first", "0")


def test_no_name_has_two_rows():
    assert [name for name, count in Counter(name for name, _ in RECORDS).items() if count > 1] == []


def test_every_trait_is_used():
    used = {trait for _, record in RECORDS for trait in record.traits}
    assert used | registry.find("np.append").traits == TRAITS


def test_a_departure_differs_from_the_effect():
    for name, record in RECORDS:
        if any(trait.startswith("missed_by_") for trait in record.traits):
            assert record.effect == "mutates", name


def test_every_shape_rule_exists():
    rules = cases_of(shape_rules.result_shape) | {"unsure"}
    for name, record in (OPS | NUMPY).items():
        assert record.shape in rules or (record.shape == "several" and record.fields), name


def test_every_dtype_rule_exists():
    rules = cases_of(dtypes.of_op) | {"weighted", "resampled"} | DTYPES
    for name, record in OPS.items():
        parameter, _, default = record.dtype.rpartition(":")
        assert default in rules or (parameter and not default), name
        assert parameter in ("", *record.parameters), name
    for name, record in NUMPY.items():
        assert record.operand_dtype in cases_of(dtypes.under_rule) | DTYPES, name
        assert record.dtype in {"same", "operand", *DTYPES}, name


def test_every_numpy_function_has_a_graph_form():
    special = cases_of(numpy_special)
    for name, record in NUMPY.items():
        assert record.name in special if record.template == "*" else "$" in record.template, name
        holes = set(re.findall(r"\$(\w+)", record.template))
        assert holes <= {*record.parameters, "rest", "flat", "pi", "math"}, name


def test_every_draw_has_a_graph_form():
    families = {record.family for _, record in python.RECORDS if record.parameters}
    assert families <= cases_of(draws) | {"beta"}  # the last branch


@pytest.mark.parametrize(
    ("name", "effect", "is_op"),
    [
        ("tf.reduce_sum", "pure", True),
        ("tf.sparse.of_a_later_release", "unknown", True),
        ("tf.io.gfile.exists", "files", False),
        ("tf.experimental.dlpack.to_dlpack", "eager", False),
        ("tf.experimental.numpy.mean", "pure", True),
        ("keras.backend.zeros", "eager", False),
        ("keras.backend.zeros_like", "pure", True),
        ("keras.layers.GlobalMaxPooling2D", "unknown", True),
        ("keras.layers.Dense", "unknown", False),
        ("np.random.dirichlet", "random", False),
        ("time.time", "clock", False),
        ("logging.info", "shows", False),
        ("requests.get", "unknown", False),
    ],
)
def test_the_closest_record_wins(name, effect, is_op):
    record = registry.find(name)
    assert (record.library, record.effect, record.has("op")) == (name.split(".")[0], effect, is_op)


def test_a_parameter_is_static_by_its_row_or_else_by_its_name():
    linspace = registry.find("tf.linspace")
    assert registry.find("tf.stack").is_static("axis")
    assert not registry.find("tf.concat").is_static("axis")
    assert not linspace.is_static("num")
    assert linspace.is_static("name")
    assert registry.find("tf.unstack").is_static("num")


def test_a_method_is_found_by_its_receiver():
    assert registry.method("count", "text").dtype == "int"
    assert registry.method("sum", "array").template == registry.find("np.sum").template
    assert registry.method("scatter_nd_add", "tensor").effect == "mutates"
    assert registry.method("sum", "container") is None


def test_only_a_change_of_a_python_object_counts_as_mutating():
    assert registry.mutates("append")
    assert registry.mutates("write")
    assert not registry.mutates("assign")
    assert not registry.mutates("keys")
