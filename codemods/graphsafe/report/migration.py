"""The fate of each escape, for a person and for a program."""

from collections.abc import Sequence

from graphsafe.model import Escape, Migration
from graphsafe.report.json import as_json, fields_of
from graphsafe.report.text import Paint, aligned, next_command, place, plural, printable


def migration_json(migration: Migration, **more: object) -> str:
    escapes = [fields_of(escape) for escape in migration.escapes]
    content = {
        "escapes": [{k: v for k, v in each.items() if k != "functions"} for each in escapes],
        "changed": [change.path for change in migration.changes],
        "skipped": migration.skipped,
        "files_checked": migration.files_checked,
    }
    return as_json(content | more)


def table(migration: Migration, paint: Paint) -> str:
    if not migration.escapes:
        return ""
    rows = [(place(e), e.kind, printable(e.target)) for e in migration.escapes]
    head, *body = aligned([("Escape", "Kind", "Of"), *rows])
    lines = [paint("bold", f"{head}  Result")]
    for row, escape in zip(body, migration.escapes, strict=True):
        lines += [f"{row}  {_result(escape, paint)}", *_details(escape, paint)]
    return "\n".join(lines) + "\n\n"


def _result(escape: Escape, paint: Paint) -> str:
    if escape.status == "removed":
        added = ", by @tf.function" if escape.kind in ("eager_step", "entry") else ""
        if escape.target.startswith("the tape in ") and escape.functions:
            added = f", as {printable(escape.functions[0].name.rpartition('.')[2])}()"
        added = ", by a call on one batch" if escape.kind == "predict" else added
        warning = paint("yellow", " (unsafe)") if escape.note else ""
        return paint("green", "removed") + added + warning
    return paint("yellow", "kept") + (" (goes with --unsafe)" if _needs_unsafe(escape) else "")


def _needs_unsafe(escape: Escape) -> bool:
    held = escape.held_by
    return held is not None and bool(escape.note) and held.reason in escape.note


def _details(escape: Escape, paint: Paint) -> list[str]:
    lines, advised = [], set()
    for held in escape.obstacles or filter(None, [escape.held_by]):
        why = f"{printable(held.call)} at {place(held)}: {printable(held.reason)}"
        lines.append(f"    {paint('dim', 'held by')} {why}")
        if held.advice and held.advice not in advised:
            advised.add(held.advice)
            lines.append(f"      {paint('dim', f'you could {held.advice}')}")
    return lines or ([f"    {printable(escape.note)}"] if escape.note else [])


def summary(migration: Migration, arguments: Sequence[str], dry_run: bool, unsafe: bool) -> str:
    total, removed = len(migration.escapes), sum(e.status == "removed" for e in migration.escapes)
    if not total:
        return f"No escapes in {plural(migration.files_checked, 'file')}.\n"
    text = f"{'Would remove' if dry_run else 'Removed'} {removed} of {plural(total, 'escape')}"
    text += f", changing {plural(len(migration.changes), 'file')}.\n" if removed else ".\n"
    flags = ["--unsafe"] * unsafe
    if dry_run and removed:
        return f"{text}{next_command('verify', '--migrate', *flags, *arguments)} -- YOUR COMMAND\n"
    if any(map(_needs_unsafe, migration.escapes)):
        return f"{text}{next_command('migrate', '--unsafe', '--diff', *arguments)}\n"
    return text
