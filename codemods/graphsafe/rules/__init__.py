"""A file per rule. Its name is the rule's, and its docstring is the rule's page."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def names() -> tuple[str, ...]:
    """List the rules without importing them, which a run with no findings never needs."""
    files = sorted(os.listdir(os.path.dirname(__file__)))
    return tuple(
        name[:-3].replace("_", "-") for name in files if name.endswith(".py") and name[0] != "_"
    )


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name.replace('-', '_')}")
