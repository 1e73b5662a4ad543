"""Observe what an op gives: the form of its result, the dtypes, the shape and the effect."""

import re
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from op_calls import Fed, is_tensor, leaves, map_leaves
from op_samples import BY_PARAMETER, DATA, ramp

from graphsafe.knowledge.observed import TENSOR_FORMS

DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
# The kernels of these end the process on a wrong rank.
_KEEP_RANKS = re.compile("combined_non_max_suppression|draw_bounding_boxes|per_channel")
_DRAWS = re.compile(
    r"(?!Stateless)\w*(Random|Normal|Multinomial|Sampler|SampleDistorted|Fractional)"
)
# The rules of dtypes.of_op, from the one that says most. Each tests an operand's dtype and the result's.
_RULES = {
    "same": lambda given, got: got == given,
    "floating": lambda given, got: got == given if given.is_floating else got.is_floating,
    "numeric": lambda given, got: got == given or not (given.is_floating or given.is_integer),
    "fractional": lambda given, got: got == given or not given.is_floating,
    "float": lambda given, got: got.is_floating,
    "int": lambda given, got: got.is_integer,
}


class Look(NamedTuple):
    """A result without its numbers."""

    form: str
    dtypes: tuple = ()
    fields: tuple = ()

    @property
    def structure(self):
        return self.form, len(self.dtypes), self.fields


def look(result):
    if isinstance(result, tf.Tensor):
        return Look("tensor", (result.dtype,))
    if isinstance(result, tf.Variable):
        return Look("variable", (result.dtype.base_dtype,))
    if is_tensor(result):
        return Look("sparse" if isinstance(result, tf.SparseTensor) else "ragged", (result.dtype,))
    if type(result) in (bool, int, float, str):
        return Look(type(result).__name__)
    if (
        isinstance(result, tuple | list)
        and result
        and all(isinstance(each, tf.Tensor) for each in result)
    ):
        dtypes = tuple(each.dtype for each in result)
        if isinstance(result, tuple):
            return Look("tuple", dtypes, getattr(result, "_fields", ()))
        return Look("list", dtypes[:1] if len(set(dtypes)) == 1 else (None,))
    held = tf.nest.flatten(result)
    return Look("tensors" if held and all(map(is_tensor, held)) else "other")


def common_form(looks):
    forms = {each.form for each in looks}
    if len({each.structure for each in looks}) == 1:
        return looks[0].form
    return "sequence" if forms == {"tuple"} else "tensors" if forms <= {*TENSOR_FORMS} else "other"


def tensors_in(value):
    return [leaf for leaf in leaves(value) if is_tensor(leaf)]


def operands_of(base):
    """The parameters that hold its floats, or else tensors of the first one's dtype."""
    held = {name: tensors_in(value)[0].dtype for name, value in base.items() if tensors_in(value)}
    dtype = tf.float32 if tf.float32 in held.values() else next(iter(held.values()), None)
    return [name for name in held if held[name] == dtype]


def cast(base, operands, dtype):
    def convert(value):
        if not is_tensor(value):
            return value
        # Small floats would all turn into zeros, which no op may divide by.
        is_raised = isinstance(value, tf.Tensor) and value.dtype.is_floating and "int" in dtype
        return tf.cast(value + 1 if is_raised else value, dtype)

    return base | {name: map_leaves(convert, base[name]) for name in operands}


def alternatives(parameter, value):
    """Other values for an argument that is no operand."""
    found = list(BY_PARAMETER.get(parameter, ()))
    if type(value) is bool:
        return [not value]
    if type(value) in (int, float):
        found += [int(value), float(value)] if np.isfinite(value) else []
        found += [Fed(value, dtype) for dtype in ("float32", "float64")]
        found += [Fed(value, dtype) for dtype in ("int32", "int64") if type(value) is int]
    elif isinstance(value, tf.Tensor) and value.dtype.is_integer:
        found += [tf.cast(value, dtype) for dtype in ("int32", "int64")]
    return found


