"""Call a project function: bind its arguments, and run it once per calling context."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable
from functools import lru_cache, partial, reduce

from graphsafe.analysis.domain.frames import EAGER, Call, Environment, Frame, Mode
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import (
    fingerprint,
    join_all,
    select,
    share_identity,
)
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Dict,
    External,
    Function,
    FunctionNode,
    Instance,
    Partial,
    Seq,
    Unknown,
    Value,
    Wrapped,
    is_none,
    is_real,
    many,
    origins_of,
    parts,
    sequence,
    unknown_from,
)
from graphsafe.analysis.domain.world import WhatIf
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python import flags
from graphsafe.analysis.python.control.exits import check_recursion
from graphsafe.analysis.python.evidence import refine_parameters

MAX_CALL_DEPTH = 1500
EXACT_CONTEXTS = 6  # per function; further callers are told apart only roughly
LINE_BUDGET = 600  # contexts times lines, past which a further caller is not followed
MIN_CONTEXTS = 12


def parameters_of(node: FunctionNode) -> list[ast.arg]:
    return node.args.posonlyargs + node.args.args


def invoke(function: Function, call: Call, mode: Mode | None = None) -> Value:
    caller, node = call.frame, function.node
    world = caller.world
    mode = mode or caller.mode
    if function.cached:  # it runs once, whoever calls it
        mode = EAGER
    elif mode.traced and not mode.autograph and function.closure.entered.traced:
        mode = _as_its_definer(function, mode)
    elif mode.autograph and not (function.converted and _converts(node, world.keras)):
        mode = mode._replace(autograph=False)
    trace, world.cursor.entering = world.cursor.entering, None
    env = _bind(function, call)
    if trace and world.what_if:
        _suppose(world.what_if, node, env)
    if world.seen and mode.traced:
        module = function.closure.module
        for name, value in world.seen.get((module.path, module.qualified_name(node)), {}).items():
            if isinstance(env.get(name), Unknown) and not env[name].origins:
                env[name] = world.as_object(value, node, caller)
    if trace or (function.is_wrapped and mode.traced):
        refine_parameters(function, env)
    known_frames = world.contexts.frames_of.setdefault(node, [])
    key = _key(function, env, mode, exact=True)
    frame = world.contexts.frames.get(key)
    peers, is_rough = known_frames if frame else _peers(function, call, known_frames), False
    if frame is None and len(peers) >= EXACT_CONTEXTS and not _is_initializer(node):
        key = _key(function, env, mode, exact=False)
        frame = world.contexts.frames.get(key)
        is_rough = True
    is_new = frame is None
    if frame is None:
        if _is_exhausted(node, peers, mode) or len(world.cursor.stack) > MAX_CALL_DEPTH:
            world.contexts.unfollowed.add(node)
            world.lose("has more calls than graphsafe follows", call.node, caller, *call.values())
            if len(world.cursor.stack) > MAX_CALL_DEPTH:
                world.contexts.too_deep[node] = function.closure.module
            return unknown_from(*call.values())
        frame = Frame(world, function.closure.module, node, function.closure, mode)
        world.contexts.frames[key] = frame
        known_frames.append(frame)
    caller.callees[call.node, frame] = None
    world.cursor.calls += 1
    if trace:
        trace.entries.append(frame)
    if is_new:
        frame.function, frame.env = function, flags.widened(node, env) if is_rough else env
        for parameter in _all_parameters(node):
            frame.record(parameter, frame.env[parameter.arg])
        world.cursor.stack.append(frame)
        try:
            world.run(frame)
        finally:
            world.cursor.stack.pop()
        frame.result = _result(frame)
    else:  # the frame stands for these objects too
        for parameter in _all_parameters(node):
            share_identity(frame.facts[parameter], env[parameter.arg])
    result = frame.result or UNKNOWN  # None while a recursive call is under way
    if function.is_wrapped:
        world.lose("runs behind a decorator", call.node, caller, result, *call.values())
    elif frame.result is None:
        check_recursion(frame, call)
        world.lose(
            "is recursive",
            call.node,
            caller,
            *call.values(),
            Unknown(origins=frozenset(frame.origins)),
        )
    return result


def _suppose(what_if: WhatIf, node: FunctionNode, env: Environment) -> None:
    """A caller that passes None, or a tensor where others pass numbers, goes on doing so."""
    for parameter in _all_parameters(node) if what_if.parameters else ():
        given, supposed = env[parameter.arg], what_if.parameters.get(parameter)
        if supposed and not is_none(given) and not (supposed.origins and is_real(given)):
            env[parameter.arg] = supposed


def _as_its_definer(function: Function, mode: Mode) -> Mode:
    """AutoGraph converts a function together with the one that it is defined in, whoever calls it."""
    definer = function.closure.entered
    if definer.autograph and function.converted:
        return mode._replace(autograph=True, keras_3=False, paused=False)
    return mode._replace(keras_3=True) if definer.keras_3 else mode


@lru_cache(maxsize=4096)
def _converts(function: FunctionNode, keras: int) -> bool:
    """AutoGraph gives up on these, for the whole function and for all that it calls."""
    for node in walk(function):
        is_private = isinstance(node, ast.Attribute) and re.fullmatch(r"__.*(?<!__)", node.attr)
        has_else = isinstance(node, (ast.For, ast.While)) and node.orelse
        if is_private or has_else or (isinstance(node, ast.NamedExpr) and keras == 3):
            return False
    return True


def _is_initializer(node: FunctionNode) -> bool:
    return isinstance(node, ast.FunctionDef) and node.name == "__init__"


def _is_exhausted(node: FunctionNode, frames: list[Frame], mode: Mode) -> bool:
    lines = (node.end_lineno or 0) - node.lineno + 1
    if len(frames) < MIN_CONTEXTS or len(frames) * lines < LINE_BUDGET:
        return False
    # Eager callers must not use up the contexts in which a function is traced.
    return not mode.traced or sum(frame.traced for frame in frames) >= MIN_CONTEXTS


def _peers(function: Function, call: Call, frames: list[Frame]) -> list[Frame]:
    """The contexts that share a budget.

    A decorator has one for each function that it wraps, and a layer's method for each subclass.
    """
    if not frames or call.frame.world.cursor.decorated in call.args:
        return []
    receiver = call.args[0] if call.args and function.owner and call.frame.mode.keras else None
    if isinstance(receiver, Instance) and receiver.cls is not function.owner:
        return [
            f for f in frames if getattr(next(iter(f.facts.values())), "cls", 0) is receiver.cls
        ]
    return [f for f in frames if f.outer is function.closure] if function.is_wrapper else frames


def _key(function: Function, env: Environment, mode: Mode, exact: bool) -> Hashable:
    closure = function.closure if exact or function.is_wrapper else None
    picks = None if exact else flags.flags_of(function.node, env)
    return function.node, closure, mode, picks, *[fingerprint(v, exact) for v in env.values()]


@lru_cache(maxsize=4096)
def _all_parameters(node: FunctionNode) -> list[ast.arg]:
    extras = [extra for extra in (node.args.vararg, node.args.kwarg) if extra]
    return [*parameters_of(node), *node.args.kwonlyargs, *extras]


def _bind(function: Function, call: Call) -> Environment:
    signature = function.node.args
    positional = parameters_of(function.node)
    env = {parameter.arg: value for parameter, value in zip(positional, call.args, strict=False)}
    keywords = dict(call.kwargs)
    missing = []
    for parameter in (*positional[len(call.args) :], *signature.kwonlyargs):
        value = keywords.pop(parameter.arg, None)
        if value is None and not call.partly_known:
            value = function.defaults.get(parameter.arg)
            if value is None:
                missing.append(parameter)
        env[parameter.arg] = value or UNKNOWN
    if missing and call.args and isinstance(call.node, ast.Call) and not call.kwargs:
        _report_unspread_tuple(function, call, len(missing))
    if signature.vararg:
        extra = call.args[len(positional) :]
        rest = many("tuple", UNKNOWN) if call.partly_known else sequence("tuple", extra)
        env[signature.vararg.arg] = rest
    if signature.kwarg:
        items = None if call.partly_known else keywords
        env[signature.kwarg.arg] = Dict(items, origins=origins_of(*keywords.values()))
    return env


def completed(function: Function, call: Call) -> Call:
    """Spell out a call that is partly hidden, so that `*args` and `**kwargs` pass on the rest."""
    signature = function.node.args
    if not call.partly_known or signature.vararg:
        return call
    env, positional = _bind(function, call), parameters_of(function.node)
    count = max(len(call.args), len(positional) - len(signature.defaults))
    named = (*positional[count:], *signature.kwonlyargs)
    args = [env[parameter.arg] for parameter in positional[:count]]
    return Call(call.node, call.frame, args, {p.arg: env[p.arg] for p in named})


def _report_unspread_tuple(function: Function, call: Call, missing: int) -> None:
    element = call.args[-1]
    is_tuple = isinstance(element, Seq) and element.kind == "tuple" and element.items is not None
    is_unseen = isinstance(element, (Unknown, External))
    if not (is_unseen or (is_tuple and len(parts(element)) == missing + 1)):
        return
    written = call.node.args if isinstance(call.node, ast.Call) else []
    callee = call.frame.facts.get(getattr(call.node, "func", call.node))
    as_written = bool(written) and isinstance(callee, (Function, Partial, Wrapped, Instance))
    decorated = isinstance(function.node, ast.FunctionDef) and any(
        "function" not in ast.unparse(decorator) for decorator in function.node.decorator_list
    )
    if as_written and not decorated:
        call.frame.report(Hazard.ARGUMENTS, call.node, function, element, form=Form.DIRECT_CALL)


def _result(frame: Frame) -> Value:
    if frame.yields:
        return many("iterator", join_all(frame.yields), frame)
    if not frame.returns:
        return UNKNOWN  # it always raises, like an abstract method
    values = [value for _, value, _ in frame.returns]
    if guard := frame.return_guard:
        return reduce(partial(select, test=guard.test), values)
    return join_all(values)
