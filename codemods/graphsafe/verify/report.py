"""The verdicts, for a person to read."""

from collections import Counter

from graphsafe.report.text import Paint, aligned, place, plural, printable, skipped_text
from graphsafe.verify.results import FunctionResult, Verification

_STYLES = {"equal": "green", "differs": "red", "fails": "red"}


def _cells(function: FunctionResult) -> list[str]:
    return [
        function.verdict,
        printable(function.name),
        place(function),
        str(function.calls),
        f"{function.speedup:.{1 if function.speedup >= 1 else 2}f}x" if function.speedup else "",
    ]


def _table(functions: tuple[FunctionResult, ...], paint: Paint) -> list[str]:
    rows = [["verdict", "function", "place", "calls", "speed-up"], *map(_cells, functions)]
    head, *body = map(str.rstrip, aligned(rows))
    indent = " " * head.index("function")
    lines = [paint("bold", head)]
    for function, line in zip(functions, body, strict=True):
        verdict = paint(_STYLES.get(function.verdict, "yellow"), function.verdict)
        lines.append(verdict + line.removeprefix(function.verdict))
        if function.detail:
            lines.append(indent + paint("dim", printable(function.detail)))
    return [*lines, ""]


def as_text(verification: Verification, paint: Paint, was_applied: bool) -> str:
    functions, command = verification.functions, verification.command
    lines = _table(functions, paint) if functions else []
    if any(function.speedup and function.speedup < 1 for function in functions):
        note = "A speed-up counts the cost of entering a graph, which a part of a larger one saves."
        lines.append(paint("dim", note))
    if command.status not in ("finished", "not-run"):
        lines.append(f"The command {command.detail}.")
    counts = Counter(function.verdict for function in functions)
    if functions:
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        lines.append(f"{plural(len(functions), 'function')}: {verdicts}.")
    else:
        lines.append("No function changes, so there is nothing to verify.")
    if was_applied:
        lines.append(f"Wrote {', '.join(map(printable, verification.written)) or 'nothing'}.")
    return skipped_text(verification.skipped, paint) + "".join(f"{line}\n" for line in lines)
