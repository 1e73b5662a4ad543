"""Recognise a Keras class whose base is out of sight."""

from __future__ import annotations

import ast

from graphsafe.analysis.domain.values import Class
from graphsafe.analysis.models.keras.kinds import kind_of
from graphsafe.analysis.program.trees import walk
from graphsafe.analysis.python.scopes import class_member
from graphsafe.knowledge import tracers


def assumed_base(cls: Class) -> tuple[str, ...]:
    """The Keras class that it must derive from, going by the protocol that it follows."""
    if kind_of(cls) or class_member(cls, "__call__") or class_member(cls, "forward"):
        return ()
    if any(base.endswith(tracers.AUGMENTER) for base in cls.external_bases):
        return (tracers.KERAS_BASES["layer"],)
    for kind, (method, others) in tracers.KERAS_PROTOCOLS.items():
        if class_member(cls, method) and not _members_named(cls).isdisjoint(others.split()):
            return (tracers.KERAS_BASES[kind],)
    return ()


def _members_named(cls: Class) -> set[str]:
    """What it defines, and what its methods look up on their receiver."""
    names = set(cls.frame.env)
    for method in cls.node.body:
        if isinstance(method, ast.FunctionDef) and method.args.args:
            names |= {
                node.attr
                for node in walk(method)
                if isinstance(node, ast.Attribute)
                and getattr(node.value, "id", "") == method.args.args[0].arg
            }
    return names
