"""`verify --against` catches faults that are planted in a migration, and passes right ones."""

from pathlib import Path

from support import project
from verifying import PYTHON, commit_and_edit, verify

FUNCTIONS = """\
import random
import time

import numpy as np
import tensorflow as tf

import settings
«from retired import shift→»

WANTED = {1, 3}
WORDS = {"oak": 1, "elm": 2}
RAW = {b"oak"}
SCALE = «2.0→3.0»
DOUBLED = SCALE * 2
OFFSETS = {}
OFFSETS["a"] = «1.0→2.0»
«→KEYS = tf.constant(sorted(WANTED))»
NOISE = np.random.default_rng(0)
history = []


«→def _peak(x):
    return tf.reduce_max(tf.stop_gradient(x))»


def right(x):
    return «x / x.numpy().max()→x / _peak(x)»


def other_order(x):
    return «[row * 2 for row in x]→x[::-1] * 2»


def other_dtype(x):
    return «x.numpy().astype(np.int64)→tf.cast(x, tf.int32)»


def other_shape(x):
    return «x.numpy().sum(axis=1)→tf.reduce_sum(tf.stop_gradient(x), 1, keepdims=True)»


def other_structure(x):
    return «x, x + 1→tf.stack([x, x + 1])»


def lost_cut(x):
    return x / «x.numpy().max()→tf.reduce_max(x)»


def added_cut(x):
    return «x→tf.stop_gradient(x)» * 2


def tiny_values(x):
    return x * «2→3»


def late_fault(n):
    return «np.int32(n.numpy() % 100)→n % 20»


def still_eager(x):
    return «np.abs(x)→abs(x.numpy())»


def unused(x):
    return «x.numpy() + 1→x + 1»


def reads_constant(x):
    return x * DOUBLED


def reads_other_module(x):
    return x * settings.GAIN


def right_without_module(x):
    return «shift(x)→x + 1»


def still_numpy(array):
    return «np.sort(array)→np.sort(array, axis=-1)»


def right_in_reduce(total, n):
    return total + «n.numpy()→n»


def untraceable_map(n):
    return n in {1, «2→3»}


def right_after_it(flag):
    return «int(flag.numpy())→tf.cast(flag, tf.int32)»


def right_with_adam(model, adam, x):
    with tf.GradientTape() as tape:
        error = model(x, training=True) - 1
        loss = «tf.reduce_mean(error**2)→tf.reduce_sum(error * error / 3) * 3 / error.shape[0]»
    weights = model.trainable_variables
    adam.apply_gradients(zip(tape.gradient(loss, weights), weights))


def reads_table(x):
    return x + OFFSETS["a"]


def right_lookup(n):
    return «n in WANTED→tf.reduce_any(n == KEYS)»


def wrong_lookup(n):
    return «n in WANTED→n == 1»


def right_text_lookup(word):
    return «WORDS.get(word, 0)→tf.where(word == "oak", 1, tf.where(word == "elm", 2, 0))»


def right_bytes_lookup(word):
    return «word in RAW→word == "oak"»


def right_text(word):
    return «word.upper()→tf.strings.upper(word)»


def lost_error(n):
    return «{1: 5}[int(n)]→tf.where(n == 1, 5, 0)»


def right_draw(x):
    return x + «np.random.uniform(0.8, 1.2)→tf.random.uniform([], 0.8, 1.2)»


def right_coin(x):
    return «-x if random.random() < 0.5 else x→-x if tf.random.uniform([]) < 0.5 else x»


«→@tf.function»
def frozen_draw(x):
    return x + NOISE.normal()


def frozen_by_seed(x):
    return x + «np.random.normal()→tf.random.stateless_normal([], [1, 2])»


def other_range(n):
    return «np.int32(random.randint(0, 2))→tf.random.uniform([], 0, 2, tf.int32)»


def random_dtype(x):
    return «np.random.uniform(size=3)→tf.random.uniform([3])»


def random_with_fault(x):
    return x«→ * 2», tf.random.normal([2])


def right_clock(x):
    return «np.float64(time.time())→tf.timestamp()»


«→@tf.function»
def frozen_clock(x):
    return time.time()


«→@tf.function»
def lost_append(x):
    history.append(1)
    return x


def nothing_to_see(x):
    «print→tf.print»(x)


def takes_generator(numbers):
    return next(numbers) * «2→3»


def right_iterator(batches):
    return «next(batches).numpy() * 2→next(batches) * 2»


def outer(x):
    return wrong_helper(x) + right_helper(x)


def wrong_helper(x):
    return «x * 2→x * 3»


def right_helper(x):
    return «x * 2→x + x»


def make_loss(weight):
    «→squared = weight**2»

    def loss(x):
        return x * «weight**2→squared»

    return loss


«→@tf.function»
def retraced(x, step):
    return x * step


class Flatten(tf.keras.layers.Layer):
    def call(self, x):
        return tf.reshape(x, [«-1→x.shape[0]», 4])


class Base:
    def shift(self, x):
        return x + 1


class Counter(Base):
    def __init__(self):
        self.calls = «0→tf.Variable(0)»
        self.__gain = 2.0
        self.w = tf.Variable([1.0, 2.0])

    def right_count(self, x):
        self.calls« += 1→.assign_add(1)»
        return x * «self.calls→tf.cast(self.calls, tf.float32)»

    def wrong_count(self, x):
        self.calls« += 1→.assign_add(2)»
        return x

    def right_with_super(self, x):
        return «super().shift(x) * self.__gain→self._twice(super().shift(x))»

    «→def _twice(self, x):
        return x + x»

    def other_update(self, x):
        self.w.assign_sub(«0.001→0.002» * x[0])

    def other_weight_gradient(self, x):
        return x * «self.w.numpy()→self.w»
"""

