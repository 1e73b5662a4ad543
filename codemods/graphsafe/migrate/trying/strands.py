"""Cut a file into strands: groups of its statements between which no value can pass."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Dict, Instance, Seq
from graphsafe.analysis.domain.world import Write
from graphsafe.analysis.program.flow import SEE_NAMES, contains, walk_scope
from graphsafe.analysis.program.project import Module, Project
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.run.results import Analysis, closure, reachable
from graphsafe.migrate.candidates import Candidate
from graphsafe.migrate.extraction import liveness

_OTHER_FILES = "."  # stands for a name that all who use another file of the project share
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Strands:
    def __init__(self, analysis: Analysis, module: Module) -> None:
        self._body = module.tree.body
        self._strands = _strands(analysis.project, module)
        self._writes: dict[int, list[Write]] = defaultdict(list)
        for writes in analysis.world.writes.by_name.values():
            for write in writes.values():
                if write.frame.module is module and write.frame in analysis.live:
                    self._writes[self._of(write.node)].append(write)

    def _of(self, node: ast.AST) -> int:
        at = bisect_left(self._body, getattr(node, "lineno", 0), key=lambda s: s.end_lineno or 0)
        return self._strands[min(at, len(self._body) - 1)]

    def of(self, candidate: Candidate) -> set[int] | None:
        """None if its trial may change a store, since the gate weighs those of every strand."""
        strands = {self._of(member.node) for member in candidate.members}
        writes = [write for strand in strands for write in self._writes[strand]]
        behind = reachable(_behind(candidate)) if writes else {}
        for write in writes:
            mode = write.frame.entered
            # No fix takes away a call of code out of sight, which is what an unsure store is.
            if write.is_sure and (write.frame in behind or mode.keras or mode.escaped):
                return None
            if not isinstance(write.owner, Seq | Dict | Instance):  # its type may change
                return None
        return strands


def _behind(candidate: Candidate) -> list[Frame]:
    """Its frames, but for those that only hold the call that is the escape."""
    calls = [each.node for each in candidate.members if isinstance(each.node, ast.expr)]
    return [
        frame
        for frame in candidate.frames
        if not any(isinstance(frame.node, ast.Module) or contains(frame.node, c) for c in calls)
    ]


def _strands(project: Project, module: Module) -> list[int]:
    """For each statement of the top level, the first one that names tie it to."""
    body = module.tree.body
    reads = [set(_reads(statement)) for statement in body]
    binds = [set(_binds(project, module, statement)) for statement in body]
    read = {_OTHER_FILES}.union(*reads)
    if not read.isdisjoint(SEE_NAMES - {"vars"}) or any("*" in names for names in binds):
        return [0] * len(body)
    bound = [liveness.bound_by([statement]) for statement in body]
    constants = (bound[at] for at, statement in enumerate(body) if _is_constant(statement))
    counts = Counter(name for names in constants for name in names)
    shared = read & {name for name in counts if counts[name] > 1}.union(*binds)
    links: dict[int | str, list[int | str]] = defaultdict(list)
    for at, statement in enumerate(body):
        is_on_same_line = at and body[at - 1].end_lineno == statement.lineno
        names = shared & (reads[at] | binds[at] | bound[at])
        others: list[int | str] = [*names, at - 1] if is_on_same_line else [*names]
        for other in others:
            links[at].append(other)
            links[other].append(at)
    first: dict[int | str, int] = {}
    for at in range(len(body)):
        if at not in first:
            first |= dict.fromkeys(closure([at, *links[at]], links.__getitem__), at)
    return [first[at] for at in range(len(body))]


def _reads(statement: ast.stmt) -> Iterator[str]:
    """The names whose value may come from another statement. A function reads its own later."""
    yield from (name.id for name in liveness.flow_through([statement], set()))
    for node in walk_scope([statement], _FUNCTIONS):
        if isinstance(node, _FUNCTIONS) and node is not statement:
            yield from (name.id for name in liveness.free_reads(node))


def _binds(project: Project, module: Module, statement: ast.stmt) -> Iterator[str]:
    """The names that it gives a value which has state, or which a trial may change."""
    is_own = False
    for node in walk(statement):
        if isinstance(node, ast.Global):
            yield from node.names
        elif isinstance(node, ast.Import | ast.ImportFrom) and _is_own(project, module, node):
            is_own = True
            yield _OTHER_FILES
            yield from (alias.name for alias in node.names if alias.name == "*")
    is_of_library = isinstance(statement, ast.Import | ast.ImportFrom) and not is_own
    if not is_of_library and not _is_constant(statement):
        yield from liveness.bound_by([statement])


def _is_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)


def _is_own(project: Project, module: Module, node: ast.Import | ast.ImportFrom) -> bool:
    if isinstance(node, ast.Import):
        return any(project.find(module, alias.name.partition(".")[0]) for alias in node.names)
    return bool(node.level or project.find(module, (node.module or "").partition(".")[0]))
