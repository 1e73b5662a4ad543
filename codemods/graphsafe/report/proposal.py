"""A proposal for a person to read, with a notebook's changes as code and not as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff

from graphsafe.inputs.source import NEWLINE, Source
from graphsafe.model import Proposal
from graphsafe.report.text import Paint, place, printable


@dataclass(frozen=True, slots=True)
class Comparison:
    """The old and the new lines of a file, or of a cell."""

    path: str
    cell: int | None
    before: list[str]
    after: list[str]

    @property
    def name(self) -> str:
        return f"{self.path}:cell {self.cell}" if self.cell else self.path


def printable_code(line: str) -> str:
    """Tabs stay, as they may be the indentation."""
    return "\t".join(map(printable, line.split("\t")))


def comparisons(proposal: Proposal) -> Iterator[Comparison]:
    for change in proposal.changes:
        old, new = (_parts(Source(change.location, data)) for data in (change.before, change.after))
        for cell, lines in old.items():
            if lines != new[cell]:
                yield Comparison(change.path, cell, lines, new[cell])


def _parts(source: Source) -> dict[int | None, list[str]]:
    if not source.notebook:
        return {None: NEWLINE.sub("\n", source.document).removesuffix("\n").split("\n")}
    return {number: cell.code.split("\n") for number, cell in source.notebook.cells.items()}


def heading(proposal: Proposal, paint: Paint) -> str:
    unsafe = f"{paint('yellow', 'unsafe')}: {printable(proposal.doubt)}"
    lines = [
        f"{paint('bold', place(proposal))}: {paint('red', printable(proposal.title))}",
        *(f"  {printable(reason)}" for reason in proposal.reason.split("\n")),
        f"  {paint('dim', 'fix:')} {unsafe if proposal.doubt else paint('green', 'safe')}",
    ]
    return "\n".join(lines) + "\n"


def diff_lines(proposal: Proposal) -> list[str]:
    return [
        printable_code(line)
        for each in comparisons(proposal)
        for line in unified_diff(each.before, each.after, each.name, each.name, lineterm="")
    ]
