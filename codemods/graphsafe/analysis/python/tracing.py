"""Enter and leave graphs: tf.function, strategy.run and py_function."""

from __future__ import annotations

import ast
from dataclasses import replace
from functools import partial
from itertools import starmap

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import (
    as_argument,
    as_result,
    from_spec,
    to_dtype,
    to_tensor,
)
from graphsafe.analysis.domain.frames import ESCAPED, Call, Frame, Mode, Trace, TraceKind
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import map_leaves
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Function,
    Instance,
    Role,
    Seq,
    Span,
    Spec,
    Stack,
    Tensor,
    Unknown,
    Value,
    Wrapped,
    has_role,
    is_none,
    known,
    parts,
)
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.python import signatures
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.python.operators import truth

_FEATURES = {
    "ASSERT_STATEMENTS": Hazard.ASSERT, "BUILTIN_FUNCTIONS": Hazard.PRINT, "LISTS": Hazard.APPEND,
}  # fmt: skip


def call_in_mode(function: Value, call: Call, mode: Mode) -> Value:
    with call.frame.running(mode):
        return call.frame.world.call(function, call)


def start_trace(trace: Trace, function: Value, call: Call, mode: Mode) -> Value:
    """Follow a call that begins a new graph."""
    frame, cursor = call.frame, call.frame.world.cursor
    frame.traces.append(trace)
    earlier, cursor.trace, cursor.entering = cursor.trace, trace, trace
    try:
        result = call_in_mode(function, call, mode._replace(shielded=frame.mode.shielded))
    finally:
        cursor.trace, cursor.entering = earlier, None
    frame.world.uses.as_data |= result.origins
    return result


def trace_or_continue(
    kind: TraceKind, label: str, function: Value, call: Call, mode: Mode, owner: Value | None = None
) -> Value:
    if call.frame.mode.traced:
        if not call.frame.traced:  # a library object is being traced, and this is one of its parts
            call.frame.world.cursor.entering = call.frame.world.cursor.trace
        return call_in_mode(function, call, mode)
    trace = Trace(kind, label, call.node, call.frame.module, owner)
    return start_trace(trace, function, call, mode)


def wrap(name: str, call: Call) -> Value:
    """`tf.function(f)`, or the decorator that `tf.function(...)` and `tf.py_function(...)` give."""
    function = call.arg(0, "func")
    options = dict(call.kwargs)
    if len(call.args) > 1:
        options["input_signature"] = call.args[1]
    if call.partly_known:
        options.setdefault("**", UNKNOWN)
    wrapped = Wrapped(name, None if is_none(function) else function, options, call.node, call.frame)
    if wrapped.function is not None and name == "tf.function":
        call.frame.world.contexts.definitions.append((wrapped, call.frame, call.node))
    return wrapped


def call_wrapped(wrapped: Wrapped, call: Call) -> Value:
    if wrapped.function is None:
        given = Call(wrapped.site, call.frame, call.args[:1], wrapped.options)
        return wrap(wrapped.name, given)
    frame, options, module = call.frame, wrapped.options, wrapped.frame.module
    if wrapped.name != "tf.function":
        sighting = Sighting(wrapped.name, wrapped.site, module, call, frame.mode, wrapped.function)
        return _escape(sighting, options.get("Tout"))
    if frame.world.cursor.stack:
        frame.world.contexts.called_wrappers.add(wrapped.site)
    frame.world.events += wrapped.stale_reads
    wrapped.stale_reads.clear()
    compiled = options.get("jit_compile") or options.get("experimental_compile")
    mode = frame.mode._replace(
        traced=True,
        autograph=known(options.get("autograph")) is not False,
        converts=_converted_by(options.get("experimental_autograph_options")),
        keras_3=False,
        paused=False,
        xla=frame.mode.xla or (compiled is not None and truth(compiled) is not False),
    )
    inner = _arguments(wrapped, call)
    if frame.mode.traced:
        result = call_in_mode(wrapped.function, inner, mode)
        return map_leaves(result, lambda leaf: leaf if leaf.origins else as_result(leaf, True))
    trace = Trace(TraceKind.FUNCTION, "tf.function", wrapped.site, module, wrapped)
    return returned_to_eager(start_trace(trace, wrapped.function, inner, mode))


