"""`graphsafe explain`: a rule's page, a line of code, or a traceback."""

import re
from collections.abc import Callable
from pathlib import Path

from graphsafe import rules
from graphsafe.engine.workspace import SettingsFor
from graphsafe.explain import lines, pages, tracebacks
from graphsafe.inputs.config import nearest
from graphsafe.model import GraphsafeError

_PLACE = re.compile(r"(.+?):(?:cell ?(\d+):)?(\d+)(?::\d+)?")


def explain(subject: str, settings_for: SettingsFor, read_input: Callable[[], str]) -> str:
    if subject == "-":
        return tracebacks.explain(read_input(), settings_for)
    if place := _PLACE.fullmatch(subject):
        return lines.explain(Path(place[1]), int(place[2] or 0), int(place[3]), settings_for)
    if subject not in rules.names():
        is_file = Path(subject).is_file()
        hint = "give a line too, as FILE:LINE" if is_file else nearest(subject, rules.names())
        raise GraphsafeError(f"there is no rule '{subject}'; {hint}")
    return pages.page(subject).as_text()
