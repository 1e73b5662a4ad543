"""Where a graph does otherwise than eager code, although each of its ops does the same."""

from __future__ import annotations

import ast
from collections.abc import Container
from typing import Any

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    FALSE,
    NONE,
    Method,
    Role,
    Span,
    StaticShape,
    Unknown,
    Value,
    has_role,
    is_none,
)
from graphsafe.analysis.models import keras, probability
from graphsafe.analysis.program.flow import last_word, stored_names
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.python.operators import is_tensor_test
from graphsafe.analysis.run.results import Analysis
from graphsafe.analysis.state.calls import border_of_statement
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import (
    Region,
    arguments_of,
    body_of,
    callee_name,
    may_be_tensor,
    value_at,
)
from graphsafe.inputs.source import position
from graphsafe.knowledge import registry
from graphsafe.knowledge.probability import DISTRIBUTION
from graphsafe.knowledge.records import Record

_WEIGHTS = ("trainable_variables", "trainable_weights", "variables", "weights")
_TAPE_METHODS = ("gradient", "jacobian", "batch_jacobian")


def check_branch_gradients(region: Region) -> Objections:
    """Zeros, unlike None, let momentum and weight decay move a variable."""
    nodes = list(region.nodes())
    if not any(
        f.mode.gradients and (f.mode.keras or callee_name(f, n) == "tf.GradientTape")
        for f, n in nodes
    ):
        return
    for frame, node in nodes:
        if isinstance(node, ast.If | ast.IfExp) and is_tensor_test(
            value_at(frame, node.test), frame
        ):
            sides = [
                side if isinstance(side, list) else [side] for side in (node.body, node.orelse)
            ]
            first, second = (_weights_in(region, frame, side) for side in sides)
            is_presence = first != second and any(
                event.node is node.test and event.hazard is Hazard.PRESENCE
                for event in region.analysis.events
            )
            if first != second and not is_presence:
                reason = (
                    "a variable that this branch skips would get a gradient of zeros, and not None"
                )
                yield Objection(Cause.ZERO_GRADIENT, reason, frame.module, node.test)


def check_sparse_gradients(region: Region) -> Objections:
    """Eager code keeps a row for each lookup of it. A graph's own loop or branch adds them up."""
    if not any(callee_name(*each) == "tf.GradientTape" for each in region.nodes()):
        return
    for frame, node in region.nodes():
        if isinstance(node, ast.If | ast.For | ast.While) and border_of_statement(frame, node):
            for holder, call in region.nodes_under(frame, [*node.body, *node.orelse]):
                if _looks_up_rows(holder, call):
                    reason = "under a graph's loop or branch, its sparse gradient may turn dense"
                    yield Objection(Cause.DENSE_GRADIENT, reason, holder.module, call)


def _looks_up_rows(frame: Frame, call: ast.AST) -> bool:
    if not (isinstance(call, ast.Call) and (given := arguments_of(call))):
        return False
    if callee_name(frame, call) in ("tf.gather", "tf.nn.embedding_lookup"):
        table = value_at(frame, given[0])
        return has_role(table, Role.VARIABLE) or isinstance(table, Unknown)
    layers = keras.objects_in(value_at(frame, call.func))
    return any(getattr(each, "external", "") == "keras.layers.Embedding" for each in layers)


def _weights_in(region: Region, frame: Frame, side: list[Any]) -> set[Value]:
    found = set()
    for holder, node in region.nodes_under(frame, side):
        value, user = value_at(holder, node), holder.module.parent(node)
        is_weight = has_role(value, Role.VARIABLE) and dtypes.kind(value.dtype) in "f?"
        is_layer = (
            keras.kind_of(value) in ("layer", "model") and getattr(user, "func", None) is node
        )
        if is_layer or (is_weight and not isinstance(user, ast.Attribute)):
            found.add(value)
    return found


