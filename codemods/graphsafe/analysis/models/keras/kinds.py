"""What kind of Keras object a value is, and what it holds."""

from __future__ import annotations

from collections.abc import Iterator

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
from graphsafe.analysis.python.scopes import class_member
from graphsafe.knowledge import tracers

_RAW_INPUTS = "self._convert_input_args = False"


def kind_of(value: Value) -> str:
    cls = value.cls if isinstance(value, Instance) else value
    names = (value.external,) if isinstance(value, Instance) else ()
    for name in cls.external_bases if isinstance(cls, Class) else names:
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
    return Partial(member, (instance,)) if isinstance(member, Function | Wrapped) else None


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
    classes = layer.cls.ancestors if layer.cls else ()
    return any(
        _RAW_INPUTS in each.frame.module.source.segment(each.node)
        for each in classes
        if _RAW_INPUTS in each.frame.module.source.text
    )
