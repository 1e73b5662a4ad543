"""Tell whether the items of a list all have one shape, so that they can be stacked."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    MISSING,
    Dict,
    DTypeValue,
    External,
    Method,
    Rows,
    Scalar,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    known,
)
from graphsafe.analysis.models import keras
from graphsafe.analysis.program.flow import contains, last_word, names_in
from graphsafe.fitness.callers import LOOPS
from graphsafe.fitness.region import arguments_of, called_at, callee_name, value_at
from graphsafe.fitness.view import View
from graphsafe.knowledge import registry

# The shape of their result follows from the shapes of their operands.
_BY_SHAPES = frozenset({
    "elementwise", "first", "reduce", "arg_reduce", "scalar", "shape", "expand", "squeeze", "transpose",
    "stack", "concat", "add_n", "gather", "matmul", "matvec", "dot", "flatten", "constant",
})  # fmt: skip
# It follows from those, and from the values of the other arguments.
_BY_ARGUMENTS = frozenset(
    {"range", "repeat", "same_rank", "given", "vector", "resize", "matrix", "one_hot", "unknown"}
)
MAX_DEPTH = 8


def may_vary(w: View, item: ast.expr) -> bool:
    """False only where the shape of an item is shown not to depend on the values in the loop."""
    loops = [
        a
        for a in w.module.ancestors(item)
        if isinstance(a, LOOPS) and w.scope_of(a) is w.scope_of(item)
    ]
    return not all(_Agreement(frame, loops[-1:]).holds(item) for frame in w.frames(item))


class _Agreement:
    """Do the expressions of one frame have the same shape in every pass of a loop?"""

    def __init__(self, frame: Frame, loops: Sequence[ast.AST], depth: int = MAX_DEPTH) -> None:
        self.frame, self.depth = frame, depth
        self.loop = loops[0] if loops else frame.node
        self.varying = {n.id for n in names_in([self.loop]) if isinstance(n.ctx, ast.Store)}
        if not loops:  # a callee, whose arguments are those of one pass
            self.varying |= set(frame.module.flow_of(frame.node).parameters)
        self.pending: set[str] = set()

    def holds(self, node: ast.AST) -> bool:
        value = value_at(self.frame, node)
        if isinstance(value, Scalar | StaticShape | DTypeValue) or not self._varies(node):
            return True
        if isinstance(value, Tensor | Stack) and all(
            shapes.is_fixed(n) or n == shapes.BATCH for n in to_tensor(value).shape
        ):
            return True
        match node:
            case ast.Name(id=name):
                return self._of_name(name)
            case ast.Subscript(value=owner, slice=index):
                held = index.elts if isinstance(index, ast.Tuple) else [index]
                is_list = isinstance(value_at(self.frame, owner), Seq | Dict)
                picks_one = not (is_list and self._varies(index))
                return picks_one and self.holds(owner) and all(map(self._picks_evenly, held))
            case ast.Call():
                return self._of_call(node)
            case ast.ListComp(generators=clauses) | ast.GeneratorExp(generators=clauses):
                return self.holds(node.elt) and all(
                    not c.ifs and self.holds(c.iter) for c in clauses
                )
            case ast.IfExp(test=test, body=body, orelse=orelse):
                sides = [value_at(self.frame, side) for side in (body, orelse)]
                is_alike = (
                    to_tensor(sides[0]).shape == to_tensor(sides[1]).shape
                    and {n.id for n in names_in([body])} & self.varying
                    == {n.id for n in names_in([orelse])} & self.varying
                )
                return (
                    (is_alike or not self._varies(test)) and self.holds(body) and self.holds(orelse)
                )
            case (
                ast.BinOp()
                | ast.UnaryOp()
                | ast.Compare()
                | ast.BoolOp()
                | ast.List()
                | ast.Tuple()
                | ast.Attribute()
            ):
                return all(
                    self.holds(part)
                    for part in ast.iter_child_nodes(node)
                    if isinstance(part, ast.expr)
                )
        return False

    def _varies(self, node: ast.AST) -> bool:
        return any(name.id in self.varying for name in names_in([node]))

    def _of_name(self, name: str) -> bool:
        if name in self.pending:
            return True  # `x = x * 2` keeps what its other bindings give
        self.pending.add(name)
        try:
            stores = [
                n for n in names_in([self.loop]) if n.id == name and isinstance(n.ctx, ast.Store)
            ]
            return all(map(self._of_binding, stores))
        finally:
            self.pending.remove(name)

    def _of_binding(self, store: ast.AST) -> bool:
        binding = next(
            a for a in self.frame.module.ancestors(store) if not isinstance(a, ast.Tuple | ast.List)
        )
        if isinstance(binding, ast.For | ast.comprehension):  # the rows of one tensor
            sources = (
                binding.iter.args
                if callee_name(self.frame, binding.iter).startswith("builtins.")
                and isinstance(binding.iter, ast.Call)
                else [binding.iter]
            )
            return all(
                isinstance(value_at(self.frame, s), Tensor | Stack | Scalar | Rows)
                and (self.holds(s))
                for s in sources
            )
        if not isinstance(binding, ast.Assign | ast.AugAssign | ast.AnnAssign) or not binding.value:
            return False
        grows = any(
            registry.find(callee_name(self.frame, part)).has("grows")
            and last_word(store) in {n.id for n in names_in([part])}
            for part in ast.walk(binding.value)
        )
        return not grows and self.holds(binding.value)

    def _picks_evenly(self, index: ast.expr) -> bool:
        if isinstance(index, ast.Slice):
            bounds = [bound for bound in (index.lower, index.upper, index.step) if bound]
            match index:
                case ast.Slice(
                    lower=ast.expr() as lower,
                    upper=ast.BinOp(left, ast.Add(), ast.Constant(1)),
                    step=None,
                ):
                    return ast.dump(lower) == ast.dump(left) or all(map(self._is_settled, bounds))
            return all(map(self._is_settled, bounds))
        is_mask = to_tensor(value_at(self.frame, index)).dtype == "bool"
        return not self._varies(index) or (self.holds(index) and not is_mask)

    def _is_settled(self, node: ast.AST) -> bool:
        """Is its value, and not only its shape, the same in every pass?"""
        value = value_at(self.frame, node)
        if (
            isinstance(value, StaticShape | DTypeValue | External)
            or known(value) is not MISSING
            or not self._varies(node)
        ):
            return True
        if isinstance(value, Scalar) and self.loop is self.frame.node:
            return True  # a graph loop cannot change a Python value
        if isinstance(node, ast.Call):
            is_size = callee_name(self.frame, node) in ("tf.shape", "tf.size", "builtins.len")
            return is_size and all(map(self.holds, node.args))
        inner = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        return bool(inner) and all(map(self._is_settled, inner))

    def _of_call(self, call: ast.Call) -> bool:
        callee, arguments = value_at(self.frame, call.func), arguments_of(call)
        if isinstance(callee, Method) and isinstance(call.func, ast.Attribute):
            record = registry.method(callee.name, "array", "tensor") or registry.find("")
            arguments.insert(0, call.func.value)
        else:
            record = registry.find(callee_name(self.frame, call))
        if not all(map(self.holds, arguments)):
            return False
        if callees := called_at(self.frame, call):
            return self.depth > 0 and all(_returns_evenly(each, self.depth - 1) for each in callees)
        if record.shape in _BY_ARGUMENTS:
            has_operand = (
                bool(record.parameters)
                and record.shape != "range"
                and record.parameters[0] not in ("shape", "num_rows", "N")
            )
            data = max(len(record.operands), 1) if record.shape == "unknown" else int(has_operand)
            return all(map(self._is_settled, arguments[data:]))
        is_layer = keras.kind_of(callee) in ("layer", "model", "loss") and bool(
            getattr(callee, "external", "")
        )
        is_plain = (
            record.name in ("numpy", "abs", "sum", "min", "max", "list", "tuple")
            and record.effect == "pure"
        )
        return (
            record.shape in _BY_SHAPES
            or (record.shape == "where" and len(arguments) == 3)
            or is_plain
            or is_layer
        )


def _returns_evenly(callee: Frame, depth: int) -> bool:
    results = [
        getattr(node, "value", node) if isinstance(node, ast.Return) else node
        for node, _, _ in callee.returns
    ]
    is_chosen = len(results) > 1 and any(guard for _, _, guard in callee.returns)
    inner = _Agreement(callee, [], depth)
    return bool(results) and not is_chosen and all(map(inner.holds, results))


def is_stacked_by_all(w: View, users: list[ast.AST]) -> bool:
    """Does eager code already fail unless the items have one shape?"""

    def stacks(user: ast.AST) -> bool:
        branches = (
            a for a in w.module.ancestors(user) if isinstance(a, ast.If | ast.IfExp | ast.Try)
        )
        if not all(contains(branch, w.near) for branch in branches):
            return False  # it may not run
        op = registry.op(w.callee(user))
        return op.shape != "concat" if op else registry.find(w.callee(user)).has("stacks")

    return any(map(stacks, users))


def concatenations(w: View, users: list[ast.AST]) -> list[ast.Call]:
    """The uses, if each is a tf.concat along the first axis."""
    calls = [user for user in users if isinstance(user, ast.Call) and w.callee(user) == "tf.concat"]
    axes = [
        known(w.value(w.arguments(call, ["values", "axis"]).get("axis", call))) for call in calls
    ]
    return calls if len(calls) == len(users) and set(axes) == {0} else []
