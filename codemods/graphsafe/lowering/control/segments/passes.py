"""The passes of a loop: how many there are, and the integers of all of them as vectors."""

from __future__ import annotations

import ast
from functools import cached_property
from typing import NamedTuple

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.values import Tensor
from graphsafe.analysis.program.flow import contains
from graphsafe.fitness.checks import effects
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import registry
from graphsafe.lowering.control.segments import lengths
from graphsafe.lowering.control.segments.body import Body
from graphsafe.lowering.control.segments.lengths import Length
from graphsafe.lowering.control.vectorize import NotVectorizable
from graphsafe.lowering.core.casts import cast
from graphsafe.lowering.core.syntax import passed_to, sole_argument
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values.arithmetic import SYMBOLS
from graphsafe.rewrite.code import Code


class Integers(NamedTuple):
    text: str
    dtype: DType = ""  # none for a Python int, which adapts itself
    is_vector: bool = True


class _Walk(NamedTuple):
    """A loop variable that takes the items of an array, from one of them on."""

    array: ast.expr
    first: int


def is_pure(w: Writer, node: ast.expr) -> bool:
    """As `effects.is_pure`, which leaves out the methods of arrays."""
    match node:
        case ast.Call(ast.Attribute(owner, name)) if w.holds(owner, Tensor):
            if (method := registry.method(name, "array")) and method.effect == "pure":
                return all(is_pure(w, part) for part in (owner, *passed_to(node)))
        case ast.BinOp(left, _, right):
            return is_pure(w, left) and is_pure(w, right)
    return effects.is_pure(w, node)