def _converted_by(features: Value | None) -> frozenset[Hazard]:
    """A feature that is out of sight may be any."""
    if features is None or is_none(features):
        return frozenset()
    listed = parts(features) if isinstance(features, Seq) else [features]
    names = {getattr(feature, "name", "ALL").rpartition(".")[2] for feature in listed}
    return frozenset(hazard for name, hazard in _FEATURES.items() if names & {name, "ALL"})


def returned_to_eager(result: Value) -> Value:
    """A graph returns tensors, but its callers may rely on a list being a list."""

    def eager(leaf: Value) -> Value:
        if isinstance(leaf, Stack):
            return Stack(eager(leaf.item), shapes.STATIC, False, origins=leaf.origins)
        return UNKNOWN if isinstance(leaf, Unknown) else as_result(leaf, False)

    return map_leaves(result, eager)


def may_relax(function: Value | None) -> bool:
    """Is it a tf.function that may take None for a size, once it has seen two?"""
    options = function.options if isinstance(function, Wrapped) else ()
    return any("relax" in name or "retracing" in name for name in options)


def _arguments(wrapped: Wrapped, call: Call) -> Call:
    call = _as_supposed(wrapped, call)
    args = [map_leaves(as_argument(value), _specified) for value in call.args]
    kwargs = {name: as_argument(value) for name, value in call.kwargs.items()}
    if origin := _array_origin(wrapped.site, call.frame):
        as_today = partial(_array_or_argument, origin)
        args = [map_leaves(value, as_today) for value in call.args]
        kwargs = {name: map_leaves(value, as_today) for name, value in call.kwargs.items()}
    signature = wrapped.options.get("input_signature")
    if isinstance(signature, Seq) and signature.items is not None:
        signatures.check_call(wrapped, signature.items, call)
        declared = [map_leaves(from_spec(spec), _declared) for spec in signature.items]
        receiver = [value for value in args[:1] if isinstance(value, Instance)]
        return Call(call.node, call.frame, [*receiver, *declared])
    if may_relax(wrapped) or not is_none(signature):
        args = [map_leaves(value, relaxed) for value in args]
        kwargs = {name: map_leaves(value, relaxed) for name, value in kwargs.items()}
    return Call(call.node, call.frame, args, kwargs, call.partly_known)


def _as_supposed(wrapped: Wrapped, call: Call) -> Call:
    what_if, function = call.frame.world.what_if, wrapped.function
    if not (what_if and wrapped.site in what_if.sites and isinstance(function, Function)):
        return call
    names = dict(enumerate(parameter.arg for parameter in parameters_of(function.node)))
    as_object = call.frame.world.as_object
    supposed = what_if.given.get(wrapped.site, {})
    given = {name: as_object(value, call.node, call.frame) for name, value in supposed.items()}
    args = [given.get(names.get(index, ""), value) for index, value in enumerate(call.args)]
    kwargs = {name: given.get(name, value) for name, value in call.kwargs.items()}
    return replace(call, args=args, kwargs=kwargs)


def _array_origin(site: ast.AST, frame: Frame) -> ast.AST | None:
    what_if = frame.world.what_if
    return what_if.arrays.get(site) if what_if else None


def _array_or_argument(origin: ast.AST, value: Value) -> Value:
    """Code that gets NumPy arrays today is written for them, and for their rules of promotion."""
    argument = as_argument(value)
    if isinstance(value, Tensor) and isinstance(argument, Tensor) and value.role is Role.ARRAY:
        return replace(argument, role=Role.ARRAY, origins=frozenset((origin,)))
    return argument


def _specified(value: Value) -> Value:
    """get_concrete_function takes a TensorSpec in the place of a tensor."""
    return from_spec(value) if isinstance(value, Spec) else value


def _declared(value: Value) -> Value:
    if isinstance(value, Tensor) and value.dtype in ("int64", "float64"):
        value.span = Span.WIDE
    return value


def relaxed(value: Value) -> Value:
    if has_role(value, Role.TENSOR):
        return Tensor(value.dtype, shapes.same_rank(value.shape), symbolic=True)
    if has_role(value, Role.ARRAY):
        return replace(value, shape=shapes.same_rank(value.shape))
    return value