def _weights_as_arguments(region: Region, built: Container[Value]) -> Objections:
    analysis = region.analysis
    for frame in region.entries:
        is_function = TraceKind.FUNCTION in analysis.kinds_entering([frame])
        for parameter in (
            parameters_of(frame.function.node) if frame.function and is_function else ()
        ):
            for leaf in keras.leaves(frame.facts[parameter]):
                if not has_role(leaf, Role.VARIABLE):
                    continue
                owner = analysis.world.contexts.weight_owners.get(leaf.site or parameter)
                is_held = owner is not None and bool(keras.kind_of(owner))
                if analysis.world.keras == 3 and (is_held or leaf.site is None):
                    reason = "a tf.function turns the Keras variables that it is given into tensors"
                    yield Objection(Cause.PYTHON_OBJECT, reason, frame.module, parameter)
                elif is_held and owner and owner.cls and owner not in built:
                    reason = "it is read before the model is built, so the first call gets none"
                    yield Objection(Cause.MAKES_VARIABLES, reason, frame.module, parameter)


def check_first_trace(region: Region) -> Objections:
    """What changes when code that has only ever run eagerly is traced."""
    built = region.analysis.remembering(_called_eagerly)()
    yield from check_seeded_draws(region)
    yield from _weights_as_arguments(region, built)
    for frame, node in region.nodes():
        if isinstance(node, ast.Attribute) and node.attr in _WEIGHTS:
            owner = value_at(frame, node.value)
            if (
                getattr(owner, "cls", None)
                and owner not in built
                and _is_called_after(frame, node, owner)
            ):
                reason = (
                    "it is read before the model is built, and a trace would read it again after"
                )
                yield Objection(Cause.MAKES_VARIABLES, reason, frame.module, node)
        if _compares_identity(frame, node):
            reason = "a graph has its own tensors, so none is the same object as before"
            yield Objection(Cause.PYTHON_OBJECT, reason, frame.module, node)
        if not isinstance(node, ast.Call):
            continue
        record = registry.find(callee_name(frame, node))
        if record.has("op") and not is_none(name := _name_given(frame, node, record) or NONE):
            if not isinstance(name, Unknown) and getattr(name, "type", "") not in ("str", "any"):
                yield Objection(
                    Cause.NEEDS_VALUE,
                    "only a graph checks that an op's name is a string",
                    frame.module,
                    node,
                )


def check_seeded_draws(region: Region) -> Objections:
    """Each trace has a stream of its own, which starts again from the seed."""
    world = region.analysis.world
    for frame, node in region.nodes():
        if not isinstance(node, ast.Call):
            continue
        record, callee = registry.find(callee_name(frame, node)), value_at(frame, node.func)
        if isinstance(callee, Method) and probability.is_distribution(callee.receiver):
            record = registry.find(f"{DISTRIBUTION}.{callee.name}")
        has_seed = any(
            k.arg == "seed" and not is_none(value_at(frame, k.value)) for k in node.keywords
        )
        drops = world.keras == 2 and any(
            word in getattr(each, "external", "")
            for each in keras.objects_in(callee)
            for word in ("Dropout", "keras.applications.")
        )
        if ((record.effect == "random" and record.has("op")) or drops) and (
            has_seed or world.targets.seeded
        ):
            yield Objection(
                Cause.OTHER_STREAM,
                "a graph draws other numbers from the same seed",
                frame.module,
                node,
            )


def _compares_identity(frame: Frame, node: ast.AST) -> bool:
    match node:
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot()], comparators=[right]):
            sides = left, right
            is_for_none = any(is_none(value_at(frame, side)) for side in sides)
            return not is_for_none and any(may_be_tensor(frame, side) for side in sides)
        case ast.Call(args=[operand]) if callee_name(frame, node) in (
            "builtins.id",
            "builtins.type",
        ):
            return may_be_tensor(frame, operand)
    return False


def _name_given(frame: Frame, call: ast.Call, op: Record) -> Value | None:
    for keyword in call.keywords:
        if keyword.arg == "name":  # the few ops whose default is a string do not take None
            given = value_at(frame, keyword.value)
            return FALSE if is_none(given) and op.shape == "mask" else given
    takes_name = op.library == "tf" and op.shape == "elementwise" and not op.has("has_options")
    return (
        value_at(frame, call.args[-1])
        if takes_name and len(call.args) == len(op.parameters) + 1
        else None
    )


def _called_eagerly(analysis: Analysis) -> set[Value]:
    """The Keras objects that eager code calls or builds."""
    callees = (
        value_at(frame, node.func)
        for frame in analysis.live
        for node in (frame.facts if not frame.traced else ())
        if isinstance(node, ast.Call)
    )
    return {
        getattr(callee, "receiver", callee)
        for callee in callees
        if getattr(callee, "name", "build") == "build"
    }


