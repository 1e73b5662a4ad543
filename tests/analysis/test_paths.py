"""Working programs get no finding, and one edit that breaks each of them brings a finding back.

TensorFlow runs both versions. `setting` is out of the analysis's sight, and gives its argument.
"""

import textwrap

import pytest

from execution import difference, run
from support import findings

HEADER = """\
import contextlib, enum, functools, itertools, random
import numpy as np
import tensorflow as tf
X = np.array([[1.0, -2.0], [3.0, 4.0]], "float32")
def setting(value):
    return eval(repr(value))
"""
MAIN = "\ndef main():\n    return step(tf.constant(X))\n"
PROGRAMS = {}


def case(name, text, works, fails):
    text = textwrap.dedent(text)
    assert text.count(works) == 1, name
    whole = HEADER + text + ("" if "def main" in text else MAIN)
    PROGRAMS[name] = whole, HEADER + whole[len(HEADER) :].replace(works, fails)


HOST_CALLS = "".join(f"clip(np.zeros({n}), {n}.0, HOST)\n" for n in range(1, 10))
for kind, graph, host, test in [
    ("bool", "True", "False", "not where"),
    ("string", "'graph'", "'host'", "where == 'host'"),
    ("listed string", "'GRAPH'", "'Host'", "where.lower() in ['host', 'cpu']"),
    ("enum", "Place.GRAPH", "Place.HOST", "where is Place.HOST"),
    ("enum's name", "Place.GRAPH", "Place.HOST", "where.name == 'HOST'"),
]:
    case(
        f"a {kind} after many contexts",
        f"""
class Place(enum.Enum):
    GRAPH = enum.auto()
    HOST = enum.auto()
def lifted(x, low, where):
    if {test}:
        x = np.maximum(x, low)
    return x
def clip(x, low, where):
    return lifted(x, low, where)
{HOST_CALLS.replace("HOST", host)}
step = tf.function(lambda x: clip(x, 0.0, {graph}))
""",
        f"0.0, {graph}",
        f"0.0, {host}",
    )

case(
    "a matched mode",
    """
    def total(x, mode):
        match mode:
            case "host" | "cpu":
                return np.sum(x)
            case _:
                return tf.reduce_sum(x)
    step = tf.function(lambda x: total(x, "graph"))
    """,
    '"graph"',
    '"cpu"',
)
case(
    "a flag that two classes keep",
    """
    class Other:
        def __init__(self):
            self.host = True
    class Scale:
        def __init__(self, host):
            self.host = host
        def apply(self, x):
            if self.host:
                x = np.abs(x) + 1
            return x
    scale = Scale(False)
    step = tf.function(lambda x: scale.apply(x))
    """,
    "Scale(False)",
    "Scale(True)",
)
case(
    "a flag that picks the layer and the argument",
    """
    class Pair(tf.keras.layers.Layer):
        def call(self, inputs):
            first, second = inputs
            return first * second
    class Single(tf.keras.layers.Layer):
        def call(self, inputs):
            return inputs * 2.0
    class Block:
        def __init__(self, paired):
            self.paired = paired
            self.inner = Pair() if paired else Single()
        def apply(self, x):
            x = tf.abs(x)
            if self.paired:
                return self.inner([x, x])
            return self.inner(x)
    block = Block(setting(False))
    step = tf.function(lambda x: block.apply(x))
    """,
    "Pair() if paired else Single()",
    "Pair()",
)
case(
    "a setting that says what the argument is",
    """
    GROUPED = setting(True)
    def pool(inputs):
        if GROUPED:
            rows, weights = inputs
            return rows * weights
        return inputs
    @tf.function
    def step(x):
        if GROUPED:
            return pool([x, x])
        return pool(x)
    """,
    "weights = inputs",
    "weights = tf.abs(inputs)",
)
case(
    "a setting that picks the library",
    """
    def floor(x, in_graph):
        larger = tf.maximum if in_graph else np.maximum
        return larger(x, 0.0)
    step = tf.function(lambda x: floor(x, setting(True)))
    """,
    "tf.maximum if",
    "np.minimum if",
)
case(
    "a twin for the host",
    """
    def on_host(x):
        return np.sort(x)
    def ordered(x, host):
        if host:
            return on_host(x)
        return tf.sort(x)
    step = tf.function(lambda x: ordered(x, setting(False)))
    """,
    "tf.sort(x)",
    "tf.abs(np.sort(x))",
)
case(
    "a switch for looking at values",
    """
    @tf.function
    def step(x):
        if setting(False) is None or DEBUG:
            print(x.numpy())
        return x
    DEBUG = setting(False)
    """,
    "setting(False) is None or DEBUG",
    "x.dtype.is_floating",
)
case(
    "a setting that also decides whether it is traced",
    """
    class Runner:
        def __init__(self, eager):
            self.eager = eager
            self.run = self.once if eager else tf.function(self.once)
        def once(self, x):
            if self.eager:
                x = x + np.sum(x)
            return x
    step = Runner(setting(False)).run
    """,
    "if self.eager",
    "if not self.eager",
)
case(
    "a mode that the caller has tested",
    """
    def shift(x, mode):
        if mode == "exact":
            x = x + np.sum(x)
        return x
    @tf.function
    def step(x):
        mode = setting("fast")
        if mode == "fast":
            x = shift(x, mode)
        return x
    """,
    'if mode == "exact"',
    'if mode != "exact"',
)
for guard, broken in [
    ("type(x) is np.ndarray", "type(x) is not np.ndarray"),
    ("type(x) in (list, tuple)", "type(x) not in (list, tuple)"),
    ("x.__class__ == list", "x.__class__ != list"),
    ("hasattr(x, 'tolist')", "hasattr(x, 'shape')"),
    ("tf.get_static_value(x) is not None", "tf.get_static_value(x) is None"),
    ("not tf.is_symbolic_tensor(x)", "tf.is_symbolic_tensor(x)"),
    (
        "tf.keras.backend.backend() in ['jax', 'numpy']",
        "tf.keras.backend.backend() in ['tensorflow']",
    ),
]:
    case(
        guard,
        f"@tf.function\ndef step(x):\n    y = x\n    if {guard}:\n        y = y + 0 * np.sum(y)\n    return y\n",
        guard,
        broken,
    )
