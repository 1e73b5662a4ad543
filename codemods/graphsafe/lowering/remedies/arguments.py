"""Calls whose arguments only eager code takes."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.conversion import to_dtype, to_tensor
from graphsafe.analysis.domain.values import Scalar, Seq, Tensor, parts
from graphsafe.analysis.models import targets
from graphsafe.fitness.objections import Cause
from graphsafe.knowledge import observed
from graphsafe.lowering.core.syntax import passed_to
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.remedies import variables

# These make a variable, outside the graph, of what the op gives.
_OPS_OF_VARIABLES = {"keras.backend.zeros": "tf.zeros", "keras.backend.ones": "tf.ones"}


def _op_and_arguments(w: Writer, call: ast.Call) -> tuple[observed.Observed, dict[str, ast.expr]]:
    op = observed.find(w.callee(call))
    if op is None:
        raise w.refusal(Cause.CALLERS_DIFFER, f"{w.quoted(call.func)} is not always the same op")
    return op, w.arguments(call, op.positional)


def with_symbolic_form(w: Writer, call: ast.Call, parameter: str) -> None:
    """Call the op that does the same work and takes a tensor, where there is one."""
    name, (_, given) = w.callee(call), _op_and_arguments(w, call)
    w.near = w.module.statement_of(call)
    if name in _OPS_OF_VARIABLES:
        _without_variable(w, call, _OPS_OF_VARIABLES[name], given, parameter)
    elif name == "tf.constant" and parameter == "value" and "shape" not in given:
        _as_conversion(w, call, given)
    else:
        raise w.refusal(
            Cause.NEEDS_VALUE,
            f"give `{parameter}` a Python value, or use an op that takes a tensor for it",
        )


def _without_variable(
    w: Writer, call: ast.Call, op: str, given: dict[str, ast.expr], size: str
) -> None:
    variables.check_only_read(w, call)
    options = [f"{key}={w.text(node)}" for key, node in given.items() if key != size]
    has_other_floats = targets.floatx(w.analysis.world) != "float32"
    if "dtype" in given and has_other_floats and to_dtype(w.value(given["dtype"])) is None:
        w.doubt(Cause.DTYPE_UNSEEN, "a dtype of None would no longer mean Keras's default")
    elif "dtype" not in given and has_other_floats:
        options.append(w.fill("dtype=tf.keras.backend.floatx()"))
    w.edit.replace(call, w.call(op, w.text(given[size]), *options))


def _as_conversion(w: Writer, call: ast.Call, given: dict[str, ast.expr]) -> None:
    """Eagerly, tf.constant hands a tensor back. It takes no list of them even then."""
    value = w.value(given["value"])
    options = [f"{key}={w.text(node)}" for key, node in given.items() if key != "value"]
    if set(given) <= {"value", "dtype"} and not call.keywords:
        options = list(map(w.text, call.args[1:]))
    text = w.call("tf.convert_to_tensor", w.text(given["value"]), *options)
    if not isinstance(value, Tensor):
        held = {to_tensor(item).dtype for item in parts(value)}
        if not isinstance(value, Seq) or len(held) != 1 or "dtype" in given:
            w.doubt(Cause.DTYPE_UNSEEN, "its items must now have the dtype of the result")
    w.edit.replace(call, text)


def as_list_of_one(w: Writer, call: ast.Call, parameter: str) -> None:
    node = _op_and_arguments(w, call)[1][parameter]
    value = w.value(node)
    if not isinstance(value, Scalar | Tensor) or to_tensor(value).shape != ():
        raise w.refusal(
            Cause.CALLERS_DIFFER, f"{w.quoted(node)} is not one number for every caller"
        )
    w.edit.replace(node, f"[{w.text(node)}]")


def with_default_name(w: Writer, call: ast.Call) -> None:
    op, given = _op_and_arguments(w, call)
    name = given["name"]
    if not isinstance(name, ast.Constant):
        w.edit.replace(
            name, w.fill("$name or $default", name=w.text(name), default=w.literal(op.named))
        )
        return
    written = passed_to(call)
    earlier = written[written.index(name) - 1]
    between = w.source.text[w.source.span(earlier)[1] : w.source.span(name)[1]]
    if call.keywords and between.lstrip().startswith(",") and not set("#(") & set(between):
        w.edit.add(w.source.span(earlier)[1], w.source.span(name)[1], "")
    else:
        w.edit.replace(name, w.literal(op.named))