class Results:
    """What one op gives, for variations of a `base` call that runs eagerly and in a graph."""

    def __init__(self, op, base):
        self.op, self.base = op, base
        self.operands = operands_of(base)
        self.graphs = [op.traced(base)]
        self.usual = look(self.graphs[0].result)
        self.traits, self.unsettled, self.retyping, self.dtype_parameter = set(), [], [], ""
        self.by_dtype = self._by_dtype()
        self.calls = [base, *(call for call, _ in self.by_dtype.values())]
        self.seen = [(base, self.usual), (base, self._look(base)), *self.by_dtype.values()]
        if batched := op.traced(base, open_axes=1):
            self.seen.append((base, look(batched.result)))
        self._vary_operands()
        for parameter in op.signature.parameters.values():
            if (
                parameter.name not in (*self.operands, "name")
                and parameter.kind is not parameter.VAR_KEYWORD
            ):
                self._vary(parameter)
        self.form = common_form([each for _, each in self.seen])

    def _look(self, call):
        outcome = self.op.eagerly(call)
        return outcome and look(outcome.result)

    def _by_dtype(self):
        is_numeric = (
            self.operands and tensors_in(self.base[self.operands[0]])[0].dtype.name in DTYPES
        )
        calls = {dtype: cast(self.base, self.operands, dtype) for dtype in DTYPES if is_numeric}
        return {dtype: (call, seen) for dtype, call in calls.items() if (seen := self._look(call))}

    def _vary_operands(self):
        """Other ranks and counts, dense tensors for others, and Python values for tensors."""
        held = [leaf for name in self.operands for leaf in tensors_in(self.base[name])]
        is_composite = not all(isinstance(leaf, tf.Tensor) for leaf in held)
        self.traits |= {"composite"} if is_composite else set()
        for data in DATA if self.operands and not _KEEP_RANKS.search(self.op.name) else ():
            if isinstance(data, tf.SparseTensor | tf.RaggedTensor) and not is_composite:
                continue
            for names in {
                tuple(self.operands),
                *((name,) for name in self.operands if is_composite),
            }:
                call = self.base | {
                    n: map_leaves(lambda _, new=data: new, self.base[n]) for n in names
                }
                if not (seen := self._look(call)):
                    continue
                if is_tensor(data):
                    self.seen.append((call, seen))
                elif seen.structure != self.usual.structure:
                    self.traits.add("mirrors")
        lists = [name for name in self.operands if type(self.base[name]) in (list, tuple)]
        for count in (1, 3) if lists else ():
            call = self.base | {name: self.base[name][:1] * count for name in lists}
            self.seen += [(call, seen)] if (seen := self._look(call)) else []

    def _vary(self, parameter):
        name = parameter.name
        values = alternatives(name, self.base.get(name, parameter.default))
        whole = [call for dtype, (call, _) in self.by_dtype.items() if dtype == "int32"]
        tried = [
            (call | {name: value}, seen, self._look(call))
            for call in (self.base, *whole)
            for value in values
            if (seen := self._look(call | {name: value}))
        ]
        if tried and (type(parameter.default) is bool or name == "seed"):
            self.graphs += filter(None, [self.op.traced(tried[0][0])])
        if len(tried) > 1 and all(_has_dtype(seen, call[name]) for call, seen, _ in tried):
            self.dtype_parameter = name
        elif name in self.base:
            self.seen += [(call, seen) for call, seen, _ in tried]
        elif not tried or any(
            tensors_in(call[name]) or new.structure != old.structure for call, new, old in tried
        ):
            self.unsettled.append(name)
        elif any(new != old for _, new, old in tried):
            self.retyping.append(name)

    def dtypes(self):
        """A rule for each tensor of the result."""
        if self.form not in ("tensor", "variable", "sparse", "ragged", "tuple", "list"):
            return []
        prefix = f"{self.dtype_parameter}:" if self.dtype_parameter else ""
        return [prefix + self._rule(index) for index in range(len(self.usual.dtypes))]

    def _rule(self, index):
        got = [seen.dtypes[index] for _, seen in self.seen]
        if None in got or self.dtype_parameter in self.base:
            return "any"
        if len(set(got)) == 1 and got[0].name in (*DTYPES, "string"):
            return "floatx" if self._follows_floatx(index) else got[0].name
        given = [tensors_in([call[name] for name in self.operands]) for call, _ in self.seen]
        pairs = [
            (held[0].dtype if held else None, dtype) for held, dtype in zip(given, got, strict=True)
        ]
        rules = _RULES if all(given) else {name: _RULES[name] for name in ("float", "int")}
        return next(
            (name for name, holds in rules.items() if all(holds(*pair) for pair in pairs)), "any"
        )

    def _follows_floatx(self, index):
        keras.backend.set_floatx("float64")
        try:
            seen = self._look(self.base)
        finally:
            keras.backend.set_floatx("float32")
        return seen and seen.dtypes[index] != self.usual.dtypes[index]

    def effect(self):
        """Nothing is said of a call that builds no tensor, since its work is not in the graph."""
        if any(graph.makes_variables for graph in self.graphs):
            return "eager"
        if self.form not in TENSOR_FORMS:
            return ""
        operations = [each for graph in self.graphs for each in graph.operations]
        if any(_DRAWS.match(each.type) for each in operations):
            return "random"
        stateful = {each.type for each in operations if each.op_def.is_stateful}
        if stateful - {"Assert", "If", "While"} or not self._repeats():
            return "stateful"
        return "checked" if stateful else "pure"

    def _repeats(self):
        first, second = (tf.nest.flatten(self.op.eagerly(self.base).result, True) for _ in range(2))
        return all(_equal(*pair) for pair in zip(first, second, strict=True))

    def shape(self):
        """The rule of shape_rules.py that it follows where it is given no other argument."""
        if self.form != "tensor" or list(self.base) != self.operands:
            return ""
        if not all(isinstance(value, tf.Tensor) for value in self.base.values()):
            return ""
        if len(self.operands) == 1 and self._gives(
            ([2, 4, 3], [2, 4, 3]), ([5, 2], [5, 2]), ([4], [4])
        ):
            return "first"
        pairs = ([2, 4, 3], [3], [2, 4, 3]), ([5, 1], [1, 2], [5, 2]), ([], [4], [4])
        if len(self.operands) == 2 and self._gives(*pairs):
            return "elementwise"
        cube = [2, 4, 3]
        reduces = (
            len(self.operands) == 1
            and self._gives((cube, []))
            and self._gives((cube, [2, 3]), axis=1)
        )
        return "reduce" if reduces and self._gives((cube, [2, 1, 3]), axis=1, keepdims=True) else ""

    def _gives(self, *cases, **options):
        """Each case is the operands' shapes, and then the result's, eagerly and in a graph."""
        dtype = self.base[self.operands[0]].dtype
        if dtype.name not in DTYPES or not options.keys() <= self.op.signature.parameters.keys():
            return False
        for *given, wanted in cases:
            tensors = (ramp(*shape, dtype=dtype.name) for shape in given)
            call = dict(zip(self.operands, tensors, strict=True)) | options
            for run in (self.op.eagerly, self.op.traced):
                if not (outcome := run(call)) or outcome.result.shape.rank is None:
                    return False
                if outcome.result.shape.as_list() != wanted:
                    return False
        return True

    def maps_items(self):
        """Does it map each number by itself, take zeros and negative ones, and convert as tf does?"""
        (name,) = self.operands
        numbers = tf.constant([[-2.5, 0.0, 0.25], [3.0, 1.0, -0.5]])
        for dtype in self.by_dtype:
            if not self.op.eagerly({name: tf.cast(numbers, dtype)}):
                return False
        for number in (2, 0.5):  # a fix may put a tensor in its place
            if self._look({name: number}) != self._look({name: tf.constant(number)}):
                return False
        numbers = tf.cast(numbers, self.base[name].dtype)
        each = [self.op.eagerly({name: number}) for number in tf.reshape(numbers, [-1])]
        together = self.op.eagerly({name: numbers}).result
        if not all(each) or together.dtype == tf.string:
            return False
        apart = np.ravel([outcome.result.numpy() for outcome in each])
        return np.allclose(together.numpy().ravel(), apart, 1e-4, 1e-6, equal_nan=True)


def _has_dtype(seen, dtype):
    return (
        isinstance(dtype, str | tf.DType)
        and dtype in DTYPES
        and seen.dtypes == (tf.as_dtype(dtype),)
    )


def _equal(first, second):
    first, second = np.asarray(first), np.asarray(second)
    return np.array_equal(first, second, equal_nan=first.dtype.kind in "fc")
