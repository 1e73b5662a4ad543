"""A tf.function that meets a new optimizer or an unbuilt layer after its first call."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, combinations, takewhile
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard, Witness
from graphsafe.analysis.domain.values import (
    External,
    Function,
    Instance,
    Method,
    Value,
    Wrapped,
    is_symbolic,
    known,
    parts,
)
from graphsafe.analysis.models.targets import held_by
from graphsafe.analysis.program.flow import block_of, contains
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.scopes import class_member
from graphsafe.analysis.state.calls import (
    Calls,
    Path,
    around,
    called_value,
    given_values,
    is_made_above,
    maker_of,
)
from graphsafe.inputs.source import position
from graphsafe.knowledge import tracers

_APPLIES = ("apply_gradients", "apply", "minimize")
_BUILDS_NOTHING = ("compile", "add", "append", "keras.Sequential", "tf.train.Checkpoint")
_GIVES_SHAPE = ("input_shape", "input_dim", "batch_input_shape", "input_length")
_CHOICES = (ast.If, ast.IfExp, ast.Try, ast.Match)


class _Use(NamedTuple):
    """One call of a tf.function, with each object whose variables its trace would create."""

    path: Path
    entry: Frame
    builds: dict[Instance, Witness]

    @property
    def call(self) -> Witness:
        frame, site = next(iter(self.path.items()))
        return Witness(site, frame)


def events(calls: Calls) -> Iterator[Event]:
    for (_, maker), links in _calls_by_function(calls).items():
        paths = [(calls.path(caller, site), entry) for caller, site, entry in links]
        if len(paths) == 1 and not any(
            chain(_loops(paths[0][0], maker), _called_twice(calls, paths[0][0], maker))
        ):
            continue
        uses = [
            _Use(path, entry, _builds(entry)) for path, entry in paths if is_made_above(path, maker)
        ]
        entries = {use.entry for use in uses}
        for use, owner in _late(calls, uses, maker):
            if not _may_be_built(calls, owner, entries):
                node, frame = use.builds[owner]
                yield Event(Hazard.LATE_VARIABLE, node, frame, (owner,), witness=use.call)
                break


def _calls_by_function(
    calls: Calls,
) -> dict[tuple[Wrapped, Witness], list[tuple[Frame, ast.AST, Frame]]]:
    found = defaultdict(list)
    for entry in calls.traces_entering:
        for caller, site in calls.callers.get(entry, ()):
            if made := maker_of(caller, site):
                found[made].append((caller, site, entry))
    return found


def _loops(path: Path, maker: Witness) -> Iterator[tuple[Frame, ast.AST]]:
    """Those that repeat a call, but not the making of its function."""
    for frame, node in path.items():
        for loop in around(frame, node):
            if isinstance(loop, (ast.For, ast.While, ast.ListComp, ast.DictComp)):
                if not (frame is maker.frame and contains(loop, maker.node)):
                    yield frame, loop
        if frame is maker.frame:
            return


def _late(calls: Calls, uses: list[_Use], maker: Witness) -> Iterator[tuple[_Use, Instance]]:
    for pair in combinations(uses, 2):
        if order := _in_order(*pair):
            first, second = order
            earlier = (use for use in uses if use is not second and not _is_before(second, use))
            built = {_identity(calls, u, owner) for u in (first, *earlier) for owner in u.builds}
            for owner in second.builds:
                _, factory = identity = _identity(calls, second, owner)
                is_told_apart = factory or all(owner is not other for other, _ in built)
                if is_told_apart and built.isdisjoint((identity, (owner, None))):
                    yield second, owner
    for use in uses:
        given = (value for node, value in use.entry.facts.items() if isinstance(node, ast.arg))
        for owner in filter(held_by(*given).__contains__, use.builds) if use.builds else ():
            made = calls.path(owner.home, owner.site)
            if factory := _identity(calls, use, owner)[1]:
                made = calls.path(use.call.frame, factory)
            if any(
                _is_made_in(made, frame, loop) for frame, loop in _loops(use.path, maker)
            ) or any(
                f in made and not _is_chosen(made, calls.callers[f][0][0])
                for f in _called_twice(calls, use.path, maker)
            ):
                yield use, owner


def _called_twice(calls: Calls, path: Path, maker: Witness) -> Iterator[Frame]:
    """The functions on the way that one block calls twice, while the tf.function stays."""
    for frame in takewhile(lambda each: each is not maker.frame, path):
        blocks = [
            caller.module.parent(caller.module.statement_of(site))
            for caller, site in calls.callers.get(frame, ())
            if site in caller.facts
            and not any(isinstance(a, _CHOICES) for a in around(caller, site))
        ]
        if len(set(blocks)) < len(blocks):
            yield frame


def _identity(calls: Calls, use: _Use, owner: Instance) -> tuple[Instance, ast.AST | None]:
    """One value stands for all that a factory makes, so add the call of it that gave this one."""
    site, frame = use.call
    below = calls.above([owner.home])
    makers = {node for node, callee in frame.callees if callee in below}
    flow = frame.module.flow_of(frame.node)
    for given in (*vars(site)["args"], *(keyword.value for keyword in vars(site)["keywords"])):
        if isinstance(given, ast.Name) and len(stores := flow.stores(given.id)) == 1:
            given = getattr(frame.module.parent(stores[0]), "value", None)
        if given in makers and owner in held_by(frame.facts[given]):
            is_kept = _is_chosen(calls.path(owner.home, owner.site), frame)
            return owner, None if is_kept else given
    return owner, None


def _is_before(first: _Use, second: _Use) -> bool:
    order = _in_order(first, second)
    return order is not None and order[0] is first


def _in_order(one: _Use, other: _Use) -> tuple[_Use, _Use] | None:
    """Both, the earlier first, if the earlier is sure to have run when the later does."""
    frame = next((each for each in one.path if each in other.path), None)
    if frame is None or not frame.facts or one.path[frame] is other.path[frame]:
        return None
    first, second = sorted((one, other), key=lambda use: position(use.path[frame]))
    if _is_chosen(first.path, frame):
        return None
    statement = frame.module.statement_of(first.path[frame])
    for inner in (statement, *around(frame, statement)):
        parent = frame.module.parent(inner)
        if not isinstance(inner, ast.stmt) or parent is None:
            return None
        if any(contains(each, second.path[frame]) for each in block_of(parent, inner)):
            return first, second
        if isinstance(parent, _CHOICES):
            return None
    return None


def _is_chosen(path: Path, top: Frame) -> bool:
    """Does a condition or a cache below `top` decide whether the place is reached?"""
    below = takewhile(lambda frame: frame is not top, path)
    return any(
        (frame.function is not None and frame.function.cached)
        or any(isinstance(above, _CHOICES) for above in around(frame, path[frame]))
        for frame in below
    )


def _is_made_in(made: Path, frame: Frame, loop: ast.AST) -> bool:
    body = getattr(loop, "body", None) or [getattr(loop, "elt", None) or vars(loop)["value"]]
    if frame not in made or not any(contains(part, made[frame]) for part in body):
        return False
    inside = takewhile(lambda above: above is not loop, around(frame, made[frame]))
    return not _is_chosen(made, frame) and not any(isinstance(each, _CHOICES) for each in inside)


def _builds(entry: Frame) -> dict[Instance, Witness]:
    found: dict[Instance, Witness] = {}
    frames = [entry]
    for frame in frames:
        frames += dict.fromkeys(c for _, c in frame.callees if c.traced and c not in frames)
        for node in frame.facts:
            for owner in _built_by(called_value(frame, node), frame.world.keras):
                if not owner.home.traced and node not in frame.spared:
                    found.setdefault(owner, Witness(node, frame))
    return found


def _built_by(callee: Value, keras: int) -> Iterator[Instance]:
    if isinstance(callee, Method) and isinstance(optimizer := callee.receiver, Instance):
        if callee.name in _APPLIES and optimizer.external.startswith("keras.optimizers."):
            momentum = optimizer.state.get("momentum") or _second_argument(optimizer)
            is_plain = optimizer.external.endswith(".SGD") and keras == 3
            if not is_plain or known(momentum, 0):
                yield optimizer
    elif isinstance(callee, Instance):
        build = class_member(callee.cls, "build") if callee.cls else None
        if tracers.WEIGHTED_LAYERS.match(callee.external) or (
            isinstance(build, Function)
            and any(getattr(node, "attr", "") == "add_weight" for node in walk(build.node))
        ):
            yield callee
        for layer in parts(callee.state["layers"]) if "layers" in callee.state else ():
            yield from _built_by(layer, keras)


def _second_argument(made: Instance) -> Value | None:
    is_given = len(getattr(made.site, "args", ())) > 1
    return given_values(made.home, made.site)[1] if is_given else None


def _may_be_built(calls: Calls, owner: Instance, entries: set[Frame]) -> bool:
    """Is it, or an object that holds it, used anywhere but under this tf.function?"""
    holds: dict[Value, bool] = {}

    def is_holder(value: Value) -> bool:
        if value not in holds:
            holds[value] = owner in held_by(value)
        return holds[value]

    for frame in calls.live:
        followed = {site for site, _ in frame.callees}
        for node, result in frame.facts.items():
            if not isinstance(node, ast.Call):
                continue
            callee = called_value(frame, node)
            subject = callee.receiver if isinstance(callee, Method) else callee
            if isinstance(result, Instance) and is_holder(result) and _knows_shape(result):
                return True
            if getattr(callee, "name", "") in _BUILDS_NOTHING:
                continue
            is_used = isinstance(subject, Instance) and is_holder(subject)
            is_given = node not in followed and any(map(is_holder, given_values(frame, node)))
            if is_used or (is_given and not _is_builtin(callee)):
                starts = {each for each in calls.above([frame]) if each in calls.traces_entering}
                if not (frame.traced and starts <= entries):
                    return True
    return False


def _is_builtin(callee: Value) -> bool:
    return isinstance(callee, External) and callee.name.startswith("builtins.")


def _knows_shape(model: Instance) -> bool:
    """A Sequential builds itself if its first layer says what it gets."""
    first = parts(model.state["layers"])[:1] if "layers" in model.state else []
    return any(
        is_symbolic(layer)
        or not isinstance(layer, Instance)
        or layer.external.endswith(".InputLayer")
        or any(word in layer.state for word in _GIVES_SHAPE)
        for layer in first
    )
