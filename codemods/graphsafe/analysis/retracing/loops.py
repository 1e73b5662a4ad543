"""How often eager code runs a place, as far as the loops in sight show."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from math import prod

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.values import Dataset, Dict, Seq, Tensor, known
from graphsafe.analysis.program.flow import contains
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.control.forks import Fork, forks_around
from graphsafe.analysis.state.calls import Calls, around
from graphsafe.analysis.state.sources import COMPREHENSIONS, Place, only_source

TOO_OFTEN = 5  # TensorFlow warns at so many traces
UNTOLD = 99  # stands for the passes of a loop whose length is out of sight
_AS_LONG = ("enumerate", "zip", "reversed", "sorted", "list", "tuple", "iter", "tqdm", "tolist")


def loops_around(place: Place) -> Iterator[ast.AST]:
    """Innermost first. A comprehension counts by its clauses."""
    for above in around(*place):
        clauses = above.generators[::-1] if isinstance(above, COMPREHENSIONS) else [above]
        for loop in clauses:
            if isinstance(loop, ast.While) or (
                isinstance(loop, (ast.For, ast.comprehension))
                and not contains(loop.iter, place.node)
            ):
                yield loop


def loops_above(place: Place, calls: Calls) -> set[ast.AST]:
    """Those around it, and around each call that leads to it."""
    steps = (step for path in calls.paths(*place) for step in path.items() if step[0].facts)
    sites = {node: frame for frame, node in steps}  # the contexts of a function share its loops
    return {loop for node, frame in sites.items() for loop in loops_around(Place(frame, node))}


def length(source: Place, calls: Calls) -> int | None:
    """How many items a loop over it gets."""
    value = source.value
    if isinstance(value, (Seq, Dict)) and value.items:
        return len(value.items)
    if isinstance(text := known(value), str):
        return len(text)
    if isinstance(value, Tensor) and (rows := shapes.size(value.shape, 0)) >= 0:
        return rows
    source = only_source(source, calls)
    node, word = source.node, source.callee.rpartition(".")[2]
    if isinstance(node, COMPREHENSIONS):
        counts = [length(source.at(clause.iter), calls) for clause in node.generators]
        return None if None in counts else prod(filter(None, counts))
    if not isinstance(node, ast.Call):
        return None
    numbers = [_number(source.at(argument), calls) for argument in node.args]
    if word in ("range", "trange"):
        bounds = [number for number in numbers if number is not None]
        is_told = 0 < len(bounds) == len(numbers) <= 3 and bounds[2:] != [0]
        return min(len(range(*bounds)), 2**31) if is_told else None
    receiver = source.at(getattr(node.func, "value", node.func))
    method = "" if word else getattr(node.func, "attr", "")
    if isinstance(receiver.value, Dataset) and method == "take":
        return numbers[0] if numbers else None
    if method in ("items", "values", "keys", *_AS_LONG):
        return length(receiver, calls)
    counts = [length(source.at(argument), calls) for argument in node.args if word in _AS_LONG]
    return min(filter(None, counts), default=None)


def _number(place: Place, calls: Calls) -> int | None:
    if place.callee == "builtins.len" and isinstance(place.node, ast.Call) and place.node.args:
        return length(place.at(place.node.args[0]), calls)
    number = known(place.value)
    return number if type(number) is int and abs(number) < 2**62 else None


class Loops:
    """Only the `counted` loops repeat anything. With `is_wary`, most conditions stop the count."""

    def __init__(self, calls: Calls, counted: set[ast.AST], is_wary: bool = False) -> None:
        self.calls, self.counted, self._is_wary = calls, counted, is_wary
        self._entered: dict[object, int] = {}

    def passes(self, loop: Place) -> int:
        node = loop.node
        if node not in self.counted:
            return 1
        if isinstance(node, (ast.For, ast.comprehension)):
            return length(loop.at(node.iter), self.calls) or UNTOLD
        match node:
            case ast.While(test=ast.Compare(ops=[ast.Lt() | ast.LtE()], comparators=[bound])):
                return _number(loop.at(bound), self.calls) or UNTOLD
        return UNTOLD

    def runs(self, place: Place) -> int:
        frame = place.frame
        if not frame.facts or frame.traced:
            return 1
        rare = [fork.test for fork in forks_around(place.node, frame) if self._is_rare(fork)]
        count = 1
        for loop in loops_around(place):
            if any(test in walk(loop) for test in rare):
                return count
            count *= self.passes(place.at(loop))
        if rare or (frame.function and frame.function.cached):
            return count
        if frame not in self._entered:
            self._entered[frame] = 1  # while a recursive call is under way
            links = self.calls.callers.get(frame, ())
            self._entered[frame] = max((self.runs(Place(*link)) for link in links), default=1)
        return count * self._entered[frame]

    def _is_rare(self, fork: Fork) -> bool:
        """May this side be taken only once, as the one that fills a cache is?"""
        nodes = list(walk(fork.test))
        ends_loop = bool(fork.other) and isinstance(fork.other[-1], ast.Break)
        if fork.other_raises or ends_loop or any(isinstance(node, ast.Mod) for node in nodes):
            return False
        if any(isinstance(node, (ast.Eq, ast.Is, ast.NotIn)) for node in nodes):
            return fork.holds or self._is_wary
        is_negated = any(isinstance(node, (ast.NotEq, ast.IsNot, ast.In)) for node in nodes)
        return self._is_wary or (is_negated and not fork.holds)
