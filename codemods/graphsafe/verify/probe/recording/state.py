"""Find the state that a call can reach."""

from __future__ import annotations

import collections
import dis
import functools
import io
import itertools
import random
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .. import session, slots

MAX_OBJECTS = 200_000
MAX_ARRAY_BYTES = 16_000_000
_INERT = {int, float, complex, bool, str, bytes, type(None), object}
_HOLDERS = ("keras", "tf_keras", "tensorflow_", "argparse", "types", "sonnet")
_CALLED_BY_KERAS = {
    "call", "build", "update_state", "result", "compute_loss", "compute_metrics", "compute_mask",
    "metrics", "__call__", "__getitem__", "__getattr__", "__contains__", "__iter__", "__len__",
}  # fmt: skip
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

bytes_keys: set[bytes] = set()  # tells a table of bytes from a table of text


def as_variable(value: Any) -> Any:
    """The tf.Variable that a value is, or that one of Keras's wrappers holds."""
    if "keras" in str(type(value).__module__) and hasattr(type(value), "assign"):
        value = vars(value).get("_value", vars(value).get("_variable", value))
    return value if isinstance(value, tf.Variable) else None


def is_symbolic(value: Any) -> bool:
    return tf.is_symbolic_tensor(value) or type(value).__name__ == "KerasTensor"


