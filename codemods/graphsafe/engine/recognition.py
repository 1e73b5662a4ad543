"""Recognise a finding in another version of the code."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from graphsafe.engine.workspace import Workspace
from graphsafe.inputs.alignment import opcodes
from graphsafe.inputs.config import Settings
from graphsafe.inputs.source import Source
from graphsafe.model import Finding

_STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|#.*""")
_LAYOUT = re.compile(r",\s*(?=[)\]}])|\\\n|[\s()]")
_LONGEST_HEADER = 50  # lines


@dataclass(frozen=True)
class Version:
    """A project's files at one time, and findings in them."""

    sources: Mapping[Path, Source]
    findings: Iterable[Finding]


@dataclass(frozen=True, kw_only=True)
class NarrowedSettings(Settings):
    """Settings for a run that passes over some findings. `Settings` itself is public."""

    passed_over: Callable[[Workspace, Version], set[Finding]]


def passed_over(space: Workspace, version: Version) -> set[Finding]:
    settings = space.settings
    return settings.passed_over(space, version) if isinstance(settings, NarrowedSettings) else set()


@dataclass(frozen=True, eq=False)
class _Located:
    finding: Finding
    path: Path
    code: str
    text: str  # of its first line
    place: int | None  # its line in the newer version, if both versions have that line

    def same_place(self) -> Hashable:
        return self.place and (self.path, self.place, self.code)

    def same_function(self) -> Hashable:
        return self.path, self.finding.function


# Each gives a key that two findings must share, or None. The surest comes first, and a line that
# both versions have cannot have gone anywhere else.
_Clue = Callable[[_Located], Hashable]
_CLUES: tuple[_Clue, ...] = (
    lambda s: s.place and (s.same_place(), s.finding.function),
    lambda s: (s.same_function(), s.code, s.text),
    _Located.same_place,
    lambda s: None if s.place else (s.same_function(), s.code),
    lambda s: None if s.place else (s.finding.function, s.code, s.text),
    lambda s: None if s.place else (s.code, s.text),
    lambda s: None if s.place else (s.finding.function, s.code),
)


def recognised(old: Version, new: Version, rewritten: bool = False) -> dict[Finding, Finding]:
    """Map each new finding to the old one that it is, though it was moved or laid out anew.

    With `rewritten`, other fixes may have changed the faulty code itself.
    """

    @cache
    def kept_in(path: Path) -> dict[int, int]:
        both = path in old.sources and path in new.sources
        return kept_lines(old.sources[path], new.sources[path]) if both else {}

    @cache
    def arrivals(path: Path) -> dict[int, int]:
        return {line: line for line in kept_in(path).values()}

    earlier, later = _located(old, kept_in), _located(new, arrivals)
    pairs: dict[Finding, Finding] = {}
    for clue in (*_CLUES, _Located.same_function) if rewritten else _CLUES:
        waiting: dict[Hashable, deque[Finding]] = defaultdict(deque)
        for each in earlier:
            if key := clue(each):
                waiting[each.finding.rule, key].append(each.finding)
        for each in later:
            if candidates := waiting.get((each.finding.rule, clue(each))):
                pairs[each.finding] = candidates.popleft()
        taken = set(pairs.values())
        earlier = [each for each in earlier if each.finding not in taken]
        later = [each for each in later if each.finding not in pairs]
    return pairs


def _located(version: Version, places: Callable[[Path], dict[int, int]]) -> list[_Located]:
    by_name = {source.name: source for source in version.sources.values()}
    located = []
    for finding in version.findings:
        source = by_name[finding.path]
        first = source.line_of_cell(finding.cell, finding.line) if finding.cell else finding.line
        code = _faulty_code(source, finding, first)
        place = places(source.path).get(first)
        located.append(_Located(finding, source.path, _bare(code), _bare(finding.source), place))
    return located


def _faulty_code(source: Source, finding: Finding, first: int) -> str:
    last = first + finding.end_line - finding.line
    start = source.line_starts[first - 1] + finding.column - source.margin(first) - 1
    end = source.line_starts[last - 1] + finding.end_column - source.margin(last) - 1
    code = source.text[start:end]
    # A finding at an `if` or a `for` ends with its first line, even where the header goes on.
    for line in source.lines[last : last + _LONGEST_HEADER]:
        plain = _STRING_OR_COMMENT.sub("", code)
        if sum(map(plain.count, "([{")) <= sum(map(plain.count, ")]}")):
            break
        code += "\n" + line
    return code


def _bare(code: str) -> str:
    """Leave out comments, and what a formatter changes."""
    code = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", code)
    return _LAYOUT.sub("", code).replace("'", '"')


def kept_lines(old: Source, new: Source) -> dict[int, int]:
    """Where each line that both versions have is in the newer."""
    if old.text == new.text:
        return {line: line for line in range(1, len(old.lines) + 1)}
    before, after = ([line.strip() for line in source.lines] for source in (old, new))
    return {
        start + step: new_start + step
        for tag, start, end, new_start, _ in opcodes(before, after)
        if tag == "equal"
        for step in range(1, end - start + 1)
    }
