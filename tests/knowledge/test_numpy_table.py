"""Every row of the NumPy table, against real NumPy, across dtypes and ranks."""

import math
import warnings

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from execution import differ, plain
from graphsafe.knowledge import numpy, registry
from support import fixed

NUMPY_OPS = {name.removeprefix("np."): op for name, op in numpy.RECORDS if op.template}
DTYPES = ["bool", "uint8", "int32", "int64", "float32", "float64"]
SHAPES = [(4,), (3, 3), (2, 2, 2)]
REDUCTION = ["a", "a, axis=0", "a, axis=-1, keepdims=True"]
ALONG = ["a", "a, axis=0", "a, axis=-1"]
# The calls to try, where they are not simply the operands.
CALLS = {
    "round": ["a", "a * 0.25, 1"], "where": ["a > 1, a, b", "a, 1, 0.5"],
    "clip": ["a, 1, 3", "a, 0.5, None", "a, 3, b"], "average": ALONG, "median": ALONG,
    "percentile": ["a, 30", "a, 75, axis=0"], "quantile": ["a, 0.9"],
    "std": [*REDUCTION, "a, ddof=1"], "var": [*REDUCTION, "a, axis=0, ddof=1"],
    "linalg.norm": ["a", "a, axis=-1", "a, 1, axis=0"], "argmax": ALONG, "argmin": ALONG,
    "cumsum": ALONG, "cumprod": ALONG, "sort": ALONG, "argsort": ["a, kind='stable'"],
    "bincount": ["np.abs(a).ravel()", "np.abs(a).ravel(), minlength=9"],
    "searchsorted": ["np.sort(a.ravel()), b", "np.sort(a.ravel()), 2, side='right'"],
    "diff": ALONG, "tensordot": ["a, b, 1"], "power": ["a, 2", "np.abs(a), np.abs(b)"],
    "floor_divide": ["a, 2", "a, np.abs(b) + 1"], "mod": ["a, 3", "a, np.abs(b) + 1"],
    "linalg.inv": ["a + 20 * np.eye(a.shape[-1])"], "array": ["a", "[a, b]", "a, np.float32"],
    "astype": ["a, np.int32", "a, bool", "a, float"], "full_like": ["a, 2"],
    "zeros": ["np.count_nonzero(a)"], "ones": ["(np.count_nonzero(a), 2), np.int32"],
    "full": ["(2,), a.max()"], "eye": ["np.count_nonzero(a)"],
    "arange": ["np.count_nonzero(a)", "2, np.count_nonzero(a)"],
    "linspace": ["0, np.count_nonzero(a), 4"], "reshape": ["a, (-1, 1)", "a, -1"],
    "broadcast_to": ["a.ravel()[:2], (3, 2)"], "expand_dims": ["a, -1"],
    "squeeze": ["a[None]", "a[:, None], axis=1"], "transpose": ["a"], "swapaxes": ["a, 0, -1"],
    "moveaxis": ["a, 0, -1"], "flip": ["a", "a, -1"], "rot90": ["a", "a, 3"],
    "roll": ["a, 1", "a, -1, axis=0"], "tile": ["a, 2", "a, (2, 1)"],
    "repeat": ["a, 2", "a, 2, axis=0"], "take": ["a, [0, -1]", "a, [1], axis=-1"],
    "pad": ["a, 1", "a, (1, 0), mode='reflect'", "a, 1, constant_values=1"],
    "concatenate": ["[a, b]", "(a, b), axis=-1"], "stack": ["[a, b]", "[a, b], axis=-1"],
    "hstack": ["[a, b]"], "vstack": ["[a, b]"], "append": ["a, b", "a, 1", "a, b, axis=0"],
    "flatten": ["a"], "tril": ["a", "a, 1", "a, k=-1"], "triu": ["a", "a, 1", "a, k=-2"],
    "einsum": ["'...i,...i->...', a, b", "'...i->...', a * 1"],
    "corrcoef": ["a.ravel() + np.arange(a.size) ** 3, b.ravel() + 20 * np.arange(a.size)"],
    "nansum": [*REDUCTION, "np.sqrt(a * 1.0)"], "nanmean": [*REDUCTION, "np.sqrt(a * 1.0), axis=0"],
}  # fmt: skip
OPERATORS = [
    "a + b",
    "a * 0.5",
    "a / 2",
    "a // 2 - b",
    "a ** 2",
    "a > 1.5",
    "a == b",
    "a[a > 1]",
    "a.T",
    "a.size * b",
]
MATH_ONLY = ("erf", "lgamma")


def expressions():
    for name, op in NUMPY_OPS.items():
        if name == op.name:
            default = REDUCTION if op.shape == "reduce" else [", ".join("ab"[: len(op.operands)])]
            for arguments in CALLS.get(name, default):
                if name in MATH_ONLY:
                    yield f"math.{name}(np.count_nonzero(a) + 1)"
                elif name != "astype":
                    yield f"np.{name}({arguments})"
                if (
                    registry.method(name, "array")
                    and arguments.partition(",")[0] == "a"
                    and name != "clip"
                ):
                    yield f"a.{name}({arguments[3:]})"
    yield from ["a.flatten()", "np.where(a > 1)[0]", "list(np.nonzero(a))", *OPERATORS]


def program(expression, x, y):
    specs = ", ".join(f"tf.TensorSpec({list(v.shape)}, tf.{v.dtype})" for v in (x, y))
    return (
        "import math\nimport numpy as np\nimport tensorflow as tf\n"
        f"@tf.function(input_signature=[{specs}])\n"
        f"def compute(x, y):\n    a, b = x.numpy(), y.numpy()\n    return {expression}\n"
    )


def operand(shape):
    def of(dtype):
        whole = st.integers(0 if dtype == "uint8" else -5, 5)
        elements = (
            st.booleans()
            if dtype == "bool"
            else whole.map(lambda n: n / 2)
            if "float" in dtype
            else whole
        )
        return arrays(dtype, shape, elements=elements, fill=st.nothing())

    return st.sampled_from(DTYPES).flatmap(of)


def test_the_table_has_eighty_functions():
    assert len({op.name for op in NUMPY_OPS.values()}) >= 80


@pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="the table follows NumPy 2"
)
@pytest.mark.parametrize("expression", list(expressions()))
def test_matches_numpy(expression):
    rewritten = []

    @settings(max_examples=6)
    @given(st.sampled_from(SHAPES).flatmap(lambda shape: st.tuples(operand(shape), operand(shape))))
    def check(pair):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = eval(expression, {"np": np, "math": math, "a": pair[0], "b": pair[1]})
        except (TypeError, ValueError):
            assume(False)
        before = program(expression, *pair)
        after = fixed({"program.py": before}, unsafe=True)["program.py"]
        if after != before:
            rewritten.append(after)
            scope = {}
            exec(after.replace("@tf.function(", "@tf.function(autograph=False, "), scope)
            assert not differ(expected, plain(scope["compute"](*map(tf.constant, pair)))), after

    check()
    assert rewritten