@functools.cache
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that code uses, and all its names, with those of the code inside it."""
    used = {i.argval for i in dis.get_instructions(code) if i.opname.endswith("_GLOBAL")}
    names = set(code.co_names)
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            inner = _names_in(const)
            used, names = used | inner[0], names | inner[1]
        elif isinstance(const, (frozenset, tuple)):
            bytes_keys.update(item for item in const if isinstance(item, bytes))
    return frozenset(used), frozenset(names)


class State:
    """Everything mutable that is reachable from some values, each under a name for messages."""

    def __init__(self, roots: Mapping[str, Any], code: bool = True) -> None:
        self.variables: list[tuple[str, Any]] = []
        self.seeds: set[int] = set()  # the variables that are the state of a random generator
        self.added: set[int] = set()  # those that only the rewritten side has
        self.containers: list[tuple[str, Any, bool]] = []  # and whether the user's code owns it
        self.shared_containers = MAX_OBJECTS  # those after so many are the rewritten side's own
        self.slots: list[tuple[str, Any, str]] = []
        self.generators: list[Any] = []
        self.large_arrays: list[Any] = []
        self.names: set[str] = set()
        self.has_symbols = False
        self._overrides = dict.fromkeys(slots.everywhere.values() if code else ())
        self._streams: list[tuple[str, Any]] = []
        self._replacements: list[tuple[str, Any, bool]] = []  # the overrides' values, seen last
        self._is_in_replacements = False
        self._follows_code = code
        self._seen: dict[Any, Any] = {}
        self._members: list[tuple[str, Any, str]] = []  # followed once some code names them
        self._pending = collections.deque((name, value, True) for name, value in roots.items())
        while self._pending and len(self._seen) < MAX_OBJECTS:
            self._visit(*self._pending.popleft())
            if not self._pending:
                self._follow_members()
            if not self._pending and self._replacements:
                self._is_in_replacements = True
                self.shared_containers = min(self.shared_containers, len(self.containers))
                self._pending.append(self._replacements.pop(0))
        self.is_whole = not self._pending
        self.overrides = list(self._overrides)
        named = self.names | set(roots)
        self.streams = [
            (name, stream)
            for name, stream in self._streams
            if name.rpartition(".")[2].partition("[")[0] in named
        ]

    def _is_new(self, key: Any, value: Any) -> bool:
        is_new = key not in self._seen
        self._seen[key] = value  # kept alive, so that its id is not reused
        return is_new

    def _visit(self, name: str, value: Any, owned: bool) -> None:
        kind = type(value)
        if kind in _INERT or not self._is_new(id(value), value):
            return
        if (variable := as_variable(value)) is not None:
            if variable is value or self._is_new(id(variable), variable):
                is_taken = not self._is_new(name, None)
                label = f"{name} ({len(self.variables)})" if is_taken else name
                self.variables.append((label, variable))
                self.added |= {id(variable)} if self._is_in_replacements else set()
        elif is_symbolic(value):
            self.has_symbols |= owned and (tf.is_symbolic_tensor(value) or "." not in name)
        elif issubclass(kind, np.ndarray):
            if value.flags.writeable and value.nbytes > MAX_ARRAY_BYTES:
                self.large_arrays.append(value)
            elif value.flags.writeable and not value.dtype.hasobject:
                self.containers.append((name, value, owned))
        elif issubclass(kind, _GENERATORS):
            self.generators += [] if kind is random.SystemRandom else [value]
        elif issubclass(kind, (dict, list, set, collections.deque, tuple, frozenset)):
            self._visit_container(name, value, owned)
            self._visit_object(name, value, owned)
        elif kind.__name__ == "_DictWrapper":  # how TensorFlow tracks a dict attribute
            self._pending.append((name, value.__wrapped__, owned))
        elif kind.__name__ == "_TupleWrapper":
            self._visit_container(name, value.__wrapped__, owned)
        elif not self._visit_code(name, value, owned):
            if issubclass(kind, (Iterator, io.IOBase)) and not _is_users(kind):
                if owned and value not in (sys.stdout, sys.stderr):
                    self._streams.append((name, value))
            else:
                self._visit_object(name, value, owned)

    def _visit_container(self, name: str, value: Any, owned: bool) -> None:
        if not isinstance(value, (tuple, frozenset)):
            self.containers.append((name, value, owned))
        if isinstance(value, (dict, set, frozenset)) and type(next(iter(value), 0)) is bytes:
            bytes_keys.update(key for key in value if isinstance(key, bytes))
        items = list(dict.values(value) if isinstance(value, dict) else value)
        if not _INERT.issuperset(map(type, items)):
            keys = list(value) if isinstance(value, dict) else range(len(items))
            is_data = len(items) > 2000  # records and examples, which hold no variables
            for index, item in enumerate(itertools.islice(items, 20 if is_data else None)):
                self._pending.append((f"{name}[{keys[index]!r}]", item, owned))

    def _visit_object(self, name: str, value: Any, owned: bool) -> None:
        kind = type(value)
        is_users, module = _is_users(kind), str(kind.__module__)
        is_tracked = hasattr(kind, "_trackable_children") and not isinstance(value, tf.data.Dataset)
        if not (is_users or is_tracked or module.startswith(_HOLDERS)):
            return
        if kind.__name__ in ("Generator", "SeedGenerator"):
            self.seeds.add(id(as_variable(value.state)))
        if is_users:
            self._pending.append((kind.__name__, kind, True))
            for key in (k for base in kind.__mro__ for k in vars(base).get("__slots__", ())):
                self._pending.append((f"{name}.{key}", getattr(value, key, None), True))
        attributes = getattr(value, "__dict__", None)
        if type(attributes) is dict and self._is_new(id(attributes), attributes):
            is_plain = owned and module in ("types", "argparse")
            self.containers.append((name + ".", attributes, is_users or is_plain))
            self._note_overrides(name + ".", attributes)
            for key, item in list(attributes.items()):
                is_private = key.startswith("_") and (is_tracked or not is_users)
                is_owned = (is_users or is_plain) and not is_private
                if key == "_storage":  # a list that TensorFlow tracks
                    self._pending.append((name, item, owned))
                else:
                    self._pending.append((f"{name}.{key}", item, is_owned))

    def _visit_code(self, name: str, value: Any, owned: bool) -> bool:
        inner: list[Any] = []
        if isinstance(value, types.FunctionType):
            inner = self._visit_function(value)
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            inner = [value.__self__, getattr(value, "__func__", None)]
        elif isinstance(value, functools.partial):
            inner = [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, (staticmethod, classmethod)):
            inner = [value.__func__]
        elif isinstance(value, property):
            inner = [value.fget]
        elif isinstance(value, tf.types.experimental.PolymorphicFunction):
            inner = [value.python_function]
        elif type(value).__name__ == "TfMethodTarget":  # the `self` of a tf.function
            inner = [value.target]
        elif isinstance(value, type):
            for base in filter(_is_users, value.__mro__):
                self._members += [(f"{base.__name__}.{key}", base, key) for key in vars(base)]
        elif issubclass(type(value), types.ModuleType):
            if session.is_users_module(value.__name__):
                self._members += [(f"{name}.{key}", vars(value), key) for key in vars(value)]
        else:
            return False
        self._pending.extend((name, item, owned) for item in inner if self._follows_code)
        return True

    def _visit_function(self, function: types.FunctionType) -> list[Any]:
        if not self._follows_code:
            return []
        hook = vars(function).get("__graphsafe__")
        inner = [vars(function).get("__wrapped__"), *(hook.both_sides() if hook else ())]
        if session.is_users_file(function.__code__.co_filename):
            used, names = _names_in(function.__code__)
            self.names |= names | set(function.__code__.co_freevars)
            for key in sorted(used):
                self._visit_slot(key, function.__globals__, key)
            for key, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                self._visit_slot(key, cell, key)
            inner += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return inner

    def _visit_slot(self, name: str, holder: Any, key: str) -> None:
        if self._is_new((id(holder), key), holder):
            self.slots.append((name, holder, key))
            self._pending.append((name, slots.read(holder, key), True))
            self._note_overrides(name.removesuffix(key), holder, key)

    def _note_overrides(self, prefix: str, holder: Any, only: str = "") -> None:
        for key, override in slots.by_holder.get(id(holder), {}).items():
            if self._follows_code and only in ("", key):
                self._overrides[override] = None
                is_code = isinstance(override.value, (types.FunctionType, type))
                queue = self._pending if is_code else self._replacements
                queue.append((prefix + key, override.value, False))

    def _follow_members(self) -> None:
        wanted = self.names | _CALLED_BY_KERAS if self._follows_code else set()
        members, self._members = self._members, []
        members += [(o.key, o.holder, o.key) for o in self._overrides if o.everywhere]
        for name, holder, key in members:
            if key in wanted:
                self._visit_slot(name, holder, key)
            else:
                self._members.append((name, holder, key))


def _is_users(kind: type) -> bool:
    return session.is_users_module(str(kind.__module__))
