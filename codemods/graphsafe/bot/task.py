"""One run of the bot: its fixes, and the ways of telling that need no right to write."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from graphsafe.bot import messages
from graphsafe.bot.checkout import Checkout
from graphsafe.bot.job import Job, without_tokens
from graphsafe.bot.markdown import prose
from graphsafe.bot.origin import Rejected
from graphsafe.engine import run
from graphsafe.engine.workspace import SettingsFor
from graphsafe.model import FileChange, Finding, FixPlan, Proposal, Report
from graphsafe.report import github, text
from graphsafe.report.diff import patch
from graphsafe.report.proposal import printable_code


def for_log(message: str) -> str:
    """Hide tokens, and keep names and code from reading as commands to a terminal or a runner."""
    lines = without_tokens(message).replace("\r\n", "\n").split("\n")
    plain = "\n".join(map(printable_code, lines))
    return re.sub(r"(?m)(^\s*:|##)(?=(?<=:):|(?<=#)\[)", r"\1 ", plain)


@dataclass
class Task:
    """The working directory is the top of the checkout, so that all paths start there."""

    job: Job
    checkout: Checkout
    paths: Sequence[Path]
    settings_for: SettingsFor
    since: str | None
    dry_run: bool
    statistics: bool
    write: Callable[[str], None]
    taken: list[Proposal] = field(default_factory=list)  # the fixes of `plan`, in order
    _fixable: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def plan(self) -> FixPlan:
        """What `fix` would write, but only in files that git can commit as they are."""
        plan = run.plan(self.paths, self.settings_for, False, review=self._take)
        return replace(plan, remaining=self._tracked(plan.remaining))

    def _take(self, proposal: Proposal) -> bool:
        is_taken = all(map(self._is_fixable, proposal.changes))
        self.taken += [proposal] * is_taken
        return is_taken

    def _is_fixable(self, change: FileChange) -> bool:
        if change.path not in self._fixable:  # the first to come starts from the file on disk
            self._fixable[change.path] = bool(self.checkout.conversion(change.path, change.before))
        return self._fixable[change.path]

    def _tracked(self, report: Report) -> Report:
        return replace(
            report,
            findings=tuple(each for each in report.findings if each.path in self.checkout.files),
            skipped=tuple(each for each in report.skipped if each.path in self.checkout.files),
        )

    @cached_property
    def _checked(self) -> tuple[Report, dict[Finding, Proposal]]:
        if not self.plan.changes:
            return self.plan.remaining, {}
        report, proposals = run.check_with_fixes(self.paths, self.settings_for)
        return self._tracked(report), proposals

    @property
    def report(self) -> Report:
        """The findings as they stand, at their lines on disk."""
        return self._checked[0]

    @property
    def proposals(self) -> dict[Finding, Proposal]:
        return self._checked[1]

    @cached_property
    def covered(self) -> dict[Finding, Proposal]:
        """The findings of `report` that the plan fixes."""
        changed = {change.path for change in self.plan.changes}
        return {
            finding: proposal
            for finding in self.report.findings
            if finding.fix == "safe" and (proposal := self.proposals.get(finding))
            if all(change.path in changed for change in proposal.changes)
        }

    @property
    def uncovered(self) -> list[Finding]:
        return [finding for finding in self.report.findings if finding not in self.covered]

    @cached_property
    def patch(self) -> bytes:
        return patch(*self.plan.changes)

    @property
    def leaves_nothing(self) -> bool:
        return not self.plan.remaining.findings and not self.plan.remaining.skipped

    def say(self, message: str) -> None:
        self.write(for_log(message).removesuffix("\n") + "\n")

    def show_commit(self) -> None:
        self.say(f"{messages.commit_message(self.plan)}\n{self.patch.decode(errors='replace')}\n")

    def tell_standing(self, news: str) -> None:
        """End a run that has changed no code."""
        page = messages.page(
            prose(news),
            messages.JOB_SUMMARY_ROOM,
            fixes=("With a safe fix", [messages.entry(each) for each in self.covered]),
            patch=self.patch,
            left=self.uncovered,
            skipped=self.report.skipped,
        )
        self._tell(self.report, news, page)

    def tell_fixed(self, news: str) -> None:
        """End a run whose fixes are in a commit."""
        page = self.fixed_page(prose(news), messages.JOB_SUMMARY_ROOM)
        self._tell(self.plan.remaining, news, page)

    def fixed_page(self, opening: str, room: int) -> str:
        return messages.page(
            opening,
            room,
            fixes=("Fixed", [messages.fixed_entry(finding) for finding in self.plan.fixed]),
            left=self.plan.remaining.findings,
            skipped=self.plan.remaining.skipped,
        )

    def _tell(self, report: Report, news: str, page: str) -> None:
        self.write(for_log(text.listing(report, text.Paint(False), self.statistics)))
        self.say(news)
        if not self.dry_run:
            self.job.add_summary(page)

    def save_patch(self) -> None:
        if self.patch and not self.dry_run:
            self.say(f"The patch of all safe fixes is in {self.job.save_patch(self.patch)}")

    def fall_back(self, why: str) -> None:
        if self.dry_run:
            self.say(self.patch.decode(errors="replace"))
        else:
            self.write(without_tokens(github.annotations(self.report)))
        verb = "Would fall" if self.dry_run else "Fell"
        self.tell_standing(f"{why}. {verb} back to annotations, the job summary and a patch file.")
        self.save_patch()

    def fall_back_from_push(self, error: Rejected) -> None:
        """A read-only token is to be expected. Any other rejection is also an error."""
        if not error.lacks_access:
            self.fall_back("The push was rejected")
            raise error
        self.fall_back(f"This job may not push ({error})")
