"""The functions that tf.data traces, as `knowledge.tracers.DATASET_METHODS` lists them."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import as_input, as_result
from graphsafe.analysis.domain.frames import Call, Mode, Trace, TraceKind
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import map_leaves
from graphsafe.analysis.domain.values import (
    BATCHES,
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    Instance,
    Method,
    Seq,
    Tensor,
    Value,
    is_none,
    is_real,
    parts,
    sequence,
)
from graphsafe.analysis.models import tf_data
from graphsafe.analysis.models.tf_data import open_parameters, structure
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.tracing import start_trace
from graphsafe.knowledge import tracers

_DATA_MODE = Mode(traced=True, autograph=True, data=True, gradients=False)
_PLAIN_MODE = _DATA_MODE._replace(autograph=False, paused=True)
_TRACE_KINDS = {
    "map": TraceKind.DATASET_MAP,
    "filter": TraceKind.DATASET_TEST,
    "take_while": TraceKind.DATASET_TEST,
}
_EXPERIMENTAL = "tf.data.experimental."


def function(name: str, call: Call) -> Value | None:
    """A method that is called through its class, or made ready for `Dataset.apply`."""
    if not name.startswith("tf.data."):
        is_split = name == "keras.utils.split_dataset"
        return sequence("tuple", [Dataset(TENSORS), Dataset(TENSORS)]) if is_split else None
    leaf, first = name.rpartition(".")[2], call.arg(0, "dataset")
    if leaf == "load":
        return _with_functions(Dataset(TENSORS), leaf, call)
    is_unbound = name.startswith("tf.data.Dataset.") or leaf == "save"
    if is_unbound and leaf in tracers.DATASET_METHODS and first:
        dataset = first if isinstance(first, Dataset) else Dataset(TENSORS)
        return method(dataset, leaf, Call(call.node, call.frame, call.args[1:], call.kwargs))
    if name.startswith(_EXPERIMENTAL) and leaf in (*tracers.DATASET_TRANSFORMATIONS, "Reducer"):
        state = {"args": Seq("tuple", call.args), "kwargs": Dict(dict(call.kwargs))}
        return Instance(None, name, call.frame, call.node, state=state)
    return None


def method(dataset: Dataset, name: str, call: Call) -> Value:
    if name in tracers.DATASET_METHODS:
        return _with_functions(dataset, name, call)
    return _apply(dataset, call) if name == "apply" else tf_data.method(dataset, name, call)


def _as_called(made: Instance, call: Call) -> Call:
    """The arguments that a transformation was made with."""
    kwargs = getattr(made.state["kwargs"], "items", {})
    return Call(call.node, call.frame, [*parts(made.state["args"])], dict(kwargs))


def _apply(dataset: Dataset, call: Call) -> Value:
    given = call.arg(0, "transformation_func") or UNKNOWN
    leaf = given.external.removeprefix(_EXPERIMENTAL) if isinstance(given, Instance) else ""
    if isinstance(given, Instance) and leaf in tracers.DATASET_TRANSFORMATIONS:
        inner = _as_called(given, call)
        reducer = inner.arg(1, "reducer")
        if leaf == "group_by_reducer" and isinstance(reducer, Instance) and "args" in reducer.state:
            held = _as_called(reducer, call)
            inner.args[1:], inner.kwargs = held.args, inner.kwargs | held.kwargs
        result = method(dataset, tracers.DATASET_TRANSFORMATIONS[leaf], inner)
        if leaf == "map_and_batch" and isinstance(result, Dataset):
            return Dataset(tf_data.reshaped(result.element, shapes.UNSURE), result.infinite)
        return result
    if not _takes_elements(given):
        applied = call.frame.world.call(given, call.given(dataset))
        if not any(map(is_real, parts(applied) if isinstance(applied, Seq) else [applied])):
            return applied if isinstance(applied, Dataset) else Dataset(TENSORS)
    call.frame.report(Hazard.ARGUMENTS, call.node, given, dataset, name="apply")
    return _with_functions(dataset, "map", call.given(given))


def _takes_elements(callee: Value) -> bool:
    """Does it want several arguments, or begin by doing what cannot be done to a dataset?"""
    signature = open_parameters(callee)
    if signature is None or not signature[1] or signature[0].is_wrapped:
        return False
    function, parameters, required = signature
    body = function.node.body
    first = list(walk(body[0] if isinstance(body, list) else body))
    # These may bind the name anew, or test its type.
    has_scope_or_test = (ast.arguments, ast.comprehension, ast.If, ast.IfExp, ast.For, ast.Try)
    if required > 1 or any(isinstance(node, has_scope_or_test) for node in first):
        return required > 1
    return any(
        getattr(operand, "id", "") == parameters[0].arg
        for node in first
        if isinstance(node, (ast.BinOp, ast.Subscript))
        for operand in ((node.left,) if isinstance(node, ast.BinOp) else (node.value,))
    )


def _with_functions(dataset: Dataset, name: str, call: Call) -> Value:
    tracer = tracers.DATASET_METHODS[name]
    given = call.bind(tracer.parameters)
    kind = _TRACE_KINDS.get(name, TraceKind.DATASET_OTHER)
    result: Value = UNKNOWN
    for parameter, written in tracer.calls.items():
        callee = given.get(parameter)
        if callee is None or is_none(callee):
            continue
        args = [x for each in written for x in _arguments(each, callee, dataset, given, call)]
        mode = _PLAIN_MODE if parameter in tracer.traits else _DATA_MODE
        trace = Trace(kind, f"Dataset.{name}", call.node, call.frame.module)
        result = start_trace(trace, callee, call.given(*args), mode)
    match tracer.result:
        case "mapped":
            if isinstance(result, Seq) and result.kind == "list":
                result = Seq("tuple", result.items) if result.items is not None else UNKNOWN
            return Dataset(structure(result), dataset.infinite)
        case "kept":
            return Dataset(dataset.element, dataset.infinite and name != "take_while")
        case "flattened" if isinstance(result, Dataset):
            return Dataset(result.element, dataset.infinite or result.infinite)
        case "state":
            return as_result(structure(given.get("initial_state", UNKNOWN)), call.frame.mode.traced)
        case "scanned" if isinstance(result, Seq) and result.items:
            return Dataset(structure(result.items[-1]), dataset.infinite)
        case "nothing":
            return UNKNOWN
    return Dataset(TENSORS, dataset.infinite)


def _arguments(
    written: str, callee: Value, dataset: Dataset, given: dict[str, Value], call: Call
) -> list[Value]:
    # A copy, which the function may change.
    element = map_leaves(structure(dataset.element), as_input)
    match written:
        case "*element":
            return _spread(callee, element, call)
        case "*tensors":
            return _spread(callee, TENSORS, call)
        case "element":
            return [element]
        case "key":
            return [Tensor("int64", (), symbolic=True)]
        case "window":
            return [Dataset(dataset.element)]
        case "shards":
            return [Dataset(Dataset(TENSORS))]  # their elements may be numbered
    return [structure(given.get(written, UNKNOWN))]


def _is_written_method(call: Call) -> bool:
    callee = call.frame.facts.get(getattr(call.node, "func", call.node))
    return isinstance(callee, Method) and callee.name in tracers.DATASET_TRACERS


def _spread(callee: Value, element: Value, call: Call) -> list[Value]:
    """tf.data spreads a plain tuple over the parameters, and passes anything else whole."""
    is_tuple = isinstance(element, Seq) and not element.fields
    args = list(element.items or ()) if is_tuple and isinstance(element, Seq) else [element]
    signature = open_parameters(callee)
    if signature is None:
        return args
    function, parameters, required = signature
    if element in (TENSORS, BATCHES):
        return [element] * max(required, 1)
    fits = required <= len(args) and (len(args) <= len(parameters) or function.node.args.vararg)
    decorators = [] if isinstance(function.node, ast.Lambda) else function.node.decorator_list
    if fits or any(not re.search(r"function|method", ast.unparse(d)) for d in decorators):
        return args
    if _is_written_method(call):
        call.frame.report(Hazard.ARGUMENTS, call.node, callee, element)
    if len(parameters) == 1:
        return [element]
    if isinstance(element, Dict) and all(p.arg in (element.items or ()) for p in parameters):
        return [(element.items or {})[p.arg] for p in parameters]
    return [UNKNOWN] * required
