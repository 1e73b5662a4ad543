"""Where, and how often, eager code calls a function."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.program.project import Module
from graphsafe.analysis.run.results import Analysis

CALLS_PER_TRACE = 50  # of a step, which pay for one trace of it
Link = tuple[Frame, ast.Call]
LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


def eager_calls(analysis: Analysis, frames: list[Frame]) -> list[Link]:
    links = (link for frame in frames for link in analysis.callers[frame])
    return list(
        dict.fromkeys(
            (caller, site)
            for caller, site in links
            if not caller.traced and site in caller.facts and isinstance(site, ast.Call)
        )
    )


def loops_around(module: Module, node: ast.AST) -> Iterator[ast.AST]:
    for above in module.ancestors(node):
        if isinstance(above, ast.FunctionDef | ast.Lambda):
            return
        if isinstance(above, LOOPS) and node not in ast.walk(getattr(above, "iter", ast.Pass())):
            yield above


def runs_in_a_loop(analysis: Analysis, frame: Frame, node: ast.AST) -> bool:
    """Is a loop around it, or around any eager call that leads to it? Those of tests do not count."""
    pending, seen = [(frame, node)], set[Link]()
    while pending:
        frame, node = pending.pop()
        if not frame.module.is_test and any(loops_around(frame.module, node)):
            return True
        for link in eager_calls(analysis, [frame]):
            if link not in seen:
                seen.add(link)
                pending.append(link)
    return False


def repeats(analysis: Analysis, frame: Frame, seen: frozenset[Frame] = frozenset()) -> bool:
    """Does the program in sight run this function more than once?"""
    links = {
        (caller, site)
        for each in analysis.frames_of[frame.node]
        for caller, site in analysis.callers[each]
        if caller.facts
    }
    return len({site for _, site in links}) > 1 or any(
        any(loops_around(caller.module, site))
        or (caller not in seen and repeats(analysis, caller, seen | {frame}))
        for caller, site in links
    )
