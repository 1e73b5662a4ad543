"""`predict` sets up a whole epoch for each call. For one batch, `predict_on_batch` does the same."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    Dataset,
    Instance,
    Method,
    Scalar,
    Seq,
    Tensor,
    Unknown,
    Value,
    is_none,
    known,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.callers import runs_in_a_loop
from graphsafe.fitness.checks import retracing
from graphsafe.fitness.objections import Cause, Objection
from graphsafe.fitness.region import Region, body_of, options_of, value_at
from graphsafe.inputs.source import position
from graphsafe.migrate.escapes.batch_calls import has_own_way, takes_float64, written
from graphsafe.migrate.extraction.blocks import frames_where
from graphsafe.migrate.policy import UNREACHED, unseen
from graphsafe.migrate.trial import Trial, WriterFor

BATCH = 32  # what `predict` takes at a time, unless it is told otherwise
SMALL = 256  # rows that a run has shown to fit
Prediction = tuple[ast.Call, list[Frame]]


def _predicts(frame: Frame, node: ast.AST, with_unseen: bool) -> bool:
    callee = frame.facts.get(getattr(node, "func", node)) if isinstance(node, ast.Call) else None
    if not (isinstance(callee, Method) and callee.name == "predict" and batch_of(node)):
        return False
    is_unseen = with_unseen and isinstance(callee.receiver, Unknown)
    return is_unseen or all(keras.kind_of(each) == "model" for each in options_of(callee.receiver))


def batch_of(call: ast.AST) -> ast.expr | None:
    assert isinstance(call, ast.Call)
    given = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "x")]
    return given[0] if given and not isinstance(given[0], ast.Starred) else None


def find_predictions(
    analysis: Analysis, targets: set[Path], with_unseen: bool
) -> Iterator[Prediction]:
    """A loop that predicts on the same data each time is scoring a whole set."""
    found: dict[ast.Call, list[Frame]] = {}
    for frame in frames_where(analysis, targets, ".predict("):
        for node in body_of(frame) if not frame.traced else ():
            if isinstance(node, ast.Call) and _predicts(frame, node, with_unseen):
                batch = batch_of(node)
                assert batch
                is_fixed = isinstance(batch, ast.Name | ast.Attribute) and not (
                    retracing.varies(analysis, frame, batch) or _is_local(frame, batch)
                )
                value = value_at(frame, batch)
                is_set = isinstance(value, Dataset | Instance) or _rows(value) > SMALL
                if not is_fixed and not is_set and runs_in_a_loop(analysis, frame, node):
                    found.setdefault(node, []).append(frame)
    return iter(sorted(found.items(), key=lambda each: (each[1][0].module.path, position(each[0]))))


def _is_local(frame: Frame, batch: ast.expr) -> bool:
    """Of a function that a loop calls."""
    is_in_loop = any(isinstance(a, ast.For | ast.While) for a in frame.module.ancestors(batch))
    return frame.function is not None and not is_in_loop and getattr(batch, "id", "") in frame.env


def _rows(value: Value) -> int:
    """Negative where it is not known."""
    sizes = [
        shapes.size(leaf.shape, 0) if isinstance(leaf, Tensor) else shapes.UNSURE
        for leaf in keras.leaves(value)
    ]
    return min(sizes) if min(sizes) < 0 else max(sizes)


def _is_one_row(frame: Frame, batch: ast.expr, depth: int = 2) -> bool:
    """The forms that give a first axis of 1, whatever they are given."""
    if _rows(value_at(frame, batch)) == 1:
        return True
    name = getattr(frame.facts.get(getattr(batch, "func", batch)), "name", "")
    match batch:
        case ast.Call(args=arguments) if name.endswith("reshape"):
            sizes = arguments[name != "reshape" :]
            first = getattr(sizes[0], "elts", sizes)[:1] if sizes else []
            return any(known(value_at(frame, each)) == 1 for each in first)
        case ast.Call(args=arguments, keywords=keywords) if name.endswith("expand_dims"):
            axes = [*arguments[1:], *(keyword.value for keyword in keywords)]
            return any(known(value_at(frame, each)) == 0 for each in axes)
        case ast.Call(args=[ast.List([row])]) if name in ("np.array", "np.asarray"):
            return not isinstance(row, ast.Starred)
        case ast.Subscript(slice=index):
            return is_none(value_at(frame, next(iter(getattr(index, "elts", ())), index)))
        case ast.Name() if depth:
            flow = frame.module.flow_of(frame.node)
            reaching = [store for store in flow.stores(batch.id) if batch in flow.readers(store)]
            block = frame.module.parent(frame.module.statement_of(batch))
            is_set_first = batch.id not in flow.parameters or any(
                frame.module.parent(frame.module.statement_of(s)) is block
                and s.lineno < batch.lineno
                for s in reaching
            )
            values = [flow.value_of(store) for store in reaching]
            return (
                bool(values)
                and is_set_first
                and all(v and _is_one_row(frame, v, depth - 1) for v in values)
            )
    return False


async def replace(trial: Trial) -> Region:
    await trial.analyse()
    call, module, observed = trial.sites[0], trial.module, trial.observed
    frames = [frame for frame in trial.analysis.live if call in frame.facts]
    batch = batch_of(call)
    if not frames or not batch:
        raise unseen(UNREACHED, module, call)
    assert isinstance(call, ast.Call)
    assert isinstance(call.func, ast.Attribute)
    options = {k.arg: join_all(value_at(f, k.value) for f in frames) for k in call.keywords}
    if call.args[1:] or not options.keys() <= {"x", "verbose", "batch_size"}:
        raise trial.held(Cause.NO_GRAPH_FORM, "`predict_on_batch` does not take its options")
    value = join_all(value_at(frame, batch) for frame in frames)
    value = observed.inputs["batch"] if observed else value
    leaves = list(keras.leaves(value))
    if any(isinstance(leaf, Scalar | Dataset | Instance) for leaf in leaves) or (
        isinstance(value, Seq) and value.kind == "iterator"
    ):
        raise trial.held(Cause.NO_GRAPH_FORM, "only `predict` makes a batch of such data")
    limit = known(options.get("batch_size"), None) or BATCH
    is_small = 0 <= _rows(value) <= limit or all(_is_one_row(frame, batch) for frame in frames)
    if observed and not 0 < observed.rows <= max(limit, SMALL):
        raise trial.held(Cause.SLOWER, f"it was given {observed.rows or 'no'} rows at once")
    if observed and observed.differs:
        raise trial.held(Cause.DISPROVED, "`predict_on_batch` gave another result")
    trial.rests_on_run = bool(observed) and not is_small
    if not is_small and not observed:
        reason = "it is taken to be one small batch, which `predict` would not split"
        trial.doubts.append(Objection(Cause.SHAPE_UNSEEN, reason, module, batch))
    if known(options.get("verbose"), True):
        trial.doubts.append(Objection(Cause.SHOWN_ONCE, "its progress bar goes", module, call))
    function = call.func
    models = [each for frame in frames for each in options_of(value_at(frame, function.value))]
    if not observed and any(map(has_own_way, models)):
        reason = "the model predicts in its own way, and `predict_on_batch` would hand it a tuple"
        raise trial.held(Cause.CODE_UNSEEN, reason)
    if not observed and any(takes_float64(model, value) for model in models):
        reason = (
            "`predict` may round a float64 batch to float32, which a call on one batch does not"
        )
        trial.doubts.append(Objection(Cause.ROUNDING, reason, module, call))

    def rename(writer: WriterFor) -> None:
        w = writer(module, call)
        w.edit.replace(call, written(w, function.value, batch, frames))

    trial.write(rename)
    return Region(trial.analysis, [])
