"""Remove a tf.py_function or a tf.numpy_function."""

from __future__ import annotations

import ast
from functools import partial

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import (
    Dict,
    External,
    Instance,
    Role,
    Seq,
    Stack,
    Tensor,
    Value,
    has_role,
    is_real,
)
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.models import keras
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks import calls, differences
from graphsafe.fitness.objections import Cause, Objection, Objections, spelling
from graphsafe.fitness.region import Region, called_by, callee_name, options_of, value_at
from graphsafe.knowledge import registry
from graphsafe.knowledge.tracers import WEIGHTED_LAYERS
from graphsafe.migrate.escapes import inlining
from graphsafe.migrate.escapes.outputs import declared_dtypes, is_float, outputs_of, results_of
from graphsafe.migrate.policy import Held, heed, unseen
from graphsafe.migrate.trial import Trial, WriterFor


def target_of(sighting: Sighting) -> ast.AST:
    """The code that names the function."""
    site, parent = sighting.site, sighting.module.parent(sighting.site)
    if isinstance(parent, ast.FunctionDef):
        return parent
    if isinstance(site, ast.Call):
        given = [*site.args[:1], *(each.value for each in site.keywords if each.arg == "func")]
        return given[0] if given else site
    return site


def check_in_sight(analysis: Analysis, sightings: list[Sighting]) -> None:
    """What can be told from the code as it runs today, without a trial."""
    for sighting in sightings:
        module, site, target = sighting.module, sighting.site, target_of(sighting)
        for function in options_of(sighting.subject):
            if isinstance(function, External):
                if not registry.find(function.name).shape:
                    raise Held(*calls.why_not(function.name), module, target)
            elif open_parameters(function) is None:
                raise Held(*calls.OUT_OF_SIGHT, module, target)
        heed(calls.check_libraries(Region(analysis, called_by(sighting.call))))
        _check_callbacks(analysis, sighting)
        if not isinstance(target, ast.FunctionDef):
            if sighting.call.node is not site:
                reason = "it is called somewhere else; write it as a call or a decorator"
                raise unseen(reason, module, site)
            if sighting.call.partly_known:
                raise unseen("its inputs are out of sight", module, site)
        declared = {tuple(declared_dtypes(each)) for each in sightings}
        if None in declared_dtypes(sighting) or len(declared) > 1:
            raise unseen("the dtypes of its `Tout` are out of sight", module, site)
        inputs = sighting.call.values()
        if any(isinstance(each, Instance) and each.external.startswith("tf.") for each in inputs):
            raise unseen("one of its inputs is no plain tensor", module, site)


def _check_callbacks(analysis: Analysis, sighting: Sighting) -> None:
    """A package's function that takes a callable has its escape for the callables out of sight."""
    holder = sighting.call.frame
    is_public = isinstance(holder.node, ast.FunctionDef) and not holder.node.name.startswith("_")
    if is_public and holder.module.folder / "__init__.py" in analysis.project.modules:
        behind = {frame.node for frame in Region(analysis, called_by(sighting.call)).frames}
        for parameter, given in holder.facts.items():
            leaves = keras.leaves(given) if isinstance(parameter, ast.arg) else ()
            if any(each and each[0].node in behind for each in map(open_parameters, leaves)):
                raise unseen("its callers may pass any Python function", holder.module, parameter)


async def remove(trial: Trial) -> Region:
    trial.heed(differences.check_shapes_regained(trial.analysis))
    await trial.analyse(with_arrays=True)
    if isinstance(trial.sightings(trial.sites[0])[0].subject, External):
        trial.write(partial(_as_lambda, trial.sightings(trial.sites[0])[0]))
        await trial.analyse(with_arrays=True)
    have_dtypes = [_check_results(trial, site) for site in trial.sites]
    await trial.lift_arrays(lambda: _region(trial))
    region = await trial.settle(lambda: _region(trial))
    _check_gradients(trial, region)
    _check_other_escapes(trial, region)

    def inline(writer: WriterFor) -> None:
        for site, flags in zip(trial.sites, have_dtypes, strict=True):
            sightings = trial.sightings(site)
            w = writer(sightings[0].module, site)
            outputs = outputs_of(w, site, sightings, flags)
            assert isinstance(site, ast.Call)
            if isinstance(w.parent(site), ast.FunctionDef):
                inlining.drop_decorator(w, site, sightings, outputs)
            else:
                inlining.inline_call(w, site, sightings, outputs)

    trial.write(inline)
    return region


def _as_lambda(sighting: Sighting, writer: WriterFor) -> None:
    """Give a library function a call that can be rewritten. The lambda goes again with the escape."""
    w, target = writer(sighting.module, sighting.site), target_of(sighting)
    names = ", ".join(w.names.fresh("value") for _ in sighting.call.args)
    w.edit.replace(target, f"lambda {names}: {w.text(target)}({names})")


