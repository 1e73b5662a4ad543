"""The tidying pass drops what a change left idle, and nothing that the owner wrote."""

import textwrap

import pytest

from analysing import PATH, source_of
from graphsafe.inputs.source import Source
from graphsafe.rewrite.tidy import tidied

HEAD = "import tensorflow as tf\n\n\ndef f(x, y):\n"


def tidy(old, new, head=HEAD):
    """Bodies are given with `|` between their lines."""
    sources = (
        source_of(head + textwrap.indent(body.replace("|", "\n"), "    ") + "\n    tf\n")
        for body in (old, new)
    )
    body = tidied(*sources, [], 88).text.removeprefix(head).removesuffix("\n    tf\n")
    return textwrap.dedent(body).replace("\n", "|")


CAST = "tf.cast(x, tf.float32)"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("g(1 / (int(x) + 1))", "g(1 / (h(x)))", "g(1 / h(x))"),
        ("y = 2 * (x.a + y)", "y = 2 * (((x + y)))", "y = 2 * (x + y)"),
        ("x, y = x.a, y.a|g(x)", "x, y = x, y|g(x)", "g(x)"),
        ("x, y = x.a, y.a", "x, y = x, g(y)", "y = g(y)"),
        ("x = x.a  # why|g(x)", "x = x  # why|g(x)", "# why|g(x)"),
        ("x = x.a; g(x)", "x = x; g(x)", "g(x)"),
        ("if tf.is_tensor(x):|    x = x.a|g(x)", "if tf.is_tensor(x):|    x = x|g(x)", "g(x)"),
        ("p = x.a|g(p, p=y.p)", "p = x|g(p, p=y.p)", "g(x, p=y.p)"),
        ("p, q = x.a, y.a|g(p, q)", "p, q = x, y|g(p, q)", "g(x, y)"),
        ("p = x.a|p[0] = 1|g(p, x)", "p = x|p = h(p)|g(p, x)", "p = h(x)|g(p, x)"),
        ("s = x.shape|g(s[0])", "s = x.shape|g(tf.shape(x)[0])", "g(tf.shape(x)[0])"),
        ("p = []|return g(p)", "p = h(x)|return p", "return h(x)"),
        ("g(x)", "g(tf.cast(tf.cast(x, tf.float64), tf.float32))", f"g({CAST})"),
        ("g(x)", "g(tf.stop_gradient(tf.stop_gradient(x)))", "g(tf.stop_gradient(x))"),
        ("g(x)", "g(tf.map_fn(lambda r: tf.abs(r), x))", "g(tf.map_fn(tf.abs, x))"),
        ("y = x * x", f"y = {CAST} * {CAST}", f"x = {CAST}|y = x * x"),
        (
            "y = x * x|g(x)",
            f"y = {CAST} * {CAST}|g(x)",
            f"x_float = {CAST}|y = x_float * x_float|g(x)",
        ),
    ],
)
def test_what_a_change_left_idle_goes(old, new, expected):
    assert tidy(old, new) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("g((h(x)), y.a)", "g((h(x)), y)"),
        ("x = x|p = y|g(p, x.a)", "x = x|p = y|g(p, x)"),
        ("x, y = y.a, x.a", "x, y = y, x"),
        ("p = x.a|x = y|g(p, x)", "p = x|x = y|g(p, x)"),
        ("p = 0|if y:|    p = x.a|    h(p)|g(p)", "p = 0|if y:|    p = x|    h(p)|g(p)"),
        ("p = x.a|g(lambda x: p + x)", "p = x|g(lambda x: p + x)"),
        ("p = x.a|g([p for x in y])", "p = x|g([p for x in y])"),
        ("p = x.a|g(f'{p=}')", "p = x|g(f'{p=}')"),
        ("p = x.a|g(locals())", "p = x|g(locals())"),
        ("global p|p = x.a|g(p)", "global p|p = x|g(p)"),
        ("p = x.a|for _ in y:|    p = g(p)|h(p)", "p = x|for _ in y:|    p = g(p)|h(p)"),
        ("s = g(x)|h(s)", "s = g(x)|h(x)"),
        ("p = g(x.a)|return p", "p = g(x)|return p"),
        ("g(x)", "g(tf.cast(tf.cast(x, tf.int64), tf.float32))"),
        ("g(x)", "g(tf.cast(tf.cast(x, tf.float32), tf.float64))"),
        ("g(x)", f"y = {CAST}|x.assign_add(1)|y = y + {CAST}"),
        ("g(x)", f"y = {CAST}|g()|y = y + {CAST}"),
        ("g(x)", f"y = {CAST}|x = y * 2|y = y + {CAST}"),
        ("g(x)", f"y = {CAST}|y = lambda: {CAST}"),
        ("g(x)", f"y = {CAST} * {CAST} if x is not None else 0"),
    ],
)
def test_what_the_owner_wrote_or_the_code_needs_stays(old, new):
    assert tidy(old, new) == new


def test_a_long_assignment_is_split_unless_a_value_reads_an_earlier_name():
    long = f"g({'x, ' * 12}x)"
    assert tidy("a, b = 1, 2", f"a, b = {long}, {long}") == f"a = {long}|b = {long}"
    assert tidy("x, b = 1, 2", f"x, b = {long}, {long}").startswith("x, b = ")


def test_a_statement_is_joined_only_where_the_owner_lays_out_as_black_does():
    long = "x" * 80
    assert tidy(f"y = g(|    {long}|)", "y = g(|    x|)") == "y = g(x)"
    assert tidy("y = g(x.a,|      y)", "y = g(x,|      y)") == "y = g(x,|      y)"


@pytest.mark.parametrize(
    ("imports", "other", "expected"),
    [
        ("import os\nimport numpy as np", "", "import os"),
        ("from m import a, np, b", "", "from m import a, b"),
        ("import numpy as np  # noqa", "", None),
        ("import numpy as np\n__all__ = ['np']", "", None),
        ("import numpy as np", f"from {PATH.stem} import np", None),
        ("import numpy as np", f"from {PATH.stem} import *", None),
        ("import numpy as np", f"import {PATH.stem} as p\np.np", None),
    ],
)
def test_an_import_goes_with_its_last_use_unless_another_module_may_take_it(
    imports, other, expected
):
    old, new = (source_of(f"{imports}\n\ny = {value}\n") for value in ("np.abs(1)", "1"))
    project = [new, Source(PATH.with_name("other.py"), other.encode())]
    assert tidied(old, new, project, 88).text == f"{expected or imports}\n\ny = 1\n"


@pytest.mark.parametrize(
    ("imports", "own", "expected"),
    [
        ("from keras import ops", "ops.abs", 'ops.cast(ops.exp(x), "int32"), tf.gather(x, y)'),
        ("import keras.backend as K", "K.abs", 'K.cast(K.exp(x), "int32"), tf.gather(x, y)'),
        ("from keras import ops", "tf.abs", "tf.cast(tf.exp(x), tf.int32), tf.gather(x, y)"),
    ],
)
def test_new_ops_are_in_the_dialect_of_their_function(imports, own, expected):
    new = f"{own}(x)|y = tf.cast(tf.exp(x), tf.int32), tf.gather(x, y)"
    assert tidy(f"{own}(x)|y = 0", new, f"{imports}\n{HEAD}") == f"{own}(x)|y = {expected}"
