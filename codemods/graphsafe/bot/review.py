"""Draft a review. Keys in HTML comments record what it says, so that nothing is said twice."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphsafe.bot import messages
from graphsafe.bot.job import field_of
from graphsafe.bot.suggestions import Suggestion, divide
from graphsafe.bot.task import Task
from graphsafe.model import Finding
from graphsafe.report.fingerprints import digest, fingerprints
from graphsafe.report.text import plural

MAX_KEYS = 700
ROOM = messages.BODY_ROOM - 13 * MAX_KEYS - 100
# Only at the very end, where no quoted code or file name can put one.
_MARKER = re.compile(r"^<!-- graphsafe: ([0-9a-f ]+) -->\s*\Z", re.MULTILINE)


@dataclass(frozen=True)
class Draft:
    key: str  # of all that this run found, on this commit
    body: str
    comments: list[dict[str, Any]]
    patch: bytes
    as_patch: Callable[[], Draft]  # the same, for when GitHub refuses the comments

    @property
    def needs_patch_file(self) -> bool:
        is_shown = self.patch.decode(errors="replace") in self.body
        return not (is_shown and messages.is_copyable(self.patch))


def _key(*parts: object) -> str:
    return digest(*parts)[:12]


def _marked(text: str, keys: Sequence[str]) -> str:
    return f"{text}\n<!-- graphsafe: {' '.join(keys[:MAX_KEYS])} -->"


def posted_keys(reviews: Iterable[Any], comments: Iterable[Any], task: Task) -> set[str]:
    """A suggestion that is outdated can no longer be applied, so it does not count."""
    keys = {key for review in reviews for key in _keys_in(review)}
    for comment in comments:
        is_older = field_of(comment, "original_commit_id") not in (None, task.checkout.head)
        if (found := _keys_in(comment)) and not (is_older and comment.get("line", 0) is None):
            keys |= {found[0], _key(found[-1], comment.get("line"))}
    return keys


def _keys_in(post: Any) -> list[str]:
    marker = _MARKER.search(field_of(post, "body") or "")
    return marker[1].split() if marker else []


def draft(task: Task, hunks: Mapping[str, Sequence[range]], known: set[str]) -> Draft | None:
    """The review to post, or None if the `known` keys cover all that it would say."""
    names = fingerprints(task.report.findings)
    suggestions, rest = divide(task.plan, task.taken, set(task.proposals.values()), hunks)
    repairs = [_repaired_by(suggestion, task) for suggestion in suggestions]
    comments = {}
    for suggestion, findings in zip(suggestions, repairs, strict=True):
        content = _key(suggestion.path, suggestion.text)
        key = _key(content, [names[finding] for finding in findings])
        comments[key] = _comment(suggestion, findings, [key, content])
        # A finding gets a new name when its function does, or when its twin above is fixed.
        if _key(content, suggestion.last_line) in known:
            known = known | {key}
    suggested = {finding for findings in repairs for finding in findings}
    keys = [_key(names[finding]) for finding in task.report.findings if finding not in suggested]
    whole = _key(task.checkout.head, keys, list(comments))
    if whole in known or known.issuperset([*keys, *comments]):
        return None

    def body(news: str, patched: Iterable[Finding], patch: bytes, recorded: list[str]) -> str:
        page = messages.page(
            f"Found {plural(len(task.report.findings), 'graph fault')}. {news}".strip(),
            ROOM,
            fixes=("Fixed by the patch", [messages.entry(finding) for finding in patched]),
            patch=patch,
            left=task.uncovered,
            skipped=task.report.skipped,
        )
        return _marked(page, [whole, *recorded])

    def as_patch() -> Draft:
        news = "GitHub did not accept the suggestions, so all safe fixes are in the patch."
        text = body(news, task.covered, task.patch, [*comments, *keys])
        return Draft(whole, text, [], task.patch, as_patch)

    new = [comment for key, comment in comments.items() if key not in known]
    patched = [finding for finding in task.covered if finding not in suggested]
    news = _news(len(new), len(comments) - len(new), bool(rest))
    return Draft(whole, body(news, patched, rest, keys), new, rest, as_patch)


def _repaired_by(suggestion: Suggestion, task: Task) -> list[Finding]:
    """A fix that waited for a later pass is known only by its line."""
    return [
        finding
        for finding, proposal in task.covered.items()
        if finding.path == suggestion.path
        if proposal in suggestion.proposals
        or (
            suggestion.first_line <= finding.line <= suggestion.last_line
            and proposal not in task.taken
        )
    ]


def _comment(suggestion: Suggestion, findings: list[Finding], keys: list[str]) -> dict[str, Any]:
    first, last = suggestion.first_line, suggestion.last_line
    return {
        "path": suggestion.path,
        **({"start_line": first, "start_side": "RIGHT"} if first < last else {}),
        "line": last,
        "side": "RIGHT",
        "body": _marked(messages.comment(findings, suggestion.text), keys),
    }


def _news(new: int, old: int, has_patch: bool) -> str:
    sentences = {
        f"This review has {plural(new, 'suggestion')}, each safe and whole by itself.": new,
        f"Earlier reviews cover {plural(old, 'other fix')}.": old,
        "The patch has the safe fixes that do not fit a suggestion on this diff.": has_patch,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
