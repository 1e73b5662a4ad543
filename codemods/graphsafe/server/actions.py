"""What the editor may do at a place: fix a finding, ignore it, fix all, or ask about the line."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from lsprotocol import types

from graphsafe.engine.passes import fix_project
from graphsafe.engine.proposals import by_fix, proposal
from graphsafe.engine.workspace import Progress
from graphsafe.explain.lines import contexts_of
from graphsafe.inputs.source import NEWLINE
from graphsafe.model import Finding, UnusableFile
from graphsafe.server.buffers import Document
from graphsafe.server.places import Places
from graphsafe.server.projects import Whole

FIX_ALL = "source.fixAll.graphsafe"


@dataclass(frozen=True)
class Spot:
    """A document of a project that has been analysed as it stands."""

    whole: Whole
    places: Places
    path: Path
    cell: int | None
    document: Document
    half_typed: set[Path]

    def _findings(self) -> list[Finding]:
        name = self.whole.sources[self.path].name
        return [finding for finding in self.whole.outcome.findings if finding.path == name]

    def quick_fixes(self, lines: range) -> Iterator[types.CodeAction]:
        for finding in self._findings():
            is_there = finding.line <= lines.stop and finding.end_line > lines.start
            if is_there and finding.cell == self.cell:
                about = [self.places.diagnostic(finding, self.document)]
                for title, edit, is_best in (*self._fix(finding), self._ignoring(finding)):
                    kind = types.CodeActionKind.QuickFix
                    yield types.CodeAction(title, kind, about, is_preferred=is_best, edit=edit)

    def _fix(self, finding: Finding) -> Iterator[tuple[str, types.WorkspaceEdit, bool]]:
        whole, is_safe = self.whole, finding.fix == "safe"
        for fix, findings in by_fix(whole.outcome.findings):
            if finding in findings and self.half_typed.isdisjoint(e.path for e in fix.edits):
                with contextlib.suppress(UnusableFile):  # the file's encoding cannot hold the fix
                    width = whole.space.settings.line_length
                    changes = proposal(whole.analysis, fix, findings, width).changes
                    mark = "" if is_safe else f" (unsafe: {finding.fix_note})"
                    if edit := self.places.edit(changes):
                        yield f"graphsafe: fix {finding.rule}{mark}", edit, is_safe

    def _ignoring(self, finding: Finding) -> tuple[str, types.WorkspaceEdit, bool]:
        """The comment goes above the statement, where no string or backslash can swallow it."""
        module = self.whole.analysis.project.modules[self.path]
        row = self._row(finding.line)
        starts = (
            node.lineno
            for node in ast.walk(module.tree)
            if isinstance(node, ast.stmt) and node.lineno <= row <= (node.end_lineno or 0)
        )
        line = finding.line - (row - max(starts, default=row))
        text = self.document.text
        start = [0, *(found.end() for found in NEWLINE.finditer(text))][line - 1]
        indent = text[start : len(text) - len(text[start:].lstrip(" \t"))]
        ending = next(iter(NEWLINE.findall(text)), "\n")
        comment = f"{indent}# graphsafe: ignore[{finding.rule}]{ending}"
        edit = self.places.rewriting(self.document, text[:start] + comment + text[start:])
        title = f"graphsafe: ignore {finding.rule} here"
        return title, types.WorkspaceEdit(document_changes=[edit]), False

    def _row(self, line: int) -> int:
        return self.whole.sources[self.path].line_of_cell(self.cell or 0, line)

    @property
    def has_safe_fixes(self) -> bool:
        return any(finding.fix == "safe" for finding in self._findings())

    def all_fixed(self, progress: Progress) -> types.WorkspaceEdit | None:
        """What `graphsafe fix FILE` would write."""
        space = replace(self.whole.space, targets={self.path})
        changes, *_ = fix_project(space, self.whole.sources, False, lambda: bool, progress)
        return self.places.edit(changes) if changes else None

    def hover(self, line: int) -> types.Hover | None:
        module = self.whole.analysis.project.modules[self.path]
        row = self._row(line)
        if (
            not module.source.has_line(self.cell or 0, line)
            or not module.source.lines[row - 1].strip()
        ):
            return None
        said = "\n".join(contexts_of(self.whole.analysis, module, row))
        return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, said))
