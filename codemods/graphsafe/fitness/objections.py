"""Why code may not run in a graph and mean the same, in a form that can be counted and tested."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from enum import Enum, IntEnum
from typing import NamedTuple

from graphsafe.analysis.program.project import Module


class Fitness(IntEnum):
    FIT = 0
    UNKNOWN = 1  # a difference cannot be ruled out
    UNFIT = 2  # a difference can be seen


MAX_LISTED = 3  # places or names in one reason
_UNKNOWN, _UNFIT = Fitness.UNKNOWN, Fitness.UNFIT


class Cause(Enum):
    """A code never changes its meaning. docs/causes.md is made from this table."""

    NO_GRAPH_FORM = _UNFIT, "graphsafe knows no graph form of the faulty code"
    USE_HAS_NO_FORM = _UNFIT, "A value that would become a tensor reaches a use with no graph form"
    ON_HOST = _UNFIT, "A call needs values on the host, or works only eagerly"
    RUNS_ONCE = _UNFIT, "A Python effect would happen once, at trace time"
    SHOWN_ONCE = _UNFIT, "A message would be shown once, at trace time"
    STALE_READ = _UNFIT, "The graph would keep a Python value that changes later"
    LOST_ERROR = _UNFIT, "A handler could not catch the error of a graph"
    NEEDS_VALUE = _UNFIT, "Python needs a value where a graph has only a tensor"
    PYTHON_OBJECT = _UNFIT, "A tensor cannot hold, or choose between, these Python values"
    DTYPES_DIFFER = _UNFIT, "Values that must share a dtype do not"
    SHAPES_DIFFER = _UNFIT, "Values that must share a shape do not"
    NEVER_MATCHES = _UNFIT, "The eager code compares values that are never equal"
    TOO_NARROW = _UNFIT, "A Python number does not fit the dtype that it meets"
    UNSET_NAME = _UNFIT, "A name has no value on one path"
    LEAVES_EARLY = _UNFIT, "A `return` or `break` has no graph form there"
    NO_AUTOGRAPH = _UNFIT, "AutoGraph gives up on this code"
    LIST_IN_USE = _UNFIT, "A list is used as one while it grows, or an iterator is read twice"
    SHARED_MEMORY = _UNFIT, "Another name would not see the change"
    OUTLIVES_TRACE = _UNFIT, "A symbolic tensor would be kept outside its graph"
    NOT_STATIC = _UNFIT, "A length or a rank must be static, and is not"
    NOT_UNDER_XLA = _UNFIT, "XLA cannot compile the graph form"
    BREAKS_TARGET = _UNFIT, "The graph form fails where the project converts, saves or runs it"
    MAKES_VARIABLES = _UNFIT, "A graph may create variables on its first call only"
    RUNS_TWICE = (
        _UNFIT,
        "The graph form would compute something again, out of turn, or where it did not",
    )
    CALLERS_DIFFER = _UNFIT, "Its callers need different forms"
    NOT_EVIDENT = _UNFIT, "The code always fails, and has no one evident meaning"
    NOT_SERIALIZABLE = _UNFIT, "A dataset is endless, nested or ragged"
    NOT_AT_HAND = _UNFIT, "The new code has no place to stand, or no name for what it needs"
    RETRACES = _UNFIT, "Its callers would have it traced again and again"
    SLOWER = _UNFIT, "The graph would be slower than the eager code"
    NEW_GRADIENT = _UNFIT, "A gradient would flow where it is cut today"
    ON_PURPOSE = _UNFIT, "The owner keeps it eager, or has switched a finding off"
    DISPROVED = _UNFIT, "With `--run`, the owner's command did not show the change to be equal"
    INTERNAL = _UNFIT, "graphsafe failed, or could not write the file"
    CODE_UNSEEN = _UNKNOWN, "Some code is out of sight, or could not be followed"
    CALLERS_UNSEEN = _UNKNOWN, "Other callers would get a tensor, or miss a change"
    VALUE_UNSEEN = _UNKNOWN, "What a value holds is out of sight"
    DTYPE_UNSEEN = _UNKNOWN, "A dtype is out of sight"
    RANK_UNSEEN = _UNKNOWN, "A rank is out of sight"
    SHAPE_UNSEEN = _UNKNOWN, "Shapes may differ, or may not be static"
    MAY_GO_STALE = _UNKNOWN, "A store elsewhere may change a Python value that the graph keeps"
    WRITE_UNSEEN = _UNKNOWN, "A store that cannot be resolved, or code out of sight, may change it"
    VALUE_LOST = _UNKNOWN, "The analysis gave up on a value, so some of its uses are out of sight"
    NAN_DIFFERS = _UNKNOWN, "The two forms treat NaN differently"
    DENSE_GRADIENT = _UNKNOWN, "A sparse gradient turns dense, which changes its norm"
    ZERO_GRADIENT = (
        _UNKNOWN,
        "A gradient of None turns into zeros, or zeros into None",
    )
    MAY_BE_ARRAY = _UNKNOWN, "An argument may be a NumPy array, which a graph gets as a tensor"
    SECOND_MODEL = _UNKNOWN, "A second call may bring new variables"
    ERROR_DIFFERS = _UNKNOWN, "On some inputs only one of the two forms raises"
    XLA_DIFFERS = _UNKNOWN, "XLA drops checks, and some gradients"
    OTHER_STREAM = (
        _UNKNOWN,
        "TensorFlow has its own random numbers and its own order of clock reads",
    )
    TEXT_DIFFERS = _UNKNOWN, "tf.strings and Python differ on some texts"
    ROUNDING = _UNKNOWN, "A result may round the other way"
    EDGE_DIFFERS = _UNKNOWN, "NaN, infinity or an empty array gives another result"
    TYPE_CHANGES = _UNKNOWN, "An object changes its type, or stops changing"
    HIDES_FAULT = _UNKNOWN, "The crash hides a silent fault that has no safe fix"
    A_CHOICE = _UNKNOWN, "The fix picks one of several meanings"

    def __init__(self, fitness: Fitness, meaning: str) -> None:
        self.fitness, self.meaning = fitness, meaning
        self.code = self.name.lower().replace("_", "-")


Reason = tuple[Cause, str]


class Objection(NamedTuple):
    """One that stops a change is a refusal, and one that only makes it unsafe a doubt."""

    cause: Cause
    reason: str
    module: Module
    node: ast.AST
    call: str = ""  # how to name the place, where its own spelling would not do


Objections = Iterator[Objection]


def verdict(objections: Iterable[Objection]) -> Fitness:
    return max((each.cause.fitness for each in objections), default=Fitness.FIT)


class Refusal(Exception):
    """No fix can be written."""

    def __init__(
        self, cause: Cause, reason: str, module: Module, node: ast.AST, call: str = ""
    ) -> None:
        super().__init__(reason)
        self.objection = Objection(cause, reason, module, node, call)


def spelling(module: Module, node: ast.AST) -> str:
    """A short piece of code that tells a reader which node is meant."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return node.name
    if isinstance(node, ast.Lambda | ast.arg):
        return getattr(node, "arg", "lambda")
    if isinstance(node, ast.stmt | ast.ExceptHandler):
        return spelling_of_line(module.source.lines[node.lineno - 1])
    return _shortened(ast.unparse(node.func if isinstance(node, ast.Call) else node))


def spelling_of_line(line: str) -> str:
    return _shortened(line.partition("  #")[0].strip().rstrip(":"))


def _shortened(text: str) -> str:
    return text if len(text) <= 48 else text[:45] + "..."


def note(objections: Iterable[Objection]) -> str:
    """Every reason, once."""
    return "; ".join(dict.fromkeys(each.reason for each in objections))


def place(module: Module, node: ast.AST) -> str:
    line = module.source.locate(vars(node).get("lineno", 1))[1]
    return f"`{spelling(module, node)}` ({module.path.name}:{line})"


def codes(objections: Iterable[Objection]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.cause.code for each in objections))


def listed(items: list[str]) -> str:
    more = f" and {len(items) - MAX_LISTED} more" * (len(items) > MAX_LISTED)
    return ", ".join(items[:MAX_LISTED]) + more