case(
    "element_spec",
    """
    def main():
        data = tf.data.Dataset.from_tensor_slices((X, X))
        if len(data.element_spec) == 3:
            data = data.map(lambda x, y, weight: x)
        return list(data)
    """,
    "== 3",
    "== 2",
)
case(
    "AutoGraph's options",
    """
    Feature = tf.autograph.experimental.Feature
    @tf.function(experimental_autograph_options=(Feature.ASSERT_STATEMENTS,))
    def step(x):
        assert x[0, 0] > 0
        return x
    """,
    "ASSERT_STATEMENTS",
    "EQUALITY_OPERATORS",
)
case(
    "a list given to predict",
    """
    class Product(tf.keras.Model):
        def call(self, inputs):
            first, second = inputs
            return first * second
    def main():
        return Product().predict([X, X[:, :1]], verbose=0)
    """,
    "[X, X[:, :1]]",
    "X",
)
case(
    "a loop over a dataset out of sight",
    """
    @tf.function
    def total(source):
        result = tf.constant(0, tf.int64)
        for item in iter(source):
            result += item
            if result > 2:
                break
        return result
    def main():
        return total(eval("tf.data.Dataset.range(5)"))
    """,
    "iter(source)",
    "range(5)",
)

DRAW = "np.float32(random.Random(1).random() + next(TURNS) + 0 * random.random())"
for name, body in {
    "None": "if self.value is None:\n    self.value = DRAW\nreturn self.value",
    "hasattr": "if not hasattr(self, 'made'):\n    self.made = DRAW\nreturn self.made",
    "a key": "if 1 not in self.cache:\n    self.cache[1] = DRAW\nreturn self.cache[1]",
    "get": "got = self.cache.get(1)\nif got is None:\n    got = self.cache[1] = DRAW\nreturn got",
    "a return": "if self.ready:\n    return self.value\nself.prepare()\nreturn self.value",
    "a handler": "try:\n    return self.cache[1]\nexcept KeyError:\n    self.cache[1] = DRAW\n    return self.cache[1]",
}.items():
    case(
        f"first use, by {name}",
        f"""
TURNS = itertools.count()
class Noise:
    def __init__(self):
        self.value, self.cache, self.ready = None, {{}}, False
    def prepare(self):
        self.value = DRAW
        self.ready = True
    def get(self):
{textwrap.indent(body, " " * 8)}
noise = Noise()
step = tf.function(lambda x: x + noise.get())
""".replace("DRAW", DRAW),
        "noise.get()",
        "Noise().get()",
    )

