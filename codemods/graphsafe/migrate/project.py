"""Migrate one project: try each escape in turn, and keep each whole removal or none of it."""

from __future__ import annotations

import ast
import gc
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from graphsafe.analysis.program.project import Project
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.outcomes import inspect
from graphsafe.engine.proposals import current_bytes
from graphsafe.engine.ties import Ties
from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.fitness.objections import Cause, Objection, codes, note, spelling, spelling_of_line
from graphsafe.fitness.region import Region
from graphsafe.inputs.source import Source
from graphsafe.migrate.advice import advice
from graphsafe.migrate.candidates import Candidate, Member, find_candidates, is_keras_prediction
from graphsafe.migrate.edits.places import Place, original_line
from graphsafe.migrate.escapes import tapes
from graphsafe.migrate.observed import Observations
from graphsafe.migrate.policy import Held, unseen
from graphsafe.migrate.trial import Trial
from graphsafe.model import (
    Escape,
    FileChange,
    GraphFunction,
    Migration,
    Obstacle,
    Proposal,
    Review,
    Safety,
    Skipped,
    UnusableFile,
)

MAX_ROUNDS = 4
_ON_THE_RUN = "it rests on the values that one run showed"
_Row = tuple[Path, int, str, str]
# A trial that came to nothing: the path of its escape, and the files that it started from.
_Failure = tuple[str, dict[Path, Source]]


@dataclass(frozen=True)
class Options:
    unsafe: bool = False
    entries: Sequence[str] = ()
    review: Review | None = None
    observations: Observations | None = None  # with them, the owner's run will judge each doubt
    with_outlines: bool = False


