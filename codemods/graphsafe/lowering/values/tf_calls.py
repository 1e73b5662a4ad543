"""Lifted values that reach TensorFlow, which used to convert them itself."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import dtypes
from graphsafe.analysis.domain.conversion import to_dtype, to_tensor
from graphsafe.analysis.domain.dtypes import DType
from graphsafe.analysis.domain.hazards import Hazard
from graphsafe.analysis.domain.values import (
    STRING_ROLES,
    Dict,
    Instance,
    Role,
    Scalar,
    Seq,
    Span,
    Stack,
    StaticShape,
    Tensor,
    Value,
    has_role,
    parts,
)
from graphsafe.analysis.models import op_arguments, probability
from graphsafe.analysis.python.operators import python_type
from graphsafe.fitness.checks import effects
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import observed, registry
from graphsafe.knowledge.records import Record
from graphsafe.lowering.core.casts import as_dtype, unwidened
from graphsafe.lowering.core.syntax import passed_to
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.values import arithmetic, sizes, stacks

_ANY_INTEGER = frozenset({"indices", "ids", "segment_ids", "lengths", "x", "input", "labels"})


def converted(w: Writer, node: ast.expr) -> str:
    """A value in the dtype that tf.convert_to_tensor gave it: int32 and float32 for numbers."""
    value = w.value(node)
    if not w.lifted(node):
        return w.code(node)
    if isinstance(node, ast.Tuple | ast.Dict) or (
        isinstance(node, ast.List) and not _is_numbers(value)
    ):
        items = node.values if isinstance(node, ast.Dict) else node.elts
        return w.edit.splice(node, {item: converted(w, item) for item in items})
    if isinstance(value, Tensor | Stack) or isinstance(node, ast.List):
        dtype = to_tensor(value).dtype
        differs = dtypes.is_known(dtype) and dtype != w.dtype_of(node)
        if differs and dtype == "int32" and _draws_on_wide_numbers(w, node):
            w.doubt(
                Cause.ROUNDING, f"{w.quoted(node)} may not fit the int32 that it is converted to"
            )
        return as_dtype(w, node, dtype) if differs or isinstance(node, ast.List) else w.code(node)
    _check_default_dtypes(w, value, node)
    return w.code(node)


def _draws_on_wide_numbers(w: Writer, node: ast.expr) -> bool:
    held = (leaf for part in w.derivation(node) for leaf in parts(w.value(part)))
    return any(isinstance(leaf, Scalar) and to_tensor(leaf).span is Span.WIDE for leaf in held)


def as_declared(w: Writer, node: ast.expr, declared: list[DType | None]) -> str:
    """The result of a py_function, whose Python numbers keep as many bits as `Tout` has."""
    value = w.value(node)
    held = [value.item] if isinstance(value, Stack) else parts(value) or [value]
    for part, dtype in zip(held, declared, strict=False):
        if w.holds_lifted(part) and (python_type(part), dtype) == ("float", "float64"):
            w.need_float64()
        if w.holds_lifted(part) and (python_type(part), dtype) == ("int", "int64"):
            w.need_int64()
    return w.code(node)


def _is_numbers(value: Value) -> bool:
    return (
        all(to_tensor(part).shape == () for part in parts(value))
        and len({dtypes.kind(to_tensor(p).dtype) for p in parts(value)}) == 1
    )


def _check_default_dtypes(w: Writer, value: Value, node: ast.expr) -> None:
    """Items of a container that is built elsewhere cannot be cast here."""
    if not w.holds_lifted(value):
        return
    if isinstance(value, Seq | Dict):
        if not any(map(w.holds_lifted, parts(value))):
            raise w.refusal(
                Cause.NEEDS_VALUE, f"the length of {w.quoted(node)} would depend on a tensor"
            )
        for part in parts(value):
            _check_default_dtypes(w, part, node)
    elif not isinstance(value, Tensor | Stack):
        raise w.refuse_use(node)
    elif w.dtype(value) != to_tensor(value).dtype:
        raise w.too_narrow(f"the numbers in {w.quoted(node)} would change their dtype")


def op_call(w: Writer, call: ast.Call, op: Record) -> str:
    given = w.arguments(call, op.parameters)
    first = given.get(op.parameters[0]) if op.parameters else None
    if first and w.lifted(first) and (whole := _on_whole_value(w, call, op, first, given)):
        return whole
    shared = [node for name, node in given.items() if name in op.operands]
    peer = next((node for node in shared if w.is_real(node)), None)
    dtype = w.dtype_of(peer) if peer else _shared_dtype(w, call, op, shared)
    changes: dict[ast.AST, str] = {}
    for name, node in given.items():
        value = w.value(node)
        if (
            isinstance(value, StaticShape)
            and name not in op.static
            and w.event(call, Hazard.NONE_DIM)
        ):
            changes[node] = sizes.whole_shape(w, node)
        elif not w.lifted(node):
            changes[node] = w.code(node)
        elif op.is_static(name):
            raise w.refusal(
                Cause.NEEDS_VALUE, f"{w.quoted(call)} needs a Python value for `{name}`"
            )
        elif name not in op.parameters:
            _may_need_value(w, call, node)
            changes[node] = converted(w, node)
        elif name in op.operands and op.has("promotes"):
            changes[node] = _for_promotion(w, call, node, shared)
        elif name in op.operands and (
            isinstance(value, Tensor | Stack) or isinstance(node, ast.List | ast.Tuple)
        ):
            fits = w.dtype_of(node) == dtype and not isinstance(value, Seq)
            changes[node] = w.code(node) if fits else as_dtype(w, node, dtype, peer)
        elif isinstance(value, Tensor) and name in _ANY_INTEGER and dtypes.kind(value.dtype) != "f":
            changes[node] = w.code(node)
        else:
            changes[node] = converted(w, node)
    if peer and peer in w.plan.overrides:
        changes[peer] = w.plan.overrides[peer]
    return w.edit.splice(call, changes)


def _may_need_value(w: Writer, call: ast.Call, node: ast.expr) -> None:
    reason = f"{w.quoted(call)} may not take a tensor for {w.quoted(node)}"
    w.doubt(Cause.CODE_UNSEEN, reason, may_fail=True)


def _for_promotion(w: Writer, call: ast.Call, node: ast.expr, operands: list[ast.expr]) -> str:
    """An array keeps its dtype, and a Python number takes its peer's unless that is a lower kind."""
    number = python_type(w.value(node))
    peer = next((other for other in operands if not python_type(w.value(other))), None)
    if not number or peer is None:
        return converted(w, node)
    if w.kind(peer) == "?":
        arithmetic.take_for_float(w, call)
    adapts = w.kind(peer) in "f?" or (w.kind(peer) == "i" and number != "float")
    return as_dtype(w, node, w.dtype_of(peer), peer) if adapts else converted(w, node)


