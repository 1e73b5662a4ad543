"""The editor's open files, as they were at one moment."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import Workspace

from graphsafe.inputs.source import Source


@dataclass(frozen=True)
class Document:
    """A script, or one cell of a notebook."""

    uri: str
    version: int | None
    text: str


@dataclass(frozen=True)
class Buffer:
    path: Path
    documents: dict[int | None, Document]  # by cell, or under None for a script

    def source(self) -> Source:
        if None in self.documents:
            return Source.unsaved(self.path, self.documents[None].text)
        cells = [
            {"cell_type": "code", "source": self.documents[number].text}
            if number in self.documents
            else {"cell_type": "markdown", "source": ""}
            for number in range(1, max(filter(None, self.documents), default=0) + 1)
        ]
        return Source.unsaved(self.path, json.dumps({"nbformat": 4, "cells": cells}))


def open_buffers(editor: Workspace) -> dict[Path, Buffer]:
    """A document that has never been saved belongs to no project."""
    texts = {d.uri: Document(d.uri, d.version, d.source) for d in editor.text_documents.values()}
    buffers = []
    for notebook in editor.notebook_documents.values():
        cells: dict[int | None, Document] = {}
        for number, cell in enumerate(notebook.cells, 1):
            document = texts.pop(cell.document, None)
            if document and cell.kind == types.NotebookCellKind.Code:
                cells[number] = document
        if (path := path_of(notebook.uri)) and path.suffix == ".ipynb":
            buffers.append(Buffer(path, cells))
    for uri, document in texts.items():
        if (path := path_of(uri)) and path.suffix in (".py", ".ipynb", ""):
            is_joined = path.suffix == ".ipynb"  # JupyterLab sends its cells as one script
            buffers.append(Buffer(Path(f"{path}.py") if is_joined else path, {None: document}))
    return {buffer.path: buffer for buffer in buffers}


def path_of(uri: str) -> Path | None:
    path = to_fs_path(uri)
    return Path(path).resolve() if path else None
