"""Booleans, enum members and mode strings, which pick a path and so stay exact in every context."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from functools import lru_cache

from graphsafe.analysis.domain.frames import Environment
from graphsafe.analysis.domain.joins import map_leaves
from graphsafe.analysis.domain.values import (
    MISSING,
    Class,
    External,
    FunctionNode,
    Instance,
    Member,
    Scalar,
    Tensor,
    Unknown,
    Value,
    known,
    parts,
)
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.text import FOLDED

_MAX_OPTIONS = 12  # a longer container holds data
_NEVER_FLAGS = frozenset({Unknown, Tensor})
_MIXED_IN = ("builtins.", "enum.Int", "enum.Str", "enum.Flag")


def flags_of(function: FunctionNode, arguments: Environment) -> Hashable:
    """What tells two calls apart, where their other details no longer do."""
    selectors, fields = _selectors(function)
    found: list[Hashable] = []
    for name, value in arguments.items():
        if type(value) in _NEVER_FLAGS:
            continue
        held = parts(value) or [value]
        if isinstance(value, Instance):
            held = [value.attributes.get(field, value) for field in fields.get(name, ())]
        may_be_mode = name in selectors or name in fields
        if len(held) <= _MAX_OPTIONS:
            found += [(name, i, known(v)) for i, v in enumerate(held) if _is_flag(v, may_be_mode)]
    return tuple(found)


def widened(function: FunctionNode, arguments: Environment) -> Environment:
    """Forget every constant but the flags."""
    selectors, _ = _selectors(function)

    def forget(value: Value, may_be_mode: bool) -> Value:
        keeps = len(parts(value)) <= _MAX_OPTIONS

        def leaf(part: Value) -> Value:
            is_kept = keeps and (part is value or part in parts(value))
            if known(part, None) is None or (is_kept and _is_flag(part, may_be_mode)):
                return part
            return Scalar(part.type) if isinstance(part, Scalar) else part

        return map_leaves(value, leaf)

    return {
        name: value if type(value) in _NEVER_FLAGS else forget(value, name in selectors)
        for name, value in arguments.items()
    }


def _is_flag(value: Value, may_be_mode: bool) -> bool:
    if not isinstance(value, Scalar) or value.value is MISSING:
        return False
    is_mode = may_be_mode and value.type == "str"
    return is_mode or value.type in ("bool", "none") or isinstance(value, Member)


@lru_cache(maxsize=4096)
def _selectors(function: FunctionNode) -> tuple[frozenset[str], dict[str, list[str]]]:
    """The names that a function tests, keeps or hands on, and the attributes that it tests."""
    tested: list[ast.expr] = []
    passed: list[ast.expr] = []
    for node in walk(function):
        if type(node) is ast.Name or type(node) is ast.Constant:  # half of all
            continue
        match node:
            case ast.Compare(left=left, comparators=others):
                tested += [left, *others]
            case ast.BoolOp(values=operands):
                tested += operands
            case ast.If(test=one) | ast.IfExp(test=one) | ast.Match(subject=one):
                tested.append(one.operand if isinstance(one, ast.UnaryOp) else one)
            case ast.Call(args=args, keywords=keywords):
                passed += [*args, *(each.value for each in keywords if each.arg != "name")]
            case ast.Attribute(value=one, attr=method) if method in FOLDED:
                tested.append(one)
            case ast.Assign(value=one) | ast.Subscript(slice=one):
                passed.append(one)
    fields: dict[str, list[str]] = {}
    for node in tested:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            if node.attr not in fields.setdefault(node.value.id, []):
                fields[node.value.id].append(node.attr)
    return frozenset(n.id for n in (*tested, *passed) if isinstance(n, ast.Name)), fields


def make_members(cls: Class) -> None:
    """Turn the constants of an enum's body into its members."""
    if not any(base.startswith("enum.") for base in cls.external_bases):
        return
    is_plain = not any(base.startswith(_MIXED_IN) for base in cls.external_bases)
    are_counted = {"enum.Enum", "enum.IntEnum"}.issuperset(cls.external_bases)
    frame, last = cls.frame, 0
    for statement in cls.node.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=node) if not name.startswith("_"):
                value = known(frame.env.get(name))
                callee = frame.facts.get(node.func) if isinstance(node, ast.Call) else None
                if isinstance(callee, External) and callee.name == "enum.auto":
                    is_text = "enum.StrEnum" in cls.external_bases
                    value = last + 1 if are_counted else name.lower() if is_text else MISSING
                if value not in (MISSING, None):
                    last = value if type(value) is int else last
                    frame.env[name] = Member(type(value).__name__, value, name, is_plain)
