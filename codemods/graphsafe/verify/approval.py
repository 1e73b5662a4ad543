"""Take a whole change only if it touches some function, and each came out equal."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from graphsafe.inputs.source import Source
from graphsafe.model import Escape, Proposal
from graphsafe.verify.change.outline import Outline
from graphsafe.verify.change.pairing import meaning
from graphsafe.verify.change.subjects import Subject, Subjects
from graphsafe.verify.change.survey import Survey


@dataclass
class Approval:
    survey: Survey
    proven: set[Subject]
    unproven: set[Subject]
    escapes: Iterable[Escape] = ()
    is_whole_equal: bool = False  # which speaks for a change that touches no function

    def __call__(self, proposal: Proposal) -> bool:
        touched = self.touched(proposal)
        is_shown = self.is_whole_equal or not self.proven.isdisjoint(touched)
        return is_shown and self.unproven.isdisjoint(touched)

    def touched(self, proposal: Proposal) -> set[Subject]:
        return {*self._edited(proposal), *self._put_in_graph(proposal)}

    @cached_property
    def _untouched(self) -> dict[Path, Outline]:
        """A function in one of these may read a value that a proposal changes."""
        outlines, facts = self.survey.outlines, self.survey.facts
        return {path: Outline(o.before, o.before, facts) for path, o in outlines.items()}

    def _edited(self, proposal: Proposal) -> set[Subject]:
        outlines = dict(self._untouched)
        for change in proposal.changes:
            sides = (Source(change.location, data) for data in (change.before, change.after))
            outlines[change.location] = Outline(next(sides), next(sides), self.survey.facts)
        touched = Subjects([*outlines.values()], lambda _: False, by_hand=False).all
        return {match for each in touched if each.role != "context" for match in self._like(each)}

    def _like(self, touched: Subject) -> list[Subject]:
        """Lambdas share a name, so their code tells them apart."""
        in_file = (each for each in self.survey.subjects if each.file.path == touched.file.path)
        related = [subject for subject in in_file if subject.encloses(touched.name)]
        same = [subject for subject in related if not _code(subject).isdisjoint(_code(touched))]
        return same or [s for s in related if s.name == touched.name] or related

    def _put_in_graph(self, proposal: Proposal) -> set[Subject]:
        place = proposal.path, proposal.cell, proposal.line
        escapes = [e for e in self.escapes if (e.path, e.cell, e.line) == place]
        return {
            subject
            for escape in escapes
            for function in escape.functions
            for subject in self.survey.subjects
            if subject.file.before.name == function.path and subject.encloses(function.name)
        }


def _code(subject: Subject) -> set[object]:
    function = subject.function
    return {meaning(function.old), meaning(function.new)} if function else set()
