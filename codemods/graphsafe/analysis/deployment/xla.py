"""What XLA refuses, or silently does otherwise, in the graphs that it compiles."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.deployment.compiled import compiled_entries
from graphsafe.analysis.deployment.graphs import below
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard, Witness
from graphsafe.analysis.domain.values import (
    External,
    Instance,
    Method,
    Role,
    Scalar,
    Wrapped,
    has_role,
    is_ragged,
    is_real,
    known,
)
from graphsafe.analysis.domain.world import World
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.trees import children, walk
from graphsafe.analysis.state.calls import (
    Border,
    Calls,
    around,
    border_of_statement,
    called_value,
    given_values,
)
from graphsafe.analysis.state.sources import Place, given_to, stores_of
from graphsafe.knowledge import needs

_RESIZES = {"tf.image.resize": (2, 4), "tf.image.resize_with_pad": (3, 4)}
_WITH_STACKS = ("tf.map_fn", "tf.scan")


def events(world: World, calls: Calls) -> Iterator[Event]:
    found = dict(compiled_entries(world, calls))
    compiled: dict[Frame, Witness] = {}
    for entry, witness in found.items():
        compiled = dict.fromkeys(below([entry], calls), witness) | compiled
    for frame, witness in compiled.items():
        for node in frame.facts:
            if isinstance(node, ast.Call) and node not in frame.spared:
                for hazard, at, name in _faults(Place(frame, node), node, calls):
                    yield Event(hazard, at, frame, (), name=name, witness=witness)
    for entry in found:
        for call in (Place(*link) for link in calls.callers.get(entry, ())):
            if call.frame not in compiled and (loop := _taped_loop(call, entry, calls)):
                yield Event(
                    Hazard.LOOP_GRADIENT, call.node, call.frame, (), witness=Witness(*loop[::-1])
                )


def argument(call: Place, parameter: str) -> Place | None:
    """`parameter` is written as in `knowledge.needs`."""
    position, name = needs.place_of(parameter)
    assert isinstance(call.node, ast.Call)
    given = {keyword.arg: keyword.value for keyword in call.node.keywords}
    positional = call.node.args
    if position is not None and position < len(positional):
        is_spread = any(isinstance(each, ast.Starred) for each in positional[: position + 1])
        return None if is_spread else call.at(positional[position])
    return call.at(given[name]) if name in given else None


def op_name(call: Place) -> str:
    """The name under which `knowledge.needs` has this call, with its variant."""
    function = called_value(*call)
    if isinstance(function, Method) and isinstance(function.receiver, Instance):
        return f"{function.receiver.external}.{function.name}"
    if isinstance(function, Wrapped) and function.function:
        return function.name
    name = call.callee
    if name in _RESIZES:
        at_method, at_antialias = _RESIZES[name]
        given, smooths = (
            argument(call, f"{at_method}:method"),
            argument(call, f"{at_antialias}:antialias"),
        )
        chosen = given.value if given else Scalar("str", "bilinear")
        method = (
            chosen.name.rpartition(".")[2] if isinstance(chosen, External) else known(chosen, "")
        )
        variant = "antialias" if smooths and known(smooths.value) is True else "method"
        return f"{name}:{variant}={str(method).lower()}"
    first = argument(call, "0:") if needs.find(f"{name}:ragged").kernel else None
    return f"{name}:ragged" if first and _is_ragged(first) else name


def _is_ragged(place: Place, depth: int = 3) -> bool:
    if is_ragged(place.value) or place.callee.startswith("tf.RaggedTensor.from_"):
        return True
    sources: list[ast.AST | None] = []
    if isinstance(place.node, (ast.BinOp, ast.Compare, ast.UnaryOp)):
        sources += children(place.node)
    elif len(stores := stores_of(place)) == 1 and stores[0].frame is place.frame:
        sources.append(place.frame.module.flow_of(place.frame.node).value_of(stores[0].node))
    return bool(depth) and any(_is_ragged(place.at(each), depth - 1) for each in sources if each)


def _faults(call: Place, node: ast.Call, calls: Calls) -> Iterator[tuple[Hazard, ast.AST, str]]:
    name = op_name(call)
    facts = needs.find(name)
    if facts.kernel and _is_built(call, facts):
        yield Hazard.NO_KERNEL, node, name
    if "checks" in facts.traits:
        yield Hazard.DROPPED_CHECK, node, name
    for parameter in facts.constant:
        if (given := argument(call, parameter)) and counting_loop(given, calls):
            yield Hazard.NOT_CONSTANT, given.node, name
    if name == "tf.TensorArray":
        size, grows = argument(call, "1:size"), argument(call, "2:dynamic_size")
        is_empty = size is not None and known(size.value) == 0
        if is_empty and grows and known(grows.value) is True and "write" in _methods(call, calls):
            yield Hazard.GROWING_ARRAY, node, name


def _is_built(call: Place, facts: needs.Needs) -> bool:
    """A graph folds an op on constants, and prunes one whose result nothing uses."""
    if isinstance(call.parent, ast.FunctionDef):
        return False  # a decorator, whose function counts where it is called
    if "stateful" in facts.traits:
        return True
    is_method = isinstance(called_value(*call), Method)
    is_folded = not is_method and all(isinstance(each, Scalar) for each in given_values(*call))
    return not (is_folded or isinstance(call.parent, ast.Expr))


def _methods(made: Place, calls: Calls) -> set[str]:
    """Those that may be called on an array. A loop of `tf.while_loop` hides which array it is."""
    return {
        node.attr
        for frame in below([made.frame], calls)
        for node in frame.facts
        if isinstance(node, ast.Attribute)
    }


def counting_loop(place: Place, calls: Calls, depth: int = 4) -> Place | None:
    """The graph loop over `tf.range` whose counter an expression is, or is computed from."""
    node, found = place.node, []
    if isinstance(node, (ast.BinOp, ast.List, ast.Tuple, ast.UnaryOp)):
        found = [place.at(part) for part in children(node)]
    for store in stores_of(place) if isinstance(node, ast.Name) and is_real(place.value) else ():
        loop = store.parent
        if isinstance(loop, ast.For) and store.at(loop.iter).callee == "tf.range":
            is_graph_loop = border_of_statement(store.frame, loop) is Border.LOOP
            return store.at(loop) if is_graph_loop else None
        found += given_to(store, calls)
    loops = (counting_loop(each, calls, depth - 1) for each in found if depth)
    return next(filter(None, loops), None)


def _taped_loop(call: Place, entry: Frame, calls: Calls) -> Place | None:
    """A loop whose passes a tape outside the compiled function would have to keep."""
    blocks = [each for each in around(*call) if isinstance(each, ast.With)]
    tapes = [
        b
        for b in blocks
        if any(call.at(i.context_expr).callee == "tf.GradientTape" for i in b.items)
    ]
    is_paused = any("stop_recording" in ast.unparse(i) for block in blocks for i in block.items)
    if not tapes or is_paused or call.node not in call.frame.facts:
        return None
    frames = below([entry], calls)
    values = [value for frame in frames for value in frame.facts.values()]
    is_watched = any(getattr(node, "attr", "") == "watch" for node in walk(tapes[0]))
    if not (is_watched or any(has_role(v, Role.VARIABLE) or keras.kind_of(v) for v in values)):
        return None
    for frame in frames:
        for place in (Place(frame, node) for node in (*frame.facts, *frame.merges)):
            if place.callee in _WITH_STACKS or _keeps_passes(place):
                return place
    return None


def _keeps_passes(loop: Place) -> bool:
    """A loop that only adds needs nothing of its passes for its gradient."""
    node = loop.node
    if not isinstance(node, (ast.For, ast.While)):
        return False
    if border_of_statement(loop.frame, node) is not Border.LOOP:
        return False
    for part in (loop.at(each) for statement in node.body for each in walk(statement)):
        match part.node:
            case ast.BinOp(left, ast.Mult() | ast.MatMult(), right):
                if is_real(part.at(left).value) and is_real(part.at(right).value):
                    return True
            case ast.Call() if op_name(part) in ("tf.TensorArray.write", "tf.matmul", "tf.tanh"):
                return True
            case ast.Call() if keras.kind_of(called_value(*part)) in ("layer", "model"):
                return True
    return False
