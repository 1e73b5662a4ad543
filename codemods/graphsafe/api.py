"""The Python API: check paths, compute the edits, apply them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from graphsafe.engine import run
from graphsafe.inputs.config import Settings, load_settings
from graphsafe.inputs.writing import write_changes
from graphsafe.model import FixPlan, Report, Skipped

Paths = Path | str | Iterable[Path | str]


def _listed(paths: Paths) -> list[Path | str]:
    return [paths] if isinstance(paths, Path | str) else list(paths)


def check(paths: Paths = ".", *, settings: Settings | None = None) -> Report:
    """Find the graph faults in these files and folders.

    Without `settings`, each project's own pyproject.toml is read.
    """
    return run.check(_listed(paths), lambda root: settings or load_settings(root))


def plan_fixes(
    paths: Paths = ".", *, unsafe: bool = False, settings: Settings | None = None
) -> FixPlan:
    """Compute the fixed files, and write nothing."""
    return run.plan(_listed(paths), lambda root: settings or load_settings(root), unsafe)


def apply_fixes(plan: FixPlan) -> tuple[Skipped, ...]:
    """Write each fix whole or not at all, and return the files that were not written."""
    return write_changes(plan.changes)
