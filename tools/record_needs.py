"""Write down what each public op needs of XLA, and whether it needs the rank of its input.

Run it once with each version of Keras. It rewrites that version's file in knowledge/, where
needs.py describes a row. A missing kernel comes from TensorFlow's registry, which is a close guide
and no proof, so it counts only if XLA does refuse the call.
"""

import argparse
import functools
import inspect
import itertools
import json
import re
from collections import defaultdict

from record_ops import RELEASES, base_call, by_function, quietly  # isort: skip (it sets up oneDNN)

import tensorflow as tf
from op_calls import KERAS, NEVER_CALLED, Op
from op_samples import VALUES
from tensorflow.python.framework import kernels

from graphsafe.knowledge import needs
from graphsafe.knowledge.names import canonical

# XLA folds these away or makes its own control flow of them, so they need no kernel.
_STRUCTURE = ("Placeholder", "Const", "Identity", "PartitionedCall", "StatefulPartitionedCall")
_RESIZES = ("tf.image.resize", "tf.image.resize_with_pad")
# Most other ops compile on ragged tensors whose rows XLA can see to agree.
_ON_RAGGED = ("tf.where", "tf.gather", "tf.gather_nd", "tf.tile", "tf.reverse")
_TABLE = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), 0)
_VOCABULARY = tf.lookup.StaticVocabularyTable(
    tf.lookup.KeyValueTensorInitializer([1], [2], tf.int64, tf.int64), 1
)
_MUTABLE = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, 0)
# The calls that record_ops.py never makes, or that are no function of a module.
_OTHERS = {
    "tf.print": lambda: (lambda x: [tf.print(x), x][1], "x"),
    "tf.py_function": lambda: (lambda x: tf.py_function(abs, [x], x.dtype), "x"),
    "tf.numpy_function tf.py_func": lambda: (lambda x: tf.numpy_function(abs, [x], x.dtype), "x"),
    "tf.io.read_file": lambda: (tf.io.read_file, "text"),
    "tf.lookup.StaticHashTable.lookup": lambda: (_TABLE.lookup, "ids"),
    "tf.lookup.StaticVocabularyTable.lookup": lambda: (
        lambda ids: _VOCABULARY.lookup(tf.cast(ids, tf.int64)),
        "ids",
    ),
    "tf.lookup.experimental.MutableHashTable.lookup": lambda: (_MUTABLE.lookup, "ids"),
    "tf.RaggedTensor.to_tensor": lambda: (tf.RaggedTensor.to_tensor, "ragged"),
    "tf.RaggedTensor.to_sparse": lambda: (tf.RaggedTensor.to_sparse, "ragged"),
}
for _name, _method in itertools.product(_RESIZES, dir(tf.image.ResizeMethod)):
    if _method.isupper():
        _value = getattr(tf.image.ResizeMethod, _method)
        _function = getattr(tf.image, _name.rpartition(".")[2])
        _size = [[2, 2]] if _name == _RESIZES[0] else [2, 2]
        for _key, _options in (
            (f"method={_value}", {"method": _value}),
            (f"antialias={_value}", {"method": _value, "antialias": True}),
        ):
            _OTHERS[f"{_name}:{_key}"] = lambda f=_function, s=_size, o=_options: (
                lambda images: f(images, *s, **o),
                "images",
            )


@functools.cache
def registered():
    """The registry is empty until something has been compiled."""
    tf.function(tf.abs, jit_compile=True)(tf.ones([]))
    found = kernels.get_all_registered_kernels().kernel
    return {kernel.op for kernel in found if kernel.device_type == "XLA_CPU_JIT"}


def _fed(op, call):
    """The call as a function of its tensors, and those."""
    names = [name for name, value in call.items() if _holds_tensors(value)]

    def function(*values):
        return op.bound(call | dict(zip(names, values, strict=True)))()

    return function, [call[name] for name in names]


def _holds_tensors(value):
    kinds = tf.Tensor | tf.SparseTensor | tf.RaggedTensor
    leaves = tf.nest.flatten(value)
    return bool(leaves) and all(isinstance(leaf, kinds) for leaf in leaves)


def _traced(function, *inputs):
    try:
        return tf.function(function, autograph=False).get_concrete_function(*inputs)
    except Exception:  # the libraries refuse arguments with errors of every type
        return None


def _unregistered(concrete):
    graph = concrete.graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    functions = {each.signature.name for each in graph.library.function}
    return {node.op for node in nodes} - registered() - {*_STRUCTURE, *functions}


def _refusal(function, inputs):
    """What XLA says to the call, or nothing."""
    try:
        tf.function(function, jit_compile=True, autograph=False)(*inputs)
    except Exception as error:
        return str(error)
    return ""


def _kernel_facts(function, inputs):
    concrete = _traced(function, *inputs)
    missing = _unregistered(concrete) if concrete else set()
    refusal = _refusal(function, inputs) if missing else ""
    named = sorted(op for op in missing if f"No registered '{op}' OpKernel" in refusal)
    if not named and "No registered" in refusal:  # it stops at a string that comes in
        named = sorted(missing)
    operations = concrete.graph.get_operations() if named else ()
    is_stateful = any(each.type in missing and each.op_def.is_stateful for each in operations)
    return {"kernel": named, "traits": ["stateful"] * is_stateful}


