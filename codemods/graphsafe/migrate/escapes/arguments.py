"""What a step's callers pass: batches that are out of sight, and numbers that change."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from itertools import count

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all, map_leaves, without_none
from graphsafe.analysis.domain.values import (
    STR,
    TENSORS,
    UNKNOWN,
    Dict,
    Instance,
    Role,
    Scalar,
    Seq,
    Tensor,
    Unknown,
    Value,
    has_role,
    is_real,
    known,
    many,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.fitness.callers import CALLS_PER_TRACE, eager_calls
from graphsafe.fitness.checks import retracing
from graphsafe.fitness.objections import Cause, Objection, Objections, listed, spelling
from graphsafe.fitness.region import Region, body_of, value_at
from graphsafe.knowledge import registry
from graphsafe.migrate.policy import Held
from graphsafe.migrate.trial import Trial, WriterFor

FEW_TRACES = 5  # besides those that the calls pay for
_Passed = list[tuple[Frame, ast.expr]]


def passed(trial: Trial, frames: list[Frame]) -> dict[str, _Passed]:
    """For each parameter, the arguments of the eager calls."""
    function = frames[0].function
    found: dict[str, _Passed] = {}
    for caller, call in eager_calls(trial.analysis, frames) if function else ():
        assert function
        names = [parameter.arg for parameter in parameters_of(function.node)]
        names = names[bool(function.owner and function.binding != "staticmethod") :]
        plain = [] if any(isinstance(each, ast.Starred) for each in call.args) else call.args
        named = ((keyword.arg or "", keyword.value) for keyword in call.keywords)
        for name, argument in (*zip(names, plain, strict=False), *named):
            found.setdefault(name, []).append((caller, argument))
    return found


def is_often_traced(trial: Trial, name: str) -> bool:
    assert trial.observed
    return trial.observed.forms.get(name, 0) > FEW_TRACES + trial.observed.calls / CALLS_PER_TRACE


def suppose(trial: Trial, frames: list[Frame]) -> None:
    """Say what the parameters hold where reading cannot, and have callers pass numbers as tensors."""
    numbers: dict[str, tuple[_Passed, str]] = {}
    guessed = []
    for name, arguments in passed(trial, frames).items():
        value = without_none(join_all(value_at(*each) for each in arguments))
        varies = any(retracing.varies(trial.analysis, *each) for each in arguments)
        if trial.observed and (seen := trial.observed.inputs.get(name)) and _is_vague(value):
            value = trial.given[name] = seen
            trial.rests_on_run = True
            varies = trial.observed.forms.get(name, 0) > 1
        if varies and (python := _number_type(value)):
            dtype = _dtype_met(frames, name, python)
            numbers[name], trial.given[name] = (arguments, dtype), Tensor(dtype, (), Role.ARRAY)
        elif varies and name not in trial.given and _is_unseen(value):
            if not retracing.only_goes_to_keras(frames, name):
                trial.given[name] = _batch(frames, name)
                guessed.append((name, arguments[0]))
        elif varies and name not in trial.given and UNKNOWN in keras.leaves(value):
            if not retracing.only_goes_to_keras(frames, name):
                trial.given[name] = _with_arrays(frames, name, value)
                guessed.append((name, arguments[0]))
    if guessed:
        names, (caller, argument) = listed([f"`{name}`" for name, _ in guessed]), guessed[0][1]
        reason = f"it is taken to get arrays or tensors, of a few shapes, for {names}"
        trial.doubts.append(Objection(Cause.MAY_BE_ARRAY, reason, caller.module, argument))

    def convert(writer: WriterFor) -> None:
        wanted = {(c.module, a): dtype for passes, dtype in numbers.values() for c, a in passes}
        for (module, argument), dtype in wanted.items():
            w = writer(module, argument)
            text = w.fill(f"tf.constant($x, tf.{dtype})", x=w.text(argument))
            w.edit.add(*w.source.span(argument), text)

    trial.write(convert)


def _is_unseen(value: Value) -> bool:
    return isinstance(value, Unknown) and value is not TENSORS


def _is_vague(value: Value) -> bool:
    return any(
        isinstance(leaf, Unknown)
        or (isinstance(leaf, Tensor) and not dtypes.is_known(leaf.dtype))
        or (isinstance(leaf, Scalar) and leaf.type == "any")
        or (isinstance(leaf, Seq | Dict) and leaf.items is None)
        for leaf in keras.leaves(value)
    ) and not any(isinstance(leaf, Instance) for leaf in keras.leaves(value))


def _number_type(value: Value) -> str:
    python = value.type if isinstance(value, Scalar) else ""
    if has_role(value, Role.NUMBER):
        python = dtypes.PYTHON_TYPE.get(dtypes.kind(value.dtype), "")
    return python if python in ("int", "float") else ""


def _uses(frames: list[Frame], name: str) -> Iterator[tuple[Frame, ast.Name, ast.AST | None]]:
    for frame in frames:
        for node in body_of(frame):
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
                yield frame, node, frame.module.parent(node)


def _dtype_met(frames: list[Frame], name: str, python: str) -> str:
    """That of the tensors that it meets, if it does nothing else. Otherwise Python's own 64 bits."""
    met = set()
    for frame, use, user in _uses(frames, name):
        other = None
        if isinstance(user, ast.BinOp):
            other = without_none(value_at(frame, user.right if user.left is use else user.left))
        met.add(other.dtype if isinstance(other, Tensor) and is_real(other) else dtypes.UNKNOWN)
    dtype = met.pop() if len(met) == 1 else dtypes.UNKNOWN
    is_float = dtypes.kind(dtype) == "f"
    return dtype if dtypes.is_known(dtype) and is_float else dtypes.NUMPY_DEFAULT[python]


