"""An analysis of only a part of a project."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from graphsafe.analysis.domain.targets import Targets
from graphsafe.analysis.program.project import Module


@dataclass(frozen=True)
class Part:
    """Where to start, and what a whole analysis learnt of the rest."""

    starts: set[Module]
    edited: set[Module]  # each starts if its new text says so
    may_guess: Callable[[Module, ast.AST, bool], bool]  # at a definition, which may be an inner one
    targets: Targets
    switched: set[Module]
    with_eager_models: set[Module]
    imports: Callable[[], dict[Module, set[Module]]]
