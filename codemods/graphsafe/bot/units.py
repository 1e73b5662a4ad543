"""Cut what `fix` would write into units, each of which is right without the others.

The text always comes from the finished plan, so that the units add up to its bytes. The
proposals only say which of its edits belong together.
"""

import ast
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from graphsafe.bot import lines
from graphsafe.bot.lines import Edit
from graphsafe.inputs.source import Source
from graphsafe.model import FileChange, FixPlan, Proposal

_ELSEWHERE = object()  # stands for all that cannot be a unit


@dataclass
class Unit:
    edits: list[Edit] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)

    @property
    def span(self) -> range:
        """A bare insertion takes in a line next to it, since a comment needs one."""
        start, stop = min(e.start for e in self.edits), max(e.stop for e in self.edits)
        return range(start, stop) or range(max(start - 1, 0), max(start, 1))


class _Groups:
    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def of(self, member: Hashable) -> Hashable:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def join(self, *members: Hashable) -> None:
        for member in members[1:]:
            self._parents[self.of(member)] = self.of(members[0])


def units(
    plan: FixPlan, taken: Sequence[Proposal], on_disk: Collection[Proposal], paths: Collection[str]
) -> dict[str, list[Unit]]:
    """The units that lie within one of these files. `taken` are the plan's fixes, in order."""
    groups = _Groups()
    changes = {change.path: change for change in plan.changes if change.path in paths}
    final = {path: lines.edits(change.before, change.after) for path, change in changes.items()}
    placed: set[tuple[str, Edit]] = set()
    for index, proposal in enumerate(taken):
        if len(proposal.changes) > 1 or proposal.changes[0].path not in changes:
            groups.join(proposal, _ELSEWHERE)
        for step in proposal.changes:
            for span in _footprint(changes[step.path], step) if step.path in changes else ():
                met = [edit for edit in final[step.path] if edit.meets(span)]
                placed.update((step.path, edit) for edit in met)
                met = met or _around(final[step.path], span.start)
                groups.join(proposal, *((step.path, edit) for edit in met))
        if proposal not in on_disk and not _continues(proposal, plan):
            groups.join(proposal, *_causes(proposal, taken[:index], plan))
    for path, edits in final.items():
        # Where lines repeat, two diffs may put the same edit in different places.
        for index, edit in enumerate(edits):
            if (path, edit) not in placed:
                groups.join(*((path, each) for each in edits[max(index - 1, 0) : index + 2]))
        steps = (step for each in taken for step in each.changes if step.path == path)
        alone = {edit.lines for step in steps for edit in lines.edits(step.before, step.after)}
        for sharers in (
            *_sharing_a_name(changes[path], edits),
            *_tidied_together(changes[path], edits, alone),
        ):
            groups.join(*((path, edit) for edit in sharers))
    found: dict[Hashable, Unit] = defaultdict(Unit)
    homes: dict[Hashable, set[str]] = defaultdict(set)
    for path, edits in final.items():
        for edit in edits:
            found[groups.of((path, edit))].edits.append(edit)
            homes[groups.of((path, edit))].add(path)
    for proposal in taken:
        found[groups.of(proposal)].proposals.append(proposal)
    by_file = defaultdict(list)
    for group, (path, *others) in homes.items():
        if not others and group != groups.of(_ELSEWHERE):
            by_file[path].append(found[group])
    return by_file


def _footprint(whole: FileChange, step: FileChange) -> list[range]:
    """The lines on disk that one fix touches, though it may have been made in a later pass."""
    earlier = lines.edits(whole.before, step.before)
    return [
        lines.traced_back(range(edit.start, edit.stop), earlier)
        for edit in lines.edits(step.before, step.after)
    ]


def _around(edits: list[Edit], line: int) -> list[Edit]:
    index = bisect_left(edits, line, key=lambda edit: edit.start)
    return edits[max(index - 1, 0) : index + 1]


def _continues(proposal: Proposal, plan: FixPlan) -> bool:
    """Whether a fix of a later pass is about a line that an earlier pass wrote."""
    on_disk = {change.path: change.before for change in plan.changes}
    return any(
        edit.start < proposal.line <= edit.stop
        for step in proposal.changes
        if step.path == proposal.path and proposal.cell is None
        for edit in lines.edits(step.before, on_disk.get(step.path, step.before))
    )


def _causes(proposal: Proposal, earlier: Sequence[Proposal], plan: FixPlan) -> Sequence[Proposal]:
    """The fixes that may have brought a fault to light, and then need its fix to be whole."""
    near = {proposal.path}
    for finding in plan.fixed:
        if proposal.path in (calls := {finding.path, *(step.path for step in finding.chain)}):
            near |= calls
    return [each for each in earlier if any(c.path in near for c in each.changes)] or earlier


def _sharing_a_name(change: FileChange, edits: Sequence[Edit]) -> Iterator[list[Edit]]:
    """For each import, helper or constant that comes or goes: the edits that define or use it."""
    before, after = (_definitions(change, data) for data in (change.before, change.after))
    old = change.before.splitlines()
    for name, _ in after - before:
        yield [edit for edit in edits if _mentions(edit.lines, name)]
    for name, _ in before - after:
        yield [edit for edit in edits if _mentions(old[edit.start : edit.stop], name)]


def _mentions(text: Sequence[bytes], name: str) -> bool:
    return name in re.findall(r"\w+", b"\n".join(text).decode(errors="replace"))


def _tidied_together(
    change: FileChange, edits: Sequence[Edit], alone: Collection[Hashable]
) -> Iterator[list[Edit]]:
    """The edits of each function in which the fixes together gave other lines than each alone."""
    for node in ast.walk(Source(change.location, change.before).parse()):
        if isinstance(node, ast.FunctionDef):
            span = range(node.lineno - 1, node.end_lineno or 0)
            inside = [edit for edit in edits if edit.meets(span)]
            if any(edit.lines not in alone for edit in inside):
                yield inside


def _definitions(change: FileChange, data: bytes) -> set[tuple[str, str]]:
    """The names that the top level binds, each with the module that it imports, if any."""
    found = set()
    for node in Source(change.location, data).parse().body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            found |= {(each.asname or each.name.split(".")[0], each.name) for each in node.names}
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found.add((node.name, ""))
        elif isinstance(node, ast.Assign):
            found |= {(each.id, "") for each in node.targets if isinstance(each, ast.Name)}
    return found
