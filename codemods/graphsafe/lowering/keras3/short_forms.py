"""An operator, a built-in layer or a function of keras.ops, where one equals a TensorFlow op."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from graphsafe.analysis.domain.values import Scalar, is_none
from graphsafe.analysis.keras3.held import Held, Kind, is_tensor
from graphsafe.knowledge.keras_versions import ACTIVATIONS, KERAS_OPS, OPERATORS
from graphsafe.lowering.core.writer import Writer
from graphsafe.lowering.keras3 import versions

CodeOf = Callable[[ast.AST], str]


def short_form(w: Writer, node: ast.AST, code: CodeOf) -> str:
    """Empty where there is none."""
    is_for_3 = versions.is_only_for_keras_3(w) and not versions.mentions(w, r"float64|tf\.double")
    if isinstance(node, ast.Compare) and is_for_3 and len(node.ops) == 1:
        return f"{versions.spelt(w, 'keras.ops.equal')}({code(node.left)}, {code(node.comparators[0])})"
    if not isinstance(node, ast.Call) or any(isinstance(arg, ast.Starred) for arg in node.args):
        return ""
    return (_keras_op(w, node, code) if is_for_3 else "") or _built_in(w, node, code)


def held(w: Writer, node: ast.AST) -> Held | None:
    return w.analysis.keras_3.building.held.get(node)


def _keras_op(w: Writer, call: ast.Call, code: CodeOf) -> str:
    equal = KERAS_OPS.get(w.callee(call))
    keywords = [keyword.arg for keyword in call.keywords]
    if equal is None or len(call.args) > len(equal.parameters) or not call.args:
        return ""
    given = {*equal.parameters[: len(call.args)], *keywords}
    optional = {"keepdims", *["axis"] * bool(equal.axis)}
    if not set(keywords) <= set(equal.keywords) or set(equal.parameters) - optional - given:
        return ""
    if equal.needs_floats and w.kind(call) != "f":
        return ""
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    for name, value in zip([*equal.parameters[: len(call.args)], *keywords], values, strict=True):
        holder = held(w, value)
        is_option = name in ("shape", "perm", "axis", "dtype", "low", "high")
        if (holder and (is_option or holder.is_mixed)) or is_none(w.value(value)):
            return ""
        if name in ("shape", "perm") and (
            w.is_real(value) or not isinstance(value, ast.List | ast.Tuple)
        ):
            return ""
        if name == "axis" and equal.name.endswith("_dims") and not w.holds(value, Scalar):
            return ""
    changes: dict[ast.AST, str] = {value: code(value) for value in values}
    changes[call.func] = versions.spelt(w, f"keras.ops.{equal.name}")
    if "axis" not in given and equal.axis == "-1" and not equal.name.endswith("softmax"):
        changes[values[-1]] = code(values[-1])
        return f"{w.edit.splice(call, changes)[:-1].rstrip().rstrip(',')}, axis=-1)"
    return w.edit.splice(call, changes)


def _built_in(w: Writer, call: ast.Call, code: CodeOf) -> str:
    name, keywords = w.callee(call), {keyword.arg: keyword.value for keyword in call.keywords}
    first, rest = (call.args[0], call.args[1:]) if call.args else (call, [])
    holder = held(w, first)
    if name in OPERATORS and len(rest) == 1 and not keywords:
        is_plain = all(is_tensor(held(w, arg)) or w.holds(arg, Scalar) for arg in call.args)
        if is_plain and not _is_named(w, name[3:]):
            return w.fill(f"$x {OPERATORS[name]} $y", x=code(first), y=code(rest[0]))
    if first is call or holder is None:
        return ""
    if name in ACTIVATIONS and not rest and not keywords and is_tensor(holder):
        is_float = "relu" not in name or w.kind(first) in ("f", "?")
        return _layer(w, "Activation", w.literal(ACTIVATIONS[name]), first, code) * is_float
    axes = [*rest, *keywords.values()]
    if len(axes) > 1 or not keywords.keys() <= {"axis"} or any(held(w, axis) for axis in axes):
        return ""
    if any(not w.holds(axis, Scalar) or is_none(w.value(axis)) for axis in axes):
        return ""
    option = "".join(f"axis={w.text(axis)}" for axis in axes if w.text(axis) != "-1")
    if name in ("tf.nn.softmax", "tf.softmax") and is_tensor(holder):
        return _layer(w, "Softmax", option, first, code)
    if name in ("tf.concat", "keras.backend.concatenate") and holder.kind is Kind.GROUP:
        # Keras 2 cannot load a Concatenate of one tensor.
        if not holder.is_mixed and len(holder.keys or ()) > 1:
            return _layer(w, "Concatenate", option, first, code)
    return ""


def _layer(w: Writer, name: str, options: str, inputs: ast.expr, code: CodeOf) -> str:
    """Unlike the op, it casts its inputs, passes a mask on, and renumbers the layers of its class."""
    if versions.may_cast(w) or versions.mentions(w, r"mask_zero|Masking|compute_mask"):
        return ""
    if _is_named(w, name.lower()):
        return ""
    return f"{versions.spelt(w, f'keras.layers.{name}')}({options})({code(inputs)})"


def _is_named(w: Writer, automatic: str) -> bool:
    name = re.escape(automatic)
    return versions.mentions(w, rf"""["']{name}_[\d{{%"']|get_layer\((name=)?["']{name}["']""")
