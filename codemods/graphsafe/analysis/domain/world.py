"""What all the frames of one analysis share, in a part for each job."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Call, Frame, Mode, Trace
from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.shapes import Unranked
from graphsafe.analysis.domain.targets import Targets
from graphsafe.analysis.domain.values import (
    BATCHES,
    TENSORS,
    External,
    Instance,
    Origins,
    Tensor,
    Unknown,
    Unseen,
    Value,
    Wrapped,
    holds_symbolic,
    origins_of,
)
from graphsafe.analysis.program.project import Module, Project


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
    arrays: Mapping[ast.AST, ast.AST] = field(default_factory=dict)  # their origin, by site
    # What reading cannot tell: the parameters of the tf.function at a site, and what graphs read.
    given: Mapping[ast.AST, Mapping[str, Value]] = field(default_factory=dict)
    reads: Mapping[tuple[Path, str], Value] = field(default_factory=dict)
    parameters: Mapping[ast.AST, Value] = field(default_factory=dict)  # what a graph gets for them
    allowance: int | None = None  # the characters of the further files that it may start
    apart: frozenset[Path] = frozenset()  # the files of other programs


class Contexts:
    """What the interpreter has made so far, so that it runs each calling context once."""

    def __init__(self) -> None:
        self.frames: dict[Hashable, Frame] = {}
        self.frames_of: dict[ast.AST, list[Frame]] = {}
        self.module_frames: dict[Module, Frame] = {}
        self.imports: dict[Module, set[tuple[str, int]]] = {}
        self.instances: dict[Hashable, Instance] = {}
        self.definitions: list[tuple[Value, Frame, ast.AST]] = []
        self.weight_owners: dict[ast.AST, Instance] = {}  # by the `site` of their variables
        self.calling: dict[str, set[Frame]] = defaultdict(set)  # a library's method of each name
        self.called_wrappers: set[ast.AST] = set()
        self.unfollowed: set[ast.AST] = set()  # functions with more contexts than were followed
        self.too_deep: dict[ast.AST, Module] = {}  # functions not followed because of the depth


@dataclass(slots=True)
class Cursor:
    """Where the interpreter is."""

    stack: list[Frame]
    trace: Trace | None = None  # the one being followed
    entering: Trace | None = None  # set until its entry frame is made
    decorated: Value | None = None  # what a decorator is being applied to
    calls: int = 0  # how many of the project's functions it has entered


class Escapes:
    """What keeps code eager on purpose."""

    def __init__(self) -> None:
        self.sightings: list[Sighting] = []
        self.switches: list[tuple[Frame, ast.AST]] = []
        self.owners: set[Value | Module] = set()


Seen = Mapping[str, Value]  # what a run saw in a traced function: parameters, and what it reads
CONTENTS, ANY_ATTRIBUTE = "", "*"
LAYERS, COMPILED = "layers", "compiled"  # what the methods of a Keras object change


class Write(NamedTuple):
    """A change of one object. Its owner is unknown where the store cannot be resolved."""

    owner: Value
    name: str  # of an attribute, or CONTENTS or ANY_ATTRIBUTE
    node: ast.AST
    frame: Frame
    target: ast.AST | None = None  # the code that gives the owner
    method: str = ""
    is_sure: bool = True  # False where the object is only handed to code out of sight


class Loss(NamedTuple):
    """A place where the interpreter gave up on values, whose later uses are so out of sight."""

    origins: Origins
    why: str
    node: ast.AST
    frame: Frame


class Writes:
    """Python values that a graph has read, and what changes them afterwards."""

    def __init__(self) -> None:
        self.baked: dict[tuple[object, str], tuple[Wrapped, Event]] = {}
        self.stale_count = 0
        self.by_name: dict[str, dict[Hashable, Write]] = {}

    def note(self, write: Write) -> None:
        self.by_name.setdefault(write.name, {})[write.owner, write.node, write.frame] = write


class Uses:
    """What becomes of the values that are made at some nodes."""

    def __init__(self) -> None:
        self.kept: set[ast.AST] = set()  # stored on an object
        self.as_data: set[ast.AST] = set()  # a graph computes with them
        self.narrowed: set[ast.AST] = set()  # AutoGraph casts them to 32 bits
        self.as_seed: set[ast.AST] = set()  # they seed an op or initialise a variable

    def keep(self, *values: Value) -> None:
        for value in values:
            if (type(value) is Tensor or type(value) is Instance) and value.site:
                self.kept.add(value.site)


class World(ABC):
    """Library models call back into the interpreter through it."""

    def __init__(self, project: Project, keras: int, what_if: WhatIf | None) -> None:
        self.project = project
        self.keras = keras
        self.what_if = what_if
        self.events: list[Event] = []
        self.losses: list[Loss] = []
        self.contexts = Contexts()
        self.cursor = Cursor([])
        self.escapes = Escapes()
        self.writes = Writes()
        self.uses = Uses()
        self.targets = Targets()
        self.unranked: list[Unranked] = []
        self.seen: Mapping[tuple[Path, str], Seen] = {}  # by file and qualified name
        self.with_fixed_batches: set[Module] = set()  # an Input there has a batch size
        self.functional_layers: list[Value] = []  # of the Keras model that is being built

    @property
    def unseen_inputs(self) -> Unknown:
        """What traced code gets from out of sight. A migration assumes more by itself."""
        return TENSORS if self.what_if else BATCHES

    def as_seen(self, text: str, node: ast.AST, frame: Frame) -> Value | None:
        """What the owner's run showed a name or an attribute of a traced function to hold."""
        module = frame.module
        if self.what_if and text not in frame.env:
            value = self.what_if.reads.get((module.path, text))
        else:
            value = self.seen.get((module.path, module.qualified_name(frame.node)), {}).get(text)
        return value and self.as_object(value, node, frame)

    def as_object(self, seen: Value, node: ast.AST, frame: Frame) -> Value:
        """A run gives a library's object as its class. It was made before any trace."""
        if not isinstance(seen, External):
            return seen
        home = self.contexts.module_frames.get(frame.module, frame)
        return self.contexts.instances.setdefault(seen, Instance(None, seen.name, home, node))

    def supposes_gone(self, site: ast.AST) -> bool:
        return self.what_if is not None and site in self.what_if.sites

    def lose(self, why: str, node: ast.AST, frame: Frame, *values: Value) -> None:
        if origins := origins_of(*values):
            self.losses.append(Loss(origins, why, node, frame))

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
    def bound_later(self, name: str, top: Frame) -> Value | None:
        """A notebook's cells run in any order, so a later one may bind a name."""

    @abstractmethod
    def attribute(self, owner: Value, name: str, node: ast.AST, frame: Frame) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None: ...
