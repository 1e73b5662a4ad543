"""Time what graphsafe writes, beside the eager original and a hand-written form, in one run."""

import importlib.util
import sys
import tempfile
import time
from pathlib import Path

import tensorflow as tf

import graphsafe

CENTRING = """\
import tensorflow as tf

def centre(grid):
    s = tf.shape(grid)
    return [grid[0][y][x] - tf.reduce_mean(grid[0][y][x]) for x in tf.range(s[2]) for y in tf.range(s[1])]

def sample():
    return tf.random.stateless_uniform((1, 10, 50, 300), seed=(1, 2))

def main():
    return tf.function(centre)(sample())
"""
LOOKUP = """\
import tensorflow as tf

KNOWN = set(range(0, 60_000, 3))

def mask(account):
    if int(account) in KNOWN:
        return account
    return -5

def pipeline():
    return tf.data.Dataset.range(50_000).map(mask)
"""
ROUNDS = 9


def load(folder, name, text, fix):
    path = Path(folder, f"{name}.py")
    path.write_text(text)
    if fix:
        graphsafe.apply_fixes(graphsafe.plan_fixes(path))
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def compare(title, target, forms):
    """Each form is (function, calls a round). Rounds alternate, and the best one counts."""
    results = {name: function() for name, (function, _) in forms.items()}
    for result in results.values():
        tf.debugging.assert_near(
            tf.cast(result, tf.float64), tf.cast(results["hand-written"], tf.float64), atol=1e-5
        )
    best = dict.fromkeys(forms, float("inf"))
    for round_number in range(ROUNDS):
        for name, (function, calls) in forms.items():
            if round_number < 2 or name != "eager original":
                start = time.perf_counter()
                for _ in range(calls):
                    function()
                best[name] = min(best[name], (time.perf_counter() - start) / calls)
    print(f"{title} (target for graphsafe: {target}x)")
    for name, seconds in best.items():
        print(f"  {name:15} {seconds * 1000:9.2f} ms {seconds / best['hand-written']:8.2f}x")


def centring(folder):
    original, fixed = (
        load(folder, "centre_before", CENTRING, False),
        load(folder, "centre_after", CENTRING, True),
    )
    grid, generated = original.sample(), tf.function(fixed.centre)

    @tf.function
    def by_hand(grid):
        cells = tf.reshape(tf.transpose(grid[0], [1, 0, 2]), [-1, grid.shape[-1]])
        return cells - tf.reduce_mean(cells, axis=1, keepdims=True)

    @tf.function
    def by_map_fn(grid):
        cells = tf.reshape(tf.transpose(grid[0], [1, 0, 2]), [-1, grid.shape[-1]])
        return tf.map_fn(lambda cell: cell - tf.reduce_mean(cell), cells)

    forms = {
        "eager original": (lambda: original.centre(grid), 1),
        "plain map_fn": (lambda: by_map_fn(grid), 20),
        "hand-written": (lambda: by_hand(grid), 300),
        "graphsafe": (lambda: generated(grid), 300),
    }
    compare("Centring a (1, 10, 50, 300) tensor", 1.5, forms)


def lookup(folder):
    original, fixed = (
        load(folder, "mask_before", LOOKUP, False),
        load(folder, "mask_after", LOOKUP, True),
    )
    keys = tf.constant(sorted(original.KNOWN), tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, keys), -5)
    accounts = tf.data.Dataset.range(50_000)

    def total(dataset):
        return sum(int(tf.reduce_sum(batch)) for batch in dataset.batch(5000))

    forms = {
        "eager original": (lambda: sum(int(original.mask(account)) for account in accounts), 1),
        "hand-written": (lambda: total(accounts.map(table.lookup)), 1),
        "graphsafe": (lambda: total(fixed.pipeline()), 1),
    }
    compare("Masking 50,000 elements against 20,000 keys", 1.2, forms)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        centring(scratch)
        lookup(scratch)
