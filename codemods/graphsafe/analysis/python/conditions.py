"""Tests whose spelling decides them, or shows what they are for: on types, modes and patterns."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.frames import Frame
from graphsafe.analysis.domain.values import (
    FALSE,
    MISSING,
    TRUE,
    Class,
    External,
    Instance,
    Scalar,
    Seq,
    Value,
    constant,
    known,
    parts,
)
from graphsafe.analysis.python.type_tests import (
    IS_OTHER_TYPE,
    IS_TENSOR,
    STATIC_VALUE,
    is_instance,
    negated,
)

_NEGATIVE = (ast.IsNot, ast.NotEq, ast.NotIn)
_CONTAINERS = frozenset({"builtins.list", "builtins.tuple", "builtins.dict", "builtins.set"})


def comparison(node: ast.Compare, left: Value, right: Value, frame: Frame) -> Value | None:
    """The outcome of a single comparison, where it is one of these tests."""
    op, other = node.ops[0], node.comparators[0]
    if len(node.ops) > 1 or not isinstance(op, (ast.Is, ast.Eq, ast.In, *_NEGATIVE)):
        return None
    if subject := _typed(node.left, frame):
        outcome = _has_type(subject, right)
    elif left is STATIC_VALUE and known(right) is None:
        outcome = IS_TENSOR
    elif isinstance(op, (ast.In, ast.NotIn)):
        outcome = _is_listed(left, right, other)
    else:
        return None
    return negated(outcome) if outcome and isinstance(op, _NEGATIVE) else outcome


def _typed(node: ast.expr, frame: Frame) -> Value | None:
    """The `x` of `type(x)` or `x.__class__`."""
    match node:
        case ast.Call(func=callee, args=[subject]):
            is_type = getattr(frame.facts.get(callee), "name", "") == "builtins.type"
            return frame.facts.get(subject) if is_type else None
        case ast.Attribute(value=subject, attr="__class__"):
            return frame.facts.get(subject)
    return None


def _has_type(subject: Value, types: Value) -> Value | None:
    """As isinstance, but for subclasses: a graph's tensor is one of tf.Tensor."""
    wanted = parts(types) or [types]
    if subject.origins or not all(isinstance(each, (External, Class)) for each in wanted):
        return None
    outcome, names = is_instance(subject, types), {getattr(each, "name", "") for each in wanted}
    if outcome is not TRUE:
        return outcome
    if isinstance(subject, Instance):
        return constant(subject.cls in wanted)
    if isinstance(subject, Scalar):
        return constant(f"builtins.{subject.type}" in names)
    if names <= _CONTAINERS and isinstance(subject, Seq) and subject.kind == "tuple":
        return constant(not subject.fields)
    return IS_TENSOR if "tf.Tensor" in names else IS_OTHER_TYPE


def _is_listed(needle: Value, container: Value, written: ast.expr) -> Value | None:
    """Nothing can change a list or a set that is written out in the test."""
    if not isinstance(needle, Scalar) or needle.value is MISSING:
        return None
    if isinstance(text := known(container), str) and isinstance(needle.value, str):
        return constant(needle.value in text)
    is_literal = isinstance(written, (ast.List, ast.Set))
    if is_literal and isinstance(container, Seq) and container.items is not None:
        held = [known(item) for item in container.items]
        return None if MISSING in held else TRUE if needle.value in held else FALSE
    return None


def matches(pattern: ast.pattern, subject: Value, frame: Frame) -> bool | None:
    """Does a `case` take this subject?"""
    match pattern:
        case ast.MatchAs(pattern=None):
            return True
        case ast.MatchOr(patterns=options):
            outcomes = [matches(option, subject, frame) for option in options]
            return True if True in outcomes else None if None in outcomes else False
        case ast.MatchSingleton(value=value) if known(subject) is not MISSING:
            return known(subject) is value
        case ast.MatchValue(value=node) if known(subject) is not MISSING:
            wanted = known(frame.world.evaluate(node, frame))
            return None if wanted is MISSING else bool(known(subject) == wanted)
        case ast.MatchClass(cls=node, patterns=[], kwd_patterns=[]):
            outcome = known(is_instance(subject, frame.world.evaluate(node, frame)))
            return None if outcome is MISSING else bool(outcome)
    return None
