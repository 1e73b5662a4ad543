"""What counts as traced, and what as eager."""

import pytest

from execution import run
from support import findings

HEADER = """\
import functools
import keras
import tensorflow as tf
from tensorflow import function as graph
from tensorflow.data import Dataset
data, x = Dataset.range(3), tf.ones(3)
def peek(value, *others):
    return value.numpy()
"""
TRACED = [
    "graph(peek)(x)",
    "tf.function(jit_compile=True)(peek)(x)",
    "tf.function(peek, input_signature=[tf.TensorSpec([])])",
    "tf.function(peek).get_concrete_function(tf.TensorSpec([]))",
    "data.map(functools.partial(peek))",
    "data.filter(predicate=lambda n: peek(n))",
    "data.flat_map(peek)",
    "data.interleave(peek)",
    "data.reduce(0, peek)",
    "data.scan(0, peek)",
    "def make(f):\n    return lambda n: f(n)\ndata.map(make(peek))",
    "chosen = peek if len(x) else abs\ndata.map(chosen)",
    "class A:\n    def __call__(self, n):\n        return peek(n)\ndata.map(A())",
    "class A:\n    @staticmethod\n    def go(n):\n        return peek(n)\ndata.map(A.go)",
    "def load(ds):\n    return ds.map(peek).prefetch(1)",
    "def f(v):\n    return tf.cond(v > 0, lambda: peek(tf.abs(v)), lambda: v)",
    "def f(v):\n    return tf.while_loop(lambda i: i < 3, peek, [tf.constant(0)])",
    "def f(v):\n    return tf.map_fn(peek, v)",
    "tf.vectorized_map(peek, x)",
    "def f(s, v):\n    return s.run(peek, args=(v,))",
    "def f(s, v):\n    return s.run(peek, (v,)), s.num_replicas_in_sync",
    "class Base(keras.layers.Layer):\n    pass\nclass A(Base):\n    def call(self, v):\n        return peek(v)",
    "class A(keras.Model):\n    def train_step(self, batch):\n        return peek(batch[0])",
    "class A(keras.losses.Loss):\n    def call(self, y, out):\n        return peek(out)",
    "class A(keras.metrics.Metric):\n    def update_state(self, y, out):\n        peek(y)",
    "keras.Sequential().compile(loss={'out': peek})",
    "def build(model):\n    model.compile(metrics=[peek])",
    "keras.layers.Lambda(peek)(keras.Input((2,)))",
    "def traced(f):\n    return tf.function(f)\n@traced\ndef f(v):\n    return peek(v)",
    "def f(v):  # graphsafe: traced\n    return peek(v)",
    "# graphsafe: traced\ndef f(v):\n    return peek(v)",
    "tf.config.run_functions_eagerly(True)\ndata.map(peek)",
    "tf.config.run_functions_eagerly(False)\ngraph(peek)(x)",
]
EAGER = [
    "peek(x)",
    "tf.map_fn(peek, x)",
    "data.map(lambda n: tf.py_function(peek, [n], tf.int64))",
    "@tf.py_function(Tout=tf.int64)\ndef f(n):\n    return peek(n)\ndata.map(f)",
    "def rows():\n    yield peek(x)\nDataset.from_generator(rows, tf.float32)",
    "class A(keras.callbacks.Callback):\n    def on_epoch_end(self, epoch):\n        peek(x)",
    "@graph\ndef f():\n    with tf.init_scope():\n        peek(tf.ones(1))",
    "@graph\ndef f(v):\n    return peek(v) if tf.executing_eagerly() else v",
    "keras.Sequential().compile(loss=peek, run_eagerly=True)",
    "def f(debug):\n    keras.Sequential().compile(loss=peek, run_eagerly=debug)",
    "class A(keras.Model):\n    def call(self, v):\n        return peek(v)\nm = A()\nm(x)\nm.compile(run_eagerly=True)",
    "tf.config.run_functions_eagerly(True)\ngraph(peek)(x)",
    "import pandas as pd\npd.Series([x]).map(peek)",
    "import datasets\ndatasets.load_dataset('x').map(peek)",
    "def f(strategy, v):\n    return strategy.run(peek, (v,))",
    "class A(keras.Layer):\n    def call(self, v):\n        return v if self.fast or not tf.executing_eagerly() else peek(v)",
    "def f(pool):\n    pool.map(peek, [x])",
    "import pytest\nwith pytest.raises(AttributeError):\n    graph(peek)(x)",
    "import os\nos.environ['KERAS_BACKEND'] = 'torch'\nclass A(keras.Layer):\n    def call(self, v):\n        return peek(v)",
]


