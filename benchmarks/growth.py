"""How CPU time grows when a program of some shape gets ten times as large."""

import tempfile
from pathlib import Path

from speed import GRAPHSAFE, cost

HEADER = "import numpy as np\nimport tensorflow as tf\n\n"
CHECK, FIX, MIGRATE = ["check"], ["fix", "--unsafe", "--diff"], ["migrate", "--unsafe", "--diff"]


def each(size, text):
    return "".join(text.format(n=n, next=n + 1, far=n * 5 % size) for n in range(size))


def call_chain(size):
    steps = each(size, "def f{n}(x):\n    return f{next}(tf.abs(x) + {n})\n")
    return f"{steps}def f{size}(x):\n    return x.numpy()\ntf.function(f0)(tf.ones(2))\n"


def callers_of_one_helper(size):
    callers = each(size, "@tf.function\ndef f{n}():\n    return helper(tf.ones({next}), {n})\n")
    return f"def helper(x, n):\n    return x.numpy() + n\n{callers}"


def findings_in_one_function(size):
    terms = each(size, "    total = total + np.max(rows[{n}].numpy())\n")
    return f"@tf.function\ndef f():\n    rows, total = tf.ones((5000, 3)), 0.0\n{terms}    return total\n"


def functions_that_call_each_other(size):
    body = "def f{n}(x, depth):\n    if not depth:\n        return np.exp(x.numpy())\n"
    steps = each(size, body + "    return f{next}(x, depth - 1) * f{far}(x, depth - 1)\n")
    return f"{steps}f{size} = f0\ntf.function(f0)(tf.ones(2), 40)\n"


def nested_branches(size):
    tests = "".join(f"{' ' * (n + 1)}if x[{n}] < 1:\n" for n in range(size))
    return f"@tf.function\ndef f(x):\n best = 0\n{tests}{' ' * (size + 1)}best = x[1]\n return best\nf(tf.ones(99))\n"


def mixed_line_endings(size):
    fault = "@tf.function\r\ndef f():\r\n    return tf.ones(2).numpy()\r\n"
    return fault + each(size, "def g{n}():\n    pass\n\n\n")


def diamonds_of_classes(size):
    sides = "class L{n}(B{n}): ...\nclass R{n}(B{n}): ...\nclass B{next}(L{n}, R{n}): ...\n"
    return (
        f"class B0(tf.keras.Model):\n    def call(self, x):\n        return x\n{each(size, sides)}"
    )


def escapes_in_one_file(size):
    function = "def f{n}(x):\n    return np.exp(x.numpy()) * {n}\n"
    use = "tf.data.Dataset.from_tensors(1.0).map(lambda v: tf.py_function(f{n}, [v], tf.float32))\n"
    return each(size, function + use)


def steps_in_one_file(size):
    step = "w{n} = tf.Variable(1.0)\ndef step{n}(x):\n    with tf.GradientTape() as tape:\n"
    step += "        loss = w{n} * x\n    w{n}.assign_sub(tape.gradient(loss, w{n}))\n"
    return each(size, step + "for x in tf.data.Dataset.from_tensors(1.0):\n    step{n}(x)\n")


SHAPES = (
    (call_chain, 140, CHECK),
    (callers_of_one_helper, 300, CHECK),
    (diamonds_of_classes, 10, CHECK),
    (findings_in_one_function, 30, FIX),
    (functions_that_call_each_other, 30, FIX),
    (nested_branches, 9, FIX),
    (mixed_line_endings, 500, FIX),
    (escapes_in_one_file, 30, MIGRATE),
    (steps_in_one_file, 30, MIGRATE),
)

if __name__ == "__main__":
    for shape, size, command in SHAPES:
        seconds = []
        for count in (size, 10 * size):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "a.py").write_bytes((HEADER + shape(count)).encode())
                seconds.append(min(cost([GRAPHSAFE, *command], folder)[0] for _ in range(2)))
        name = shape.__name__.replace("_", " ")
        print(f"{command[0]}, {name}, {size} to {10 * size}: {seconds[1] / seconds[0]:.1f}x")
