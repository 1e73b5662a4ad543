"""Watch the steps and the calls of `predict` that `migrate` would try, for one run."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import UNKNOWN, External, Scalar
from graphsafe.analysis.program.flow import walk_scope
from graphsafe.analysis.run.results import Analysis
from graphsafe.engine.run import no_progress
from graphsafe.engine.workspace import Workspace
from graphsafe.fitness.region import Region
from graphsafe.migrate.candidates import Member, find_candidates
from graphsafe.migrate.extraction import liveness
from graphsafe.migrate.extraction.blocks import block_at
from graphsafe.migrate.observed import Key, Observed
from graphsafe.migrate.policy import Held
from graphsafe.verify.program.watches import Description, Watch, at_entry, reads_in


class Steps:
    """Each step has a watch at its start, and one in each function that it calls."""

    def __init__(self, spaces: list[Workspace], entries: Sequence[str]) -> None:
        self._of_step: dict[Key, list[Watch]] = {}
        self._of_helper: dict[ast.AST, Watch] = {}
        self.escapes = 0
        for space in spaces:
            analysis = space.analyse(space.read(), no_progress, with_scripts=True)
            for whole in find_candidates(analysis, space.targets, entries, has_run=True):
                for candidate in (each for each in whole.with_parts() if not each.held):
                    self.escapes += 1
                    kind, module, node, _ = member = candidate.members[0]
                    key = module.source.name, *module.source.locate(vars(node)["lineno"]), kind
                    with suppress(Held):  # the trial will say why
                        if watches := list(self._watch(analysis, member, candidate.frames)):
                            self._of_step[key] = watches

    @property
    def watches(self) -> list[Watch]:
        return list(dict.fromkeys(watch for each in self._of_step.values() for watch in each))

    def _watch(self, analysis: Analysis, member: Member, frames: list[Frame]) -> Iterator[Watch]:
        module, node, below = member.module, member.node, list[Frame]()
        if member.kind == "predict":
            yield Watch(module, node)
        elif isinstance(node, ast.With):
            block = block_at(analysis, module, node)
            moved = [each for each in block.in_order() if each not in (*block.before, *block.after)]
            inputs = list(
                dict.fromkeys(use.id for use in liveness.flow_through(block.moved(), set()))
            )
            fetched = max((each.lineno for each in block.before), default=0)
            first = next((each for each in moved if each.lineno > fetched), node)
            own = {*inputs, *liveness.bound_by(moved)}
            reads = reads_in(block.frames, walk_scope(moved, ()), own)
            yield Watch(module, first, inputs, reads, until=block.statements[-1])
            below = block.calls_below(block.moved())
        elif isinstance(node, ast.FunctionDef) and member.kind in ("eager_step", "entry"):
            parameters = module.flow_of(node).parameters
            reads = reads_in(frames, walk_scope(node.body, ()), liveness.locals_of(node))
            yield at_entry(module, node, inputs=parameters, reads=reads)
            below = [
                callee for frame in Region(analysis, frames).frames for _, callee in frame.callees
            ]
        for frame in below:
            if isinstance(helper := frame.node, ast.FunctionDef):
                if helper not in self._of_helper:
                    nodes, own = walk_scope(helper.body, ()), liveness.locals_of(helper)
                    reads = reads_in(analysis.frames_of[helper], nodes, own)
                    self._of_helper[helper] = at_entry(frame.module, helper, reads=reads)
                yield self._of_helper[helper]

    def observations(self) -> dict[Key, Observed]:
        return {key: _observed(key[3], watches) for key, watches in self._of_step.items()}


def _observed(kind: str, watches: list[Watch]) -> Observed:
    first = watches[0]
    observed = Observed(first.calls, first.seconds, differs=first.differs)
    if kind == "predict":
        models, batches = (first.records.get(n, {}).get("values", []) for n in ("model", "batch"))
        observed.is_keras = bool(models) and all(each.get("predicts") for each in models)
        observed.rows = max(map(_rows, batches), default=0)
        observed.inputs["batch"] = first.value("batch")
        return observed
    for name in first.inputs:
        value, record = first.value(name), first.records.get(name, {})
        if value is not UNKNOWN and not (isinstance(value, External) and record["forms"] > 1):
            observed.inputs[name], observed.forms[name] = value, record["forms"]
    for watch in watches:
        for text, record in watch.records.items():
            read, value = (watch.module.path, text), watch.value(text)
            if record["has_changed"]:
                observed.changed.add(read)
            # Two functions may spell different things alike.
            known = observed.reads.setdefault(read, value)
            is_alike = type(known) is type(value) and isinstance(value, External | Scalar)
            if known is not value and not (
                is_alike and getattr(known, "type", 0) == getattr(value, "type", 0)
            ):
                observed.reads[read] = UNKNOWN
    return observed


def _rows(batch: Description) -> int:
    if "items" in batch:
        return max(map(_rows, batch["items"]))
    return int((batch.get("shape") or [0])[0])
