"""Python's built-in functions."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_size
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import element_of, join_all, without_none
from graphsafe.analysis.domain.shape_rules import range_length
from graphsafe.analysis.domain.values import (
    BOOL,
    INT,
    NONE,
    STRING_ROLES,
    UNKNOWN,
    Class,
    Dataset,
    Dict,
    External,
    Function,
    Instance,
    Role,
    Rows,
    Scalar,
    Seq,
    Slice,
    Span,
    Stack,
    StaticShape,
    Super,
    Tensor,
    Unknown,
    Value,
    as_tensor,
    constant,
    has_role,
    is_graph_valued,
    is_real,
    is_symbolic,
    known,
    many,
    opaque,
    origins_of,
    parts,
    sequence,
    unknown_from,
)
from graphsafe.analysis.models import containers
from graphsafe.analysis.python import lookups, text
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.python.operators import combine, is_tensor_test, python_type
from graphsafe.analysis.python.subscripts import length_of, size_to_expect
from graphsafe.analysis.python.type_tests import has_attribute, is_instance


def function(name: str, call: Call) -> Value:
    frame = call.frame
    first = without_none(call.args[0]) if call.args else None
    if call.partly_known and name not in ("print", "dict", "super"):
        return unknown_from(*call.values())
    if first is None:
        return _without_arguments(name, call)
    match name:
        case "len":
            return _length(first, call)
        case "int" | "float" | "bool":
            return _convert(name, first, call)
        case "str" | "repr" | "format":
            return text.formatted(call.args[:1], call.node, frame)
        case "range":
            return _range(call)
        case "zip" | "enumerate" | "reversed":
            return _combined(name, call)
        case "map" if len(call.args) > 1:
            return _map(call)
        case "list" | "tuple" | "set" | "frozenset" | "sorted" | "iter":
            if name == "sorted":
                _check_order(name, first, call.kwargs.get("key"), call)
            return _collect(name, first, call)
        case "filter" if len(call.args) == 2:
            _check_order(name, call.args[1], first, call)
            return many("iterator", iterate(call.args[1], frame).item)
        case "next":
            item = iterate(first, frame).item
            if isinstance(first, Seq) and isinstance(item, Scalar):  # unlike a tf.data iterator
                containers.note_change(first, call.node, frame)
            return item
        case "dict":
            return _dict(first, call)
        case "sum" | "min" | "max" | "any" | "all":
            return _reduce(name, call)
        case "abs":
            return Scalar(first.type) if isinstance(first, Scalar) else first
        case "round":
            return _round(first, call)
        case "print":
            if any(map(_has_no_value, call.args)):
                frame.report(Hazard.PRINT, call.node, *call.args)
            return NONE
        case "isinstance" if len(call.args) == 2:
            return is_instance(call.args[0], call.args[1])
        case "hasattr" if len(call.args) == 2:
            return has_attribute(first, known(call.args[1]))
        case "getattr" if len(call.args) > 1 and isinstance(attribute := known(call.args[1]), str):
            if len(call.args) > 2 and not isinstance(first, Instance):
                return opaque(first)
            return frame.world.attribute(first, attribute, call.node, frame)
        case "setattr" if isinstance(first, Instance):
            frame.world.uses.keep(*call.args)
        case "super" if isinstance(first, Class) and len(call.args) == 2:
            return Super(first, call.args[1])
        case "type" if isinstance(first, (Instance, Tensor)) and len(call.args) == 1:
            if isinstance(first, Instance):
                return first.cls or UNKNOWN
            return External("tf.Tensor") if is_real(first) else UNKNOWN
        case "open":
            return text.open_file(call)
        case "slice":
            start, stop, step = (
                (NONE, first, NONE) if len(call.args) == 1 else (*call.args, NONE)[:3]
            )
            return Slice((start, stop, step), origins=origins_of(*call.args))
        case "id" | "hash":
            return INT
        case "callable":
            return BOOL
    return unknown_from(*call.values())


def _without_arguments(name: str, call: Call) -> Value:
    frame = call.frame
    if name == "super":
        scope = frame
        while scope.outer and not (scope.function and scope.function.owner):
            scope = scope.outer
        if scope.function and scope.function.owner and scope.env:
            return Super(scope.function.owner, next(iter(scope.env.values())))
    if name == "dict":
        items = None if call.partly_known else dict(call.kwargs)
        return Dict(items, home=frame, origins=origins_of(*call.values()))
    if name in ("list", "set", "tuple"):
        return Seq(name, [], home=frame, site=call.node, depth=len(frame.guards))
    return UNKNOWN


def _has_no_value(value: Value) -> bool:
    """While the graph is built, that is."""
    return is_symbolic(value) or has_role(value, Role.VARIABLE)


def _number(
    python: str, call: Call, *inputs: Value, here: bool = False, span: Span = Span.ANY
) -> Tensor:
    origins = origins_of(*inputs) | call.here if here else origins_of(*inputs)
    symbolic = call.frame.mode.traced and any(map(_has_no_value, inputs))
    return Tensor(dtypes.TF_DEFAULT[python], (), Role.NUMBER, symbolic, span, origins=origins)


def _length(value: Value, call: Call) -> Value:
    frame = call.frame
    if isinstance(value, StaticShape):
        rank = shapes.rank(value.sizes)
        return INT if rank is None else constant(rank)
    length = length_of(value)
    if (
        isinstance(value, Tensor)
        and value.symbolic
        and value.role not in STRING_ROLES
        and value.shape
    ):
        length = size_to_expect(value.shape, 0, call.node, frame)
    if has_role(value, *STRING_ROLES):
        return _number("int", call, value, span=Span.INDEX)
    if isinstance(value, (Tensor, Stack)) and is_graph_valued(value):
        fails = (
            is_symbolic(value) and not frame.mode.autograph and not value.origins and is_real(value)
        )
        if fails:
            frame.report(Hazard.PYTHON_FLOW, call.node, value, name="len()")
        if not shapes.is_fixed(length) and (
            value.origins or fails or (is_symbolic(value) and shapes.is_dynamic(length))
        ):
            number = _number("int", call, value, here=fails, span=Span.INDEX)
            number.sizes = (length,)
            return number
    is_fixed_size = isinstance(value, Tensor) or (isinstance(value, Seq) and value.kind == "tuple")
    if length >= 0 and (is_fixed_size or (isinstance(value, Seq) and value.home is frame)):
        return constant(length)
    return Scalar("any") if isinstance(value, Tensor) and length == shapes.UNSURE else INT


def _convert(name: str, value: Value, call: Call) -> Value:
    frame = call.frame
    if (
        isinstance(value, Scalar)
        and isinstance(value.value, (int, float))
        and abs(value.value) < 2**64
    ):
        return constant({"int": int, "float": float, "bool": bool}[name](value.value))
    value = (
        as_tensor(frame.use_size(value, call.node), frame.mode.traced) if name != "bool" else value
    )
    if not (isinstance(value, Tensor) and is_graph_valued(value)) or value.role is Role.DIM:
        return unknown_from(value) if value.origins and isinstance(value, Unknown) else Scalar(name)
    span = value.span if name == "int" else Span.ANY
    if value.origins:
        return _number(name, call, value, span=span)
    if not frame.mode.traced:
        return _number(name, call, value, here=True, span=span)
    if not (value.symbolic or has_role(value, Role.VARIABLE)) or value.sometimes_python:
        return Scalar(name)
    if name == "bool":
        frame.report(Hazard.BUILTIN, call.node, value, name=name)
    elif not frame.mode.autograph:
        frame.report(Hazard.PYTHON_FLOW, call.node, value, name=f"{name}()")
    elif frame.world.what_if or (
        value.dtype in ("int64", "float64") and value.span is not Span.INDEX
    ):
        frame.report(Hazard.CONVERSION, call.node, value, name=name)
        frame.world.uses.narrowed.add(call.node)
    else:
        return _number(name, call, value, span=span)
    return _number(name, call, value, here=True, span=span)


def _range(call: Call) -> Value:
    frame = call.frame
    bounds = [frame.use_size(value, call.node) for value in call.args]
    tensors = [bound for bound in bounds if is_tensor_test(bound, frame)]
    if not tensors:
        return Seq("range", None, INT, origins=origins_of(*bounds))
    symbolic = frame.mode.traced and any(map(_has_no_value, tensors))
    origins = origins_of(*bounds)
    ascending = len(bounds) == 1 or (len(bounds) == 2 and to_size(bounds[0]) >= 0)
    index = Tensor(
        "int32", (), Role.NUMBER, symbolic, Span.INDEX if ascending else Span.ANY, origins=origins
    )
    wide = [bound.dtype for bound in tensors if isinstance(bound, Tensor) and is_real(bound)]
    index.dtype = wide[0] if wide and not origins else "int32"
    return Rows("range", index, range_length(bounds), symbolic, origins=origins)


def _combined(name: str, call: Call) -> Value:
    frame = call.frame
    sources = call.args if name == "zip" else call.args[:1]
    each = [iterate(source, frame) for source in sources]
    by_tensor = any(items.by_tensor for items in each)
    symbolic, origins = any(items.symbolic for items in each), origins_of(*sources)
    if any(isinstance(source, Dataset) for source in sources):
        by_tensor = False
    item = each[0].item
    if name != "reversed":
        held = [items.item for items in each]
        if by_tensor and (symbolic or origins):  # the Python sides would be walked as tensors too
            key = Tensor("int32", (), symbolic=symbolic)
            held = [i.item if i.by_tensor else lookups.found(i.item, key, call.here) for i in each]
        if name == "enumerate":
            counter = Tensor(
                "int32", (), Role.NUMBER, symbolic, Span.INDEX, origins=origins | call.here
            )
            held.insert(0, counter if by_tensor and (symbolic or origins) else INT)
        item = sequence("tuple", held)
    if not by_tensor or not (symbolic or origins):
        return many("iterator", item, frame)
    lengths = [items.length for items in each]
    is_known = min(lengths) >= 0 or len(set(lengths)) == 1
    length = min(lengths) if is_known else shapes.derived(*lengths)
    return Rows(name, item, length, symbolic, origins=origins)


def _map(call: Call) -> Value:
    frame = call.frame
    each = [iterate(source, frame) for source in call.args[1:]]
    result = frame.world.call(call.args[0], call.given(*(items.item for items in each)))
    driver = next((items for items in each if items.by_tensor), None)
    if driver is None:
        return many("iterator", result, frame)
    if driver.symbolic:
        frame.report(Hazard.COMPREHENSION, call.node, *call.args[1:])
    origins = origins_of(result, *call.args[1:]) | call.here
    return Stack(result, driver.length, driver.symbolic, origins=origins)


def _as_stack(value: Value, call: Call) -> Value:
    """Iterate over a tensor where AutoGraph does not: inside another builtin."""
    items = iterate(value, call.frame)
    if isinstance(value, Stack) or not items.by_tensor or not (items.symbolic or value.origins):
        return value
    origins = value.origins | items.item.origins
    if items.symbolic and not value.origins:
        call.frame.report(Hazard.COMPREHENSION, call.node, value, seeds=items.item.origins)
        origins |= call.here
    return Stack(items.item, items.length, items.symbolic, origins=origins)


def _collect(name: str, source: Value, call: Call) -> Value:
    frame = call.frame
    kind = {"frozenset": "set", "sorted": "list", "iter": "iterator"}.get(name, name)
    if isinstance(source, Seq):
        if name == "sorted":
            return many(kind, element_of(source), frame)
        return lookups.copy_of(source, kind, frame)
    if isinstance(source, StaticShape) and name in ("list", "tuple"):
        return StaticShape(source.sizes, is_list=True)
    if name == "sorted" and isinstance(source, Tensor) and is_real(source) and frame.mode.autograph:
        return Tensor(source.dtype, source.shape, symbolic=True)
    stack = _as_stack(source, call) if name != "iter" else source
    if isinstance(stack, Stack):
        return stack if kind != "set" else unknown_from(stack)
    if isinstance(source, Unknown) and source.hint.value and kind in ("list", "tuple"):
        return Seq(kind, None, opaque(source), home=frame, origins=source.origins)
    return many(kind, iterate(source, frame).item, frame)


def _check_order(name: str, source: Value, key: Value | None, call: Call) -> None:
    """Python asks for the truth of each item's key, or of how two keys compare."""
    frame = call.frame
    if not (frame.mode.traced and isinstance(source, Seq)) or source.origins:
        return
    if isinstance(key, Function):
        source = many("list", frame.world.call(key, call.given(element_of(source))))
    if (key is None or isinstance(key, Function)) and containers.compares_tensors(source, frame):
        frame.report(Hazard.BUILTIN, call.node, source, form=Form.ORDER, name=name)


