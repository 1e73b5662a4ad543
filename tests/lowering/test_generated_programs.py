"""Generate comprehensions and lookups, rewrite them, and execute both sides."""

from hypothesis import given, settings
from hypothesis import strategies as st

from execution import difference, run
from support import findings, fixed

COMPREHENSION = """\
import tensorflow as tf

X = tf.reshape(tf.sin(tf.range(24.0)), (4, 2, 3))
Y = tf.cos(tf.range(3.0))


@tf.function({signature})
def compute(x, y):
    return {expression}


def main():
    return compute(X, Y), compute(X[:2], Y)
"""
# A clause, and an expression of shape (2, 3) or () for each name that it binds.
CLAUSES = [
    ("for a in x", ["a"]),
    ("for a in reversed(x)", ["a"]),
    ("for i in tf.range(tf.shape(x)[0])", ["x[i]", "x[i][1][2]", "x[i - 1]"]),
    ("for i in range(len(x) - 1 + tf.size(y) * 0)", ["x[i + 1]", "(x[i] * i)"]),
    ("for n, a in enumerate(x, 1)", ["(a / n)", "a"]),
    ("for a, w in zip(x, y)", ["(a * w)", "w"]),
    ("for a in x for w in y", ["(a + w)"]),
    ("for w in y for a in x", ["(a - w)", "w"]),
    ("for a in x for k in (1.0, 2.0)", ["(a * k)"]),
    ("for a in x if a[0, 0] > -0.5", ["a"]),
    ("for i in tf.range(3) for j in tf.range(i + 1)", ["(y[i] * y[j])"]),
]
STEPS = [
    "tf.abs({0})", "({0} * 2.0 + {1})", "tf.reduce_sum({0})", "({0} - tf.reduce_mean({1}))",
    "tf.maximum({0}, y)", "tf.cast({0} > 0, tf.float32)", "tf.reshape({0}, [-1])[0]",
    "({0} if tf.reduce_sum({1}) > 0 else -{0})", "tf.reduce_max({0} * y, axis=-1)[..., None]",
]  # fmt: skip
USES = [
    "{}", "tf.stack({})", "tf.stack({}, axis=-1)", "tf.add_n({})", "sum({})", "len({})",
    "tf.reduce_mean({})", "{}[-1]", "tf.stack({0} + {0}[:1])",
]  # fmt: skip


@st.composite
def comprehensions(draw):
    clause, leaves = draw(st.sampled_from(CLAUSES))
    body = draw(st.sampled_from(leaves))
    for step in draw(st.lists(st.sampled_from(STEPS), max_size=3)):
        body = step.format(body, draw(st.sampled_from(leaves)))
    signature = "input_signature=[tf.TensorSpec([None, 2, 3]), tf.TensorSpec([3])]"
    expression = draw(st.sampled_from(USES)).format(f"[{body} {clause}]")
    return COMPREHENSION.format(
        signature=draw(st.sampled_from(["", signature])), expression=expression
    )


LOOKUP = """\
import tensorflow as tf

TABLE = {table}


def look(key):
    return {expression}


def main():
    keys = tf.constant({queries}, tf.{dtype})
    return {driver}
"""
DRIVERS = [
    "tf.data.Dataset.from_tensor_slices(keys).map(look)",
    "[tf.function(look)(key) for key in keys]",
]


@st.composite
def lookups(draw):
    dtype = draw(st.sampled_from(["uint8", "int32", "int64", "string"]))
    small = st.text("abé ", max_size=2) if dtype == "string" else st.integers(0, 255)
    wide = (
        small if dtype == "string" else small | st.integers(-(2**40), 2**40) | st.integers(256, 511)
    )
    present = draw(st.lists(small, min_size=1, max_size=3, unique=True))
    keys = list(dict.fromkeys(present + draw(st.lists(wide, max_size=3))))
    values = draw(
        st.sampled_from([st.integers(-9, 9), st.floats(-4, 4, width=16), st.text("xy", max_size=2)])
    )
    mapping = {key: draw(values) for key in keys}
    key = (
        "key.numpy().decode()"
        if dtype == "string"
        else draw(st.sampled_from(["int(key)", "key.numpy().item()"]))
    )
    table, expression, may_miss = draw(
        st.sampled_from([
            ("{" + ", ".join(map(repr, keys)) + "}", f"{key} in TABLE", True),
            (keys, f"{key} not in TABLE", True),
            (mapping, f"TABLE[{key}]", False),
            (mapping, f"TABLE.get({key}, {draw(values)!r})", True),
            (keys, f"TABLE.index({key})", False),
        ])
    )  # fmt: skip
    queries = present + (draw(st.lists(small, max_size=2)) if may_miss else [])
    return LOOKUP.format(
        table=table,
        expression=expression,
        queries=queries,
        dtype=dtype,
        driver=draw(st.sampled_from(DRIVERS)),
    )


def assert_fixed_safely(program):
    before = {"program.py": program}
    expected = run(before, eager=True)
    assert not expected.error
    assert findings(before)
    after = fixed(before)
    assert not findings(after), after["program.py"]
    for eager in (True, False):
        assert not difference(expected, run(after, eager)), after["program.py"]


@settings(max_examples=60)
@given(comprehensions())
def test_comprehension_keeps_its_result_and_gradient(program):
    assert_fixed_safely(program)


@settings(max_examples=60)
@given(lookups())
def test_lookup_keeps_its_result(program):
    assert_fixed_safely(program)
