"""Read and write attributes."""

from __future__ import annotations

import ast
import math
from collections import deque
from dataclasses import replace
from functools import cache

from graphsafe.analysis.domain import dtypes, shapes
from graphsafe.analysis.domain.conversion import specs_of
from graphsafe.analysis.domain.frames import Call, Frame
from graphsafe.analysis.domain.hazards import Form, Hazard
from graphsafe.analysis.domain.joins import join, join_all, without_none
from graphsafe.analysis.domain.values import (
    FALSE,
    FLOAT,
    INT,
    MISSING,
    NONE,
    UNKNOWN,
    Class,
    Dataset,
    Dict,
    DTypeValue,
    Either,
    External,
    Function,
    Hint,
    Instance,
    Member,
    Method,
    ModuleValue,
    Origins,
    Partial,
    Role,
    Scalar,
    Seq,
    Span,
    Spec,
    Stack,
    StaticShape,
    Super,
    Tensor,
    Unknown,
    Value,
    Wrapped,
    constant,
    has_role,
    is_graph_valued,
    is_real,
    many,
    parts,
    unknown_from,
)
from graphsafe.analysis.domain.world import Sighting, Write
from graphsafe.analysis.models import keras, probability, tables
from graphsafe.analysis.python.operators import truth
from graphsafe.analysis.python.scopes import (
    class_member,
    external,
    member,
    note_read,
    note_write,
    resolve,
)
from graphsafe.knowledge import registry

_CONSTANTS: dict[str, Value] = {
    "math.pi": FLOAT, "math.e": FLOAT, "math.tau": FLOAT, "np.pi": FLOAT, "np.e": FLOAT,
    "math.inf": constant(math.inf), "np.inf": constant(math.inf), "math.nan": constant(math.nan),
    "np.nan": constant(math.nan), "np.newaxis": NONE, "tf.newaxis": NONE,
    "os.sep": constant("/"), "os.path.sep": constant("/"), "typing.TYPE_CHECKING": FALSE,
}  # fmt: skip


def read(owner: Value, name: str, node: ast.AST, frame: Frame, called: bool = False) -> Value:
    """Look up `owner.name`. Where it is `called`, one that is not known is a library method."""
    if type(owner) is External:
        return _of_library(owner.name, name)
    if type(owner) is Instance:
        return _of_instance(owner, name, node, frame, called)
    if type(owner) is ModuleValue:
        return member(frame.world, owner.module, name) or UNKNOWN
    if owner is UNKNOWN:
        return Method(owner, name) if called else owner
    if isinstance(owner, Either):
        narrowed = without_none(owner)
        if isinstance(narrowed, Either):
            return join_all(read(option, name, node, frame, called) for option in narrowed.options)
        return read(narrowed, name, node, frame, called)
    if isinstance(owner, Super):
        return _of_super(owner, name, node, frame)
    if isinstance(owner, Class):
        value = class_member(owner, name)
        if isinstance(value, Function) and value.binding == "classmethod":
            return Partial(value, (owner,))
        return resolve(value or UNKNOWN, frame.world)
    if isinstance(owner, Member) and name in ("name", "value"):
        return constant(owner.name if name == "name" else owner.value)
    if isinstance(owner, Dataset) and name == "element_spec":
        return specs_of(owner.element)
    if isinstance(owner, Wrapped) and name == "get_concrete_function":
        return owner
    if called or (has_role(owner, Role.ARRAY) and registry.mutates(name)):
        return Method(owner, name, origins=owner.origins)
    if isinstance(owner, Tensor):
        return _of_tensor(owner, name, node, frame)
    if isinstance(owner, Unknown):
        if name == "shape" and owner.hint is not Hint.NONE and not owner.origins:
            return StaticShape(owner.shape)
        if name in ("dtype", "name", "ndim"):
            return UNKNOWN
        return unknown_from(owner) if owner.hint is Hint.TENSORS else owner
    if isinstance(owner, StaticShape) and name in ("rank", "ndims"):
        rank = shapes.rank(owner.sizes)
        return (
            NONE
            if owner.sizes == shapes.RANKLESS and frame.mode.traced
            else UNKNOWN
            if rank is None
            else constant(rank)
        )
    if isinstance(owner, Seq) and name in owner.fields and owner.items:
        return owner.items[owner.fields.index(name)]
    types = (dict,) if isinstance(owner, Dict) else (list, set, deque)
    if isinstance(owner, (Seq, Dict, Dataset)) and any(hasattr(each, name) for each in types):
        return Method(owner, name, origins=owner.origins)
    return unknown_from(owner) if not isinstance(owner, (Spec, DTypeValue, Stack)) else UNKNOWN


@cache
def _of_library(owner: str, name: str) -> Value:
    found = external(f"{owner}.{name}")
    return _CONSTANTS.get(found.name, found)


def _of_tensor(tensor: Tensor, name: str, node: ast.AST, frame: Frame) -> Value:
    match name:
        case "shape":
            return StaticShape(tensor.shape, is_list=tensor.role is Role.ARRAY)
        case "dtype":
            return DTypeValue(tensor.dtype)
        case "ndim":
            rank = shapes.rank(tensor.shape)
            return INT if rank is None else constant(rank)
        case "T" | "size" if tensor.role is Role.ARRAY or (is_real(tensor) and tensor.symbolic):
            origins = tensor.origins
            if is_real(tensor):
                frame.report(Hazard.NUMPY, node, tensor, form=Form.ARRAY_MEMBER, name=f".{name}")
                origins = frozenset((node,))
            if name == "T":
                is_ranked = shapes.rank(tensor.shape) is not None
                shape = tensor.shape[::-1] if is_ranked else shapes.like([tensor.shape])
                return replace(tensor, shape=shape, role=Role.ARRAY, origins=origins)
            size = Tensor("int32", (), Role.NUMBER, tensor.symbolic, Span.INDEX, origins=origins)
            return size if origins else INT
    return Unknown(origins=tensor.origins) if tensor.origins else UNKNOWN


