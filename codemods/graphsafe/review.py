"""Ask about one fix with Bowler's review prompt. Bowler neither reads nor writes a file here."""

from __future__ import annotations

from typing import Any, Literal

import click
from bowler import tool
from bowler.types import BowlerQuit

Answer = Literal["y", "n", "a", "d", "q"]

_HELP = {
    "y": "accept this fix",
    "n": "skip this fix",
    "a": "accept this fix and all the rest",
    "d": "skip this fix and the rest in this file",
    "q": "quit: write the accepted fixes, and skip the rest",
    "?": "show this help",
}


class _Prompt(tool.BowlerTool):  # type: ignore[misc, unused-ignore]
    """Sees one hunk at a time, since the next fix depends on the answer."""

    def __init__(self) -> None:
        # Bowler's own sets up a parser and queues between processes, which the prompt never uses.
        self.interactive, self.silent, self.write = True, False, False
        self.hunk_processor = lambda filename, hunk: True
        self.answer: Any = "n"

    def log_debug(self, message: str, *arguments: object) -> None:
        """Only Bowler's log tells "accept" from "accept the rest"."""
        self.answer = message.removeprefix("result = ")

    def apply_hunks(self, accepted_hunks: str, filename: str) -> None:
        """graphsafe writes the file, as Bowler would lose its encoding and line endings."""


def ask(path: str, diff: list[str], colour: bool) -> Answer:
    """Show the lines of a diff as one hunk, and read the answer. Raises EOFError if none comes."""
    prompt, bowlers_help = _Prompt(), tool.PROMPT_HELP
    tool.PROMPT_HELP = _HELP
    try:
        with click.Context(click.Command("review"), color=colour):
            prompt.process_hunks(tool.Filename(path), [diff])
    except BowlerQuit:
        return "q"
    finally:
        tool.PROMPT_HELP = bowlers_help
    answer: Answer = prompt.answer
    return answer
