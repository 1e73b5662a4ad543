"""Run the command on sources that are not on disk, seeded, and keep what it leaves."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphsafe.inputs.source import Source
from graphsafe.verify import process, scratch
from graphsafe.verify.results import CommandResult
from graphsafe.verify.verdicts import Log

MAX_OUTPUT_BYTES = 16_000_000
Announce = Callable[[str], None]
_NAMES_ERROR = re.compile(r"\s*[\w.]*(Error|Exception)\w*(:|$)")


@dataclass
class Execution:
    ending: CommandResult
    output: str
    errors: str
    seconds: float
    processor_seconds: float
    log: Log

    @property
    def has_succeeded(self) -> bool:
        return self.ending.status == "finished"

    @property
    def variables(self) -> list[dict[str, Any]]:
        return [each for event in self.log.of("variables") for each in event["variables"]]

    def has_loaded(self, path: Path) -> bool:
        return bool(self.log.of("loaded", path=os.path.realpath(path)))

    @property
    def last_words(self) -> str:
        """How it ended, with its error."""
        lines = self.errors.rpartition("Traceback (most recent call last):")[2].splitlines()
        named = [line.strip() for line in lines if _NAMES_ERROR.match(line)]
        named = [line for line in named if not line.endswith("in user code:")] or named
        return self.ending.detail + (f" ({named[0][:200]})" if named else "")


@dataclass
class Runner:
    """It counts the runs, since each may write checkpoints."""

    command: Sequence[str]
    timeout: float
    announce: Announce = lambda _: None
    runs: int = field(default=0, init=False)

    def count(self, what: str) -> None:
        self.runs += 1
        self.announce(f"Run {self.runs}: {what}.")

    def run(self, what: str, sources: Mapping[Path, Source], **plan: Any) -> Execution:
        """`plan` may have the `watches`, or say that this `is_control`."""
        self.count(what)
        with scratch.folder() as folder:
            scratch.lay_out_whole(folder, sources, self.command, plan)
            with (folder / "out").open("w+b") as output, (folder / "err").open("w+b") as errors:
                start, spent = time.monotonic(), sum(os.times()[2:4])
                streams = output.fileno(), errors.fileno()
                ending = process.run(self.command, folder, self.timeout, lambda: False, *streams)
                seconds, spent = time.monotonic() - start, sum(os.times()[2:4]) - spent
                texts = []
                for stream in (output, errors):
                    stream.seek(max(stream.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES, 0))
                    text = stream.read().decode(errors="replace")
                    texts.append(scratch.with_real_paths(text, folder, sources))
            log = Log(folder)
        watching = max((event["seconds"] for event in log.of("spent")), default=0.0)
        return Execution(ending, texts[0], texts[1], seconds - watching, spent - watching, log)
