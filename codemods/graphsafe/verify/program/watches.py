"""Mark the places to watch in a copy of the sources, and read what the probe saw there."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    UNKNOWN,
    Class,
    Dict,
    External,
    Function,
    Method,
    Role,
    Scalar,
    Seq,
    Tensor,
    Value,
    many,
)
from graphsafe.analysis.program.flow import first_line
from graphsafe.analysis.program.project import Module
from graphsafe.inputs.source import Source
from graphsafe.rewrite.apply import spliced
from graphsafe.verify.probe.whole.watching import DOOR
from graphsafe.verify.verdicts import Log

Description = dict[str, Any]
_ROLES = {"tensor": Role.TENSOR, "variable": Role.VARIABLE, "array": Role.ARRAY}
_CLOCK = f"{DOOR}clock"


@dataclass(eq=False)
class Watch:
    """The values just before `node`, or those of a call of `predict`."""

    module: Module
    node: ast.AST
    inputs: list[str] = field(default_factory=list)  # which may differ from call to call
    reads: list[str] = field(default_factory=list)  # names and attributes from outside
    until: ast.stmt | None = None  # its time ends here, and not with its function
    in_graphs: bool = False  # it looks while the code is traced, and not while it runs eagerly
    calls: int = 0
    seconds: float = 0.0
    differs: bool = False
    records: dict[str, dict[str, Any]] = field(default_factory=dict)

    def value(self, text: str) -> Value:
        return (
            value_of(self.records[text]["values"], self.in_graphs)
            if text in self.records
            else UNKNOWN
        )


def at_entry(module: Module, function: ast.FunctionDef, **fields: Any) -> Watch:
    return Watch(
        module,
        function.body[ast.get_docstring(function) is not None and len(function.body) > 1],
        **fields,
    )


def reads_in(frames: Iterable[Frame], nodes: Iterable[ast.AST], own: set[str]) -> list[str]:
    """The attributes, and the names other than its `own`, whose values a graph would keep."""
    frames, found = list(frames), []
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            values = [frame.facts[node] for frame in frames if node in frame.facts]
            is_data = any(not isinstance(v, External | Method | Class | Function) for v in values)
            text = ast.unparse(node)
            if is_data and text not in own and all(map(str.isidentifier, text.split("."))):
                found.append(text)
    return list(dict.fromkeys(found))


def marked(watches: list[Watch]) -> tuple[dict[Path, Source], list[dict[str, Any]]]:
    """The sources with a call of the probe at each place, and what the probe is to look at."""
    cuts: dict[Module, list[tuple[int, int, str]]] = {}
    for number, watch in enumerate(watches):
        cuts.setdefault(watch.module, []).extend(_marks(number, watch))
    sources = {
        module.path: module.source.with_text(
            spliced(module.source.text, each, 0, len(module.source.text))
        )
        for module, each in cuts.items()
    }
    plan = [{"inputs": w.inputs, "reads": w.reads, "in_graphs": w.in_graphs} for w in watches]
    return sources, plan


def _marks(number: int, watch: Watch) -> Iterator[tuple[int, int, str]]:
    source, node = watch.module.source, watch.node
    if isinstance(node, ast.Call):
        start, end = source.span(node.func)
        yield start, start, f"{DOOR}.predictor({number}, ("
        yield source.text.rindex(".", start, end), end, "))"
        return
    assert isinstance(node, ast.stmt)
    look = f"{_CLOCK}{number} = {DOOR}.look({number}, locals(), globals())"
    line = source.lines[node.lineno - 1]
    indent = line[: len(line) - len(line.lstrip())]
    if source.column(node.lineno, node.col_offset) > len(indent):  # as in `def f(x): return x`
        yield source.span(node)[0], source.span(node)[0], f"{look}; "
        return
    offset = source.line_starts[first_line(node) - 1]
    yield offset, offset, f"{indent}{look}\n"
    if watch.until:
        line = source.lines[watch.until.lineno - 1]
        offset = source.line_starts[watch.until.end_lineno or 0] - 1
        yield offset, offset, f"\n{line[: len(line) - len(line.lstrip())]}{_CLOCK}{number} = None"


def read_back(watches: list[Watch], log: Log) -> None:
    """Add up what each process of the command saw."""
    for event in log.of("watched"):
        watch = watches[event["watch"]]
        watch.calls += event["calls"]
        watch.seconds += event["seconds"]
        watch.differs |= event["differs"]
        for text, new in event["records"].items():
            old = watch.records.setdefault(text, {"values": [], "forms": 0, "has_changed": False})
            old["values"] += new["values"]
            old["forms"] = max(old["forms"], new["forms"])
            old["has_changed"] |= new["has_changed"]


def value_of(descriptions: list[Description], symbolic: bool = False) -> Value:
    """No size or number of one run is taken for a constant."""
    return join_all(_value(each, symbolic) for each in descriptions)


def _value(seen: Description, symbolic: bool) -> Value:
    kind = seen["kind"]
    if kind == "python":
        return Scalar("none", None) if seen["type"] == "none" else Scalar(seen["type"])
    if kind in _ROLES and seen["dtype"] in dtypes.NAMES:
        shape = tuple(shapes.DYNAMIC if size is None else shapes.STATIC for size in seen["shape"])
        is_fed = symbolic and kind == "tensor"
        return Tensor(seen["dtype"], shape, _ROLES[kind], symbolic=is_fed, is_fed=is_fed)
    if kind == "model" and seen["is_plain"]:
        return External("keras.Model")
    items = [_value(item, symbolic) for item in seen.get("items", ())]
    if kind == "dict" and "names" in seen:
        return Dict(dict(zip(seen["names"], items, strict=True)))
    if kind == "dict":
        return Dict(None, value_of(seen["keys"]), join_all(items))
    if items:
        is_record = seen["is_whole"] and not any(isinstance(item, Scalar) for item in items)
        return Seq(kind, items) if is_record else many(kind, join_all(items))
    return UNKNOWN