class Passes:
    def __init__(
        self, w: Writer, loop: ast.AST, body: Body, starts: dict[str, ast.expr], lines: list[str]
    ) -> None:
        """`starts` has the first value of each name that one pass hands to the next."""
        self.w, self.body, self.lines = w, body, lines
        self._loop, self._starts = loop, starts
        self._counters: dict[str, int] = {}  # and where each starts
        self._walks: dict[str, _Walk] = {}
        self._carried: dict[str, Integers | None] = {}
        self._reused: set[str] = set()
        self._named: dict[str, str] = {}
        found = self._bind(body.target, body.source)
        self.limits = [
            limit
            for limit in dict.fromkeys(found)
            if not any(other.room_in(limit) > 0 for other in found)
        ]
        self.is_sized = False  # a buffer has the loop's length, so a negative one is an error

    def _bind(self, target: ast.expr, source: ast.expr) -> list[Length]:
        """Return the lengths of which the shortest ends the loop."""
        w, names = self.w, getattr(target, "elts", None)
        if self.body.varies(source):
            raise NotVectorizable
        is_plain = isinstance(source, ast.Call) and not source.keywords
        callee = w.callee(source) if is_plain else ""
        match callee, getattr(source, "args", []), names or target:
            case "builtins.zip", sources, list(targets) if len(sources) == len(targets):
                return [n for pair in zip(targets, sources, strict=True) for n in self._bind(*pair)]
            case "builtins.enumerate", [inner], [ast.Name(id=name), other]:
                self._counters[name] = 0
                return self._bind(other, inner)
            case "itertools.pairwise", [array], [ast.Name(id=one), ast.Name(id=other)]:
                self._walks |= {one: _Walk(array, 0), other: _Walk(array, 1)}
                return [lengths.of_array(w, self.array(array)).plus(-1)]
            case "builtins.range" | "tf.range", [*start, stop], ast.Name(id=name):
                first = lengths.literal(start[0]) if start else 0
                if first is None or first < 0 or start[1:] or w.kind(stop) == "f":
                    raise NotVectorizable
                if not is_pure(w, stop):
                    raise NotVectorizable
                self._counters[name] = first
                return [lengths.of_number(w, stop).plus(-first)]
            case _, _, ast.Name(id=name):
                array, front, _ = lengths.trimmed(source)
                self._walks[name] = _Walk(self.array(array), front)
                return [lengths.of_array(w, source)]
        raise NotVectorizable

    def array(self, node: ast.expr) -> ast.expr:
        """The node, if it is one tensor throughout the loop."""
        w, node = self.w, self.body.meaning(node)
        is_constant = w.holds(node, Tensor) and not w.value(node).origins
        if self.body.varies(node) or not (w.is_tensor(node) or is_constant):
            raise NotVectorizable
        if not is_pure(w, node) or w.kind(node) == "s":
            raise NotVectorizable
        return node

    def fresh(self, *wishes: str) -> str:
        """The loop's own names are free once it has gone."""
        for wish in wishes:
            uses = [use for use in self.w.flow(self._loop).names if use.id == wish]
            is_own = wish in self.body.own_names and all(contains(self._loop, u) for u in uses)
            if is_own and wish not in (*self._reused, *self.w.flow(self._loop).parameters):
                self._reused.add(wish)
                return wish
        return self.w.names.fresh(*wishes)

    def named(self, text: str, *wishes: str) -> str:
        if not Code(text).is_simple and text not in self._named:
            self._named[text] = self.fresh(*wishes)
            self.lines.append(f"{self._named[text]} = {text}")
        return self._named.get(text, text)

    @cached_property
    def count(self) -> str:
        w, (first, *others) = self.w, sorted(self.limits, key=lambda each: not each.is_array)
        text = first.code(w, self.is_sized and not others)
        for other in others:
            text = w.call("tf.clip_by_value", other.code(w, True), "0", text)
        return self.named(text, "count", "num_segments")

    def first_of(self, node: ast.expr) -> int | None:
        """Where it starts, if it counts the passes."""
        name, shift = lengths.shifted(self.body.meaning(node))
        first = self._counters.get(getattr(self.body.meaning(name), "id", ""))
        return None if first is None else first + shift

    def integers(self, node: ast.expr) -> Integers:
        w, node = self.w, self.body.meaning(node)
        if (first := self.first_of(node)) is not None:
            counted = w.call("tf.range", self.count)
            return Integers(w.fill(f"$x + {first}", x=counted) if first else counted, "int32")
        if inner := sole_argument(w, node, "builtins.int"):
            return self._wide(self.integers(inner))
        match node:
            case ast.Name(id=name) if name in self._walks:
                return self._items(*self._walks[name])
            case ast.Name(id=name) if name in self._starts:
                return self._handed_on(name)
            case ast.Subscript(array, index) if (first := self.first_of(index)) is not None:
                return self._items(self.array(array), first, node)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as op, right):
                return self.combined(self.integers(left), op, self.integers(right))
        if not self.is_setting(node) or w.kind(node) != "i":
            raise NotVectorizable
        is_typed = w.is_tensor(node) or w.holds(node, Tensor)
        return Integers(w.code(node), w.dtype_of(node) if is_typed else "", False)

    def is_setting(self, node: ast.expr) -> bool:
        """Is it one number for all passes, which can be read even if there are none?"""
        w = self.w
        return not self.body.varies(node) and Code(w.text(node)).is_simple and w.rank(node) == 0

    def combined(self, left: Integers, op: ast.AST, right: Integers) -> Integers:
        left, right = self._wide(left), self._wide(right)
        dtype = "int64" if "int64" in (left.dtype, right.dtype) else left.dtype or right.dtype
        x, y = (cast(self.w, each.text, each.dtype or dtype, dtype) for each in (left, right))
        text = self.w.fill(f"$x {SYMBOLS[type(op)]} $y", x=x, y=y)
        return Integers(text, dtype, left.is_vector or right.is_vector)

    def _wide(self, numbers: Integers) -> Integers:
        """NumPy's short integers wrap around as they are added."""
        if numbers.dtype in ("", "int32", "int64"):
            return numbers
        if dtypes.is_known(numbers.dtype):
            raise NotVectorizable
        reason = "the dtype of the bounds is not in sight, and is taken to be int32 or int64"
        self.w.doubt(Cause.DTYPE_UNSEEN, reason)
        text = cast(self.w, numbers.text, numbers.dtype, "int64")
        return Integers(text, "int64", numbers.is_vector)

    def _items(self, array: ast.expr, first: int, read: ast.expr | None = None) -> Integers:
        w = self.w
        if first < 0 or w.kind(array) not in "i?" or w.rank(array) not in (1, None):
            raise NotVectorizable
        rest = lengths.of_array(w, array).plus(-first)
        is_lost = shapes.LOST in w.tensor(array).shape
        text = lengths.as_vector(w, array) if is_lost else w.code(array)
        text = self.named(text, "bounds", "other_bounds")
        room = max(limit.room_in(rest) for limit in self.limits)
        if room < 0:  # unlike a slice, it fails past the end
            if not (read and self.body.always_reads(read)):
                raise NotVectorizable
            rows = w.subscript(text, f"{first}:") if first else text
            text = w.call("tf.gather", rows, w.call("tf.range", self.count))
        elif len(self.limits) > 1:
            end = f"{first} : {self.count} + {first}" if first else f":{self.count}"
            text = w.subscript(text, end)
        elif first or room:
            text = w.subscript(text, f"{first or ''}:{-room or ''}")
        return Integers(text, w.dtype_of(array))

    def _handed_on(self, name: str) -> Integers:
        """`start`, where each pass ends in `start += size` or in `start = end`."""
        if name not in self._carried:
            self._carried[name] = None
            found = self._at_each_start(self._starts[name], name)
            self._carried[name] = found._replace(
                text=self.named(found.text, "starts", f"each_{name}")
            )
        if (numbers := self._carried[name]) is None:
            raise NotVectorizable
        return numbers

    def _at_each_start(self, start: ast.expr, name: str) -> Integers:
        w, body, first = self.w, self.body, lengths.literal(start)
        last = body.meaning(body.at_end[name])
        if first is None:
            raise NotVectorizable
        added = []
        if isinstance(last, ast.BinOp) and isinstance(last.op, ast.Add):
            sides = map(body.meaning, (last.left, last.right))
            added = [side for side in sides if getattr(side, "id", "") != name]
        numbers = self._wide(self.integers(added[0] if len(added) == 1 else last))
        if not numbers.is_vector:
            raise NotVectorizable
        if len(added) == 1:
            text = w.fill("tf.cumsum($x, exclusive=True)", x=numbers.text)
            return numbers._replace(text=w.fill(f"{first} + $x", x=text) if first else text)
        option = f"constant_values={first}" if first else ""
        text = w.fill("tf.pad($x, [[1, 0]], $options)[:-1]", x=numbers.text, options=option)
        return numbers._replace(text=text)
