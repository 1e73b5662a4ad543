"""Noisy copies of ten patterns, or a noisy linear table, in the shapes of Keras's datasets."""

import os

import numpy as np


def load_data():
    rng, rows = np.random.default_rng(0), int(os.environ["STAND_IN_SIZE"])
    if __name__.endswith("boston_housing"):
        x = rng.normal(size=(rows + 102, 13))
        y = x @ rng.normal(size=13) + rng.normal(size=len(x))
        return (x[:rows], y[:rows]), (x[rows:], y[rows:])
    y = rng.integers(0, 10, rows + 256).astype(np.uint8)
    x = (0.25 * rng.integers(0, 256, (10, 28, 28))[y]).astype(np.uint8)
    x += rng.integers(0, 192, x.shape, np.uint8)
    return (x[:rows], y[:rows]), (x[rows:], y[rows:])
