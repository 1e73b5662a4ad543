"""What a whole analysis went through: which start led to which unit of which file.

A start is a file's top level, or the calls that were guessed for its functions. A set of starts is
a number with two bits for each file. A chart holds no finding, only a mark by which to know one
that is found again.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.incremental.outlines import TOP, Unit, digest, outline, unit_at
from graphsafe.engine.outcomes import Outcome
from graphsafe.inputs.source import Source
from graphsafe.knowledge import tracers
from graphsafe.model import Finding

_FAR_REACHING = (*tracers.EAGER_SWITCHES, *tracers.POLICY_SETTERS, "run_eagerly")
_FAR_REACHING_WORDS = {name.rpartition(".")[2] for name in _FAR_REACHING}


class Sheet(NamedTuple):
    """One file. One that was never parsed has no units."""

    digest: str
    units: list[Unit]
    starts: dict[str, int]  # that lead to each unit
    guessed: list[str]  # the units whose caller was guessed
    troubled: list[str]  # those with a finding, or that could not be followed
    far_reaching: list[str]  # those that may decide how other files are run
    imports: list[int]  # the files, by their place in the chart
    was_started: bool
    was_checked: bool  # for its syntax


class Chart(NamedTuple):
    terms: str  # the settings under which it holds
    sheets: dict[str, Sheet]  # by path
    flags: dict[str, bool]  # of the project's Targets
    switched: list[int]  # the files that turn graphs off
    eager_models: list[int]  # those that compile a model out of sight to run eagerly
    frames: list[int]  # how many each file's starts made, as a measure of their cost
    marks: list[str]


def top_of(place: int) -> int:
    return 1 << 2 * place


def guesses_of(place: int) -> int:
    return 2 << 2 * place


def digest_of(source: Source) -> str:
    return digest(source.text.encode(errors="replace"))


def mark_of(finding: Finding) -> str:
    """All that it says, apart from where its lines are."""
    said = finding.rule, finding.function, finding.message, finding.fix, finding.fix_note
    steps = [step.name for step in finding.chain]
    return digest(re.sub(r"(?<=:)\d+|(?<=line )\d+", "", ascii((*said, steps))).encode())


def far_reaching(source: Source, units: list[Unit]) -> list[str]:
    words = [word for word in _FAR_REACHING_WORDS if word in source.text]
    lines = enumerate(source.lines, 1) if words else ()
    return [unit_at(units, n).name for n, line in lines if any(word in line for word in words)]


def chart_of(analysis: Analysis, outcome: Outcome, checked: set[Module], terms: str) -> Chart:
    world, modules = analysis.world, list(analysis.project.modules.values())
    places = {module: place for place, module in enumerate(modules)}
    units = {module: outline(module) for module in modules if module.is_parsed}

    @cache
    def name_of(module: Module, node: ast.AST) -> str:
        return unit_at(units[module], getattr(node, "lineno", 0)).name

    starts: dict[Module, dict[str, int]] = defaultdict(dict)
    frames = [0] * len(modules)
    for frame, leading in _starts_of(analysis, places).items():
        if frame.module in units:
            name, known = name_of(frame.module, frame.node), starts[frame.module]
            known[name] = known.get(name, 0) | leading
            frames[(leading.bit_length() - 1) // 2] += 1
    guessed, troubled = defaultdict(set), defaultdict(set)
    for root in world.roots:
        if root.node and root.driver in analysis.live and root.driver.module in units:
            guessed[root.driver.module].add(name_of(root.driver.module, root.node))
    for module, node in outcome.troubles:
        if module in units:
            troubled[module].add(name_of(module, node))
    for module in units:
        troubled[module].update([TOP] if module.problem or module.source.unread_cells else ())
    sheets = {
        str(module.path): Sheet(
            digest_of(module.source),
            units.get(module, []),
            starts[module],
            sorted(guessed[module]),
            sorted(troubled[module]),
            far_reaching(module.source, units[module]) if module in units else [],
            sorted(places[each] for each in analysis.imports.get(module, ()) if each in places),
            module in world.started,
            module in checked or module in units,
        )
        for module in modules
    }
    switched, eager_models = (
        sorted(places[module] for module in each if module in places)
        for each in (analysis.switched, analysis.with_eager_models)
    )
    flags, marks = world.targets.named_flags(), sorted(set(map(mark_of, outcome.findings)))
    return Chart(terms, sheets, flags, switched, eager_models, frames, marks)


def _starts_of(analysis: Analysis, places: dict[Module, int]) -> dict[Frame, int]:
    """A guess at an inner function belongs to the starts that ran the function around it."""
    world = analysis.world
    starts = {
        frame: top_of(places[module])
        for module, frame in world.contexts.module_frames.items()
        if module in places
    }
    guesses_in = defaultdict(list)
    for root in world.roots:
        if root.home:
            guesses_in[root.home].append(root.driver)
        elif root.driver.module in places:
            starts[root.driver] = guesses_of(places[root.driver.module])

    def below(frame: Frame) -> list[Frame]:
        return [*(callee for _, callee in frame.callees), *guesses_in.get(frame, ())]

    order, seen = [], set()

    def visit(frame: Frame) -> None:
        seen.add(frame)
        for callee in (callees := below(frame)):
            if callee not in seen:
                visit(callee)
        order.append((frame, callees))

    for frame in list(starts):
        if frame not in seen:
            visit(frame)
    has_grown = True
    while has_grown:  # callers come first, so only recursion needs a further round
        has_grown, passed = False, set()
        for frame, callees in reversed(order):
            passed.add(frame)
            for callee in callees:
                known = starts.get(callee, 0)
                starts[callee] = known | starts[frame]
                has_grown |= callee in passed and starts[callee] != known
    return starts
