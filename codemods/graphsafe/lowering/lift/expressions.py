"""Rewrite the expressions that a fix's lifted values pass through.

Every use of a lifted value either has a handler here, or passes the value on unchanged, or
refuses the whole fix.
"""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.conversion import to_dtype
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.frames import DATASET_TRACES, Frame, TraceKind
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    STRING_ROLES,
    Dict,
    External,
    Role,
    Scalar,
    Seq,
    Stack,
    StaticShape,
    Tensor,
    Unknown,
    is_real,
    parts,
)
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.control import columns, comprehensions
from graphsafe.lowering.core.casts import as_dtype, makes_any_dtype, sure_tensor
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.lift import calls
from graphsafe.lowering.values import (
    arithmetic,
    conditions,
    formatting,
    indexing,
    lookups,
    numpy_calls,
    sizes,
    stacks,
    strings,
    tf_calls,
)
from graphsafe.rewrite.code import Code

_PASS_THROUGH = (
    ast.Tuple,
    ast.List,
    ast.Dict,
    ast.Slice,
    ast.Name,
    ast.Constant,
    ast.keyword,
    ast.Call,
)


def code(w: Writer, node: ast.AST) -> str:
    if node in w.plan.overrides:
        return w.plan.overrides[node]
    if node in w.plan.written and node not in w.plan.natural:
        return w.plan.written[node]
    if dtype := w.plan.coerced.pop(node, None):
        text = w.plan.written[node] = as_dtype(
            w, node, dtype, w.plan.coerced_like.get(node), strong=True
        )
        w.plan.coerced[node] = dtype
        return text
    is_asked = node in w.plan.natural and makes_any_dtype(w, node)
    text = _expression(w, node) or w.with_code(node, operands_of(node))
    if not is_asked:
        w.plan.written[node] = text
    return text


def _expression(w: Writer, node: ast.AST) -> str | None:
    """None where only the node's parts may change."""
    if isinstance(node, ast.Call):
        return calls.call(w, node)
    if isinstance(node, ast.Lambda):
        with w.inside_lambda():
            return w.edit.splice(node, {node.body: w.returned(node.body)})
    if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp):
        return _comprehension(w, node)
    is_origin = node in w.group
    if isinstance(node, _PASS_THROUGH) or not (is_origin or w.lifted(*operands_of(node))):
        if isinstance(node, ast.IfExp | ast.BoolOp):
            return _deferred(w, node)
        if isinstance(node, ast.Attribute) and w.lifted(node) and w.draft.hazards & {Hazard.STATE}:
            return _counter_read(w, node)
        return None
    match node:
        case ast.Attribute(value=owner):
            held = w.value(owner)
            is_field = isinstance(held, Seq) and node.attr in held.fields
            # A container's method has been judged with its call.
            is_called = (
                isinstance(held, Seq | Dict) and getattr(w.parent(node), "func", None) is node
            )
            return None if is_field or is_called else numpy_calls.attribute(w, node)
        case ast.Subscript():
            return _subscript(w, node)
        case ast.BinOp():
            return _binary(w, node)
        case ast.UnaryOp(op=ast.Not()):
            return conditions.negation(w, node)
        case ast.UnaryOp():
            return arithmetic.unary(w, node)
        case ast.BoolOp():
            return conditions.boolean(w, node)
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[container]):
            return _membership(w, node, container)
        case ast.Compare():
            return conditions.comparison(w, node)
        case ast.IfExp() if w.is_tensor(node.test):
            is_ours = is_origin or w.lifted(node.test) or w.traced_frames(node)
            return conditions.conditional(w, node) if is_ours else None
        case ast.IfExp() if not w.lifted(node.test):
            return _deferred(w, node)
        case ast.JoinedStr():
            return formatting.formatted(w, node)
        case ast.Starred(value=value) if w.holds(value, StaticShape):
            return "*" + sizes.listed_sizes(w, value)
        case ast.Starred(value=value):
            return Code(unstacked(w, value, None)).starred
    raise w.refuse_use(node)


def _counter_read(w: Writer, node: ast.Attribute) -> str | None:
    """A variable goes on changing, so a name that holds it needs its value now."""
    is_operand = isinstance(w.parent(node), ast.BinOp | ast.Compare | ast.Call | ast.UnaryOp)
    return None if is_operand else w.text(node) + ".read_value()"


def _comprehension(
    w: Writer, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp
) -> str:
    is_ours = node in w.group or w.lifted(
        *(part for c in node.generators for part in (c.iter, *c.ifs))
    )
    on_tensors = any(
        not columns.is_python(w, c.iter) or any(map(w.is_tensor, c.ifs)) for c in node.generators
    )
    if is_ours and on_tensors:
        if isinstance(node, ast.SetComp | ast.DictComp):
            raise w.refusal(
                Cause.NO_GRAPH_FORM,
                "a set or dict whose size depends on a tensor has no graph form",
            )
        return comprehensions.list_expression(w, node)
    if any(w.lifted(test) for clause in node.generators for test in clause.ifs):
        raise w.refuse_use(node)
    return _deferred(w, node)


def _deferred(w: Writer, node: ast.AST) -> str:
    with w.inside_lambda():
        return w.with_code(node, operands_of(node))


