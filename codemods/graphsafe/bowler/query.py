"""A Bowler query that runs graphsafe's fixes before its own transforms."""

from __future__ import annotations

import logging
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import bowler
import click
from bowler.helpers import filename_endswith

from graphsafe.bowler.prompt import Questions
from graphsafe.engine import run
from graphsafe.engine.workspace import workspaces
from graphsafe.inputs.config import Settings, load_settings
from graphsafe.inputs.source import Source
from graphsafe.model import FixPlan
from graphsafe.report.diff import patch
from graphsafe.report.text import Paint

log = logging.getLogger("graphsafe")


class Query(bowler.Query):  # type: ignore[misc]
    """Takes the place of `bowler.Query`. Its selectors see the code as graphsafe leaves it.

    Once it has run, `plan` holds what graphsafe fixed and what remains.
    """

    def __init__(
        self, *paths: Any, unsafe: bool = False, settings: Settings | None = None, **options: Any
    ) -> None:
        super().__init__(*paths, **options)
        self._unsafe = unsafe
        self._settings_for = lambda root: settings or load_settings(root)
        self.plan: FixPlan | None = None

    def execute(self, **options: Any) -> Query:
        is_silent = options.get("silent", False)
        paint = Paint(sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
        questions = Questions(paint) if options.get("interactive", True) and not is_silent else None
        files = self._files(options.get("filename_matcher"))
        plan = run.plan(files, self._settings_for, self._unsafe, review=questions)
        if not is_silent and not questions:
            click.echo(patch(*plan.changes, colour=paint.enabled), nl=False)
        writes = bool(questions or options.get("write"))
        self.plan = run.written(plan, files, self._settings_for) if writes else plan
        skipped = self.plan.remaining.skipped
        for problem in skipped:
            log.error("graphsafe skipped %s: %s", problem.path, problem.reason)
        self.retcode = 0
        if not (questions and questions.has_quit):
            self._transform({} if writes else {c.location: c.after for c in plan.changes}, options)
        self.retcode = self.retcode or int(bool(skipped))
        return self

    def _files(self, matcher: Any) -> list[Path]:
        """Those that both tools would choose."""
        matches = matcher or self.filename_matcher or filename_endswith(".py")
        spaces = workspaces(self.paths, self._settings_for)
        allowed = {file for space in spaces for file in space.targets}
        walk = _Walk(matches)
        for path in self.paths:
            (walk.refactor_dir if os.path.isdir(path) else walk.queue_work)(path)
        return sorted(allowed & walk.found)

    def _transform(self, unwritten: dict[Path, bytes], options: dict[str, Any]) -> None:
        # Bowler has no other way to be given a tool.
        module = vars(bowler.query)
        bowlers_own, module["BowlerTool"] = module["BowlerTool"], partial(_Chained, unwritten)
        try:
            super().execute(**options)
        finally:
            module["BowlerTool"] = bowlers_own


class _Walk(bowler.BowlerTool):  # type: ignore[misc]
    """Lists the files that Bowler would read."""

    def __init__(self, matches: Any) -> None:
        self.filename_matcher, self.logger = matches, log
        self.found: set[Path] = set()

    def queue_work(self, filename: str) -> None:
        self.found.add(Path(filename).resolve())


class _Chained(bowler.BowlerTool):  # type: ignore[misc]
    """In a dry run, transforms the text that graphsafe would have written."""

    def __init__(self, unwritten: dict[Path, bytes], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._unwritten = unwritten

    def refactor_file(self, filename: Any, *arguments: Any, **options: Any) -> Any:
        path = Path(filename).resolve()
        if path not in self._unwritten:
            return super().refactor_file(filename, *arguments, **options)
        text = Source(path, self._unwritten[path]).document.removesuffix("\n") + "\n"
        tree = self.refactor_string(text, filename)
        return self.processed_file(str(tree), filename, text) if tree else []
