"""Rewrite eager-only TensorFlow idioms into graph-safe code.

The names listed here are the whole public API; docs/api.md describes them.
"""

from graphsafe.api import apply_fixes, check, plan_fixes
from graphsafe.inputs.config import Settings, load_settings
from graphsafe.model import FileChange, Finding, FixPlan, GraphsafeError, Report, Skipped, Step
from graphsafe.version import __version__

__all__ = [
    "FileChange",
    "Finding",
    "FixPlan",
    "GraphsafeError",
    "Report",
    "Settings",
    "Skipped",
    "Step",
    "__version__",
    "apply_fixes",
    "check",
    "load_settings",
    "plan_fixes",
]
