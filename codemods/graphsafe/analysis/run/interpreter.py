"""Choose where to start, and interpret the project from there."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from graphsafe.analysis.domain.conversion import as_argument
from graphsafe.analysis.domain.frames import EAGER, Call, Frame, Mode, Trace, TraceKind
from graphsafe.analysis.domain.values import (
    TENSORS,
    UNKNOWN,
    Class,
    Either,
    External,
    Function,
    Instance,
    Partial,
    Value,
    Wrapped,
    parts,
)
from graphsafe.analysis.domain.world import WhatIf, World
from graphsafe.analysis.models import keras, targets
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.program.flow import first_line
from graphsafe.analysis.program.project import Module, Project, no_such_function
from graphsafe.analysis.python import tracing
from graphsafe.analysis.python.evidence import assumed_arguments
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.python.scopes import class_member, module_frame
from graphsafe.analysis.run import assignments, attributes, calls, expressions, starts, statements
from graphsafe.analysis.run.definitions import instantiate
from graphsafe.analysis.run.notebooks import Session
from graphsafe.analysis.run.parts import Part
from graphsafe.knowledge import tracers

_IN_WORD = re.compile(r"\w")


class Root(NamedTuple):
    """A start that the project's own code does not make."""

    driver: Frame
    guess: ast.AST | None  # what is guessed to be called; it is dropped if a real caller turns up
    node: ast.AST | None  # the definition that it starts from
    home: Frame | None  # the function that ran the definition, if that is an inner one


