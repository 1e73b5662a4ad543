"""Functions whose parameters do not fit the elements that a dataset gives them."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.values import (
    Dataset,
    Dict,
    Function,
    Scalar,
    Seq,
    Tensor,
    Value,
    parts,
)
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge.tracers import DATASET_TRACERS
from graphsafe.lowering.core.syntax import passed_to
from graphsafe.lowering.core.writer import Writer
from graphsafe.rewrite.code import ATOM, Code


def describe(element: Value) -> str:
    """An element's structure, as its element_spec would show it."""
    if isinstance(element, Seq) and element.items is not None:
        return "(" + ", ".join(map(describe, element.items)) + "," * (len(element.items) == 1) + ")"
    if isinstance(element, Dict) and element.items is not None:
        pairs = (f"{key!r}: {describe(item)}" for key, item in element.items.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(element, Tensor):
        return f"{element.dtype if dtypes.is_known(element.dtype) else 'tensor'}[{shapes.describe(element.shape)[1:-1]}]"
    if isinstance(element, Dataset):
        return "a window"
    if isinstance(element, Scalar) and element.type != "any":
        return element.type
    return "a dict" if isinstance(element, Dict) else "?"


def is_taken_for_element(analysis: Analysis, given: Value, function: Function) -> bool:
    """Other calls that lack arguments are no matter of tf.data's."""
    if any(isinstance(leaf, Tensor) for part in parts(given) for leaf in parts(part) or [part]):
        return True
    mapped = (
        open_parameters(frame.facts.get(argument, given))
        for frame in analysis.live
        for node in frame.facts
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in DATASET_TRACERS
        for argument in passed_to(node)
    )
    return any(signature and signature[0].node is function.node for signature in mapped)


def spread_tuple(w: Writer, call: ast.Call) -> None:
    """`f(pair)` becomes `f(*pair)`."""
    argument = call.args[-1]
    values = [f.facts[argument] for f in w.all_frames(call) if argument in f.facts]
    lengths = {len(getattr(value, "items", None) or ()) for value in values}
    if isinstance(argument, ast.Starred) or len(lengths) > 1:
        raise w.refusal(
            Cause.CALLERS_DIFFER, f"{w.quoted(argument)} is a tuple for only some callers"
        )
    if not all(isinstance(value, Seq) for value in values):
        w.doubt(Cause.VALUE_UNSEEN, f"{w.quoted(argument)} is taken to be a tuple of the arguments")
    if isinstance(argument, ast.Tuple) and "#" not in w.text(argument):
        w.edit.replace(argument, ", ".join(map(w.text, argument.elts)))
        return
    start, end = w.source.span(argument)
    text, inside = w.source.text, w.source.span(call.func)[1]
    first = text.index("(", inside) + 1
    while (before := text[first:start].rstrip()).endswith("("):  # its own parentheses
        start, end = first + len(before) - 1, text.index(")", end) + 1
    w.edit.add(start, end, Code(text[start:end]).starred)


def map_instead(w: Writer, call: ast.Call) -> None:
    """`dataset.apply(f)` becomes `dataset.map(f)`."""
    if not isinstance(call.func, ast.Attribute) or call.keywords:
        raise w.refuse_use(call)
    reaching = [frame for frame in w.all_frames(call) if call in frame.facts]
    if len(reaching) > len({event.frame for event in w.index.events[call]}):
        raise w.refusal(Cause.CALLERS_DIFFER, "this line also gets functions of whole datasets")
    end = w.source.span(call.func)[1]
    w.edit.add(end - len(call.func.attr), end, "map")


def fit_function(w: Writer, event: Event) -> None:
    """Adapt the function where it is handed over, so that its other callers see no change."""
    call, (callee, element) = event.node, event.values
    signature = open_parameters(callee)
    assert (
        signature is not None
        and isinstance(call, ast.Call)
        and isinstance(call.func, ast.Attribute)
    )
    node = w.arguments(call, [DATASET_TRACERS[call.func.attr]])[DATASET_TRACERS[call.func.attr]]
    if len({describe(e.values[1]).count(",") for e in w.index.events[call]}) > 1 or len(
        [f for f in w.all_frames(call) if call in f.facts]
    ) > len({e.frame for e in w.index.events[call]}):
        raise w.refusal(
            Cause.CALLERS_DIFFER, "this line is reached with elements of more than one structure"
        )
    _, parameters, required = signature
    names = [parameter.arg for parameter in parameters[:required]]
    w.near = w.module.statement_of(call)
    items = element.items if isinstance(element, Seq) and not element.fields else None
    if items is not None and len(names) == 1:
        _check_used_as_tuple(w, signature[0].node, names[0])
        if isinstance(node, ast.Lambda) and len(parameters) == 1:
            return w.edit.replace(node, w.edit.splice(node, {parameters[0]: "*" + names[0]}))
        name = names[0] if not w.mentions([node], names) else w.names.fresh("element")
        return w.edit.replace(node, w.fill(f"lambda *{name}: $f({name})", f=w.text(node)))
    if w.mentions([node], names) and not isinstance(node, ast.Lambda):
        raise w.refuse_use(call)
    name = w.names.fresh("element")
    if isinstance(element, Dict) and set(names) <= set(element.items or ()):
        fields = ", ".join(f"{name}[{w.literal(key)}]" for key in names)
        return w.edit.replace(node, f"lambda {name}: {Code(w.text(node)).within(ATOM)}({fields})")
    if isinstance(element, Seq) and element.fields and len(element.fields) == len(names):
        return w.edit.replace(node, w.fill(f"lambda {name}: $f(*{name})", f=w.text(node)))
    if (
        items is not None
        and sum(
            len(getattr(item, "items", None) or [0]) if isinstance(item, Seq) else 1
            for item in items
        )
        == len(names)
        and not any(isinstance(item, Dict) for item in items)
        and not any(
            isinstance(inner, Seq | Dict)
            for item in items
            if isinstance(item, Seq)
            for inner in item.items or ()
        )
    ):
        return w.edit.replace(
            node, w.fill(f"lambda *{name}: $f(*tf.nest.flatten({name}))", f=w.text(node))
        )
    raise w.refusal(
        Cause.NOT_EVIDENT, "which part of the element each parameter should get is not evident"
    )


def _check_used_as_tuple(w: Writer, function: ast.AST, name: str) -> None:
    """A function of one tensor, mapped over pairs, was meant for one of the two; which is not evident."""
    for node in ast.walk(function):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.Name) and child.id == name and isinstance(child.ctx, ast.Load):
                is_indexed = isinstance(node, ast.Subscript) and not isinstance(
                    node.slice, ast.Tuple
                )
                is_unpacked = isinstance(node, ast.Starred) or (
                    isinstance(node, ast.Assign)
                    and isinstance(node.targets[0], ast.Tuple | ast.List)
                )
                if is_indexed or is_unpacked:
                    return
    raise w.refusal(
        Cause.NOT_EVIDENT,
        f"`{name}` is not used as a tuple, and which component it stands for is not evident",
    )
