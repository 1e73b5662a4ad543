"""What the analysis knows of each function: whether it is traced, how, and from where."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from graphsafe.analysis.domain.frames import Frame, TraceKind
from graphsafe.analysis.run.results import Analysis

# A file, a qualified name, and for a lambda its code.
Key = tuple[Path, str, str]


@dataclass
class Fact:
    is_traced: bool = False
    is_entry: bool = False  # a trace starts with it
    is_escaped: bool = False  # it runs eagerly on purpose, as in a py_function
    starts_traces: bool = False  # it, or what it calls eagerly, uses a tf.function or tf.data
    uses_keras: bool = False
    autograph: str = "on"  # or "off", or "keras 2" if it is on only there
    gradients: bool = True
    entries: set[Key] = field(default_factory=set)  # of the traces that reach it


Facts = defaultdict[Key, Fact]


def key_of(path: Path, qualified_name: str, node: ast.AST) -> Key:
    return path, qualified_name, ast.dump(node) if isinstance(node, ast.Lambda) else ""


def _key(frame: Frame) -> Key:
    return key_of(frame.module.path, frame.module.qualified_name(frame.node), frame.node)


def facts_of(analysis: Analysis) -> Facts:
    facts: Facts = defaultdict(Fact)
    for frames in analysis.frames_of.values():
        fact, traced = facts[_key(frames[0])], list(filter(analysis.is_traced, frames))
        fact.is_escaped |= any(frame.mode.escaped for frame in frames)
        if traced:
            fact.is_traced = True
            fact.is_entry |= any(frame in analysis.traces_entering for frame in traced)
            fact.gradients = any(frame.mode.gradients for frame in traced)
            fact.entries |= {_key(top) for f in traced for top in analysis.entries_above(f)}
            if without := [frame.mode for frame in traced if not frame.mode.autograph]:
                fact.autograph = "keras 2" if all(mode.keras_3 for mode in without) else "off"
    starters = set()
    for frame in analysis.live:
        for trace in frame.traces:
            if trace.kind is TraceKind.KERAS:
                facts[_key(frame)].uses_keras = True
            else:
                starters.add(frame)
    pending = list(starters)
    while pending:
        fresh = {caller for caller, _ in analysis.callers[pending.pop()]} - starters
        starters |= fresh
        pending += fresh
    for frame in starters:
        facts[_key(frame)].starts_traces = True
    return facts