class Interpreter(World):
    def __init__(
        self, project: Project, keras_version: int, what_if: WhatIf | None, part: Part | None
    ) -> None:
        super().__init__(project, keras_version, what_if)
        self.part = part
        self._inner_home: Frame | None = None  # of the definition that is being guessed at
        self.roots: list[Root] = []
        self.failures: list[tuple[Module, ast.AST, Exception]] = []
        self._progress: Callable[[int, int], None] = lambda done, total: None
        self.started: set[Module] = set()
        self.is_cut_short = False  # by the allowance of its what-if
        self._sessions: dict[Frame, Session] = {}
        self._keras_classes: list[Class] = []  # whose hooks have just been guessed
        self._guessed: set[object] = set()
        self._unseen_instances: dict[Class, Value] = {}

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        return expressions.evaluate(node, frame)

    def call(self, callee: Value, call: Call) -> Value:
        return calls.call_value(callee, call)

    def run(self, frame: Frame) -> None:
        try:
            if isinstance(frame.node, ast.Module) and frame.module.source.notebook:
                self._sessions[frame] = Session(frame, lambda: self._driver(frame.module, None))
                self._sessions[frame].run()
            else:
                statements.run(frame)
        except Exception as error:  # costs only this function's findings
            self.failures.append((frame.module, frame.node, error))
            self.contexts.unfollowed.add(frame.node)
            frame.returns = []

    def bound_later(self, name: str, top: Frame) -> Value | None:
        return self._sessions[top].bound_later(name) if top in self._sessions else None

    def attribute(self, owner: Value, name: str, node: ast.AST, frame: Frame) -> Value:
        return attributes.read(owner, name, node, frame)

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        assignments.assign(target, value, frame)

    def interpret(
        self, entry_points: Iterable[str], progress: Callable[[int, int], None], with_scripts: bool
    ) -> None:
        entries = [self._entry_point(entry) for entry in entry_points]
        modules = list(self.project.modules.values())
        if self.what_if:
            mention = [module for module in modules if module in self.what_if.modules]
        elif part := self.part:
            edited = {module for module in part.edited if starts.may_start_traces(module)}
            mention = [module for module in modules if module in part.starts or module in edited]
        else:
            mention = [module for module in modules if starts.may_start_traces(module)]
        self._progress = progress
        for done, module in enumerate(mention):
            progress(done, 2 * len(mention))
            is_chosen = self.what_if or (self.part and module in self.part.starts)
            if not starts.has_stand_in(module_frame(self, module)) or is_chosen:
                self.started.add(module)
        for module, _ in entries:
            self._start(module)
        self._guess_callers(entries)
        if with_scripts and (scripts := starts.scripts(self, self._left(modules))):
            for module in scripts:
                self._start(module)
            self._guess_callers([])
        # Other files matter only for what they do with code that a fix may touch.
        while others := self._others(modules):
            if self._exceeds_allowance(others):
                self.is_cut_short = True
                break
            for module in others:
                self._start(module)
            self._guess_callers([])
        targets.note_checkpoints(self.targets)

    def _exceeds_allowance(self, others: list[Module]) -> bool:
        if not self.what_if or self.what_if.allowance is None:
            return False
        further = self.started.union(others) - self.what_if.modules
        return sum(len(module.source.text) for module in further) > self.what_if.allowance

    def _others(self, modules: list[Module]) -> list[Module]:
        callers = starts.callers(self, self._left(modules))
        return callers or starts.deployers(self, self._left(modules))

    def _left(self, modules: list[Module]) -> Iterator[Module]:
        """The files that a whole analysis would not have started yet."""
        apart = self.what_if.apart if self.what_if else ()
        left = (m for m in modules if m not in self.started and m.path not in apart)
        return (m for m in left if not (self.part and starts.may_start_traces(m)))

    def _fit_unseen(self) -> None:
        for sighting in list(self.escapes.sightings) if self.what_if else ():
            if sighting.name == "compile":
                driver = self._driver(sighting.module, None)
                keras.fit_unseen(sighting, Call(sighting.site, driver, []))

    def _start(self, module: Module) -> None:
        self.started.add(module)
        module_frame(self, module)

    def _entry_point(self, entry: str) -> tuple[Module, str]:
        for module, node in self.project.functions_at(entry):
            return module, module.qualified_name(node)
        raise no_such_function(entry)

    def _guess_callers(self, entries: list[tuple[Module, str]]) -> None:
        """Call what nothing has called, outermost functions first."""

        def order(definition: tuple[Value, Frame, ast.AST]) -> tuple[bool, int]:
            """A float policy that turns up after the first layer costs a second analysis."""
            return not sets_policy(definition[1].module), rank(*definition)

        def rank(value: Value, frame: Frame, node: ast.AST) -> int:
            if isinstance(value, Wrapped):  # Keras's own call of a hook comes first
                inner = value.function
                return 4 if isinstance(inner, Function) and self._is_traced_method(inner) else 2
            if not isinstance(value, Function):
                return 3
            if not isinstance(node, ast.FunctionDef) or self._is_traced_method(value):
                return 4
            if node.decorator_list:
                return 4
            if is_mentioned_once(node.name, frame.module.source.text):
                return 0
            return 4 if node.name.startswith("_") else 1

        sets_policy, is_mentioned_once = cache(starts.may_set_policy), cache(_is_mentioned_once)
        position, definitions = 0, self.contexts.definitions
        while position < len(definitions):
            batch = [each for each in definitions[position:] if self._is_due(*each[1:])]
            is_first_batch, position = not self.roots, len(definitions)
            for done, (value, frame, _) in enumerate(sorted(batch, key=order)):
                if is_first_batch:
                    self._progress(len(batch) + done, 2 * len(batch))
                self._inner_home = _function_around(frame)
                if isinstance(value, Class):
                    self._guess_keras_calls(value)
                elif isinstance(value, Wrapped):
                    self._guess_traced_call(value)
                elif isinstance(value, Function):
                    self._guess_call(value, frame, entries)
            self._inner_home = None
            self._fit_unseen()
            classes, self._keras_classes = self._keras_classes, []
            for cls, name in keras.overlooked(self, classes) if classes else ():
                self._guess_hook(cls, name, None)

    def _is_due(self, frame: Frame, node: ast.AST) -> bool:
        if self.part and _function_around(frame):
            return frame.module in self.started or self.part.may_guess(frame.module, node, True)
        return frame.module in self.started

    def _may_guess(self, module: Module, node: ast.AST) -> bool:
        return not self.part or bool(self._inner_home) or self.part.may_guess(module, node, False)

    def _is_traced_method(self, function: Function) -> bool:
        kind = keras.kind_of(function.owner) if function.owner else ""
        return bool(kind) and getattr(function.node, "name", "") in tracers.KERAS_METHODS[kind]

    def _driver(self, module: Module, guess: ast.AST | None, node: ast.AST | None = None) -> Frame:
        driver = Frame(self, module, module.tree, None, EAGER)
        self.roots.append(Root(driver, guess, node or guess, self._inner_home))
        return driver

    def _unseen_instance(self, cls: Class) -> Value:
        if cls not in self._unseen_instances:
            self._unseen_instances[cls] = UNKNOWN
            init = class_member(cls, "__init__")
            kwargs = assumed_arguments(init, skip=1) if isinstance(init, Function) else {}
            driver = self._driver(cls.frame.module, None)
            self._unseen_instances[cls] = instantiate(cls, Call(cls.node, driver, [], kwargs, True))
        return self._unseen_instances[cls]

    def _with_receiver(self, callee: Value, function: Function) -> Value:
        owner, binding = function.owner, function.binding
        if owner is None or binding == "staticmethod" or not parameters_of(function.node):
            return callee
        receiver = owner if binding == "classmethod" else self._unseen_instance(owner)
        return Partial(callee, (receiver,))

    def _assumed_call(self, callee: Value, site: ast.AST, driver: Frame) -> Call:
        signature = open_parameters(callee)
        if signature is None:
            return Call(site, driver, [], partly_known=True)
        function, parameters, _ = signature
        wanted = {p.arg for p in (*parameters, *function.node.args.kwonlyargs)}
        kwargs = {name: v for name, v in assumed_arguments(function).items() if name in wanted}
        return Call(site, driver, [], kwargs, partly_known=True)

    def _guess_call(
        self, function: Function, home: Frame, entries: list[tuple[Module, str]]
    ) -> None:
        node, module = function.node, home.module
        if node in self._guessed:
            return
        self._guessed.add(node)
        if isinstance(node, ast.FunctionDef) and self._is_declared_traced(node, module, entries):
            self._trace_declared(function, module)
        elif _is_registered_gradient(node, home):
            trace = Trace(TraceKind.OP, "a registered gradient", node, module)
            call = Call(node, self._driver(module, None), [TENSORS] * len(parameters_of(node)))
            tracing.start_trace(trace, function, call, Mode(traced=True, paused=True))
        elif node not in self.contexts.frames_of and self._may_guess(module, node):
            callee = self._with_receiver(function, function)
            if node not in self.contexts.frames_of:  # making its instance may have called it
                self.call(callee, self._assumed_call(callee, node, self._driver(module, node)))

    def _is_declared_traced(
        self, node: ast.FunctionDef, module: Module, entries: list[tuple[Module, str]]
    ) -> bool:
        if any(home is module and module.qualified_name(node) == name for home, name in entries):
            return True
        first = first_line(node)
        last = max(node.lineno, node.body[0].lineno - 1)
        return any(first <= line <= last for line in module.directives.traced_lines)

    def _trace_declared(self, function: Function, module: Module) -> None:
        """Trace a named entry with the arguments of its callers in sight, or else with tensors."""
        node = function.node
        driver = self._driver(module, None)
        callee = self._with_receiver(function, function)
        call = self._assumed_call(callee, node, driver)
        made = self._trace_as_declared(callee, function, call)
        # A factory, a decorator or a property stands for the function that it returns.
        for product in parts(made) if isinstance(made, Either) else [made]:
            if (signature := open_parameters(product)) and not keras.kind_of(product):
                call = self._assumed_call(product, node, driver)
                self._trace_as_declared(product, signature[0], call)

    def _trace_as_declared(self, callee: Value, function: Function, call: Call) -> Value:
        node, module = function.node, function.closure.module
        seen = [frame for frame in self.contexts.frames_of.get(node, ()) if not frame.mode.traced]
        for parameter in parameters_of(node):
            if parameter.arg in call.kwargs:
                given = seen[0].facts[parameter] if seen else call.kwargs[parameter.arg]
                is_data = given is UNKNOWN and parameter.arg not in function.defaults
                call.kwargs[parameter.arg] = self.unseen_inputs if is_data else as_argument(given)
        trace = Trace(TraceKind.DECLARED, "declared traced", node, module)
        return tracing.start_trace(trace, callee, call, Mode(traced=True, autograph=True))

    def _guess_traced_call(self, wrapped: Wrapped) -> None:
        inner = open_parameters(wrapped)
        identity = wrapped.site, inner[0].node if inner else None
        if inner is None or identity in self._guessed or self.was_called(wrapped):
            return
        self._guessed.add(identity)
        if inner[0].closure.module is wrapped.frame.module:
            if not self._may_guess(wrapped.frame.module, inner[0].node):
                return
        callee = self._with_receiver(wrapped, inner[0]) if wrapped.function is inner[0] else wrapped
        if not self.was_called(wrapped):
            driver = self._driver(wrapped.frame.module, wrapped.site, inner[0].node)
            driver.mode = Mode(shielded=wrapped.frame.mode.shielded)
            self.call(callee, self._assumed_call(callee, wrapped.site, driver))

    def was_called(self, wrapped: Wrapped) -> bool:
        inner = open_parameters(wrapped)
        frames = self.contexts.frames_of.get(inner[0].node, ()) if inner else ()
        is_traced = any(frame.mode.traced for frame in frames)
        return is_traced and wrapped.site in self.contexts.called_wrappers

    def _guess_keras_calls(self, cls: Class) -> None:
        if not keras.kind_of(cls) or cls.node in self._guessed:
            return
        self._guessed.add(cls.node)
        self._keras_classes.append(cls)
        for name, node in keras.hooks_of(cls):
            if node not in self.contexts.frames_of:
                self._guess_hook(cls, name, node)

    def _guess_hook(self, cls: Class, name: str, guess: ast.AST | None) -> None:
        hook = class_member(cls, name)
        hook = hook.function if isinstance(hook, Wrapped) else hook
        node = hook.node if isinstance(hook, Function) and hook.owner is cls else None
        if node and not self._may_guess(cls.frame.module, node):
            return
        # Only a layer's `call` is there for all the options that its users may give it.
        made = self.contexts.instances.values() if self.what_if or name != "call" else ()
        real = (i for i in made if i.cls is cls and (self.what_if or not i.home.module.is_test))
        instance = next(real, None) or self._unseen_instance(cls)
        if isinstance(instance, Instance):
            driver = self._driver(cls.frame.module, guess, node)
            keras.trace_unseen(instance, name, Call(cls.node, driver, [], partly_known=True))


def _is_mentioned_once(name: str, text: str) -> bool:
    count, at = 0, text.find(name)
    while at >= 0 and count < 2:
        around = text[at - 1 : at] + " " + text[at + len(name) : at + len(name) + 1]
        count += not _IN_WORD.search(around)
        at = text.find(name, at + 1)
    return count == 1


def _function_around(frame: Frame | None) -> Frame | None:
    while frame and not frame.function:
        frame = frame.outer
    return frame


def _is_registered_gradient(node: ast.AST, home: Frame) -> bool:
    heads = (home.facts.get(getattr(d, "func", d)) for d in getattr(node, "decorator_list", ()))
    return any(isinstance(x, External) and x.name in tracers.GRADIENT_REGISTRARS for x in heads)
