"""Remove `run_eagerly=True` and `run_functions_eagerly(True)`."""

from __future__ import annotations

import ast
import re

from graphsafe.analysis.domain.frames import Trace, TraceKind
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.program.flow import block_of
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.objections import Cause, spelling
from graphsafe.fitness.region import Region
from graphsafe.knowledge.tracers import EAGER_SWITCHES
from graphsafe.lowering.core.writer import Writer
from graphsafe.migrate import models
from graphsafe.migrate.edits.places import Place
from graphsafe.migrate.escapes import steps
from graphsafe.migrate.policy import Held, unseen
from graphsafe.migrate.trial import Trial, WriterFor
from graphsafe.rewrite.removal import without_argument, without_statement

_USERS_SWITCH = "it is the user's switch"
_NAMES_A_SWITCH = re.compile(r"eager|debug", re.I)
_RUNS_A_MODEL = re.compile(r"load_model$|model\w*\.(fit|evaluate)$", re.I)


def flag_of(sighting: Sighting) -> ast.expr | None:
    """The expression that turns eager execution on."""
    site = sighting.site
    if not isinstance(site, ast.Call):
        return getattr(sighting.module.parent(site), "value", None)
    given = [keyword.value for keyword in site.keywords if keyword.arg == "run_eagerly"]
    return next(iter(given if sighting.name == "compile" else [*given, *site.args]), None)


def check_is_fixed(analysis: Analysis, sightings: list[Sighting]) -> None:
    """Only a plain True, that nothing chooses, is no one's switch."""
    first = sightings[0]
    flag = flag_of(first)
    if not (isinstance(flag, ast.Constant) and flag.value is True):
        raise Held(Cause.ON_PURPOSE, _USERS_SWITCH, first.module, flag or first.site)
    pending, seen = [(each.call.frame, each.site) for each in sightings], set()
    while pending:
        frame, node = pending.pop()
        for above in frame.module.ancestors(node):
            if isinstance(above, ast.If | ast.IfExp) and _chooses(above, first):
                raise Held(Cause.ON_PURPOSE, _USERS_SWITCH, frame.module, above.test)
        if first.name != "compile" and _NAMES_A_SWITCH.search(getattr(frame.node, "name", "")):
            raise Held(Cause.ON_PURPOSE, _USERS_SWITCH, frame.module, frame.node)
        if frame not in seen:
            seen.add(frame)
            pending += analysis.callers[frame]


def _chooses(condition: ast.If | ast.IfExp, flag: Sighting) -> bool:
    test = ast.unparse(condition.test)
    if flag.name != "compile":
        return "__main__" not in test
    compiles = sum(getattr(node, "attr", "") == "compile" for node in ast.walk(condition))
    return bool(_NAMES_A_SWITCH.search(test)) or (compiles > 1 and "__main__" not in test)


async def remove_run_eagerly(trial: Trial) -> Region:
    await trial.lift_arrays(lambda: _model_region(trial))
    region = await trial.settle(lambda: _model_region(trial))
    site = trial.sites[0]

    def drop(writer: WriterFor) -> None:
        w = writer(trial.module, site)
        if isinstance(site, ast.Call):
            keyword = next(each for each in site.keywords if each.arg == "run_eagerly")
            w.edit.add(*without_argument(w.source, site, keyword))
        else:
            _drop_statements(w, [w.module.statement_of(site)])

    trial.cut(drop)
    return region


def _model_region(trial: Trial) -> Region:
    analysis, compiles = trial.analysis, trial.sightings(trial.sites[0])
    if compiles[0].name != "compile":
        subjects = [each.subject for each in compiles]
        compiles = [each for each in models.compiles_in(analysis) if each.subject in subjects]
    if not compiles:
        raise trial.held(Cause.CODE_UNSEEN, models.NO_COMPILE)
    return models.compiled_region(analysis, compiles)


def switched_traces(analysis: Analysis, module: Module) -> list[Trace]:
    """The traces that a run_functions_eagerly(True) in this module turns off."""
    under = analysis.under_switches({module})
    return [
        trace
        for frame in analysis.live
        for trace in frame.traces
        if trace.module in under and not trace.always and not trace.module.is_test
    ]


async def remove_switch(trial: Trial) -> Region:
    await trial.analyse()
    wrappers = {
        trace.site: trace.module
        for trace in switched_traces(trial.analysis, trial.module)
        if trace.kind is TraceKind.FUNCTION
    }
    trial.places = [trial.places[0], *(Place.of(module, site) for site, module in wrappers.items())]
    region = await steps.enter_graphs(trial, lambda: _switch_region(trial))
    site = trial.sites[0]
    trial.write(lambda writer: _drop_switch(writer(trial.module, site), site))
    return region


def _switch_region(trial: Trial) -> Region:
    analysis = trial.analysis
    under = {module for module in analysis.under_switches({trial.module}) if not module.is_test}
    compiles = [each for each in models.compiles_in(analysis) if each.module in under]
    for module in sorted(under, key=lambda each: each.path) if not compiles else ():
        for node in ast.walk(module.tree):
            if isinstance(node, ast.Call) and _RUNS_A_MODEL.search(spelling(module, node)):
                raise unseen(models.NO_LAYERS, module, node)
    entries = [e for trace in switched_traces(analysis, trial.module) for e in trace.entries]
    return models.compiled_region(analysis, compiles, entries)


def _drop_switch(w: Writer, site: ast.AST) -> None:
    """The call that turns it off again goes too."""
    first = w.module.statement_of(site)
    for node in ast.walk(w.scope_of(site)):
        match node:
            case ast.Expr(value=ast.Call(args=[ast.Constant(value=False)]) as call):
                is_later = node.lineno > first.lineno and w.parent(node) is w.parent(first)
                if is_later and w.callee(call) in EAGER_SWITCHES:
                    return _drop_statements(w, [first, node])
    return _drop_statements(w, [first])


def _drop_statements(w: Writer, statements: list[ast.stmt]) -> None:
    parent = w.parent(statements[0])
    block = block_of(parent, statements[0])
    if len(block) == len(statements) and not isinstance(parent, ast.Module):
        w.edit.replace(statements.pop(), "pass")
    for statement in statements:
        w.edit.add(*without_statement(w.source, statement))
