"""Random draws and clock reads, which a trace freezes."""

from __future__ import annotations

from dataclasses import replace

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_shape, to_tensor
from graphsafe.analysis.domain.frames import Call
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Instance,
    Role,
    Span,
    Tensor,
    Unknown,
    Value,
    holds_symbolic,
    is_none,
    origins_of,
    sequence,
)
from graphsafe.analysis.python import lookups
from graphsafe.analysis.python.iteration import iterate
from graphsafe.knowledge import registry
from graphsafe.knowledge.records import Record


def bind_arguments(draw: Record, call: Call) -> dict[str, Value]:
    if draw.parameters == ("*size",):
        if call.partly_known:
            return {"size": UNKNOWN}
        return {"size": sequence("tuple", call.args)} if call.args else {}
    given = dict(zip(draw.parameters, call.args, strict=False))
    given.update({draw.parameter(name): value for name, value in call.kwargs.items()})
    return {name: value for name, value in given.items() if not is_none(value)}


def function(name: str, call: Call) -> Value:
    frame = call.frame
    library, _, leaf = name.rpartition(".")
    family = registry.find(name).family
    if family == "generator":
        state: dict[str, Value] = {} if is_none(call.arg(0, "seed")) else {"seed": UNKNOWN}
        return Instance(None, name, frame, call.node, state=state)
    if family == "seeding":
        if leaf == "seed" and not is_none(call.arg(0, "seed")):
            frame.seeded.add(library)
        return UNKNOWN
    seeded = any(
        library in caller.seeded for caller in frame.world.cursor.stack[-6:] if caller.traced
    )
    return _draw(name, call, repeats=seeded)


def generator_method(generator: Instance, name: str, call: Call) -> Value:
    name = generator.external.rpartition(".")[0] + "." + name
    if registry.find(name).family == "seeding":
        return UNKNOWN
    seeded_on_the_spot = "seed" in generator.state and generator.home.traced
    return _draw(name, call, seeded_on_the_spot)


def _draw(name: str, call: Call, repeats: bool) -> Value:
    """A draw that `repeats` gives the same value on every eager call too."""
    frame = call.frame
    if not repeats:
        frame.report(Hazard.RANDOM, call.node, *call.values(), name=name)
    origins = origins_of(*call.values()) if repeats else origins_of(*call.values()) | call.here
    draw = registry.find(name)
    if not draw.dtype:
        return Unknown(origins=origins)
    given = bind_arguments(draw, call)
    symbolic = frame.mode.traced and any(map(holds_symbolic, call.values()))
    shape = to_shape(given["size"]) if "size" in given else ()
    if draw.family == "permutation":
        source = to_tensor(given.get("a", UNKNOWN), numpy=True)
        shape = source.shape or to_shape(given.get("a"))
        span = Span.ANY if source.shape else Span.INDEX
        dtype = source.dtype if source.shape else "int64"
        return Tensor(dtype, shape, Role.ARRAY, symbolic, span, origins=origins)
    python = draw.dtype
    if draw.family == "choice":
        options = given.get("a", UNKNOWN)
        if to_tensor(options).shape != ():
            key = Tensor("int32", (), symbolic=symbolic)
            picked = lookups.found(iterate(options, frame).item, key, origins)
            if "size" not in given or not isinstance(picked, Tensor):
                return picked
            return replace(to_tensor(picked, numpy=True), shape=shape, role=Role.ARRAY)
    lowest = given.get("low") if "high" in given else None
    span = (
        Span.INDEX
        if python == "int" and (lowest is None or to_tensor(lowest).span is Span.INDEX)
        else Span.ANY
    )
    if "size" in given:
        return Tensor(
            dtypes.NUMPY_DEFAULT[python], shape, Role.ARRAY, symbolic, span, origins=origins
        )
    return Tensor(dtypes.TF_DEFAULT[python], (), Role.NUMBER, symbolic, span, origins=origins)


def clock(name: str, call: Call) -> Value:
    call.frame.report(Hazard.CLOCK, call.node, name=name)
    if not call.frame.mode.traced:
        return UNKNOWN
    if name.startswith("datetime"):
        return Unknown(origins=call.here)
    return Tensor("float32", (), Role.NUMBER, origins=call.here)
