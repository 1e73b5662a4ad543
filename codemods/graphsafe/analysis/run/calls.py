"""Call any value."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    NONE,
    Class,
    Either,
    External,
    Function,
    Instance,
    Method,
    Partial,
    Value,
    Wrapped,
    is_none,
    opaque,
)
from graphsafe.analysis.models import keras, library, ranks
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.python import tracing
from graphsafe.analysis.python.invocation import completed, invoke
from graphsafe.analysis.python.scopes import class_member
from graphsafe.analysis.run import definitions


def call_value(callee: Value, call: Call) -> Value:
    if type(callee) is External:
        return library.call_function(callee.name, call)
    if type(callee) is Method:
        if callee.name == "__init__" and isinstance(callee.receiver, Instance):
            definitions.initialize_base(callee.receiver, call)
            return NONE
        return library.call_method(callee.receiver, callee.name, call)
    if type(callee) is Function:
        if callee.wrapper and not callee.cached:
            return call_value(callee.wrapper, completed(callee, call))
        return invoke(callee, call)
    if type(callee) is Partial:
        kwargs = {**callee.kwargs, **call.kwargs} if callee.kwargs else call.kwargs
        whole = Call(call.node, call.frame, [*callee.args, *call.args], kwargs, call.partly_known)
        return call_value(callee.function, whole)
    if type(callee) is Class:
        return definitions.instantiate(callee, call)
    if type(callee) is Wrapped:
        return tracing.call_wrapped(callee, call)
    if type(callee) is Instance:
        if callee.cls and (method := class_member(callee.cls, "__call__")):
            return call_value(Partial(method, (callee,)), call)
        if callee.external == "collections.namedtuple" and callee.state:
            return definitions.named_tuple(list(callee.state), call)
        ranks.before_layer(callee, call)
        return keras.call_object(callee, call)
    if type(callee) is Either:
        entering, results = call.frame.world.cursor.entering, []
        options = [option for option in callee.options if not is_none(option)]
        for option in [each for each in options if not _takes_fewer(each, call)] or options:
            call.frame.world.cursor.entering = entering
            results.append(call_value(option, call))
        return join_all(results)
    call.frame.world.note_unseen_layer(call)
    return opaque(*call.values())


def _takes_fewer(callee: Value, call: Call) -> bool:
    """Such a call would raise, so it is meant for another of the values that may be there."""
    if isinstance(callee, Instance) and keras.kind_of(callee) in ("layer", "model"):
        is_plain = not keras.own_method(callee, "__call__")
        callee = (keras.own_method(callee, "call") if is_plain else None) or callee
    if (signature := open_parameters(callee)) is None or not isinstance(call.node, ast.Call):
        return False
    function, parameters, _ = signature
    is_open = function.node.args.vararg or function.is_wrapped
    return not is_open and len(parameters) < len(call.args) == len(call.node.args)
