"""Faults about state, each beside the programs that look like it and work. TensorFlow judges all."""

import textwrap

import pytest

from execution import difference, run
from support import findings, fixed

HEAD = "import numpy as np\nimport tensorflow as tf\nfrom tensorflow import keras\n"
BOX = """
class Box:
    def __init__(self):
        self.total = tf.constant(0)
    def add(self, x):
        self.total = self.total + x
    def keep(self, x):
        self.last = x * 2
        return x
    def reset(self):
        self.total = tf.constant(0)
"""
DOUBLER = """
class Doubler(keras.layers.Layer):
    def call(self, x):
        self.doubled = x * 2
        return x + 1
"""
SCALER = """
class Scaler(keras.Model):
    def __init__(self):
        super().__init__()
        self.gain = 1.0
        self.dense = keras.layers.Dense(1, kernel_initializer="ones")
    def call(self, x):
        return self.dense(x) * self.gain
X = np.ones((2, 1), "float32")
"""
STEP = """
w = tf.Variable(1.0)
@tf.function
def step(optimizer):
    optimizer.apply_gradients([(w * 2, w)])
    return w + 0
"""
APPLY = """
@tf.function
def apply(model):
    return model(tf.ones((1, 2)))
def make():
    return keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
"""


def traced(body, setup=""):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{setup}\n@tf.function\ndef f(n):{body}\ndef main():\n    return f(tf.constant(3))\n"


def script(body, setup=""):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{textwrap.dedent(setup)}\ndef main():\n{body}"


