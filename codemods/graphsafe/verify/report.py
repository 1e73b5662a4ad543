"""The verdicts, for a person to read."""

from collections import Counter

from graphsafe.model import FixPlan
from graphsafe.report.text import Paint, aligned, place, plural, printable, skipped_text
from graphsafe.verify.proof import THE_RUN, Proof
from graphsafe.verify.repair import Repair
from graphsafe.verify.results import FunctionResult, ProgramResult, Verification

_STYLES = {"equal": "green", "repaired": "green", "differs": "red", "fails": "red"}


def _cells(function: FunctionResult) -> list[str]:
    return [
        function.verdict,
        printable(function.name),
        place(function),
        str(function.calls),
    ]


def _table(functions: tuple[FunctionResult, ...], paint: Paint) -> list[str]:
    rows = [["verdict", "function", "place", "calls"], *map(_cells, functions)]
    head, *body = map(str.rstrip, aligned(rows))
    indent = " " * head.index("function")
    lines = [paint("bold", head)]
    for function, line in zip(functions, body, strict=True):
        verdict = paint(_STYLES.get(function.verdict, "yellow"), function.verdict)
        lines.append(verdict + line.removeprefix(function.verdict))
        if function.detail:
            lines.append(indent + paint("dim", printable(function.detail)))
    return [*lines, ""]


def _program(program: ProgramResult, paint: Paint) -> list[str]:
    verdict = paint(_STYLES.get(program.verdict, "yellow"), program.verdict)
    lines = [f"Whole program: {verdict} ({printable(program.detail)})."]
    if program.speedup and program.verdict != "differs":
        times = f"{program.seconds_before:.1f} s to {program.seconds_after:.1f} s"
        lines.append(
            f"Speed-up: {program.speedup:.{1 if program.speedup >= 1 else 2}f}x, {times}, with start-up and tracing."
        )
    return lines


def _runs(count: int) -> str:
    return f"The command ran {plural(count, 'time')}." if count else "The command was not run."


def proof_text(proof: Proof, dry_run: bool, paint: Paint) -> str:
    """What follows the table of escapes."""
    migration, program = proof.migration, proof.program
    removed = [escape for escape in migration.escapes if escape.status == "removed"]
    shares = {key: share for key, _, share in proof.shares}
    lines = _table(proof.functions, paint) if proof.functions else []
    files = ", ".join(printable(change.path) for change in migration.changes) or "nothing"
    done = f"{len(removed)} of {plural(len(migration.escapes), 'escape')} removed"
    if share := min(sum(shares.get(escape.key, 0.0) for escape in removed), 1.0):
        done += f", where {share:.0%} of the time went"
    lines.append(f"{'Would write' if dry_run else 'Wrote'} {files}: {done}. {_runs(proof.runs)}")
    lines += [
        f"Dropped {place(escape)}: {printable(escape.held_by.reason)}."
        for escape in migration.escapes
        if escape.held_by and escape.held_by.call == THE_RUN
    ]
    if program and migration.changes:
        lines += _program(program, paint)
        if program.verdict == "inconclusive":
            lines.append("So the changes rest on the functions alone.")
    return "".join(f"{line}\n" for line in lines)


def repair_text(repair: Repair, written: FixPlan, dry_run: bool, paint: Paint) -> str:
    lines = _table(repair.functions, paint) if repair.functions else []
    files = ", ".join(printable(change.path) for change in written.changes) or "nothing"
    fixed = plural(len(written.fixed), "finding")
    lines.append(
        f"{'Would write' if dry_run else 'Wrote'} {files}: {fixed} fixed. {_runs(repair.runs)}"
    )
    for each in repair.dropped:
        lines.append(f"Dropped the fix of {each.call} at {place(each)}: {printable(each.reason)}.")
    if stop := repair.stopped_by:
        where = f" at {place(stop)}, `{printable(stop.call)}`" if stop.path else ""
        lines.append(f"{paint('red', 'The command still stops')}{where}: {printable(stop.reason)}.")
    else:
        lines.append(paint("green", "The command runs to its end."))
    return "".join(f"{line}\n" for line in lines)


def as_text(verification: Verification, paint: Paint, was_applied: bool) -> str:
    functions, command = verification.functions, verification.command
    program = verification.program
    lines = [*_program(program, paint), ""] if program else []
    lines += _table(functions, paint) if functions else []
    if command.status not in ("finished", "not-run"):
        lines.append(f"The command {command.detail}.")
    counts = Counter(function.verdict for function in functions)
    if functions:
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        lines.append(f"{plural(len(functions), 'function')}: {verdicts}.")
    elif not program:
        lines.append("No function changes, so there is nothing to verify.")
    if functions and not program:
        lines.append(paint("dim", "Add --whole to compare the whole program too, and to time it."))
    if was_applied:
        lines.append(f"Wrote {', '.join(map(printable, verification.written)) or 'nothing'}.")
    return skipped_text(verification.skipped, paint) + "".join(f"{line}\n" for line in lines)
