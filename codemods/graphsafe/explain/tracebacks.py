"""Name the rule, and the user's own line, behind a pasted TensorFlow traceback or warning."""

import linecache
import re
from pathlib import Path

from graphsafe import rules
from graphsafe.engine import run
from graphsafe.engine.workspace import SettingsFor
from graphsafe.explain.frames import Line, plain, users_lines
from graphsafe.explain.pages import page
from graphsafe.explain.wordings import says
from graphsafe.inputs.config import project_root
from graphsafe.model import Finding, GraphsafeError
from graphsafe.report import text

_RETRACED = re.compile(r"calls to <(?:function|bound method) (?:\S*\.)?<?(\w+)>? ")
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
    traceback = plain(traceback)
    lines = users_lines(traceback)
    matching = says(traceback, {name: page(name).errors for name in rules.names()})
    if not lines and not matching:
        raise GraphsafeError("standard input holds no traceback, and no error that graphsafe knows")
    retraced = _RETRACED.findall(traceback)
    findings = _findings(lines, bool(retraced), settings_for)
    suspects = [finding for finding in findings if finding.rule in matching]
    if agreed := _agreed(suspects, lines, retraced):
        return _shown(agreed)
    place = _place(lines[0]) if lines else ""
    if beside := [finding for finding in findings if lines and _is_at(finding, lines[0])]:
        return (
            f"{place}A guess: that line has a finding, which may be the cause.\n\n{_shown(beside)}"
        )
    if not matching:
        return f"{place}This error matches no graphsafe rule.\n"
    if suspects:
        return f"{place}A guess: no finding is tied to this error, but these can raise it.\n\n{_shown(suspects)}"
    return place + _guess(matching, lines[0].code if lines else "")


def _findings(lines: list[Line], is_warning: bool, settings_for: SettingsFor) -> list[Finding]:
    """Those of the whole project, since an error may show far from its cause."""
    files = [file.resolve() for line in lines if (file := line.file)]
    own = [file for file in files if file.is_relative_to(Path.cwd())]
    innermost = own[0] if own else lines[0].file if lines else None
    paths = {project_root(innermost.resolve())} if innermost else set()
    if not paths and is_warning:
        paths = {Path.cwd()}
    elif not paths and any(line.is_in_cell for line in lines):
        paths = set(Path.cwd().glob("*.ipynb")) or set(Path.cwd().glob("*/*.ipynb"))
    return list(run.check(sorted(paths), settings_for).findings) if paths else []


def _agreed(suspects: list[Finding], lines: list[Line], retraced: list[str]) -> list[Finding]:
    """The findings at a line of the traceback, or else those that lead from one or name one."""
    for is_tied in (_is_at, _leads_from):
        for line in lines:
            if found := [finding for finding in suspects if is_tied(finding, line)]:
                return found
    return [each for each in suspects if any(f"`{name}`" in each.message for name in retraced)]


def _is_same_file(path: str, line: Line) -> bool:
    return line.file is not None and line.file.resolve() == Path(path).resolve()


def _is_at(finding: Finding, line: Line) -> bool:
    is_within = finding.line <= line.number <= finding.end_line
    if line.is_in_cell:  # its number there counts runs, so only its code tells which it is
        is_same_code = finding.source.strip() == line.code or finding.line < line.number
        return finding.cell is not None and is_within and is_same_code
    return is_within and _is_same_file(finding.path, line)


def _leads_from(finding: Finding, line: Line) -> bool:
    if line.is_in_cell:
        return finding.cell is not None and f".ipynb:{line.number})" in finding.message
    called = (step.name.rpartition(".")[2] for step in finding.chain[1:])
    return f"({Path(line.name).name}:{line.number})" in finding.message or any(
        re.search(rf"\b{re.escape(name)}\(", line.code) for name in called
    )


def _shown(findings: list[Finding]) -> str:
    listed = "".join(text.finding_text(finding, text.Paint(False)) for finding in findings)
    return f"{listed}\nMore: graphsafe explain {findings[0].rule}\n"


def _place(line: Line) -> str:
    code = line.code or (
        linecache.getline(str(line.file), line.number).strip() if line.file else ""
    )
    shown = f"    {text.printable(code)}\n" if code else ""
    return f"Your line: {text.printable(line.name or 'a notebook cell')}:{line.number}\n{shown}\n"


def _guess(matching: list[str], code: str) -> str:
    told = [name for name in matching if name in _TELLTALES and re.search(_TELLTALES[name], code)]
    untold = [name for name in matching if name not in _TELLTALES]
    every = sorted(matching, key=untold.__contains__)
    likely = told or (untold if code else []) or every
    listed = "".join(f"{name}: {page(name).summary}\n" for name in likely)
    return f"A guess, from the message alone:\n{listed}\nMore: graphsafe explain {likely[0]}\n"