# The first word of each name is the rule that must report it, or `ok`.
PROGRAMS = {
    "hidden-change nonlocal": traced("""
        total = tf.constant(0)
        def add(x):
            nonlocal total
            total += x
        for i in tf.range(n):
            add(i)
        return total
    """),
    "hidden-change number in a branch": traced("""
        level = 0
        def rise():
            nonlocal level
            level = 5
        if n > 9:
            rise()
        return level
    """),
    "hidden-change method": traced("""
        box = Box()
        for i in tf.range(n):
            box.add(i)
        return box.total
    """, BOX),
    "hidden-change carried through a loop": traced("""
        box, seen = Box(), 0
        for i in tf.range(n):
            seen += box.total
            box.add(i)
        return seen
    """, BOX),
    "hidden-change negative index": traced("""
        sums = [n, n]
        for i in tf.range(n):
            sums[-1] += i
        return sums
    """),
    "hidden-change update": traced("""
        sums = {"a": n}
        if n > 1:
            sums.update(a=n + 1)
        return sums["a"]
    """),
    "hidden-change list in a helper": traced("""
        rows = []
        for i in tf.range(n):
            push(rows, i * 2)
        return tf.stack(rows)
    """, "def push(rows, row):\n    rows.append(row)"),
    "hidden-change function of an op": traced("""
        box = Box()
        tf.cond(n > 1, lambda: box.keep(n), lambda: n)
        return box.last
    """, BOX),
    "ok attribute in the loop itself": traced("""
        box = Box()
        for i in tf.range(n):
            box.add(i)
            box.total += 1
        return box.total
    """, BOX),
    "ok stored and read in one pass": traced("""
        box, total = Box(), 0
        for i in tf.range(n):
            box.keep(i)
            total += box.last
        return total
    """, BOX),
    "ok object of one pass": traced("""
        total = 0
        for i in tf.range(n):
            box = Box()
            box.add(i)
            total += box.total
        return total
    """, BOX),
    "ok stored again after the loop": traced("""
        box = Box()
        for i in tf.range(n):
            box.keep(i)
        box.keep(n)
        return box.last
    """, BOX),
    "ok helper in a Python loop": traced("""
        box = Box()
        for i in range(3):
            box.add(n)
        return box.total
    """, BOX),
    "ok container that is bound anew": traced("""
        sums = {"a": n, "b": n}
        for i in tf.range(n):
            sums = dict(sums)
            for key in sums:
                sums[key] += i
        return sums
    """),
    "ok list of a helper": traced("""
        total = 0
        for i in tf.range(n):
            total += tf.add_n(pair(i))
        return total
    """, "def pair(x):\n    items = []\n    items.append(x)\n    items.append(x)\n    return items"),
    "leaked-tensor global": script("""
        tf.function(encode)(tf.constant(1.0))
        return hidden + 1
    """, "def encode(x):\n    global hidden\n    hidden = x * 2"),
    "leaked-tensor another graph": script("""
        box = Box()
        tf.function(box.keep)(tf.constant(1))
        return tf.function(lambda: box.last + 1)()
    """, BOX),
    "leaked-tensor nested tf.function": traced("""
        box = Box()
        return tf.function(box.keep)(n) + box.last
    """, BOX),
    "leaked-tensor item": script("""
        record(tf.constant(1.0))
        return logs["loss"] + 1
    """, "logs = {}\n@tf.function\ndef record(x):\n    logs['loss'] = x * 2"),
    "leaked-tensor after predict": script("""
        layer = Doubler()
        keras.Sequential([layer]).predict(np.ones((1, 2)), verbose=0)
        return layer.doubled.numpy()
    """, DOUBLER),
    "leaked-tensor cache": script("""
        layer = Ramp()
        step = tf.function(lambda x: layer(x))
        return step(tf.ones(2)), step(tf.ones((3, 2)))
    """, """
        class Ramp(keras.layers.Layer):
            def call(self, x):
                if not hasattr(self, "ramp"):
                    self.ramp = tf.range(2.0) * 2
                return x + self.ramp
    """),
    "ok eager call of a layer": script("""
        layer = Doubler()
        layer(tf.ones(2))
        return layer.doubled.numpy()
    """, DOUBLER),
    "ok eager call of a functional model": script("""
        layer, x = Doubler(), keras.Input((2,))
        keras.Model(x, layer(x))(tf.ones((1, 2)))
        return layer.doubled.numpy()
    """, DOUBLER),
    "ok eager call after a trace": script("""
        box = Box()
        tf.function(box.keep)(tf.constant(1))
        box.keep(tf.constant(2))
        return box.last
    """, BOX),
    "ok only its shape is read": script("""
        box = Box()
        tf.function(box.keep)(tf.ones(2))
        return box.last is None, box.last.shape[0]
    """, BOX),
    "ok another key": script("""
        record(tf.constant(1.0))
        return logs["epoch"]
    """, "logs = {'epoch': 1}\n@tf.function\ndef record(x):\n    logs['loss'] = x * 2"),
    "ok element of a dataset": script("""
        def double(row):
            row["x"] = row["x"] * 2
            return row
        data = {"x": tf.constant([1, 2])}
        return list(tf.data.Dataset.from_tensor_slices(data).map(double)), data["x"]
    """),
    "python-state previous tensor": script("""
        change = Change()
        return [change(tf.constant(x)) for x in (1.0, 3.0)]
    """, """
        class Change:
            def __init__(self):
                self.before = tf.zeros([])
            @tf.function
            def __call__(self, x):
                before, self.before = self.before, x
                return x - before
    """),
    "python-state decay with a floor": script("return [noisy(tf.ones(1)) for _ in range(2)]\n", """
        noise = 1.0
        @tf.function
        def noisy(x):
            global noise
            noise = max(noise * 0.5, 0.1)
            return x + noise
    """),
    "ok warning that is given once": script("""
        first = step(tf.ones(1))
        warn()
        return first, step(tf.ones(1))
    """, """
        warned = False
        def warn():
            global warned
            if warned:
                return
            warned = True
        @tf.function
        def step(x):
            warn()
            return x
    """),
    "ok state that each call resets": script("""
        box = Box()
        @tf.function
        def twice(x):
            box.reset()
            box.add(x)
            box.add(x)
            return box.total
        return twice(tf.constant(1)), twice(tf.constant(2))
    """, BOX),
    "python-state first-call flag": script("""
        centre = Centre()
        return [centre(tf.constant(x)) for x in (1.0, 3.0)]
    """, """
        class Centre:
            def __init__(self):
                self.mean, self.is_set = tf.Variable(0.0), False
            @tf.function
            def __call__(self, x):
                if not self.is_set:
                    self.mean.assign(x)
                    self.is_set = True
                return x - self.mean
    """),
    "variable-per-call second optimizer": script("""
        step(keras.optimizers.Adam())
        return step(keras.optimizers.SGD(0.1, 0.9))
    """, STEP),
    "variable-per-call optimizer of each pass": script("""
        for rate in (0.1, 0.2):
            optimizer = keras.optimizers.Adam(rate)
            step(optimizer)
        return w + 0
    """, STEP),
    "variable-per-call second model": script("""
        teacher = make()
        student = make()
        return apply(teacher), apply(student)
    """, APPLY),
    "ok built models": script("""
        teacher = make()
        student = make()
        teacher.build((1, 2))
        student.build((1, 2))
        return apply(teacher), apply(student)
    """, APPLY),
    "ok one model twice": script("return apply(model), apply(model)\n", APPLY + "model = make()"),
    "ok a function for each optimizer": script("""
        for rate in (0.1, 0.2):
            tf.function(step.python_function)(keras.optimizers.Adam(rate))
        return w + 0
    """, STEP),
    "ok one optimizer or the other": script("""
        if len(tf.__version__) > 1:
            return step(adam)
        return step(rms)
    """, STEP + "adam, rms = keras.optimizers.Adam(), keras.optimizers.RMSprop()"),
    "stale-value tensor of a loop": script("""
        doubled = tf.function(lambda: row * 2)
        results = []
        for row in tf.constant([1, 2]):
            results.append(doubled())
        return results
    """),
    "stale-value state that eager code replaces": script("""
        box = Box()
        shifted = tf.function(lambda x: x + box.total)
        first = shifted(tf.constant(1))
        box.add(first)
        return shifted(tf.constant(1))
    """, BOX),
    "stale-value model of each fold": script("""
        global layer
        results = []
        for start in ("ones", "zeros"):
            layer = keras.layers.Dense(1, kernel_initializer=start)
            results.append(run())
        return results
    """, "layer = None\n@tf.function\ndef score(x):\n    return layer(x)\ndef run():\n    return score(tf.ones((1, 2)))"),
    "ok function of each pass": script("""
        results = []
        for row in tf.constant([1, 2]):
            @tf.function
            def doubled():
                return row * 2
            results.append(doubled())
        return results
    """),
    "ok closure of each pass": script("""
        return both()
    """, """
        @tf.function
        def apply(function, x):
            return function(x)
        def scaler(gain):
            factor = tf.constant(gain)
            return lambda x: x * factor
        def both():
            results = []
            for gain in (1.0, 2.0):
                results.append(apply(scaler(gain), tf.ones(1)))
            return results
    """),
    "ok object of each pass": script("""
        results = []
        for size in (1, 2):
            box = Box()
            box.add(size)
            results.append(total_of(box))
        return results
    """, BOX + "@tf.function\ndef total_of(box):\n    return box.total + 0"),
    "ok tensor that is made once": script("""
        ramp, results = None, []
        shifted = tf.function(lambda x: x + ramp)
        for row in tf.constant([1, 2]):
            if ramp is None:
                ramp = tf.range(2)
            results.append(shifted(row))
        return results
    """),
    "ok traced again for another shape": script("""
        offset = tf.ones(2)
        shifted = tf.function(lambda x: x + offset)
        first = shifted(tf.ones(2))
        offset = tf.range(3.0)
        return first, shifted(tf.ones(3))
    """),
    "ok new number in each call": script("""
        shifted = tf.function(lambda x, epoch: x + offset + rate)
        results = []
        for epoch in range(2):
            offset, rate = tf.ones(1) * epoch, 0.5 * epoch
            results.append(shifted(tf.ones(1), epoch))
        return results
    """),
    "ok variable that is assigned": script("""
        w, results = tf.Variable(1.0), []
        scaled = tf.function(lambda x: x * w)
        for _ in range(2):
            results.append(scaled(tf.ones(1)))
            w = w.assign_add(1.0)
        return results
    """),
    "ok layer that a functional model runs again": script("""
        layer, x = Doubler(), keras.Input((2,))
        model = keras.Model(x, layer(x))
        tf.function(lambda x: layer(x))(tf.ones((1, 2)))
        return tf.function(lambda x: model(x) + layer.doubled)(tf.ones((1, 2)))
    """, DOUBLER),
    "ok loss that reads a layer": script("""
        layer = Doubler()
        model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones"), layer])
        for _ in range(2):
            model.compile("sgd", lambda truth, guess: tf.reduce_mean(layer.doubled**2))
            model.fit(np.ones((1, 1)), np.ones((1, 1)), verbose=0)
        return model.get_weights()
    """, DOUBLER),
    "variable-per-call training that runs twice": script("train()\nreturn train()\n", STEP + """
def train():
    return step(keras.optimizers.Adam())
"""),
    "ok compiled again": script("""
        model = Scaler()
        for gain in (1.0, 2.0):
            model.gain = gain
            model.compile("sgd", "mse")
            model.fit(X, 3 * X, verbose=0)
        return model.dense.get_weights()
    """, SCALER),
}  # fmt: skip

