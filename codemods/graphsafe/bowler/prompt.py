"""Ask about each fix with Bowler's review prompt. Bowler neither reads nor writes a file here."""

import sys

import click
from bowler import tool
from bowler.types import BowlerQuit

from graphsafe.model import GraphsafeError, Proposal
from graphsafe.report.proposal import diff_lines, heading
from graphsafe.report.text import Paint

_KEYS = "y accepts a fix, n skips it, a accepts the rest, q quits, ? tells more.\n"
_HELP = {
    "y": "accept this fix",
    "n": "skip this fix",
    "a": "accept this fix and all the rest",
    "d": "skip this fix and the rest in this file",
    "q": "quit: write the accepted fixes, and skip the rest",
    "?": "show this help",
}


class _Prompt(tool.BowlerTool):  # type: ignore[misc]
    """Sees one hunk at a time, since the next fix depends on the answer."""

    def __init__(self) -> None:
        # Bowler's own sets up a parser and queues between processes, which the prompt never uses.
        self.interactive, self.silent, self.write = True, False, False
        self.hunk_processor = lambda filename, hunk: True
        self.answer = "n"

    def log_debug(self, message: str, *arguments: object) -> None:
        """Only Bowler's log tells "accept" from "accept the rest"."""
        self.answer = message.removeprefix("result = ")

    def apply_hunks(self, accepted_hunks: str, filename: str) -> None:
        """graphsafe writes the file, as Bowler would lose its encoding and line endings."""


class Questions:
    """A `Review` that asks on standard output."""

    def __init__(self, paint: Paint) -> None:
        self._paint = paint
        self._answer = ""  # the latest
        self._skipped_files: set[str] = set()

    @property
    def has_quit(self) -> bool:
        return self._answer == "q"

    def __call__(self, proposal: Proposal) -> bool:
        if proposal.path in self._skipped_files:
            return False
        if self._answer not in ("a", "q"):
            with click.Context(click.Command("review"), color=self._paint.enabled):
                self._answer = self._ask(proposal)
                click.echo()
        if self._answer == "d":
            self._skipped_files.add(proposal.path)
        return self._answer in ("y", "a")

    def _ask(self, proposal: Proposal) -> str:
        if not self._answer:
            click.echo(_KEYS)
        click.echo(heading(proposal, self._paint), nl=False)
        prompt, bowlers_help = _Prompt(), tool.PROMPT_HELP
        tool.PROMPT_HELP = _HELP
        try:
            prompt.process_hunks(tool.Filename(proposal.path), [diff_lines(proposal)])
        except BowlerQuit:
            return "q"
        except EOFError:
            click.echo()
            if not self._answer and not sys.stdin.isatty():
                raise GraphsafeError(
                    "an interactive run needs a terminal, or answers on standard input; "
                    "nothing was written"
                ) from None
            click.echo("The input has ended, so the remaining fixes are skipped.")
            return "q"
        finally:
            tool.PROMPT_HELP = bowlers_help
        return prompt.answer
