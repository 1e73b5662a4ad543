"""Run a program on real TensorFlow, eagerly or as written, and compare what it returns."""

import contextlib
import importlib
import io
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import tensorflow as tf

from graphsafe.verify.probe.comparing.compare import differ, is_float_tensor, plain, weighted_total

KERAS_VERSION = 3 if hasattr(tf.keras, "ops") else 2


@dataclass
class Run:
    """Two calls of main(), and the gradient of the first."""

    results: list = field(default_factory=list)
    gradients: dict = field(default_factory=dict)
    error: str = ""


def _spread(function, element):
    return function(*element) if type(element) is tuple else function(element)


def _from_elements(elements, like):
    if not elements:
        return like.take(0)
    datasets = [tf.data.Dataset.from_tensors(element) for element in elements]
    for other in datasets[1:]:
        datasets[0] = datasets[0].concatenate(other)
    return datasets[0]


def _map_in_python(dataset, map_func, *args, **kwargs):
    results = (_spread(map_func, element) for element in dataset)
    return _from_elements([tuple(r) if isinstance(r, list) else r for r in results], dataset)


def _filter_in_python(dataset, predicate, *args, **kwargs):
    return _from_elements([element for element in dataset if _spread(predicate, element)], dataset)


@contextlib.contextmanager
def _eagerly():
    """tf.data traces its functions whatever the switch says, so spell out their eager meaning."""
    saved = tf.data.Dataset.map, tf.data.Dataset.filter
    tf.data.Dataset.map, tf.data.Dataset.filter = _map_in_python, _filter_in_python
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(False)
        tf.data.Dataset.map, tf.data.Dataset.filter = saved


@contextlib.contextmanager
def _imported(files):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, text in files.items():
            Path(name).write_text(text, "utf-8")
        sys.path.insert(0, folder)
        importlib.invalidate_caches()
        try:
            yield lambda: importlib.import_module("program")
        finally:
            sys.path.remove(folder)
            for name in files:
                sys.modules.pop(Path(name).stem, None)


def run(files, eager):
    """`files` maps names to text, and holds a program.py with a main()."""
    with _imported(files) as load, _eagerly() if eager else contextlib.nullcontext():
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                program = load()
                first, gradients = _with_gradients(program)
                return Run([first, plain(program.main())], gradients)
        except Exception as error:
            return Run(error=f"{type(error).__name__}: {error}")


def _with_gradients(program):
    """Differentiate the results with respect to each float tensor at the module's top level."""
    inputs = {name: value for name, value in vars(program).items() if is_float_tensor(value)}
    if not inputs:
        return plain(program.main()), {}
    with tf.GradientTape() as tape:
        tape.watch(list(inputs.values()))
        result = program.main()
        total = weighted_total(result)
    gradients = tape.gradient(total, inputs, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return plain(result), {
        name: tf.convert_to_tensor(value).numpy() for name, value in gradients.items()
    }


def difference(expected, actual):
    """Say how one run differs from another; empty if it does not."""
    if actual.error or expected.error:
        return actual.error or f"there is no expected result: {expected.error}"
    shared = {name: actual.gradients.get(name) for name in expected.gradients}
    return differ(expected.results, actual.results, "call") or differ(
        expected.gradients, shared, "gradient"
    )