class Migrator:
    def __init__(self, space: Workspace, options: Options) -> None:
        self.space, self.options = space, options
        self.sources = self.original = self._outlined = space.read()
        self._shortened: list[str] = []
        self._tidied: dict[Source, Source] = {}
        self._removed: list[Escape] = []
        self._failed: list[_Failure] = []
        self._verdicts: dict[tuple[Escape, ...], tuple[list[_Failure], list[Escape]]] = {}
        self._ties = Ties()
        self._declined: set[_Row] = set()
        self._gone: list[Place] = []  # in this round

    def run(self, progress: Progress) -> Migration:
        """One removal can clear the way for another, so go round until nothing more goes."""
        analysis = self.space.analyse(self.sources, progress)
        skipped = (*self.space.skipped, *inspect(self.space, analysis).skipped)
        for _ in range(MAX_ROUNDS):
            kept = self._round(analysis, progress)
            if not (unfinished := self._worth_another_round()):
                break
            project = Project(self.space.root, self.sources, analysis.project)
            analysis = self.space.analyse(project, progress)
        reason = f"has escapes left after the limit of {MAX_ROUNDS} rounds; run `migrate` again"
        skipped += tuple(Skipped(path, reason) for path in unfinished)
        finished = self._finished(self.sources, self._shortened)
        changes = tuple(self._ties.marked(_changes(self.original, finished)))
        escapes, outlines = (*self._removed, *kept), _changes(self.original, self._outlined)
        return Migration(changes, escapes, skipped, len(self.space.targets), outlines)

    def _worth_another_round(self) -> set[str]:
        """The files with an escape that was kept for code that has changed since."""
        return {
            name
            for name, files in self._failed
            if any(self.sources[path] is not source for path, source in files.items())
        }

    def _round(self, analysis: Analysis, progress: Progress) -> list[Escape]:
        has_run = self.options.observations is not None
        candidates = find_candidates(analysis, self.space.targets, self.options.entries, has_run)
        kept: list[Escape] = []
        earlier, self._verdicts, self._failed, self._gone = self._verdicts, {}, [], []
        for done, candidate in enumerate(candidates):
            progress(done, len(candidates))
            identity = tuple(self._escape(member) for member in candidate.members)
            trials, rows = earlier.pop(identity, ([], []))
            starts = candidate.starts(analysis) if trials else set()
            if trials and all(self._still_reads(files, starts) for _, files in trials):
                self._failed += trials
            else:
                count = len(self._failed)
                rows = self._whole_or_parts(analysis, candidate)
                trials = self._failed[count:]
            if all(row.status == "kept" for row in rows):
                self._verdicts[identity] = trials, rows
            for escape in rows:
                (self._removed if escape.status == "removed" else kept).append(escape)
        return kept

    def _still_reads(self, files: dict[Path, Source], starts: set[Path]) -> bool:
        return files.keys() == starts and all(self.sources[p] is s for p, s in files.items())

    def _whole_or_parts(
        self, analysis: Analysis, candidate: Candidate, may_draw: bool = True
    ) -> list[Escape]:
        """A step that draws its batch on the host keeps its numbers if only its tape moves."""
        whole = self._attempt(analysis, candidate, may_draw and not candidate.smaller)
        causes = whole[0].causes if whole else ()
        if not whole or whole[0].status == "removed" or Cause.ON_PURPOSE.code in causes:
            return whole
        only_draws = bool(whole[0].safety) and Cause.OTHER_STREAM.code in causes
        parts = [
            row
            for part in candidate.smaller
            for row in self._whole_or_parts(analysis, part, may_draw and not only_draws)
        ]
        if any(row.status == "removed" or (row.safety and not whole[0].safety) for row in parts):
            return parts
        is_retried = candidate.smaller and only_draws and may_draw and self.options.unsafe
        return self._attempt(analysis, candidate, may_draw) if is_retried else whole

    def _attempt(self, analysis: Analysis, candidate: Candidate, may_draw: bool) -> list[Escape]:
        first, trial = candidate.members[0], None
        rows = [self._escape(member) for member in candidate.members]
        observed = (self.options.observations or {}).get(rows[0].key)
        if first.kind == "predict" and not is_keras_prediction(candidate, observed):
            return []
        try:
            if candidate.held:
                raise candidate.held
            if observed and not observed.calls:
                raise unseen("the command never ran it eagerly", first.module, first.node)
            gc.collect(0)  # the last trial, whose frames refer to each other
            starts, places = candidate.starts(analysis), candidate.places()
            self._failed.append((rows[0].path, {path: self.sources[path] for path in starts}))
            moved = [place.after_removing(self._gone) for place in places]
            trial = Trial(self.space, self.sources, analysis, starts, moved)
            trial.entry_points += [candidate.entry] if candidate.entry else []
            trial.observed = observed
            region = candidate.remove(trial)
            changes = _changes(self.sources, trial.sources)
        except Held as held:
            return self._kept(rows, [held.objection, *held.others, *_other_obstacles(trial)])
        except Exception as error:  # costs only this escape
            reason = f"graphsafe failed on it ({type(error).__name__}: {error})"
            reason = str(error) if isinstance(error, UnusableFile) else reason
            return self._kept(rows, [Objection(Cause.INTERNAL, reason, first.module, first.node)])
        doubts = trial.doubts
        if trial.rests_on_run:
            doubts = [*doubts, Objection(Cause.VALUE_UNSEEN, _ON_THE_RUN, first.module, first.node)]
        safety: Safety = "unsafe" if doubts else "safe"
        rows = [replace(r, safety=safety, note=note(doubts), causes=codes(doubts)) for r in rows]
        if unmet := [doubt for doubt in doubts if not self._takes(doubt, may_draw)]:
            return self._kept(rows, unmet)
        if not self._is_accepted(first, rows, trial):
            reason = "it was skipped in review"
            return self._kept(rows, [Objection(Cause.ON_PURPOSE, reason, first.module, first.node)])
        self._tie(rows, changes, region)
        self.sources = trial.sources
        self._shortened += trial.shortened
        self._failed.pop()
        self._gone += [each for each in places if each.label not in ("compile()", "FunctionDef")]
        if self.options.with_outlines and isinstance(first.node, ast.With):
            self._outline(Trial(self.space, self._outlined, analysis, starts, moved))
        return [replace(row, status="removed", functions=_functions(region)) for row in rows]

    def _takes(self, doubt: Objection, may_draw: bool) -> bool:
        """A run can settle any doubt but this one, since other draws give other numbers."""
        if doubt.cause is Cause.OTHER_STREAM:
            return self.options.unsafe and may_draw
        return self.options.unsafe or self.options.observations is not None

    def _outline(self, trial: Trial) -> None:
        if trial.places[0].find(Project(self.space.root, trial.sources)):
            with suppress(Held):  # then it has no original, and `verify` says so
                tapes.move_out(trial)
                self._outlined = trial.sources

    def _tie(self, rows: list[Escape], changes: tuple[FileChange, ...], region: Region) -> None:
        """A removal also rests on what earlier ones did to the code that it puts in a graph."""
        run = {frame.module.path for frame in region.frames} & self.sources.keys()
        earlier = (self.sources[p].name for p in run if self.sources[p] is not self.original[p])
        self._ties.join([*(row.path for row in rows), *(c.path for c in changes), *earlier])

    def _finished(self, sources: dict[Path, Source], shortened: list[str]) -> dict[Path, Source]:
        """Lines are wrapped last, since a later removal may make one short again."""
        edited = {path: s for path, s in sources.items() if s is not self.original[path]}
        if not edited:
            return sources
        from graphsafe.rewrite.tidy import tidied

        width = self.space.settings.line_length
        for path, source in edited.items():
            if source not in self._tidied:
                self._tidied[source] = source
                with suppress(Exception):  # costs only this file's layout
                    old = self.original[path]
                    self._tidied[source] = tidied(old, source, sources.values(), width, shortened)
        return sources | {path: self._tidied[source] for path, source in edited.items()}

    def _is_accepted(self, first: Member, rows: list[Escape], trial: Trial) -> bool:
        row = rows[0]
        identity = first.module.path, row.line, row.kind, row.target
        if not self.options.review or identity in self._declined:
            return identity not in self._declined
        verb = "gets @tf.function" if row.kind in ("eager_step", "entry") else "can run in a graph"
        verb = "can predict on one batch" if row.kind == "predict" else verb
        before = self._finished(self.sources, self._shortened)
        after = self._finished(trial.sources, [*self._shortened, *trial.shortened])
        reason, changes = f"`{row.target}` {verb}", _changes(before, after)
        offer = Proposal(row.path, row.line, row.kind, reason, row.note, changes, row.cell)
        if not self.options.review(offer):
            self._declined.add(identity)
        return identity not in self._declined

    def _locate(self, source: Source, line: int) -> tuple[int | None, int]:
        """Every line that is reported is one of the file as it was found."""
        original = self.original.get(source.path, source)
        return original.locate(original_line(original, source, line))

    def _escape(self, member: Member) -> Escape:
        source, node = member.module.source, member.node
        flags = [each for each in getattr(node, "keywords", []) if each.arg == "run_eagerly"]
        cell, line = self._locate(source, vars(flags[0] if flags else node)["lineno"])
        return Escape(
            member.kind, source.name, line, member.target, "kept", None, "", None, cell=cell
        )

    def _kept(self, rows: list[Escape], objections: list[Objection]) -> list[Escape]:
        """A difference that can be seen comes before one that only cannot be ruled out."""
        found: dict[object, tuple[Objection, Obstacle]] = {}
        for each in objections:
            obstacle = self._obstacle(each, rows[0])
            found.setdefault((obstacle.path, obstacle.cell, obstacle.line), (each, obstacle))
        causes, obstacles = zip(
            *sorted(found.values(), key=lambda p: -p[0].cause.fitness), strict=True
        )
        return [
            replace(
                row,
                held_by=obstacles[0],
                obstacles=obstacles,
                causes=row.causes if causes[0].cause.code in row.causes else codes(causes),
            )
            for row in rows
        ]

    def _obstacle(self, held: Objection, row: Escape) -> Obstacle:
        source, call = held.module.source, held.call or spelling(held.module, held.node)
        written = vars(held.node).get("lineno", 1)
        original = self.original.get(source.path, source)
        cell, line = self._locate(source, written)
        is_header = isinstance(held.node, ast.FunctionDef | ast.arg)
        if is_header and source.lines[written - 1] not in original.lines:  # of a new step
            cell, line, call = row.cell, row.line, "GradientTape"
        elif source is not original and call not in original.text:  # a fix wrote it
            call = spelling_of_line(original.lines[original_line(original, source, written) - 1])
        hint = advice(held.cause, row.kind, has_run=self.options.observations is not None)
        return Obstacle(source.name, line, call, held.reason, cell, hint)


def _other_obstacles(trial: Trial | None) -> list[Objection]:
    try:
        return trial.other_obstacles() if trial else []
    except Exception:  # the first one stands
        return []


def _changes(before: dict[Path, Source], after: dict[Path, Source]) -> tuple[FileChange, ...]:
    return tuple(
        FileChange(source.name, path, current_bytes(before[path]), source.encoded())
        for path, source in after.items()
        if source is not before[path] and source.text != before[path].text
    )


def _functions(region: Region) -> tuple[GraphFunction, ...]:
    called = {callee for frame in region.frames for _, callee in frame.callees}
    outermost = [f for f in region.entries if hasattr(f.node, "name") and f not in called]
    functions = (
        GraphFunction(f.module.source.name, f.module.qualified_name(f.node), f.mode.autograph)
        for f in outermost
    )
    return tuple(dict.fromkeys(functions))