FIXED = {
    "stale-value callback": script("""
        model = Scaler()
        model.compile("sgd", "mse")
        model.fit(X, 3 * X, epochs=2, verbose=0, callbacks=[Anneal()])
        return model.dense.get_weights(), f"{model.gain}"
    """, SCALER + """
class Anneal(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        self.model.gain = min(2.0, self.model.gain + 0.1)
"""),
    "stale-value between two runs": script("""
        model = Scaler()
        first = model.predict(X, verbose=0)
        model.gain *= 2
        return first, model.predict(X, verbose=0)
    """, SCALER),
    "stale-value other dtypes": script("""
        epoch = 0
        @tf.function
        def scaled(x):
            return x * (1 - epoch / 4), tf.constant(2) + epoch
        results = []
        for _ in range(2):
            epoch += 1
            results.append((scaled(tf.constant(0.1, tf.float64)), list(range(epoch))))
        return results
    """),
    "python-state global counter": script("return [scaled(tf.ones(1)) for _ in range(2)]\n", """
        calls = 0
        @tf.function
        def scaled(x):
            global calls
            calls = calls + 1
            return x * calls
    """),
    "variable-per-call layers": script("return tf.function(Head(2))(tf.ones((1, 2)))\n", """
        class Head(keras.layers.Layer):
            def __init__(self, units):
                super().__init__()
                self.units = units  # of the hidden layer

            def call(self, x):
                hidden = keras.layers.Dense(self.units, kernel_initializer="ones")(x)
                output = keras.layers.Dense(1, kernel_initializer="ones")
                return output(hidden) + output(x)
    """),
}  # fmt: skip


