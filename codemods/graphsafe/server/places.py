"""Turn graphsafe's places, findings and changes into the editor's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from graphsafe.inputs.alignment import opcodes
from graphsafe.inputs.source import NEWLINE, Source
from graphsafe.model import FileChange, Finding, Step
from graphsafe.server.buffers import Buffer, Document


class Places:
    def __init__(
        self, sources: Mapping[Path, Source], buffers: Mapping[Path, Buffer], codec: PositionCodec
    ) -> None:
        self._sources, self._buffers, self._codec = sources, buffers, codec

    def document(self, path: Path | str, cell: int | None) -> Document | None:
        """The cells of a closed notebook have no address."""
        path = Path(path).resolve()
        if buffer := self._buffers.get(path):
            return buffer.documents.get(cell)
        source = self._sources.get(path)
        return Document(path.as_uri(), None, source.document) if source and not cell else None

    def diagnostics(self, findings: Iterable[Finding]) -> dict[str, list[types.Diagnostic]]:
        by_uri: dict[str, list[types.Diagnostic]] = {}
        for finding in findings:
            if document := self.document(finding.path, finding.cell):
                by_uri.setdefault(document.uri, []).append(self.diagnostic(finding, document))
        return by_uri

    def diagnostic(self, finding: Finding, document: Document) -> types.Diagnostic:
        lines = NEWLINE.split(document.text)
        start = self._position(lines, finding.line - 1, finding.column - 1)
        end = self._position(lines, finding.end_line - 1, finding.end_column - 1)
        return types.Diagnostic(
            range=types.Range(start, end),
            message=finding.message,
            severity=types.DiagnosticSeverity.Warning,
            code=finding.rule,
            source="graphsafe",
            related_information=list(self._related(finding.chain)),
        )

    def _related(self, chain: tuple[Step, ...]) -> Iterator[types.DiagnosticRelatedInformation]:
        for number, step in enumerate(chain):
            if document := self.document(step.path, step.cell):
                start = types.Position(step.line - 1, 0)
                said = f"through {step.name}" if number else f"traced by {step.name}"
                location = types.Location(document.uri, types.Range(start, start))
                yield types.DiagnosticRelatedInformation(location, said)

    def _position(self, lines: list[str], line: int, column: int) -> types.Position:
        before = lines[line][:column] if line < len(lines) else ""
        return types.Position(line, self._codec.client_num_units(before))

    def edit(self, changes: Iterable[FileChange]) -> types.WorkspaceEdit | None:
        """None where the editor cannot be given all of it."""
        edits = []
        for change in changes:
            after = Source(change.location, change.after)
            texts: dict[int | None, str] = {None: after.document}
            if after.notebook:
                texts = {**after.notebook.codes_for(after.text)}  # type: ignore[dict-item]
            for cell, text in texts.items():
                if (document := self.document(change.location, cell)) is None:
                    return None
                edits.append(self.rewriting(document, text))
        return types.WorkspaceEdit(document_changes=[each for each in edits if each.edits])

    def rewriting(self, document: Document, text: str) -> types.TextDocumentEdit:
        """Only the lines that differ, so that the cursor and the marks stay."""
        old, new = _with_endings(document.text), _with_endings(text)

        def start_of(line: int) -> types.Position:
            if line < len(old):
                return types.Position(line, 0)
            return self._position(old, line - 1, len(old[-1]))

        edits = [
            types.TextEdit(types.Range(start_of(a), start_of(b)), "".join(new[c:d]))
            for tag, a, b, c, d in opcodes(old, new)
            if tag != "equal"
        ]
        name = types.OptionalVersionedTextDocumentIdentifier(document.uri, document.version)
        return types.TextDocumentEdit(name, edits)


def _with_endings(text: str) -> list[str]:
    endings = [*NEWLINE.findall(text), ""]
    return [line + ending for line, ending in zip(NEWLINE.split(text), endings, strict=True)]
