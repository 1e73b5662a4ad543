"""What `verify` found."""

from dataclasses import dataclass
from typing import Literal

from graphsafe.model import Skipped

Verdict = Literal["equal", "differs", "fails", "not-reached", "inconclusive"]


@dataclass(frozen=True, slots=True)
class FunctionResult:
    name: str
    path: str
    line: int
    verdict: Verdict
    detail: str = ""  # the first difference, the error, or why nothing can be said
    calls: int = 0  # how many real calls were compared
    speedup: float | None = None  # eager time over graph time, on those calls
    cell: int | None = None


@dataclass(frozen=True, slots=True)
class CommandResult:
    """`stopped` is a command that was ended because every function had its sample."""

    status: Literal["finished", "failed", "timed-out", "stopped", "not-run"]
    exit_code: int | None = None
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Verification:
    functions: tuple[FunctionResult, ...]
    command: CommandResult
    skipped: tuple[Skipped, ...]
    written: tuple[str, ...] = ()

    @property
    def has_passed(self) -> bool:
        return (
            all(function.verdict == "equal" for function in self.functions)
            and self.command.status not in ("failed", "timed-out")
            and not self.skipped
        )
