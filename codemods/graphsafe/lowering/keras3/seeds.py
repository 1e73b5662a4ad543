"""Give a layer a SeedGenerator in the place of an integer seed."""

from __future__ import annotations

import ast

from graphsafe.analysis.keras3.seeds import seed_of
from graphsafe.analysis.models.keras import kind_of
from graphsafe.analysis.program.flow import first_line
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.keras3 import versions


def with_generator(w: Writer, call: ast.Call) -> None:
    seed, method = seed_of(call), w.scope_of(call)
    cls = w.parent(method)
    owners = [frame.function.owner if frame.function else None for frame in w.frames(call)]
    is_of_layer = all(owner and kind_of(owner) in ("layer", "model") for owner in owners)
    if not (
        seed
        and is_of_layer
        and isinstance(cls, ast.ClassDef)
        and isinstance(method, ast.FunctionDef)
    ):
        raise w.refusal(Cause.NOT_AT_HAND, "only a layer can keep a keras.random.SeedGenerator")
    seeds = (seed_of(node) for node in ast.walk(method) if isinstance(node, ast.Call))
    if sum(w.text(each) == w.text(seed) for each in seeds if each) > 1:
        raise w.refusal(Cause.NOT_EVIDENT, "draws that share this seed may be meant to be equal")
    w.doubt(Cause.OTHER_STREAM, "each call now draws other numbers")
    line = (
        f"self.seed_generator = {versions.spelt(w, 'keras.random.SeedGenerator')}({w.text(seed)})"
    )
    text = w.text(cls)
    if [each.arg for each in method.args.args[:1]] != ["self"] or (
        "seed_generator" in text and line not in text
    ):
        raise w.refusal(Cause.NOT_AT_HAND, "the layer has another `seed_generator`")
    if line not in text:
        _run_at_construction(w, cls, line)
    w.edit.replace(seed, "self.seed_generator")


def _run_at_construction(w: Writer, cls: ast.ClassDef, line: str) -> None:
    methods = [node for node in cls.body if isinstance(node, ast.FunctionDef)]
    if init := next((method for method in methods if method.name == "__init__"), None):
        if any(isinstance(node, ast.Return) for node in ast.walk(init)):
            raise w.refusal(Cause.LEAVES_EARLY, "`__init__` may return before its end")
        end = w.source.line_starts[init.end_lineno or 0] - 1
        w.edit.add(end, end, f"\n{w.edit.indent(init.body[0])}{line}")
        return
    indent, step = w.edit.indent(methods[0]), w.style.step
    lines = (
        "def __init__(self, *args, **kwargs):",
        f"{step}super().__init__(*args, **kwargs)",
        step + line,
    )
    start = w.source.line_starts[first_line(methods[0]) - 1]
    w.edit.add(start, start, "".join(f"{indent}{each}\n" for each in lines) + "\n")
