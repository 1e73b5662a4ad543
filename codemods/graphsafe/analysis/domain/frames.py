"""The interpreter's state: one frame per function and calling context."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from graphsafe.analysis.domain.hazards import Event, Form, Hazard
from graphsafe.analysis.domain.joins import join
from graphsafe.analysis.domain.values import NO_ORIGINS, Function, Origins, Role, Value, has_role
from graphsafe.analysis.program.project import Module

if TYPE_CHECKING:
    from graphsafe.analysis.domain.world import World

Environment = dict[str, Value]


class Mode(NamedTuple):
    traced: bool = False
    autograph: bool = False
    keras_3: bool = False  # AutoGraph is off, but would be on under Keras 2
    paused: bool = False  # AutoGraph is enabled, but a library made the call, so it is off
    xla: bool = False
    data: bool = False  # under tf.data
    keras: bool = False
    gradients: bool = True  # a gradient could be taken through it
    shielded: bool = False  # an error here is expected and caught
    escaped: bool = False  # eager on purpose, as in a py_function
    converts: frozenset[Hazard] = frozenset()  # what AutoGraph's options make it convert too


EAGER = Mode()
ESCAPED = Mode(escaped=True)


class TraceKind(Enum):
    FUNCTION = auto()  # tf.function
    DECLARED = auto()  # by --entry or a comment
    KERAS = auto()
    OP = auto()  # the function of tf.cond, tf.map_fn and their kin
    STRATEGY = auto()
    DATASET_MAP = auto()
    DATASET_TEST = auto()  # a predicate
    DATASET_OTHER = auto()


DATASET_TRACES = (TraceKind.DATASET_MAP, TraceKind.DATASET_TEST, TraceKind.DATASET_OTHER)


@dataclass(slots=True, eq=False)
class Trace:
    """A place where eager code starts a trace."""

    kind: TraceKind
    label: str  # for people
    site: ast.AST
    module: Module
    owner: Value | None = None  # the tf.function, or the Keras object
    entries: list[Frame] = field(default_factory=list)

    @property
    def always(self) -> bool:
        """No eager switch turns it off."""
        return self.kind is TraceKind.DECLARED or self.kind in DATASET_TRACES


class Guard(NamedTuple):
    """An enclosing condition or loop that depends on a tensor."""

    node: ast.AST
    test: Value
    is_loop: bool


class Merge(NamedTuple):
    """A name after a branch or loop. None stands for a side that leaves it unset."""

    first: Value | None
    second: Value | None
    merged: Value


class Frame:
    __slots__ = (
        "callees", "entered", "env", "facts", "function", "guards", "jumps", "merges", "mode", "module",
        "node", "origins", "outer", "outer_names", "result", "returns", "seeded", "spared", "stars", "traced",
        "traces", "undecided", "world", "yields",
    )  # fmt: skip

    def __init__(
        self, world: World, module: Module, node: ast.AST, outer: Frame | None, mode: Mode
    ) -> None:
        self.world = world
        self.module = module
        self.node = node
        self.outer = outer
        self.mode = mode  # changes for the length of a `with` block or a call
        self.entered = mode
        self.traced = mode.traced
        self.function: Function | None = None
        self.env: Environment = {}
        self.outer_names: set[str] = set()  # declared global or nonlocal
        self.stars: list[Value] = []
        self.facts: dict[ast.AST, Value] = {}
        self.origins: set[ast.AST] = set()
        self.spared: set[ast.AST] = set()  # what ran shielded, or eagerly on purpose
        self.merges: dict[ast.AST, dict[str, Merge]] = {}
        self.guards: list[Guard] = []
        self.undecided = 0  # enclosing Python conditions whose outcome is not known
        self.seeded: set[str] = set()  # random modules that this call has seeded
        self.jumps: list[Environment] = []
        self.returns: list[tuple[ast.AST, Value, Guard | None]] = []
        self.yields: list[Value] = []
        self.result: Value | None = None
        self.callees: dict[tuple[ast.AST, Frame], None] = {}
        self.traces: list[Trace] = []

    def record(self, node: ast.AST, value: Value) -> Value:
        if (earlier := self.facts.setdefault(node, value)) is not value:
            self.facts[node] = join(earlier, value)
        if value.origins:
            self.origins.update(value.origins)
        if self.mode is not EAGER and (self.mode.shielded or self.mode.escaped):
            self.spared.add(node)
        return value

    @property
    def return_guard(self) -> Guard | None:
        """The condition on a tensor that decides which `return` is taken."""
        for _, _, guard in self.returns:
            if guard:
                return guard
        return None

    def report(
        self,
        hazard: Hazard,
        node: ast.AST,
        *values: Value,
        form: Form = Form.PLAIN,
        name: str = "",
        seeds: Origins = NO_ORIGINS,
    ) -> None:
        if self.mode.autograph and hazard in self.mode.converts:
            return
        if (self.mode.traced or hazard.value.fails_eagerly) and not self.mode.shielded:
            self.world.events.append(Event(hazard, node, self, values, form, name, seeds))

    def use_size(self, value: Value, node: ast.AST, form: Form = Form.PLAIN) -> Value:
        """Use a value as a number, which fails if it is a static dimension that is None."""
        if not (has_role(value, Role.DIM)):
            return value
        self.report(Hazard.NONE_DIM, node, value, form=form, seeds=value.origins)
        return replace(value, role=Role.NUMBER, symbolic=True)

    def home_of(self, name: str) -> Frame | None:
        """The frame that binds a name which is read here."""
        frame: Frame | None = self
        while frame and name not in frame.env:
            frame = frame.outer
        return frame

    def outlives_trace(self, home: Frame | None) -> bool:
        """Was an object made before the trace that this frame belongs to?"""
        return self.mode.traced and home is not None and not home.traced

    def shielding(self, on: bool = True) -> AbstractContextManager[None]:
        """Report nothing in this block."""
        return self.running(self.mode._replace(shielded=True) if on else self.mode)

    @contextmanager
    def running(self, mode: Mode) -> Iterator[None]:
        earlier, self.mode = self.mode, mode
        try:
            yield
        finally:
            self.mode = earlier


@dataclass(slots=True, eq=False)
class Call:
    """One call, with its arguments evaluated."""

    node: ast.AST
    frame: Frame
    args: list[Value]
    kwargs: dict[str, Value] = field(default_factory=dict)
    partly_known: bool = False  # a * or ** argument hides some

    def arg(self, index: int, name: str = "") -> Value | None:
        return self.args[index] if index < len(self.args) else self.kwargs.get(name)

    def bind(self, parameters: tuple[str, ...]) -> dict[str, Value]:
        return dict(zip(parameters, self.args), **self.kwargs)  # noqa: B905

    def values(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()] if self.kwargs else self.args

    def given(self, *args: Value) -> Call:
        """A call that a library makes, on behalf of this one."""
        return Call(self.node, self.frame, list(args))

    @property
    def here(self) -> Origins:
        return frozenset((self.node,))
