"""Have a value come out in a dtype, with no more casts than it takes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.joins import without_none
from graphsafe.analysis.domain.values import (
    Role,
    Scalar,
    Seq,
    Stack,
    Tensor,
    Unknown,
    Value,
    has_role,
    is_graph_valued,
    is_real,
    known,
    parts,
)
from graphsafe.analysis.program.flow import contains, walk_scope
from graphsafe.fitness.objections import Cause
from graphsafe.lowering.core.syntax import has_starred
from graphsafe.lowering.core.writer import Writer
from graphsafe.rewrite.code import Code

_DRAWN = ("float32", "float64", "int32", "int64")


def spell(w: Writer, dtype: DType, peer: ast.AST | None = None) -> str:
    """An expression for a dtype. `peer` is a tensor that has it."""
    if peer is not None and w.is_real(peer) and Code(w.code(peer)).is_simple:
        return f"{w.code(peer)}.dtype"
    if dtypes.is_known(dtype):
        return w.fill(f"tf.{dtype}")
    for witness in _witnesses(w):
        value = w.value(witness)
        if (
            isinstance(value, Tensor)
            and dtypes.same(w.dtype(value), dtype)
            and w.is_tensor(witness)
            and value.role is not Role.NUMBER
        ):
            return f"{witness.arg if isinstance(witness, ast.arg) else w.text(witness)}.dtype"
    if peer is not None and w.is_tensor(peer):
        w.plan.overrides[peer] = w.reusable(w.code(peer), "operand")
        return w.fill("$peer.dtype", peer=w.plan.overrides[peer])
    raise w.refusal(Cause.DTYPE_UNSEEN, f"the dtype needed at {w.quoted(w.near)} is not in sight")


def _witnesses(w: Writer) -> Iterator[ast.AST]:
    """Names that are sure to be bound here, to the value that the analysis saw."""
    flow = w.flow(w.near)
    scope = w.scope_of(w.near)
    for node in ast.walk(scope.args) if isinstance(scope, ast.FunctionDef) else ():
        if isinstance(node, ast.arg) and not any(
            s.lineno < vars(w.near)["lineno"] for s in flow.stores(node.arg)
        ):
            yield node
    local = {
        name.id for name in flow.names if isinstance(name.ctx, ast.Store) and contains(w.near, name)
    }
    local |= {node.arg for node in ast.walk(w.near) if isinstance(node, ast.arg)}
    for node in walk_scope([w.near], ()):
        is_read = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
        if is_read and Code(w.text(node)).is_simple and w.text(node).partition(".")[0] not in local:
            yield node
    for name in flow.names:
        is_earlier = isinstance(name.ctx, ast.Store) and name.lineno < vars(w.near)["lineno"]
        statement = w.parent(name)
        if is_earlier and isinstance(statement, ast.Assign) and w.parent(statement) is scope:
            if (
                not flow.is_rebound_between(name.id, statement.value, w.near)
                or len(flow.stores(name.id)) == 1
            ):
                yield name


def cast(w: Writer, text: str, current: DType, wanted: DType, peer: ast.AST | None = None) -> str:
    if dtypes.same(current, wanted):
        return text
    if (w.near, text) in w.plan.widenings and dtypes.kind(current) + dtypes.kind(wanted) != "fi":
        text, current = w.plan.widenings[w.near, text]
        return cast(w, text, current, wanted, peer)
    if (current, wanted) == ("int64", "int32") and (widened := Code(text).cast_operand):
        text = widened
    code = w.call("tf.cast", text, spell(w, wanted, peer))
    if _holds_all(wanted, current):
        w.plan.widenings[w.near, code] = text, current
    return code


def _holds_all(wide: DType, narrow: DType) -> bool:
    """Does a cast from the narrow dtype keep every value? A later cast can then skip it."""
    if not (dtypes.is_known(wide) and dtypes.is_known(narrow)):
        return False
    kinds = dtypes.kind(narrow) + dtypes.kind(wide)
    if kinds in ("bi", "bf"):
        return True
    keeps_sign = dtypes.is_unsigned(narrow) or not dtypes.is_unsigned(wide)
    is_wider = dtypes.bits(wide) > dtypes.bits(narrow) > 0
    return is_wider and (
        (kinds == "ii" and keeps_sign) or (kinds in ("ff", "if") and wide in _DRAWN)
    )


def unwidened(w: Writer, text: str) -> str:
    """The operand for a cast of the owner's own, to a float."""
    return w.plan.widenings.get((w.near, text), (text,))[0]


