"""List a project's escapes, each with the way to try its removal."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.world import Sighting
from graphsafe.analysis.models import keras
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.program.project import Module, no_such_function
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.run.results import Analysis, reachable
from graphsafe.fitness.callers import eager_calls
from graphsafe.fitness.checks.calls import library_name
from graphsafe.fitness.objections import Cause, spelling
from graphsafe.fitness.region import Region, called_by, options_of, value_at
from graphsafe.inputs.source import position
from graphsafe.knowledge.tracers import EAGER_SWITCHES, PY_FUNCTION_WORDS
from graphsafe.migrate.edits.places import Place
from graphsafe.migrate.escapes import flags, predictions, py_functions, steps, tapes
from graphsafe.migrate.observed import Observed
from graphsafe.migrate.policy import UNREACHED, Held, unseen
from graphsafe.migrate.trial import Trial

_EVERYTHING = "every tf.function"


class Member(NamedTuple):
    """One row of the table."""

    kind: str
    module: Module
    node: ast.AST
    target: str


@dataclass(eq=False)
class Candidate:
    """Escapes that go or stay together, because they run the same function."""

    members: list[Member]
    remove: Callable[[Trial], Awaitable[Region]]
    frames: list[Frame] = field(default_factory=list)  # those that hold it, and those behind it
    held: Held | None = None  # where no trial is needed to tell
    entry: str = ""  # how to name a function that has no callers in sight
    smaller: list[Candidate] = field(default_factory=list)  # its parts, to try if it has to stay

    @property
    def is_tape(self) -> bool:
        return isinstance(self.members[0].node, ast.With)

    @property
    def reaches_far(self) -> bool:
        """Its trial concerns code that no name ties to it."""
        return self.members[0].kind in ("run_functions_eagerly", "entry")

    def with_parts(self) -> Iterator[Candidate]:
        yield self
        for part in self.smaller:
            yield from part.with_parts()

    def places(self) -> list[Place]:
        return [Place.of(member.module, member.node) for member in self.members]

    def starts(self, analysis: Analysis) -> set[Path]:
        """The files that hold this code, or lead to it. The analysis finds the callers of what changes."""
        modules = {each.module for each in analysis.frames_above(self.frames)}
        modules |= {member.module for member in self.members}
        modules |= {frame.module for frame in reachable(self.frames) if frame.mode.keras}
        # Nothing in sight calls a callback, yet it may change what the graph has read.
        modules |= {m for m in analysis.imported_by(modules) if m.mentions("Callback")}
        return {m.path for m in modules if m.path in analysis.project.modules and not m.is_test}


def find_candidates(
    analysis: Analysis, targets: set[Path], entries: Iterable[str], has_run: bool = False
) -> list[Candidate]:
    """Inner escapes come first, since an outer one may be able to go once they have."""
    by_site: dict[ast.AST, list[Sighting]] = defaultdict(list)
    for sighting in analysis.sightings:
        if sighting.module.path in targets:
            by_site[sighting.site].append(sighting)
    groups = sorted(by_site.values(), key=lambda g: (g[0].module.path, position(g[0].site)))
    functions = [group for group in groups if group[0].name.endswith(PY_FUNCTION_WORDS)]
    switches = [group for group in groups if not group[0].name.endswith(PY_FUNCTION_WORDS)]
    found = [*_py_functions(analysis, functions), *_flags(analysis, switches)]
    found += [
        Candidate([_prediction(frames[0].module, call)], predictions.replace, frames)
        for call, frames in predictions.find_predictions(analysis, targets, with_unseen=has_run)
    ]
    named = list(_entries(analysis, entries))
    taken = {candidate.members[0].node for candidate in named}
    unnamed = [c for c in _steps(analysis, targets) if c.members[0].node not in taken]
    found += [c for c in (*named, *unnamed) if c.members[0].module.path in targets]
    for candidate in (part for whole in found for part in whole.with_parts()):
        candidate.held = next(filter(None, map(_marked, candidate.members)), candidate.held)
    listed = {member.node for candidate in found for member in candidate.members}
    return [*found, *_unreached(analysis, targets, listed)]


def _marked(member: Member) -> Held | None:
    module, node = member.module, member.node
    statement = module.statement_of(node)
    last = statement.lineno if hasattr(statement, "body") else statement.end_lineno or 0
    if module.directives.ignores("migrate", min(statement.lineno, vars(node)["lineno"]), last):
        return Held(Cause.ON_PURPOSE, "it is marked to stay", module, node, "graphsafe: ignore")
    return None


def _screened(candidate: Candidate, check: Callable[[], None]) -> Candidate:
    _, module, node, _ = candidate.members[0]
    try:
        if module.is_test:
            raise Held(Cause.ON_PURPOSE, "a test may run eagerly on purpose", module, node)
        check()
    except Held as held:
        candidate.held = held
    return candidate


def _py_functions(analysis: Analysis, groups: list[list[Sighting]]) -> Iterator[Candidate]:
    by_function: dict[ast.AST, Candidate] = {}
    for sightings in groups:
        first = sightings[0]
        kind = "py_function" if first.name == "tf.py_function" else "numpy_function"
        target = spelling(first.module, py_functions.target_of(first))
        member = Member(kind, first.module, first.site, target)
        frames = [frame for each in sightings for frame in (each.call.frame, *called_by(each.call))]
        candidate = _screened(
            Candidate([member], py_functions.remove, frames),
            partial(py_functions.check_in_sight, analysis, sightings),
        )
        signature = open_parameters(first.subject)
        if candidate.held or signature is None:
            yield candidate
        elif (sharer := by_function.setdefault(signature[0].node, candidate)) is not candidate:
            sharer.members.append(member)
            sharer.frames += frames
    yield from by_function.values()


def _flags(analysis: Analysis, groups: list[list[Sighting]]) -> Iterator[Candidate]:
    for sightings in groups:
        first = sightings[0]
        flag, frames = flags.flag_of(first), [each.call.frame for each in sightings]
        if flag is None or (isinstance(flag, ast.Constant) and not flag.value):
            continue
        if first.name in EAGER_SWITCHES:
            member = Member("run_functions_eagerly", first.module, first.site, _EVERYTHING)
            tops = analysis.world.contexts.module_frames
            frames += [tops[m] for m in analysis.under_switches({first.module}) if m in tops]
            candidate = Candidate([member], flags.remove_switch, frames)
        else:
            receiver = first.site.func if isinstance(first.site, ast.Call) else first.site
            target = spelling(first.module, getattr(receiver, "value", receiver))
            member = Member("run_eagerly", first.module, first.site, target)
            frames += [home for each in sightings if (home := getattr(each.subject, "home", None))]
            candidate = Candidate([member], flags.remove_run_eagerly, frames)
        yield _screened(candidate, partial(flags.check_is_fixed, analysis, sightings))


def _function(kind: str, module: Module, node: ast.AST, frames: list[Frame]) -> Candidate:
    member = Member(kind, module, node, module.qualified_name(node))
    return Candidate([member], steps.decorate, frames)


def _steps(analysis: Analysis, targets: set[Path]) -> list[Candidate]:
    """The outermost steps. Each has, as its parts, the functions and the tapes within it."""
    regions = steps.find_steps(analysis, targets)
    found = {
        n: _function("eager_step", r.entries[0].module, n, r.entries) for n, r in regions.items()
    }
    homes = {node: node for node in regions}
    for tape, frames in tapes.find_tapes(analysis, targets):
        module, homes[tape] = frames[0].module, frames[0].node
        member = Member("eager_step", module, tape, f"the tape in {module.qualified_name(tape)}")
        found[tape] = Candidate([member], tapes.extract, frames)
    runs = {node: {frame.node for frame in region.frames} for node, region in regions.items()}
    runners = defaultdict(list)
    for step, nodes in runs.items():
        for node in nodes:
            runners[node].append(step)
    outermost = []
    for node in sorted(found, key=lambda n: (found[n].members[0].module.path, position(n))):
        holders = [n for n in runners[homes[node]] if n is not node]
        holders = [n for n in holders if n not in runs.get(node, ())]  # as in a recursion
        if holders:
            found[min(holders, key=lambda n: len(runs[n]))].smaller.append(found[node])
        else:
            outermost.append(found[node])
    for node, region in regions.items():
        if any(part.is_tape for part in found[node].smaller):
            found[node].held = steps.picks_from_data(region)
    return outermost


def _prediction(module: Module, call: ast.Call) -> Member:
    return Member("predict", module, call, spelling(module, vars(call.func)["value"]))


def _entries(analysis: Analysis, entries: Iterable[str]) -> Iterator[Candidate]:
    for entry in dict.fromkeys(entries):
        defined = analysis.project.functions_at(entry)
        if not defined and analysis.project.named(entry.rpartition(":")[0]):
            raise no_such_function(entry)
        for module, node in defined[:1]:
            if not any(spelling(module, d).endswith("function") for d in node.decorator_list):
                candidate = _function("entry", module, node, analysis.frames_of.get(node, []))
                candidate.entry = "" if eager_calls(analysis, candidate.frames) else entry
                yield candidate


def _unreached(analysis: Analysis, targets: set[Path], listed: set[ast.AST]) -> Iterator[Candidate]:
    """Escapes that are written, but that the analysis never came to."""
    for path in sorted(targets & set(analysis.project.modules)):
        module = analysis.project.modules[path]
        mentions = any(word in module.source.text for word in (*PY_FUNCTION_WORDS, "_eagerly"))
        top = analysis.world.contexts.module_frames.get(module)
        for node in walk(module.tree) if mentions and top else ():
            if isinstance(node, ast.Call) and node not in listed and (kind := _kind_of(node, top)):
                shown = node.args[0] if kind.endswith("function") and node.args else node
                target = _EVERYTHING if kind == "run_functions_eagerly" else spelling(module, shown)
                held = unseen(UNREACHED, module, node)
                yield Candidate([Member(kind, module, node, target)], steps.decorate, held=held)


def _kind_of(call: ast.Call, top: Frame | None) -> str:
    name = library_name(call.func, top) if top else ""
    if name.startswith("tf.") and name.endswith(PY_FUNCTION_WORDS):
        return "py_function" if name == "tf.py_function" else "numpy_function"
    is_on = any(
        each.arg == "run_eagerly" and getattr(each.value, "value", None) is True
        for each in call.keywords
    )
    if name in EAGER_SWITCHES:
        is_on |= any(getattr(each, "value", None) is True for each in call.args)
        return "run_functions_eagerly" if is_on else ""
    return "run_eagerly" if is_on else ""


def is_keras_prediction(candidate: Candidate, observed: Observed | None) -> bool:
    """Only a run can tell that a receiver out of sight is a Keras model."""
    receiver = vars(candidate.members[0].node)["func"].value
    if all(
        keras.kind_of(each) for f in candidate.frames for each in options_of(value_at(f, receiver))
    ):
        return True
    return bool(observed and observed.is_keras)
