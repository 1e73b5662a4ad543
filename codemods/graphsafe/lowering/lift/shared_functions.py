"""Functions that a fix changes, but that other callers give plain Python or NumPy values."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Tensor, Value, is_graph_valued, is_real
from graphsafe.analysis.program.flow import always_returns, walk_scope
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.editor import Span
from graphsafe.lowering.core.writer import Writer


def function_spans(w: Writer, function: ast.FunctionDef, spans: list[Span]) -> list[Span]:
    """Keep the old code for those callers, behind a test of the parameter that tells them apart."""
    changed = [s for s in function.body if any(a <= w.source.span(s)[0] < b for a, b, _ in spans)]
    changed = [s for s in changed if not isinstance(s, ast.FunctionDef)]
    if not changed:
        return spans
    involved = w.frames(changed[0])
    touched = [
        node
        for statement in changed
        for node in ast.walk(statement)
        if node in w.group or (isinstance(node, ast.expr) and w.lifted(node))
    ]
    others = [
        f
        for f in w.all_frames(changed[0])
        if f not in involved and any(node in f.facts for node in touched)
    ]
    if not others:
        return spans
    parameter = _telling_parameter(w, function, involved, others, changed[0])
    if parameter is None:
        _check_same_kinds(w, function, involved, others)
        return spans
    first, last = changed[0], w.plan.absorbs.get(changed[-1], changed[-1])
    if any(isinstance(node, ast.Return) for node in walk_scope(changed)):
        last = function.body[-1]  # AutoGraph needs to see every path of the guarded part return
    start, end = w.source.span(first)[0], w.source.span(last)[1]
    inside = [span for span in spans if start <= span[0] < end]
    if any(
        _takes_the_tensors(w, each, parameter)
        for each in function.body
        if each.lineno < first.lineno
    ):
        return [span for span in spans if span not in inside]
    w.near = first
    test = w.call("tf.is_tensor", parameter)
    guarded = w.edit.block(f"if {test}:", [w.edit.assemble(start, end, inside)], first)
    old = w.source.text[start:end]
    rest = old if always_returns([last]) else w.edit.block("else:", [old], first)
    return [
        *(span for span in spans if span not in inside),
        (start, end, w.edit.lines(first, [guarded, rest])),
    ]


def _takes_the_tensors(w: Writer, statement: ast.stmt, parameter: str) -> bool:
    """Is it such a guard, which an earlier change wrote?"""
    match statement:
        case ast.If(test=ast.Call(args=[ast.Name(id=name)]) as test, body=body) if (
            name == parameter
        ):
            return w.callee(test) == "tf.is_tensor" and always_returns(body)
    return False


def _telling_parameter(
    w: Writer,
    function: ast.FunctionDef,
    involved: list[Frame],
    others: list[Frame],
    first: ast.stmt,
) -> str | None:
    def is_tensor(value: Value | None) -> bool:
        return isinstance(value, Tensor) and (is_real(value) or w.holds_lifted(value))

    for parameter in ast.walk(function.args):
        if (
            isinstance(parameter, ast.arg)
            and not w.flow(first).is_rebound_between(parameter.arg, function, first)
            and all(is_tensor(frame.facts.get(parameter)) for frame in involved)
            and not all(is_tensor(frame.facts.get(parameter)) for frame in others)
            and w.mentions(function.body, [parameter.arg])
        ):
            return parameter.arg
    return None


def _check_same_kinds(
    w: Writer, function: ast.FunctionDef, involved: list[Frame], others: list[Frame]
) -> None:
    """The other callers pass tensors too, so the new code serves them, if it gives back the same."""
    if any(frame.result and w.holds_lifted(frame.result) for frame in involved):
        if not all(frame.result and is_graph_valued(frame.result) for frame in others):
            w.doubt(
                Cause.CALLERS_UNSEEN,
                f"`{function.name}` has other callers, who would get a tensor where they get a Python value now",
            )
