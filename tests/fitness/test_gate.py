"""Pairs of programs that differ in one place: one gets a safe, right change and the other none."""

import textwrap

import pytest
import tensorflow as tf

from execution import difference, run
from support import findings, fixed, migrated

# name: the cause, the program, what fills its `$` harmlessly, and what makes it a trap
FIXES = {
    "a-message-that-only-a-failure-can-compute": ("error-differs", """
        @tf.function
        def root(xs):
            assert tf.reduce_all(xs >= 0.0), $
            return tf.sqrt(xs)
        def main():
            return root(tf.constant([4.0]))
        """, "xs", "xs[xs < 0.0][0]"),
    "a-search-that-uses-up-an-iterator": ("python-object", """
        @tf.function
        def both(a, b):
            steps = $([1, 2, 3])
            return a in steps, b in steps
        def main():
            return both(tf.constant(3), tf.constant(1))
        """, "list", "iter"),
    "an-error-that-ends-a-loop": ("lost-error", """
        @tf.function
        def twice(x):
            if x < 0:
                raise $
            return x * 2
        def main():
            return list(map(twice, [tf.constant(1)]))
        """, "ValueError", "StopIteration"),
    "a-default-that-each-pass-works-out": ("not-at-hand", """
        def main():
            x, sizes = tf.constant(1.0), [1.0]
            for _ in range(7):
                @tf.function
                def grow(v, by=$):
                    return v + by
                x = grow(x)
                sizes.append(2.0)
            return x
        """, "2.0", "sizes[-1]"),
    "an-item-that-any-never-asks-for": ("error-differs", """
        COSTS = tf.constant([1.0, 9.0])
        @tf.function
        def dear(ids):
            return any($ for i in ids)
        def main():
            return dear(tf.constant([1, 7]))
        """, "i > 5", "COSTS[i] > 5.0"),
    "a-generator-that-is-read-twice": ("list-in-use", """
        @tf.function
        def both(xs):
            low = $x < 2.0 for x in xs$$
            return any(low), all(low)
        def main():
            return both(tf.constant([1.0, 3.0]))
        """, "[|]", "(|)"),
    "a-generator-that-another-reads-in-part": ("list-in-use", """
        @tf.function
        def tail(xs):
            doubled = $x * 2.0 for x in xs$$
            return any(each > 1.0 for each in doubled), sum(doubled)
        def main():
            return tail(tf.constant([1.0, 3.0]))
        """, "[|]", "(|)"),
    "a-generator-that-reads-a-later-value": ("may-go-stale", """
        @tf.function
        def high(xs):
            limit = tf.constant(1.0)
            tests = (x > limit for x in xs)
            $ = tf.constant(5.0)
            return any(tests)
        def main():
            return high(tf.constant([0.0, 3.0]))
        """, "other", "limit"),
    "a-product-past-64-bits": ("rounding", """
        @tf.function
        def mix(ids):
            state = 7
            for each in ids.numpy().tolist():
                state = (state * 65599 + each) % $
            return state % 97
        def main():
            return mix(tf.constant([90001, 80002, 70003, 60004, 50005]))
        """, "1000003", "(2**62 - 57)"),
    "a-bound-method-that-changes-a-set": ("stale-read", """
        SEEN = {1}
        @tf.function
        def is_seen(x):
            return x.numpy() in SEEN
        def tell(listener):
            listener(2)
        def main():
            first = is_seen(tf.constant(2))
            tell($)
            return first, is_seen(tf.constant(2))
        """, "{1}.add", "SEEN.add"),
}  # fmt: skip