def _binary(w: Writer, node: ast.BinOp) -> str | None:
    left, right = w.value(node.left), w.value(node.right)
    if isinstance(node.op, ast.Mod) and isinstance(left, Scalar) and left.type == "str":
        return formatting.formatted(w, node)
    if w.holds(node, Stack):
        return stacks.joined(w, node)
    if w.holds(node, Seq):
        # A tensor can be in a list, but cannot be the count in `a * n`.
        if w.is_tensor(node.left) or w.is_tensor(node.right):
            raise w.refuse_use(node)
        return None
    if (isinstance(left, Stack) and is_real(right)) or (isinstance(right, Stack) and is_real(left)):
        return None
    return arithmetic.binary(w, node)


def _membership(w: Writer, node: ast.Compare, container: ast.expr) -> str | None:
    held = w.value(container)
    if isinstance(held, Tensor) and held.dtype == "string":
        if held.role in STRING_ROLES or held.shape == ():
            return strings.substring_test(w, node)
    if isinstance(held, Dict) and not (
        w.lifted(node.left) or node in w.group or w.is_tensor(node.left)
    ):
        return None
    return lookups.membership(w, node)


def _subscript(w: Writer, node: ast.Subscript) -> str | None:
    owner, index = w.value(node.value), node.slice
    if one_part := numpy_calls.nonzero_axis(w, node) or strings.split_end(w, node):
        return one_part
    if isinstance(owner, StaticShape) and node in w.group:
        return sizes.dimension(w, node)
    if isinstance(owner, Dict | Seq) and not (
        w.lifted(index) or w.is_tensor(index) or node in w.group
    ):
        return strings.path_part(w, node)
    if isinstance(owner, Dict) or (isinstance(owner, Unknown) and node in w.group):
        return lookups.mapping_item(w, node, node.value, index, None)
    if isinstance(owner, Seq) and not isinstance(index, ast.Slice):
        return lookups.sequence_item(w, node)
    if isinstance(owner, Stack):
        return w.edit.splice(
            node, {node.value: w.code(node.value), index: indexing.basic_index(w, index)}
        )
    if not isinstance(owner, Tensor) or owner.role in (Role.NUMBER, Role.DIM):
        raise w.refuse_use(node)
    if owner.role in STRING_ROLES:
        return strings.subscript(w, node)
    if is_real(owner):
        return indexing.tensor_subscript(w, node)
    if w.lifted(node.value):
        return indexing.array_subscript(w, node, sure_tensor(w, node.value))
    return lookups.sequence_item(w, node)


def unstacked(w: Writer, node: ast.expr, count: int | None) -> str:
    if not w.is_tensor(node):
        return w.code(node)
    length = w.size(node)
    if count is None and shapes.is_dynamic(length):
        raise w.refusal(
            Cause.NOT_STATIC,
            f"the length of {w.quoted(node)} is not static, so it cannot be spread",
        )
    if count is None and not shapes.is_fixed(length):
        w.doubt(
            Cause.SHAPE_UNSEEN,
            f"tf.unstack needs the length of {w.quoted(node)} to be static",
            may_fail=True,
        )
    number = "" if count is None or length == count else str(count)
    return w.call("tf.unstack", w.code(node), number)


def returned(w: Writer, node: ast.expr) -> str:
    """TensorFlow converts what it calls a function for, and a Python caller does not."""
    if not w.lifted(node) or node in w.plan.coerced:
        return w.code(node)
    frames = w.traced_frames(node)
    if declared := _declared_dtypes(w, frames):
        return tf_calls.as_declared(w, node, declared)
    kinds = w.analysis.kinds_entering(frames)
    if TraceKind.DATASET_TEST in kinds:
        return conditions.truth(w, node)
    if TraceKind.DATASET_MAP in kinds and w.holds(node, Stack):
        w.doubt(
            Cause.CALLERS_UNSEEN,
            "Dataset.map takes a list for a tuple of components, and a tensor for one component",
        )
    callers = (
        caller.facts.get(getattr(site, "func", site))
        for frame in frames
        for caller, site in w.analysis.callers[frame]
    )
    by_tensorflow = any(
        isinstance(callee, External) and callee.name.startswith("tf.") for callee in callers
    )
    if by_tensorflow or not kinds.isdisjoint(DATASET_TRACES):
        return tf_calls.converted(w, node)
    return w.code(node)


def _declared_dtypes(w: Writer, frames: list[Frame]) -> list[DType | None]:
    """The `Tout` of the py_function that calls these frames, and that is about to go."""
    world = w.analysis.world
    for seen in world.escapes.sightings if world.what_if else ():
        if seen.result_types and world.supposes_gone(seen.site):
            if any((seen.call.node, frame) in seen.call.frame.callees for frame in frames):
                return [to_dtype(each) for each in parts(seen.result_types) or [seen.result_types]]
    return []


def operands_of(node: ast.AST) -> list[ast.expr]:
    """The expressions that a node reads, looking through the nodes that are not expressions."""
    found: list[ast.expr] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.keyword | ast.comprehension | ast.withitem | ast.FormattedValue):
            found += operands_of(child)
        elif isinstance(child, ast.expr) and not isinstance(getattr(child, "ctx", None), ast.Store):
            if not (isinstance(node, ast.JoinedStr) or child is getattr(node, "format_spec", None)):
                found.append(child)
    return found
