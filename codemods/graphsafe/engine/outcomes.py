"""What an analysis has to say of the files that a run is about."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.workspace import Workspace
from graphsafe.model import Finding, Skipped, Step

if TYPE_CHECKING:
    from graphsafe.rewrite.fix import Fix


@dataclass
class Outcome:
    findings: dict[Finding, Fix | None] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    unjudged: list[Step] = field(default_factory=list)
    troubles: list[tuple[Module, ast.AST]] = field(default_factory=list)  # in any file


def inspect(
    space: Workspace, analysis: Analysis, parses: Callable[[Module], bool] = lambda module: False
) -> Outcome:
    outcome = Outcome()
    modules = analysis.project.modules
    failures = list(analysis.world.failures)
    if analysis.events:
        from graphsafe.engine.diagnosis import Diagnoser

        diagnoser = Diagnoser(analysis, space.settings)
        for diagnosis in diagnoser.diagnose():
            if diagnosis.module.path in space.targets:
                outcome.findings[diagnoser.finding(diagnosis)] = diagnosis.fix
        failures += diagnoser.failures
        outcome.troubles += diagnoser.faults
    outcome.troubles += [failure[:2] for failure in failures]
    for module, node, error in failures:
        if module.path in space.targets:
            what = f"made graphsafe fail ({type(error).__name__}: {error})"
            what = "is nested too deeply" if isinstance(error, RecursionError) else what
            reason = f"`{module.qualified_name(node)}` {what}, so its findings may be missing"
            outcome.skipped.append(Skipped(module.source.name, reason))
    for node, module in analysis.world.contexts.too_deep.items():
        outcome.troubles.append((module, node))
        if module.path in space.targets:
            reason = (
                f"`{module.qualified_name(node)}` is called past the limit on the depth of calls, "
                "so its findings, and those of what it calls, may be missing"
            )
            outcome.skipped.append(Skipped(module.source.name, reason))
    for path in space.targets & set(modules):
        source = modules[path].source
        syntax = "" if parses(modules[path]) else modules[path].syntax_problem()
        for problem in filter(None, [syntax, *source.unread_cells]):
            outcome.skipped.append(Skipped(source.name, problem))
    return outcome
