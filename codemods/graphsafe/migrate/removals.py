"""The removals that have been accepted, and the changes that they come to."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from graphsafe.analysis.program.project import Project
from graphsafe.engine.proposals import current_bytes
from graphsafe.engine.ties import Ties
from graphsafe.engine.workspace import Workspace
from graphsafe.fitness.objections import Cause
from graphsafe.inputs.source import Source
from graphsafe.migrate.escapes import tapes
from graphsafe.migrate.policy import Held
from graphsafe.migrate.table import Table, removed
from graphsafe.migrate.trial import Trial
from graphsafe.migrate.trying.attempts import Attempt, Options, Removal, Trier
from graphsafe.migrate.trying.bench import Bench
from graphsafe.model import FileChange, Proposal


class Removals:
    def __init__(self, space: Workspace, options: Options, table: Table, found: Project) -> None:
        self._space, self._options, self._table = space, options, table
        self.project = self._found = self._outlined = found
        self._shortened: list[str] = []
        self._tidied: dict[Source, Source] = {}
        self._ties = Ties()
        self._declined: set[tuple[Path, int, str, str]] = set()

    def source(self, path: Path) -> Source:
        return self.project.modules[path].source

    def take(self, trier: Trier, attempts: list[Attempt], project: Project) -> None:
        """`project` is what the attempts leave. With a review there is one at a time."""
        going = {each: each.removal for each in attempts if each.removal}
        for attempt, removal in going.items():
            if not self._is_accepted(attempt, removal, project):
                skipped = attempt.blamed(Cause.ON_PURPOSE, "it was skipped in review")
                attempt.rows, attempt.removal = self._table.kept(attempt.rows, [skipped]), None
                return
            self._tie(attempt, removal, project)
            self._shortened += removal.shortened
            if self._options.with_outlines and attempt.candidate.is_tape:
                self._outline(trier, attempt, vars(removal.region.entries[0].node)["name"])
            trier.gone.add(attempt.places)
            attempt.rows = removed(attempt.rows, removal.region)
        self.project = project

    def changes(self) -> tuple[FileChange, ...]:
        finished = self._finished(self.project, self._shortened)
        return tuple(self._ties.marked(_changes(_sources(self._found), finished)))

    def outlines(self) -> tuple[FileChange, ...]:
        return _changes(_sources(self._found), _sources(self._outlined))

    def _outline(self, trier: Trier, attempt: Attempt, name: str) -> None:
        async def move_out(trial: Trial) -> None:
            with suppress(Held):  # then it has no original, and `verify` says so
                await tapes.move_out(trial, name)
                self._outlined = trial.project

        trial = trier.trial_of(attempt, self._outlined, set())
        if trial.places[0].find(self._outlined):
            Bench(trier.base, self._outlined, attempt.starts).run({trial: move_out(trial)})

    def _tie(self, attempt: Attempt, removal: Removal, project: Project) -> None:
        """A removal also rests on what earlier ones did to the code that it puts in a graph."""
        run = {frame.module.path for frame in removal.region.frames} & project.modules.keys()
        earlier = (
            path for path in run if self.source(path) is not self._found.modules[path].source
        )
        changed = (
            p for p in removal.edited if project.modules[p].source.text != self.source(p).text
        )
        names = (self.source(path).name for path in (*changed, *earlier))
        self._ties.join([*(row.path for row in attempt.rows), *names])

    def _finished(self, project: Project, shortened: list[str]) -> dict[Path, Source]:
        """Lines are wrapped last, since a later removal may make one short again."""
        sources, original = _sources(project), _sources(self._found)
        edited = {path: s for path, s in sources.items() if s is not original[path]}
        if not edited:
            return sources
        from graphsafe.rewrite.tidy import tidied

        width = self._space.settings.line_length
        for path, source in edited.items():
            if source not in self._tidied:
                self._tidied[source] = source
                with suppress(Exception):  # costs only this file's layout
                    old = original[path]
                    self._tidied[source] = tidied(old, source, sources.values(), width, shortened)
        return sources | {path: self._tidied[source] for path, source in edited.items()}

    def _is_accepted(self, attempt: Attempt, removal: Removal, project: Project) -> bool:
        row = attempt.rows[0]
        identity = attempt.places[0].path, row.line, row.kind, row.target
        if not self._options.review or identity in self._declined:
            return identity not in self._declined
        verb = "gets @tf.function" if row.kind in ("eager_step", "entry") else "can run in a graph"
        verb = "can predict on one batch" if row.kind == "predict" else verb
        before = self._finished(self.project, self._shortened)
        after = self._finished(project, [*self._shortened, *removal.shortened])
        reason, changes = f"`{row.target}` {verb}", _changes(before, after)
        offer = Proposal(row.path, row.line, row.kind, reason, row.note, changes, row.cell)
        if not self._options.review(offer):
            self._declined.add(identity)
        return identity not in self._declined


def _sources(project: Project) -> dict[Path, Source]:
    return {path: module.source for path, module in project.modules.items()}


def _changes(before: dict[Path, Source], after: dict[Path, Source]) -> tuple[FileChange, ...]:
    return tuple(
        FileChange(source.name, path, current_bytes(before[path]), source.encoded())
        for path, source in after.items()
        if source is not before[path] and source.text != before[path].text
    )