def recast(w: Writer, text: str, current: DType, wanted: DType) -> str:
    """Like `cast`, but two dtypes that are equally out of sight count as one."""
    return text if current == wanted else cast(w, text, current, wanted)


def as_dtype(
    w: Writer, node: ast.AST, dtype: DType, peer: ast.AST | None = None, strong: bool = False
) -> str:
    """Code for a node in a dtype. A Python number stays one, to adapt itself, unless `strong`."""
    value = without_none(w.value(node))
    is_number = has_role(value, Role.NUMBER, Role.DIM)
    if (
        isinstance(node, ast.List | ast.Tuple)
        and not isinstance(value, Stack)
        and (w.lifted(node) or any(w.is_tensor(item) or w.lifted(item) for item in node.elts))
    ):
        if has_starred(node.elts):
            return cast(w, w.code(node), w.dtype(value), dtype, peer)
        return w.edit.splice(node, {item: as_dtype(w, item, dtype, peer) for item in node.elts})
    if isinstance(value, Scalar | Unknown) or (is_number and not w.is_tensor(node)):
        return _python_as_dtype(w, node, value, dtype, peer, strong)
    if isinstance(value, Seq) and not any(map(is_graph_valued, parts(value))):
        is_default = dtypes.same(to_tensor(value).dtype, dtype)
        if is_default:
            return w.code(node)
        return w.call("tf.constant", w.code(node), spell(w, dtype, peer))
    current = w.dtype_of(node)
    is_python_float = (
        (is_number or isinstance(value, Stack)) and current == "float32" and w.holds_lifted(value)
    )
    if (
        is_python_float
        and dtype == "float64"
        and not (isinstance(value, Stack) and is_real(value.item))
    ):
        w.need_float64()
    if makes_any_dtype(w, node) and dtypes.kind(dtype) == dtypes.kind(current) and dtype in _DRAWN:
        w.plan.natural[node] = dtype
        text = w.code(node)
        return cast(w, text, current, dtype, peer) if w.plan.natural.pop(node, None) else text
    return cast(w, w.code(node), current, dtype, peer)


def makes_any_dtype(w: Writer, node: ast.AST) -> bool:
    """A draw, or a choice between two constants, can be made in the dtype that is wanted."""
    if isinstance(node, ast.Call) and w.callee(node) == "np.where" and len(node.args) == 3:
        return all(w.holds(side, Scalar) for side in node.args[1:]) and w.lifted(node)
    return w.event(node, Hazard.RANDOM) is not None


def _python_as_dtype(
    w: Writer, node: ast.AST, value: Value, dtype: DType, peer: ast.AST | None, strong: bool
) -> str:
    text, number = w.code(node), known(value, None)
    is_bool = isinstance(value, Scalar) and value.type == "bool"
    if type(number) is int and dtypes.kind(dtype) == "i" and dtypes.is_known(dtype):
        if not dtypes.fits(number, dtype):
            raise w.too_narrow(f"{w.quoted(node)} does not fit in {dtype}")
    if not strong and not (is_bool and dtype != "bool"):
        return text
    if dtypes.same(to_tensor(value).dtype, dtype):
        return text
    if dtype == "float32" and type(number) is int and Code(text).integer is not None:
        return f"{text}.0"
    converts = (
        is_bool
        or isinstance(value, Unknown)
        or (isinstance(value, Tensor) and value.sometimes_python)
    )
    return w.call("tf.cast" if converts else "tf.constant", text, spell(w, dtype, peer))


def sure_tensor(w: Writer, node: ast.AST) -> str:
    """Code for a node that is sure to be a tensor, so that it can be indexed by one."""
    value = w.value(node)
    is_sure = w.is_tensor(node) and not getattr(value, "sometimes_python", False)
    if has_role(value, Role.NUMBER):
        # A loop index or an int() that AutoGraph converts is still a Python number eagerly.
        is_sure = is_sure and isinstance(node, ast.Call | ast.Subscript) and w.lifted(node)
    return w.code(node) if is_sure else w.call("tf.convert_to_tensor", w.code(node))