DRIVER = """\
import tensorflow as tf

import functions as f

x = tf.constant([[1.0, 2.0], [3.0, 5.0]])
counter = f.Counter()
for function in (
    f.right, f.other_order, f.other_dtype, f.other_shape, f.other_structure, f.lost_cut,
    f.added_cut, f.still_eager, f.reads_constant, f.reads_table, f.reads_other_module,
    f.right_without_module, f.right_draw, f.right_coin,
    f.frozen_draw, f.frozen_by_seed, f.other_range, f.random_dtype, f.random_with_fault,
    f.right_clock, f.frozen_clock, f.lost_append, f.nothing_to_see, f.outer, f.make_loss(3.0),
    counter.right_count, counter.right_count, counter.wrong_count, counter.right_with_super,
    counter.other_update, counter.other_weight_gradient,
):
    function(x)
f.tiny_values(x * 1e-9)
for n in tf.range(25):
    f.late_fault(n)
for n in tf.range(4):
    f.right_lookup(n), f.wrong_lookup(n)
    try:
        f.lost_error(n)
    except KeyError:
        pass
for word in tf.constant(["oak", "yew", "elm"]):
    f.right_text_lookup(word), f.right_bytes_lookup(word), f.right_text(word)
f.takes_generator(n for n in x)
f.still_numpy(x.numpy())
for step in range(6):
    f.retraced(x, step)
rows = tf.keras.Input((2, 2))
tf.keras.Model(rows, f.Flatten()(rows))(x[None])
numbers = tf.data.Dataset.range(4)
print("sum", int(numbers.reduce(tf.constant(0, tf.int64), f.right_in_reduce)))
print("flags", [int(n) for n in numbers.map(f.untraceable_map).map(f.right_after_it)])
tf.keras.utils.set_random_seed(0)
layers = tf.keras.layers
model = tf.keras.Sequential([layers.Dense(16), layers.BatchNormalization(), layers.Dense(1)])
adam = tf.keras.optimizers.Adam()
for _ in range(3):
    f.right_with_adam(model, adam, tf.random.normal([7, 3]))
batches = iter(tf.data.Dataset.range(5).repeat())
print("read", [int(f.right_iterator(batches)) for _ in range(3)])
"""

WRONG = {
    "other_order": "result[0][0]: 6.0, expected 2.0",
    "other_dtype": "dtype int32, expected int64",
    "other_shape": "shape (2, 1), expected (2,)",
    "other_structure": "not a tuple",
    "lost_cut": "gradient with respect to `x`",
    "added_cut": "gradient with respect to `x`",
    "tiny_values": "result[0, 0]",
    "late_fault": "call 21: result: 0, expected 20",
    "reads_constant": "6.0, expected 4.0",
    "reads_other_module": "5.0, expected 4.0",
    "reads_table": "3.0, expected 2.0",
    "wrong_lookup": "call 4: result: False, expected True",
    "lost_error": "the original raises KeyError",
    "frozen_draw": "frozen",
    "frozen_by_seed": "frozen",
    "frozen_clock": "frozen",
    "other_range": "range 0 to 1, expected 0 to 2",
    "random_dtype": "dtype float32, expected float64",
    "random_with_fault": "result[0]",
    "lost_append": "`history` after the call",
    "wrong_helper": "3.0, expected 2.0",
    "Counter.wrong_count": "`self.calls` after the call: 4, expected 3",
    "Counter.other_update": "the update of `self.w`",
    "Counter.other_weight_gradient": "gradient with respect to `self.w`",
}
RIGHT = [
    "right", "right_lookup", "right_text_lookup", "right_bytes_lookup", "right_text", "right_draw",
    "right_coin", "right_clock", "right_iterator", "right_helper", "make_loss.loss",
    "Counter.right_count", "Counter.right_with_super", "right_without_module",
    "right_in_reduce", "right_after_it", "right_with_adam",
]  # fmt: skip
OTHERS = {
    "still_eager": ("fails", "x.numpy()"),
    "still_numpy": ("fails", "np.sort"),
    "untraceable_map": ("fails", "unhashable"),
    "Flatten.call": ("fails", "x.shape[0]"),
    "retraced": ("equal", "tracing it anew"),
    "unused": ("not-reached", "never called"),
    "nothing_to_see": ("inconclusive", "returns nothing"),
    "takes_generator": ("inconclusive", "cannot be rewound"),
}


def test_each_planted_fault_is_named_and_right_changes_are_equal(monkeypatch):
    monkeypatch.setenv("TF_NUM_INTEROP_THREADS", "1")  # a replay must not wait for this thread
    files = {
        "functions.py": FUNCTIONS,
        "driver.py": DRIVER,
        "settings.py": "GAIN = «4.0→5.0»\n",
        "retired.py": "def shift(x):\n    return x + 1\n",
    }
    with project({}):
        commit_and_edit(files)
        Path("retired.py").unlink()
        verified = verify("--against", "HEAD", "--", PYTHON, "driver.py")
    expected = {
        **{name: ("differs", words) for name, words in WRONG.items()},
        **dict.fromkeys(RIGHT, ("equal", "")),
        **OTHERS,
    }
    assert set(verified.functions) == set(expected)
    surprises = {
        name: (function["verdict"], function["detail"])
        for name, function in verified.functions.items()
        if function["verdict"] != expected[name][0] or expected[name][1] not in function["detail"]
    }
    assert not surprises
    assert all(verified.functions[name]["speedup"] > 0 for name in RIGHT)
    assert verified.functions["right_lookup"]["calls"] == 4
    assert verified.document["command"]["status"] == "finished"
    assert verified.code == 1
    for line in ("read [0, 2, 4]", "sum 6", "flags [0, 1, 1, 0]"):  # the originals' answers
        assert line in verified.output
