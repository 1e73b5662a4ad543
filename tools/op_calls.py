"""Find the public ops of the installed libraries, and call one eagerly or in a graph."""

import functools
import inspect
import re
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from graphsafe.knowledge.names import canonical

KERAS = 3 if hasattr(keras, "ops") else 2
_TF = """math math.special nn nn.experimental linalg linalg.experimental image signal strings ragged random
random.experimental sparse bitwise sets io audio quantization dtypes experimental.numpy
experimental.numpy.random keras.backend keras.activations keras.losses keras.metrics keras.layers"""
_KERAS_3 = "ops ops.image ops.linalg ops.nn ops.numpy random"
NAMESPACES = ["tf", *(f"tf.{name}" for name in _TF.split())]
NAMESPACES += [f"keras.{name}" for name in _KERAS_3.split() if KERAS == 3]
# These reach files, print, change the process, need a whole tf.function, or run a function or a graph that they are given.
NEVER_CALLED = re.compile(
    r".*\.(load_\w*library|read_file|write_\w+|match\w*_file\w*|print\w*|variable|Assert|get_logger|get_uid"
    r"|(batch_)?set_(?!seed)\w+|clear_session|experimental_enable\w+|\w+_global_generator|\w*_scope"
    r"|device|control_dependencies|register_\w+|no_gradient|import_graph_def|\w*function|(custom_)?gradients?"
    r"|\w+_grad|hessians|grad_pass_through|cond|case|switch|switch_case|\w+_loop|map|map_fn|\w*scan|fold[lr]"
    r"|vectorize\w*|rnn|get|(de)?serialize|fixed_unigram_candidate_sampler|numpy\.random\.seed"
    r"|TFSMLayer|\w+(Wrapper|axLayer)|Input\w*|Layer|Lambda|\w+Lookup|TextVectorization)"
)


def public_ops():
    """Each function, and each class of layers, by namespace and by its canonical name."""
    for namespace in NAMESPACES:
        module = eval(namespace)
        is_wanted = inspect.isclass if namespace.endswith("layers") else inspect.isfunction
        for word in dir(module):
            if not word.startswith("_") and is_wanted(function := getattr(module, word)):
                yield namespace, canonical(f"{namespace}.{word}"), function


class Outcome(NamedTuple):
    result: object
    operations: tuple = ()  # those of the graph
    makes_variables: bool = False


class Fed(NamedTuple):
    """A value that becomes a tensor: a graph's input, or one of its constants."""

    value: object
    dtype: str
    is_constant: bool = False


def is_tensor(value):
    return isinstance(value, tf.Tensor | tf.SparseTensor | tf.RaggedTensor)


def map_leaves(function, value):
    if type(value) in (list, tuple):
        return type(value)(map_leaves(function, item) for item in value)
    return function(value)


def leaves(value):
    is_nested = type(value) in (list, tuple)
    return [leaf for item in value for leaf in leaves(item)] if is_nested else [value]


class Op:
    """A callable whose arguments are given by parameter. A call that raises has no outcome."""

    def __init__(self, name, function):
        self.name, self.function = name, function
        self.signature = inspect.signature(function)
        self.layer_input = None

    def eagerly(self, arguments):
        def leaf(value):
            return tf.constant(value.value, value.dtype) if isinstance(value, Fed) else value

        return self._call(arguments, leaf)

    def traced(self, arguments, open_axes=0):
        """As under tf.function, but without the cost of finishing a function for each try.

        So many leading axes of its tensors have a size of None.
        """

        def placeholder(tensor):
            shape = [None if axis < open_axes else size for axis, size in enumerate(tensor.shape)]
            return tf.compat.v1.placeholder(tensor.dtype, shape)

        def leaf(value):
            if isinstance(value, Fed) and value.is_constant:
                return tf.constant(value.value, value.dtype)
            if isinstance(value, Fed):
                return tf.compat.v1.placeholder(value.dtype, np.shape(value.value))
            if isinstance(value, tf.Tensor):
                return placeholder(value)
            return (
                tf.nest.map_structure(tf.identity, value, expand_composites=True)
                if is_tensor(value)
                else value
            )

        with tf.__internal__.FuncGraph("probe").as_default() as graph:
            outcome = self._call(arguments, leaf)
        return outcome and outcome._replace(operations=tuple(graph.get_operations()))

    def bound(self, arguments):
        call = inspect.BoundArguments(self.signature, arguments)
        return functools.partial(self.function, *call.args, **call.kwargs)

    def _call(self, arguments, leaf):
        made = []

        def note(create, **options):
            made.append(options)
            return create(**options)

        try:
            with tf.variable_creator_scope(note):
                result = self.bound(
                    {key: map_leaves(leaf, each) for key, each in arguments.items()}
                )()
                if self.layer_input is not None:
                    result = result(leaf(self.layer_input))
                if self.name == "tf.random.set_seed":
                    tf.random.normal([])  # the next draw is what reads the seed
            is_given_one = any(isinstance(each, tf.Variable) for each in arguments.values())
            is_new = isinstance(result, tf.Variable) and not is_given_one
            return Outcome(result, makes_variables=bool(made) or is_new)
        except Exception:  # the libraries refuse arguments with errors of every type
            return None
        finally:
            if self.name == "tf.random.set_seed":
                tf.random.set_seed(None)
