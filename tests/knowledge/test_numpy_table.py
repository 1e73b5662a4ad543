"""Every row of the NumPy table, against real NumPy, across dtypes, ranks and edge values."""

import itertools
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
    "tril": ["a", "a, 1", "a, k=-1"], "triu": ["a", "a, 1", "a, k=-2"],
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
# Calls that NumPy answers for some values, or some sizes, in a way of its own.
RISKY = [
    "np.floor_divide(a, b)", "np.mod(a, b)", "np.power(a, b)", "np.bincount(a)", "np.linalg.inv(a)",
    "np.pad(a, (0, 5), mode='reflect')", "np.pad(a, 2, mode='symmetric')", "np.corrcoef(a, b)",
    "np.argsort(a)", "np.take(a, [7])", "np.var(a, ddof=20)", "np.arange(a.sum())",
    "np.arange(0, a.sum(), 2)", "np.round(a, 2)", "np.round(a * 29, -2)",
    "np.linalg.norm(a, np.inf, axis=0)",
    "np.linspace(0, 1, np.count_nonzero(a))", "a.astype(np.uint8)", "np.sum(a, dtype=np.float16)",
    "int(a.ravel()[0])", "round(float(a.ravel()[0]))", "math.pow(a.ravel()[0], b.ravel()[0])",
    "math.log(a.ravel()[0], 2)", "math.atan2(a.ravel()[0], b.ravel()[0])",
    "math.hypot(a.ravel()[0], b.ravel()[0])",
]  # fmt: skip
MATH = [
    f"math.{name}(a.ravel()[0].item())"
    for name, op in NUMPY_OPS.items()
    if hasattr(math, name) and op.shape == "elementwise" and len(op.operands) == 1
]
NAN, INF = math.nan, math.inf
EDGE_VALUES = {
    "bool": [[True], [False], [False, True, True]],
    "uint8": [[0], [255, 200, 0, 255], [3, 1, 1, 3, 2]],
    "int32": [[0], [-3, 2, 2, -3, 0], [2**31 - 1, 1, -(2**31), 70000], [1, 2, 0, 2]],
    "float16": [[120.0], [0.1], [1, NAN, 3, -INF], [60000, 300, -2.5, 0.5, 0]],
    "float32": [
        [0.0], [NAN], [2, NAN, 1, 3, NAN], [INF, 1, INF, -2], [-INF, INF, 0], [-INF],
        [-2.5, 0.5, 0.5, -2.5, 1.5], [3e10, 1e30, 4], [1e-30, 2e-30], [1000, 1],
    ],
}  # fmt: skip
QUADRATIC = ("dot", "matmul", "outer", "isin", "eye", "linalg.inv", "linalg.det")
ON_NUMPY_2 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="the table follows NumPy 2"
)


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


def program(expression, x, y, static=True):
    specs = ", ".join(
        f"tf.TensorSpec({list(v.shape) if static else [None] * v.ndim}, tf.{v.dtype})"
        for v in (x, y)
    )
    return (
        "import math\nimport numpy as np\nimport tensorflow as tf\n"
        f"@tf.function(input_signature=[{specs}])\n"
        f"def compute(x, y):\n    a, b = x.numpy(), y.numpy()\n    return {expression}\n"
    )


def by_numpy(expression, a, b):
    with warnings.catch_warnings(action="ignore"):
        return eval(expression, {"np": np, "math": math, "a": a, "b": b})


def as_graph(text):
    scope = {}
    exec(text.replace("@tf.function(", "@tf.function(autograph=False, "), scope)
    return lambda *pair: plain(scope["compute"](*map(tf.constant, pair)))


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


@ON_NUMPY_2
@pytest.mark.parametrize("expression", list(expressions()))
def test_matches_numpy(expression):
    rewritten = []

    @settings(max_examples=6)
    @given(st.sampled_from(SHAPES).flatmap(lambda shape: st.tuples(operand(shape), operand(shape))))
    def check(pair):
        try:
            expected = by_numpy(expression, *pair)
        except (TypeError, ValueError):
            assume(False)
        before = program(expression, *pair)
        after = fixed({"program.py": before}, unsafe=True)["program.py"]
        if after != before:
            rewritten.append(after)
            assert not differ(expected, as_graph(after)(*pair)), after

    check()
    assert rewritten


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return error


def filled(dtype, shape):
    rows = [np.resize(np.array(values, dtype), shape) for values in EDGE_VALUES[dtype]]
    return [*zip(rows, rows, strict=True), *zip(rows, rows[1:] + rows[:1], strict=True)]


def edge_inputs(expression):
    """Groups of operands that share a signature, and whether that has static sizes."""
    square = np.float32([[1, 2], [4, 3]])
    rank = 1 if isinstance(outcome(by_numpy, expression, square, square), ValueError) else 2
    rank = 1 if "corrcoef" in expression else rank
    for dtype in EDGE_VALUES:
        # Enough float16 values for their sum to overflow, and to lose its last terms.
        is_long = dtype == "float16" and not any(name in expression for name in QUADRATIC)
        yield filled(dtype, (3000, 2)[:rank] if is_long else (4,) * rank), True
    sizes = [shape[:rank] for shape in [(0, 0), (0, 2), (2, 0), (1, 1), (2, 2), (3, 2)]]
    for dtype in ("int32", "float32"):
        ramps = [np.arange(math.prod(shape), dtype=dtype).reshape(shape) for shape in sizes]
        yield [*zip(ramps, ramps, strict=True), *itertools.pairwise(ramps)], False


