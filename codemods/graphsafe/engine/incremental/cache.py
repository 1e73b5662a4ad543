"""Keep a project's chart between runs, in the user's cache folder.

It is never read from inside the project, where it could have come with a checkout.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from pathlib import Path

from graphsafe.engine.incremental.chart import Chart, Sheet
from graphsafe.engine.incremental.outlines import Unit, digest
from graphsafe.inputs.config import checkout_of


def _file_of(root: Path) -> Path | None:
    from platformdirs import user_cache_path

    folder = user_cache_path("graphsafe").resolve()
    is_inside = any(folder.is_relative_to(top) for top in (root, checkout_of(root) or root))
    return None if is_inside else folder / f"{digest(os.fsencode(root))}.chart"


def load(root: Path) -> Chart | None:
    """A file that is missing, torn or another release's is as good as none."""
    if (file := _file_of(root)) is None:
        return None
    with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
        seal, _, data = file.read_bytes().partition(b"\n")
        if seal.decode() == digest(data):
            chart = Chart(*json.loads(data))
            return chart._replace(sheets={p: _sheet(Sheet(*s)) for p, s in chart.sheets.items()})
    return None


def _sheet(saved: Sheet) -> Sheet:
    starts = {name: int(str(bits), 16) for name, bits in saved.starts.items()}
    return saved._replace(units=list(map(Unit._make, saved.units)), starts=starts)


def save(root: Path, chart: Chart) -> None:
    """A run that cannot save its chart is only slower next time."""
    if (file := _file_of(root)) is None:
        return
    sheets = {
        path: [*sheet[:2], {name: f"{bits:x}" for name, bits in sheet.starts.items()}, *sheet[3:]]
        for path, sheet in chart.sheets.items()
    }
    data = json.dumps([chart.terms, sheets, *chart[2:]], separators=(",", ":")).encode()
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            whole = Path(scratch, file.name)
            whole.write_bytes(digest(data).encode() + b"\n" + data)
            whole.replace(file)
