"""Run jobs in forked processes, each of which gives its memory back when it ends."""

from __future__ import annotations

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from graphsafe.model import GraphsafeError

Result = TypeVar("Result")


def two_at_a_time(jobs: Mapping[str, Callable[[], Result]]) -> Iterator[Result]:
    """The results, as they come. A job is named after its project."""
    context, waiting = multiprocessing.get_context("fork"), list(jobs)
    running: dict[Connection, BaseProcess] = {}
    try:
        while waiting or running:
            while waiting and len(running) < 2:
                name, (reader, writer) = waiting.pop(0), context.Pipe(duplex=False)
                running[reader] = context.Process(
                    target=_work, args=(jobs[name], writer), name=name
                )
                running[reader].start()
                writer.close()  # so that the worker's death ends the pipe
            ready = wait(list(running))
            for reader in [each for each in running if each in ready]:
                result, error = _answer(reader, running[reader])
                running.pop(reader).join()
                if error:
                    raise error
                yield result
    finally:
        for process in filter(BaseProcess.is_alive, running.values()):
            process.kill()
            process.join()


def _work(job: Callable[[], object], writer: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    try:
        writer.send((job(), None))
    except Exception as error:
        writer.send((None, error))


def _answer(reader: Connection, process: BaseProcess) -> tuple[Any, Exception | None]:
    try:
        return reader.recv()  # type: ignore[no-any-return]
    except (EOFError, OSError):
        process.join()
    code = process.exitcode or 0
    how = f"was killed by signal {-code}, perhaps for lack of memory" if code < 0 else "failed"
    return None, GraphsafeError(
        f"the process that analysed {process.name} {how}; nothing was written"
    )