def py_function(name: str, call: Call) -> Value:
    function, inputs = call.arg(0, "func"), call.arg(1, "inp")
    if function is None or inputs is None:
        return wrap(name, call)
    listed = isinstance(inputs, Seq) and inputs.items is not None
    inner = Call(call.node, call.frame, parts(inputs) if listed else [], partly_known=not listed)
    sighting = Sighting(name, call.node, call.frame.module, inner, call.frame.mode, function)
    return _escape(sighting, call.arg(2, "Tout"))


def _escape(sighting: Sighting, result_types: Value | None) -> Value:
    call, world = sighting.call, sighting.call.frame.world
    sighting.result_types = result_types
    world.escapes.sightings.append(sighting)
    is_gone = world.supposes_gone(sighting.site)
    if is_gone:
        sighting.result = _inlined(sighting)
        world.uses.as_data |= sighting.result.origins
    else:
        world.cursor.entering = None
        role = Role.TENSOR if sighting.name == "tf.py_function" else Role.ARRAY
        args = [_on_host(value, role) for value in call.args]
        inner = Call(call.node, call.frame, args, {}, call.partly_known)
        sighting.result = call_in_mode(sighting.subject, inner, ESCAPED)

    def result(dtype: Value) -> Value:
        name = to_dtype(dtype)
        shape = shapes.ANY if is_gone else shapes.RANKLESS
        return Tensor(name, shape, symbolic=call.frame.mode.traced) if name else TENSORS

    return map_leaves(result_types, result) if result_types else TENSORS


def _on_host(value: Value, role: Role) -> Value:
    if isinstance(value, Instance):
        return value
    if not isinstance(value, (Tensor, Stack)):
        return UNKNOWN
    tensor = to_tensor(value)
    return Tensor(tensor.dtype, shapes.as_eager(tensor.shape), role)


def _inlined(sighting: Sighting) -> Value:
    """Trace a py_function's function, with the tensors that its inputs are converted to."""
    call = sighting.call
    origin = _array_origin(sighting.site, call.frame) if sighting.name != "tf.py_function" else None

    def given(position: int, value: Value) -> Value:
        if isinstance(value, Instance) and value.cls:
            return value
        tensor = to_tensor(value)
        dtype = tensor.dtype
        if not dtypes.has_identity(dtype):
            dtype = dtypes.token(sighting.site, dtypes.kind(dtype), position)
        if origin is None:
            return Tensor(dtype, tensor.shape, symbolic=True, span=tensor.span)
        is_bytes = dtype == "string" and not shapes.rank(tensor.shape)
        role, shape = (Role.BYTES, ()) if is_bytes else (Role.ARRAY, tensor.shape)
        return Tensor(dtype, shape, role, True, tensor.span, origins=frozenset((origin,)))

    kwargs = {name: given(-i, value) for i, (name, value) in enumerate(call.kwargs.items(), 1)}
    inner = replace(call, args=list(starmap(given, enumerate(call.args))), kwargs=kwargs)
    mode = sighting.mode._replace(shielded=False) if sighting.mode.traced else Mode(traced=True)
    return trace_or_continue(TraceKind.OP, sighting.name, sighting.subject, inner, mode)


def is_library_code(frame: Frame) -> bool:
    """Is this a function with parameters that nothing in sight calls?

    Control flow ops run their bodies eagerly in a script, but are written for graphs here.
    """
    stack = frame.world.cursor.stack
    function = stack[0].function if stack else None
    if not isinstance(function, Function) or frame.module.is_test:
        return False
    return len(parameters_of(function.node)) > (function.owner is not None)


def strategy_run(call: Call) -> Value:
    function, args, kwargs = call.arg(0, "fn"), call.arg(1, "args"), call.arg(2, "kwargs")
    listed = args is None or (isinstance(args, Seq) and args.items is not None)
    given = list(parts(args)) if args and listed else []
    inner = Call(call.node, call.frame, given, partly_known=not listed or kwargs is not None)
    if function is None:
        return UNKNOWN
    if not (call.frame.mode.traced or is_library_code(call.frame)):
        return call.frame.world.call(function, inner)
    inner.args = [as_argument(value) for value in inner.args]
    mode = call.frame.mode if call.frame.mode.traced else Mode(traced=True, autograph=True)
    return trace_or_continue(TraceKind.STRATEGY, "strategy.run", function, inner, mode)
