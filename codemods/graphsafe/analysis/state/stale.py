"""Names and attributes that are bound anew while a graph that has read them is in use.

The interpreter itself sees the Python numbers that a tf.function reads. This adds tensors and Keras
objects, and the graphs that Keras keeps through a callback and from one `fit` to the next.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice, starmap
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard, Witness
from graphsafe.analysis.domain.values import (
    MISSING,
    External,
    Instance,
    Method,
    Role,
    Scalar,
    Tensor,
    Value,
    has_role,
    known,
)
from graphsafe.analysis.domain.world import World, Writes
from graphsafe.analysis.models import keras
from graphsafe.analysis.models.targets import held_by
from graphsafe.analysis.program.flow import contains, last_word, stored_names, walk_scope
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.scopes import class_member
from graphsafe.analysis.state.calls import (
    KERAS_RUNS,
    Calls,
    Path,
    around,
    called_value,
    given_values,
    is_made_above,
    keras_run,
    maker_of,
)
from graphsafe.analysis.state.slots import SETS_UP, holder_of
from graphsafe.inputs.source import position

_RENEWS = ("compile", "make_train_function", "make_test_function", "make_predict_function")
_FILLS = ("zeros", "ones", "zeros_like", "ones_like")
_Place = tuple[Frame | Value | None, str]  # a frame or an object, and a name in it
_Stretch = Callable[[ast.AST], bool]  # does a node of the frame run within it?


class _Graph(NamedTuple):
    """One graph, with the calls that run it and the places that would replace it."""

    runs: list[Path]
    renewals: list[Path]
    is_of_keras: bool


def judged(calls: Calls, world: World, seen: list[Event]) -> list[Event]:
    """The events so far and the stale reads, but for those of a graph that each call traces anew."""
    kept = (e for e in seen if e.hazard is not Hazard.STALE or not _is_retraced(calls, e.frame))
    return [*kept, *_events(calls, world)]


def _events(calls: Calls, world: World) -> Iterator[Event]:
    reads, graphs = _reads(calls, world.writes), _Graphs(calls, world)
    for place, stores in _stores(calls, world.writes, reads).items():
        if len(stores) == 1 and _runs_once(stores[0]):
            continue
        changes = [store for store in stores if _is_change(calls, store)]
        if not changes or any(store.frame.traced for store in stores):
            continue
        origin = _origin(calls, place)
        late = (
            (read, store)
            for read in filter(_needs_value, reads[place])
            for graph in graphs.reading(read.frame)
            if graph.is_of_keras or not _may_bring_trace(read, graph)
            for store in changes
            if _is_late(calls.path(store.frame, store.node), graph, origin, _varies(store, stores))
        )
        for read, store in islice(late, 1):
            name = getattr(store.frame.node, "name", "")
            yield Event(Hazard.STALE, read.node, read.frame, (), name=name)


def _runs_once(store: Witness) -> bool:
    """A name that its own function binds, outside any loop."""
    node, frame = store
    is_own = isinstance(node, ast.Name) and node.id not in frame.outer_names
    return is_own and not any(isinstance(a, (ast.For, ast.While)) for a in around(frame, node))


def _needs_value(read: Witness) -> bool:
    return getattr(read.frame.module.parent(read.node), "attr", "") not in ("shape", "dtype")


def _may_bring_trace(read: Witness, graph: _Graph) -> bool:
    """A new tensor of another shape comes with such arguments. A number has been judged already."""
    value = read.frame.facts[read.node]
    given = (v for run in graph.runs for v in given_values(*next(iter(run.items()))))
    return _is_number(value) or (_may_resize(value) and any(map(_may_resize, given)))


def _may_resize(value: Value) -> bool:
    return isinstance(value, Tensor) and any(size < 0 for size in value.shape)


def _is_retraced(calls: Calls, frame: Frame) -> bool:
    entries = (each for each in calls.above([frame]) if each in calls.traces_entering)
    links = [link for entry in entries for link in calls.callers.get(entry, ())]
    return bool(links) and all(starmap(_gets_new_number, links))


def _gets_new_number(caller: Frame, site: ast.AST) -> bool:
    """`step(x, epoch)` traces again in each pass of the loop over `epoch`."""
    loop = next((a for a in around(caller, site) if isinstance(a, (ast.For, ast.While))), None)
    if not (loop and isinstance(site, ast.Call)):
        return False
    varying = stored_names([loop])
    return any(
        isinstance(given, ast.Name)
        and given.id in varying
        and getattr(caller.facts.get(given), "type", "") in ("int", "float")
        for given in (*site.args, *(keyword.value for keyword in site.keywords))
    )


def _is_number(value: Value) -> bool:
    return isinstance(value, Scalar) or has_role(value, Role.NUMBER)


def _is_keras_object(value: Value) -> bool:
    is_optimizer = isinstance(value, Instance) and value.external.startswith("keras.optimizers.")
    return is_optimizer or (isinstance(value, Instance) and bool(keras.kind_of(value)))


def _reads(calls: Calls, writes: Writes) -> dict[_Place, list[Witness]]:
    changed = {name for name in writes.by_name if any(_late_writes(calls, writes, name))}
    reads = defaultdict(list)
    for frame in filter(calls.is_traced, calls.live):
        for node, value in frame.facts.items():
            if isinstance(node, ast.Name):
                is_outer = node.id not in frame.env
            else:
                is_outer = isinstance(node, ast.Attribute) and node.attr in changed
            if is_outer and _is_captured(value) and node not in frame.spared:
                assert isinstance(node, (ast.Name, ast.Attribute))
                holder = holder_of(node, frame)
                home = holder.home if isinstance(holder, Instance) else holder
                if isinstance(home, Frame) and not home.traced:
                    reads[holder, last_word(node)].append(Witness(node, frame))
    return reads


def _is_captured(value: Value) -> bool:
    is_data = has_role(value, Role.TENSOR, Role.VARIABLE, Role.ARRAY) and not value.symbolic
    return is_data or _is_number(value) or _is_keras_object(value)


def _late_writes(calls: Calls, writes: Writes, name: str) -> Iterator[Witness]:
    for write in writes.by_name.get(name, {}).values():
        if getattr(write.frame.node, "name", "") not in SETS_UP and write.frame in calls.live:
            yield Witness(write.node, write.frame)


def _stores(
    calls: Calls, writes: Writes, reads: dict[_Place, list[Witness]]
) -> dict[_Place, list[Witness]]:
    words = {word for _, word in reads}
    homes = {holder for holder, _ in reads if isinstance(holder, Frame)}
    found = [store for word in sorted(words) for store in _late_writes(calls, writes, word)]
    for frame in (each for each in calls.live if each in homes or each.outer_names):
        found += [Witness(n, frame) for n in frame.facts if getattr(n, "id", "") in words]
    stores = defaultdict(list)
    for node, frame in found:
        if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Store):
            if (place := (holder_of(node, frame), last_word(node))) in reads:
                stores[place].append(Witness(node, frame))
    return stores


def _is_change(calls: Calls, store: Witness) -> bool:
    """Does it bind something new?"""
    node, frame = store
    value, given = frame.facts[node], getattr(frame.module.parent(node), "value", None)
    owner = frame.facts.get(node.value) if isinstance(node, ast.Attribute) else None
    member = isinstance(owner, Instance) and owner.cls and class_member(owner.cls, last_word(node))
    if getattr(member, "binding", "") or _is_lazy(node, frame):
        return False
    if isinstance(value, Instance):
        below = calls.above([value.home])
        return given is value.site or any(s is given and c in below for s, c in frame.callees)
    if has_role(value, Role.VARIABLE):
        return given is value.site
    method = called_value(frame, given or node)
    return not (isinstance(method, Method) and method.name.startswith("assign"))


def _varies(store: Witness, stores: list[Witness]) -> bool:
    """Does a later pass of a loop leave something else there than the first?"""
    node, frame = store
    given = getattr(frame.module.parent(node), "value", None)
    maker = called_value(frame, given) if given else None
    is_filled = isinstance(maker, External) and maker.name.rpartition(".")[2] in _FILLS
    is_update = isinstance(frame.module.parent(node), ast.AugAssign)
    is_constant = is_filled or known(frame.facts[node]) is not MISSING
    is_chosen = any(isinstance(above, ast.If) for above in around(frame, node))
    rivals = {
        each.node
        for each in stores
        if each.frame.function or len(around(each.frame, each.node)) > 1
    }
    return is_update or not is_constant or is_chosen or len(rivals | {node}) > 1


def _is_lazy(store: ast.AST, frame: Frame) -> bool:
    """Is it under a test of something that the branch itself sets, or of whether that is there?"""
    for guard in (above for above in around(frame, store) if isinstance(above, ast.If)):
        stored = (n for n in walk_scope(guard.body) if isinstance(getattr(n, "ctx", 0), ast.Store))
        tested = {last_word(n) or getattr(n, "value", "") for n in walk(guard.test)}
        is_order = isinstance(
            getattr(guard.test, "ops", [0])[0], (ast.Lt, ast.Gt, ast.LtE, ast.GtE)
        )
        if not is_order and not tested.isdisjoint(map(last_word, stored)):
            return True
    return False


def _origin(calls: Calls, place: _Place) -> list[Path]:
    """A new holder is a new argument, or has new functions, and so brings a new trace."""
    holder = place[0]
    if isinstance(holder, Frame):
        return calls.paths(holder, holder.node)[1:]
    return calls.paths(holder.home, holder.site) if isinstance(holder, Instance) else []


class _Graphs:
    def __init__(self, calls: Calls, world: World) -> None:
        self.calls, self.world = calls, world
        self.reading = cache(self._reading)
        self._of_keras = cache(self._find_keras_graphs)

    def _reading(self, frame: Frame) -> list[_Graph]:
        calls, graphs = self.calls, []
        entries = [each for each in calls.above([frame]) if each in calls.traces_entering]
        links = [(entry, *link) for entry in entries for link in calls.callers.get(entry, ())]
        runs: dict[tuple[Frame, Witness], list[Path]] = defaultdict(list)
        for entry, caller, site in links:
            if (made := maker_of(caller, site)) and not _gets_new_number(caller, site):
                if is_made_above(path := calls.path(caller, site), made[1]):
                    runs[entry, made[1]].append(path)
        for (_, maker), paths in runs.items():
            graphs.append(_Graph(paths, calls.paths(maker.frame, maker.node), False))
        owners = {trace.owner for entry in entries for trace in calls.traces_entering[entry]}
        owners |= {run.receiver for _, caller, site in links if (run := keras_run(caller, site))}
        return graphs + [graph for held, graph in self._of_keras() if not held.isdisjoint(owners)]

    def _find_keras_graphs(self) -> list[tuple[set[Value], _Graph]]:
        calls, renewals = self.calls, []
        runs: dict[tuple[Instance, str], list[Path]] = defaultdict(list)
        calling = self.world.contexts.calling
        frames = {frame for name in (*KERAS_RUNS, *_RENEWS) for frame in calling.get(name, ())}
        for name, writes in self.world.writes.by_name.items():
            frames.update(write.frame for write in writes.values() if name.endswith("_function"))
        for frame in (each for each in calls.live if each in frames and not each.traced):
            for node in frame.facts:
                if (run := keras_run(frame, node)) and isinstance(run.receiver, Instance):
                    runs[run.receiver, run.name].append(calls.path(frame, node))
                elif _renews(node, frame):
                    renewals += calls.paths(frame, node)
        return [
            (held_by(model), _Graph(paths, [*renewals, *calls.paths(model.home, model.site)], True))
            for (model, _), paths in runs.items()
        ]


def _renews(node: ast.AST, frame: Frame) -> bool:
    if isinstance(node, ast.Attribute):
        return isinstance(node.ctx, ast.Store) and node.attr.endswith("_function")
    method = called_value(frame, node)
    return isinstance(method, Method) and method.name in _RENEWS


def _is_late(store: Path, graph: _Graph, origin: list[Path], varies: bool) -> bool:
    for frame, node in store.items():
        renewals = [path[frame] for path in (*graph.renewals, *origin) if frame in path]
        for within in _stretches(frame, node, graph, varies) if frame.facts else ():
            if not any(map(within, renewals)):
                return True
    return False


def _stretches(frame: Frame, store: ast.AST, graph: _Graph, varies: bool) -> Iterator[_Stretch]:
    """The parts of a function that hold the store, and that start and end with a run of the graph."""
    runs = [path[frame] for path in graph.runs if frame in path]
    if graph.is_of_keras and store in runs and keras_run(frame, store):  # in a callback
        yield lambda node: node is store
    for loop in around(frame, store) if varies else ():
        if isinstance(loop, (ast.For, ast.While)) and any(contains(loop, run) for run in runs):
            yield partial(contains, loop)
    block = frame.module.parent(frame.module.statement_of(store))
    spans = [position(run) for run in runs if block in (*around(frame, run), frame.node)]
    line = position(store)[0]
    before, after = [s[2] for s in spans if s[2] < line], [s[0] for s in spans if s[0] > line]
    if before and after and not isinstance(block, ast.If):
        yield lambda node: max(before) <= position(node)[0] <= min(after)
