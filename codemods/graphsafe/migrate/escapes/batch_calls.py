"""Write the call that predicts on one batch.

Keras 2's `predict_on_batch` still builds a dataset for each call, and takes 40 times as long as a
compiled call. So a helper takes its place there, wherever that is sure to do the same.
"""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Instance, Seq, Tensor, Value
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.models import keras, targets
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.callers import loops_around
from graphsafe.fitness.region import options_of, value_at
from graphsafe.inputs.source import position
from graphsafe.lowering.core.writer import Writer

_OWN_WAYS = ("predict_step", "make_predict_function", "predict_on_batch")


def written(w: Writer, model: ast.expr, batch: ast.expr, frames: list[Frame]) -> str:
    if w.analysis.world.keras == 2 and not _may_steer_keras(w.analysis):
        if all(_only_calls(w.analysis, frame, model, batch) for frame in frames):
            return f"{w.names.helper('_predict')}({w.text(model)}, {w.text(batch)})"
    return f"{w.text(w.parent(model))}_on_batch({w.text(batch)})"


def has_own_way(model: Value) -> bool:
    return isinstance(model, Instance) and any(keras.own_method(model, name) for name in _OWN_WAYS)


def takes_float64(model: Value, batch: Value) -> bool:
    """May a float64 batch reach it unrounded, which `predict` would have made float32 first?"""
    is_float64 = any(getattr(leaf, "dtype", "") == "float64" for leaf in keras.leaves(batch))
    return _may_skip_casts(model) or any(
        targets.compute_dtype(layer) != "float32"
        or any(
            isinstance(leaf, Tensor)
            and (leaf.dtype != "float32" if is_float64 else leaf.dtype == "float64")
            for role in ("first", "inputs")
            for leaf in keras.leaves(layer.state.get(role, layer))
        )
        for layer in _layers(model)
    )


def _layers(model: Value) -> list[Instance]:
    held = targets.held_by(model)
    return [each for each in held if isinstance(each, Instance) and keras.kind_of(each)]


def _may_skip_casts(model: Value) -> bool:
    return any("autocast" in layer.state | layer.attributes for layer in _layers(model))


def _may_steer_keras(analysis: Analysis) -> bool:
    """With a strategy, or by resetting the graph that `predict` keeps."""
    modules = analysis.project.modules.values()
    is_distributed = any(m.mentions("distribute") for m in analysis.world.contexts.module_frames)
    return is_distributed or any(module.mentions("predict_function") for module in modules)


def _only_calls(analysis: Analysis, frame: Frame, model: ast.expr, batch: ast.expr) -> bool:
    """Would `predict` do no more than call the model, in a graph that it traces once?"""
    is_listed = isinstance(value_at(frame, batch), Seq)  # a subclass would get it as a tuple
    for each in options_of(value_at(frame, model)):
        if not isinstance(each, Instance) or _may_skip_casts(each) or (each.cls and is_listed):
            return False
        if has_own_way(each):
            return False
        for sighting in analysis.sightings:
            subject = sighting.subject
            is_other = isinstance(subject, Instance) and subject is not each
            if sighting.name in ("compile", "run_eagerly") and not is_other:
                if not _only_sets_up(analysis, sighting, each, frame, model):
                    return False
    return True


def _only_sets_up(
    analysis: Analysis, compiling: Sighting, model: Instance, frame: Frame, use: ast.expr
) -> bool:
    """`compile` makes `predict` trace again, so it must come first, and leave graphs as they are."""
    call, home = compiling.call, model.home
    has_options = call.partly_known or not {"run_eagerly", "jit_compile"}.isdisjoint(call.kwargs)
    if compiling.name != "compile" or has_options or call.frame is not home:
        return False
    if set(loops_around(home.module, call.node)) - set(loops_around(home.module, model.site)):
        return False
    above = analysis.frames_above([frame])
    uses = [site for site, callee in home.callees if callee in above] + [use] * (frame is home)
    return all(position(call.node) < position(each) for each in uses)
