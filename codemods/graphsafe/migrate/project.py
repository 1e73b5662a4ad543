"""Migrate one project: try each escape in turn, and keep each whole removal or none of it."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.passes import inspect
from graphsafe.engine.proposals import current_bytes
from graphsafe.engine.ties import Ties
from graphsafe.engine.workspace import Progress, Workspace
from graphsafe.fitness.objections import Cause, Objection, codes, note, spelling, spelling_of_line
from graphsafe.fitness.region import Region
from graphsafe.inputs.source import Source
from graphsafe.migrate.candidates import Candidate, Member, find_candidates
from graphsafe.migrate.edits.places import Place, original_line
from graphsafe.migrate.policy import Held
from graphsafe.migrate.trial import Trial
from graphsafe.model import (
    Escape,
    FileChange,
    GraphFunction,
    Migration,
    Obstacle,
    Proposal,
    Review,
    Skipped,
    UnusableFile,
)

MAX_ROUNDS = 4
_Row = tuple[Path, int, str, str]


class Migrator:
    def __init__(
        self, space: Workspace, unsafe: bool, entries: Sequence[str], review: Review | None
    ) -> None:
        self.space, self.unsafe, self.entries, self.review = space, unsafe, entries, review
        self.sources = self.original = self._finished = space.read()
        self._shortened: list[str] = []
        self._removed: list[Escape] = []
        # Each trial that came to nothing: the path of its escape, and the files that it read.
        self._failed: list[tuple[str, dict[Path, Source]]] = []
        self._ties = Ties()
        self._declined: set[_Row] = set()

    def run(self, progress: Progress) -> Migration:
        """One removal can clear the way for another, so go round until nothing more goes."""
        analysis = self.space.analyse(self.sources, progress)
        skipped = (*self.space.skipped, *inspect(self.space, analysis).skipped)
        for _ in range(MAX_ROUNDS):
            kept = self._round(analysis, progress)
            if not (unfinished := self._worth_another_round()):
                break
            analysis = self.space.analyse(self.sources, progress)
        reason = f"has escapes left after the limit of {MAX_ROUNDS} rounds; run `migrate` again"
        skipped += tuple(Skipped(path, reason) for path in unfinished)
        changes = tuple(self._ties.marked(_changes(self.original, self._finished)))
        return Migration(changes, (*self._removed, *kept), skipped, len(self.space.targets))

    def _worth_another_round(self) -> set[str]:
        """The files with an escape that was kept for code that has changed since."""
        return {
            name
            for name, files in self._failed
            if any(self.sources[path] is not source for path, source in files.items())
        }

    def _round(self, analysis: Analysis, progress: Progress) -> list[Escape]:
        candidates = find_candidates(analysis, self.space.targets, self.entries)
        kept: list[Escape] = []
        gone: list[Place] = []
        self._failed = []
        for done, candidate in enumerate(candidates):
            progress(done, len(candidates))
            rows = [self._escape(member) for member in candidate.members]
            places = [] if candidate.held else candidate.places()
            moved = [place.after_removing(gone) for place in places]
            outcome = self._attempt(analysis, candidate, moved, rows)
            if outcome[0].status == "removed":
                self._removed += outcome
                gone += [each for each in places if each.label not in ("compile()", "FunctionDef")]
            else:
                kept += outcome
        return kept

    def _attempt(
        self, analysis: Analysis, candidate: Candidate, places: list[Place], rows: list[Escape]
    ) -> list[Escape]:
        first = candidate.members[0]
        try:
            if candidate.held:
                raise candidate.held
            gc.collect(0)  # the last trial, whose frames refer to each other
            starts = candidate.starts(analysis)
            self._failed.append((rows[0].path, {path: self.sources[path] for path in starts}))
            trial = Trial(self.space, self.sources, analysis, starts, places)
            trial.entry_points += [candidate.entry] if candidate.entry else []
            region = candidate.remove(trial)
            shortened = [*self._shortened, *trial.shortened]
            finished = self._finished | {
                path: self._tidied(source, trial.sources, shortened)
                for path, source in trial.sources.items()
                if source is not self.sources[path]
            }
            changes = _changes(self._finished, finished)
        except Held as held:
            return self._kept(rows, held.objection)
        except Exception as error:  # costs only this escape
            reason = f"graphsafe failed on it ({type(error).__name__}: {error})"
            reason = str(error) if isinstance(error, UnusableFile) else reason
            return self._kept(rows, Objection(Cause.INTERNAL, reason, first.module, first.node))
        doubt = trial.doubts[0] if trial.doubts else None
        rows = [
            replace(
                row,
                safety="unsafe" if doubt else "safe",
                note=note(trial.doubts),
                causes=codes(trial.doubts),
            )
            for row in rows
        ]
        if doubt and not self.unsafe:
            return self._kept(rows, doubt)
        if not self._is_accepted(first, rows, changes):
            reason = "it was skipped in review"
            return self._kept(rows, Objection(Cause.ON_PURPOSE, reason, first.module, first.node))
        self._tie(rows, changes, region)
        self.sources, self._finished, self._shortened = trial.sources, finished, shortened
        self._failed.pop()
        return [replace(row, status="removed", functions=_functions(region)) for row in rows]

    def _tie(self, rows: list[Escape], changes: tuple[FileChange, ...], region: Region) -> None:
        """A removal also rests on what earlier ones did to the code that it puts in a graph."""
        run = {frame.module.path for frame in region.frames} & self.sources.keys()
        earlier = (self.sources[p].name for p in run if self.sources[p] is not self.original[p])
        self._ties.join([*(row.path for row in rows), *(c.path for c in changes), *earlier])

    def _tidied(self, source: Source, sources: dict[Path, Source], shortened: list[str]) -> Source:
        """Lines are wrapped last, since a later removal may make one short again."""
        from graphsafe.rewrite.tidy import tidied

        width = self.space.settings.line_length
        return tidied(self.original[source.path], source, sources.values(), width, shortened)

    def _is_accepted(
        self, first: Member, rows: list[Escape], changes: tuple[FileChange, ...]
    ) -> bool:
        row = rows[0]
        identity = first.module.path, row.line, row.kind, row.target
        verb = "gets @tf.function" if row.kind in ("eager_step", "entry") else "can run in a graph"
        offer = Proposal(
            row.path, row.line, row.kind, f"`{row.target}` {verb}", row.note, changes, row.cell
        )
        if self.review and (identity in self._declined or not self.review(offer)):
            self._declined.add(identity)
            return False
        return True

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

    def _kept(self, rows: list[Escape], held: Objection) -> list[Escape]:
        source, call = held.module.source, held.call or spelling(held.module, held.node)
        written = vars(held.node).get("lineno", 1)
        original = self.original.get(source.path, source)
        if source is not original and call not in original.text:  # a fix wrote it
            call = spelling_of_line(original.lines[original_line(original, source, written) - 1])
        cell, line = self._locate(source, written)
        obstacle = Obstacle(source.name, line, call, held.reason, cell)
        return [
            replace(
                row,
                held_by=obstacle,
                causes=row.causes if held.cause.code in row.causes else codes([held]),
            )
            for row in rows
        ]


def _changes(before: dict[Path, Source], after: dict[Path, Source]) -> tuple[FileChange, ...]:
    return tuple(
        FileChange(source.name, path, current_bytes(before[path]), source.encoded())
        for path, source in after.items()
        if source.text != before[path].text
    )


def _functions(region: Region) -> tuple[GraphFunction, ...]:
    called = {callee for frame in region.frames for _, callee in frame.callees}
    outermost = [f for f in region.entries if hasattr(f.node, "name") and f not in called]
    functions = (
        GraphFunction(f.module.source.name, f.module.qualified_name(f.node), f.mode.autograph)
        for f in outermost
    )
    return tuple(dict.fromkeys(functions))
