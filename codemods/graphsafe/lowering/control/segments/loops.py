"""Put the segment ops in the place of a loop, and of the lists and buffers that it fills."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import NamedTuple

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import Scalar, Stack, Tensor
from graphsafe.analysis.program.flow import block_of, contains, stored_names, walk_scope
from graphsafe.fitness.checks import speed
from graphsafe.fitness.objections import Refusal
from graphsafe.fitness.view import Width
from graphsafe.lowering.control import columns
from graphsafe.lowering.control.segments import lengths
from graphsafe.lowering.control.segments.body import Body, Output
from graphsafe.lowering.control.segments.lengths import Length
from graphsafe.lowering.control.segments.passes import Passes, is_pure
from graphsafe.lowering.control.segments.reductions import Item, Reducer
from graphsafe.lowering.control.vectorize import NotVectorizable
from graphsafe.lowering.core.draft import Draft
from graphsafe.lowering.core.syntax import has_starred, passed_to
from graphsafe.lowering.core.writer import Writer

_STACKERS = ("np.array", "np.asarray", "np.stack", "tf.stack", "tf.convert_to_tensor")
_FILLS = {"np.zeros": 0, "np.empty": 0, "np.ones": 1}
_ALWAYS_RUN = (ast.Call, ast.keyword, ast.Attribute, ast.Subscript, ast.BinOp, ast.Tuple, ast.List)


class _Buffer(NamedTuple):
    node: ast.Call
    size: Length
    fill: ast.expr
    rank: int | None


def prepare(w: Writer, scope: ast.AST) -> set[ast.AST]:
    """Plan each such loop that this fix touches. Return the nodes that go."""
    gone: set[ast.AST] = set()
    if not isinstance(scope, ast.FunctionDef):
        return gone
    for loop in walk_scope(scope.body):
        if isinstance(loop, ast.For | ast.ListComp) and _is_candidate(w, loop):
            doubts, outer = len(w.draft.doubts), (w.near, w.plan.prelude)
            lines: list[str] = []
            w.near, w.plan.prelude = w.module.statement_of(loop), lines
            with w.attempt(NotVectorizable, Refusal):
                replaced = _replace(w, loop, lines)
                if w.draft.doubts[doubts:] and _may_stay_a_loop(w, loop):
                    raise NotVectorizable
                gone.update(walk_scope(replaced, ()))
            w.near, w.plan.prelude = outer
    return gone


def would_replace(w: Writer, loop: ast.For) -> bool:
    """Would it get the segment ops, once all that can become a tensor does?"""
    everything = Draft(
        w.draft.workshop, frozenset(w.analysis.frames_holding), Width("int64", "float64")
    )
    with suppress(Refusal):
        return loop in prepare(type(w)(everything, w.module, loop), w.scope_of(loop))
    return False


def _is_candidate(w: Writer, loop: ast.For | ast.ListComp) -> bool:
    parts = list(ast.walk(loop))
    if not any(isinstance(part, ast.Slice | ast.Eq) for part in parts):
        return False
    is_touched = any(p in w.group or (isinstance(p, ast.expr) and w.lifted(p)) for p in parts)
    if not (is_touched and w.traced_frames(loop)):
        return False
    if w.analysis.world.targets.tflite and not all(f.mode.data for f in w.traced_frames(loop)):
        return False
    return bool(w.analysis.world.what_if) or not columns.is_python(w, _source(loop))


def _source(loop: ast.For | ast.ListComp) -> ast.expr:
    return loop.iter if isinstance(loop, ast.For) else loop.generators[0].iter


def _may_stay_a_loop(w: Writer, loop: ast.For | ast.ListComp) -> bool:
    """A graph loop may be a safe fix, but `migrate` keeps the escape of any but a short loop."""
    source = _source(loop)
    is_long = any(speed.is_long(frame, source) for frame in w.traced_frames(loop))
    return not w.analysis.world.what_if or (columns.is_python(w, source) and not is_long)


def _replace(w: Writer, loop: ast.For | ast.ListComp, lines: list[str]) -> list[ast.AST]:
    body, statement = Body(loop), w.module.statement_of(loop)
    if not body.outputs or not w.style.has_line_alone(statement):
        raise NotVectorizable
    if isinstance(loop, ast.For):
        return _replace_statement(w, loop, body, lines)
    holder = next(each for each in w.module.ancestors(loop) if not isinstance(each, _ALWAYS_RUN))
    if not isinstance(holder, ast.Assign | ast.Return):
        raise NotVectorizable
    reducer = Reducer(Passes(w, loop, body, {}, lines))
    match statement:
        case ast.Assign([ast.Name() as name], value) if value is loop:
            uses: list[ast.expr] = [*w.flow(loop).readers(name)]
        case _:
            uses = [loop]
    text, stacker = _listed(reducer, loop.elt, uses)
    w.plan.overrides[loop] = text
    if stacker:
        w.plan.overrides[stacker] = w.code(uses[0])
    w.plan.before[statement] += tuple(lines)
    return [loop]


def _replace_statement(w: Writer, loop: ast.For, body: Body, lines: list[str]) -> list[ast.AST]:
    flow = w.flow(loop)
    carried = [name for name in body.at_end if flow.is_carried(name, loop)]
    if any(flow.is_live_after(name, loop) for name in body.own_names if name not in carried):
        raise NotVectorizable
    for name in (*body.own_names, *body.outputs):
        is_outer = any(name in frame.outer_names for frame in w.frames(loop))
        if is_outer or (name in body.outputs and name in body.own_names):
            raise NotVectorizable
    made = {name: _creation(w, loop, name) for name in (*carried, *body.outputs)}
    for name in carried:
        if any(not contains(loop, use) for use in _reached(w, loop, name, made[name])):
            raise NotVectorizable
    passes = Passes(w, loop, body, {name: made[name].value for name in carried}, lines)
    buffers = {
        name: _buffer(passes, made[name].value, output.place)
        for name, output in body.outputs.items()
        if output.place
    }
    passes.is_sized = any([each.size] == passes.limits for each in buffers.values())
    reducer = Reducer(passes)
    for name, output in body.outputs.items():
        uses = [use for use in _reached(w, loop, name, made[name]) if not contains(loop, use)]
        if name in buffers:
            text = _stored(reducer, output, buffers[name], uses)
        elif isinstance(start := made[name].value, ast.List) and not start.elts:
            text, stacker = _listed(reducer, output.item, uses)
            w.plan.overrides |= {stacker: name} if stacker else {}
        else:
            raise NotVectorizable
        lines.append(f"{name} = {text}")
    body.check_all_read()
    w.plan.overrides[loop] = w.edit.lines(loop, lines)
    w.plan.dropped.update(made.values())
    return [loop, *made.values()]


def _creation(w: Writer, loop: ast.For, name: str) -> ast.Assign:
    """The assignment that the loop starts from, if it can as well be made at the loop."""
    block = block_of(w.parent(loop), loop)
    earlier = block[: block.index(loop)]
    last = next((each for each in reversed(earlier) if w.mentions([each], [name])), None)
    match last:
        case ast.Assign([ast.Name(id=assigned)], value) if assigned == name:
            between = earlier[earlier.index(last) + 1 :]
            is_plain = all(map(_only_binds, between))
            is_same = not w.mentions([value], [name, *stored_names(between)])
            if is_plain and is_same and is_pure(w, value) and w.style.has_line_alone(last):
                return last
    raise NotVectorizable


def _only_binds(statement: ast.stmt) -> bool:
    parts = walk_scope(statement.targets) if isinstance(statement, ast.Assign) else [statement]
    return all(isinstance(part, ast.Name | ast.Tuple | ast.Store) for part in parts)


def _reached(w: Writer, loop: ast.For, name: str, creation: ast.Assign) -> list[ast.expr]:
    flow = w.flow(loop)
    stores = [s for s in flow.stores(name) if contains(creation, s) or contains(loop, s)]
    return list(dict.fromkeys(use for store in stores for use in flow.readers(store)))


def _buffer(passes: Passes, node: ast.expr, index: ast.expr) -> _Buffer:
    w = passes.w
    made = w.callee(node)
    if not isinstance(node, ast.Call) or passes.first_of(index) != 0 or passes.body.varies(node):
        raise NotVectorizable
    kind = made.removesuffix("_like")
    given = w.arguments(node, ["shape", *["fill_value"] * (kind == "np.full"), "dtype"])
    fill = ast.Constant(_FILLS[kind]) if kind in _FILLS else given.get("fill_value")
    if kind not in (*_FILLS, "np.full") or not node.args or fill is None:
        raise NotVectorizable
    if not given.keys() <= {"shape", "fill_value", "dtype"}:
        raise NotVectorizable
    shape = node.args[0]
    if made != kind:
        return _Buffer(node, lengths.of_array(w, passes.array(shape)), fill, w.rank(shape))
    sizes = shape.elts if isinstance(shape, ast.Tuple | ast.List) else [shape]
    if not sizes or has_starred(sizes) or (sizes == [shape] and w.rank(shape) != 0):
        raise NotVectorizable
    return _Buffer(node, lengths.of_number(w, sizes[0]), fill, len(sizes))


def _stored(reducer: Reducer, output: Output, buffer: _Buffer, uses: list[ast.expr]) -> str:
    w, passes = reducer.w, reducer.passes
    item, dtype = reducer.read(output.item, buffer.fill), w.dtype_of(buffer.node)
    if not all(w.holds(use, Tensor) and w.lifted(use) for use in uses):
        raise NotVectorizable
    if buffer.rank != item.rank + 1 or not _has_same_rows(w, buffer, item):
        raise NotVectorizable
    _check_holds(reducer, item, dtype)
    reducer.check_no_gradient(item.reduction.picked)
    if [buffer.size] == passes.limits:
        return reducer.write(item, dtype, passes.count)
    size, fill = buffer.size.code(w, True), w.constant(buffer.fill)
    is_long_enough = any(limit.room_in(buffer.size) >= 0 for limit in passes.limits)
    if is_long_enough and fill is not None and reducer.of_nothing(item) == fill:
        return reducer.write(item, dtype, size)
    if not is_long_enough and item.default is buffer.fill:  # it need not store past the end
        raise NotVectorizable
    items = passes.named(reducer.write(item, dtype, passes.count), item.word, "filled")
    widths = [w.fill("[0, $size - $count]", size=size, count=passes.count), *["[0, 0]"] * item.rank]
    option = "" if fill == 0 else f"constant_values={reducer.constant(buffer.fill, dtype)}"
    return w.fill(
        "tf.pad($x, $widths, $options)", x=items, widths=f"[{', '.join(widths)}]", options=option
    )


def _has_same_rows(w: Writer, buffer: _Buffer, item: Item) -> bool:
    """A store would broadcast an item of another shape, or fail."""
    array, written = item.reduction.picked.array, getattr(buffer.node.args[0], "elts", [])
    for axis in range(-item.rank, 0):
        is_equal = w.size(array, axis) == w.size(buffer.node, axis) >= 0
        match written[axis] if written else None:
            case ast.Subscript(ast.Attribute(owner, "shape"), index):
                is_same_axis = lengths.literal(index) in (axis, axis + (w.rank(array) or 0))
                is_equal |= is_same_axis and ast.dump(owner) == ast.dump(array)
        if not is_equal:
            return False
    return True


def _listed(reducer: Reducer, node: ast.expr, uses: list[ast.expr]) -> tuple[str, ast.AST | None]:
    """The items as one tensor, and the call that did nothing but make one of them."""
    w, item = reducer.w, reducer.read(node)
    stacker = _stacker(w, uses[0]) if len(uses) == 1 else None
    if not stacker and not (uses and all(w.holds(use, Stack) and w.lifted(use) for use in uses)):
        raise NotVectorizable
    dtype = w.dtype_of(stacker or uses[0])
    if item.guard and w.rank(item.default) != item.rank:
        raise NotVectorizable
    if not stacker and item.is_converted and reducer.dtype(item) != "float32":
        w.need_float64()
    is_told = stacker and len(passed_to(stacker)) > 1
    if item.guard and item.reduction.is_numpy and not is_told and w.holds(item.default, Scalar):
        if dtypes.kind(dtype) == "i" and dtype != "int64" and item.reduction.name != "count":
            raise NotVectorizable  # one Python int among the items makes the array int64
    is_number = item.is_converted or item.reduction.name == "count"
    if not (stacker or is_number or dtypes.same(reducer.dtype(item), dtype)):
        raise NotVectorizable
    if stacker and w.callee(stacker).startswith("np."):
        reducer.check_no_gradient(item.reduction.picked)
    _check_holds(reducer, item, dtype)
    return reducer.write(item, dtype, reducer.passes.count), stacker


def _stacker(w: Writer, items: ast.expr) -> ast.Call | None:
    call = w.parent(items)
    if (
        not isinstance(call, ast.Call)
        or w.callee(call) not in _STACKERS
        or call.args[:1] != [items]
    ):
        return None
    if isinstance(items, ast.Name) and not w.flow(items).only_definition(items):
        return None
    takes_dtype = not w.callee(call).endswith("stack")
    others = w.arguments(call, ["items", "dtype" if takes_dtype else "axis"]).keys() - {"items"}
    return call if others <= {"dtype"} and w.holds(call, Tensor) and w.is_tensor(call) else None


def _check_holds(reducer: Reducer, item: Item, dtype: DType) -> None:
    """A cast to an integer cuts what NumPy would refuse, as it does a NaN."""
    w, own = reducer.w, reducer.dtype(item)
    if dtype in ("float32", "float64") or (dtypes.same(own, dtype) and dtypes.kind(own) != "i"):
        return
    is_whole = dtypes.kind(own) == "i" and not (item.guard and w.kind(item.default) != "i")
    if not (is_whole and (dtypes.same(own, dtype) or dtype in ("int32", "int64"))):
        raise NotVectorizable
