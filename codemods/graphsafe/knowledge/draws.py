"""Python and NumPy sources of randomness and of time."""

from __future__ import annotations

from typing import NamedTuple


class Draw(NamedTuple):
    family: str  # which lowering writes it
    parameters: tuple[str, ...]


def _draw(family: str, parameters: str = "") -> Draw:
    return Draw(family, tuple(parameters.split()))


# A `*size` parameter takes every argument as one dimension.
DRAWS = {
    "random.random": _draw("uniform"),
    "random.uniform": _draw("uniform", "low high"),
    "random.gauss": _draw("normal", "loc scale"),
    "random.normalvariate": _draw("normal", "loc scale"),
    "random.randint": _draw("inclusive", "low high"),
    "random.randrange": _draw("integer", "low high"),
    "random.choice": _draw("choice", "a"),
    "random.betavariate": _draw("beta", "a b"),
    "np.random.random": _draw("uniform", "size"),
    "np.random.random_sample": _draw("uniform", "size"),
    "np.random.ranf": _draw("uniform", "size"),
    "np.random.rand": _draw("uniform", "*size"),
    "np.random.uniform": _draw("uniform", "low high size"),
    "np.random.randn": _draw("normal", "*size"),
    "np.random.standard_normal": _draw("normal", "size"),
    "np.random.normal": _draw("normal", "loc scale size"),
    "np.random.randint": _draw("integer", "low high size"),
    "np.random.integers": _draw("integer", "low high size"),
    "np.random.choice": _draw("choice", "a size replace p"),
    "np.random.permutation": _draw("permutation", "a"),
    "np.random.beta": _draw("beta", "a b size"),
    "np.random.exponential": _draw("exponential", "scale size"),
    "np.random.binomial": _draw("binomial", "n p size"),
    "np.random.poisson": _draw("poisson", "lam size"),
}
DRAW_KEYWORDS = {"mu": "loc", "sigma": "scale", "x": "a", "seq": "a"}
INTEGER_FAMILIES = frozenset({"integer", "inclusive", "binomial", "poisson"})

GENERATORS = {
    "random.Random": "random",
    "random.SystemRandom": "random",
    "np.random.RandomState": "np.random",
    "np.random.default_rng": "np.random",
    "np.random.Generator": "np.random",
}
NOT_DRAWS = frozenset({
    "seed", "getstate", "setstate", "get_state", "set_state", "SeedSequence", "PCG64", "MT19937",
    "Philox", "spawn",
})  # fmt: skip

# Clock -> whether tf.timestamp() reads the same clock.
CLOCKS = {
    "time.time": True, "time.perf_counter": False, "time.monotonic": False,
    "time.process_time": False, "time.time_ns": False, "datetime.datetime.now": False,
    "datetime.datetime.utcnow": False,
}  # fmt: skip
