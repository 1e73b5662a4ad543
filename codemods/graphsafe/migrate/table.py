"""The rows of the result. Every line in them is one of a file as it was found."""

from __future__ import annotations

import ast
from dataclasses import replace
from pathlib import Path

from graphsafe.fitness.objections import Objection, codes, spelling, spelling_of_line
from graphsafe.fitness.region import Region
from graphsafe.inputs.source import Source
from graphsafe.migrate.advice import advice
from graphsafe.migrate.candidates import Candidate, Member
from graphsafe.migrate.edits.places import original_line
from graphsafe.model import Escape, GraphFunction, Obstacle


class Table:
    def __init__(self, original: dict[Path, Source], has_run: bool) -> None:
        self._original, self._has_run = original, has_run

    def rows(self, candidate: Candidate) -> list[Escape]:
        """Before any verdict."""
        return [self._escape(member) for member in candidate.members]

    def _locate(self, source: Source, line: int) -> tuple[int | None, int]:
        original = self._original.get(source.path, source)
        return original.locate(original_line(original, source, line))

    def _escape(self, member: Member) -> Escape:
        source, node = member.module.source, member.node
        flags = [each for each in getattr(node, "keywords", []) if each.arg == "run_eagerly"]
        cell, line = self._locate(source, vars(flags[0] if flags else node)["lineno"])
        return Escape(
            member.kind, source.name, line, member.target, "kept", None, "", None, cell=cell
        )

    def kept(self, rows: list[Escape], objections: list[Objection]) -> list[Escape]:
        """A difference that can be seen comes before one that only cannot be ruled out."""
        found: dict[object, tuple[Objection, Obstacle]] = {}
        for each in objections:
            obstacle = self._obstacle(each, rows[0])
            found.setdefault((obstacle.path, obstacle.cell, obstacle.line), (each, obstacle))
        causes, obstacles = zip(
            *sorted(found.values(), key=lambda p: -p[0].cause.fitness), strict=True
        )
        return [
            replace(
                row,
                held_by=obstacles[0],
                obstacles=obstacles,
                causes=row.causes if causes[0].cause.code in row.causes else codes(causes),
            )
            for row in rows
        ]

    def _obstacle(self, held: Objection, row: Escape) -> Obstacle:
        source, call = held.module.source, held.call or spelling(held.module, held.node)
        written = vars(held.node).get("lineno", 1)
        original = self._original.get(source.path, source)
        cell, line = self._locate(source, written)
        is_header = isinstance(held.node, ast.FunctionDef | ast.arg)
        if is_header and source.lines[written - 1] not in original.lines:  # of a new step
            cell, line, call = row.cell, row.line, "GradientTape"
        elif source is not original and call not in original.text:  # a fix wrote it
            call = spelling_of_line(original.lines[original_line(original, source, written) - 1])
        hint = advice(held.cause, row.kind, has_run=self._has_run)
        return Obstacle(source.name, line, call, held.reason, cell, hint)


def removed(rows: list[Escape], region: Region) -> list[Escape]:
    called = {callee for frame in region.frames for _, callee in frame.callees}
    outermost = [f for f in region.entries if hasattr(f.node, "name") and f not in called]
    functions = (
        GraphFunction(f.module.source.name, f.module.qualified_name(f.node), f.mode.autograph)
        for f in outermost
    )
    names = tuple(dict.fromkeys(functions))
    return [replace(row, status="removed", functions=names) for row in rows]
