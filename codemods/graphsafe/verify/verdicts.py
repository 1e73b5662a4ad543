"""Turn what the probe logged, in any number of processes, into a verdict for each function."""

import json
import os
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from graphsafe.inputs.source import Source
from graphsafe.migrate.edits.places import original_line
from graphsafe.verify.change.subjects import Subject
from graphsafe.verify.change.survey import Survey
from graphsafe.verify.results import CommandResult, FunctionResult, Verdict

Event = dict[str, Any]
_UNPROBED = (
    "no Python process of the command loaded graphsafe's hooks; they need Python 3.9 or later, "
    "no -I, -E or -S, and the PYTHONPATH that graphsafe sets"
)


class Log:
    def __init__(self, scratch: Path) -> None:
        self.events: list[Event] = []
        for path in sorted(scratch.glob("events-*")):
            whole_lines = path.read_text("utf-8").split("\n")[:-1]
            self.events += map(json.loads, whole_lines)

    def of(self, kind: str, **fields: object) -> list[Event]:
        wanted = {"event": kind, **fields}.items()
        return [event for event in self.events if wanted <= event.items()]

    def hooks(self, kind: str) -> Counter[int]:
        return Counter(event["hook"] for event in self.of(kind))


def results(survey: Survey, log: Log, command: CommandResult) -> dict[Subject, FunctionResult]:
    found = {}
    for number, subject in enumerate(survey.subjects):
        judged = log.of("judged", hook=number)
        verdict, detail = _verdict(survey, number, log, command)
        is_shown = {
            "required": True,
            "if reached": verdict != "not-reached",
            "context": any("beneath" in event for event in judged),
        }
        if is_shown[subject.role]:
            compared = [event for event in judged if event["verdict"] != "inconclusive"]
            source = subject.file.after if survey.versions.by_hand else subject.file.before
            on_disk = survey.versions.found.get(source.path, source)
            cell, line = on_disk.locate(
                original_line(on_disk, source, _first_own_line(on_disk, source, subject.line))
            )
            speedup = _speedup(compared) if verdict == "equal" else None
            found[subject] = FunctionResult(
                subject.name, source.name, line, verdict, detail, len(compared), speedup, cell
            )
    return found


def _first_own_line(on_disk: Source, source: Source, line: int) -> int:
    """The `def` of a new step is not on disk, and the line after it is."""
    return line + (on_disk is not source and source.lines[line - 1] not in on_disk.lines)


def _verdict(survey: Survey, number: int, log: Log, command: CommandResult) -> tuple[Verdict, str]:
    subject = survey.subjects[number]
    if subject.obstacle:
        return "inconclusive", subject.obstacle
    if (number in log.hooks("reached")) or (number in log.hooks("untraceable")):
        for statement in subject.needs:
            for event in log.of("unbound", binding=survey.statements.index(statement)):
                return "fails", f"a changed statement that it depends on raises {event['detail']}"
    wrong: Verdict
    for wrong in ("differs", "fails"):
        for event in log.of("judged", hook=number, verdict=wrong):
            return wrong, f"call {event['call']}: {event['detail']}"
    for event in log.of("untraceable", hook=number):
        return "fails", event["detail"]
    if number in log.hooks("replaying") - log.hooks("replayed"):
        if command.status != "stopped":
            return "inconclusive", f"the command {command.detail} during a replay of it"
    if equal := log.of("judged", hook=number, verdict="equal"):
        for event in log.of("judged", hook=number):
            if event.get("one_sided"):
                return "differs", f"call {event['call']}: {event['one_sided']}"
        return "equal", min((event["detail"] for event in equal), key=_rank_of_note)
    for event in log.of("judged", hook=number):
        return "inconclusive", event["detail"]
    if number in log.hooks("reached"):
        too_late = f"no call of it could be replayed before the command {command.detail}"
        return "inconclusive", too_late
    if not log.of("started"):
        return "not-reached", _UNPROBED
    is_loaded = log.of("loaded", path=os.path.realpath(subject.file.path))
    missed = "never called it" if is_loaded else "never loaded its file"
    if number in log.hooks("traced"):
        missed = "traced it, but never ran it on data"
    ending = "" if command.status == "finished" else f"{command.detail}, and "
    return "not-reached", f"the command {ending}{missed}"


def _rank_of_note(note: str) -> tuple[bool, bool]:
    """Prefer what was said of the function itself, and something to nothing."""
    return note.startswith("as part of"), not note


def _speedup(compared: list[Event]) -> float | None:
    ratios = [event["speedup"] for event in compared if event["speedup"]]
    return float(f"{median(ratios):.3g}") if ratios else None


def doubted(survey: Survey, log: Log) -> set[Subject]:
    """The functions that are equal alone, beneath an unchanged caller that then differs."""
    events = log.of("judged", verdict="differs")
    return {survey.subjects[number] for event in events for number in event.get("beneath", ())}