def _constants(op, base):
    """The parameters that cannot take the counter of a graph's loop."""
    numbers = {name: value for name, value in base.items() if not _holds_tensors(value)}
    if "axis" in op.signature.parameters:
        numbers.setdefault("axis", 0)
    for name, usual in numbers.items():
        items = tf.nest.flatten(usual)
        if not items or any(type(item) is not int for item in items):
            continue
        fixed, inputs = _fed(op, base)
        names = [key for key, value in base.items() if _holds_tensors(value)]

        def looped(*values, name=name, usual=usual, names=names):
            def body(step, total):
                # It is always the usual value, though XLA cannot tell.
                given = tf.nest.map_structure(lambda part: part + step // 2, usual)
                result = op.bound(base | dict(zip(names, values, strict=True)) | {name: given})()
                first = tf.nest.flatten(result, expand_composites=True)[0]
                return step + 1, total + tf.reduce_max(tf.cast(first, tf.float32))

            return tf.while_loop(lambda step, _: step < 2, body, (0, 0.0))

        if _traced(looped, *inputs) and "compile-time constant" in _refusal(looped, inputs):
            if not _refusal(fixed, inputs):
                yield name


def _rank_fact(op, base, name):
    def function(value):
        return op.bound(base | {name: value})()

    dtype = base[name].dtype
    concrete = _traced(function, tf.TensorSpec(None, dtype))
    if concrete is None:
        return "rank" if _traced(function, tf.TensorSpec(base[name].shape, dtype)) else ""
    result = concrete.structured_outputs
    keeps = isinstance(result, tf.Tensor) and result.shape.rank is None
    return "keeps" if keeps else ""


def _rank_facts(op, base):
    found = defaultdict(list)
    for name, value in base.items():
        if isinstance(value, tf.Tensor) and (fact := _rank_fact(op, base, name)):
            found[fact].append(name)
    return found


def _placed(op, name):
    kinds = [(p.name, p.kind) for p in op.signature.parameters.values()]
    positional = [each for each, kind in kinds if kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]
    return f"{positional.index(name) if name in positional else ''}:{name}"


def _row(facts):
    return " ".join(f"{fact}={','.join(words)}" for fact, words in facts.items() if words)


def _of_function(name, function):
    """Rows by the ending of their names."""
    op = Op(name, function)
    base = None if NEVER_CALLED.fullmatch(name) else base_call(op)
    if base is None:
        return {}
    facts = _kernel_facts(*_fed(op, base))
    by_parameter = _rank_facts(op, base)
    if not facts["kernel"] and ".numpy." not in name:
        by_parameter["constant"] = list(_constants(op, base))
    facts |= {fact: [_placed(op, each) for each in names] for fact, names in by_parameter.items()}
    rows = {"": _row(facts)}
    if name in _ON_RAGGED:
        dense = [key for key, value in base.items() if isinstance(value, tf.Tensor)]
        first = [key for key in dense[:1] if base[key].dtype != tf.string]
        ragged = {key: tf.cast(VALUES["ragged"], base[key].dtype) for key in first}
        if name == "tf.where":
            ragged |= dict.fromkeys("xy", VALUES["ragged"])
        if ragged and (row := _row(_kernel_facts(*_fed(op, base | ragged)))):
            rows[":ragged"] = row
    return rows


def _of_layer(cls):
    """Keras 3 leaves XLA off for a model that holds a layer which says so."""
    own = (each for each in cls.__mro__ if each.__module__.startswith("keras."))
    is_barred = any("supports_jit = False" in inspect.getsource(each) for each in own)
    return {"": "traits=no_jit"} if is_barred else {}


def _checks():
    """The functions of tf.debugging that give no result, or their own argument."""
    words = (word for word in dir(tf.debugging) if re.match("Assert$|assert_|check_numerics", word))
    static = ("assert_type", "assert_proper_iterable", "assert_same_float_dtype", "assert_scalar")
    kept = [word for word in words if word not in static and not re.search("rank|shapes", word)]
    names = [f"tf.debugging.{word}" for word in kept]
    names += [f"tf.{word}" for word in kept if hasattr(tf, word) or hasattr(tf.compat.v1, word)]
    return dict.fromkeys(names, "traits=checks")


def rows_now(is_called):
    """A row for each name whose function `is_called`."""
    tf.debugging.disable_traceback_filtering()
    rows = _checks()
    with quietly():
        for index, (function, names) in enumerate(by_function().items()):
            if is_called(index):
                is_layer = inspect.isclass(function)
                found = _of_layer(function) if is_layer else _of_function(names[0], function)
                rows |= {name + ending: row for name in names for ending, row in found.items()}
        for index, (names, make) in enumerate(_OTHERS.items()):
            if is_called(index):
                function, sample = make()
                row = _row(_kernel_facts(function, [VALUES[sample]]))
                rows |= dict.fromkeys(map(canonical, names.split()), row)
    return rows


def write(rows):
    alike = defaultdict(list)
    for name in sorted(rows):
        alike[rows[name]].append(name)
    lines = [RELEASES, *(f"{' '.join(names)}|{row}" for row, names in alike.items())]
    needs.path(KERAS).write_text("\n".join(lines) + "\n", "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sample", metavar="N", type=int, help="call every Nth op, and print the rows as JSON"
    )
    options = parser.parse_args()
    rows = rows_now(lambda index: index % (options.sample or 1) == 0)
    if options.sample:
        print(json.dumps({"releases": RELEASES, "rows": rows, "kernels": sorted(registered())}))
    else:
        write(rows)


if __name__ == "__main__":
    main()
