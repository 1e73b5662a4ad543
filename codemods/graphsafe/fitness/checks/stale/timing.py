"""Tell whether a change can come once a region's graph has been traced."""

from __future__ import annotations

import ast
from functools import cache, cached_property
from itertools import takewhile

from graphsafe.analysis.domain.frames import DATASET_TRACES, Frame
from graphsafe.analysis.domain.values import External, Method
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import contains
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.run.results import reachable
from graphsafe.analysis.state.calls import called_value, keras_run
from graphsafe.fitness.callers import loops_around, repeats
from graphsafe.fitness.checks import aliases
from graphsafe.fitness.objections import Fitness
from graphsafe.fitness.region import Region, callee_name
from graphsafe.inputs.source import position

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)
_READ_TO_THE_END = ("builtins.list", "builtins.tuple", "builtins.sorted", "builtins.sum")


def scope_of(module: Module, node: ast.AST) -> ast.AST:
    above = module.parent(node)
    while above and type(above) not in _SCOPES:
        above = module.parent(above)
    return above or module.tree


class Timing:
    def __init__(self, region: Region) -> None:
        self.region = region
        self._of_scope: dict[ast.AST, Fitness] = {}
        self._uses_in = cache(region.uses_in)
        self.of_change = cache(self.lateness)

    @cached_property
    def _lifetime(self) -> dict[Frame, None]:
        """All that runs while the graph lasts, if a function makes it and only calls it itself."""
        homes = {entry.outer for entry in self.region.entries}
        home = next(iter(homes), None)
        if not (home and home.function and _only_called_here(self.region, home)) or home.yields:
            return {}
        return reachable(self.region.analysis.frames_of[home.node])

    def lateness(self, module: Module, change: ast.AST, is_call: bool = False) -> Fitness:
        """Unfit if this is seen to happen after the trace, and fit if it cannot."""
        if module.parent(change) is None or _is_in_kept_generator(module, change):
            return Fitness.UNKNOWN
        region, scope = self.region, scope_of(module, change)
        frames = region.analysis.frames_of.get(scope, [])
        if uses := self._uses_in(scope):
            if self._lifetime and self._lifetime.keys().isdisjoint(frames):
                return Fitness.FIT  # between two calls, each of which makes a graph of its own
            is_late = _follows(region, frames[0], change, uses, is_call)
            return Fitness.UNFIT if is_late else Fitness.FIT
        if _sets_up(frames, change) or (isinstance(scope, ast.Module) and frames):
            return Fitness.FIT  # a module that was imported has run by now
        if scope not in self._of_scope:
            self._of_scope[scope] = Fitness.FIT  # for a call of itself
            calls = [link for frame in frames for link in region.analysis.callers[frame]]
            each = (
                self.lateness(caller.module, site, True)
                if site in caller.facts
                else Fitness.UNKNOWN
                for caller, site in calls
            )
            lateness = max(each, default=Fitness.UNKNOWN)
            is_put_off = any(_runs_later(region, frame) for frame in frames)
            self._of_scope[scope] = max(lateness, Fitness.UNKNOWN) if is_put_off else lateness
        return self._of_scope[scope]


def _runs_later(region: Region, frame: Frame) -> bool:
    """A generator does not run where it is called, nor need Python that a graph or a library gets."""
    return bool(frame.yields) or any(
        caller.traced
        or (
            isinstance(called_value(caller, site), External | Method)
            and not keras_run(caller, site)
        )
        for caller, site in (() if frame.traced else region.analysis.callers[frame])
    )


def _is_in_kept_generator(module: Module, node: ast.AST) -> bool:
    """One that is not handed straight to a call."""
    inside = takewhile(lambda above: not isinstance(above, ast.stmt), module.ancestors(node))
    return any(
        type(above) is ast.GeneratorExp and type(module.parent(above)) is not ast.Call
        for above in inside
    )


