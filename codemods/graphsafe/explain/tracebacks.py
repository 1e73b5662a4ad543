"""Name the rule, and the user's own line, behind a pasted TensorFlow traceback."""

import re
from pathlib import Path

from graphsafe import rules
from graphsafe.engine import run
from graphsafe.engine.workspace import SettingsFor
from graphsafe.explain.pages import page
from graphsafe.explain.wordings import says
from graphsafe.model import Finding, GraphsafeError
from graphsafe.report import text

_FRAME = re.compile(
    r'(?:File "(?P<a>[^"\n]+)", line (?P<b>\d+)'
    r"|^(?:File )?\s*(?P<c>\S+\.py|<ipython-input-[\w-]+>):(?P<d>\d+)"
    r"|Cell In ?\[\d+\], line (?P<e>\d+))[^\n]*\n(?=(?P<code>[^\n]*))"
    r"|^(?P<f>\S+\.py|<ipython-input-[\w-]+>) in .*\n(?: +\d+ .*\n)*-*> *(?P<g>\d+)(?P<marked>.*)",
    re.M,
)
_MARKED_LINE = re.compile(r"(?: +\d+ .*\n)*-*> *\d+(.*)")  # IPython shows the lines around it
_NOT_THE_USERS = re.compile(
    r"site-packages|dist-packages|__autograph_generated|/tmp\w{8}\.py|[/\\]lib[/\\]python[\d.]+[/\\]|<frozen"
)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# Several faults share an error message, so the line's own text decides between them.
_TELLTALES = {
    "tensor-comprehension": r"[\[(].*\bfor\b.*\bin\b|\b(sum|list|map)\(",
    "tensor-loop": r"^for\b.*\b(zip|enumerate|reversed)\(",
    "tensor-unpacking": r"^[\w\s*\[\]()]+,[\w\s,*\[\]()]*=[^=]",
    "tensor-as-name": r"\.(square|abs|sqrt|exp)\([^()]+,",
    "tensor-assert": r"^assert\b",
    "builtin-on-tensor": r"\b(min|max|any|all|bool|round)\(",
    "tensor-lookup": r"^(?!.*\bfor\b).*\bin\b|\.index\(",
    "none-dimension": r"^(?!.*[\[(].*\bfor\b).*shape",
}


def explain(traceback: str, settings_for: SettingsFor) -> str:
    traceback = _COLOURS.sub("", traceback).replace("\r\n", "\n") + "\n"
    everyones = _FRAME.finditer(traceback)
    frames = [f for f in everyones if not _NOT_THE_USERS.search(f["a"] or f["c"] or f["f"] or "")]
    matching = says(traceback, {name: page(name).errors for name in rules.names()})
    if not frames and not matching:
        raise GraphsafeError("standard input holds no traceback, and no error that graphsafe knows")
    place, code = "", ""
    if frames:
        last = frames[-1]
        name = last["a"] or last["c"] or last["f"] or "a notebook cell"
        line = int(last["b"] or last["d"] or last["e"] or last["g"])
        marked = _MARKED_LINE.match(traceback, last.end())
        code = (last["marked"] or (marked[1] if marked else last["code"]) or "").strip()
        if finding := _finding_at(name, line, settings_for):
            return f"{text.finding_text(finding, text.Paint(False))}\nMore: graphsafe explain {finding.rule}\n"
        place = f"Your line: {text.printable(name)}:{line}\n    {text.printable(code)}\n\n"
    if not matching:
        return f"{place}This error matches no graphsafe rule.\n"
    told = [name for name in matching if name in _TELLTALES and re.search(_TELLTALES[name], code)]
    untold = [name for name in matching if name not in _TELLTALES]
    every = sorted(matching, key=untold.__contains__)
    likely = told or (untold if code else []) or every
    listed = "".join(f"{name}: {page(name).summary}\n" for name in likely)
    return f"{place}{listed}\nMore: graphsafe explain {likely[0]}\n"


def _finding_at(name: str, line: int, settings_for: SettingsFor) -> Finding | None:
    """The traceback may come from another machine, so try ever shorter ends of its path."""
    parts = re.split(r"[/\\]", name)
    candidates = [Path(name), *(Path(*parts[start:]) for start in range(1, len(parts)))]
    path = next((path for path in candidates if path.suffix == ".py" and path.is_file()), None)
    findings = run.check([path], settings_for).findings if path else ()
    return next((finding for finding in findings if finding.line <= line <= finding.end_line), None)