def _dict(source: Value, call: Call) -> Value:
    frame = call.frame
    if isinstance(source, Dict):
        mapping = containers.copy_dict(source, frame)
    elif isinstance(source, Instance) and source.external == "pd.DataFrame":
        column = Tensor(dtypes.SOME_COLUMN, (shapes.STATIC,), Role.ARRAY)
        mapping = Dict(None, Scalar("str"), column, frame)
    else:
        pair = iterate(source, frame).item
        halves = pair.items or [] if isinstance(pair, Seq) else []
        key, item = halves if len(halves) == 2 else (UNKNOWN, UNKNOWN)
        mapping = Dict(None, key, item, frame, origins=origins_of(source))
    containers.update(mapping, Dict(dict(call.kwargs)), frame)
    return mapping


def _reduce(name: str, call: Call) -> Value:
    frame = call.frame
    several = len(call.args) > 1 and name in ("min", "max")
    source = sequence("tuple", call.args) if several else _as_stack(call.args[0], call)
    held = [
        frame.use_size(value, call.node)
        for value in (parts(source) or [iterate(source, frame).item])
    ]
    if isinstance(source, Stack):
        held = [iterate(source, frame).item]
    if several and frame.mode.traced:
        held = [as_tensor(value, True) for value in held]
    tensors = [value for value in held if isinstance(value, Tensor) and is_graph_valued(value)]
    if isinstance(call.kwargs.get("key"), Function):
        _check_order(name, source, call.kwargs["key"], call)
    # AutoGraph's own int() of a wide tensor has an origin, but is no fault that covers this one.
    converted = frozenset() if frame.world.what_if else frame.world.uses.narrowed
    fails = (
        name != "sum"
        and source.origins <= converted
        and not isinstance(call.kwargs.get("key"), Function)
        and any(is_tensor_test(t, frame) and t.origins <= converted for t in tensors)
    )
    if fails and frame.mode.traced:
        frame.report(Hazard.BUILTIN, call.node, *held, name=name)
    if name in ("any", "all"):
        if tensors and (fails or origins_of(source, *held)):
            return _number("bool", call, source, *held, here=fails)
        return unknown_from(source) if source.origins else BOOL
    if not tensors:
        total = join_all(held)
        if isinstance(total, Scalar) and total.type != "none":
            return Scalar("int" if total.type == "bool" else total.type)
        return unknown_from(source, total)
    total = tensors[0]
    for value in [*held, *([INT] if name == "sum" and not is_real(total) else [])]:
        combined = combine(ast.Add(), total, value) if value is not total else total
        total = combined if isinstance(combined, Tensor) else total
    result = Tensor(
        total.dtype, total.shape, total.role, total.symbolic or is_symbolic(source), total.span
    )
    if name == "sum" and result.dtype == "bool":
        result.dtype = "int32"
    if not is_real(total):
        result.origins = origins_of(source, *held) | (call.here if fails else frozenset())
    return result


def _round(value: Value, call: Call) -> Value:
    python = "int" if len(call.args) == 1 else python_type(value) or "float"
    if not (isinstance(value, Tensor) and is_tensor_test(value, call.frame)):
        return Scalar(python) if isinstance(value, Scalar) else unknown_from(value)
    if is_real(value):
        # Newer TensorFlow gives tensors a __round__, so the outcome depends on the version.
        return Tensor(value.dtype, value.shape, symbolic=value.symbolic)
    if not value.origins:
        call.frame.report(Hazard.BUILTIN, call.node, value, form=Form.ROUND)
    return _number(python if python != "any" else "float", call, value, here=not value.origins)
