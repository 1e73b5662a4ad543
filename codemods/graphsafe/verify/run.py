"""One verification: find the change, run the command under the probe, and write what passed."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from graphsafe import migrate
from graphsafe.engine import run as engine
from graphsafe.engine.workspace import Progress, SettingsFor, tuned_interpreter, workspaces
from graphsafe.inputs.writing import write_changes
from graphsafe.model import Migration, Review
from graphsafe.verify import process, scratch, verdicts
from graphsafe.verify.approval import Approval
from graphsafe.verify.change.subjects import Subject
from graphsafe.verify.change.survey import Survey
from graphsafe.verify.change.versions import Versions
from graphsafe.verify.results import CommandResult, Verification

SECONDS_AFTER_SAMPLING = 60


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[Path | str]
    settings_for: SettingsFor
    unsafe: bool = False
    migrate: bool = False
    entries: Sequence[str] = ()  # for a migration
    against: str | None = None


class Verifier:
    """Making one analyses the project. Only `run` runs the user's code."""

    def __init__(self, request: Request, progress: Progress = engine.no_progress) -> None:
        self._request = request
        self._proven: set[Subject] = set()
        self._unproven: set[Subject] = set()
        with tuned_interpreter():
            spaces = workspaces(request.paths, request.settings_for)
            if request.against is not None:
                versions = Versions.since(spaces, request.against)
                self._planned = Migration((), (), tuple(versions.skipped), 0)
            else:
                self._planned = self._plan(progress, None)
                versions = Versions.of_changes(spaces, self._planned.changes)
            promised = [f for escape in self._planned.escapes for f in escape.functions]
            self._survey = Survey(versions, promised if request.migrate else None, progress)

    def _plan(self, progress: Progress, review: Review | None) -> Migration:
        """A plan of fixes is a migration without escapes."""
        request = self._request
        arguments = request.paths, request.settings_for, request.unsafe, progress, review
        if request.migrate:
            return migrate.plan(*arguments, request.entries)
        plan = engine.plan(*arguments)
        return Migration(plan.changes, (), plan.remaining.skipped, plan.remaining.files_checked)

    def run(
        self, command: Sequence[str], timeout: float, output: int | None = None
    ) -> Verification:
        survey = self._survey
        with (
            process.ending_as_interrupt(),
            tempfile.TemporaryDirectory(prefix="graphsafe-", ignore_cleanup_errors=True) as name,
        ):
            folder, ending = Path(name).resolve(), CommandResult("not-run", None, "was not run")
            if any(s.role != "context" and not s.obstacle for s in survey.subjects):
                with tuned_interpreter():
                    scratch.lay_out(folder, survey)
                ending = process.run(command, folder, timeout, self._watcher(folder), output)
            log = verdicts.Log(folder)
        found = verdicts.results(survey, log, ending)
        self._unproven = {subject for subject, result in found.items() if result.verdict != "equal"}
        self._unproven |= verdicts.doubted(survey, log)
        self._proven = set(found) - self._unproven
        functions = sorted(found.values(), key=lambda f: (f.path, f.cell or 0, f.line, f.name))
        return Verification(tuple(functions), ending, self._planned.skipped)

    def _watcher(self, folder: Path) -> Callable[[], bool]:
        """A long training run need not go on, eagerly, when there is nothing left to record."""
        subjects = enumerate(self._survey.subjects)
        wanted = {number for number, s in subjects if s.role == "required" and not s.obstacle}
        lacking_at = time.monotonic()

        def has_enough() -> bool:
            nonlocal lacking_at
            if not wanted or not wanted <= set(verdicts.Log(folder).hooks("sampled")):
                lacking_at = time.monotonic()
            return time.monotonic() - lacking_at > SECONDS_AFTER_SAMPLING

        return has_enough

    def apply(self, verification: Verification) -> Verification:
        """Write the changes that came out equal in the last run."""
        changes, escapes = self._planned.changes, self._planned.escapes
        # A flag may go without any function of the user's to show for it.
        has_bare_flag = any(e.status == "removed" and not e.functions for e in escapes)
        if self._unproven or not self._proven or has_bare_flag:
            approval = Approval(self._survey, self._proven, self._unproven, escapes)
            changes = self._plan(engine.no_progress, approval).changes
        # What was verified is the text as it was read, which the command may have changed since.
        read = {change.location: change.before for change in self._planned.changes}
        changes = tuple(replace(c, before=read.get(c.location, b"")) for c in changes)
        failed = write_changes(changes)
        unwritten = {problem.path for problem in failed}
        written = tuple(change.path for change in changes if change.path not in unwritten)
        return replace(verification, written=written, skipped=(*verification.skipped, *failed))
