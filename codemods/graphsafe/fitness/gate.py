"""The gate that every fix and every migration passes. A change is safe only if nothing comes out."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterable

from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.values import Origins, Unknown
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.checks import differences, effects, errors
from graphsafe.fitness.checks.stale.reads import check_stale_reads
from graphsafe.fitness.objections import Cause, Objection, Objections, listed, place
from graphsafe.fitness.region import Region, may_be_tensor


def objections(region: Region, faults: Container[ast.AST] = ()) -> Objections:
    """Why the graph may not do what the eager code did. `faults` are replaced or reported."""
    for stage in STAGES:
        yield from stage(region, faults)


def _beyond_effects(region: Region, faults: Container[ast.AST]) -> Objections:
    yield from check_stale_reads(region, faults)
    yield from errors.check_handlers(region)
    yield from differences.check_branch_gradients(region)
    yield from differences.check_narrow_products(region, faults)


Stage = Callable[[Region, Container[ast.AST]], Objections]
STAGES: tuple[Stage, ...] = (effects.check_effects, _beyond_effects)  # the cheaper first


def losses(analysis: Analysis, group: Origins) -> Objections:
    """A value that turns into a tensor must have all its uses in sight."""
    for loss in analysis.world.losses:
        if loss.frame in analysis.live and not group.isdisjoint(loss.origins):
            module = loss.frame.module
            yield Objection(
                Cause.VALUE_LOST, f"{place(module, loss.node)} {loss.why}", module, loss.node
            )


def other_contexts(analysis: Analysis, events: list[Event]) -> Objections:
    """An edit also holds for the calls in which no rule could tell what the same code does."""
    seen = {(event.frame, event.node) for event in events}
    for node, first in {event.node: event.frame for event in events}.items():
        for frame in analysis.frames_of.get(first.node, ()) if isinstance(node, ast.expr) else ():
            is_unjudged = frame.traced and (frame, node) not in seen
            if is_unjudged and isinstance(frame.facts.get(node), Unknown):
                if any(may_be_tensor(frame, part) for part in ast.iter_child_nodes(node)):
                    reason = f"for another caller, {place(frame.module, node)} is out of sight"
                    yield Objection(Cause.CALLERS_UNSEEN, reason, frame.module, node)
                    break


def stops_a_fix(objection: Objection) -> bool:
    """The owner put the rest of that code in a graph, so only a sure and silent fault counts."""
    is_lost_call = objection.cause is Cause.RUNS_ONCE and isinstance(objection.node, ast.Call)
    return is_lost_call or objection.cause is Cause.STALE_READ


def with_places(found: Iterable[Objection]) -> list[Objection]:
    """One objection for each reason, which names the places that it holds for."""
    by_reason: dict[str, list[Objection]] = {}
    for each in found:
        by_reason.setdefault(each.reason, []).append(each)
    merged = []
    for reason, alike in by_reason.items():
        places = list(dict.fromkeys(place(each.module, each.node) for each in alike))
        merged.append(alike[0]._replace(reason=f"{listed(places)}: {reason}"))
    return merged
