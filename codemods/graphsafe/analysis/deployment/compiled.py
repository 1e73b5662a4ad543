"""Which graphs XLA is sure to compile."""

from __future__ import annotations

from collections.abc import Iterator

from graphsafe.analysis.deployment.graphs import keras_entries, layers_of
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Witness
from graphsafe.analysis.domain.values import Instance, Unknown, Unseen, Value, Wrapped, known
from graphsafe.analysis.domain.world import Sighting, World
from graphsafe.analysis.models.keras.kinds import library_class
from graphsafe.analysis.models.targets import held_by, is_compiled_by_default
from graphsafe.analysis.state.calls import Calls, called_value, wrapper_of
from graphsafe.knowledge import needs


def compiled_entries(world: World, calls: Calls) -> Iterator[tuple[Frame, Witness]]:
    """Each with the place that asks for XLA."""
    for entry in (frame for frame in calls.live if frame.entered.xla and calls.is_traced(frame)):
        owners = [trace.owner for trace in calls.traces_entering.get(entry, ())]
        owners += [called_value(*link) for link in calls.callers.get(entry, ())]
        for wrapper in filter(None, map(wrapper_of, owners)):
            if _is_compiled(wrapper):
                yield entry, Witness(wrapper.site, wrapper.frame)
    compiles = [s for s in world.escapes.sightings if s.name == "compile"]
    for sighting in (each for each in compiles if each.call.frame in calls.live):
        model = sighting.subject
        if all(_asks(each) for each in compiles if each.subject is model) and _obeys(model, world):
            witness = Witness(sighting.site, sighting.call.frame)
            yield from ((entry, witness) for entry in keras_entries(model, calls))


def _is_compiled(wrapper: Wrapped) -> bool:
    options = wrapper.options
    return known(options.get("jit_compile") or options.get("experimental_compile")) is True


def _asks(sighting: Sighting) -> bool:
    call = sighting.call
    is_plain = not (call.partly_known or call.frame.world.targets.deterministic)
    return known(call.kwargs.get("jit_compile")) is True or (
        is_plain and is_compiled_by_default(call)
    )


def _obeys(model: Value, world: World) -> bool:
    """Keras 3 leaves XLA off if one of the layers says that it cannot be compiled."""
    if not isinstance(model, Instance) or world.keras == 2:
        return isinstance(model, Instance)
    if any(isinstance(layer, (Unknown, Unseen)) for layer in layers_of(model)):
        return False
    return not any(
        "supports_jit" in each.attributes or "no_jit" in needs.find(library_class(each)).traits
        for each in held_by(model)
        if isinstance(each, Instance)
    )
