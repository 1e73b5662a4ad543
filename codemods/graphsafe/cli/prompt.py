"""`--interactive`: ask about each fix."""

from __future__ import annotations

import contextlib
import io
import sys

from graphsafe.cli.terminal import paint_for, write
from graphsafe.model import GraphsafeError, Proposal, Review

_KEYS = "y accepts a fix, n skips it, a accepts the rest, q quits, ? tells more.\n"


def interactive_review() -> Review:
    """Ask on standard error, so that `--diff` keeps standard output. Show no progress bar with it.

    After "quit", or the end of the input, every proposal is left. An input that is no terminal and
    holds no answer at all raises GraphsafeError.
    """
    return _Questions()


class _Questions:
    def __init__(self) -> None:
        self._for_the_rest: bool | None = None
        self._skipped_files: set[str] = set()
        self._asked = 0

    def __call__(self, proposal: Proposal) -> bool:
        if proposal.path in self._skipped_files:
            return False
        if self._for_the_rest is not None:
            return self._for_the_rest
        answer = self._ask(proposal)
        if answer in ("a", "q"):
            self._for_the_rest = answer == "a"
        elif answer == "d":
            self._skipped_files.add(proposal.path)
        return answer in ("y", "a")

    def _ask(self, proposal: Proposal) -> str:
        from graphsafe.report.proposal import diff_lines, heading
        from graphsafe.review import ask

        paint = paint_for(sys.stderr)
        write(sys.stderr, ("" if self._asked else _KEYS + "\n") + heading(proposal, paint))
        self._asked += 1
        is_terminal = sys.stdin is not None and sys.stdin.isatty()
        if isinstance(sys.stdin, io.TextIOWrapper) and self._asked == 1:
            with contextlib.suppress(io.UnsupportedOperation):
                sys.stdin.reconfigure(errors="replace")  # a stray key is only a wrong answer
        try:
            if sys.stdin is None:
                raise EOFError
            with contextlib.redirect_stdout(sys.stderr):
                return ask(proposal.path, diff_lines(proposal), paint.enabled)
        except EOFError:
            if self._asked == 1 and not is_terminal:
                raise GraphsafeError(
                    "--interactive needs a terminal, or answers on standard input; "
                    "nothing was written"
                ) from None
            write(sys.stderr, "\nThe input has ended, so the remaining fixes are skipped.")
            return "q"
        finally:
            write(sys.stderr, "\n")
