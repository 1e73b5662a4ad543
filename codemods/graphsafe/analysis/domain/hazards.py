"""What the interpreter records where code does something that a graph cannot."""

# Treatments compare by identity, so two alike are still two hazards.
# ruff: noqa: PIE796

from __future__ import annotations

import ast
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from graphsafe.analysis.domain.values import NO_ORIGINS, Origins, Value

if TYPE_CHECKING:
    from graphsafe.analysis.domain.frames import Frame

RUNS_ONCE = "would run once, at trace time"


@dataclass(frozen=True, eq=False)
class Treatment:
    fails_eagerly: bool = False  # it is a fault outside a graph too
    lifts: bool = True  # its fix puts a tensor in the place of a value
    is_step: bool = False  # towards the fault around it, as `.numpy()` in `d[key.numpy()]` is
    joins_loop: bool = False  # it is fixed together with the loop around it
    is_effect: bool = False  # of Python's, which a branch or loop of a graph would not repeat
    needs_live_name: bool = False  # it is a fault only if its rule finds the name read later
    frozen: str = ""  # what a trace would make of it, for code that works eagerly today


class Hazard(Enum):
    """The one table of how each is treated. A rule decides whether it is a finding."""

    LOOKUP = Treatment()
    COMPREHENSION = Treatment()
    DATASET_AS_BYTES = Treatment(lifts=False, fails_eagerly=True)
    PROTO = Treatment(lifts=False)
    NUMPY = Treatment(is_step=True)
    HOST_CALL = Treatment(lifts=False)
    RANDOM = Treatment(is_effect=True, frozen="the draw would be frozen at trace time")
    BUILT_DRAW = Treatment(lifts=False, fails_eagerly=True)  # made as a Keras model is built
    CLOCK = Treatment(is_effect=True, frozen="the clock would be read once, at trace time")
    BUILTIN = Treatment()
    PRINT = Treatment(frozen=RUNS_ONCE)
    ASSERT = Treatment()
    RAISE = Treatment()
    CONVERSION = Treatment(is_step=True)  # an int() or float() that AutoGraph casts to 32 bits
    PYTHON_FLOW = Treatment(is_step=True, joins_loop=True)
    NONE_DIM = Treatment(is_step=True)
    MIXED_NUMBER = Treatment(is_step=True)
    ASSIGNMENT = Treatment()
    APPEND = Treatment(joins_loop=True)
    LOST_WRITE = Treatment(lifts=False)
    ITERATION = Treatment(joins_loop=True)
    RECURSION = Treatment(lifts=False)
    IDENTITY = Treatment()  # `is True` of a flag that AutoGraph made a tensor
    PRESENCE = Treatment(lifts=False)
    LOOP_VARIABLE = Treatment(needs_live_name=True)
    BRANCHES = Treatment(needs_live_name=True)
    STATE = Treatment(lifts=False, is_effect=True, frozen=RUNS_ONCE)
    CARRIED = Treatment(lifts=False, frozen="the next call would not get this tensor")
    LEAK = Treatment(lifts=False, frozen="it would keep a tensor outside its graph")
    HIDDEN_CHANGE = Treatment(lifts=False, frozen="a graph's branch or loop would lose this change")
    FIRST_CALL = Treatment(lifts=False, frozen=RUNS_ONCE)
    LATE_VARIABLE = Treatment(lifts=False, frozen="it would create variables on a later call")
    STALE = Treatment(lifts=False, frozen="the graph would keep its first value")
    VARIABLE = Treatment(lifts=False, is_effect=True, frozen="it creates variables on each call")
    STRING = Treatment(is_step=True)
    ARGUMENTS = Treatment(lifts=False, fails_eagerly=True)
    UNPACK = Treatment(is_step=True)
    COLUMN = Treatment(lifts=False, fails_eagerly=True)
    DENSE_COLUMN = Treatment(lifts=False, fails_eagerly=True)
    FEATURE = Treatment(lifts=False, fails_eagerly=True)
    NAME = Treatment(lifts=False)
    KERAS_TENSOR = Treatment(lifts=False, fails_eagerly=True)
    REMOVED_BACKEND = Treatment(lifts=False, fails_eagerly=True)
    UNTRACKED_VARIABLE = Treatment(lifts=False, fails_eagerly=True)
    FIXED_SEED = Treatment(lifts=False, fails_eagerly=True)
    CONSTANT = Treatment(lifts=False)  # an argument that is read while the graph is built
    LENIENT = Treatment(lifts=False)  # an argument that only an eager kernel lets pass
    CHANGING_ARGUMENT = Treatment(lifts=False, fails_eagerly=True)
    UNROLLED_DATA = Treatment(lifts=False, fails_eagerly=True)
    REMADE = Treatment(lifts=False, fails_eagerly=True)  # a tf.function
    SIGNATURE = Treatment(lifts=False, fails_eagerly=True)
    NO_RANK = Treatment(lifts=False, fails_eagerly=True)
    NO_KERNEL = Treatment(lifts=False)
    NOT_CONSTANT = Treatment(lifts=False)
    GROWING_ARRAY = Treatment(lifts=False)
    DROPPED_CHECK = Treatment(lifts=False)
    LOOP_GRADIENT = Treatment(lifts=False, fails_eagerly=True)
    UNTRACKED = Treatment(lifts=False)  # by the object that is saved
    SAVED_PYTHON = Treatment(lifts=False)


class Form(Enum):
    """Which of its forms a hazard takes, where its rule or its fix tells them apart."""

    PLAIN = auto()
    ATTRIBUTE = auto()  # STATE
    CONTAINER = auto()
    BRANCH = auto()  # HIDDEN_CHANGE
    LOOP = auto()
    OP = auto()
    TO_HOST = auto()  # NUMPY
    ARRAY_MEMBER = auto()
    TRUTH = auto()  # BUILTIN
    MATCH = auto()
    ROUND = auto()
    ORDER = auto()
    DTYPE = auto()  # BRANCHES and LOOP_VARIABLE
    SHAPE = auto()
    UNSET = auto()
    NONE = auto()
    STRUCTURE = auto()
    IDENTITY = auto()
    RETURN = auto()  # BRANCHES and ITERATION
    EXIT = auto()
    FORMAT = auto()  # STRING
    DIRECT_CALL = auto()  # ARGUMENTS
    WRITE = auto()  # DATASET_AS_BYTES
    BYTES_LIST = auto()


class Witness(NamedTuple):
    """The other place that makes a hazard a fault, as a read does for a store."""

    node: ast.AST
    frame: Frame


@dataclass(slots=True, eq=False)
class Event:
    """A hazard at one node, in one calling context."""

    hazard: Hazard
    node: ast.AST
    frame: Frame
    values: tuple[Value, ...]
    form: Form = Form.PLAIN
    name: str = ""  # of the function, variable or construct that it is about
    seeds: Origins = NO_ORIGINS  # other places that its fix starts from
    witness: Witness | None = None

    @property
    def treatment(self) -> Treatment:
        return self.hazard.value