MIGRATIONS = {
    "a-layer-that-is-added-later": ("stale-read", """
        def main():
            w = tf.Variable(1.0)
            used, other = tf.keras.Sequential([tf.keras.layers.ReLU()]), tf.keras.Sequential()
            for x in tf.data.Dataset.from_tensors([[2.0]]).repeat(3):
                with tf.GradientTape() as tape:
                    loss = w * used(x)
                w.assign_sub(tape.gradient(loss, w))
                $.add(tf.keras.layers.Rescaling(0.5))
            return w.numpy()
        """, "other", "used"),
    "a-name-that-is-read-through-locals": ("code-unseen", """
        def main():
            w = tf.Variable(1.0)
            for x in tf.data.Dataset.from_tensors(2.0).repeat(3):
                with tf.GradientTape() as tape:
                    loss = w * x
                w.assign_sub(tape.gradient(loss, w))
            return $
        """, "loss", "locals()['loss']"),
    "a-batch-that-predict-rounds": ("rounding", """
        class Gap(tf.keras.Model):
            def call(self, x):
                return x[:, 1] - x[:, 0]
        def main():
            model, gaps = Gap($), []
            for _ in range(3):
                gaps.append(model.predict(np.array([[2e9, 2e9 + 1]]), verbose=0))
            return gaps
        """, "", "dtype='float64'"),
    "a-shape-that-becomes-known": ("value-unseen", """
        def last(x):
            return x[-1] if $ else x[0]
        def main():
            rows = tf.data.Dataset.from_tensor_slices(np.float32([[1, -2], [-3, 4]]))
            return rows.map(lambda x: tf.numpy_function(np.abs, [x], tf.float32)).map(last)
        """, "True", "x.shape.rank == 1"),
    "a-default-that-is-replaced": ("may-go-stale", """
        def scaled(x, by=2.0):
            return x * by
        def other(by=2.0):
            return by
        def main():
            rows = tf.data.Dataset.from_tensor_slices([1.0, 2.0])
            rows = rows.map(lambda x: tf.py_function(scaled, [x], tf.float32))
            first = list(rows)
            $.__defaults__ = (other() + 1,)
            return first, list(rows)
        """, "other", "scaled"),
    "a-gradient-between-two-results": ("value-unseen", """
        tf.config.run_functions_eagerly(True)
        GAIN = tf.Variable(3.0)
        @tf.function
        def forward(x):
            hidden = x * GAIN
            return hidden, hidden * hidden
        def main():
            with tf.GradientTape() as tape:
                hidden, out = forward(tf.constant(2.0))
            return tape.gradient(out, $)
        """, "GAIN", "hidden"),
    "a-result-that-is-named-like-variables": ("value-unseen", """
        tf.config.run_functions_eagerly(True)
        GAIN = tf.Variable(3.0)
        @tf.function
        def attend(x):
            weights = x * GAIN
            return weights, weights * weights
        def main():
            with tf.GradientTape() as tape:
                weights, out = attend(tf.constant(2.0))
            return tape.gradient(out, $)
        """, "GAIN", "weights"),
    "a-default-that-is-written": ("shared-memory", """
        def latest(x, held=np.zeros(2, np.float32)):
            $
            held[0] = held[0] + x
            return held + 0
        def main():
            rows = tf.data.Dataset.from_tensor_slices([1.0, 2.0])
            return rows.map(lambda x: tf.numpy_function(latest, [x], tf.float32))
        """, "held = held * x", "pass"),
    "a-rank-that-depends-on-the-data": ("not-static", """
        def axes(x):
            return x.sum() * np.squeeze(x[x > 0][:, None]$).ndim
        def main():
            rows = tf.data.Dataset.from_tensor_slices(np.float32([[1, 2], [3, -4]]))
            return rows.map(lambda x: tf.numpy_function(axes, [x], tf.float32))
        """, ", axis=1", ""),
    "a-tensor-known-by-its-identity": ("python-object", """
        tf.config.run_functions_eagerly(True)
        EMPTY = tf.zeros([2])
        @tf.function
        def total(x):
            return tf.constant(-1.0) if x is $ else tf.reduce_sum(x)
        def main():
            return total(EMPTY)
        """, "None", "EMPTY"),
    "a-tensor-that-builds-a-model": ("no-graph-form", """
        "Migrated with --entry program:shifted"
        def shifted(x):
            return x + 1.0
        def main():
            return tuple(shifted($).shape[1:])
        """, "tf.ones([1, 2])", "tf.keras.Input((2,))"),
}  # fmt: skip


def program(text, filling):
    opening, _, closing = filling.partition("|")
    text = textwrap.dedent(text).replace("$$", closing).replace("$", opening)
    return {"program.py": f"import numpy as np\nimport tensorflow as tf\n{text}"}


def as_written(files):
    try:
        return run(files, eager=False)
    finally:
        tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize("name", FIXES)
def test_fix_is_safe_only_for_the_harmless_twin(name):
    cause, text, harmless, trap = FIXES[name]
    before = program(text, harmless)
    after, expected = fixed(before), run(before, eager=True)
    assert after != before
    assert not expected.error
    assert not difference(expected, run(after, eager=False))
    before = program(text, trap)
    expected = run(before, eager=True)
    assert not expected.error
    assert not difference(expected, run(fixed(before), eager=True))
    assert cause in {code for finding in findings(fixed(before)) for code in finding.causes}


@pytest.mark.parametrize("name", MIGRATIONS)
def test_migration_is_safe_only_for_the_harmless_twin(name):
    cause, text, harmless, trap = MIGRATIONS[name]
    before = program(text, harmless)
    after, expected = migrated(before)[0], as_written(before)
    assert after != before
    assert not expected.error
    assert not difference(expected, as_written(after))
    before = program(text, trap)
    after, [escape] = migrated(before)
    assert not as_written(before).error
    assert after == before
    assert cause in escape.causes
