"""What the bot writes for people: commit messages, comments and summaries."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from graphsafe.bot.markdown import block, bullets, code, prose, size
from graphsafe.model import Finding, FixPlan, Skipped
from graphsafe.report.text import location, plural, printable

BODY_ROOM = 65_536  # of a review, a comment or a pull request
JOB_SUMMARY_ROOM = 1_000_000
MAX_LISTED_IN_COMMIT = 200
IN_A_FORK = "The branch is in a fork, to which this job does not push"
WHY = (
    "This code runs eagerly, but fails or is silently wrong once TensorFlow traces it into a "
    "graph. Only safe fixes were applied, and the code was not run."
)


def subject(plan: FixPlan) -> str:
    return f"Fix {plural(len(plan.fixed), 'graph fault')} in {plural(len(plan.changes), 'file')}"


def commit_message(plan: FixPlan) -> str:
    paragraphs = [subject(plan), textwrap.fill(f"Made by graphsafe. {WHY}", 72)]
    for path, findings in groupby(plan.fixed[:MAX_LISTED_IN_COMMIT], lambda f: f.path):
        entries = (
            textwrap.fill(
                printable(f"- {finding.rule} in {finding.function}: {finding.message}"),
                72,
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
            for finding in findings
        )
        paragraphs.append("\n".join([f"In {printable(path)}:", *entries]))
    if (unlisted := len(plan.fixed) - MAX_LISTED_IN_COMMIT) > 0:
        paragraphs.append(f"And {unlisted} more.")
    return "\n\n".join(paragraphs) + "\n"


def _reason(finding: Finding) -> str:
    return f"**{finding.rule}**: {prose(finding.message)}."


def _traced(finding: Finding) -> str:
    if not finding.chain:
        return ""
    start, *calls = finding.chain
    through = "".join(f" → {code(call.name)}" for call in calls)
    return f" Traced by {code(start.name)} at {code(location(start))}{through}."


def entry(finding: Finding) -> str:
    return f"{code(location(finding))} {_reason(finding)}{_traced(finding)}"


def _left_entry(finding: Finding) -> str:
    why = {
        "safe": "Its fix changes a file that the bot may not change",
        "unsafe": f"Its fix is unsafe: {prose(finding.fix_note)}",
        None: f"No fix: {prose(finding.fix_note)}",
    }
    return f"{entry(finding)} {why[finding.fix]}."


def fixed_entry(finding: Finding) -> str:
    """No line is named, since the fix has moved it."""
    return f"{code(finding.path)}, in {code(finding.function)}: {_reason(finding)}"


def comment(findings: Sequence[Finding], text: str) -> str:
    reasons = [_reason(finding) + _traced(finding) for finding in findings]
    is_short = len(reasons) == 1 and size(reasons[0]) < 4000
    listed = f"{reasons[0]}\n" if is_short else bullets(reasons, 4000)
    return f"{listed}\n{block(text, 'suggestion')}"


def is_copyable(patch: bytes) -> bool:
    """Whether a patch keeps its bytes on the way through a web page and a clipboard."""
    return b"\r" not in patch and patch.decode(errors="replace").encode() == patch


def patch_section(patch: bytes, room: int) -> str:
    shown = block(patch.decode(errors="replace"), "diff")
    instead = "run `graphsafe fix`, or take the patch file that the job saved"
    if size(shown) > room:
        return f"The patch is too long to show here: {instead}.\n"
    if is_copyable(patch):
        return f"Apply this with `git apply`, from the top of the repository:\n\n{shown}"
    return f"Copying this patch may change its line endings or encoding, so {instead}.\n\n{shown}"


def page(
    opening: str,
    room: int,
    *,
    fixes: tuple[str, Sequence[str]],
    left: Sequence[Finding],
    skipped: Sequence[Skipped],
    patch: bytes = b"",
) -> str:
    """The patch is shown whole or not at all, and the lists share the room that it leaves."""
    shown = patch_section(patch, room * 3 // 4) if patch else ""
    problems = [f"{code(each.path)}: {prose(each.reason)}" for each in skipped]
    lists = [fixes, ("Not fixed", list(map(_left_entry, left))), ("Skipped", problems)]
    room -= size(opening + shown) + 500
    count = sum(bool(items) for _, items in lists)
    fixed, *others = (
        f"#### {title}\n\n{bullets(items, room // count)}" if items else ""
        for title, items in lists
    )
    return "\n".join(filter(None, ["### graphsafe\n", f"{opening}\n", fixed, shown, *others]))
