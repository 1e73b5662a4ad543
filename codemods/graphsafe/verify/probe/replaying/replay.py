"""Run either side on one recorded call, each time from the recorded state."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import session, slots
from ..comparing import outcomes
from ..comparing.compare import is_float_tensor, plain
from ..comparing.outcomes import Outcome, observed
from ..hooks import Arguments
from ..recording.context import Context
from ..recording.samples import Sample, named
from ..recording.sandbox import Generators, running
from ..recording.snapshot import Snapshot
from ..slots import MISSING
from ..trees import children, is_tensor, leaves, mapped, tensors_in
from . import sides
from .counterparts import carry_over
from .eager import from_numpy
from .graphs import Graph, gradients_of, graph_for, with_losses


class NoGradient(Exception):
    """The graph runs, but its gradient cannot be taken."""


class Replay:
    """`arguments` and `context` are those of the rewritten side."""

    def __init__(self, sample: Sample, arguments: Arguments, context: Context) -> None:
        self.sample, self.arguments, self.context = sample, arguments, context
        self.hook, self.before, self.state = sample.hook, sample.before, sample.before.state
        self.graph: Graph | None = None
        self.original_run = session.Run(session.ORIGINAL)
        self.rewritten_run = session.Run(session.REWRITTEN)
        self.places: dict[str, tuple[Any, Any]] = {}  # the Python state that the original sets
        self.sources: dict[str, Any] = {}  # what to differentiate by
        self.is_drawing = False  # generators go on from run to run

    def _rewind(self) -> None:
        self.before.restore(seeds=not self.is_drawing)

    def call_original(self) -> Any:
        hook, arguments = self.hook, self.sample.arguments
        with running(self.original_run):
            return with_losses(hook, arguments, lambda: sides.call_original(hook, arguments))

    def original(self) -> Outcome:
        self._rewind()
        with running(self.original_run):
            outcome = self._outcome(self.call_original, {})
        if self.sources and not outcome.error:
            self._rewind()
            try:
                sources = list(self.sources.values())
                found = gradients_of(lambda: self._differentiated(self.call_original()), sources)
                for name, source, gradient in zip(self.sources, sources, found):
                    # A py_function gives a scalar zero for a gradient that it lacks.
                    outcome.gradients[name] = plain(tf.broadcast_to(gradient, tf.shape(source)))
            except Exception:  # the original has no gradient, so no caller can be using one
                self.sources = {}
        return outcome

    def _outcome(self, call: Callable[[], Any], counterparts: dict[int, Any]) -> Outcome:
        start = time.perf_counter()
        try:
            result = call()
            outcome = Outcome(seconds=time.perf_counter() - start)
            outcome.is_tuple = isinstance(result, tuple) and any(map(is_tensor, result))
            if self.context.takes_result_of == self.hook.number:  # a list's items are components
                outcome.is_tuple = isinstance(result, (list, tuple))
            outcome.result = observed(result)
        except Exception as error:
            return Outcome(error=error)
        skipped = self.state.added | (self.state.seeds if self.is_drawing else set())
        outcome.updates = outcomes.updates_since(self.before, counterparts, skipped)
        outcome.effects = self.read_places()
        return outcome

    def noise_in_updates(self, expected: Outcome) -> dict[str, float]:
        """Adam blows up a gradient that is only rounding error, as a bias's is before batch norm.

        So see how far the original's own updates move when the weights change in their last bit.
        """
        noise: dict[str, float] = {}
        for sign in (1, -1, 2, -2):
            self._rewind()
            for _, variable in self.state.variables:
                if variable.trainable and variable.dtype == tf.float32:
                    variable.assign(variable * (1 + sign * 2.0**-23))
            nudged = Snapshot(self.state)
            with contextlib.suppress(Exception):
                self.call_original()
            for name, update in outcomes.updates_since(nudged, {}, set()).items():
                if name in expected.updates and update.dtype.kind == "f":
                    moved = outcomes.largest(update - expected.updates[name])
                    noise[name] = max(moved, noise.get(name, 0.0))
        return noise

    def read_places(self) -> dict[str, Any]:
        return {name: outcomes.read_place(*place) for name, place in self.places.items()}

    def note_effects(self) -> None:
        """Call this after the original. A graph gets copies of the containers of its tensors."""
        self.places = outcomes.effects_since(self.before, _holders(self.sample.arguments))

    def trace(self, as_graph: bool, fresh: bool) -> None:
        """This is apart from running, since what Python does while tracing happens only once."""
        self._rewind()
        carry_over(self.state)
        with slots.applied(self.state.overrides):
            is_decorated = sides.is_tf_function(self.hook.rewritten())
            if is_decorated or (as_graph and self.context.converts_arrays):
                self.arguments = mapped(from_numpy, self.arguments)
            if not as_graph:
                return
            graph = self.graph = graph_for(self.hook, self.arguments, self.context, fresh)
            graph.calls += 1
            self.rewritten_run = graph.run
            if graph.kept is None:
                generators = Generators(self.state)
                graph.trace()
                graph.drew_when_traced = generators.have_moved()
                graph.kept = Snapshot(self.state)
                graph.set_when_traced = self.read_places()

    def rewritten(self) -> Outcome:
        tensors = tensors_in(self.arguments)

        def call() -> Any:
            if self.graph:
                return self.graph(tensors)
            return sides.trace(self.hook, session.REWRITTEN, self.arguments, converts=False)

        self._rewind()
        counterparts = carry_over(self.state)
        with slots.applied(self.state.overrides), running(self.rewritten_run):
            outcome = self._outcome(call, counterparts)
        if self.graph and self.sources and not outcome.error:
            try:
                outcome.gradients = self._gradients(self.graph, tensors)
            except Exception as error:
                outcome.error = NoGradient(session.describe(error))
        return outcome

    def _gradients(self, graph: Graph, tensors: list[Any]) -> dict[str, Any]:
        self._rewind()
        counterparts = carry_over(self.state)
        sources = {name: counterparts.get(id(v), v) for name, v in self.sources.items()}
        variables = [source for source in sources.values() if not is_tensor(source)]
        with slots.applied(self.state.overrides):
            found = graph.gradients(tensors, variables, self._differentiated)
        totals: dict[int, Any] = {}  # a tensor that is passed twice is two inputs of the graph
        for source, gradient in zip([*filter(is_float_tensor, tensors), *variables], found):
            totals[id(source)] = totals.get(id(source), 0) + gradient
        return {name: plain(totals[id(source)]) for name, source in sources.items()}

    def _differentiated(self, result: Any) -> Any:
        """Eager callers convert what was no tensor before, so without a tape it has no gradient."""
        assert self.graph
        if self.graph.mask is MISSING:  # settled once, since the gradient's trace is kept
            is_converted = self.hook.entry["is_new_graph"] and not self.sample.is_taped
            self.graph.mask = result if is_converted else None
        return result if self.graph.mask is None else _where_tensors(self.graph.mask, result)

    def choose_sources(self, expected: Outcome) -> None:
        """The float arguments and the weights. A step that trains shows gradients in its updates."""
        weights = {
            name: variable
            for name, variable in self.state.variables
            if is_float_tensor(variable) and variable.trainable
            if id(variable) not in self.state.added
        }
        if not weights.keys().isdisjoint(expected.updates):
            return
        passed = set(map(id, tensors_in(self.arguments)))
        for name, value in named(self.hook, self.sample.arguments).items():
            for index, leaf in enumerate(leaves(value)):
                if id(leaf) in passed and is_float_tensor(leaf):
                    self.sources[name if leaf is value else f"{name}[{index}]"] = leaf
        self.sources.update(weights)


def _where_tensors(like: Any, result: Any) -> Any:
    parts, items = children(like), children(result)
    if isinstance(like, dict) and isinstance(result, dict):
        return {key: _where_tensors(like.get(key), item) for key, item in result.items()}
    if parts is not None and items is not None and len(parts) == len(items):
        return list(map(_where_tensors, parts, items))
    return result if any(map(tf.is_tensor, leaves(like))) else None


def _holders(value: Any) -> set[int]:
    items = children(value) or []
    inner = {holder for item in items for holder in _holders(item)}
    return inner | {id(value)} if inner or any(map(is_tensor, items)) else set()