def _shared_dtype(w: Writer, call: ast.Call, op: Record, shared: list[ast.expr]) -> DType:
    result = w.tensor(call).dtype
    if op.dtype.endswith(("same", "float32")) and dtypes.is_known(result):
        return result
    held = [to_tensor(w.value(node)).dtype for node in shared]
    return max(held, key=lambda dtype: dtypes.kind(dtype) == "f", default=dtypes.UNKNOWN)


def _on_whole_value(
    w: Writer, call: ast.Call, op: Record, first: ast.expr, given: dict[str, ast.expr]
) -> str | None:
    """Conversions that have nothing left to do, and the ops that take a list."""
    value = w.value(first)
    if op.name in ("constant", "convert_to_tensor") and isinstance(value, Tensor | Stack | Seq):
        if "shape" in given:
            raise w.refuse_use(call)
        dtype = w.tensor(call).dtype
        if "dtype" in given and not dtypes.is_known(dtype):
            return w.call("tf.cast", w.code(first), w.code(given["dtype"]))
        text = as_dtype(w, first, dtype) if dtypes.is_known(dtype) else w.code(first)
        stays_python = isinstance(value, Seq) or getattr(value, "sometimes_python", False)
        if text == w.code(first) and _is_batch_of_step(w, value):
            is_as_written = op.name == "convert_to_tensor"
            return (
                w.with_code(call, [first])
                if is_as_written
                else w.call("tf.convert_to_tensor", text)
            )
        return w.call("tf.convert_to_tensor", text) if stays_python else text
    if op.name == "cast" and isinstance(value, Tensor | Stack) and "dtype" in given:
        if (
            to_dtype(w.value(given["dtype"])) == w.dtype_of(first)
            and w.is_tensor(first)
            and w.dtype_of(first) != "float64"
            and not getattr(value, "sometimes_python", False)
        ):
            return w.code(first)
        if (
            has_role(value, Role.NUMBER)
            and w.dtype_of(first) == "float64"
            and not w.draft.hazards & {Hazard.RANDOM, Hazard.CLOCK}
        ):
            return None
        changes: dict[ast.AST, str] = {node: w.code(node) for node in given.values()}
        if w.kind(call) == "f":
            changes[first] = unwidened(w, changes[first])
        return w.edit.splice(call, changes)
    if (op.shape not in ("stack", "concat") and op.name != "add_n") or isinstance(value, Seq):
        return None
    if not isinstance(value, Stack):
        raise w.refuse_use(call)
    text = converted(w, first)
    if op.name == "add_n":
        return w.fill("tf.reduce_sum($x, axis=0)", x=text)
    if op.shape == "concat" and call in w.plan.natural:
        return text  # its pieces differ in length, and are joined already
    default = -1 if op.has("last_axis") else 0
    axis = w.constant(given["axis"]) if "axis" in given else default
    join = stacks.stacked if op.shape == "stack" else stacks.concatenated
    return join(w, call, first, text, axis)


def _is_batch_of_step(w: Writer, value: Value) -> bool:
    """Under run_functions_eagerly, a tf.function gets its arrays as they are."""
    what_if = w.analysis.world.what_if
    arrays = what_if.arrays.items() if what_if else ()
    return any(isinstance(site, ast.FunctionDef) and each in value.origins for site, each in arrays)