def _is_called_after(frame: Frame, read: ast.AST, owner: Value) -> bool:
    calls = [
        n for n in body_of(frame) if isinstance(n, ast.Call) and value_at(frame, n.func) is owner
    ]
    return bool(calls) and all(position(call) > position(read) for call in calls)


def check_shapes_regained(analysis: Analysis) -> Objections:
    """A py_function hides the shapes of its results, and traced code may act on that."""
    yield from analysis.remembering(_hidden_shapes)()


def _hidden_shapes(analysis: Analysis) -> list[Objection]:
    found = []
    for frame in analysis.live:
        for node, value in frame.facts.items() if frame.traced and not frame.module.is_test else ():
            if isinstance(value, StaticShape) and (
                shapes.LOST in value.sizes
                or (shapes.DYNAMIC in value.sizes and _may_decide(frame, node))
            ):
                reason = "this shape may become known, and the code then do otherwise"
                found.append(Objection(Cause.VALUE_UNSEEN, reason, frame.module, node))
    return found


def _may_decide(frame: Frame, shape: ast.AST) -> bool:
    """Is it, or a name that is taken from it, part of a test?"""
    names = stored_names([frame.module.statement_of(shape)])
    tests = [
        node.values[0] if isinstance(node, ast.BoolOp) else node.test
        for node in body_of(frame)
        if isinstance(node, ast.If | ast.IfExp | ast.BoolOp)
    ]
    return any(
        node is shape or getattr(node, "id", None) in names
        for test in tests
        for node in ast.walk(test)
    )


def check_inner_sources(region: Region) -> Objections:
    """To a tape outside it, a graph is one op: no gradient leads from one result to another."""
    for frame in region.analysis.frames_above(region.entries) - set(region.frames):
        for source in (
            region.analysis.remembering(_sources)(frame) if region.uses_in(frame.node) else ()
        ):
            if not _exists_before(region, frame, source):
                reason = "a tape cannot take a gradient for a tensor that a graph makes"
                yield Objection(Cause.VALUE_UNSEEN, reason, frame.module, source)


def _sources(analysis: Analysis, frame: Frame) -> list[ast.expr]:
    """What it asks a tape for the gradient of."""
    found = []
    for call in body_of(frame):
        if isinstance(call, ast.Call) and last_word(call.func) in _TAPE_METHODS:
            found += call.args[1:2]
            found += [each.value for each in call.keywords if each.arg in ("sources", "source")]
    return found


def _is_weights(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in _WEIGHTS


def _exists_before(region: Region, frame: Frame, source: ast.AST) -> bool:
    """Is it variables, or a local that is bound before the region first runs?"""
    leaves = list(keras.leaves(value_at(frame, source)))
    if _is_weights(source) or all(has_role(each, Role.VARIABLE) for each in leaves):
        return True
    match source:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return all(_exists_before(region, frame, item) for item in items)
        case ast.BinOp(left=left, right=right):
            return _exists_before(region, frame, left) and _exists_before(region, frame, right)
        case ast.Name(id=name):
            first_use = min(position(use) for use in region.uses_in(frame.node))
            bindings = map(frame.module.statement_of, frame.module.flow_of(frame.node).stores(name))
            return all(
                position(each)[2:] <= first_use[:2]
                or isinstance(each, ast.For)
                or _is_weights(getattr(each, "value", None))
                for each in bindings
            )
    return False


def check_narrow_products(region: Region, faults: Container[ast.AST]) -> Objections:
    """AutoGraph holds the result of int() in 32 bits, where Python has no limit."""
    for frame, node in region.nodes():
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Pow | ast.LShift):
            value = value_at(frame, node)
            sides = [value_at(frame, side) for side in (node.left, node.right)]
            if (
                has_role(value, Role.NUMBER)
                and value.dtype == "int32"
                and not any(origin in faults for origin in value.origins)
                and any(has_role(side, Role.NUMBER) and side.span is Span.ANY for side in sides)
            ):
                reason = "a graph computes this Python int in 32 bits"
                yield Objection(Cause.ROUNDING, reason, frame.module, node)
