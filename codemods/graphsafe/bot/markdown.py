"""Markdown in which file names and source text stay text."""

import re
from collections.abc import Sequence

from graphsafe.report.text import printable

# GitHub turns these into mentions, references, links and emoji, even when they are escaped.
_LIVE_WORD = re.compile(r"\S*(?:@|#\d|\bGH-\d|://|\bwww\.|:\w+:|\$)\S*", re.IGNORECASE)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = printable(text)
    padding = " " * (text[:1] in "` " or text[-1:] in "` ")
    ticks = _ticks(text, 1)
    return f"{ticks}{padding}{text}{padding}{ticks}"


def block(text: str, language: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}{fence}\n"


def prose(message: str) -> str:
    """A message quotes code in backticks, and that code may hold backticks itself."""
    parts = printable(message).split("`")
    if len(parts) % 2 == 0 or "" in parts[1:-1]:
        return code(message)
    written = []
    for index, part in enumerate(parts):
        if not index % 2 and _LIVE_WORD.search(part):
            return code(message)
        written.append(code(part) if index % 2 else _escaped(part))
    return "".join(written)


def _escaped(text: str) -> str:
    text = re.sub(r"[\\*_\[\]~|]", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def size(text: str) -> int:
    """In bytes, which is the strictest way to count against a limit."""
    return len(text.encode())


def bullets(items: Sequence[str], room: int) -> str:
    """As many as there is room for."""
    written: list[str] = []
    for item in items:
        room -= size(item) + 3
        if room < 30:
            written.append(f"and {len(items) - len(written)} more")
            break
        written.append(item)
    return "".join(f"- {item}\n" for item in written)