def other_call(w: Writer, call: ast.Call, name: str) -> str:
    """A TensorFlow function or a layer whose parameters are not in the table."""
    changes: dict[ast.AST, str] = {call.func: w.code(call.func)}
    named = [(None, node) for node in call.args] + [
        (keyword.arg, keyword.value) for keyword in call.keywords
    ]
    record = registry.find(name)
    takes_any = record.has("takes_any")
    # `keras` alone stands for a method, and tf.Variable is made from its tensor.
    builds_ops = record.has("op") or takes_any or name in ("keras", "tf.Variable")
    is_on_host = record.library in ("tf", "keras") and not builds_ops
    parameters = op_arguments.parameters(name, call)
    for keyword, node in named:
        value, parameter = w.value(node), parameters.get(node, "")
        if w.lifted(node):
            is_data = isinstance(value, Tensor) and (
                value.role is Role.ARRAY or (value.role in STRING_ROLES and node in call.args[:1])
            )
            if record.is_static(keyword or "") or (
                registry.is_class(name) and name != "tf.Variable" and not takes_any
            ):
                raise w.refusal(Cause.NEEDS_VALUE, f"{w.quoted(call)} needs a Python value")
            if is_on_host:
                raise w.refusal(
                    Cause.ON_HOST, f"the value reaches {w.quoted(call)}, which is no op", call
                )
            if op_arguments.may_refuse(name, parameter, value):
                reason = f"{w.quoted(call)} needs a Python value for `{parameter}`"
                raise w.refusal(Cause.NEEDS_VALUE, reason)
            if not (is_data or takes_any or op_arguments.takes_as_size(name, parameter, value)):
                _may_need_value(w, call, node)
        is_array = w.lifted(node) and has_role(value, Role.ARRAY) and record.library == "tf"
        takes_its_dtype = is_array and not (takes_any or record.has("casts"))
        changes[node] = (
            _beside_tensor(w, call, node, name) if takes_its_dtype else converted(w, node)
        )
    return w.edit.splice(call, changes)


def _beside_tensor(w: Writer, call: ast.Call, array: ast.expr, name: str) -> str:
    """An op gives an array the dtype of the floats beside it, and does not do so for a tensor."""
    peer = next((n for n in passed_to(call) if w.is_real(n) and w.kind(n) == "f"), None)
    if peer is None or dtypes.same(w.dtype_of(array), w.dtype_of(peer)):
        return converted(w, array)
    op, parameters = observed.find(name), op_arguments.parameters(name, call)
    names = {parameters.get(array), parameters.get(peer)}
    if not (op and op.dtypes[:1] == ("same",) and names <= set(op.operands)):
        if w.kind(array) != "f":
            return converted(w, array)
        reason = f"{w.quoted(call.func)} is taken to give {w.quoted(array)} the dtype of {w.quoted(peer)}"
        w.doubt(Cause.DTYPE_UNSEEN, reason)
    return as_dtype(w, array, w.dtype_of(peer), peer)


def into_variable(w: Writer, call: ast.Call, variable: ast.expr) -> str:
    """`variable.assign(value)` and its kin."""
    changes: dict[ast.AST, str] = {call.func: w.code(call.func)}
    for node in passed_to(call):
        changes[node] = (
            as_dtype(w, node, w.dtype_of(variable), variable) if w.lifted(node) else w.code(node)
        )
    return w.edit.splice(call, changes)


def new_distribution(w: Writer, call: ast.Call) -> str:
    """Its dtype is that of its parameters, whether they are arrays or tensors."""
    for node in passed_to(call):
        if w.lifted(node) and not has_role(w.value(node), Role.ARRAY):
            raise w.refuse_use(call)
    return w.with_code(call, passed_to(call))


def density(w: Writer, call: ast.Call, receiver: ast.expr, distribution: Instance) -> str:
    """`distribution.log_prob(value)` gave an array its own dtype, even by cutting off fractions."""
    value, *others = passed_to(call)
    if others or not has_role(w.value(value), Role.ARRAY, Role.NUMBER):
        raise w.refuse_use(call)
    text, dtype = w.code(value), probability.outcome_of(distribution).dtype
    if not w.kind(value) == dtypes.kind(dtype) == "i":
        is_named = isinstance(receiver, ast.Name | ast.Attribute) and not dtypes.is_known(dtype)
        own = f"{w.code(receiver)}.dtype"
        text = w.call("tf.cast", text, own) if is_named else as_dtype(w, value, dtype)
    return w.edit.splice(call, {call.func: w.code(call.func), value: text})


def drop_last_argument(w: Writer, call: ast.Call) -> None:
    if call.keywords or not effects.is_pure(w, call.args[-1]):
        raise w.refusal(
            Cause.RUNS_TWICE,
            f"leaving out {w.quoted(call.args[-1])} would change what the code does",
        )
    w.doubt(
        Cause.A_CHOICE,
        f"{w.quoted(call.args[-1])} was probably meant to take part, and the fix only drops it",
    )
    w.edit.replace(call, f"{w.text(call.func)}({', '.join(map(w.text, call.args[:-1]))})")