def _follows(
    region: Region, frame: Frame, change: ast.AST, uses: list[ast.AST], is_call: bool
) -> bool:
    """Can the change run after one of the graph's uses in the same function?"""
    module = frame.module
    statement = module.statement_of(change)
    if is_call and any(contains(statement, use) for use in uses):
        return True  # the call that makes the change also uses the graph
    uses = [use for use in uses if not _is_spent(frame, use, statement)]
    loops = [above for above in module.ancestors(change) if isinstance(above, ast.For | ast.While)]
    if definition := _only_called_here(region, frame):
        # Each run of its `def` makes a new graph, and a change after the last call reaches none.
        loops = [loop for loop in loops if not contains(loop, definition)]
        shared = [loop for loop in loops if any(contains(loop, use) for use in uses)]
        if not shared and all(position(use)[:2] < position(statement)[:2] for use in uses):
            around = loops_around(module, definition)
            return any(not contains(loop, use) for loop in around for use in uses)
    if any(
        position(use)[:2] < position(statement)[:2] or any(contains(loop, use) for loop in loops)
        for use in uses
    ):
        return True
    # A function that runs again makes its change again, to a graph that has outlived it.
    is_own = any(entry.outer and entry.outer.node is frame.node for entry in region.entries)
    return (
        bool(uses)
        and not is_own
        and not _is_local(frame, change)
        and repeats(region.analysis, frame)
    )


def _only_called_here(region: Region, frame: Frame) -> ast.FunctionDef | None:
    """The step that is to get @tf.function, if this code defines it and only calls it."""
    module, functions = frame.module, {entry.node for entry in region.entries}
    function = functions.pop() if len(functions) == 1 and not region.starts else None
    if not isinstance(function, ast.FunctionDef) or scope_of(module, function) is not frame.node:
        return None
    if not frame.world.supposes_gone(function):
        return None
    callers = {each.node for entry in region.entries for each, _ in region.analysis.callers[entry]}
    is_only_called = all(
        getattr(module.parent(use), "func", None) is use and scope_of(module, use) is frame.node
        for use in module.spelt[function.name]
    )
    return (
        function if function.decorator_list and callers == {frame.node} and is_only_called else None
    )


def _is_spent(frame: Frame, use: ast.AST, change: ast.stmt) -> bool:
    """A dataset is traced anew where it is made, so one that is read on the spot is not stale."""
    if not any(trace.site is use and trace.kind in DATASET_TRACES for trace in frame.traces):
        return False
    user = frame.module.parent(use)
    while isinstance(user, ast.Attribute) and isinstance(
        call := frame.module.parent(user), ast.Call
    ):
        user = frame.module.parent(call)
    if isinstance(user, ast.For):
        return not contains(user, change)
    is_listed = isinstance(user, ast.comprehension) and isinstance(
        frame.module.parent(user), ast.ListComp
    )
    return is_listed or (user is not None and callee_name(frame, user) in _READ_TO_THE_END)


def root_name(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _is_local(frame: Frame, change: ast.AST) -> bool:
    """Does it go through a name that each call of the function binds anew?"""
    flow, name = frame.module.flow_of(frame.node), root_name(change)
    return (
        bool(flow.stores(name))
        and name not in frame.outer_names
        and aliases.makes_own(frame, flow, name)
    )


def _sets_up(frames: list[Frame], change: ast.AST) -> bool:
    """Python and Keras run these methods on an object before anything can use it."""
    function = frames[0].function if frames else None
    if not (function and function.owner and isinstance(function.node, ast.FunctionDef)):
        return False
    first = ("build", "compile") if keras.kind_of(function.owner) else ()
    receiver = [parameter.arg for parameter in parameters_of(function.node)[:1]]
    if function.node.name not in ("__init__", "__post_init__", *first):
        return False
    return root_name(change) in (*receiver, "super", "setattr") or _is_local(frames[0], change)
