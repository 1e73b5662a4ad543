"""Keep a function eager if its callers would make a tf.function trace again and again."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Container

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all, without_none
from graphsafe.analysis.domain.values import (
    MISSING,
    TENSORS,
    UNKNOWN,
    Dataset,
    Dict,
    Instance,
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Value,
    is_symbolic,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import names_in, stored_names
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.callers import eager_calls, loops_around, repeats
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import (
    Region,
    arguments_of,
    body_of,
    callee_name,
    leaves_of,
    value_at,
)
from graphsafe.knowledge import registry

NEW_SHAPES = "each new shape would trace it again"


def check_arguments(
    region: Region, frames: list[Frame], settled: Container[ast.expr] = ()
) -> Objections:
    """Each new Python value, and each new shape, makes a tf.function trace again."""
    links = eager_calls(region.analysis, frames)
    # No tape works on the tensors that a model is built from, so a step with one gets real ones.
    trains = any(callee_name(frame, node) == "tf.GradientTape" for frame, node in region.nodes())
    for caller, call in links:
        for argument in (each for each in arguments_of(call) if each not in settled):
            value = without_none(value_at(caller, argument))
            leaves = leaves_of(value)
            if not trains and any(map(is_symbolic, leaves)):
                reason = "a tf.function cannot take the tensors that a Keras model is built from"
                yield Objection(Cause.NO_GRAPH_FORM, reason, caller.module, argument)
            may_be_numbers = any(map(_is_number, leaves)) or (
                _is_long_list(value) and UNKNOWN in leaves
            )
            if may_be_numbers and varies(region.analysis, caller, argument):
                yield Objection(
                    Cause.RETRACES,
                    "each new Python value would trace it again",
                    caller.module,
                    argument,
                )
            if any(
                isinstance(leaf, Tensor) or leaf is TENSORS for leaf in leaves
            ) and changes_shape(caller, argument):
                yield Objection(Cause.RETRACES, NEW_SHAPES, caller.module, argument)
            if any(
                isinstance(leaf, Instance) and _is_made_in_a_loop(region.analysis, leaf)
                for leaf in leaves
            ):
                yield Objection(
                    Cause.RETRACES, "each new object would trace it again", caller.module, argument
                )
            if (
                isinstance(value, Unknown)
                and value is not TENSORS
                and not only_goes_to_keras(frames, parameter_for(frames, call, argument))
            ):
                if varies(region.analysis, caller, argument):
                    yield Objection(
                        Cause.RETRACES,
                        "it changes from call to call, and may be no tensor",
                        caller.module,
                        argument,
                    )
                if isinstance(argument, ast.Name):  # `args.rate` is a setting, but this may be data
                    yield Objection(
                        Cause.MAY_BE_ARRAY,
                        f"`{argument.id}` is taken to be no NumPy array",
                        caller.module,
                        argument,
                    )


def check_key_order(region: Region, frames: list[Frame]) -> Objections:
    """A dict with the same keys in another order brings no new trace."""
    orders: dict[str, list[Dict]] = defaultdict(list)
    for caller, call in eager_calls(region.analysis, frames):
        for argument in arguments_of(call):
            if isinstance(given := value_at(caller, argument), Dict):
                orders[parameter_for(frames, call, argument)].append(given)
    unsteady = {
        value
        for frame in frames
        for node, value in frame.facts.items()
        if isinstance(node, ast.arg) and node.arg in orders
        if not _has_one_order(join_all(orders[node.arg]))
    }
    for frame, node in region.nodes() if unsteady else ():
        if value_at(frame, node) in unsteady and _is_walked(frame, node):
            reason = "the graph would keep the order that its keys had in the first call"
            yield Objection(Cause.VALUE_UNSEEN, reason, frame.module, node)


def _has_one_order(mapping: Value) -> bool:
    return isinstance(mapping, Dict) and mapping.items is not None and not mapping.is_reordered


def _is_walked(frame: Frame, use: ast.AST) -> bool:
    match frame.module.parent(use):
        case ast.Attribute(attr=name):
            return name in ("items", "keys", "values")
        case ast.Call() as call:
            return callee_name(frame, call).startswith("builtins.")
        case user:
            return isinstance(user, ast.For | ast.comprehension | ast.Starred)


def _is_long_list(value: Value) -> bool:
    return isinstance(value, Stack) or (isinstance(value, Seq) and value.items is None)


def _is_made_in_a_loop(analysis: Analysis, made: Instance) -> bool:
    places = [(made.home, made.site), *analysis.callers[made.home]]
    return not made.external.startswith("tf.") and any(
        any(loops_around(frame.module, site)) for frame, site in places
    )


def _is_number(value: Value) -> bool:
    if isinstance(value, Tensor):
        return value.role in (Role.NUMBER, Role.TEXT, Role.BYTES) and value.dtype != "bool"
    return isinstance(value, Scalar) and value.type not in ("bool", "none")


def varies(analysis: Analysis, caller: Frame, argument: ast.expr) -> bool:
    loops = list(loops_around(caller.module, argument))
    names = {name.id for name in names_in([argument])}
    rebound = {name.id for name in names_in(loops) if isinstance(name.ctx, ast.Store)}
    stored = {
        node.attr
        for loop in loops
        for node in ast.walk(loop)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    for part in ast.walk(argument):
        is_drawn = isinstance(part, ast.Call) and callee_name(caller, part) != "builtins.len"
        is_counter = isinstance(part, ast.Attribute) and (
            part.attr in stored or part.attr in caller.module.restored_attributes
        )
        if (is_drawn or is_counter) and (loops or repeats(analysis, caller)):
            return True
    if names & (rebound | caller.module.rebound_names):
        return True
    is_constant = getattr(value_at(caller, argument), "value", MISSING) is not MISSING
    is_parameter = isinstance(caller.node, ast.FunctionDef) and not names.isdisjoint(
        p.arg for p in parameters_of(caller.node)
    )
    return (
        is_parameter
        and not is_constant
        and any(any(loops_around(above.module, site)) for above, site in analysis.callers[caller])
    )


def changes_shape(caller: Frame, argument: ast.expr) -> bool:
    names = {name.id for name in names_in([argument])}
    for loop in loops_around(caller.module, argument):
        counters = set(stored_names([loop])) | {
            n.id for n in names_in([loop]) if isinstance(n.ctx, ast.Store)
        }
        sources = [argument] + [
            node.value
            for node in ast.walk(loop)
            if isinstance(node, ast.Assign) and names & set(stored_names(node.targets))
        ]
        for part in (part for source in sources for part in ast.walk(source)):
            if (
                isinstance(part, ast.Slice)
                and bool(part.lower) != bool(part.upper)
                and counters & {n.id for n in names_in([part])}
            ):
                return True
            callee = registry.find(callee_name(caller, part))
            if callee.has("sized") and isinstance(part, ast.Call):
                is_fixed = shapes.is_known(getattr(value_at(caller, part), "shape", shapes.ANY))
                if (
                    not is_fixed
                    and counters & {n.id for n in names_in(part.args[:1])}
                    and "shape" not in ast.unparse(part)
                ):
                    return True
            if callee.has("grows") and names & {n.id for n in names_in([part])}:
                return True
        for header in getattr(loop, "generators", [loop]):
            if isinstance(header, ast.For | ast.comprehension) and names & {
                n.id for n in names_in([header.target])
            }:
                if any(_has_many_shapes(value_at(caller, part)) for part in ast.walk(header.iter)):
                    return True
    return False


def _has_many_shapes(source: Value) -> bool:
    """A last batch that is shorter costs one more trace, which is no matter."""
    if isinstance(source, Dataset):
        return any(
            shapes.DYNAMIC in leaf.shape or shapes.LOST in leaf.shape
            for leaf in keras.leaves(source.element)
            if isinstance(leaf, Tensor)
        )
    if isinstance(source, Seq) and source.items:
        return (
            len(
                {
                    tuple(getattr(leaf, "shape", ()) for leaf in keras.leaves(item))
                    for item in source.items
                }
            )
            > 2
        )
    return False


def parameter_for(frames: list[Frame], call: ast.Call, argument: ast.expr) -> str:
    function = frames[0].node
    assert isinstance(function, ast.FunctionDef | ast.Lambda)
    names = [parameter.arg for parameter in parameters_of(function)]
    keyword = next((each.arg for each in call.keywords if each.value is argument), None)
    is_bound = bool(
        frames[0].function
        and frames[0].function.owner
        and frames[0].function.binding != "staticmethod"
    )
    index = call.args.index(argument) + is_bound if argument in call.args else len(names)
    return keyword or (names[index] if index < len(names) else "")


def only_goes_to_keras(frames: list[Frame], name: str) -> bool:
    """It is an array or a tensor if it only goes to Keras, which also takes any dtype."""
    uses = [
        (frame, node)
        for frame in frames
        for node in body_of(frame)
        if isinstance(node, ast.Name) and node.id == name
    ]
    return bool(name) and all(_goes_to_keras(frame, use) for frame, use in uses)


def _goes_to_keras(frame: Frame, use: ast.AST) -> bool:
    user = frame.module.parent(use)
    while isinstance(user, ast.keyword | ast.List | ast.Tuple):
        user = frame.module.parent(user)
    if not isinstance(user, ast.Call) or user.func is use:
        return False
    callee = value_at(frame, user.func)
    is_keras = bool(keras.kind_of(getattr(callee, "receiver", callee)))
    return is_keras or registry.find(callee_name(frame, user)).has("casts")
