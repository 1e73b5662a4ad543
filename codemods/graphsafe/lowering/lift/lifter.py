"""The general fix: put tensors in the place of Python and NumPy values, and follow every use.

Faults whose values meet form one group, and are fixed whole or not at all.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cache

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.program.flow import contains
from graphsafe.analysis.program.project import Module
from graphsafe.fitness import gate
from graphsafe.fitness.objections import Refusal
from graphsafe.fitness.view import Width
from graphsafe.lowering.core.draft import Draft, OtherWidth, Workshop
from graphsafe.lowering.core.editor import Span
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift import counters, eager_callers
from graphsafe.lowering.lift.origins import lifted_origins
from graphsafe.lowering.lift.shared_functions import function_spans
from graphsafe.lowering.lift.statements import plan, spans_of
from graphsafe.lowering.lift.translate import Translator
from graphsafe.rewrite.fix import Fix

_WIDTHS = (Width(), Width(int="int64"), Width(float="float64"), Width("int64", "float64"))
_FLOWS = (ast.If, ast.IfExp, ast.For, ast.While)


class Lifter:
    def __init__(self, workshop: Workshop, silent: Iterable[Event]) -> None:
        self.workshop = workshop
        self._silent = {event.node for event in silent}
        self._origins = lifted_origins(workshop.analysis)
        self._events = self._origins.events
        self._results: dict[frozenset[ast.AST], Fix | Refusal] = {}
        self._groups: dict[ast.AST, frozenset[ast.AST]] = {}
        self._links: dict[ast.AST, set[ast.AST]] = {}
        self._flows = cache(self._flows_in)

    def group_of(self, event: Event) -> frozenset[ast.AST]:
        if event.node not in self._groups:
            group, pending = {event.node}, [event.node]
            while pending:
                node = pending.pop()
                if node not in self._links:
                    self._links[node] = self._neighbours(node)
                fresh = self._links[node] - group
                for known in fresh & self._groups.keys():
                    if event.node in self._groups[known]:  # each leads to the other
                        return self._groups.setdefault(event.node, self._groups[known])
                group |= fresh
                pending += fresh
            self._groups[event.node] = frozenset(group)
        return self._groups[event.node]

    def _neighbours(self, origin: ast.AST) -> set[ast.AST]:
        met: set[ast.AST] = set()
        joined: set[ast.AST] = set()
        for event in self._events.get(origin, ()):
            joined.update((event.node, *event.seeds), self._under_same_flow(event))
            met.update(*(value.origins for value in event.values))
            if event.treatment.joins_loop:
                joined.update(self._in_same_loop(event))
        if origin not in self._events:
            met.update(*(origins for origins in self._origins.meetings if origin in origins))
        return joined.union(met & self._events.keys(), self._origins.circles.get(origin, ()))

    def _under_same_flow(self, event: Event) -> Iterator[ast.AST]:
        """tf.cond and tf.while_loop fix the dtypes of the Python numbers that pass through them."""
        if flow := _unconverted_flow(event):
            others = self.workshop.in_frame[event.frame]
            yield from (e.node for e in others if e.treatment.lifts and contains(flow, e.node))
        if event.treatment.lifts:
            yield from (n for n, flow in self._flows(event.frame) if contains(flow, event.node))

    def _flows_in(self, frame: Frame) -> list[tuple[ast.AST, ast.AST]]:
        events = self.workshop.in_frame[frame]
        return [(event.node, flow) for event in events if (flow := _unconverted_flow(event))]

    def _in_same_loop(self, event: Event) -> Iterator[ast.AST]:
        """A loop and the lists that it fills change together."""
        around = [event.node, *event.frame.module.ancestors(event.node)]
        loops = [
            node for node in around if node in event.frame.merges and not isinstance(node, ast.If)
        ]
        for other in self.workshop.in_frame[event.frame] if loops else ():
            is_structural = other.hazard is Hazard.APPEND or (
                other.treatment.joins_loop and isinstance(other.node, ast.For | ast.While)
            )
            if is_structural and contains(loops[-1], other.node):
                yield other.node

    def fix(self, event: Event) -> Fix:
        group = self.group_of(event)
        if group not in self._results:
            try:
                self._results[group] = self.draft(event).finish_at(event)
            except Refusal as refusal:
                self._results[group] = refusal
        result = self._results[group]
        if isinstance(result, Refusal):
            raise result
        return result

    def draft(self, event: Event) -> Draft:
        """Of the widths that keep every value, take the one that needs the least code."""
        group = self.group_of(event)
        events = [each for node in group for each in self.workshop.events.get(node, ())] or [event]
        runs_today = event.node in self._silent and all(
            e.node in self._silent or e.hazard is Hazard.CONVERSION for e in events
        )
        drafts, refusal = [], None
        for width in _WIDTHS:
            draft = Draft(
                self.workshop, group, width, frozenset(each.hazard for each in events), runs_today
            )
            try:
                _write(draft, events)
            except OtherWidth as error:
                refusal = refusal or error
                continue
            drafts.append(draft)
            if not draft.cast_count():
                break
        if not drafts:
            assert refusal is not None
            raise Refusal(*refusal.objection)
        return min(drafts, key=lambda d: (bool(d.doubts), d.cast_count()))


def _unconverted_flow(event: Event) -> ast.AST | None:
    """The branch or loop that the event's fix writes as tf.cond or tf.while_loop."""
    if event.hazard is Hazard.PYTHON_FLOW and isinstance(event.node, _FLOWS):
        return event.node
    if event.frame.mode.autograph or not event.treatment.lifts:
        return None
    loop = event.frame.module.statement_of(event.node)
    return loop if isinstance(loop, ast.For) and loop in event.frame.merges else None