for name, decorator in {
    "a closure": """
        def wrap(body):
            @functools.wraps(body)
            def wrapper(*args):
                return tf.py_function(body, args, tf.float32)
            return wrapper""",
    "a helper and a factory": """
        def escape(body, x, dtype):
            return tf.py_function(body, [x], dtype)
        def returning(dtype):
            return lambda body: functools.wraps(body)(lambda x: escape(body, x, dtype))
        wrap = returning(tf.float32)""",
    "a class": """
        class wrap:
            def __init__(self, body):
                self.body = body
            def __call__(self, x):
                return tf.py_function(self.body, [x], tf.float32)""",
}.items():
    call = next(line for line in decorator.splitlines() if "py_function" in line).strip()
    direct = (
        "return self.body(x)"
        if "self" in call
        else "return body(x)"
        if "[x]" in call
        else "return body(*args)"
    )
    others = "".join(f"@wrap\ndef other_{n}(x):\n    return x\nother_{n}(X)\n" for n in range(8))
    case(
        f"a decorator made of {name}",
        f"{textwrap.dedent(decorator)}\n{others}@wrap\ndef host(x):\n    return x.numpy() + 1\n"
        "step = tf.function(lambda x: host(x))\n",
        call,
        direct,
    )
for name, alias in {
    "a name": "jit = tf.function",
    "a partial": "jit = functools.partial(tf.function, reduce_retracing=True)",
    "a choice": "jit = tf.function if setting(True) else lambda body: body",
    "a helper": "def graph(f):\n    return tf.function(f)\ndef jit(body):\n    return graph(body)",
    "a wrapper": "def jit(body):\n    return lambda *args: tf.function(body)(*args)",
}.items():
    case(
        f"tf.function behind {name}",
        f"{alias}\n@jit\ndef step(x):\n    return tf.abs(x)\n",
        "tf.abs(x)",
        "x.numpy()",
    )


def fails_as_a_graph(text):
    files = {"program.py": text}
    return difference(run(files, eager=True), run(files, eager=False))


@pytest.mark.parametrize("name", PROGRAMS)
def test_working_code_is_quiet_and_its_broken_twin_is_not(name):
    works, fails = PROGRAMS[name]
    assert not findings({"program.py": works})
    assert findings({"program.py": fails})
    assert not fails_as_a_graph(works)
    assert fails_as_a_graph(fails)


def rules_for(text):
    return [finding.rule for finding in findings({"program.py": HEADER + textwrap.dedent(text)})]


@pytest.mark.parametrize(("switch", "expected"), [("True", []), ("False", ["numpy-on-tensor"])])
def test_a_constructor_that_turns_graphs_off_covers_its_object(switch, expected):
    wrapper = f"""\
import tensorflow as tf
class Host:
    def __init__(self):
        tf.config.run_functions_eagerly({switch})
    def apply(self, x):
        return x.numpy()
def make():
    return Host()
"""
    user = HEADER + "@tf.function\ndef step(model, x):\n    return model.apply(x)\n"
    test = HEADER + "import host, user\nuser.step(host.make(), tf.constant(X))\n"
    found = findings({"host.py": wrapper, "user.py": user, "test_host.py": test})
    assert [finding.rule for finding in found] == expected


@pytest.mark.parametrize(
    ("use", "after", "is_fault"),
    [
        ("x", "assert n == 1", False),
        ("x", "print('traced', n, 'times')", False),
        ("x", "if n > 1:\n    raise RuntimeError(n)", False),
        ("x * n", "assert n == 1", True),
        ("x", "rate = 0.1 / n", True),
        ("x", "for _ in range(3):\n    step(tf.constant(X))\n    print(n)", True),
    ],
)
def test_a_count_that_is_only_shown_counts_traces(use, after, is_fault):
    text = f"n = 0\n@tf.function\ndef step(x):\n    global n\n    n += 1\n    return {use}\n"
    assert ("python-state" in rules_for(f"{text}step(tf.constant(X))\n{after}\n")) == is_fault


@pytest.mark.parametrize(
    ("body", "fix"),
    [
        ("print('Retracing for', x)", None),
        ("print(f'tracing: {x}')", None),
        ("print('now', x); tf.print('each time', x)", None),
        ("print('input', x)", "unsafe"),
        ("print(f'input {x}')", "unsafe"),
        ("print('trace', tf.linalg.trace(x))", "unsafe"),
        ("y = x.numpy(); print('input', y)", "safe"),
    ],
)
def test_a_print_that_runs_may_be_meant(body, fix):
    text = f"{HEADER}@tf.function\ndef step(x):\n    {body}\n    return x\n{MAIN}"
    assert {finding.fix for finding in findings({"program.py": text})} == ({fix} - {None})