def files_of(text):
    return {"program.py": HEAD + text}


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_what_a_graph_gets_wrong_is_reported(name):
    files, rule = files_of(PROGRAMS[name]), name.split()[0]
    assert {each.rule for each in findings(files)} == {rule} - {"ok"}
    eager = run(files, eager=True)
    assert not eager.error
    assert bool(difference(eager, run(files, eager=False))) == (rule != "ok")


@pytest.mark.parametrize("name", FIXED)
def test_fix_gives_the_eager_result(name):
    before = files_of(FIXED[name])
    assert {(each.rule, each.fix) for each in findings(before)} == {(name.split()[0], "unsafe")}
    after, eager = fixed(before, unsafe=True), run(before, eager=True)
    assert difference(eager, run(before, eager=False))
    assert not difference(eager, run(after, eager=False))
    assert not findings(after)


BUNDLES = """\
import tensorflow as tf


class Bundle:
    def __init__(self, data):
        self.data = data


def copied(mapping):
    return dict(mapping)


def bundled(mapping):
    return Bundle(copied(mapping))


def doubled(mapping):
    bundle = bundled(mapping)
    bundle.data["x"] = bundle.data["x"] * 2
    return bundle.data["x"]


@tf.function
def first(x):
    return doubled({"x": x})


@tf.function
def second(x):
    return doubled({"x": x}) + 1


def main():
    return first(tf.ones(2)), second(tf.ones(2))
"""


def test_each_trace_has_its_own_container_though_they_share_the_code_that_makes_it():
    assert not findings({"program.py": BUNDLES})
