"""Find the gradient tapes that run eagerly again and again, and make a step of each."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.callers import runs_in_a_loop
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import Region
from graphsafe.inputs.source import position
from graphsafe.migrate.edits.places import Place
from graphsafe.migrate.escapes import steps
from graphsafe.migrate.extraction import outline
from graphsafe.migrate.extraction.blocks import block_at, frames_where, opens_tape, tapes_of
from graphsafe.migrate.policy import UNREACHED, Held, unseen
from graphsafe.migrate.trial import Trial

Tape = tuple[ast.With, list[Frame]]


def find_tapes(analysis: Analysis, targets: set[Path]) -> Iterator[Tape]:
    """One that opens within the step of another, or in a function that it calls, goes with that."""
    found: dict[ast.With, list[Frame]] = {}
    for frame in frames_where(analysis, targets, "GradientTape"):
        for node in tapes_of(frame) if not (frame.traced or frame.mode.escaped) else ():
            if runs_in_a_loop(analysis, frame, node):
                found.setdefault(node, []).append(frame)
    inner: set[ast.AST] = set()
    for tape, frames in found.items():
        try:
            block = block_at(analysis, frames[0].module, tape)
            below = (frame.node for frame in block.calls_below(block.statements))
            inner |= set(walk_scope([*block.statements, *below], ())) - {tape}
        except Held:
            continue
    outermost = (each for each in found.items() if each[0] not in inner)
    return iter(sorted(outermost, key=lambda each: (each[1][0].module.path, position(each[0]))))


async def move_out(trial: Trial, name: str = "") -> None:
    """The step becomes a plain function, which the trial then takes for its escape."""
    await trial.analyse()
    tape = trial.sites[0]
    assert isinstance(tape, ast.With)
    scope = next(
        a for a in trial.module.ancestors(tape) if isinstance(a, ast.FunctionDef | ast.Module)
    )
    if not any(opens_tape(frame, tape) for frame in trial.analysis.frames_of.get(scope, ())):
        raise unseen(UNREACHED, trial.module, tape)
    if any(frame.traced for frame in trial.analysis.frames_of[scope]):
        raise trial.held(Cause.CALLERS_DIFFER, "a graph runs it too")
    block = block_at(trial.analysis, trial.module, tape)
    plan = outline.outline(trial.analysis, block, trial.new_steps)
    plan.name = name or plan.name
    trial.new_steps.add(plan.name)
    trial.doubts += plan.doubts
    trial.write(lambda writer: outline.write(writer(trial.module, tape), plan))
    module = await trial.written()
    function = module.function_named(plan.qualified_name)
    assert function
    trial.places = [Place.of(module, function)]
    trial.first = trial.project
    trial.shortened += module.source.lines[function.lineno : function.end_lineno]


async def extract(trial: Trial) -> Region:
    await move_out(trial)
    return await steps.decorate(trial)
