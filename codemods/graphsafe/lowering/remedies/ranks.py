"""State the shape of a tensor whose rank a graph does not know."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.joins import join_all, map_leaves
from graphsafe.analysis.domain.values import UNKNOWN, Function, Seq, Tensor, Value
from graphsafe.analysis.models.tf_data import open_parameters
from graphsafe.analysis.retracing.loops import loops_around
from graphsafe.analysis.retracing.numbers import is_update
from graphsafe.analysis.run.results import reachable
from graphsafe.analysis.state.sources import Place
from graphsafe.fitness.objections import Cause, Refusal
from graphsafe.fitness.region import called_by
from graphsafe.lowering.core.writer import Writer


def state_shape(w: Writer, source: Place) -> None:
    node, name = source.node, source.callee
    assert isinstance(node, ast.Call)
    if name.endswith("decode_image"):
        w.edit.add_argument(node, "expand_animations=False")
        w.doubt(Cause.A_CHOICE, "a GIF then gives only its first frame")
    elif name.endswith("from_generator"):
        _declare(w, node)
    else:
        _set_shapes(w, node, _serialized(w, node) if "parse" in name else _returned(w, node))


def _written(value: Value) -> str:
    """Empty where the rank is out of sight."""
    shape = to_tensor(value).shape
    if shapes.rank(shape) is None or getattr(value, "type", "") in ("any", "none"):
        return ""
    return f"[{', '.join(str(size) if size >= 0 else 'None' for size in shape)}]"


def _returned(w: Writer, call: ast.Call) -> Value:
    sightings = [each for each in w.analysis.sightings if each.site is call]
    frames = [frame for each in sightings for frame in called_by(each.call)]
    return _sure_sizes(join_all(each.result or UNKNOWN for each in sightings), frames)


def _sure_sizes(value: Value, frames: list[Frame]) -> Value:
    """The analysis knows only the first sizes of what grows in a loop."""

    def opened(leaf: Value) -> Value:
        shape = to_tensor(leaf).shape
        is_array = isinstance(leaf, Tensor) and shapes.rank(shape) is not None
        return Tensor(dtypes.UNKNOWN, (shapes.DYNAMIC,) * len(shape)) if is_array else leaf

    updates = (
        Place(frame, node)
        for frame in reachable(frames)
        for node in frame.facts
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    may_grow = any(is_update(each) and any(loops_around(each)) for each in updates)
    return map_leaves(value, opened) if may_grow else value


def _serialized(w: Writer, call: ast.Call) -> Value:
    """The tensors of that dtype which the project serializes, if they have one rank."""
    dtype = w.dtype_of(call)
    given = [
        to_tensor(Place(frame, node.args[0]).value)
        for frame in w.analysis.live
        for node in frame.facts
        if isinstance(node, ast.Call) and node.args
        if Place(frame, node).callee == "tf.io.serialize_tensor"
    ]
    alike = [each for each in given if each.dtype == dtype or not isinstance(each.dtype, str)]
    ranks = {shapes.rank(each.shape) for each in alike}
    if len(ranks) != 1 or (rank := ranks.pop()) is None:
        return UNKNOWN
    w.doubt(Cause.RANK_UNSEEN, "the records are taken to be those that this project serializes")
    return Tensor(dtype, (shapes.DYNAMIC,) * rank)


def _set_shapes(w: Writer, call: ast.Call, result: Value) -> None:
    """Several results come as a list, which each name takes one of."""
    made, statement = w.value(call), w.module.statement_of(call)
    is_own = isinstance(statement, ast.Assign) and statement.value is call
    target = statement.targets[0] if is_own and isinstance(statement, ast.Assign) else None
    names = list(getattr(target, "elts", [target]))
    results = [result]
    if isinstance(made, Seq):
        is_several = isinstance(result, Seq) and len(made.items or ()) > 1
        results = result.items or [] if is_several and isinstance(result, Seq) else results
    told = [_written(each) for each in results]
    fits = isinstance(made, Seq) == isinstance(target, ast.Tuple | ast.List)
    if isinstance(made, Seq) and len(made.items or ()) == 1 and isinstance(result, Seq):
        told = [""]  # a list of one result, or one result that is a list
    if fits and len(names) == len(told) and all(isinstance(each, ast.Name) for each in names):
        lines = [f"{w.text(n)}.set_shape({t})" for n, t in zip(names, told, strict=True) if n and t]
        if len(lines) == len(names) and w.style.has_line_alone(statement):
            end = w.source.text.index("\n", w.source.span(statement)[1])
            w.edit.add(end, end, "".join(f"\n{w.edit.indent(statement)}{line}" for line in lines))
            return
    elif isinstance(made, Tensor) and told[0]:
        w.edit.replace(call, w.call("tf.ensure_shape", w.text(call), told[0]))
        return
    untold = [n for n, t in zip(names, told + [""] * len(names), strict=False) if n and not t]
    raise _by_hand(w, f"`{w.text(untold[0]) if untold else 'result'}.set_shape([...])` after", call)


def _by_hand(w: Writer, addition: str, call: ast.Call) -> Refusal:
    line = w.source.locate(call.lineno)[1]
    reason = f"add {addition} {w.module.path.name}:{line}, with None for each size that varies"
    return w.refusal(Cause.RANK_UNSEEN, reason)


def _declare(w: Writer, call: ast.Call) -> None:
    given = w.arguments(call, ("generator", "output_types"))
    signature = open_parameters(w.value(given["generator"]))
    element = _yielded(w, signature[0]) if signature else UNKNOWN
    types = w.value(given["output_types"])
    is_several = isinstance(types, Seq) and isinstance(element, Seq) and element.kind == "tuple"
    items = element.items or [] if is_several and isinstance(element, Seq) else [element]
    told = [_written(item) for item in items]
    wanted = getattr(types, "items", None) or [types]
    is_flat = not any(hasattr(each, "items") for each in wanted) and isinstance(wanted, list)
    if (
        not (all(told) and is_flat and len(told) == len(wanted))
        or isinstance(types, Seq) > is_several
    ):
        raise _by_hand(w, "`output_shapes=...` to", call)
    written = f"({', '.join(told)}{',' * (len(told) == 1)})" if is_several else told[0]
    w.edit.add_argument(call, f"output_shapes={written}")


def _yielded(w: Writer, generator: Function) -> Value:
    frames = w.analysis.frames_of.get(generator.node, [])
    results = [frame.result for frame in frames]
    if not results or not all(isinstance(each, Seq) for each in results):
        return UNKNOWN
    elements = (getattr(each, "element", None) or UNKNOWN for each in results)
    return _sure_sizes(join_all(elements), frames)
