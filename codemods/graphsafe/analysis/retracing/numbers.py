"""How many different Python values an expression takes while some loops run."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain.joins import fingerprint
from graphsafe.analysis.domain.values import (
    MISSING,
    Role,
    Scalar,
    Seq,
    Tensor,
    Value,
    known,
    parts,
)
from graphsafe.analysis.program.flow import last_word
from graphsafe.analysis.program.trees import children, walk
from graphsafe.analysis.python.control.forks import forks_around
from graphsafe.analysis.retracing.loops import UNTOLD, Loops, length, loops_above
from graphsafe.analysis.state.sources import (
    COMPREHENSIONS,
    Place,
    given_to,
    only_source,
    results_of,
    stores_of,
)
from graphsafe.knowledge import registry

_TYPES = {"int32": "int", "int64": "int", "float32": "float", "float64": "float"}
_CYCLIC = (ast.Mod, ast.BitXor, ast.BitAnd, ast.Not, ast.Compare, ast.FloorDiv)
_LISTINGS = ("glob.glob", "os.listdir")


def python_type(value: Value) -> str:
    """int, float or str, where a tf.function would hold the value as a constant of that type."""
    if isinstance(value, Tensor):
        return _TYPES.get(str(value.dtype), "") if value.role is Role.NUMBER else ""
    return value.type if isinstance(value, Scalar) and value.type in ("int", "float", "str") else ""


def item_type(value: Value) -> str:
    """The same for a list of numbers, or of such lists."""
    if not (isinstance(value, Seq) and value.kind in ("list", "tuple")):
        return ""
    types = {python_type(part) or item_type(part) for part in parts(value)}
    return min(types) if types and types <= {"int", "float"} else ""


class Counting:
    """A count is 1 unless the code shows more. Subclasses say what is counted."""

    def __init__(self, loops: Loops) -> None:
        self.loops, self.calls = loops, loops.calls
        self._counts: dict[Place, int] = {}

    def count(self, place: Place) -> int:
        if place not in self._counts:
            self._counts[place] = 1  # while it is being worked out
            self._counts[place] = max(self._candidates(place), default=1) or 1
        return self._counts[place]

    def _candidates(self, place: Place) -> Iterator[int]:
        raise NotImplementedError

    def passes_without_reset(self, update: Place, stores: list[Place]) -> int:
        """How often an update in place runs before another store starts it afresh."""
        word = last_word(getattr(getattr(update.node, "func", None), "value", update.node))
        for fork in forks_around(update.node, update.frame):
            is_own_limit = any(last_word(node) == word for node in walk(fork.test))
            is_in_loop = self.loops.counted & loops_above(update.at(fork.test), self.calls)
            leaves = bool(fork.other) and isinstance(fork.other[-1], (ast.Break, ast.Return))
            if is_in_loop and not (is_own_limit or leaves or fork.other_raises):
                return 1
        resets = (each for each in stores if not is_update(each))
        afresh = {loop for reset in resets for loop in loops_above(reset, self.calls)}
        return Loops(self.calls, self.loops.counted - afresh).runs(update)


def is_update(store: Place) -> bool:
    """Is the new value computed from the old one?"""
    match store.parent:
        case ast.Assign(value=value) if isinstance(store.node, ast.expr):
            spelt = ast.unparse(store.node)
            reads = (n for n in walk(value) if isinstance(n, (ast.Name, ast.Attribute)))
            return any(ast.unparse(read) == spelt for read in reads)
    return isinstance(store.parent, ast.AugAssign)


def loop_source(target: Place) -> tuple[Place, Place | None, list[int]] | None:
    """The loop that binds a target, what it runs over, and the target's position in an item.

    What it runs over is None for the counter of `enumerate`.
    """
    path: list[int] = []
    while isinstance(group := target.parent, ast.Tuple) and isinstance(target.node, ast.expr):
        path.insert(0, group.elts.index(target.node))
        target = target.at(group)
    if not isinstance(loop := target.parent, (ast.For, ast.comprehension)):
        return None
    source = target.at(loop.iter)
    while isinstance(call := source.node, ast.Call) and call.args:
        word = source.callee.rpartition(".")[2]
        if word == "enumerate" and path:
            if path.pop(0) == 0:
                return target.at(loop), None, path
            source = source.at(call.args[0])
        elif word == "zip" and path and path[0] < len(call.args):
            source = source.at(call.args[path.pop(0)])
        elif word in ("tqdm", "reversed", "sorted", "list"):
            source = source.at(call.args[0])
        else:
            break
    return target.at(loop), source, path


def items_at(source: Value, path: list[int]) -> list[Value] | None:
    """Each item of a known sequence, or that part of each."""
    items = source.items if isinstance(source, Seq) else None
    for position in path:
        rows = [parts(item) for item in items or ()]
        items = [row[position] for row in rows if position < len(row)]
    return items or None


class Numbers(Counting):
    def _candidates(self, place: Place) -> Iterator[int]:
        node, value = place.node, place.value
        if known(value) is not MISSING or getattr(value, "type", "") == "bool":
            return
        match node:
            case ast.Name() | ast.Attribute():
                stores = stores_of(place)
                for store in stores:
                    yield from self._of_store(store, stores)
            case ast.BinOp(left, op, right) if python_type(value) == "int":
                count, divisor = self.count(place.at(left)), known(place.at(right).value, None)
                if isinstance(op, (ast.Mod, ast.BitAnd)):
                    yield min(count, int(divisor or 1))
                elif isinstance(op, (ast.FloorDiv, ast.RShift)):
                    yield count // int(divisor) if divisor and divisor >= 1 else 1
                else:
                    yield max(count, self.count(place.at(right)))
            case ast.BinOp(op=ast.FloorDiv()):
                return
            case ast.Subscript(value=owner, slice=index):
                rows = items_at(place.at(owner).value, [])
                told = length(place.at(owner), self.calls) if python_type(value) == "float" else 1
                limit = len(set(map(fingerprint, rows))) if rows else told or 1
                yield min(self.count(place.at(index)), limit)
            case ast.Call():
                yield from self._of_call(place, node)
            case ast.IfExp(body=first, orelse=second):
                yield from (self.count(place.at(side)) for side in (first, second))
            case (
                ast.BinOp()
                | ast.UnaryOp()
                | ast.List()
                | ast.Tuple()
                | ast.JoinedStr()
                | ast.FormattedValue()
            ):
                yield from (self.count(place.at(part)) for part in children(node))

    def _of_store(self, store: Place, stores: list[Place]) -> Iterator[int]:
        if bound := loop_source(store):
            loop, source, path = bound
            yield min(self.loops.passes(loop), self._of_items(source, path) if source else UNTOLD)
        elif is_update(store) and _never_returns(store):
            yield self.passes_without_reset(store, stores)
        yield from map(self.count, given_to(store, self.calls))

    def _of_items(self, source: Place, path: list[int]) -> int:
        if items := items_at(source.value, path):
            return len(set(map(fingerprint, items)))
        source = only_source(source, self.calls)
        node, word = source.node, source.callee.rpartition(".")[2]
        if isinstance(node, (ast.ListComp, ast.GeneratorExp)) and not path:
            inner = Loops(self.calls, set(node.generators))
            return Numbers(inner).count(source.at(node.elt))
        if word == "list" and isinstance(node, ast.Call) and node.args:
            return self._of_items(source.at(node.args[0]), path)
        is_data = item_type(source.value) == "float" and not isinstance(node, COMPREHENSIONS)
        if is_data:
            return length(source, self.calls) or 1
        return UNTOLD if word in ("range", "trange", "count") or source.callee in _LISTINGS else 1

    def _of_call(self, place: Place, node: ast.Call) -> Iterator[int]:
        name, kind = place.callee, python_type(place.value)
        given = [place.at(argument) for argument in node.args]
        numbers = [known(each.value, None) for each in given]
        whole = [number for number in numbers if type(number) is int]
        effect = registry.find(name).effect
        receiver = place.at(getattr(node.func, "value", node.func))
        if effect in ("random", "clock") and "choice" not in name:
            spread = max(whole) - min(whole) * (len(whole) > 1) if whole == numbers != [] else 1
            yield min(self.loops.runs(place), UNTOLD if kind == "float" else spread)
        elif name == "builtins.float" and given and not python_type(given[0].value):
            yield self._of_data(given[0])
        elif getattr(node.func, "attr", "") in ("item", "tolist") and not name:
            is_float = "float" in (kind, item_type(place.value))
            yield self._of_data(receiver) if is_float else 1
        elif name == "builtins.min" and kind == "int":
            yield min([max(map(self.count, given), default=1), *(n + 1 for n in whole)])
        elif kind == "int" and any(python_type(each.value) == "float" for each in given):
            return  # rounding may leave only a few
        elif name.startswith(("builtins.", "math.", "os.path.")) and name != "builtins.len":
            yield from map(self.count, given)
        yield from map(self.count, results_of(place))

    def _of_data(self, data: Place) -> int:
        """A float that is read from a tensor or an array is new on each pass that makes that."""
        names = (data.at(node) for node in walk(data.node) if isinstance(node, ast.Name))
        stores = (store for name in names for store in stores_of(name))
        made = (store for store in stores if not isinstance(store.node, ast.arg))
        return max(
            (self.loops.runs(store) for store in made if not python_type(store.value)), default=1
        )


def _never_returns(update: Place) -> bool:
    """It goes on to new values, unlike `(n + 1) % 4`, `1 - n` and `-n`."""
    statement = update.parent
    assert isinstance(statement, (ast.Assign, ast.AugAssign))
    if any(isinstance(node, _CYCLIC) for node in walk(statement)):
        return False
    match statement:
        case ast.AugAssign(op=ast.Mult(), value=ast.UnaryOp()):
            return False
        case ast.Assign(value=ast.BinOp(left=ast.Constant(), op=ast.Sub() | ast.Div())):
            return False
        case ast.Assign(value=ast.Call()):
            return python_type(update.value) == "float"
        case ast.Assign(value=value):
            return isinstance(value, ast.BinOp)
    return True
