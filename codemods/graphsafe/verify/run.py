"""One verification: find the change, run the command under the probe, and write what passed."""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from graphsafe import migrate
from graphsafe.analysis.domain.world import Seen
from graphsafe.engine import run as engine
from graphsafe.engine.workspace import Progress, SettingsFor, tuned_interpreter, workspaces
from graphsafe.inputs.source import Source
from graphsafe.inputs.writing import write_changes
from graphsafe.model import GraphsafeError, Migration, Proposal, Review, display_path
from graphsafe.verify import process, scratch, verdicts
from graphsafe.verify.approval import Approval
from graphsafe.verify.change.subjects import Subject
from graphsafe.verify.change.survey import Survey
from graphsafe.verify.change.versions import Versions
from graphsafe.verify.program import comparison
from graphsafe.verify.program.running import Runner
from graphsafe.verify.results import CommandResult, FunctionResult, ProgramResult, Verification

SECONDS_AFTER_SAMPLING = 60


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[Path | str]
    settings_for: SettingsFor
    unsafe: bool = False
    migrate: bool = False
    entries: Sequence[str] = ()  # for a migration
    against: str | None = None
    notebook: Path | None = None  # the one that is the command


class Verifier:
    """Making one analyses the project. Only `run` and `run_whole` run the user's code."""

    def __init__(
        self,
        request: Request,
        progress: Progress = engine.no_progress,
        planned: Migration | None = None,
        seen: Mapping[tuple[Path, str], Seen] | None = None,
    ) -> None:
        self._request = request
        self._results: dict[Subject, FunctionResult] = {}
        self._doubted: set[Subject] = set()
        with tuned_interpreter():
            spaces = workspaces(request.paths, request.settings_for)
            spaces = [replace(space, seen=seen or {}) for space in spaces]
            if request.against is not None:
                versions = Versions.since(spaces, request.against)
                self._planned = Migration((), (), tuple(versions.skipped), 0)
            else:
                self._planned = planned or self._plan(progress, None)
                versions = Versions.of_changes(
                    spaces, self._planned.changes, self._planned.outlines
                )
            versions.notebook = request.notebook
            if request.notebook and request.notebook not in versions.before:
                raise GraphsafeError(
                    f"{display_path(request.notebook)}: not a notebook of this project"
                )
            promised = [f for escape in self._planned.escapes for f in escape.functions]
            self._survey = Survey(versions, promised if request.migrate else None, progress)

    def _plan(self, progress: Progress, review: Review | None) -> Migration:
        """A plan of fixes is a migration without escapes."""
        request = self._request
        arguments = request.paths, request.settings_for, request.unsafe, progress, review
        if request.migrate:
            return migrate.plan(*arguments, request.entries, with_outlines=review is None)
        plan = engine.plan(*arguments)
        return Migration(plan.changes, (), plan.remaining.skipped, plan.remaining.files_checked)

    @property
    def needs_whole_run(self) -> bool:
        return self._survey.has_bare_switch

    def run(
        self,
        runner: Runner,
        output: int | None = subprocess.DEVNULL,
        patience: float | None = None,
    ) -> Verification:
        """Compare each function. The command goes on for `patience` once each has its sample."""
        survey, errors = self._survey, output if output == subprocess.DEVNULL else None
        with scratch.folder() as folder:
            ending = CommandResult("not-run", None, "was not run")
            if any(s.role != "context" and not s.obstacle for s in survey.subjects):
                runner.count("the original, with each changed function compared")
                with tuned_interpreter():
                    scratch.lay_out(folder, survey)
                has_enough = self._watcher(folder, patience or SECONDS_AFTER_SAMPLING)
                ending = process.run(
                    runner.command, folder, runner.timeout, has_enough, output, errors
                )
            log = verdicts.Log(folder)
        self._results, self._doubted = (
            verdicts.results(survey, log, ending),
            verdicts.doubted(survey, log),
        )
        return Verification(self._functions(), ending, self._planned.skipped)

    def _functions(self) -> tuple[FunctionResult, ...]:
        found = self._results.values()
        return tuple(sorted(found, key=lambda f: (f.path, f.cell or 0, f.line, f.name)))

    def run_whole(self, runner: Runner, verification: Verification) -> Verification:
        """Compare the two programs. That is the verdict of each change that cannot be replayed."""
        versions = self._survey.versions
        old = {**versions.before, **versions.found}
        paths = [p for p in old if p not in versions.after or old[p].text != versions.after[p].text]
        paths = [path for path in paths if not self._survey.is_the_command(path)]
        if not paths:
            return verification
        before = {path: old[path] for path in paths}
        after: dict[Path, Source] = {p: versions.after[p] for p in paths if p in versions.after}
        original = runner.run("the original, whole", before)
        rewritten = runner.run("the changed program, whole", after)
        program = comparison.compare(
            original,
            rewritten,
            lambda: runner.run("the original again, as a control", before, is_control=True),
        )
        if program.verdict in ("equal", "repaired") and not any(map(rewritten.has_loaded, after)):
            program = ProgramResult("inconclusive", "the command never loaded a changed file")
        for subject, result in self._results.items():
            if subject.obstacle and rewritten.has_loaded(subject.file.path):
                verdict = "equal" if program.verdict == "repaired" else program.verdict
                detail = f"as part of the whole program: {program.detail}"
                self._results[subject] = replace(result, verdict=verdict, detail=detail)
        was_run = verification.command.status != "not-run"
        command = verification.command if was_run else original.ending
        return replace(verification, functions=self._functions(), command=command, program=program)

    def results_for(self, proposal: Proposal) -> list[FunctionResult]:
        """Of the functions that a change touches, after `run`."""
        with tuned_interpreter():
            touched = Approval(self._survey, set(), set(), self._planned.escapes).touched(proposal)
        found = [result for subject, result in self._results.items() if subject in touched]
        if self._doubted & touched:
            callers = (r for s, r in self._results.items() if s.role == "context")
            found += [result for result in callers if result.verdict == "differs"]
        return found

    def _watcher(self, folder: Path, patience: float) -> Callable[[], bool]:
        """A long training run need not go on, eagerly, when there is nothing left to record."""
        subjects = enumerate(self._survey.subjects)
        wanted = {number for number, s in subjects if s.role == "required" and not s.obstacle}
        lacking_at = time.monotonic()

        def has_enough() -> bool:
            nonlocal lacking_at
            if not wanted or not wanted <= set(verdicts.Log(folder).hooks("sampled")):
                lacking_at = time.monotonic()
            return time.monotonic() - lacking_at > patience

        return has_enough

    def apply(self, verification: Verification) -> Verification:
        """Write the changes that came out equal in the last run."""
        changes, escapes = self._planned.changes, self._planned.escapes
        whole = verification.program.verdict if verification.program else ""
        unproven = self._doubted | {s for s, r in self._results.items() if r.verdict != "equal"}
        proven = set(self._results) - unproven
        # A flag may go without any function of the user's to show for it.
        has_bare_flag = any(e.status == "removed" and not e.functions for e in escapes)
        if whole in ("differs", "fails"):
            changes = ()  # no function need be to blame
        elif unproven or not proven or has_bare_flag:
            approval = Approval(self._survey, proven, unproven, escapes, whole == "equal")
            changes = self._plan(engine.no_progress, approval).changes
        # What was verified is the text as it was read, which the command may have changed since.
        read = {change.location: change.before for change in self._planned.changes}
        changes = tuple(replace(c, before=read.get(c.location, b"")) for c in changes)
        failed = write_changes(changes)
        unwritten = {problem.path for problem in failed}
        written = tuple(change.path for change in changes if change.path not in unwritten)
        return replace(verification, written=written, skipped=(*verification.skipped, *failed))