@pytest.mark.parametrize("code", TRACED)
def test_traced(code):
    assert [(f.rule, f.function) for f in findings({"a.py": HEADER + code})] == [
        ("numpy-on-tensor", "peek")
    ]


@pytest.mark.parametrize("code", EAGER)
def test_eager(code):
    assert not findings({"a.py": HEADER + code})


def test_entry_point_names_a_function_or_a_method():
    files = {
        "pkg/a.py": "def f(x):\n    return x.numpy()\nclass A:\n    def m(self, x):\n        return x.numpy()\n"
    }
    assert not findings(files)
    assert [f.function for f in findings(files, entry_points=("pkg.a:f", "a:A.m"))] == ["f", "A.m"]


def test_eager_switch_reaches_across_modules_but_not_other_programs():
    model = HEADER + "step = graph(peek)\n"
    files = {
        "model.py": model,
        "other.py": model,
        "train.py": "import tensorflow as tf\nimport model\ntf.config.run_functions_eagerly(True)\n",
    }
    assert [finding.path for finding in findings(files)] == ["other.py"]


BRANCHING_LAYER = "import keras\nclass A(keras.Layer):\n    def call(self, x):\n        return x if keras.ops.sum(x) > 0 else -x\n"


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({}, 3),
        ({"requirements.txt": "tensorflow==2.15.1\n"}, 2),
        ({"requirements.txt": "tensorflow-gpu>=2.4,<2.16\n"}, 2),
        ({"requirements.txt": "tensorflow==2.12\n".encode("utf-16")}, 2),
        ({"requirements.txt": "tensorflow>=2.4  # keras==2.4 once\n"}, 3),
        ({"requirements.txt": "tensorflow==2.17\ntf-keras\n"}, 2),
        ({"pyproject.toml": '[project]\ndependencies = ["keras<3"]\n'}, 2),
        ({"setup.py": 'setup(install_requires=["tensorflow~=2.18.0"])\n'}, 3),
        ({"a-1.dist-info/METADATA": "Requires-Dist: tensorflow (<2.14)\n"}, 2),
        ({"b.py": "import tf_keras\n"}, 2),
        ({"pyproject.toml": "[tool.graphsafe]\nkeras = 2\n"}, 2),
    ],
)
def test_keras_version(files, version):
    rules = [finding.rule for finding in findings({"a.py": BRANCHING_LAYER, **files})]
    assert rules == ["keras3-no-autograph"] * (version == 3)


@pytest.mark.parametrize(("last", "count"), [("rows = rows.batch(8)", 1), ("print(rows)", 0)])
def test_a_pasted_pipeline_is_known_by_its_later_steps(last, count):
    program = (
        "import tensorflow as tf\nids = set(column)\nrows = rows.map(lambda x: x in ids)\n" + last
    )
    assert len(findings({"a.py": program})) == count


@pytest.mark.parametrize(("change", "count"), [("", 1), ("encode(train)", 0)])
def test_a_text_column_is_followed_through_a_split(change, count):
    program = f"""\
import pandas as pd
from datasets import Dataset
from sklearn.model_selection import train_test_split
train, test = train_test_split(pd.DataFrame({{"side": ["left", "right"]}}), test_size=0.5)
{change}
Dataset.from_pandas(train).set_format("torch", ["side"])
"""
    assert len(findings({"a.py": program})) == count


ROW_LAYER = """\
import keras
import tensorflow as tf


def row(r):
    return r if tf.reduce_sum(r) > 0 else -r


class Rows(keras.Layer):
    def call(self, x):
        return tf.map_fn(row, x)


def main():
    layer, x = Rows(), tf.ones((2, 3))
    return {}
"""


@pytest.mark.parametrize(
    "use",
    [
        "list(tf.data.Dataset.from_tensors(x).map(layer))",
        "tf.function(lambda v: layer(v))(x)",
        "keras.Sequential([layer]).predict(x, verbose=0)",
    ],
)
def test_map_fn_converts_its_function_unless_a_step_of_keras_3_runs_it(use):
    files = {"program.py": ROW_LAYER.format(use)}
    assert bool(findings(files)) == bool(run(files, eager=False).error) == ("predict" in use)
