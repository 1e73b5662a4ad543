"""Decide isinstance and hasattr, and narrow the names that a condition tests."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain import shapes
from graphsafe.analysis.domain.frames import Environment, Frame
from graphsafe.analysis.domain.joins import join_all
from graphsafe.analysis.domain.values import (
    BOOL,
    FALSE,
    TRUE,
    Class,
    Dataset,
    Dict,
    Either,
    External,
    Function,
    Instance,
    Role,
    Scalar,
    Seq,
    Spec,
    Tensor,
    Unknown,
    Value,
    constant,
    has_role,
    is_none,
    is_real,
    is_symbolic,
    known,
    may_stay_python,
    parts,
)

_PLAIN_TYPES = frozenset({
    "builtins.int", "builtins.float", "builtins.bool", "builtins.str", "builtins.bytes",
    "builtins.list", "builtins.tuple", "builtins.set", "builtins.dict", "np.ndarray",
    "tf.Tensor", "tf.Variable", "tf.data.Dataset", "tf.RaggedTensor", "tf.SparseTensor",
})  # fmt: skip


# The outcomes of undecided type tests. What they guard may be written for other values.
IS_TENSOR = Scalar("bool")
IS_OTHER_TYPE = Scalar("bool")
# What tf.get_static_value gives: None for a tensor that has a value only when the graph runs.
STATIC_VALUE = Unknown()
_TENSOR_HAS = dict.fromkeys(("shape", "dtype", "get_shape"), TRUE) | dict.fromkeys(
    ("tolist", "item", "astype", "detach", "toarray", "todense", "keys", "items"), FALSE
)


def negated(outcome: Value) -> Value:
    if outcome in (IS_TENSOR, IS_OTHER_TYPE):
        return IS_OTHER_TYPE if outcome is IS_TENSOR else IS_TENSOR
    return constant(not known(outcome)) if isinstance(known(outcome), bool) else BOOL


def is_for_other_types(test: ast.expr, holds: bool, frame: Frame) -> bool:
    """Is the branch in which `test` came out as `holds` meant for values that are not tensors?"""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return is_for_other_types(test.operand, not holds, frame)
    if isinstance(test, ast.BoolOp):
        quantifier = any if isinstance(test.op, ast.And) == holds else all
        return quantifier(is_for_other_types(part, holds, frame) for part in test.values)
    return frame.facts.get(test) is (IS_OTHER_TYPE if holds else IS_TENSOR)


_TENSOR_TYPES = {Role.TENSOR: "tf.Tensor", Role.VARIABLE: "tf.Variable", Role.ARRAY: "np.ndarray"}
_NUMBER_TYPES = ("builtins.int", "builtins.float")


def _type_names(value: Value) -> tuple[str, ...] | None:
    if isinstance(value, Tensor):
        if value.role is Role.DIM:
            return ()
        if value.origins and not value.sometimes_python:  # what it is until a fix lifts it
            if value.role is Role.BYTES:
                return ("builtins.bytes",)
            if value.role is Role.ARRAY and shapes.rank(value.shape):
                return ("np.ndarray",)
        if value.sometimes_python or value.origins or value.role not in _TENSOR_TYPES:
            return None
        return (_TENSOR_TYPES[value.role],)
    if isinstance(value, Scalar) and value.type != "any":
        if value.type in ("int", "float") and not isinstance(value.value, (int, float)):
            return ("builtins.number",)  # a join may have blurred which
        return f"builtins.{value.type}", "builtins.int" if value.type == "bool" else ""
    if isinstance(value, Seq) and value.items is not None:
        return (f"builtins.{value.kind}",)
    if isinstance(value, (Dict, Dataset)):
        return ("builtins.dict" if isinstance(value, Dict) else "tf.data.Dataset",)
    return () if isinstance(value, (Function, Spec)) else None


def is_instance(value: Value, types: Value) -> Value:
    if isinstance(value, Either):
        return join_all(is_instance(option, types) for option in value.options)
    names = _type_names(value)
    verdicts: list[bool | None] = []
    for wanted in parts(types) or [types]:
        if isinstance(wanted, Class) and isinstance(value, Instance) and value.cls:
            verdicts.append(any(each.node is wanted.node for each in value.cls.ancestors) or None)
        elif names is not None and isinstance(wanted, External) and wanted.name in _PLAIN_TYPES:
            blurred = names == ("builtins.number",) and wanted.name in _NUMBER_TYPES
            verdicts.append(None if blurred else wanted.name in names)
        else:
            is_other = isinstance(wanted, Class) or (is_real(value) and _is_keras_object(wanted))
            verdicts.append(False if names is not None and is_other else None)
    if True in verdicts or None not in verdicts:
        return TRUE if True in verdicts else FALSE
    wanted_names = [getattr(wanted, "name", "") for wanted in parts(types) or [types]]
    return IS_TENSOR if "tf.Tensor" in wanted_names else IS_OTHER_TYPE


def _is_keras_object(wanted: Value) -> bool:
    name = wanted.name if isinstance(wanted, External) else ""
    return name.startswith("keras.") and not name.endswith(("Tensor", "Variable"))


def has_attribute(value: Value, name: object) -> Value:
    if isinstance(name, str) and name in _TENSOR_HAS and isinstance(value, (Tensor, Unknown)):
        if _type_names(value) == ("tf.Tensor",):
            return _TENSOR_HAS[name]
        return (
            IS_TENSOR
            if name == "get_shape"
            else BOOL
            if known(_TENSOR_HAS[name])
            else IS_OTHER_TYPE
        )
    if name != "numpy":
        return BOOL
    if value.origins or not isinstance(value, (Tensor, Scalar, Seq, Dict, Dataset)):
        return IS_OTHER_TYPE
    if may_stay_python(value) or has_role(value, Role.VARIABLE):
        return BOOL
    return constant(is_real(value) and not is_symbolic(value))


def narrow(test: ast.expr, holds: bool, env: Environment, frame: Frame) -> None:
    """Update `env` for the branch in which `test` came out as `holds`."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            narrow(operand, not holds, env, frame)
        case ast.BoolOp(op=op, values=operands) if isinstance(op, ast.And) == holds:
            for operand in operands:
                narrow(operand, holds, env, frame)
        case ast.Compare(ast.Name(id=name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            value = env.get(name)
            if isinstance(value, Either) and not value.origins:
                wants_none = isinstance(op, ast.Is) == holds
                env[name] = join_all(each for each in value.options if is_none(each) == wants_none)
        case ast.Call(args=[ast.Name(id=name), *others]) if name in env:
            _narrow_by_call(test, name, others, holds, env, frame)


def _narrow_by_call(
    test: ast.Call, name: str, others: list[ast.expr], holds: bool, env: Environment, frame: Frame
) -> None:
    value, callee = env[name], frame.facts.get(test.func)
    is_isinstance = isinstance(callee, External) and callee.name == "builtins.isinstance"
    types = frame.facts.get(others[0]) if is_isinstance and others else None
    if isinstance(value, Either) and types:
        env[name] = join_all(
            o for o in value.options if is_instance(o, types) is not (FALSE if holds else TRUE)
        )
    elif isinstance(value, (Unknown, Tensor)):
        # An undecided test of its type: whatever follows may be meant for another type.
        undecided = isinstance(value, Unknown) or value.sometimes_python
        is_python_test = not isinstance(frame.facts.get(test), Tensor | None)
        if (undecided or (holds and is_real(value))) and is_python_test and not value.origins:
            env[name] = Unknown()
