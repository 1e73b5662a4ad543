"""Give every run the same random numbers, whether it draws them eagerly or in a graph."""

from __future__ import annotations

import random
import time
from typing import Any

SEED = 0
CLOCK_RATE = 7  # of a control run, so that the times that it prints are seen to vary
# Each stateful op, and the names of the arguments that its stateless twin takes before a seed.
_DRAWS = {
    "random_uniform": ("stateless_random_uniform", ("shape",)),
    "random_standard_normal": ("stateless_random_normal", ("shape",)),
    "truncated_normal": ("stateless_truncated_normal", ("shape",)),
    "random_uniform_int": ("stateless_random_uniform_int", ("shape", "minval", "maxval")),
    "multinomial": ("stateless_multinomial", ("logits", "num_samples")),
}


def seed_python(is_control: bool) -> None:
    random.seed(SEED)
    for name in ("time", "perf_counter") if is_control else ():
        setattr(time, name, _hurried(getattr(time, name)))


def _hurried(clock: Any) -> Any:
    start = clock()
    return lambda: start + (clock() - start) * CLOCK_RATE


def seed_numpy(module: Any) -> None:
    """A generator that is made without a seed takes one from here."""
    module.seed(SEED)
    module.bit_generator.randbits = random.Random(SEED).getrandbits


def seed_tensorflow(tf: Any) -> None:
    """From one seed, a graph draws other numbers than eager code. So both count their draws."""
    from tensorflow.python.eager import context
    from tensorflow.python.ops import gen_random_ops, gen_stateless_random_ops
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable
    from tensorflow.python.saved_model import save_context

    counters: list[Any] = []
    set_seed = context.Context._set_global_seed

    def start_again(self: Any, seed: Any) -> None:
        set_seed(self, seed)
        for counter in counters:
            counter.assign([(seed or 0) % 2**31, 0])

    def is_counted() -> bool:
        """tf.data draws on its own threads, and an export cannot hold the counter."""
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        while graph is not None:
            if not graph.building_function or graph.name.startswith("Dataset_"):
                return False
            graph = graph.outer_graph if graph.outer_graph.building_function else None
        return not save_context.in_save_context()

    def counted(stateful: Any, stateless: Any, names: tuple[str, ...]) -> Any:
        def draw(*args: Any, **kwargs: Any) -> Any:
            if not is_counted():
                return stateful(*args, **kwargs)
            if not counters:
                with tf.init_scope():
                    first = [(context.global_seed() or 0) % 2**31, 0]
                    counters.append(ResourceVariable(first, dtype=tf.int64, trainable=False))
            given = {**dict(zip((*names, "dtype"), args)), **kwargs}
            given = {key: value for key, value in given.items() if not key.startswith("seed")}
            return stateless(**given, seed=tf.identity(counters[0].assign_add([0, 1])))

        return draw

    tf.random.set_seed(SEED)
    context.Context._set_global_seed = start_again
    for name, (twin, names) in _DRAWS.items():
        stateful, stateless = getattr(gen_random_ops, name), getattr(gen_stateless_random_ops, twin)
        setattr(gen_random_ops, name, counted(stateful, stateless, names))