@ON_NUMPY_2
@pytest.mark.parametrize(
    "expression", [*(e for e in expressions() if e.startswith("np.")), *MATH, *RISKY]
)
def test_matches_numpy_at_the_edges_if_called_safe(expression):
    faults = []
    for pairs, static in edge_inputs(expression):
        before = program(expression, *pairs[0], static)
        after = fixed({"program.py": before})["program.py"]
        if after == before:
            continue
        compute = as_graph(after)
        for pair in pairs:
            is_sized_by_values = "arange" in expression or "bincount" in expression
            if is_sized_by_values and np.abs(pair[0].astype(float)).sum() > 1e6:
                continue  # too much memory
            expected, actual = outcome(by_numpy, expression, *pair), outcome(compute, *pair)
            raised = [isinstance(side, Exception) for side in (expected, actual)]
            if any(raised):
                fault = "" if all(raised) else f"{actual!r:.90}, expected {expected!r:.90}"
            else:
                fault = differ(expected, actual)
            if fault:
                a, b = (f"{v.shape} {v.ravel()[:5]}" for v in pair)
                faults.append(f"{pair[0].dtype} {a} {b}: {fault}")
                break
    assert not faults, "\n".join(faults)


MORE_OPERATORS = [
    "-a", "~a", "abs(a)", "a - b", "a * b", "a / b", "a % 3", "a & b", "a ^ b", "a < b", "a @ b",
    "a ** b", "1 - a", "a[::-1]", "a[[0, 1]]", "max(a[0, 0], b[0, 1])", "sum(a)",
]  # fmt: skip


@ON_NUMPY_2
@pytest.mark.parametrize("expression", [*MORE_OPERATORS, *expressions()])
def test_a_safe_fix_has_a_kernel_for_narrow_dtypes(expression):
    more = ("bool", "uint8", "int16", "uint32", "uint64") if expression in MORE_OPERATORS else ()
    for dtype in ("uint16", "int8", *more):
        pair = np.array([[[1, 2], [4, 3]], [[2, 1], [1, 3]]]).astype(dtype)
        expected, before = outcome(by_numpy, expression, *pair), program(expression, *pair)
        after = fixed({"program.py": before})["program.py"]
        if after != before and not isinstance(expected, Exception):
            assert not differ(expected, as_graph(after)(*pair)), after


VIEWING = [
    "np.diff(a, n=0)",
    "np.einsum('...->...', a)",
    "np.squeeze(a)",
    "np.broadcast_to(a, (4,))",
]
CANDIDATE_ARGUMENTS = ["a", "a, 1", "a, 0", "a, 0, 1"]


def shares_memory(expression):
    for shape in SHAPES:
        a, b = np.arange(2.0 * math.prod(shape)).reshape(2, *shape).copy()
        result = outcome(by_numpy, expression, a, b)
        for part in result if isinstance(result, list | tuple) else [result]:
            if isinstance(part, np.ndarray) and np.shares_memory(part, a):
                return True
    return False


@ON_NUMPY_2
@pytest.mark.parametrize("name", [name for name in NUMPY_OPS if hasattr(np, name.split(".")[0])])
def test_a_record_is_a_view_if_numpy_gives_one(name):
    calls = [f"np.{name}({text})" for text in [*CALLS.get(NUMPY_OPS[name].name, ()), "a"]]
    calls += [call for call in VIEWING if call.startswith(f"np.{name}(")]
    assert any(map(shares_memory, calls)) == NUMPY_OPS[name].has("view")


@ON_NUMPY_2
def test_no_other_pure_function_gives_a_view():
    pure = [
        f"np.{name}"
        for name in np.__all__
        if type(getattr(np, name)) is type(np.sum) and registry.find(f"np.{name}").effect == "pure"
    ]
    viewing = {
        name
        for name in pure
        if name.removeprefix("np.") not in NUMPY_OPS
        and any(shares_memory(f"{name}({text})") for text in CANDIDATE_ARGUMENTS)
    }
    assert "np.diagonal" in viewing
    assert [name for name in viewing if not registry.find(name).has("view")] == []


@pytest.mark.parametrize(
    "call",
    [
        "np.copyto(a, 1)", "np.put(a, 0, 1)", "np.putmask(a, a == 0, 1)", "np.place(a, a == 0, 1)",
        "np.put_along_axis(a, a.astype(int), 1, 0)", "np.fill_diagonal(a, 1)", "np.add.at(a, 0, 1)",
        "np.maximum.at(a, 0, 1)", "np.ndarray.fill(a, 1)",
    ],
)  # fmt: skip
def test_a_function_that_writes_into_its_argument_mutates(call):
    a = np.zeros((2, 2))
    by_numpy(call, a, None)
    assert a.any()
    assert registry.find(call.partition("(")[0]).effect == "mutates"
