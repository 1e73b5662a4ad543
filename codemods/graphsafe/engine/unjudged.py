"""The calls in fixed graphs that may still stop them, though no rule can tell."""

from __future__ import annotations

import ast
from collections.abc import Collection

from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks import calls
from graphsafe.fitness.objections import Cause, spelling
from graphsafe.fitness.region import Region
from graphsafe.model import Finding, Step

_MAY_RAISE = (Cause.CODE_UNSEEN, Cause.ON_HOST, Cause.NEEDS_VALUE)


def unjudged(
    analysis: Analysis, fixed: Collection[Finding], left: Collection[Finding]
) -> list[Step]:
    """A safe fix has shown each call of its graphs to be harmless, and so leaves none."""
    places = {(finding.path, finding.function) for finding in fixed if finding.fix == "unsafe"}
    paths = {path for path, _ in places}
    changed = (
        frame
        for frame in analysis.live
        if frame.traced and frame.module.source.name in paths
        if (frame.module.source.name, frame.module.qualified_name(frame.node)) in places
    )
    above = analysis.frames_above(changed)
    region = Region(analysis, (frame for frame in analysis.traces_entering if frame in above))
    reported = {(finding.path, finding.cell, finding.line) for finding in left}
    found = set()
    for frame, node in region.nodes():
        if isinstance(node, ast.Call) and not frame.mode.shielded:
            for cause, _, module, at, _ in calls.check_node(region, frame, node):
                if cause in _MAY_RAISE and at is node:
                    cell, line = module.source.locate(node.lineno)
                    if (module.source.name, cell, line) not in reported:
                        found.add(Step(spelling(module, node), module.source.name, line, cell))
    return sorted(found, key=lambda call: (call.path, call.cell or 0, call.line, call.name))
