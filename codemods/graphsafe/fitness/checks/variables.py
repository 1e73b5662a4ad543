"""A tf.function may create variables on its first call only, as a new optimizer or model does."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache, partial

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    MISSING,
    Dict,
    Instance,
    Method,
    Role,
    Scalar,
    Seq,
    Value,
    has_role,
    is_real,
    known,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import names_in, stored_names, walk_scope
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.run.results import Analysis, closure
from graphsafe.fitness.callers import Link, eager_calls, loops_around, repeats
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import Region, arguments_of, assigned_in, body_of, value_at
from graphsafe.inputs.source import position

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
    own = Region(region.analysis, frames)
    flags = cache(partial(_flags, own))
    if not flags(frames[0].node):
        return
    for frame, node in own.nodes():
        is_branch = isinstance(node, ast.If | ast.IfExp | ast.While)
        if is_branch and _rests_on(frame, vars(node)["test"], flags(frame.node)):
            for holder, call in _decided_by(own, frame, node):
                if _builds(region.analysis, value_at(holder, call.func)):
                    yield Objection(Cause.MAKES_VARIABLES, LATE_VARIABLES, holder.module, call)


def _flags(region: Region, function: ast.AST) -> set[str]:
    """Its parameters that hold Python values, and not the same in each call."""
    frames = [frame for frame in region.frames if frame.node is function]
    found = set()
    for parameter in (node for node in frames[0].facts if isinstance(node, ast.arg)):
        given = [frame.facts[parameter] for frame in frames]
        is_python = all(isinstance(each, Scalar) or has_role(each, Role.NUMBER) for each in given)
        if is_python and known(join_all(given)) is MISSING:
            found.add(parameter.arg)
    return found


def _rests_on(frame: Frame, test: ast.AST, flags: set[str]) -> bool:
    assigned = assigned_in(frame.node)
    names = closure(
        (name.id for name in names_in([test])),
        lambda word: (name.id for name in names_in(assigned.get(word, ()))),
    )
    return not flags.isdisjoint(names) and not is_real(value_at(frame, test))


def _decided_by(region: Region, frame: Frame, branch: ast.AST) -> Iterator[Link]:
    """The calls that run on one of its sides, or that a jump on one side skips."""
    decided = [each for each in ast.iter_child_nodes(branch) if each is not vars(branch)["test"]]
    if any(isinstance(n, ast.Return | ast.Continue | ast.Break) for n in walk_scope(decided)):
        decided += [
            n
            for n in body_of(frame)
            if isinstance(n, ast.Call) and position(n)[:2] > position(branch)[2:]
        ]
    return (
        (f, node) for f, node in region.nodes_under(frame, decided) if isinstance(node, ast.Call)
    )


def _builds(analysis: Analysis, callee: Value) -> bool:
    owner = getattr(callee, "receiver", callee)
    if not _creates_variables(owner) or getattr(owner, "external", "").endswith("Dropout"):
        return False
    return owner not in analysis.remembering(_built_by_hand)()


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
