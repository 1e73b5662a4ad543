"""Decide whether the rewritten function does on one real call what the original does."""

from __future__ import annotations

import time
import traceback
from dataclasses import dataclass, replace

import tensorflow as tf

from .. import session, slots
from ..comparing import draws, outcomes
from ..comparing.compare import differ, is_float_tensor, leaves, plain
from ..comparing.outcomes import Opaque, Outcome
from ..hooks import Arguments
from ..recording.context import Context
from ..recording.handlers import catching
from ..recording.samples import Sample
from ..recording.sandbox import Generators
from ..recording.state import is_symbolic
from . import sides
from .graphs import Graph
from .replay import NoGradient, Replay

ENOUGH_DRAWS = ((400, 0.0), (200, 1.5), (48, 6.0))  # so many, once so many seconds have passed
MAX_SECONDS_OF_DRAWS = 30.0
_ANSWERS = (LookupError, ArithmeticError, AssertionError, tf.errors.OpError)
SECONDS_WORTH_REPEATING = 0.02  # one run of a call this short is no measure of it


@dataclass
class Judgement:
    verdict: str
    detail: str = ""
    speedup: float | None = None
    is_random: bool = False
    graph: Graph | None = None
    one_sided: str = ""  # only the original raises, which counts if it answers other calls


class Trial:
    """`arguments` and `context` are the rewritten side's, where the caller has changed too.

    A call `is_vouched_for` if its caller came out equal. Then only its values count.
    """

    def __init__(
        self,
        sample: Sample,
        arguments: Arguments | None = None,
        context: Context | None = None,
        as_graph: bool = True,
        is_vouched_for: bool = False,
    ) -> None:
        self.sample, self.entry = sample, sample.hook.entry
        self._arguments, self._context = arguments or sample.arguments, context or sample.context
        self._as_graph = as_graph and self.entry["as_graph"] and not sample.is_escaped
        self._is_strict = not is_vouched_for

    def run(self) -> Judgement:
        if self.sample.before.obstacle:
            return Judgement("inconclusive", self.sample.before.obstacle)
        replay = Replay(self.sample, self._arguments, self._context)
        judgement = self._judge(replay, fresh=False)
        is_reused = replay.graph is not None and replay.graph.calls > 1
        if judgement.verdict != "equal" and is_reused and not self._keeps_its_trace():
            replay = Replay(self.sample, self._arguments, self._context)
            judgement = self._judge(replay, fresh=True)
        judgement.graph = replay.graph
        return judgement

    def _keeps_its_trace(self) -> bool:
        """If nothing in the program does, a value that has gone stale is no fault."""
        is_decorated = sides.is_tf_function(self.sample.hook.both_sides()[1])
        return self._context.kind != "direct" or is_decorated

    def _judge(self, replay: Replay, fresh: bool) -> Judgement:
        generators = Generators(replay.state)
        expected = first = replay.original()
        drew_on_host = generators.have_moved()
        if self._is_strict:
            replay.note_effects()
        try:
            replay.trace(self._as_graph, fresh)
        except Exception as error:
            return self._when_raised(expected, Outcome(error=error), while_tracing=True)
        actual = replay.rewritten()
        if not expected.error and not actual.error:  # these runs have warmed both sides up
            if self._compares_gradients(replay):
                replay.choose_sources(expected)
            self._drop_setup_effects(replay)
            expected, actual = replay.original(), replay.rewritten()
        if expected.error or actual.error:
            return self._when_raised(expected, actual, while_tracing=False)
        drew = drew_on_host or replay.original_run.drew or replay.rewritten_run.drew
        if not drew and outcomes.update_difference(expected, actual, replay.before):
            expected.noise = replay.noise_in_updates(expected)
        found = self._difference(expected, actual)
        if found and expected.opaque():
            return _when_opaque(expected)
        if expected.is_empty() and not found:
            return Judgement("inconclusive", "it returns nothing and changes no state")
        first.effects = expected.effects  # they were not known yet
        if drew or draws.vary([first, expected]) or (found and _varies(replay, expected, actual)):
            judgement = self._judge_draws(replay, drew_on_host)
        elif found or not sides.forms.get(self.sample.hook.number):
            judgement = Judgement("differs" if found else "equal", found)
        else:
            judgement = Judgement("equal", "the original fails on tensors, so it got Python values")
        if judgement.verdict == "equal" and replay.graph:
            judgement.speedup = _speedup(replay, expected, actual)
        elif judgement.verdict == "equal":
            judgement.detail = judgement.detail or "no graph runs it, so both sides ran eagerly"
        return judgement

    def _when_raised(self, expected: Outcome, actual: Outcome, while_tracing: bool) -> Judgement:
        """An error that the program catches is part of what the function means."""
        judgement, wanted, got = (
            _when_raised(expected, actual, while_tracing),
            expected.error,
            actual.error,
        )
        around = self.sample.handlers if self._is_strict else []
        if judgement.verdict != "inconclusive" or wanted is None:
            return judgement
        handler = catching(around, wanted)
        if got is None and (handler or not isinstance(wanted, sides.CANNOT_TAKE_TENSORS)):
            detail = f"it returns, where the original raises {session.describe(wanted)}"
            return Judgement("differs", detail) if handler else replace(judgement, one_sided=detail)
        if got and (other := catching(around, got)) is not handler:
            raises = f"it raises {type(got).__name__} for {type(wanted).__name__}"
            caught = (
                f"`except {handler.text}` no longer catches"
                if handler
                else f"`except {other and other.text}` now catches"
            )
            return Judgement("differs", f"{raises}, which {caught}")
        return judgement

    def _compares_gradients(self, replay: Replay) -> bool:
        takes_floats = sides.forms.get(self.sample.hook.number, 0) <= 1
        # XLA lacks some gradients, and none passes through a variable that replaces Python state.
        # Either matters only where the program takes one.
        is_limited = self._context.jit_compile or (replay.places and replay.state.added)
        is_possible = self.sample.is_taped or not is_limited
        is_wanted = self._context.gradients and (self.entry["gradients"] or self.sample.is_taped)
        return all((self._as_graph, self._is_strict, takes_floats, is_possible, is_wanted))

    def _drop_setup_effects(self, replay: Replay) -> None:
        """To fill a cache, or keep a tensor for later in the same trace, works in a graph too."""
        if not replay.places or not replay.graph:
            return
        once = replay.original().effects
        replay.call_original()
        twice = replay.read_places()
        for name in set(once) & set(replay.graph.set_when_traced):
            traced = replay.graph.set_when_traced[name]
            made = [leaf.value for leaf in leaves(traced) if isinstance(leaf, Opaque)]
            if any(map(is_symbolic, made)):
                is_setup = self._context.kind == "keras" or not self.entry["is_new_graph"]
                is_setup = is_setup and not differ(once[name], twice[name])
            else:
                is_setup = any(value is not slots.MISSING for value in made) or not (
                    differ(once[name], twice[name]) or differ(once[name], traced)
                )
            if is_setup:
                del replay.places[name]

    def _difference(self, expected: Outcome, actual: Outcome) -> str:
        inputs = outcomes.largest(plain(list(filter(is_float_tensor, leaves(self._arguments)))))
        return (
            outcomes.result_difference(expected, actual, inputs, self._is_strict)
            or outcomes.update_difference(expected, actual, self.sample.before)
            or outcomes.effect_difference(expected, actual)
            or outcomes.gradient_difference(expected, actual)
        )

    def _judge_draws(self, replay: Replay, drew_on_host: bool) -> Judgement:
        """The two sides take turns, so that a clock is not mistaken for a difference."""
        replay.is_drawing, start = True, time.monotonic()
        wanted: list[Outcome] = []
        got: list[Outcome] = []
        while True:
            spent = time.monotonic() - start
            if any(len(got) >= count and spent >= seconds for count, seconds in ENOUGH_DRAWS):
                break
            if spent > MAX_SECONDS_OF_DRAWS:
                return Judgement("inconclusive", "it is random, and too slow to draw from often")
            wanted.append(draws.thinned(replay.original()))
            got.append(draws.thinned(replay.rewritten()))
            if wanted[-1].error or got[-1].error:
                return self._when_raised(wanted[-1], got[-1], while_tracing=False)
        if not draws.vary(wanted):
            found = [self._difference(wanted[0], outcome) for outcome in got]
            if draws.is_telling(sum(map(bool, found)), len(got)):
                return Judgement("differs", next(filter(None, found)))
            if any(found):
                return Judgement("inconclusive", "a rare draw changes the result of the graph")
            return Judgement("equal")
        verdict, detail = draws.compare(wanted, got, self._is_strict)
        if verdict != "differs" and drew_on_host and replay.graph and replay.graph.drew_when_traced:
            verdict, detail = "differs", "a draw is frozen: it is made once, while tracing"
        detail = detail or "random, so dtype, shape, range and variation were compared"
        return Judgement(verdict, detail, is_random=True)


