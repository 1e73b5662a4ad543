"""Run a program on real TensorFlow, eagerly or as written, and compare what it returns."""

import contextlib
import importlib
import io
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tensorflow as tf

KERAS_VERSION = 3 if hasattr(tf.keras, "ops") else 2
RELATIVE_ERROR = {np.dtype("float16"): 1e-2, np.dtype("float32"): 1e-4, np.dtype("float64"): 1e-9}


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
    inputs = {name: value for name, value in vars(program).items() if _is_float_tensor(value)}
    if not inputs:
        return plain(program.main()), {}
    with tf.GradientTape() as tape:
        tape.watch(list(inputs.values()))
        result = program.main()
        flat = [
            tf.reshape(tf.cast(leaf, tf.float64), [-1])
            for leaf in _leaves(result)
            if _is_float_tensor(leaf)
        ]
        values = tf.concat([tf.zeros(0, tf.float64), *flat], 0)
        total = tf.reduce_sum(values * tf.range(1, tf.size(values) + 1, dtype=tf.float64))
    gradients = tape.gradient(total, inputs, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return plain(result), {
        name: tf.convert_to_tensor(value).numpy() for name, value in gradients.items()
    }


def _is_float_tensor(value):
    return isinstance(value, tf.Tensor | tf.Variable) and value.dtype.is_floating


def _leaves(value):
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    return (
        [leaf for item in value for leaf in _leaves(item)]
        if isinstance(value, list | tuple)
        else [value]
    )


def plain(value):
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | tf.data.Dataset | tf.TensorShape):
        return [plain(item) for item in value]
    if isinstance(value, tf.IndexedSlices):
        value = tf.convert_to_tensor(value)
    value = value.numpy() if hasattr(value, "numpy") else value
    return value.encode() if isinstance(value, str) else value


def difference(expected, actual):
    """Say how one run differs from another; empty if it does not."""
    if actual.error or expected.error:
        return actual.error or f"there is no expected result: {expected.error}"
    shared = {name: actual.gradients.get(name) for name in expected.gradients}
    return differ(expected.results, actual.results, "call") or differ(
        expected.gradients, shared, "gradient"
    )


def differ(expected, actual, where="result"):
    """A list equals its stacked tensor, and a Python number has no width."""
    if isinstance(expected, dict) != isinstance(actual, dict):
        return f"{where}: only one side is a dict"
    if isinstance(expected, dict):
        if set(expected) != set(actual):
            return f"{where}: keys {sorted(actual)}, expected {sorted(expected)}"
        pairs = [(expected[key], actual[key], f"{where}[{key!r}]") for key in expected]
    elif isinstance(expected, list) or isinstance(actual, list):
        lengths = [
            len(side) if isinstance(side, list) or np.ndim(side) else None
            for side in (expected, actual)
        ]
        if lengths[0] != lengths[1]:
            return f"{where}: length {lengths[1]}, expected {lengths[0]}"
        pairs = [(expected[i], actual[i], f"{where}[{i}]") for i in range(lengths[0])]
    else:
        return _differ_as_arrays(expected, actual, where)
    return next((found for pair in pairs if (found := differ(*pair))), "")


def _differ_as_arrays(expected, actual, where):
    wanted, got = np.asarray(expected), np.asarray(actual)
    if wanted.shape != got.shape:
        return f"{where}: shape {got.shape}, expected {wanted.shape}"
    kinds = ["i" if array.dtype.kind == "u" else array.dtype.kind for array in (wanted, got)]
    has_widths = hasattr(expected, "dtype") and hasattr(actual, "dtype")
    if kinds[0] in "bif" and (
        wanted.dtype != got.dtype if has_widths else ("b" in kinds and kinds[0] != kinds[1])
    ):
        return f"{where}: dtype {got.dtype}, expected {wanted.dtype}"
    if kinds[0] == "f" and kinds[1] in "if":
        error = max(RELATIVE_ERROR.get(array.dtype, 0) for array in (wanted, got))
        error = error if hasattr(expected, "dtype") else max(error, 1e-4)
        same = np.allclose(got, wanted, rtol=error, atol=error / 10, equal_nan=True)
    else:
        same = wanted.tolist() == got.tolist()
    return "" if same else f"{where}: {got.tolist()}, expected {wanted.tolist()}"
