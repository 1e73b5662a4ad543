"""Choose which real calls to replay, and record each with the state that it read."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tensorflow.python.eager import record

from .. import session
from ..hooks import Arguments, Hook
from ..trees import fingerprint, is_tensor, leaves
from . import handlers
from .context import Context, is_in_py_function
from .sandbox import keras_scopes
from .settings import Settings
from .snapshot import Snapshot
from .state import State

FIRST_CALLS = 32
MAX_CALLS = 48
TELLING_CALLS = 8  # besides those: after a setting has changed, or where the original raises
MAX_RECEIVERS = 4
COSTLY_CALLS = 3  # of a slow function, or a random one, which is replayed hundreds of times
SECONDS_PER_FUNCTION = 20
MAX_SECONDS_OF_A_CALL = 30


@dataclass
class Tally:
    """What has become of one function's calls in this process."""

    number: int
    calls: int = 0
    taken: int = 0
    is_random: bool = False
    traces: int = 0
    seconds: float = 0.0
    was_traced: bool = False
    is_wrong: bool = False
    is_satisfied: bool = False
    signatures: set[Any] = field(default_factory=set)
    last: Any = None  # the latest judgement, which later calls beneath this function go by
    telling: int = 0
    settings: dict[int, Settings] = field(default_factory=dict)  # by the receiver, if any

    def wants_telling_call(self) -> bool:
        self.telling += 1
        return self.telling <= TELLING_CALLS and not self.is_wrong

    def wants(self, arguments: Arguments) -> bool:
        """The first calls; after them, new signatures and ever rarer later calls."""
        self.calls += 1
        if self.calls == 1:
            session.log("reached", hook=self.number)
        is_costly = self.is_random or self.seconds > SECONDS_PER_FUNCTION
        is_spent = is_costly and self.taken >= COSTLY_CALLS
        is_over = self.is_wrong or is_spent or self.taken >= MAX_CALLS
        if not self.is_satisfied and (is_over or self.calls > FIRST_CALLS):
            self.is_satisfied = True
            session.log("sampled", hook=self.number)
        if is_over:
            return False
        signature = fingerprint([v for v in leaves(arguments) if is_tensor(v) or v is True])
        is_new = signature not in self.signatures
        self.signatures.add(signature)
        is_wanted = is_new or self.calls <= FIRST_CALLS or self.calls & (self.calls - 1) == 0
        self.taken += is_wanted
        return is_wanted


tallies: dict[int, Tally] = {}


def tally_of(hook: Hook) -> Tally:
    return tallies.setdefault(hook.number, Tally(hook.number))


def named(hook: Hook, arguments: Arguments) -> dict[str, Any]:
    """The arguments, in order, under their parameters' names."""
    try:
        parameters = inspect.signature(hook.original).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except (TypeError, ValueError):
        names = []
    names += [f"argument {index + 1}" for index in range(len(names), len(arguments[0]))]
    return {**dict(zip(names, arguments[0])), **arguments[1]}


def state_of(hook: Hook, arguments: Arguments) -> State:
    return State({**named(hook, arguments), "the function": hook.both_sides()})


def sample_of(hook: Hook, arguments: Arguments, context: Callable[[], Context]) -> Sample | None:
    """A record of the call that is about to run, if it is one to replay."""
    tally = tally_of(hook)
    receiver = id(arguments[0][0]) if hook.entry["is_method"] and arguments[0] else 0
    has_changed = receiver in tally.settings and tally.settings[receiver].have_changed()
    if not (tally.wants(arguments) or (has_changed and tally.wants_telling_call())):
        return None
    sample = Sample.take(hook, arguments, context())
    # The first call may build layers, so the second has all the state.
    if sample and (tally.calls == 2 or receiver not in tally.settings):
        if receiver in tally.settings or len(tally.settings) < MAX_RECEIVERS:
            tally.settings[receiver] = Settings(sample.before.state)
    return sample


class Sample:
    """One real call."""

    def __init__(self, hook: Hook, arguments: Arguments, context: Context) -> None:
        self.hook, self.arguments, self.context = hook, arguments, context
        self.call = tally_of(hook).calls
        self.scopes, self.handlers = keras_scopes(), handlers.around()
        self.is_escaped = hook.entry["is_escaped"] and is_in_py_function()
        self.is_taped = context.kind != "data" and bool(record.could_possibly_record())
        self.before = Snapshot(state_of(hook, arguments))
        self._start = time.monotonic()

    @classmethod
    def take(cls, hook: Hook, arguments: Arguments, context: Context) -> Sample | None:
        if any(type(leaf).__name__ == "KerasTensor" for leaf in leaves(arguments)):
            return None
        try:
            return cls(hook, arguments, context)
        except Exception as error:  # the program must go on
            session.log("judged", hook=hook.number, verdict="inconclusive", detail=_unsaved(error))
            return None

    def finish(self) -> None:
        """A call that builds layers or an optimizer is replayed on what it built."""
        seconds = time.monotonic() - self._start
        try:
            state = state_of(self.hook, self.arguments)
            if len(state.variables) > len(self.before.state.variables):
                self.before = Snapshot(state)
        except Exception as error:
            self.before.obstacle = _unsaved(error)
        if seconds > MAX_SECONDS_OF_A_CALL:
            self.before.obstacle = f"a call takes {seconds:.0f} seconds, too long to repeat"


def _unsaved(error: Exception) -> str:
    return f"its state could not be saved: {session.describe(error)}"
