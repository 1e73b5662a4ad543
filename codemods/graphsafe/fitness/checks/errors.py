"""An error of a graph has another type than Python's, and comes later."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Dataset, Seq
from graphsafe.analysis.program.flow import contains, last_word
from graphsafe.analysis.run.results import Analysis, closure
from graphsafe.analysis.run.statements import EXPECTS_ERROR
from graphsafe.fitness.objections import Cause, Objection, Objections, place
from graphsafe.fitness.region import Region, callee_name, value_at
from graphsafe.fitness.view import View
from graphsafe.inputs.source import position

# No op raises these, and no fix takes them away.
_UNRELATED = frozenset(
    {"KeyboardInterrupt", "SystemExit", "StopIteration", "ImportError", "OutOfRangeError"}
)


class _Handler(NamedTuple):
    frame: Frame
    node: ast.AST
    errors: set[str]

    @property
    def catches_all(self) -> bool:
        return not self.errors.isdisjoint(("Exception", "BaseException"))

    @property
    def catches_ops(self) -> bool:
        """What a graph raises comes when it runs, which is too late for traced code."""
        is_named = self.catches_all or not self.errors.isdisjoint(
            ("InvalidArgumentError", "OpError")
        )
        return is_named and not self.frame.traced


def _handlers(analysis: Analysis, places: Iterable[tuple[Frame, ast.AST]]) -> Iterator[_Handler]:
    """Those around these places, and around every call that leads to one."""
    for frame, site in closure(places, lambda place: analysis.callers[place[0]]):
        for above in frame.module.ancestors(site) if site in frame.facts or frame.traced else ():
            if above is frame.node:
                break
            if isinstance(above, ast.Try | ast.With) and any(
                contains(statement, site) for statement in above.body
            ):
                yield from _of_statement(frame, above)


def _of_statement(frame: Frame, statement: ast.AST) -> Iterator[_Handler]:
    for handler in statement.handlers if isinstance(statement, ast.Try) else ():
        yield _Handler(frame, handler, _named(handler.type) if handler.type else {"Exception"})
    for item in statement.items if isinstance(statement, ast.With) else ():
        call = item.context_expr
        if isinstance(call, ast.Call) and call.args and EXPECTS_ERROR.search(last_word(call.func)):
            yield _Handler(frame, call, set().union(*map(_named, call.args)))
        elif not _lets_errors_pass(frame, call):
            yield _Handler(frame, call, {"an error out of sight"})


def _lets_errors_pass(frame: Frame, manager: ast.expr) -> bool:
    """Any context manager can swallow one. Those of the libraries do not."""
    name = callee_name(frame, manager) or getattr(value_at(frame, manager), "external", "")
    is_of_library = name.partition(".")[0] in ("tf", "keras", "np", "builtins", "tempfile")
    word = last_word(getattr(manager, "func", None))
    return is_of_library or word in ("scope", "as_default", "nullcontext")


def _named(types: ast.expr) -> set[str]:
    return {last_word(each) for each in getattr(types, "elts", [types])} - _UNRELATED


def handler_of_ops(analysis: Analysis, frame: Frame, node: ast.AST) -> str:
    """Name the `except` that is written for the error of an op at this place, if there is one."""
    for each in _handlers(analysis, [(frame, node)]):
        if each.catches_ops and not each.catches_all:
            return place(each.frame.module, each.node)
    return ""


def check_uncaught(w: View, node: ast.AST, errors: str) -> Objections:
    """The fix turns one of these errors into an InvalidArgumentError, raised when the graph runs."""
    for signal in sorted(_UNRELATED & {error.rpartition(".")[2] for error in errors.split()}):
        yield w.objection(Cause.LOST_ERROR, f"{signal} is a signal, which a graph cannot give")
    for handler in _handlers(w.analysis, [(frame, node) for frame in w.frames(node)]):
        catches = handler.catches_all or not handler.errors.isdisjoint(errors.split())
        line = handler.frame.module.source.locate(position(handler.node)[0])[1]
        if handler.catches_ops and not catches:
            yield w.objection(
                Cause.ERROR_DIFFERS, f"the `except` at line {line} would catch its error too"
            )
        elif catches and not handler.catches_ops:
            yield w.objection(
                Cause.LOST_ERROR, f"the `except` at line {line} cannot catch an error of a graph"
            )


def _around(region: Region) -> Iterator[_Handler]:
    analysis = region.analysis
    places = [link for entry in region.entries for link in analysis.callers[entry]]
    yield from _handlers(analysis, places)
    if any(frame.mode.data for frame in region.entries):  # it fails where the dataset is read
        yield from analysis.remembering(_around_datasets)()


def check_handlers(region: Region) -> Objections:
    """A program that catches errors may rely on just which ones are raised."""
    for handler in _around(region):
        if handler.errors and not handler.catches_ops:
            yield Objection(
                Cause.ERROR_DIFFERS,
                "it may no longer catch the same errors",
                handler.frame.module,
                handler.node,
            )


def check_recovery(region: Region) -> Objections:
    """For code that runs today, and goes on after an error."""
    for handler in _around(region):
        if handler.catches_ops:
            reason = "a graph drops unused ops, and may update variables before another op fails"
            yield Objection(Cause.ERROR_DIFFERS, reason, handler.frame.module, handler.node)
    for entry in region.entries if region.analysis.world.targets.ignores_errors else ():
        if entry.mode.data:
            reason = "`ignore_errors` may drop other elements than before"
            yield Objection(Cause.ERROR_DIFFERS, reason, entry.module, entry.node)


def _around_datasets(analysis: Analysis) -> list[_Handler]:
    found: list[_Handler] = []
    for frame in analysis.live:
        if frame.facts and not frame.traced and not frame.module.is_test:
            reads = [node for node, value in frame.facts.items() if isinstance(value, Dataset)]
            if reads:
                inside = [
                    n
                    for n, value in frame.facts.items()
                    if isinstance(value, Seq) and value.kind == "iterator"
                ]
                found += _handlers(analysis, [(frame, node) for node in (*reads, *inside)])
    return found