def _write(draft: Draft, events: list[Event]) -> None:
    analysis = draft.workshop.analysis
    frames = {frame for node in draft.group for frame in analysis.frames_holding.get(node, ())}
    frames |= {event.frame for event in events}
    scopes: dict[Module, set[ast.AST]] = {}
    for frame in frames:
        scopes.setdefault(frame.module, set()).add(frame.node)
    graph_code: dict[Module, list[ast.AST]] = {}
    eager_code: dict[Module, list[ast.AST]] = {}
    for module in sorted(scopes, key=lambda module: module.path):
        for scope in sorted(scopes[module], key=lambda node: getattr(node, "lineno", 0)):
            is_graph_code = any(frame.traced for frame in analysis.frames_of[scope])
            (graph_code if is_graph_code else eager_code).setdefault(module, []).append(scope)
    draft.doubts += gate.losses(analysis, draft.group)
    draft.doubts += gate.other_contexts(analysis, events)
    works_as_it_is = _works_as_it_is(draft, eager_code)
    for module in sorted(scopes, key=lambda module: module.path):
        w = Translator(draft, module, module.tree)
        statements: list[ast.AST] = []
        for event in events:
            is_state = event.hazard is Hazard.STATE and event.frame.module is module
            if is_state and isinstance(event.node, ast.Attribute) and not statements:
                statements += counters.prepare(w, event.node)
        for scope in [] if works_as_it_is else eager_code.get(module, []):
            eager_callers.convert_back(w, scope)
        appends = [e for e in events if e.hazard is Hazard.APPEND and e.frame.module is module]
        sites = sorted({site for e in appends for site in e.seeds}, key=w.source.span)
        for scope in graph_code.get(module, []):
            plan(w, scope, sites)
        _emit(w, graph_code.get(module, []))


def _works_as_it_is(draft: Draft, eager_code: dict[Module, list[ast.AST]]) -> bool:
    """Do the eager callers give the same answers for tensors, without any change?"""
    trial = Draft(draft.workshop, draft.group, draft.width, draft.hazards)
    try:
        for module, scopes in eager_code.items():
            _emit(Translator(trial, module, module.tree), scopes)
    except Refusal:
        return False
    return not trial.edits and not trial.doubts


def _emit(w: Writer, scopes: list[ast.AST]) -> None:
    """Add the edits for these scopes, and for the lone statements and expressions planned elsewhere."""
    units: list[ast.stmt] = []
    for scope in scopes:
        if isinstance(scope, ast.Module):
            units += [s for s in scope.body if not isinstance(s, ast.FunctionDef | ast.ClassDef)]
        else:
            units.append(w.module.statement_of(scope))
    spans: list[Span] = []
    chosen = dict.fromkeys(units)
    outermost = dict.fromkeys(
        u for u in chosen if not any(a in chosen for a in w.module.ancestors(u))
    )
    for unit in outermost:
        w.near = unit
        if isinstance(unit, ast.FunctionDef):
            spans += function_spans(w, unit, spans_of(w, unit.body))
        elif lambdas := [s for s in scopes if isinstance(s, ast.Lambda) and contains(unit, s)]:
            outer = [s for s in lambdas if not any(o is not s and contains(o, s) for o in lambdas)]
            spans += _lambda_spans(w, unit, outer)
        else:
            spans += spans_of(w, [unit])
    lone = [
        n for n in w.plan.overrides if not any(a in outermost for a in (n, *w.module.ancestors(n)))
    ]
    for statement in dict.fromkeys(w.module.statement_of(node) for node in lone):
        changes = {
            node: w.plan.overrides[node]
            for node in lone
            if w.module.statement_of(node) is statement
        }
        spans.append(
            (*w.source.span(statement), changes.get(statement) or w.edit.splice(statement, changes))
        )
    for start, end, text in spans:
        w.edit.add(start, end, text)


def _lambda_spans(w: Writer, statement: ast.stmt, lambdas: list[ast.Lambda]) -> list[Span]:
    new = w.with_code(statement, lambdas)
    return [(*w.source.span(statement), w.edit.keep_comments(statement, w.text(statement), new))]