def _some_array(frames: list[Frame], name: str, part: object = None) -> Tensor:
    dtype = dtypes.token(frames[0].module.path, "?", (name, part))
    return Tensor(dtype, shapes.ANY_STATIC, Role.ARRAY)


def _with_arrays(frames: list[Frame], name: str, container: Value) -> Value:
    """An array for each of its items that is out of sight."""
    places = count()
    return map_leaves(
        container, lambda item: _some_array(frames, name, next(places)) if item is UNKNOWN else item
    )


def _batch(frames: list[Frame], name: str) -> Value:
    """An array of any dtype, or the structure of arrays that the function takes it for."""
    parameter = next(n for n in frames[0].facts if isinstance(n, ast.arg) and n.arg == name)
    array, keys = partial(_some_array, frames, name), []
    for frame, use, user in _uses(frames, name):
        match user:
            case ast.Subscript(value, key) if (
                value is use and type(known(value_at(frame, key))) is str
            ):
                keys.append(known(value_at(frame, key)))
            case ast.Assign([ast.Tuple(targets) | ast.List(targets)]):
                return Seq("tuple", [array(index) for index in range(len(targets))])
            case ast.For() | ast.comprehension() | ast.Starred():
                return many("tuple", array())
            case ast.Attribute(attr="items" | "values" | "get"):
                return Dict(None, STR, array())
            case ast.Attribute(attr=word) if not _is_of_arrays(word):
                raise _no_batch(frame, parameter)
            case ast.Call(function) if function is use:
                raise _no_batch(frame, parameter)
    return Dict({key: array(key) for key in keys}) if keys else array()


def _is_of_arrays(word: str) -> bool:
    return word in ("shape", "dtype", "ndim", "size", "T") or bool(registry.method(word, "array"))


def _no_batch(frame: Frame, parameter: ast.arg) -> Held:
    reason = "it changes from call to call, and may be no tensor"
    return Held(Cause.RETRACES, reason, frame.module, parameter)


def check_dtypes_are_kept(region: Region) -> Objections:
    """NumPy makes floats of integers where TensorFlow fails, so there a guess will not do."""
    for frame, node in region.nodes():
        if isinstance(node, ast.BinOp):
            sides = [value_at(frame, side) for side in (node.left, node.right)]
            is_guess = any(
                has_role(side, Role.ARRAY) and side.origins and dtypes.is_opaque(side.dtype)
                for side in sides
            )
            meets_tensor = any(is_real(side) or isinstance(side, Unknown) for side in sides)
            is_whole = all(_number_type(s) == "int" or has_role(s, Role.ARRAY) for s in sides)
            keeps = is_whole and any(map(_number_type, sides)) and not isinstance(node.op, ast.Div)
            is_negation = (
                isinstance(node.op, ast.Sub) and known(sides[0]) == 1
            )  # of booleans, often
            if is_guess and not meets_tensor:
                if is_negation or not keeps:
                    reason = "NumPy computes it in a dtype that only a run can show"
                    raise Held(Cause.DTYPE_UNSEEN, reason, frame.module, node)
                reason = f"`{spelling(frame.module, node)}` is taken to compute with no booleans"
                yield Objection(Cause.DTYPE_UNSEEN, reason, frame.module, node)
