"""Repair a chain of ops on KerasTensors.

Each op becomes one node of the model, as it was on Keras 2. Weight files follow the depth of the
layers in the graph, so merging ops could swap the weights of parallel branches.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.values import Tensor
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.keras3.op_layers import OpLayer, define
from graphsafe.lowering.keras3.short_forms import short_form

_RANKLESS = ("tf.py_function", "tf.numpy_function", "tf.py_func")


def repair(w: Writer, chain: list[ast.AST]) -> None:
    ops, written = set(chain), dict[ast.AST, str]()

    def outermost(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
        for node in nodes:
            if node in ops:
                yield node
            elif not isinstance(node, ast.stmt):
                yield from outermost(ast.iter_child_nodes(node))

    def inside(node: ast.AST) -> str:
        return w.edit.splice(node, {op: code(op) for op in outermost(ast.iter_child_nodes(node))})

    def code(node: ast.AST) -> str:
        if node not in ops:
            return inside(node)
        if node not in written:
            assert isinstance(node, ast.expr)
            _check(w, node)
            text = short_form(w, node, code) or OpLayer(w, node, code).call()
            written[node] = _unstacked(w, node, text)
        return written[node]

    by_statement = defaultdict(list)
    for node in chain:
        by_statement[w.module.statement_of(node)].append(node)
    for statement in by_statement:
        w.edit.replace(statement, inside(statement))


def _unstacked(w: Writer, node: ast.expr, text: str) -> str:
    """Keras 3 cannot unpack a KerasTensor, as `height, width = tf.shape(x)[1:3]` does."""
    match w.parent(node):
        case ast.Assign(targets=[ast.Tuple() | ast.List()]) if w.holds(node, Tensor):
            body = f"{w.names.library('tf')}.unstack(value)"
            return f"{define(w, 'unstack', ['value'], body, node)}()({text})"
    return text


def _check(w: Writer, node: ast.expr) -> None:
    name = w.callee(node)
    if name in _RANKLESS:
        reason = f"Keras 3 needs the shape of {w.quoted(node)}: give a layer `compute_output_shape`"
        raise w.refusal(Cause.NOT_STATIC, reason, node)
    if any(frame.traced and node in frame.facts for frame in w.all_frames(node)):
        reason = (
            f"{w.quoted(node)} also runs inside layers or graphs, which would make a layer there"
        )
        w.doubt(Cause.CALLERS_UNSEEN, reason)
    if not isinstance(node, ast.Call):
        return
    if name == "tf.squeeze" and len(node.args) + len(node.keywords) == 1:
        reason = f"with no axis, {w.quoted(node)} has no rank that Keras 3 can infer"
        raise w.refusal(Cause.NOT_STATIC, reason, node)
    if name.endswith(".shape") and node.args and not _reads_only_dynamic_sizes(w, node):
        reason = (
            f"Keras 2 knew the static sizes in {w.quoted(node)}, and a layer hides them; "
            "write `x.shape[i]` where a later layer needs one"
        )
        w.doubt(Cause.SHAPE_UNSEEN, reason)


def _reads_only_dynamic_sizes(w: Writer, call: ast.Call) -> bool:
    def is_dynamic(user: ast.AST) -> bool:
        axis = w.constant(user.slice) if isinstance(user, ast.Subscript) else None
        size = w.size(call.args[0], axis) if isinstance(axis, int) else shapes.UNSURE
        return axis == 0 or shapes.is_dynamic(size)

    return all(map(is_dynamic, w.consumers(call)))
