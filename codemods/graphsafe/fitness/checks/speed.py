"""Keep an escape whose graph would be slower than the eager code."""

from __future__ import annotations

import ast
from collections.abc import Callable

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.shape_rules import range_length
from graphsafe.analysis.domain.values import Dataset, StaticShape, Tensor, is_symbolic
from graphsafe.analysis.python.iteration import iterate
from graphsafe.analysis.python.subscripts import MAX_UNROLLED
from graphsafe.fitness.objections import Cause, Objection, Objections
from graphsafe.fitness.region import Region, callee_name, value_at
from graphsafe.knowledge import registry

_SLOWER = "it would become a graph loop, which is slower than Python; vectorize it"

# The text that a frame's function had before the trial; empty for one that a fix added.
FirstText = Callable[[Frame], str]


def check_loops(region: Region, first_text: FirstText) -> Objections:
    for frame, node in region.nodes():
        callee = registry.find(callee_name(frame, node))
        if callee.has("loop") and callee.name not in first_text(frame):
            yield _at_first_loop(region, frame, node, first_text)
        if isinstance(node, ast.For | ast.While) and _is_graph_loop(frame, node):
            is_unchanged = first_text(frame) == frame.module.source.segment(frame.node)
            if not (is_unchanged and _is_written_for_graphs(frame, node)):
                yield Objection(Cause.SLOWER, _SLOWER, frame.module, node)
        elif isinstance(node, ast.For | ast.comprehension) and is_long(frame, node.iter):
            yield Objection(
                Cause.SLOWER,
                "the graph would repeat this loop's body for each pass",
                frame.module,
                node.iter,
            )


def _at_first_loop(region: Region, frame: Frame, node: ast.AST, first_text: FirstText) -> Objection:
    """Point at the user's own line, and not into a helper that a fix added."""
    while not first_text(frame) and region.analysis.callers[frame]:
        frame, node = region.analysis.callers[frame][0]
    return Objection(Cause.SLOWER, _SLOWER, frame.module, node)


def _is_graph_loop(frame: Frame, loop: ast.For | ast.While) -> bool:
    subject = value_at(frame, loop.iter if isinstance(loop, ast.For) else loop.test)
    return (
        is_symbolic(subject)
        or isinstance(subject, Dataset)
        or (isinstance(loop, ast.For) and iterate(subject, frame).symbolic)
    )


def is_slow_loop(frame: Frame, loop: ast.For) -> bool:
    if _is_graph_loop(frame, loop):
        return not _is_written_for_graphs(frame, loop)
    return is_long(frame, loop.iter) or _measures_data(frame, loop.iter)


def _is_written_for_graphs(frame: Frame, loop: ast.For | ast.While) -> bool:
    """Such a loop already pays for an op at each step."""
    return (
        isinstance(loop, ast.While)
        or callee_name(frame, loop.iter) == "tf.range"
        or isinstance(value_at(frame, loop.iter), Dataset)
    )


def is_long(frame: Frame, source: ast.expr) -> bool:
    """Does a Python loop have many passes, or as many as the data has rows?"""
    if not (isinstance(source, ast.Call) and callee_name(frame, source) == "builtins.range"):
        return iterate(value_at(frame, source), frame).length > MAX_UNROLLED
    length = range_length([value_at(frame, bound) for bound in source.args])
    return length > MAX_UNROLLED or (length < 0 and _measures_data(frame, source))


def _measures_data(frame: Frame, source: ast.expr) -> bool:
    return any(isinstance(frame.facts.get(part), StaticShape | Tensor) for part in ast.walk(source))
