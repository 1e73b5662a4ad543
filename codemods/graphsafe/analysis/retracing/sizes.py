"""How many different shapes an expression has while some loops run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.values import Dataset, Seq, Tensor, Value, known
from graphsafe.analysis.domain.world import CONTENTS
from graphsafe.analysis.retracing.loops import UNTOLD, Loops
from graphsafe.analysis.retracing.numbers import (
    Counting,
    Numbers,
    is_update,
    items_at,
    loop_source,
)
from graphsafe.analysis.state.sources import (
    Place,
    given_to,
    only_source,
    results_of,
    stores_of,
)
from graphsafe.knowledge import registry

_CONVERTERS = ("array", "asarray", "stack", "constant", "convert_to_tensor", "list", "tuple")
_KEEPING = ("first", "elementwise", "expand", "stack", "transpose", "constant", "one_hot")
_SIZED = ("rand", "randn", "random", "range", "arange", "eye", "full")
_PADDING = ("padded_batch", "bucket_by_sequence_length")
_AFTER_BATCHING = ("prefetch", "cache", "shuffle", "repeat", "take", "skip", "with_options")


class Sizes(Counting):
    def __init__(self, loops: Loops) -> None:
        super().__init__(loops)
        self._numbers = Numbers(loops)
        self.has_growth = False  # then the interpreter knows only the shape of the first pass

    def _candidates(self, place: Place) -> Iterator[int]:
        match place.node:
            case ast.Name() | ast.Attribute():
                stores = stores_of(place)
                yield self._of_appends(place, stores)
                for store in stores:
                    yield from self._of_store(store, stores)
            case ast.Subscript(value=owner, slice=index):
                yield self._of_subscript(place.at(owner), index)
            case ast.Call() as call:
                yield from self._of_call(place, call)
            case ast.ListComp(generators=[clause]) if not clause.ifs:
                yield self.count(place.at(clause.iter))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                yield from (self.count(place.at(item)) for item in items)
            case ast.BinOp(left, op, right):
                if isinstance(op, ast.Mult) and isinstance(left, ast.List):
                    yield self._numbers.count(place.at(right))
                elif not isinstance(place.value, Seq):  # a list may be padded to one length
                    yield self.count(place.at(left))

    def _of_store(self, store: Place, stores: list[Place]) -> Iterator[int]:
        if (bound := loop_source(store)) and bound[1]:
            yield min(self.loops.passes(bound[0]), self._of_items(bound[1], bound[2]))
        elif is_update(store) and _grows(store):
            self.has_growth = True
            is_cut = any(is_update(other) and not _grows(other) for other in stores)
            yield 1 if is_cut else self.passes_without_reset(store, stores)
        else:
            yield from map(self.count, given_to(store, self.calls))

    def _of_appends(self, place: Place, stores: list[Place]) -> int:
        held = place.value
        if not (isinstance(held, Seq) and held.kind == "list") or any(map(is_update, stores)):
            return 1
        writes = place.frame.world.writes.by_name.get(CONTENTS, {}).values()
        ours = [w for w in writes if held.identity & getattr(w.owner, "identity", set())]
        if any(write.method not in ("append", "extend") for write in ours):
            return 1
        self.has_growth |= bool(ours)
        made = [Place(held.home, held.site)] if held.home and held.site else []
        updates = (Place(write.frame, write.node) for write in ours)
        return max((self.passes_without_reset(u, stores + made) for u in updates), default=1)

    def _of_subscript(self, owner: Place, index: ast.expr) -> int:
        counts = [1]
        for part in index.elts if isinstance(index, ast.Tuple) else [index]:
            if isinstance(part, ast.Slice) and bool(part.lower) != bool(part.upper):
                counts.append(self._numbers.count(owner.at(part.lower or part.upper or part)))
        if not isinstance(index, (ast.Slice, ast.Tuple)) and (rows := items_at(owner.value, [])):
            counts.append(min(self._numbers.count(owner.at(index)), len(set(map(_size, rows)))))
        elif all(map(_keeps_axes, index.elts if isinstance(index, ast.Tuple) else [index])):
            counts.append(self.count(owner))
        return max(counts)

    def _of_call(self, place: Place, node: ast.Call) -> Iterator[int]:
        yield from map(self.count, results_of(place))
        name = place.callee
        record, word = registry.find(name), name.rpartition(".")[2]
        if getattr(node.func, "attr", "") in ("astype", "numpy", "copy") and not name:
            yield self.count(place.at(getattr(node.func, "value", node)))
        for keyword in node.keywords:
            if keyword.arg in ("shape", "size") and record.library in ("tf", "np"):
                yield self._numbers.count(place.at(keyword.value))
        if not node.args or record.library not in ("tf", "np", "keras", "builtins"):
            return
        first = place.at(node.args[0])
        if word in ("range", "arange"):
            yield self._numbers.count(first) if len(node.args) == 1 else 1
        elif word in _SIZED and record.effect == "random":
            yield from (self._numbers.count(place.at(each)) for each in node.args)
        elif (
            word in _SIZED
            or (record.has("sized") and record.library != "np")
            or word
            in (
                "zeros",
                "ones",
            )
        ):
            yield self._numbers.count(first)
        elif word in _CONVERTERS or (record.shape in _KEEPING and "shape" not in record.static):
            yield self.count(first)

    def _of_items(self, source: Place, path: list[int]) -> int:
        if items := items_at(source.value, path):
            return len(set(map(_size, items)))
        source = only_source(source, self.calls)
        match source.node:
            case ast.ListComp(elt=item, generators=clauses):
                for position in path:
                    item = item.elts[position] if isinstance(item, ast.Tuple) else item
                return Sizes(Loops(self.calls, set(clauses))).count(source.at(item))
            case ast.Call(func=ast.Attribute(value=receiver, attr=method)) as call if isinstance(
                source.value, Dataset
            ):
                if method in _AFTER_BATCHING:
                    return self._of_items(source.at(receiver), path)
                is_padded_alike = any(k.arg == "padded_shapes" for k in call.keywords) or (
                    method == "padded_batch" and len(call.args) > 1
                )
                if method in _PADDING and not is_padded_alike:
                    return UNTOLD if _has_open_sizes(source.value, path) else 1
        return 1


def _keeps_axes(index: ast.expr) -> bool:
    if isinstance(index, ast.Slice):
        return not (index.lower or index.upper)
    is_new_axis = isinstance(index, ast.Attribute) and index.attr == "newaxis"
    return is_new_axis or (isinstance(index, ast.Constant) and index.value in (None, ...))


def _size(value: Value) -> object:
    text = known(value)
    return len(text) if isinstance(text, str) else to_tensor(value).shape


def _has_open_sizes(dataset: Value, path: list[int]) -> bool:
    elements = Seq("list", [getattr(dataset, "element", dataset)])
    leaves = items_at(elements, path) or ()
    return any(isinstance(leaf, Tensor) and shapes.DYNAMIC in leaf.shape[1:] for leaf in leaves)


def _grows(update: Place) -> bool:
    """The old value is a whole piece of the new one."""
    statement, spelt = update.parent, ast.unparse(update.node)
    match statement:
        case ast.Assign(value=ast.Call(args=[first, *_]) as call):
            name = update.at(call).callee
            pieces = first.elts if isinstance(first, (ast.List, ast.Tuple)) else [first]
            joins = registry.find(name).has("grows") and "mask" not in name
            return joins and spelt in map(ast.unparse, pieces)
        case ast.Assign(value=ast.BinOp(left, ast.Add(), ast.List())):
            return ast.unparse(left) == spelt
    return isinstance(statement, ast.AugAssign) and isinstance(statement.value, ast.List)
