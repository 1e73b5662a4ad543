"""Find the eager steps of training and evaluation loops, and give them @tf.function."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.domain.values import Dataset, Role, Scalar, has_role, is_real
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import names_in
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.python.invocation import parameters_of
from graphsafe.analysis.run.results import Analysis, reachable
from graphsafe.fitness import callers
from graphsafe.fitness.checks import calls, retracing, variables
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import Region, called_at, callee_name, value_at
from graphsafe.migrate.edits.places import Place
from graphsafe.migrate.escapes import arguments, lengths, results, watched
from graphsafe.migrate.extraction.blocks import is_tensorflow, opens_tape, tapes_of
from graphsafe.migrate.policy import Held, heed
from graphsafe.migrate.trial import Trial, WriterFor

_SETS_UP = ("keras.Model", "keras.Sequential", "keras.Input", "keras.optimizers.")
_STEP_NAME = re.compile(r"(^|_)(step|batch)$|^_?(eval|test|valid|predict|infer)")
_PLAIN_STEP_NAME = re.compile(r"(train|test|eval|val|update|fit|optimi|gradient|sgd)\w*step$")


def find_steps(analysis: Analysis, targets: set[Path]) -> dict[ast.AST, Region]:
    """The eager region of each function that a loop calls, through any others, to do one step."""
    found: dict[ast.AST, Region] = {}
    holds_tensors = cache(_holds_tensors)
    for node, frames in analysis.frames_of.items():
        module = frames[0].module
        if not isinstance(node, ast.FunctionDef) or module.path not in targets:
            continue
        eager = [frame for frame in frames if not frame.traced and not frame.mode.escaped]
        if not eager or module.is_test or node.name.startswith("__") or _is_traced(analysis, node):
            continue
        links = [(f.module, call) for f, call in callers.eager_calls(analysis, eager)]
        if any(not m.is_test and any(callers.loops_around(m, call)) for m, call in links) or (
            any(tapes_of(eager[0]))
            and any(callers.runs_in_a_loop(analysis, f, node.body[0]) for f in eager)
        ):
            computes = any(map(holds_tensors, reachable(frames)))
            if computes and _is_step(node, region := Region(analysis, eager)):
                found[node] = region
    return found


def _is_traced(analysis: Analysis, function: ast.AST) -> bool:
    """A tf.function has it already, and its owner calls it eagerly on purpose, as to build a model."""
    return TraceKind.FUNCTION in analysis.kinds_entering(analysis.frames_of[function])


def _holds_tensors(frame: Frame) -> bool:
    return any(map(is_tensorflow, frame.facts.values()))


def _is_step(function: ast.FunctionDef, region: Region) -> bool:
    trains = scores = predicts = computes = wraps = is_episode = False
    for frame, node in region.nodes():
        sources = ast.walk(node.iter) if isinstance(node, ast.For) else ()
        if any(isinstance(frame.facts.get(part), Dataset) for part in sources):
            return False  # an epoch
        if not isinstance(node, ast.Call):
            continue
        name, callee = callee_name(frame, node), value_at(frame, node.func)
        if name == "tf.GradientTape":
            is_inner = sum(opens_tape(frame, each) for each in frame.module.ancestors(node)) > 1
            if not is_inner and _is_repeated_within(region, frame, node):
                return False
            trains = True
        kind = keras.kind_of(getattr(callee, "receiver", callee))
        wraps |= TraceKind.FUNCTION in region.analysis.kinds_entering(called_at(frame, node))
        if name.startswith(_SETS_UP) or getattr(callee, "name", "") in ("fit", "compile"):
            return False  # a whole experiment
        if keras.kind_of(callee) in ("layer", "model"):
            is_episode |= _is_repeated_within(region, frame, node, ast.While)
            predicts = True
        scores |= kind in ("loss", "metric") or name.startswith(("keras.losses.", "keras.metrics."))
        computes |= is_real(value_at(frame, node))
    if is_episode and not trains:
        return False
    if trains or (predicts and (scores or _STEP_NAME.search(function.name))):
        return True
    return computes and not wraps and bool(_PLAIN_STEP_NAME.search(function.name))


def _is_repeated_within(region: Region, frame: Frame, node: ast.AST, kind: type = ast.AST) -> bool:
    pending, seen = [(frame, node)], set()
    while pending:
        frame, node = pending.pop()
        if any(isinstance(loop, kind) for loop in callers.loops_around(frame.module, node)):
            return True
        if frame not in region.entries and frame not in seen:
            seen.add(frame)
            pending += [link for link in region.analysis.callers[frame] if link[0] in region.frames]
    return False


def picks_from_data(region: Region) -> Held | None:
    """Where a step picks its batch from an array that it is not given, only its tape should move."""
    for frame, node in region.nodes():
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            is_outer = isinstance(node.value, ast.Attribute) or (
                isinstance(node.value, ast.Name) and node.value.id not in frame.env
            )
            varies = any(name.id in frame.env for name in names_in([node.slice]))
            if is_outer and varies and has_role(value_at(frame, node.value), Role.ARRAY):
                reason = "the graph would hold a copy of the whole array"
                return Held(Cause.SLOWER, reason, frame.module, node)
    return None


async def decorate(trial: Trial) -> Region:
    await trial.analyse()
    function = trial.sites[0]
    assert isinstance(function, ast.FunctionDef)
    frames = trial.analysis.frames_of[function]
    foreign = list(calls.check_libraries(Region(trial.analysis, frames[:1])))
    if not trial.observed and (grown := lengths.grown_list(trial.analysis, frames)):
        reason = "each new length of this list would trace it again"
        raise Held(Cause.RETRACES, reason, grown[0].module, grown[1])
    relaxes = _gets_many_shapes(trial, frames)
    arguments.suppose(trial, frames)
    await trial.analyse()
    function = trial.sites[0]
    assert isinstance(function, ast.FunctionDef)
    trial.write(partial(_add_decorator, trial.module, function, relaxes))
    module = await trial.written()
    place = trial.places[0]
    decorated = place.find_in(module)
    assert isinstance(decorated, ast.FunctionDef)
    trial.places = [place, Place.of(module, decorated.decorator_list[-1])]
    trial.region_of = partial(_region, trial)
    heed(foreign)
    return await enter_graphs(
        trial, trial.region_of, takes_any_shape=relaxes or bool(trial.observed)
    )


def _gets_many_shapes(trial: Trial, frames: list[Frame]) -> bool:
    may_vary = lengths.may_vary(trial.analysis, frames)
    if observed := trial.observed:
        arrays = [name for name, value in observed.inputs.items() if not isinstance(value, Scalar)]
        did_vary = may_vary and any(observed.forms.get(name, 0) > 1 for name in arrays)
        return did_vary or any(arguments.is_often_traced(trial, name) for name in arrays)
    found = retracing.check_arguments(Region(trial.analysis, frames), frames)
    return may_vary or any(each.reason == retracing.NEW_SHAPES for each in found)


def _add_decorator(
    module: Module, function: ast.FunctionDef, relaxes: bool, writer: WriterFor
) -> None:
    w = writer(module, function)
    offset = w.source.span(function)[0]
    decorator = w.fill("tf.function(reduce_retracing=True)" if relaxes else "tf.function")
    w.edit.add(offset, offset, f"@{decorator}\n{w.edit.indent(function)}")


def _region(trial: Trial) -> Region:
    function = trial.sites[0]
    entries = [frame for frame in trial.analysis.frames_of[function] if frame.traced]
    if not entries:
        raise trial.held(Cause.CODE_UNSEEN, "graphsafe cannot follow its calls")
    region = Region(trial.analysis, entries)
    if any(callee.node is function for frame in region.frames for _, callee in frame.callees):
        raise trial.held(Cause.NO_GRAPH_FORM, "a tf.function cannot call itself")
    return region


async def enter_graphs(
    trial: Trial, region_of: Callable[[], Region], takes_any_shape: bool = False
) -> Region:
    """Make the region's tf.functions, which run eagerly today, fit to be traced by their callers."""
    await trial.analyse()
    region = region_of()
    heed(calls.check_libraries(region))

    def convert_results(writer: WriterFor) -> None:
        for frames in _functions_of(region_of()):
            results.keep_result_types(trial, frames, writer)

    for frames in _functions_of(region):
        passed = arguments.passed(trial, frames)
        settled = {argument for name in trial.given for _, argument in passed.get(name, ())}
        retraces = retracing.check_arguments(region, frames, settled)
        makers = list(variables.check_first_call_only(region, frames))
        late = [
            each for each in makers if trial.observed and each.reason == variables.LATE_VARIABLES
        ]
        trial.rests_on_run |= bool(late)  # the run shows which flag comes first
        trial.heed(
            (each for each in makers if each not in late),
            (
                each
                for each in retraces
                if not (takes_any_shape and each.reason == retracing.NEW_SHAPES)
            ),
        )
        _check_unseen_callers(region, frames)
        trial.heed(retracing.check_key_order(region, frames))
        trial.heed(watched.check_has_one_name(trial, region, frames))
    await trial.analyse(with_arrays=True)
    trial.heed(arguments.check_dtypes_are_kept(region_of()))
    trial.write(convert_results)
    await trial.lift_arrays(region_of)
    return await trial.settle(region_of)


def _functions_of(region: Region) -> list[list[Frame]]:
    functions: dict[ast.AST, list[Frame]] = {}
    for entry in region.entries:
        if region.analysis.kinds_entering([entry]) & {TraceKind.FUNCTION, TraceKind.DECLARED}:
            functions.setdefault(entry.node, []).append(entry)
    return list(functions.values())


def _check_unseen_callers(region: Region, frames: list[Frame]) -> None:
    frame = frames[0]
    if frame.function and not callers.eager_calls(region.analysis, frames):
        for parameter in parameters_of(frame.function.node):
            value = frame.facts[parameter]
            is_number = isinstance(value, Scalar) and value.type in ("int", "float")
            if is_number and parameter.arg not in frame.function.defaults:
                reason = "each new Python value would trace it again"
                raise Held(Cause.RETRACES, reason, frame.module, parameter)
