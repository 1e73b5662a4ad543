"""Find the draws of `keras.random` that an integer seed makes the same on each call."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.hazards import Event, Hazard
from graphsafe.analysis.domain.values import External, Scalar


def events(traced: Iterable[Frame]) -> Iterator[Event]:
    for frame in traced:
        for node in frame.facts if "seed" in frame.module.source.text else ():
            if isinstance(node, ast.Call) and isinstance(
                draw := frame.facts.get(node.func), External
            ):
                is_draw = draw.name.startswith("keras.random.") and draw.name.islower()
                if is_draw and (seed := seed_of(node)) and _is_fixed_integer(seed, frame):
                    yield Event(Hazard.FIXED_SEED, node, frame, (), name=draw.name)


def seed_of(call: ast.Call) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg == "seed"), None)


def _is_fixed_integer(seed: ast.expr, frame: Frame) -> bool:
    """A parameter, or a number that is computed, is the caller's to vary."""
    if isinstance(seed, ast.Constant):
        return type(seed.value) is int
    value = frame.facts.get(seed)
    is_setting = isinstance(seed, ast.Attribute) or (
        isinstance(seed, ast.Name) and seed.id not in frame.env
    )
    return is_setting and isinstance(value, Scalar) and value.type == "int"
