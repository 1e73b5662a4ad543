"""The interpreter's state: one frame per function and calling context."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from graphsafe.analysis.domain.joins import join
from graphsafe.analysis.domain.values import (
    NO_ORIGINS,
    Class,
    Function,
    Instance,
    Origins,
    Role,
    Tensor,
    Unseen,
    Value,
    Wrapped,
    holds_symbolic,
)
from graphsafe.analysis.program.project import Module, Project

Environment = dict[str, Value]


class Hazard(Enum):
    """What the interpreter saw. A rule decides whether it is a finding."""

    LOOKUP = auto()
    COMPREHENSION = auto()
    DATASET_AS_BYTES = auto()
    PROTO = auto()
    NUMPY = auto()
    HOST_CALL = auto()
    RANDOM = auto()
    CLOCK = auto()
    BUILTIN = auto()
    PRINT = auto()
    ASSERT = auto()
    RAISE = auto()
    CONVERSION = auto()  # an int() or float() that AutoGraph turns into a 32-bit cast
    PYTHON_FLOW = auto()
    NONE_DIM = auto()
    MIXED_NUMBER = auto()
    ASSIGNMENT = auto()
    APPEND = auto()
    LOST_WRITE = auto()
    ITERATION = auto()
    LOOP_VARIABLE = auto()
    BRANCHES = auto()
    STATE = auto()
    STALE = auto()
    VARIABLE = auto()
    STRING = auto()
    ARGUMENTS = auto()
    UNPACK = auto()
    COLUMN = auto()
    NAME = auto()


# These are faults in eager code too.
EAGER_HAZARDS = frozenset({Hazard.DATASET_AS_BYTES, Hazard.ARGUMENTS, Hazard.COLUMN})


class Mode(NamedTuple):
    traced: bool = False
    autograph: bool = False
    keras_3: bool = False  # AutoGraph is off, but would be on under Keras 2
    xla: bool = False
    data: bool = False  # under tf.data
    keras: bool = False
    gradients: bool = True  # a gradient could be taken through it
    shielded: bool = False  # an error here is expected and caught
    escaped: bool = False  # eager on purpose, as in a py_function


EAGER = Mode()
ESCAPED = Mode(escaped=True)


@dataclass(slots=True, eq=False)
class Event:
    """A hazard at one node, in one calling context."""

    hazard: Hazard
    node: ast.AST
    frame: Frame
    values: tuple[Value, ...]
    detail: str = ""
    seeds: Origins = NO_ORIGINS  # other places that its fix starts from


@dataclass(slots=True, eq=False)
class Trace:
    """A place where eager code starts a trace."""

    label: str
    site: ast.AST
    module: Module
    entries: list[Frame] = field(default_factory=list)
    owner: Value | None = None  # the tf.function, or the Keras object
    always: bool = False  # no eager switch turns it off


class Guard(NamedTuple):
    """An enclosing condition or loop that depends on a tensor."""

    node: ast.AST
    test: Value
    is_loop: bool


@dataclass(slots=True, eq=False)
class Sighting:
    """A py_function, an eager switch or a Keras `compile`, in one calling context."""

    name: str  # the library function, `compile` or `run_eagerly`
    site: ast.AST  # where it is written
    module: Module
    call: Call  # where it takes effect, which for a decorator is elsewhere
    mode: Mode
    subject: Value  # the function or the model
    result_types: Value | None = None
    result: Value | None = None  # what the function returns, or a batch of the model


@dataclass(slots=True, eq=False)
class WhatIf:
    """Suppose that these escapes were gone, with every eager switch off.

    A size that the analysis cannot tell is then taken for None, since the code relies on it today.
    """

    sites: frozenset[ast.AST]
    modules: frozenset[Module]  # where the analysis starts
    arrays: ast.AST | None = None  # the origin of the NumPy arrays that enter at those sites


class Merge(NamedTuple):
    """A name after a branch or loop. None stands for a side that leaves it unset."""

    first: Value | None
    second: Value | None
    merged: Value


class Frame:
    __slots__ = (
        "callees",
        "env",
        "facts",
        "function",
        "guards",
        "jumps",
        "merges",
        "mode",
        "module",
        "node",
        "origins",
        "outer",
        "outer_names",
        "result",
        "returns",
        "seeded",
        "stars",
        "traced",
        "traces",
        "undecided",
        "world",
        "yields",
    )  # fmt: skip

    def __init__(
        self, world: World, module: Module, node: ast.AST, outer: Frame | None, mode: Mode
    ) -> None:
        self.world = world
        self.module = module
        self.node = node
        self.outer = outer
        self.mode = mode  # changes for the length of a `with` block or a call
        self.traced = mode.traced
        self.function: Function | None = None
        self.env: Environment = {}
        self.outer_names: set[str] = set()  # declared global or nonlocal
        self.stars: list[Value] = []
        self.facts: dict[ast.AST, Value] = {}
        self.origins: set[ast.AST] = set()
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
        earlier = self.facts.get(node)
        self.facts[node] = value if earlier is None else join(earlier, value)
        if value.origins:
            self.origins.update(value.origins)
        return value

    def report(
        self,
        hazard: Hazard,
        node: ast.AST,
        *values: Value,
        detail: str = "",
        seeds: Origins = NO_ORIGINS,
    ) -> None:
        if (self.mode.traced or hazard in EAGER_HAZARDS) and not self.mode.shielded:
            self.world.events.append(Event(hazard, node, self, values, detail, seeds))

    def use_size(self, value: Value, node: ast.AST) -> Value:
        """Use a value as a number, which fails if it is a static dimension that is None."""
        if not (isinstance(value, Tensor) and value.role is Role.DIM):
            return value
        self.report(Hazard.NONE_DIM, node, value, seeds=value.origins)
        return replace(value, role=Role.NUMBER, symbolic=True)

    def outlives_trace(self, home: Frame | None) -> bool:
        """Was an object made before the trace that this frame belongs to?"""
        return self.mode.traced and home is not None and not home.traced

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
        return {**dict(zip(parameters, self.args, strict=False)), **self.kwargs}

    def values(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()] if self.kwargs else self.args

    def given(self, *args: Value) -> Call:
        """A call that a library makes, on behalf of this one."""
        return Call(self.node, self.frame, list(args))

    @property
    def here(self) -> Origins:
        return frozenset((self.node,))


class World(ABC):
    """What all frames share. Library models call back into the interpreter through it."""

    def __init__(self, project: Project, keras: int, what_if: WhatIf | None) -> None:
        self.project = project
        self.keras = keras
        self.what_if = what_if
        self.sightings: list[Sighting] = []
        self.changes: dict[Value, dict[ast.AST, Module]] = {}  # in place, in a what-if
        self.events: list[Event] = []
        self.module_frames: dict[Module, Frame] = {}
        self.imports: dict[Module, set[tuple[str, int]]] = {}
        self.frames: dict[Hashable, Frame] = {}
        self.frames_of: dict[ast.AST, list[Frame]] = {}
        self.unfollowed: set[ast.AST] = set()  # functions with more contexts than were followed
        self.instances: dict[Hashable, Instance] = {}
        self.definitions: list[tuple[Value, Frame, ast.AST]] = []
        self.stack: list[Frame] = []
        self.trace: Trace | None = None  # the one being followed
        self.entering: Trace | None = None  # set until its entry frame is made
        self.eager_switches: list[tuple[Frame, ast.AST]] = []
        self.eager_owners: set[Value | Class | Module] = set()
        self.functional_layers: list[Value] = []
        self.baked: dict[tuple[object, str], tuple[Wrapped, Event]] = {}
        self.stale_count = 0
        self.kept: set[ast.AST] = set()  # calls whose result was stored on an object
        self.called_wrappers: set[ast.AST] = set()
        self.as_data: set[ast.AST] = set()  # origins that a graph computes with
        self.as_seed: set[ast.AST] = set()  # origins that seed an op or initialise a variable

    def supposes_gone(self, site: ast.AST) -> bool:
        return self.what_if is not None and site in self.what_if.sites

    def note_in_place(self, changed: Value, node: ast.AST, frame: Frame) -> None:
        if self.what_if and not frame.mode.traced:
            self.changes.setdefault(changed, {})[node] = frame.module

    def note_unseen_layer(self, call: Call) -> None:
        """Something out of sight takes part in the functional model that is being built."""
        if not call.frame.mode.traced and any(map(holds_symbolic, call.args)):
            self.functional_layers.append(Unseen(call.node, call.frame.module))

    @abstractmethod
    def evaluate(self, node: ast.expr, frame: Frame) -> Value: ...

    @abstractmethod
    def call(self, callee: Value, call: Call) -> Value: ...

    @abstractmethod
    def run(self, frame: Frame) -> None: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str, node: ast.AST, frame: Frame) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None: ...
