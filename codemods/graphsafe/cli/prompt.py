"""`--interactive`: ask about each fix."""

import contextlib
import io
import sys
from collections.abc import Iterator

from graphsafe.cli.terminal import paint_for, progress_bar
from graphsafe.engine.run import no_progress
from graphsafe.engine.workspace import Progress
from graphsafe.model import GraphsafeError, Proposal, Review


@contextlib.contextmanager
def planning(asks: bool) -> Iterator[tuple[Progress, Review | None]]:
    """A progress bar, or else a review."""
    if asks:
        yield no_progress, _interactive_review()
    else:
        with progress_bar() as progress:
            yield progress, None


def _interactive_review() -> Review:
    """Ask on standard error, so that `--diff` keeps standard output.

    After "quit", or the end of the input, every proposal is left. An input that is no terminal and
    holds no answer at all raises GraphsafeError.
    """
    try:
        from graphsafe.bowler.prompt import Questions
    except OSError as error:
        raise GraphsafeError(
            f"--interactive uses Bowler, which cannot make its cache folder {error.filename} "
            f"({error.strerror}); set XDG_CACHE_HOME to a writable folder"
        ) from error

    questions = Questions(paint_for(sys.stderr))
    sys.stdin = sys.stdin or io.StringIO()  # it is None if it was closed
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")  # a stray key is only a wrong answer

    def review(proposal: Proposal) -> bool:
        with contextlib.redirect_stdout(sys.stderr):
            return questions(proposal)

    return review
