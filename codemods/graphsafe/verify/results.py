"""What `verify` found."""

from dataclasses import dataclass
from typing import Literal

from graphsafe.model import Skipped

Verdict = Literal["equal", "differs", "fails", "not-reached", "inconclusive"]
ProgramVerdict = Literal["equal", "repaired", "differs", "fails", "inconclusive"]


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

    @property
    def complaint(self) -> str:
        verb = {"not-reached": "was not reached"}.get(self.verdict, self.verdict)
        return f"`{self.name}` {verb}: {self.detail}"


@dataclass(frozen=True, slots=True)
class ProgramResult:
    """Of two whole runs. The times include start-up and tracing."""

    verdict: ProgramVerdict
    detail: str
    seconds_before: float | None = None
    seconds_after: float | None = None
    speedup: float | None = None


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
    program: ProgramResult | None = None

    @property
    def has_passed(self) -> bool:
        whole = self.program.verdict if self.program else ""
        return (
            all(function.verdict == "equal" for function in self.functions)
            and (whole == "repaired" or self.command.status not in ("failed", "timed-out"))
            and whole not in ("differs", "fails")
            and (whole != "inconclusive" or bool(self.functions))
            and not self.skipped
        )
