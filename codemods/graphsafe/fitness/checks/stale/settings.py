"""Changes of what a graph reads without naming it: settings of Keras, and bound arguments."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import TraceKind
from graphsafe.analysis.domain.values import (
    Function,
    Partial,
    Unknown,
    Value,
    Wrapped,
)
from graphsafe.analysis.domain.world import ANY_ATTRIBUTE, COMPILED, CONTENTS, LAYERS, Write
from graphsafe.analysis.models import keras
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks.stale import stores, timing
from graphsafe.fitness.checks.stale.stores import Change, first_late, outside
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import Region, options_of, value_at

# Attributes of Keras objects: those kept in a variable, those that no graph reads, and settings.
RATES = ("learning_rate", "lr")
_UNTRACED = ("stop_training", "run_eagerly", "history", "name", "_name")
_SETTINGS = ("trainable", "rate", "momentum", "activation")
_COMPILED_PARTS = (
    "compiled_loss", "compiled_metrics", "compute_loss", "compute_metrics", "loss", "metrics",
    "optimizer", "test_step", "train_step",
)  # fmt: skip


def changes_of_settings(clock: timing.Timing, held: set[Value]) -> Iterator[Change]:
    """Keras reads `trainable`, a rate or a momentum while it is traced."""
    by_owner, unseen = clock.region.analysis.remembering(_settings)()
    sure = sorted(each for owner in held for each in by_owner.get(owner, {}).items())
    for write in outside(clock.region, (write for _, write in sure)):
        yield Change(Cause.STALE_READ, write.frame.module, write.node)
    for cause, writes in unseen.items():
        for write in first_late(clock, writes):
            yield Change(cause, write.frame.module, write.node)
    for write in stores.writes_to(clock.region, LAYERS, COMPILED):
        if write.method and write.owner in held:
            if write.name == COMPILED and _uses_what_is_compiled(clock.region):
                yield Change(Cause.STALE_READ, write.frame.module, write.node)
            elif not write.is_sure:
                yield Change(Cause.WRITE_UNSEEN, write.frame.module, write.node)


def _uses_what_is_compiled(region: Region) -> bool:
    """`compile` renews the graphs of Keras itself, and no tf.function."""
    return TraceKind.FUNCTION in region.analysis.kinds_entering(region.entries) and any(
        isinstance(node, ast.Attribute)
        and node.attr in _COMPILED_PARTS
        and keras.kind_of(value_at(frame, node.value)) == "model"
        for frame, node in region.nodes()
    )


def _settings(analysis: Analysis) -> tuple[dict[Value, dict[int, Write]], dict[Cause, list[Write]]]:
    """The stores that may be to a setting: by their object and their turn, or else by their cause."""
    by_owner: dict[Value, dict[int, Write]] = defaultdict(dict)
    unseen = defaultdict(list)
    names = sorted(set(analysis.world.writes.by_name) - {COMPILED, CONTENTS, *RATES, *_UNTRACED})
    writes = (write for name in names for write in stores.to_name(analysis, name) if write.is_sure)
    for turn, (write, owner) in enumerate((w, o) for w in writes for o in options_of(w.owner)):
        is_setting = write.name in _SETTINGS or bool(write.method)
        if isinstance(owner, Unknown):
            is_likely = is_setting or _is_reached_by_keras(write)
            unseen[Cause.MAY_GO_STALE if is_likely else Cause.WRITE_UNSEEN].append(write)
        elif is_setting or not getattr(owner, "cls", None):
            by_owner[owner][turn] = write
    return by_owner, unseen


def _is_reached_by_keras(write: Write) -> bool:
    root = write.frame.env.get(timing.root_name(write.node))
    bases = getattr(getattr(root, "cls", None), "external_bases", [getattr(root, "external", "")])
    return any(base.startswith("keras.") for base in bases)


def changes_of_functions(region: Region) -> Iterator[Change]:
    """A function's defaults and a partial's arguments reach the graph as parameters."""
    own = {frame.node for frame in region.frames}
    for function, write in region.analysis.remembering(_stores_to_functions)():
        if function.node in own and write.frame not in region.frames:
            yield Change(Cause.MAY_GO_STALE, write.frame.module, write.node)


def _stores_to_functions(analysis: Analysis) -> list[tuple[Function, Write]]:
    found = []
    for name in (ANY_ATTRIBUTE, "__defaults__", "__kwdefaults__", "__code__"):
        for write in stores.to_name(analysis, name):
            function: Value | None = write.owner
            while isinstance(function, Partial | Wrapped):
                function = function.function
            if isinstance(function, Function):
                found.append((function, write))
    return found