def _bound(value: Value, instance: Value, node: ast.AST, frame: Frame) -> Value:
    if isinstance(value, Function):
        if value.binding == "staticmethod":
            return value
        if value.binding == "property":
            return frame.world.call(value, Call(node, frame, [instance]))
        if value.binding == "classmethod" and isinstance(instance, Instance):
            return Partial(value, (instance.cls or UNKNOWN,))
        return Partial(value, (instance,))
    if isinstance(value, Wrapped) and not (
        isinstance(value.function, Function) and value.function.binding
    ):
        return Partial(value, (instance,))
    return resolve(value, frame.world)


def _of_instance(instance: Instance, name: str, node: ast.AST, frame: Frame, called: bool) -> Value:
    value = instance.attributes.get(name)
    cls = instance.cls
    if value is None and cls and (value := class_member(cls, name)):
        value = _bound(value, instance, node, frame)
    if isinstance(value, Scalar) and cls:
        if frame.outlives_trace(instance.home):
            note_read(instance, name, node, frame)
        if value.type in ("int", "float") and (counters := _counters(cls, name)):
            return Tensor(dtypes.TF_DEFAULT[value.type], (), Role.NUMBER, origins=counters)
        # Code that has not been followed yet may store it again.
        is_settled = value.value is MISSING or _is_initializing(instance, frame)
        if not is_settled and _may_change(cls, name, value):
            return UNKNOWN if value.value is None else Scalar(value.type)
    if value is not None:
        return value
    if called:
        return Method(instance, name, origins=instance.origins)
    if name == "trainable_variables" and cls and "tf.Module" in cls.external_bases:
        return many("tuple", keras.weight_of(instance), frame)
    if probability.is_distribution(instance):
        return probability.attribute(instance, name, frame)
    if name == "values" and instance.external.startswith("pd."):
        return tables.pandas_values(instance)
    if name == "iloc" and instance.external in ("pd.DataFrame", "pd.Series"):
        return Instance(None, "pd.iloc", frame, node, state={"table": instance})
    is_member = hasattr(dict, name) or name in ("loc", "shape", "index", "columns")
    if instance.external == "pd.DataFrame" and not is_member:
        return Instance(None, "pd.Series", frame, node)
    return keras.attribute(instance, name, node, frame) if keras.kind_of(instance) else UNKNOWN


def _counters(cls: Class, name: str) -> Origins:
    """The `self.name += ...` statements of a class, each of which a Variable could replace."""
    updates = (ancestor.frame.module.updated_attributes.get(name, ()) for ancestor in cls.ancestors)
    return frozenset(target for targets in updates for target in targets)


def _may_change(cls: Class, name: str, value: Scalar) -> bool:
    """Objects that are alike share one value here, and only their flags are sure to agree."""
    modules = {ancestor.frame.module for ancestor in cls.ancestors}
    if not any(name in module.restored_attributes for module in modules):
        return False
    is_flag = value.type in ("bool", "str") or isinstance(value, Member)
    return not is_flag or any(name in module.stored_after_construction for module in modules)


def _is_initializing(instance: Instance, frame: Frame) -> bool:
    is_setup = type(frame.node) is ast.FunctionDef and frame.node.name in ("__init__", "build")
    return is_setup and next(iter(frame.env.values()), None) is instance


def _of_super(owner: Super, name: str, node: ast.AST, frame: Frame) -> Value:
    instance = owner.instance
    cls = instance.cls if isinstance(instance, Instance) and instance.cls else owner.after
    if value := class_member(cls, name, owner.after):
        return _bound(value, instance, node, frame)
    return Method(instance, name) if isinstance(instance, Instance) else UNKNOWN


def write(owner: Value, target: ast.Attribute, value: Value, frame: Frame) -> None:
    name, world = target.attr, frame.world
    world.uses.keep(value, *parts(value))
    world.writes.note(Write(owner, name, target, frame, target.value))
    if name == "run_eagerly" and truth(value) is not False:
        keras.keep_eager(owner, frame)
        sighting = Sighting(
            name, target, frame.module, Call(target, frame, [value]), frame.mode, owner
        )
        world.escapes.sightings.append(sighting)
    if not isinstance(owner, Instance):
        return
    earlier = owner.attributes.get(name)
    if frame.outlives_trace(owner.home):
        before = earlier or (class_member(owner.cls, name) if owner.cls else None)
        frame.report(Hazard.STATE, target, before or UNKNOWN, value, owner, form=Form.ATTRIBUTE)
    elif world.writes.baked and not frame.mode.traced and not _is_initializing(owner, frame):
        note_write(owner, name, frame)
    if has_role(value, Role.NUMBER) and not value.symbolic and target in value.origins:
        value = Scalar(dtypes.PYTHON_TYPE.get(dtypes.kind(value.dtype), "any"))
    if earlier is None and type(value) not in (Either, Wrapped):
        owner.attributes[name] = value
        return
    replaces = _is_initializing(owner, frame) and not frame.undecided
    for wrapper in parts(value) if isinstance(value, Either) else [value]:
        if isinstance(wrapper, Wrapped) and not _is_initializing(owner, frame):
            wrapper.is_renewed = replaces = True
    replaces |= frame.mode.traced and is_graph_valued(value) and not isinstance(earlier, Scalar)
    owner.attributes[name] = value if earlier is None or replaces else join(earlier, value)
