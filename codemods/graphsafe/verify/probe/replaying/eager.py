"""Make TensorFlow run the user's code eagerly, on one thread, and keep replays to themselves."""

from __future__ import annotations

import functools
import os
import random
import sys
import tempfile
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from .. import session
from ..recording.context import Context
from ..recording.state import bytes_keys
from ..trees import is_tensor, leaves, mapped

MIN_THREADS = 8
_seeds = random.Random(0)


@functools.cache
def install() -> None:
    _patch_functions()
    _patch_numpy_function()
    _patch_tensors()
    _patch_effects()
    _patch_thread_pool()
    from tensorflow.python.autograph.pyct import loader
    from tensorflow.python.data.ops import debug_mode, structured_function

    # Debug mode stops prefetching, so a replay never overlaps the program's own work. It would also
    # put every map function in a py_function, where only the hooked ones need one.
    debug_mode.DEBUG_MODE = True
    structured_function.debug_mode = SimpleNamespace(DEBUG_MODE=False)
    # AutoGraph deletes its files at exit, which a killed process never reaches.
    in_scratch = functools.partial(tempfile.NamedTemporaryFile, dir=session.SCRATCH)
    loader.tempfile = SimpleNamespace(NamedTemporaryFile=in_scratch)


def _patch_functions() -> None:
    kind: Any = type(tf.function(lambda: None))
    call = kind.__call__

    def call_for_side(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = session.current()
        if str(getattr(self.python_function, "__module__", "")).startswith("tensorflow."):
            return call(self, *args, **kwargs)
        if run.side != session.REWRITTEN and tf.executing_eagerly():
            return _call_eagerly(self, args, kwargs)
        if run.side == session.LIVE:
            return call(self, *args, **kwargs)
        if id(self) not in run.clones:
            run.clones[id(self)] = self, self._clone(self.python_function)
        return call(run.clones[id(self)][1], *args, **kwargs)

    kind.__call__ = call_for_side
    kind._run_functions_eagerly = False


def _call_eagerly(function: Any, args: Any, kwargs: Any) -> Any:
    """As `run_functions_eagerly` does, but with the conversions of a graph if callers expect them."""
    is_switched = tf.config.functions_run_eagerly()
    signature = function.input_signature or ()
    if not is_switched:
        args, kwargs = mapped(from_numpy, (args, kwargs))
        args = [*map(_as_specified, args, signature), *args[len(signature) :]]
    context = Context("function", function, function._autograph, {}, function._jit_compile)
    context.frame, context.converts_arrays = sys._getframe(), is_switched
    for given, specs in zip(map(leaves, args), map(leaves, signature)):
        if len(given) == len(specs):
            context.specs.update({id(v): spec for v, spec in zip(given, specs) if is_tensor(v)})
    with session.setting(context=context):
        result = function.python_function(*args, **kwargs)
    return result if is_switched else mapped(_as_output, result)


def _as_specified(value: Any, spec: Any) -> Any:
    if not isinstance(spec, tf.TensorSpec):
        return value
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=spec.dtype), spec.dtype)


def from_numpy(value: Any) -> Any:
    is_array = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufc"
    return tf.convert_to_tensor(value) if is_array else value


def _as_output(value: Any) -> Any:
    is_value = isinstance(value, (int, float, str, bytes, tf.Variable))
    return tf.convert_to_tensor(value) if is_value else from_numpy(value)


def _patch_numpy_function() -> None:
    """Eagerly it ignores `Tout`, and passes strings as arrays. Do as its op does."""
    from tensorflow.python.ops import script_ops

    in_graph = script_ops.py_func_common

    def as_the_op(func: Any, inp: Any, Tout: Any, *args: Any, **kwargs: Any) -> Any:
        if not tf.executing_eagerly():
            return in_graph(func, inp, Tout, *args, **kwargs)
        result = func(*(tf.convert_to_tensor(value).numpy() for value in inp))
        is_list = isinstance(Tout, (list, tuple))
        dtypes = list(Tout) if is_list else [Tout]
        results = list(result) if isinstance(result, (list, tuple)) else [result]
        tensors = [tf.convert_to_tensor(results[i], dtype_hint=t) for i, t in enumerate(dtypes)]
        return tensors if is_list else tensors[0]

    script_ops.py_func_common = as_the_op


def python_value(tensor: Any) -> Any:
    """A tensor as Python data. Strings are text, unless the program's tables hold bytes."""

    def decoded(item: Any) -> Any:
        if isinstance(item, bytes) and item not in bytes_keys:
            return item.decode(errors="surrogateescape")
        return item

    value = tensor.numpy()
    return mapped(decoded, value if isinstance(value, bytes) else value.tolist())


def _patch_tensors() -> None:
    """Where an original uses a scalar as a key or as text, let it have the Python value."""
    from tensorflow.python.framework.ops import EagerTensor

    def for_originals(method: Any, on_value: Any, only_text: bool) -> Any:
        def patched(tensor: Any, *args: Any) -> Any:
            if (
                session.thread.depth
                and session.is_users_file(sys._getframe(1).f_code.co_filename)
                and tensor.shape.rank == 0
                and (tensor.dtype == tf.string or not only_text)
            ):
                return on_value(python_value(tensor), *args)
            return method(tensor, *args)

        return patched

    EagerTensor.__hash__ = for_originals(EagerTensor.__hash__, hash, only_text=False)
    EagerTensor.__format__ = for_originals(EagerTensor.__format__, format, only_text=True)


def _patch_effects() -> None:
    from tensorflow.python.framework import random_seed
    from tensorflow.python.ops import gen_logging_ops

    get_seed, print_op = random_seed.get_seed, gen_logging_ops.print_v2

    def own_seed(op_seed: Any) -> Any:
        """Ops with the same seeds share a kernel and its counter, so a replay has its own."""
        if not session.in_replay():
            return get_seed(op_seed)
        session.current().drew = True
        return _seeds.randrange(1, 2**31 - 1), _seeds.randrange(1, 2**31 - 1)

    def print_nothing(text: Any, **kwargs: Any) -> Any:
        if session.in_replay():
            kwargs["output_stream"] = f"file://{os.devnull}"
        return print_op(text, **kwargs)

    random_seed.get_seed, gen_logging_ops.print_v2 = own_seed, print_nothing


def _patch_thread_pool() -> None:
    """A replay inside a py_function needs a thread while each op around it holds one."""
    from tensorflow.python.eager import context

    read = context.Context.config.fget

    def with_spare_threads(self: Any) -> Any:
        config = read(self)
        wanted = config.inter_op_parallelism_threads or os.cpu_count() or 0
        config.inter_op_parallelism_threads = max(wanted, MIN_THREADS)
        return config

    context.Context.config = property(with_spare_threads)
