"""Eager tensors that are given to the lists of a tf.train.Feature."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import Value, is_real, parts
from graphsafe.analysis.program.flow import contains, names_in, stored_names, walk_scope
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.run.results import Analysis
from graphsafe.fitness.objections import Cause
from graphsafe.fitness.region import options_of, value_at
from graphsafe.lowering.core.writer import Writer


def is_unguarded(analysis: Analysis, frame: Frame, node: ast.AST, depth: int = 4) -> bool:
    """Helpers of this kind choose by type or dtype, so a test that was not decided may save it."""
    names = {name.id for name in names_in([node])}
    for each in walk_scope(ast.iter_child_nodes(frame.node)):
        if isinstance(each, ast.If | ast.IfExp) and truth(value_at(frame, each.test)) is None:
            if not names.isdisjoint(name.id for name in names_in([each.test])):
                return False
        if isinstance(each, ast.If | ast.Try) and not contains(each, node):
            if not names.isdisjoint(stored_names([each])):
                return False
    callers = analysis.callers.get(frame, ()) if depth else ()
    return not callers or any(is_unguarded(analysis, *caller, depth - 1) for caller in callers)


def as_python_value(w: Writer, call: ast.Call, is_bytes: bool) -> None:
    given = w.arguments(call, ["value"])["value"]
    w.near = w.module.statement_of(call)
    convert = _as_bytes if is_bytes else _as_int
    if isinstance(given, ast.List | ast.Tuple):
        for item in given.elts:
            if isinstance(item, ast.Starred):
                raise w.refuse_use(item)
            if any(map(is_real, held := _held(w, item))):
                w.edit.replace(item, convert(w, w.text(item), held))
    elif isinstance(given, ast.ListComp | ast.GeneratorExp):
        w.edit.replace(given.elt, convert(w, w.text(given.elt), _held(w, given.elt)))
    else:
        held = [item for value in _held(w, given) for item in _items(value)]
        name = w.names.fresh("item")
        each = w.fill(f"[$x for {name} in $items]", x=convert(w, name, held), items=w.text(given))
        w.edit.replace(given, each)


def _held(w: Writer, node: ast.expr) -> list[Value]:
    values = (frame.facts[node] for frame in w.all_frames(node) if node in frame.facts)
    return [option for value in values for option in options_of(value)]


def _items(value: Value) -> list[Value]:
    return parts(value) or [value]


def _as_bytes(w: Writer, text: str, held: list[Value]) -> str:
    if any(is_real(value) and dtypes.kind(to_tensor(value).dtype) in "bif" for value in held):
        raise w.refusal(
            Cause.NOT_EVIDENT,
            f"`{text}` holds numbers; tf.io.serialize_tensor or an image encoder makes bytes of them",
        )
    if all(map(is_real, held)):
        return w.fill("$x.numpy()", x=text)
    return w.fill("$x.numpy() if tf.is_tensor($x) else $x", x=w.reusable(text, "value"))


def _as_int(w: Writer, text: str, held: list[Value]) -> str:
    if any(dtypes.kind(to_tensor(value).dtype) not in "bi" for value in held):
        w.doubt(Cause.ERROR_DIFFERS, f"`int({text})` would cut a float short, which raises today")
    return w.call("int", text)
