"""Read and move the branches of the remote `origin`, with the credentials that git has."""

import re
from functools import partial

from graphsafe.bot.checkout import Checkout
from graphsafe.inputs.git import complaint, run_git
from graphsafe.model import GraphsafeError

# Nobody is there to type a password, and `_NO_ACCESS` reads English.
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "LANGUAGE": "en"}
_NO_ACCESS = re.compile(
    r"error: 40[13]\b|denied to |not allowed to (upload|push) code(?! to protected)"
    r"|write access|read.only|permission denied(?! \(publickey)|not accessible by",
    re.IGNORECASE,
)


class Rejected(GraphsafeError):
    """A push that changed nothing."""

    @property
    def lacks_access(self) -> bool:
        return bool(_NO_ACCESS.search(str(self)))


class Origin:
    def __init__(self, checkout: Checkout) -> None:
        if checkout.asked("remote", "get-url", "origin") is None:
            raise GraphsafeError("this repository has no remote called origin to push to")
        self._checkout, self._git = checkout, partial(checkout.git, variables=_UNATTENDED)

    def tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        pairs = (line.split("\t") for line in self._git("ls-remote", "origin", ref).split("\n"))
        return next((pair[0] for pair in pairs if pair[1:] == [ref]), None)

    def fetch(self, branch: str) -> None:
        """Get the branch's commits, and change no ref."""
        is_shallow = self._checkout.git("rev-parse", "--is-shallow-repository") == "true"
        self._git(
            "fetch",
            *["--depth=1"] * is_shallow,
            *("--no-tags", "--no-prune", "--refmap=", "--no-write-fetch-head"),
            *("--no-recurse-submodules", "--no-auto-gc", "origin", f"refs/heads/{branch}"),
        )

    def push(self, commit: str, branch: str, replacing: str = "") -> None:
        """Fast-forward, unless the branch is at `replacing`. No commit means to delete it."""
        ref = f"refs/heads/{branch}"
        done = run_git(
            self._checkout.top,
            *("push", "--no-verify", "--no-signed"),
            *("--no-follow-tags", "--recurse-submodules=no"),
            *[f"--force-with-lease={ref}:{replacing}"] * bool(replacing),
            *("origin", f"{commit}:{ref}"),
            variables=self._checkout.variables | _UNATTENDED,
        )
        # A connection can break after the branch has been updated.
        if done.returncode and self.tip(branch) != (commit or None):
            raise Rejected(f"origin rejected the push to {branch}: {complaint(done.stderr)}")
