"""A tf.function may create variables on its first call only, as a new optimizer or model does."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    MISSING,
    UNKNOWN,
    Dict,
    Instance,
    Method,
    Scalar,
    Seq,
    Value,
    known,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import names_in, stored_names
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.callers import Link, eager_calls, loops_around, repeats
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import Region, arguments_of, value_at

LATE_VARIABLES = "it may create variables on a later call, which a tf.function refuses"


def check_first_call_only(region: Region, frames: list[Frame]) -> Objections:
    yield from _check_variable_owners(region, frames, eager_calls(region.analysis, frames))
    yield from _check_late_variables(region, frames)


def _check_variable_owners(region: Region, frames: list[Frame], links: list[Link]) -> Objections:
    function = frames[0].function
    closure = function.closure if function else None
    if not isinstance(frames[0].node, ast.FunctionDef | ast.Lambda):
        return
    is_method = bool(function and function.owner and not function.binding)
    for parameter in parameters_of(frames[0].node)[is_method:]:
        owners = [
            {held for held in keras.leaves(frame.facts[parameter]) if _creates_variables(held)}
            for frame in frames
        ]
        for owner in set().union(*owners):
            assert isinstance(owner, Instance)
            is_made_again = any(loops_around(owner.home.module, owner.site)) or (
                not _is_within(closure, owner.home) and repeats(region.analysis, owner.home)
            )
            if (
                is_made_again
                or any(each != owners[0] for each in owners)
                or _varies_as_object(links, frames[0], parameter)
            ):
                yield Objection(
                    Cause.MAKES_VARIABLES,
                    "a tf.function cannot create the variables of a second one",
                    owner.home.module,
                    owner.site,
                )
            if not _is_within(closure, owner.home) and (
                start := _unseen_start(region.analysis, owner.home)
            ):
                reason = "a second call would bring a new model, whose variables a tf.function cannot create"
                yield Objection(Cause.SECOND_MODEL, reason, start.module, start.node)


def _check_late_variables(region: Region, frames: list[Frame]) -> Objections:
    """A flag that changes brings a second trace, too late for what only that one would build."""
    for parameter in ast.walk(getattr(frames[0].node, "args", ast.Pass())):
        given = [frame.facts.get(parameter) for frame in frames]
        if (
            not all(isinstance(value, Scalar) for value in given)
            or known(join_all(filter(None, given))) is not MISSING
        ):
            continue
        for frame, node in Region(region.analysis, frames).nodes():
            callee = value_at(frame, node.func) if isinstance(node, ast.Call) else UNKNOWN
            owner = getattr(callee, "receiver", callee)
            builds = _creates_variables(owner) and not getattr(owner, "external", "").endswith(
                "Dropout"
            )
            builds = builds and owner not in region.analysis.remembering(_built_by_hand)()
            tests = (
                [
                    above.test
                    for above in frame.module.ancestors(node)
                    if isinstance(above, ast.If | ast.IfExp)
                ]
                if builds
                else []
            )
            if any(name.id == getattr(parameter, "arg", "") for name in names_in(tests)):
                yield Objection(
                    Cause.MAKES_VARIABLES,
                    LATE_VARIABLES,
                    frame.module,
                    node,
                )


def _built_by_hand(analysis: Analysis) -> set[Value]:
    """Optimizers only, since a layer of the project may leave its parts unbuilt."""
    callees = (
        value for frame in analysis.live if not frame.traced for value in frame.facts.values()
    )
    built = (each.receiver for each in callees if isinstance(each, Method) and each.name == "build")
    return {each for each in built if keras.kind_of(each) == "optimizer"}


def _unseen_start(analysis: Analysis, frame: Frame) -> Frame | None:
    """The function above this one that nothing in sight calls."""
    seen = {frame}
    while links := [
        caller for caller, _ in analysis.callers[frame] if caller.facts and caller not in seen
    ]:
        seen.add(frame := links[0])
    return frame if frame.function else None


def _varies_as_object(links: list[Link], frame: Frame, parameter: ast.arg) -> bool:
    given = frame.facts[parameter]
    return any(
        value_at(caller, argument) is given
        and isinstance(argument, ast.Name)
        and any(
            argument.id in stored_names([loop]) for loop in loops_around(caller.module, argument)
        )
        for caller, call in links
        for argument in arguments_of(call)
    ) or not isinstance(given, Instance | Seq | Dict)


def _is_within(closure: Frame | None, home: Frame) -> bool:
    """A function that is defined beside its model is a new tf.function for each model."""
    return closure is not None and (closure is home or closure.function is not None)


def _creates_variables(value: Value) -> bool:
    return isinstance(value, Instance) and any(
        getattr(held, "external", "").startswith("keras.optimizers.")
        or keras.kind_of(held) in ("layer", "model")
        for held in keras.objects_in(value)
    )
