"""Pass a tensor for a Python number, string or list, and adapt the function to it."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.hazards import Event, Form, Hazard
from graphsafe.analysis.domain.values import Role, Stack, Tensor, Value, is_none, is_real, parts
from graphsafe.analysis.domain.world import WhatIf
from graphsafe.analysis.retracing.loops import Loops, loops_above
from graphsafe.analysis.retracing.numbers import item_type, python_type
from graphsafe.analysis.retracing.sizes import Sizes
from graphsafe.analysis.run.results import Analysis
from graphsafe.analysis.state.sources import Place, arguments_by_parameter
from graphsafe.fitness.objections import Cause, Refusal, place
from graphsafe.lowering.core.draft import Draft, Workshop
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.lowering.lift.translate import Translator
from graphsafe.lowering.retracing.supposing import Supposed, traced_less_often
from graphsafe.rewrite.fix import Fix


def pass_tensors(base: Workshop, event: Event) -> Fix:
    """One fix serves all the parameters of a function, and all its calls."""
    assert event.witness is not None
    function = event.witness.frame.node
    return base.once((pass_tensors, function), lambda: _fix(base, function))


def _fix(base: Workshop, function: ast.AST) -> Fix:
    hazards = Hazard.CHANGING_ARGUMENT, Hazard.UNROLLED_DATA
    events = {
        event: event.witness.node
        for hazard in hazards
        for event in base.by_hazard[hazard]
        if event.form is Form.PLAIN and event.witness and event.witness.frame.node is function
    }
    given = {p: _arguments(base.analysis, function, p) for p in dict.fromkeys(events.values())}
    held = {p: _as_tensor(base.analysis, p, arguments) for p, arguments in given.items()}
    supposed = Supposed(base, function, WhatIf(frozenset(), frozenset(), parameters=held))
    caused = supposed.new_events()
    seeds = frozenset((*given, *(event.node for event in caused if event.treatment.lifts)))
    starts = [
        Event(Hazard.NUMPY, parameter, frame, (), seeds=seeds)
        for frame in supposed.region.entries
        for parameter in given
    ]
    supposed.analysis.events += starts
    draft = Lifter(supposed.workshop(), supposed.analysis.events).draft(starts[0])
    for other in (event for event in caused if event.node not in draft.group):
        reason = f"{place(other.frame.module, other.node)} would fail once it depends on a tensor"
        raise Refusal(Cause.USE_HAS_NO_FORM, reason, other.frame.module, other.node)
    draft.doubts += traced_less_often(supposed.region, draft.group)
    for parameter, arguments in given.items():
        for argument in {each.node: each for each in arguments}.values():
            _convert(draft, argument, _type(held[parameter]))
    return replace(draft.finish(), covers=frozenset(event.node for event in events))


def _arguments(analysis: Analysis, function: ast.AST, parameter: ast.AST) -> list[Place]:
    """The Python values that eager code passes for it."""
    found = []
    for frame in analysis.frames_of[function]:
        for link in (Place(*link) for link in analysis.callers[frame] if link[0].facts):
            argument = arguments_by_parameter(link).get(parameter)  # type: ignore[call-overload]
            value = frame.facts[parameter]
            is_python = bool(python_type(value) or item_type(value))
            if argument and is_python and not link.frame.traced:
                found.append(link.at(argument))
            elif not (is_python or is_none(value) or is_real(value)):
                reason = f"{place(link.frame.module, link.node)} passes it a value out of sight"
                raise Refusal(Cause.CALLERS_DIFFER, reason, link.frame.module, link.node)
    return found


def _as_tensor(analysis: Analysis, parameter: ast.AST, arguments: list[Place]) -> Value:
    first, origins = arguments[0], frozenset([parameter])
    types = {python_type(each.value) or item_type(each.value) for each in arguments}
    forms = {_lengths(each.value) is None for each in arguments}
    if len(forms) > 1 or (len(types) > 1 and "str" in types):
        reason = "its callers pass values of different types"
        raise Refusal(Cause.CALLERS_DIFFER, reason, first.frame.module, first.node)
    kind = min(types)
    role = Role.TEXT if kind == "str" else Role.NUMBER
    held: Value = Tensor(dtypes.TF_DEFAULT[kind], (), role, True, origins=origins)
    lengths = {_lengths(each.value) for each in arguments}.pop() or ()
    for each in arguments if lengths else ():
        loops = Loops(analysis.calls, loops_above(each, analysis.calls))
        if len(lengths) > 1 or _lengths(each.value) != lengths or Sizes(loops).count(each) > 1:
            reason = "the list is nested or changes its length; pass an array or a tensor"
            raise Refusal(Cause.SHAPES_DIFFER, reason, each.frame.module, each.node)
    return Stack(held, lengths[0], True, origins=origins) if lengths else held


def _lengths(value: Value) -> tuple[int, ...] | None:
    return to_tensor(value).shape if parts(value) else None


def _type(held: Value) -> str:
    return python_type(held.item if isinstance(held, Stack) else held) or "str"


def _convert(draft: Draft, argument: Place, kind: str) -> None:
    module, node = argument.frame.module, argument.node
    w = Translator(draft, module, module.statement_of(node))
    dtype = w.number_dtype(kind)
    written = python_type(argument.value) or item_type(argument.value)
    is_default = dtype == dtypes.TF_DEFAULT[written] and written != "float"
    pattern = "tf.constant($x)" if is_default else f"tf.constant($x, tf.{dtype})"
    w.edit.add(*w.source.span(node), w.fill(pattern, x=w.text(node)))
