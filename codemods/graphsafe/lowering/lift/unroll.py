"""The fallback for a loop whose length is static: iterate over a Python list, as eager code does."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.hazards import Event
from graphsafe.analysis.domain.values import Rows, Scalar, is_real
from graphsafe.analysis.program.flow import stored_names, walk_scope
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control import comprehensions
from graphsafe.lowering.core.draft import Draft, Workshop
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift.translate import Translator
from graphsafe.lowering.values.sizes import extent
from graphsafe.rewrite.fix import Fix


def unroll(workshop: Workshop, event: Event) -> Fix:
    node = event.node
    w = Translator(Draft(workshop), event.frame.module, node)
    changes: dict[ast.AST, str] = {}
    if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp):
        if any(w.callee(user) in ("builtins.any", "builtins.all") for user in w.consumers(node)):
            comprehensions.check_lazy(w, node, w.consumers(node))  # their fix comes next
        for clause in node.generators:
            if any(map(w.is_tensor, clause.ifs)):
                raise w.refusal(Cause.NOT_STATIC, "its filter is a tensor")
            changes[clause.iter] = _python_items(w, clause.iter, clause.target, node)
    elif isinstance(node, ast.Call) and w.callee(node).startswith("builtins."):
        sources = node.args[1:] if w.callee(node) == "builtins.map" else node.args[:1]
        if w.callee(node).removeprefix("builtins.") not in ("map", "list", "tuple", "sum"):
            raise w.refusal(Cause.NEEDS_VALUE, "it tests the truth of tensors")
        changes = {source: _python_items(w, source, None, node) for source in sources}
    else:
        node, changes = _loops_around(w, event)
    w.near = w.module.statement_of(node)
    w.edit.replace(node, w.edit.splice(node, changes))
    return w.draft.finish_at(event)


def _loops_around(w: Writer, event: Event) -> tuple[ast.AST, dict[ast.AST, str]]:
    guards = [
        node for node in (event.node, *w.module.ancestors(event.node)) if node in event.frame.merges
    ]
    loops = [node for node in guards if isinstance(node, ast.For)]
    if not loops or len(loops) < len(guards):
        raise w.refusal(Cause.NOT_STATIC, "a tensor decides whether this runs")
    for node in walk_scope(loops[-1].body):
        if isinstance(node, ast.If | ast.While) and w.is_tensor(node.test):
            for inner in walk_scope([node]):
                if (
                    isinstance(inner, ast.Break | ast.Return)
                    or getattr(inner, "attr", "") == "append"
                ):
                    raise w.refusal(Cause.NOT_STATIC, "a tensor decides what the loop does")
    return loops[-1], {loop.iter: _python_items(w, loop.iter, loop.target, loop) for loop in loops}


def _python_items(w: Writer, node: ast.expr, target: ast.expr | None, scope: ast.AST) -> str:
    value, name = w.value(node), w.callee(node)
    w.near = w.module.statement_of(node)
    if isinstance(node, ast.Call) and name in (
        "builtins.zip",
        "builtins.enumerate",
        "builtins.reversed",
    ):
        sources = node.args if name == "builtins.zip" else node.args[:1]
        return w.edit.splice(
            node, {source: _python_items(w, source, None, scope) for source in sources}
        )
    if (
        isinstance(node, ast.Call)
        and name in ("builtins.range", "tf.range")
        and not node.keywords
        and (isinstance(value, Rows) or is_real(value))
    ):
        bounds = ", ".join(_static(w, bound) for bound in node.args)
        if name == "builtins.range" or (target is not None and _only_indexes(w, target, scope)):
            return f"range({bounds})"
        return w.call("tf.unstack", f"{w.text(node.func)}({bounds})")
    if value.origins or isinstance(value, Rows):
        raise w.refusal(Cause.NOT_STATIC, "it iterates over a value that is itself a fault")
    if not is_real(value):
        return w.text(node)
    length = w.size(node)
    if shapes.is_dynamic(length):
        raise w.refusal(Cause.NOT_STATIC, "its length is not static")
    if not shapes.is_fixed(length):
        w.doubt(Cause.SHAPE_UNSEEN, f"tf.unstack needs the length of {w.quoted(node)} to be static")
    return w.call("tf.unstack", w.text(node))


def _static(w: Writer, bound: ast.expr) -> str:
    value = w.value(bound)
    if isinstance(value, Scalar) and value.type == "int":
        return w.text(bound)
    found = extent(w, bound, bound)
    if found is None or not shapes.is_fixed(w.size(found.tensor, found.axis)):
        raise w.refusal(Cause.NOT_STATIC, "its length is not static")
    offset = f" {'+' if found.offset > 0 else '-'} {abs(found.offset)}" if found.offset else ""
    return w.fill(f"$x.shape[{found.axis}]{offset}", x=w.text(found.tensor))


def _only_indexes(w: Writer, target: ast.expr, scope: ast.AST) -> bool:
    """Is the variable used only where a Python int does what an int32 tensor did?"""
    names = stored_names([target])
    for use in ast.walk(scope):
        if isinstance(use, ast.Name) and use.id in names and isinstance(use.ctx, ast.Load):
            place: ast.AST = use
            while isinstance(w.parent(place), ast.BinOp | ast.Slice | ast.Tuple | ast.UnaryOp):
                place = w.parent(place)
            if getattr(w.parent(place), "slice", None) is not place:
                return False
    return True