def _region(trial: Trial) -> Region:
    sightings = [each for site in trial.sites for each in trial.sightings(site)]
    entries = [frame for each in sightings for frame in called_by(each.call) if frame.traced]
    if not entries:
        raise trial.held(Cause.CODE_UNSEEN, "graphsafe cannot follow its function")
    return Region(trial.analysis, entries, [each.call for each in sightings])


def _check_results(trial: Trial, site: ast.AST) -> list[bool]:
    """Say which results are sure to have their declared dtype."""
    sightings = trial.sightings(site)
    first, (results, _) = sightings[0], results_of(sightings)
    declared = declared_dtypes(first)
    # A py_function takes a list for its outputs, and drops those that `Tout` does not name.
    is_single = len(results) == 1 and not isinstance(first.result, Seq)
    is_listed = is_single and isinstance(results[0], Seq | Stack | Dict)
    if is_listed or len(results) != len(declared) or _is_open_list(sightings):
        reason = "its function's results may not match its `Tout`, one for one"
        raise Held(Cause.NO_GRAPH_FORM, reason, first.module, site)
    return [_has_dtype(*pair, first.name) for pair in zip(results, declared, strict=True)]


def _has_dtype(result: Value, dtype: DType | None, escape: str) -> bool:
    """A py_function refuses a tensor of another dtype, and casts anything else."""
    if not isinstance(result, Tensor) or result.sometimes_python:
        return False
    if is_real(result):
        return escape == "tf.py_function"
    return result.role is Role.ARRAY and result.dtype == dtype


def _is_open_list(sightings: list[Sighting]) -> bool:
    return any(isinstance(each.result, Seq) and each.result.items is None for each in sightings)


def _check_gradients(trial: Trial, region: Region) -> None:
    """In a graph, a py_function passes a gradient to its inputs, and to nothing that it captures."""
    sightings = [each for site in trial.sites for each in trial.sightings(site)]
    if not any(each.name == "tf.py_function" and each.mode.gradients for each in sightings):
        return
    if not any(is_float(dtype) for each in sightings for dtype in declared_dtypes(each)):
        return
    if trial.analysis.takes_gradients:
        trial.heed(_check_cut_inputs(region))
    for frame, node in region.nodes():
        value = value_at(frame, node)
        is_captured = isinstance(node, ast.Attribute) or (
            isinstance(node, ast.Name) and node.id not in frame.env
        )
        has_weights = keras.kind_of(value) in ("layer", "model") and (
            not isinstance(value, Instance)
            or bool(value.cls)
            or not value.external.startswith("keras.layers.")
            or bool(WEIGHTED_LAYERS.match(value.external))
        )
        is_weight = has_role(value, Role.VARIABLE) and dtypes.kind(value.dtype) in "f?"
        user = frame.module.parent(node)
        is_cut = isinstance(user, ast.Call) and spelling(frame.module, user).endswith(
            "stop_gradient"
        )
        is_read = is_weight and not is_cut and not isinstance(user, ast.Attribute)
        if is_captured and (is_read or (has_weights and getattr(user, "func", None) is node)):
            reason = "it would get a gradient that the py_function cuts today"
            raise Held(Cause.NEW_GRADIENT, reason, frame.module, node)


def _check_cut_inputs(region: Region) -> Objections:
    """For an input whose gradient is cut whole, a py_function gives zeros and a graph None."""
    for entry in region.entries:
        flow = entry.module.flow_of(entry.node)
        for reads in map(flow.loads, flow.parameters):
            users = [entry.module.parent(read) for read in reads]
            if users and all(
                user and callee_name(entry, user) == "tf.stop_gradient" for user in users
            ):
                reason = "its gradient is zeros today, and would be None"
                yield Objection(Cause.ZERO_GRADIENT, reason, entry.module, reads[0])


def _check_other_escapes(trial: Trial, region: Region) -> None:
    """A py_function that stays relies on the exact types that its function returns."""
    changed = {frame.node for frame in region.entries if trial.has_changed(frame)}
    for other, called in trial.analysis.remembering(_with_functions)():
        if not changed.isdisjoint(called) and other.site not in trial.sites:
            reason = "it calls the same function, and has to stay"
            raise Held(Cause.CALLERS_DIFFER, reason, other.module, other.site)


def _with_functions(analysis: Analysis) -> list[tuple[Sighting, list[ast.AST]]]:
    return [
        (each, [frame.node for frame in called_by(each.call)])
        for each in analysis.world.escapes.sightings
        if each.name.endswith(("function", "py_func"))
    ]