def _speedup(replay: Replay, expected: Outcome, actual: Outcome) -> float:
    replay.sources = {}
    repeats = range(3 if expected.seconds < SECONDS_WORTH_REPEATING else 0)
    eager = [expected, *(replay.original() for _ in repeats)]
    graph = [actual, *(replay.rewritten() for _ in repeats)]
    best = [min(run.seconds for run in runs if not run.error) for runs in (eager, graph)]
    return best[0] / max(best[1], 1e-9)


def _varies(replay: Replay, expected: Outcome, actual: Outcome) -> bool:
    """Whether a clock, or a generator that was not seen to draw, explains a difference."""
    seeds = [name for name, v in replay.state.variables if id(v) in replay.state.seeds]
    ours, theirs = ({name: side.updates.get(name) for name in seeds} for side in (expected, actual))
    if differ(ours, theirs):
        return True
    return draws.vary([expected, replay.original(), replay.original()])


def _when_opaque(expected: Outcome) -> Judgement:
    return Judgement("inconclusive", f"it returns {expected.opaque()}, which cannot be compared")


def _when_raised(expected: Outcome, actual: Outcome, while_tracing: bool) -> Judgement:
    wanted, got = expected.error, actual.error
    if expected.opaque():  # it builds a model, say, which is no work for a graph
        return _when_opaque(expected)
    if isinstance(got, NoGradient):
        return Judgement("fails", f"its gradient cannot be taken: {got}")
    if got and (wanted is None or (while_tracing and not _is_like(got, wanted))):
        return Judgement("fails", session.describe(got))
    assert wanted
    if not _is_an_answer(wanted):
        return Judgement("inconclusive", f"the original has no answer: {session.describe(wanted)}")
    if got:
        return Judgement("inconclusive", f"both sides raise {session.describe(wanted)}")
    return Judgement("differs", f"it returns, where the original raises {session.describe(wanted)}")


def _is_an_answer(error: Exception) -> bool:
    """A missing key or a failed check is what the function means. A misused library is not."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_raised = session.is_users_file(last.filename) and (last.line or "").startswith("raise")
    return is_raised or isinstance(error, _ANSWERS) or "is not in list" in str(error)


def _is_like(got: Exception, wanted: Exception) -> bool:
    """A check of shapes raises ValueError while tracing, and an op's error when run eagerly."""
    if isinstance(wanted, sides.CANNOT_TAKE_TENSORS):
        return False
    return isinstance(got, ValueError if isinstance(wanted, tf.errors.OpError) else type(wanted))
