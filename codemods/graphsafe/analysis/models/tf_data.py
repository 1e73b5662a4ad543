"""tf.data: the structure of a dataset's elements."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import (
    as_data,
    as_result,
    from_spec,
    to_dtype,
    to_tensor,
)
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.joins import join, map_leaves, without_none
from graphsafe.analysis.domain.values import (
    BATCHES,
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    Function,
    Instance,
    Partial,
    Role,
    Scalar,
    Seq,
    Span,
    Stack,
    Tensor,
    Value,
    Wrapped,
    is_none,
    known,
    many,
    sequence,
    tensors_like,
)
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.python.scopes import class_member
from graphsafe.knowledge import tracers

_COMPOSITES = ("tf.RaggedTensor", "tf.SparseTensor", "tf.sparse.SparseTensor")
_COUNTER = Tensor("int64", (), symbolic=True, span=Span.INDEX)
_PIPELINE_WORDS = re.compile(
    r"\.(prefetch|padded_batch|unbatch|interleave|batch)\(|AUTOTUNE|tf\.data\."
)
_OTHER_PIPELINES = re.compile(
    r"^\s*(from|import) +(datasets|apache_beam|grain|ray|webdataset)\b", re.M
)


def structure(value: Value, depth: int = 5) -> Value:
    """Tuples and dicts are structure to tf.data, and a list is a tensor."""
    value = without_none(value)
    if (
        isinstance(value, Dataset)
        or is_none(value)
        or getattr(value, "external", "") in _COMPOSITES
    ):
        return value
    if isinstance(value, Seq) and value.kind == "tuple" and value.items is not None and depth:
        return Seq(
            "tuple", [structure(item, depth - 1) for item in value.items], fields=value.fields
        )
    if isinstance(value, Dict) and depth:
        if value.items is None:
            is_table = getattr(value.element, "dtype", "") == dtypes.SOME_COLUMN
            column = structure(value.element) if value.element and is_table else TENSORS
            return Dict(None, Scalar("str"), column)
        return Dict({key: structure(item, depth - 1) for key, item in value.items.items()})
    is_frame = isinstance(value, Instance) and value.external.startswith("pd.")
    if (
        is_frame
        or isinstance(value, (Tensor, Scalar, Stack))
        or (isinstance(value, Seq) and value.kind != "tuple")
    ):
        tensor = to_tensor(value)
        dtype = tensor.dtype if dtypes.has_identity(tensor.dtype) else dtypes.token(value)
        span = tensor.span if tensor.symbolic else as_data(tensor.span)
        return Tensor(dtype, tensor.shape, symbolic=True, span=span)
    return tensors_like(value)


def reshaped(element: Value, leading: int | None) -> Value:
    """Add a leading axis to every component, or with None drop one."""

    def change(leaf: Value) -> Value:
        if leaf is TENSORS or leaf is BATCHES:
            return BATCHES if leading == shapes.BATCH else TENSORS
        if not isinstance(leaf, Tensor):
            return leaf
        return replace(
            leaf, shape=shapes.rest(leaf.shape) if leading is None else (leading, *leaf.shape)
        )

    return map_leaves(element, change)


def construct(name: str, call: Call) -> Value | None:
    leaf, first = name.rpartition(".")[2], call.arg(0, "tensors")
    if name in tracers.STRING_DATASETS:
        return Dataset(Tensor("string", (), symbolic=True))
    if name in tracers.DATASET_LOADERS:
        return Dataset(TENSORS)
    if name.startswith("keras.") and leaf.endswith(
        ("_dataset_from_directory", "_dataset_from_array")
    ):
        is_batched = known(call.kwargs.get("batch_size"), 1) is not None
        return Dataset(BATCHES if is_batched else TENSORS)
    if not name.startswith(("tf.data.Dataset.", "tf.data.experimental.Counter")):
        return None
    match leaf:
        case "from_tensor_slices" if first:
            return Dataset(reshaped(structure(first), None))
        case "from_tensors" if first:
            return Dataset(structure(first))
        case "range" if "output_type" not in call.kwargs:
            return Dataset(_COUNTER)
        case "counter" | "Counter" | "random":
            return Dataset(_COUNTER, infinite=True)
        case "from_generator" if "output_signature" in call.kwargs:
            return Dataset(structure(from_spec(call.kwargs["output_signature"])))
        case "from_generator" if (
            len(call.args) < 3 and "output_shapes" not in call.kwargs and not call.partly_known
        ):
            types = call.arg(1, "output_types") or UNKNOWN
            return Dataset(map_leaves(types, _rankless))
        case "zip":
            zipped = call.arg(0, "datasets") if len(call.args) < 2 else sequence("tuple", call.args)
            return _zip(zipped or UNKNOWN)
    return Dataset(TENSORS)


def _rankless(dtype: Value) -> Value:
    name = to_dtype(dtype)
    return Tensor(name, shapes.RANKLESS, symbolic=True) if name else TENSORS


def _zip(zipped: Value) -> Dataset:
    endless = []

    def element(dataset: Value) -> Value:
        endless.append(isinstance(dataset, Dataset) and dataset.infinite)
        return map_leaves(dataset.element, unrelated) if isinstance(dataset, Dataset) else TENSORS

    def unrelated(leaf: Value) -> Value:
        if isinstance(leaf, Tensor) and leaf.shape[:1] == (shapes.BATCH,):
            return replace(leaf, shape=(shapes.DYNAMIC, *leaf.shape[1:]))
        return leaf

    joined = map_leaves(zipped, element)
    return Dataset(structure(joined), bool(endless) and all(endless))


def looks_like_dataset(name: str, call: Call) -> bool:
    """Is this a tf.data call on a value whose source is out of sight?"""
    if name in tracers.DATASET_ONLY_METHODS:
        return True
    if not tracers.DATASET_ONLY_KEYWORDS.isdisjoint(call.kwargs):
        return name in tracers.DATASET_TRACERS or name == "batch"
    node, frame = call.node, call.frame
    if (
        name not in ("map", "filter", "flat_map")
        or len(call.args) != 1
        or not isinstance(node, ast.Call)
    ):
        return False
    if not isinstance(node.func, ast.Attribute) or not isinstance(
        node.func.value, (ast.Name, ast.Call)
    ):
        return False
    source = frame.module.source
    if not isinstance(frame.node, (ast.FunctionDef, ast.Module)) or _OTHER_PIPELINES.search(
        source.text
    ):
        return False
    receiver = node.func.value
    pipeline = [
        source.segment(statement)
        for statement in walk_scope(frame.node.body)
        if isinstance(statement, (ast.Assign, ast.Return))
        and (
            statement.lineno <= node.lineno <= (statement.end_lineno or 0)
            or _continues(statement, receiver)
        )
    ]
    return any(map(_PIPELINE_WORDS.search, pipeline))


def _continues(statement: ast.Assign | ast.Return, receiver: ast.expr) -> bool:
    """Is the statement a chain of method calls on the same name?"""
    head = statement.value
    while isinstance(head, ast.Call) and isinstance(head.func, ast.Attribute):
        head = head.func.value
    return isinstance(head, ast.Name) and isinstance(receiver, ast.Name) and head.id == receiver.id


def method(dataset: Dataset, name: str, call: Call) -> Value:
    element, infinite = dataset.element, dataset.infinite
    match name:
        case "repeat":
            return Dataset(
                element,
                infinite or known(call.arg(0, "count") or Scalar("none", None)) in (None, -1),
            )
        case "take":
            return Dataset(element)
        case "concatenate":
            if not isinstance(call.arg(0), Dataset):
                return dataset
            return join(dataset, call.arg(0, "dataset") or dataset)
        case "batch" | "padded_batch":
            drop = call.arg(1 if name == "batch" else 3, "drop_remainder")
            drops = truth(drop) if drop else False
            size = known(call.arg(0, "batch_size"))
            if drops:
                leading = size if type(size) is int else shapes.STATIC
            else:
                leading = shapes.UNSURE if drops is None or infinite else shapes.BATCH
            return Dataset(reshaped(element, leading), infinite)
        case "unbatch":
            return Dataset(reshaped(element, None), infinite)
        case "ragged_batch":
            return Dataset(
                map_leaves(
                    element, lambda _: Instance(None, "tf.RaggedTensor", call.frame, call.node)
                ),
                infinite,
            )
        case "window":
            return Dataset(
                map_leaves(element, Dataset) if element not in (TENSORS, BATCHES) else TENSORS,
                infinite,
            )
        case "enumerate":
            return Dataset(Seq("tuple", [_COUNTER, element]), infinite)
        case "sparse_batch":
            return Dataset(Instance(None, "tf.SparseTensor", call.frame, call.node), infinite)
        case "rebatch":
            return Dataset(reshaped(reshaped(element, None), shapes.UNSURE), infinite)
        case "get_single_element":
            return as_result(element, call.frame.mode.traced)
        case "as_numpy_iterator":

            def on_host(leaf: Value) -> Value:
                if isinstance(leaf, Tensor) and leaf.dtype != "string":
                    return replace(leaf, role=Role.ARRAY)
                return UNKNOWN

            return many("iterator", map_leaves(as_result(element, False), on_host))
    return dataset if name in tracers.DATASET_KEEPS_ELEMENT else UNKNOWN


def open_parameters(callee: Value) -> tuple[Function, list[ast.arg], int] | None:
    """A callable's function, its unbound positional parameters, and how many are required."""
    bound, keywords = 0, set[str]()
    while not isinstance(callee, Function):
        if isinstance(callee, Partial):
            bound += len(callee.args)
            keywords |= set(callee.kwargs)
            callee = callee.function
        elif isinstance(callee, Wrapped) and callee.function:
            callee = callee.function
        elif (
            isinstance(callee, Instance)
            and callee.cls
            and (found := class_member(callee.cls, "__call__"))
        ):
            bound, callee = bound + 1, found
        else:
            return None
    parameters = [p for p in parameters_of(callee.node)[bound:] if p.arg not in keywords]
    return callee, parameters, sum(p.arg not in callee.defaults for p in parameters)
