"""The user's own lines in a traceback of Python, AutoGraph, Keras, XLA or IPython."""

import re
from os.path import isfile
from pathlib import Path
from typing import NamedTuple

_FRAME = re.compile(
    r'(?:File "(?P<a>[^"\n]+)", line (?P<b>\d+)'
    r"|^(?:File )?\s*(?P<c>\S+\.py|<ipython-input-[\w-]+>):(?P<d>\d+)"
    r"|Cell In ?\[\d+\], line (?P<e>\d+))[^\n]*\n(?=(?P<code>[^\n]*))"
    r"|^(?P<f>\S+\.py|<ipython-input-[\w-]+>) in .*\n(?: +\d+ .*\n)*-*> *(?P<g>\d+)(?P<marked>.*)",
    re.M,
)
_MARKED_LINE = re.compile(r"(?: +\d+ .*\n)*-*> *\d+(.*)")  # IPython shows the lines around it
_NOT_THE_USERS = re.compile(
    r"site-packages|dist-packages|__autograph_generated|/tmp\w{8}\.py|[/\\]lib[/\\]python[\d.]+[/\\]|<frozen|<string>"
    r"|(^|[/\\])(keras[/\\]src|tensorflow[/\\]python)[/\\]"
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_OF_A_CELL = re.compile(r"<ipython-input-|ipykernel_\d+[/\\]|ipython-input-\d+\.py")
_NO_CODE = re.compile(r'File "|$')


class Line(NamedTuple):
    name: str  # of its file, as the traceback has it; empty for a notebook's cell
    number: int
    code: str

    @property
    def is_in_cell(self) -> bool:
        return not self.name or bool(_OF_A_CELL.search(self.name))

    @property
    def file(self) -> Path | None:
        """The traceback may come from another machine, so try ever shorter ends of its path."""
        parts = re.split(r"[/\\]", self.name)
        candidates = [Path(self.name), *(Path(*parts[start:]) for start in range(1, len(parts)))]
        return next((path for path in candidates if path.suffix == ".py" and isfile(path)), None)


def plain(traceback: str) -> str:
    return _COLOURS.sub("", traceback).replace("\r\n", "\n") + "\n"


def users_lines(traceback: str) -> list[Line]:
    """Innermost first."""
    lines = []
    for found in _FRAME.finditer(traceback):
        name = found["a"] or found["c"] or found["f"] or ""
        if not _NOT_THE_USERS.search(name):
            marked = _MARKED_LINE.match(traceback, found.end())
            code = (found["marked"] or (marked[1] if marked else found["code"]) or "").strip()
            is_shown = bool(marked or found["marked"] or (found["code"] or "")[:1].isspace())
            number = int(found["b"] or found["d"] or found["e"] or found["g"])
            lines.append(Line(name, number, code if is_shown and not _NO_CODE.match(code) else ""))
    return lines[::-1]
