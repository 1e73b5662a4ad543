"""Vectorize the Python and NumPy forms of a loop's body: reductions, min and max, and choices."""

from __future__ import annotations

import ast
from dataclasses import replace

from graphsafe.analysis.domain.values import Method, Tensor
from graphsafe.fitness.checks import effects
from graphsafe.knowledge import registry
from graphsafe.knowledge.records import Record
from graphsafe.lowering.control.vectorize import Batch, NotVectorizable, Vectorizer
from graphsafe.lowering.core.casts import as_dtype
from graphsafe.lowering.core.syntax import has_starred
from graphsafe.lowering.values import numpy_calls
from graphsafe.rewrite.code import Code


class PythonVectorizer(Vectorizer):
    def _batch(self, node: ast.expr) -> Batch:
        w = self.w
        if isinstance(node, ast.IfExp):
            return self._choice(node)
        if isinstance(node, ast.Call) and w.lifted(node) and not has_starred(node.args):
            name, method = w.callee(node), w.value(node.func)
            if (
                name in ("builtins.min", "builtins.max")
                and len(node.args) > 1
                and not node.keywords
            ):
                return self._elementwise(node, node.args)
            if (called := registry.find(name)).library == "np" and called.shape == "reduce":
                return self._numpy_reduction(node, called, w.arguments(node, called.parameters))
            if (
                isinstance(method, Method)
                and isinstance(node.func, ast.Attribute)
                and (op := registry.method(method.name, "array"))
            ):
                if op.shape == "reduce":
                    return self._numpy_reduction(
                        node, op, {"x": node.func.value, **w.arguments(node, op.parameters[1:])}
                    )
                if op.name == "astype" and not w.mentions(node.args, self.variables):
                    return self._elementwise(node, [node.func.value])
        return super()._batch(node)

    def _numpy_reduction(self, node: ast.Call, op: Record, given: dict[str, ast.expr]) -> Batch:
        """Only of a whole item, whose axes are those of the batch after the loops'."""
        if len(given) != 1 or "x" not in given:
            raise NotVectorizable
        operand = self._need(given["x"])
        takes_one_axis = op.name in ("argmax", "argmin", "linalg.norm")
        if (
            not operand.rank
            or (takes_one_axis and operand.rank > 1)
            or (op.template == "*" and not takes_one_axis)
        ):
            raise NotVectorizable
        axes = list(range(self.depth, self.depth + operand.rank))
        axis = ast.Constant(axes[0])
        self.w.plan.overrides[axis] = str(axes if axes[1:] else axes[0])
        try:
            text = numpy_calls.translate(self.w, op, node, {**given, "axis": axis})
        finally:
            del self.w.plan.overrides[axis]
        return replace(operand, text=text, rank=0, kept=None)

    def _choice(self, node: ast.IfExp) -> Batch:
        """tf.where computes both sides for every item, so neither may fail or spoil a gradient."""
        w, sides = self.w, [node.body, node.orelse]
        is_scalar = w.holds(node, Tensor) and all(w.rank(part) == 0 for part in (node.test, *sides))
        if (
            not is_scalar
            or w.dtype_of(node.test) != "bool"
            or not all(map(self._is_harmless, sides))
        ):
            raise NotVectorizable
        test, dtype = self._need(node.test), w.dtype_of(node)
        loops = test.loops.union(*(batch.loops for batch in map(self.batch, sides) if batch))
        body, orelse = (
            as_dtype(w, side, dtype, strong=not index) for index, side in enumerate(sides)
        )
        return Batch(w.call("tf.where", test.text, body, orelse), loops, 0)

    def _is_harmless(self, side: ast.expr) -> bool:
        w = self.w
        # A counter that walks through a slice is in range whatever the test says.
        sliced = {
            part
            for part in ast.walk(side)
            if isinstance(part, ast.Subscript)
            and w.is_tensor(part.value)
            and w.mentions([part.slice], self.variables)
            if w.fill("tf.gather") not in Code(self._need(part).text).callees
        }
        return effects.cannot_fail(w, side, sliced) and all(
            effects.keeps_gradient_finite(w, part) for part in ast.walk(side)
        )
