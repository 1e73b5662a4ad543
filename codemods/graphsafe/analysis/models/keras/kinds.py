"""What kind of Keras object a value is, and what it holds."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache

from graphsafe.analysis.domain.values import (
    Class,
    Function,
    Instance,
    Partial,
    Value,
    Wrapped,
    parts,
)
from graphsafe.analysis.models import targets
from graphsafe.analysis.program.flow import contains
from graphsafe.analysis.python.scopes import class_member
from graphsafe.knowledge import tracers

_CONVERTS = "_convert_input_args"


def kind_of(value: Value) -> str:
    if type(value) is Instance:
        return _kind(value.cls.external_bases if value.cls else (value.external,))
    return _kind(value.external_bases) if type(value) is Class else ""


@cache
def _kind(bases: tuple[str, ...]) -> str:
    for name in bases:
        for prefix, kind in tracers.KERAS_KINDS.items():
            if name.startswith(prefix):
                return kind
    return ""


def library_class(instance: Instance) -> str:
    """The Keras class that it is of, or derives from."""
    bases = instance.cls.external_bases if instance.cls else (instance.external,)
    return next((base for base in bases if base.startswith("keras.")), "")


def own_method(instance: Instance, name: str) -> Value | None:
    member = class_member(instance.cls, name) if instance.cls else None
    return Partial(member, (instance,)) if isinstance(member, (Function, Wrapped)) else None


def objects_in(value: Value) -> set[Value]:
    return {held for held in targets.held_by(value) if isinstance(held, Instance)}


def leaves(value: Value, depth: int = 4) -> Iterator[Value]:
    if parts(value) and depth:
        for part in parts(value):
            yield from leaves(part, depth - 1)
    else:
        yield value


def takes_python_data(layer: Instance) -> bool:
    """Keras 3 hands such a layer lists and strings as they are, so a call of it shows no graph."""
    return any(map(_turns_conversion_off, layer.cls.ancestors if layer.cls else ()))


def _turns_conversion_off(cls: Class) -> bool:
    """Read off the class, since its constructor may be past the budget of calling contexts."""
    module = cls.frame.module
    for store in module.spelt[_CONVERTS] if module.mentions(_CONVERTS) else ():
        match module.parent(store):
            case ast.Assign(value=ast.Constant(value=False)) if contains(cls.node, store):
                return True
    return False
