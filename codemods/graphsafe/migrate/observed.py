"""What one run of the owner's command showed, in the analysis's own values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from graphsafe.analysis.domain.values import Value

Read = tuple[Path, str]  # a name or an attribute, as its file spells it
Key = tuple[str, int | None, int, str]  # an escape's path, cell, line and kind


@dataclass
class Observed:
    """Of one step, or one call of `predict`."""

    calls: int = 0
    seconds: float = 0.0
    inputs: dict[str, Value] = field(default_factory=dict)  # by name
    forms: dict[str, int] = field(
        default_factory=dict
    )  # how many shapes, or Python values, of each
    reads: dict[Read, Value] = field(default_factory=dict)  # the Python state that it reads
    changed: set[Read] = field(default_factory=set)
    # Of `predict`.
    is_keras: bool = False
    rows: int = 0  # in the largest batch
    differs: bool = False  # from `predict_on_batch`


Observations = Mapping[Key, Observed]
