"""Run the rules over what the analysis saw, and pair each finding with its fix."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from graphsafe import rules
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.paths.search import Paths
from graphsafe.analysis.program.flow import contains
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness import gate
from graphsafe.fitness.objections import Cause, Objection, Refusal, codes, note
from graphsafe.fitness.region import Region
from graphsafe.inputs.config import Settings
from graphsafe.inputs.files import matcher
from graphsafe.inputs.source import position
from graphsafe.lowering.core.draft import Workshop
from graphsafe.lowering.lift.lifter import Lifter
from graphsafe.model import Finding
from graphsafe.rewrite.apply import syntax_problem
from graphsafe.rewrite.blocks import TooComplex
from graphsafe.rewrite.fix import Fix
from graphsafe.rule import Context, Problem, Rule, Symptom

# The fix of one takes its code out of the graph, and the graph of the other runs today.
_START_NO_GRAPH = (Hazard.PROTO, Hazard.UNTRACKED)


@dataclass(eq=False)
class Diagnosis:
    problem: Problem
    module: Module
    fix: Fix | None = None
    refusal: Objection | None = None  # why there is none

    def withhold(self, cause: Cause, reason: str) -> None:
        self.fix, self.refusal = None, Objection(cause, reason, self.module, self.problem.node)

    @property
    def objections(self) -> tuple[Objection, ...]:
        return self.fix.doubts if self.fix else (self.refusal,) if self.refusal else ()


def _outer_first(problem: Problem) -> tuple[Path, int, int, int, int, str]:
    line, column, end_line, end_column = position(problem.node)
    return problem.event.frame.module.path, line, column, -end_line, -end_column, problem.rule


def _is_part_of(problem: Problem, outer: Problem, lifter: Lifter) -> bool:
    if outer.event.frame.module is not problem.event.frame.module:
        return False
    if not (isinstance(outer.node, ast.expr) and contains(outer.node, problem.node)):
        return False
    if outer.node is problem.node and outer.event.hazard is not Hazard.STALE:
        return True
    return problem.event.treatment.is_step and (
        outer.event.hazard is Hazard.HOST_CALL or problem.event.node in lifter.group_of(outer.event)
    )


def _makes_a_variable(problem: Problem) -> bool:
    """Its graph runs today, and each value that goes stale in it is fixed by itself."""
    is_state = problem.event.hazard in (Hazard.STALE, Hazard.STATE)
    return is_state and problem.symptom is Symptom.SILENT


class Diagnoser:
    def __init__(
        self, analysis: Analysis, settings: Settings, workshop: Workshop | None = None
    ) -> None:
        self.analysis = analysis
        self.settings = settings
        self.workshop = workshop or Workshop(analysis)
        self.failures: list[tuple[Module, ast.AST, Exception]] = []
        self.faults: list[tuple[Module, ast.AST]] = []  # with those that are not shown
        root = settings.root or analysis.project.root
        self._per_file = [
            (matcher((pattern,), root), names)
            for pattern, names in settings.per_file_ignores.items()
        ]

    def diagnose(self) -> list[Diagnosis]:
        problems = self._problems(self.analysis.events, Paths(self.analysis))
        for problem in problems:
            frame = problem.event.frame
            self.faults += [(frame.module, node) for node in (problem.node, frame.node)]
        silent = (p.event for p in problems if p.symptom is not Symptom.CRASH)
        diagnoses = self._with_fixes(problems, Lifter(self.workshop, silent))
        self._pass_gate(diagnoses)
        self._keep_crashes_loud(diagnoses)
        return diagnoses

    def diagnose_working(self, events: list[Event]) -> list[Diagnosis]:
        """The faults that a graph would bring to code that works eagerly today."""
        return self._with_fixes(self._problems(events), Lifter(self.workshop, self.analysis.events))

    def _with_fixes(self, problems: list[Problem], lifter: Lifter) -> list[Diagnosis]:
        hidden = {problem for problem in problems if self._is_silenced(problem)}
        hidden_nodes = {problem.event.node for problem in hidden}
        outermost = self._outermost(problems, lifter)
        shown = [Diagnosis(p, p.event.frame.module) for p in outermost if p not in hidden]
        for diagnosis in shown:
            self._find_fix(diagnosis, lifter)
            if diagnosis.fix and not hidden_nodes.isdisjoint(diagnosis.fix.covers):
                reason = "its fix would also change code whose finding is switched off"
                diagnosis.withhold(Cause.ON_PURPOSE, reason)
        return shown

    def _problems(self, events: Iterable[Event], paths: Paths | None = None) -> list[Problem]:
        """Without `paths`, an event counts wherever it may happen."""
        by_hazard: dict[Hazard, list[tuple[str, Rule]]] = defaultdict(list)
        for name in rules.names():
            for hazard in rules.load(name).check.hazards:
                by_hazard[hazard].append((name, rules.load(name).check))
        found: dict[tuple[str, ast.AST], Problem] = {}
        for event in events:
            for name, rule in by_hazard[event.hazard]:
                if (name, event.node) in found:
                    continue
                try:
                    problem = rule.check(Context(self.workshop, event))
                    if problem and paths and not paths.is_fault(event):
                        continue
                except Exception as error:  # costs only this function's findings
                    self.failures.append((event.frame.module, event.frame.node, error))
                    continue
                if problem:
                    problem.rule = name
                    found[name, event.node] = problem
        return sorted(found.values(), key=_outer_first)

    def _outermost(self, problems: list[Problem], lifter: Lifter) -> list[Problem]:
        """Report each fault once."""
        examples = [p for p in problems if p.event.hazard is Hazard.PROTO]
        moved = {
            entry: p
            for p in reversed(examples)
            for entry in self.analysis.entries_above(p.event.frame)
        }
        kept: list[Problem] = []
        for problem in problems:
            entries = self.analysis.entries_above(problem.event.frame) if moved else set[Frame]()
            if entries and entries <= set(moved) and problem not in moved.values():
                continue
            if not any(_is_part_of(problem, outer, lifter) for outer in kept[-20:]):
                kept.append(problem)
        return kept

    def _is_silenced(self, problem: Problem) -> bool:
        name, module = problem.rule, problem.event.frame.module
        selected = self.settings.select
        if name in self.settings.ignore or (selected and name not in selected):
            return True
        if any(name in names and matches(module.path) for matches, names in self._per_file):
            return True
        statement = module.statement_of(problem.node)
        body = getattr(statement, "body", None)
        last = max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno or 0
        return module.directives.ignores(name, statement.lineno, last)

    def _find_fix(self, diagnosis: Diagnosis, lifter: Lifter) -> None:
        try:
            fix = diagnosis.problem.remedy(lifter)
            self._check_applies(fix)
        except Refusal as refusal:
            diagnosis.refusal = refusal.objection
        except (TooComplex, RecursionError):
            diagnosis.withhold(Cause.INTERNAL, "the code around it is nested too deeply to rewrite")
        except Exception as error:  # the finding itself stands
            reason = f"graphsafe failed while writing it ({type(error).__name__}: {error})"
            diagnosis.withhold(Cause.INTERNAL, reason)
        else:
            diagnosis.fix = fix

    def _check_applies(self, fix: Fix) -> None:
        """A fix is offered only if its result compiles."""
        for path in {edit.path for edit in fix.edits} if not fix.is_checked else ():
            module = self.analysis.project.modules[path]
            if problem := syntax_problem(module.source, module.tree, fix.in_file(path)[0]):
                reason = f"graphsafe could not write it as valid code ({problem})"
                raise Refusal(Cause.INTERNAL, reason, module, module.tree)
        fix.is_checked = True

    def _pass_gate(self, diagnoses: list[Diagnosis]) -> None:
        """A fix is only as safe as the whole graphs that it lets run."""
        faults = {d.problem.event.node for d in diagnoses}
        faults |= {event.node for event in self.analysis.events if event.treatment.lifts}
        region_of = cache(lambda entry: Region(self.analysis, [entry]))

        @cache
        def judge(entry: Frame, stage: gate.Stage) -> list[Objection]:
            try:
                return list(stage(region_of(entry), faults))
            except Exception as error:  # the findings stand, and their fixes are not proved
                what = f"{type(error).__name__}: {error}"
                reason = f"graphsafe failed while checking this graph ({what})"
                return [Objection(Cause.INTERNAL, reason, entry.module, entry.node)]

        judged: dict[Fix, Fix | Objection] = {}
        for diagnosis in diagnoses:
            if (fix := diagnosis.fix) and diagnosis.problem.event.hazard not in _START_NO_GRAPH:
                if fix not in judged:
                    judged[fix] = self._judged(fix, diagnosis.problem, judge)
                verdict = judged[fix]
                diagnosis.fix, diagnosis.refusal = (
                    (verdict, None) if isinstance(verdict, Fix) else (None, verdict)
                )

    def _judged(
        self, fix: Fix, problem: Problem, judge: Callable[[Frame, gate.Stage], list[Objection]]
    ) -> Fix | Objection:
        """The fix with its doubts, or what stops it."""
        frames = (event.frame for node in fix.covers for event in self.workshop.events[node])
        above = self.analysis.frames_above(frames)
        entries = [frame for frame in self.analysis.traces_entering if frame in above]
        doubts = list(fix.doubts)
        for stage in gate.STAGES:
            raised = (each for entry in entries for each in judge(entry, stage))
            found = gate.with_places(each for each in raised if each.node not in fix.settled)
            if _makes_a_variable(problem):
                found = [each for each in found if each.cause is not Cause.STALE_READ]
            if stop := next(filter(gate.stops_a_fix, found), None):
                return stop
            doubts += found
        return replace(fix, doubts=tuple(doubts))

    def _keep_crashes_loud(self, diagnoses: list[Diagnosis]) -> None:
        """A crash hides the silent faults of its trace, so it goes only when they go too."""
        unfixed = (d for d in diagnoses if not d.fix or d.fix.doubt)
        mended = {node for d in diagnoses if d.fix and d.fix.settled for node in d.fix.covers}
        silent = [
            d
            for d in unfixed
            if d.problem.symptom is Symptom.SILENT and d.problem.node not in mended
        ]
        entries = {d: self.analysis.entries_above(d.problem.event.frame) for d in silent}
        for crash in (d for d in diagnoses if silent and d.problem.symptom is Symptom.CRASH):
            above = self.analysis.entries_above(crash.problem.event.frame)
            for other in (d for d in silent if entries[d] & above and d.fix is not crash.fix):
                line = other.module.source.locate(position(other.problem.node)[0])[1]
                reason = f"it would turn a crash into the silent fault at {other.module.path.name}:{line}"
                if crash.fix and other.fix is None:
                    crash.withhold(Cause.HIDES_FAULT, reason)
                elif crash.fix:
                    doubt = Objection(Cause.HIDES_FAULT, reason, other.module, other.problem.node)
                    crash.fix = replace(crash.fix, doubts=(*crash.fix.doubts, doubt))

    def finding(self, diagnosis: Diagnosis) -> Finding:
        problem, source = diagnosis.problem, diagnosis.module.source
        first, start, last, end = position(problem.node)
        if isinstance(problem.node, ast.stmt) and hasattr(problem.node, "body"):
            last, end = first, len(source.lines[first - 1].rstrip().encode())
        cell, line = source.locate(first)
        return Finding(
            rule=problem.rule,
            path=source.name,
            line=line,
            column=source.column(first, start) + source.margin(first) + 1,
            end_line=line + last - first,
            end_column=source.column(last, end) + source.margin(last) + 1,
            message="; ".join([problem.message, *(diagnosis.fix.remarks if diagnosis.fix else ())]),
            fix=None if diagnosis.fix is None else "unsafe" if diagnosis.fix.doubt else "safe",
            fix_note=note(diagnosis.objections),
            causes=codes(diagnosis.objections),
            function=diagnosis.module.qualified_name(problem.node),
            source=source.saved_line(first),
            chain=self.analysis.chain(problem.event.frame),
            cell=cell,
        )
